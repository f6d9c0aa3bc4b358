"""Means and covariances against exact arithmetic, on data that defeats the textbook formulas."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from oracles import covariance_error, exact_moments, small_integer_covariance

TOLERANCE = 1e-14


def in_pieces(accumulator, X, cuts, **weights):
    for rows in np.split(np.arange(len(X)), cuts):
        accumulator.update(X[rows], **{kind: values[rows] for kind, values in weights.items()})
    return accumulator


def row_by_row(accumulator, X):
    for row in X:
        accumulator.update_one(row)
    return accumulator


def assert_exact(X, cuts=(1, 2, 700), **weights):
    """Every route to the moments of X is right to the tolerance."""
    mean, covariance = exact_moments(X, **weights)
    full, diagonal = (in_pieces(kind(), X, cuts, **weights) for kind in (cf.Covariance, cf.Variance))
    for found in (cf.cov(X, **weights), full.cov()):
        assert covariance_error(found, covariance) <= TOLERANCE
    for found in (cf.var(X, **weights), diagonal.var(), full.var()):
        assert_allclose(found, covariance.diagonal(), rtol=TOLERANCE)
    spread = np.sqrt(exact_moments(X, ddof=0, **weights)[1].diagonal())
    for found in (cf.mean(X, **weights), diagonal.mean(), full.mean()):
        assert (abs(found - mean) <= np.spacing(abs(mean)) + TOLERANCE * spread).all()


def correlated(rng, rows=3000):
    return rng.standard_normal((rows, 3)) @ np.array([[1, 0.5, 0], [0, 1, -0.9], [0, 0, 0.1]])


def test_the_oracles_agree_with_numpy_on_easy_data(rng):
    X, f, a = rng.integers(0, 9, (50, 3)), rng.integers(1, 4, 50), rng.random(50)
    mean, covariance = exact_moments(X / 7, f, a, ddof=2)
    assert_allclose(mean, np.average(X / 7, axis=0, weights=f * a))
    assert_allclose(covariance, np.cov(X.T / 7, fweights=f, aweights=a, ddof=2))
    assert_allclose(small_integer_covariance(X), np.cov(X.T))


@pytest.mark.parametrize("scale", [1e-100, 1.0, 1e100])
@pytest.mark.parametrize("offset", [0, 1e4, -1e8, 1e12])
def test_offsets_cost_no_digits(rng, offset, scale):
    assert_exact((correlated(rng) + offset) * scale)


def test_the_textbook_formula_fails_on_the_same_data(rng):
    X = correlated(rng) + 1e8
    textbook = (X.T @ X - len(X) * np.outer(X.mean(axis=0), X.mean(axis=0))) / (len(X) - 1)
    assert covariance_error(textbook, exact_moments(X)[1]) > 0.1


@pytest.mark.parametrize(
    "shape",
    [
        lambda X, t: X + 1e9 + 1e3 * t,
        lambda X, t: np.sort(X, axis=0) + 1e10,
        lambda X, t: X * np.exp(20 * t),
        lambda X, t: X * np.exp(-20 * t),
        lambda X, t: X + 1e12 * (t > 0.5),
        lambda X, t: X * [1e-80, 1, 1e80],
    ],
    ids=["drifting", "sorted", "growing", "shrinking", "jumping", "unlike units"],
)
def test_data_that_changes_along_the_way(rng, shape):
    assert_exact(shape(correlated(rng, 20_000), np.linspace(0, 1, 20_000)[:, None]))


@pytest.mark.parametrize("row", [0, 1, 511, 512, 1500, 2999])
@pytest.mark.parametrize("size", [1e8, 1e15])
def test_a_huge_outlier_anywhere(rng, row, size):
    X = correlated(rng) + 1e6
    X[row, :2] = size, -size
    assert_exact(X)


@pytest.mark.parametrize("kinds", [["fweights"], ["aweights"], ["fweights", "aweights"]], ids="+".join)
@pytest.mark.parametrize(
    "order", [np.asarray, np.sort, lambda w: np.sort(w)[::-1]], ids=["any", "up", "down"]
)
def test_weights_over_24_orders_of_magnitude(rng, kinds, order):
    assert_exact(correlated(rng) + 1e9, **{kind: order(10 ** rng.uniform(-12, 12, 3000)) for kind in kinds})


@pytest.mark.parametrize("row", [0, 5, 600, 2999])
def test_one_weight_that_dwarfs_the_rest(rng, row):
    aweights = np.full(3000, 1e-12)
    aweights[row] = 1e12
    assert_exact(correlated(rng) + 1e3, aweights=aweights)


@given(st.lists(st.integers(0, 1500), max_size=8).map(sorted), st.integers(0, 2**32))
def test_any_chunking(cuts, seed):
    assert_exact(correlated(np.random.default_rng(seed), 1500) + 1e12, cuts)


def test_a_million_single_updates(rng):
    X = correlated(rng, 1000) + 1e12
    accumulator = row_by_row(cf.Covariance(), np.tile(X, (1000, 1)))
    assert accumulator.count == 1_000_000
    assert covariance_error(accumulator.cov(ddof=0), exact_moments(X, ddof=0)[1]) <= TOLERANCE


def test_millions_of_rows_in_one_call(rng):
    X = correlated(rng, 1001) + 1e12
    exact, many = exact_moments(X, ddof=0)[1], np.repeat(X, 2000, axis=0)  # equal terms round the same way
    assert covariance_error(cf.cov(many, ddof=0), exact) <= TOLERANCE
    assert_allclose(cf.var(many, ddof=0), exact.diagonal(), rtol=TOLERANCE)


def test_more_rows_than_32_bits_can_count():
    rows = 2**31 + 5
    accumulator = cf.Variance().update(np.broadcast_to(3.0, rows)).update_one(4.0)
    assert accumulator.count == rows + 1
    assert accumulator.var() == pytest.approx(1 / (rows + 1), rel=TOLERANCE, abs=0)


@pytest.mark.parametrize(
    ("name", "digits"),
    [(name, 13) for name in ("Lew", "Lottery", "Mavro", "Michelso", "NumAcc1", "NumAcc2", "PiDigits")]
    + [("NumAcc3", 9.4), ("NumAcc4", 8.2)],  # rounding their inputs to float64 leaves no more
)
def test_nist_univariate_sets(reference, name, digits):
    case = json.loads((reference / "nist" / f"{name}.json").read_text())
    y = np.array(case["y"], dtype=float)
    assert_allclose(cf.mean(y), float(case["certified"]["mean"]), rtol=TOLERANCE)
    assert_allclose(cf.std(y), float(case["certified"]["sd"]), rtol=10**-digits)
    assert_allclose(cf.var(y), exact_moments(y)[1].item(), rtol=TOLERANCE)


class TestKnownPitfalls:
    def test_small_integers_far_from_zero(self):
        assert_allclose(cf.cov(np.array([[1, 3], [2, 1], [3, 2]]) + 1e9), [[1, -0.5], [-0.5, 1]], rtol=1e-15)

    def test_a_constant_has_exactly_no_variance(self):
        accumulator = in_pieces(cf.Covariance(), np.full((4, 1), 0.1), [1, 3])
        assert (accumulator.mean(), accumulator.cov()) == (0.1, 0)
        assert np.isnan(accumulator.corr()).all()

    def test_a_weighted_constant_among_other_columns(self, rng):
        X = correlated(rng)
        X[:, 1] = 0.1
        assert_exact(X, aweights=rng.random(len(X)))
        assert_array_equal(np.isnan(cf.corr(X)), [[0, 1, 0], [1, 1, 1], [0, 1, 0]])

    def test_integers_whose_squares_overflow(self):
        assert cf.var(np.array([4_000_000_000, 4_000_000_002, 4_000_000_004])) == 4

    def test_narrow_floats_are_summed_as_float64(self):
        assert cf.mean(np.array([16777216, 1, 1, 1, 1], np.float32)) == 3355444
        halves = np.full(3, 32768, np.float16)
        assert (cf.mean(halves), cf.var(halves)) == (32768, 0)

    def test_300_million_float32_copies(self):
        assert cf.mean(np.broadcast_to(np.float32(0.001), 300_000_000)) == float(np.float32(0.001))

    @pytest.mark.parametrize("kind", [cf.Variance, cf.Covariance])
    @pytest.mark.parametrize("cuts", [[], [1]])
    def test_values_whose_sum_overflows(self, kind, cuts):
        accumulator = in_pieces(kind(), np.full((2, 1), 1e308), cuts)
        assert (accumulator.mean(), accumulator.var()) == (1e308, 0)

    def test_a_spread_of_one_bit(self):
        assert_allclose(row_by_row(cf.Covariance(), [[1, 1], [2, 1 + 2**-52]]).corr(), 1, rtol=1e-15)

    def test_merging_with_itself_32_times(self):
        accumulator = cf.Covariance().update([[0, 0], [2, 2]])
        for _ in range(32):
            accumulator += accumulator
        assert accumulator.count == 2**33
        assert_allclose(accumulator.cov(ddof=0), 1, rtol=1e-15)

    def test_merging_empty_accumulators(self):
        empty, full = cf.Variance(), cf.Variance().update([1, 2, 3])
        assert [((empty + empty) + full).var() for _ in range(2)] == [1, 1]
        assert (empty.count, full.count) == (0, 3)

    def test_weights_that_sum_to_less_than_one(self):
        values, weights = [1, 2, 4], [0.1, 0.2, 0.2]
        assert_allclose(cf.mean(values, aweights=weights), 2.6, rtol=1e-15)
        assert_allclose(cf.var(values, aweights=weights), 2.25, rtol=1e-15)
        assert np.isnan(cf.var(values, fweights=weights))

    @pytest.mark.parametrize("centre", [1e5, 1e6, 1e12])
    def test_alternating_values_at_every_even_count(self, centre):
        accumulator = cf.Covariance()
        for _ in range(200):
            row_by_row(accumulator, [[centre + 1] * 2, [centre - 1] * 2])
            assert_allclose(accumulator.cov(ddof=0), 1, rtol=1e-15)
