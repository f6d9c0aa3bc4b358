"""What `Variance`, `Covariance` and the one-call functions mean, and what they refuse."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from laws import check_laws

both_kinds = pytest.mark.parametrize("kind", [cf.Variance, cf.Covariance])


def reading(accumulator):
    spread = accumulator.cov() if isinstance(accumulator, cf.Covariance) else accumulator.var()
    return np.r_[accumulator.count, accumulator.weight, accumulator.mean(), spread.ravel()]


@both_kinds
def test_laws(kind):
    check_laws(kind, read=lambda a: (a.count, a.mean(), a.var(ddof=0), reading(a)[-4:]))


@pytest.mark.parametrize("ddof", [0, 1, 3])
def test_weights_and_ddof_mean_what_they_do_in_numpy(rng, ddof):
    X, f, a = rng.standard_normal((90, 4)), rng.integers(0, 4, 90), rng.random(90)
    for weights in ({}, {"fweights": f}, {"aweights": a}, {"fweights": f, "aweights": a}):
        expected = np.cov(X.T, ddof=ddof, **weights)
        assert_allclose(cf.cov(X, ddof=ddof, **weights), expected, rtol=0, atol=1e-14)
        assert_allclose(cf.std(X, ddof=ddof, **weights), np.sqrt(expected.diagonal()), rtol=1e-14)


def test_numpys_orientation_and_pairs_of_vectors(rng):
    X = rng.standard_normal((3, 50))
    assert_allclose(cf.cov(X, rowvar=True), np.cov(X), atol=1e-15)
    assert_allclose(cf.corr(X[:2], X[2], rowvar=True), np.corrcoef(X), atol=1e-15)
    assert_allclose(cf.cov(X[0], X[1]), np.cov(X[0], X[1]), atol=1e-15)


def test_results_are_symmetric_bounded_and_the_callers_own(rng):
    accumulator = cf.Covariance().update(rng.standard_normal((50, 1)) * rng.standard_normal(21))
    before, correlation = reading(accumulator), accumulator.corr()
    assert_array_equal(correlation, correlation.T)
    assert_array_equal(correlation.diagonal(), 1)
    assert abs(correlation).max() == 1
    for result in (accumulator.mean(), accumulator.var(), accumulator.cov()):
        result[...] = 0
    assert_array_equal(reading(accumulator), before)


def test_variance_keeps_the_shape_of_a_row(rng):
    images = rng.integers(0, 256, (30, 4, 5, 3), np.uint8).transpose(0, 3, 1, 2)
    accumulator = cf.Variance().update(images[1:]).update_one(images[0])
    assert_allclose(accumulator.var(), images.var(axis=0, ddof=1), rtol=1e-13, strict=True)
    assert type(cf.var([1, 2])) is type(cf.mean([1, 2])) is float


@both_kinds
def test_update_one_equals_update(rng, kind):
    X, f, a = rng.standard_normal((40, 3)), rng.integers(0, 3, 40), rng.random(40)
    single = kind()
    for row in zip(X, f, a, strict=True):
        single.update_one(*row)
    assert_allclose(reading(single), reading(kind().update(X, f, a)), rtol=1e-13)


def test_mappings_are_matched_by_name():
    first = cf.Covariance().update_one({"a": 1, "b": 3}).update_one({"b": 1, "a": 2})
    merged = first + cf.Covariance().update_one({"b": 2, "a": 3})
    assert merged.columns == ["a", "b"]
    assert_allclose(merged.cov(), [[1, -0.5], [-0.5, 1]])


@both_kinds
def test_one_row_has_no_variance_and_no_rows_no_mean(kind):
    for weight in (1, 0.1, 49):
        assert np.isnan(kind().update([[1, 2]], aweights=[weight]).var()).all()
    assert_array_equal(kind().update([[1, 2]]).var(ddof=0), 0)
    for empty in (kind(), kind().update(np.empty((0, 2))), kind().update([[1, 2]], fweights=[0])):
        assert empty.count == 0
        with pytest.raises(ValueError, match="no rows"):
            empty.mean()


@both_kinds
@pytest.mark.parametrize("weights", ["fweights", "aweights"])
def test_a_row_of_weight_zero_is_absent_whatever_it_holds(kind, weights):
    X = [[np.nan, np.inf], [1, 3], [2, 1], [1e308, -1e308], [3, 2]]
    accumulator = kind().update(X, **{weights: [0, 1, 1, 0, 1]}).update_one(X[0], **{weights: 0})
    assert_allclose(reading(accumulator), reading(kind().update([[1, 3], [2, 1], [3, 2]])), rtol=1e-15)
    assert accumulator.n_omitted == 0


class TestOmit:
    @pytest.fixture
    def holed(self, rng):
        X = rng.standard_normal((3000, 40)) + 1e3
        X[rng.random(X.shape) < 0.01] = X[:600, 1] = np.nan
        return X

    def test_covariance_drops_the_row(self, holed):
        complete = holed[~np.isnan(holed).any(axis=1)]
        accumulator = cf.Covariance(nan_policy="omit").update(holed[1:]).update_one(holed[0])
        assert (accumulator.count, accumulator.n_omitted) == (len(complete), len(holed) - len(complete))
        assert_allclose(accumulator.cov(), np.cov(complete.T), atol=1e-13)

    def test_variance_drops_the_cell(self, holed):
        accumulator = cf.Variance(nan_policy="omit").update(holed[1:]).update_one(holed[0])
        assert_array_equal(accumulator.n_omitted, np.isnan(holed).sum(axis=0))
        assert_array_equal(accumulator.count, np.isfinite(holed).sum(axis=0))
        assert_allclose(accumulator.var(), np.nanvar(holed, axis=0, ddof=1), rtol=1e-13)

    def test_a_column_with_no_values_is_nan(self):
        assert_array_equal(cf.mean([[np.nan, 1], [np.nan, 3]], nan_policy="omit"), [np.nan, 2])

    def test_masked_cells_none_and_missing_weights(self):
        assert cf.var(np.ma.masked_equal([1, -99, 2, 3], -99), nan_policy="omit") == 1
        assert cf.var([1, None, 2, 3], nan_policy="omit") == 1
        assert cf.var([1, 9, 2, 3], fweights=[1, np.nan, 1, 1], nan_policy="omit") == 1

    @pytest.mark.parametrize("width", [2, 700])
    @pytest.mark.parametrize("function", [cf.mean, cf.var, cf.cov])
    def test_infinity_still_raises(self, function, width):
        X = np.ones((5, width))
        X[3, 0], X[3, -1] = np.nan, np.inf
        with pytest.raises(ValueError, match=f"infinity at row 3, column {width - 1}"):
            function(X, nan_policy="omit")


class TestFromSummary:
    @pytest.mark.parametrize("ddof", [0, 1])
    def test_a_summary_merges_like_its_rows(self, rng, ddof):
        X = rng.standard_normal((30, 3))
        mean, covariance = X[:20].mean(axis=0), np.cov(X[:20].T, ddof=ddof)
        for kind, spread in ((cf.Covariance, covariance), (cf.Variance, covariance.diagonal())):
            merged = kind.from_summary(20, mean, spread, ddof=ddof).update(X[20:])
            assert_allclose(reading(merged), reading(kind().update(X)), rtol=1e-13)

    @pytest.mark.parametrize(("count", "mean", "rest"), [(1, 1.0, [2, 3]), (0, np.nan, [1, 2, 3])])
    def test_a_group_too_small_to_have_a_variance(self, count, mean, rest):
        assert cf.Variance.from_summary(count, mean, np.nan).update(rest).var() == pytest.approx(1, rel=1e-15)

    @pytest.mark.parametrize(
        ("count", "mean", "covariance", "cause"),
        [
            (-1, [0, 0], np.eye(2), "count"),
            (5, [0, np.nan], np.eye(2), "finite"),
            (5, [0, 0], np.eye(3), "shapes"),
            (5, [0, 0], -np.eye(2), "negative"),
            (5, [0, 0], [[1, 0.5], [0, 1]], "symmetric"),
            (5, [0, 0], [[1, 2], [2, 1]], "correlation above 1"),
        ],
    )
    def test_an_impossible_summary_is_refused(self, count, mean, covariance, cause):
        with pytest.raises(ValueError, match=cause):
            cf.Covariance.from_summary(count, mean, covariance)


ROWS = [[1, 2], [3, 5]]
BAD_CALLS = [
    (lambda a: a.update([[1, 2], [3, np.nan]]), ValueError, "NaN at row 1, column 1"),
    (lambda a: a.update([[-np.inf, 2]]), ValueError, "infinity at row 0, column 0"),
    (lambda a: a.update(np.ma.masked_equal(ROWS, 3)), ValueError, "NaN at row 1, column 0"),
    (
        lambda a: a.update(ROWS, fweights=[1, -1]),
        ValueError,
        "fweights has a negative weight, -1.0, at row 1",
    ),
    (lambda a: a.update(ROWS, [1, 0], [1, -1]), ValueError, "aweights has a negative weight"),
    (lambda a: a.update(ROWS, aweights=[np.nan, 1]), ValueError, "aweights has NaN at row 0"),
    (lambda a: a.update(ROWS, fweights=[1, np.inf]), ValueError, "fweights has infinity at row 1"),
    (lambda a: a.update(ROWS, fweights=[1, 1, 1]), ValueError, "fweights has length 3"),
    (lambda a: a.update(ROWS, aweights=ROWS), ValueError, "aweights must hold one number for each row"),
    (lambda a: a.update([["1", "2"]]), TypeError, "text"),
    (lambda a: a.update(np.array([[1, "2"]], object)), TypeError, "text at row 0, column 1"),
    (lambda a: a.update([[1j, 2]]), TypeError, "complex"),
    (lambda a: a.update(np.zeros((2, 2), "M8[s]")), TypeError, "dates"),
    (lambda a: a.update([[1, 2], [3]]), ValueError, "row 1 has length 1"),
    (lambda a: a.update([[1, 2, 3]]), ValueError, "expected 2 columns, but got 3"),
    (lambda a: a.update(5.0), ValueError, "single number"),
    (lambda a: a.update([[1e200, 0], [-1e200, 0]]), ValueError, "overflow"),
    (lambda a: a.update([[1e200, 0]]), ValueError, "overflow"),
    (lambda a: a.update(ROWS, fweights=[1e308, 1e308]), ValueError, "overflow"),
    (lambda a: a.update([[10**400, 0]]), ValueError, "overflow"),
    (lambda a: a.update(ROWS, threads=0), ValueError, "threads"),
    (lambda a: a.update_one([1, np.nan]), ValueError, "NaN at row 0, column 1"),
    (lambda a: a.update_one([1, 2, 3]), ValueError, "expected 2 columns, but got 3"),
    (lambda a: a.update_one([1e200, 0]), ValueError, "overflow"),
    (lambda a: a.update_one([1, 2], -1, -1), ValueError, "negative weight"),
    (lambda a: a.update_one([1, 2], "2"), TypeError, "fweights must be a real number"),
    (lambda a: a.merge(type(a)().update([[1, 2, 3]])), ValueError, "expected 2 columns, but got 3"),
    (lambda a: a.merge(type(a)().update([[1e200, 0]])), ValueError, "overflow"),
    (lambda a: a.merge(np.ones((2, 2))), TypeError, "cannot combine"),
    (lambda a: a.remove(ROWS * 2), ValueError, "more rows than were added"),
    (lambda a: a.var(ddof=np.nan), ValueError, "ddof"),
]


@both_kinds
@pytest.mark.parametrize(("call", "error", "cause"), BAD_CALLS, ids=[case[2] for case in BAD_CALLS])
def test_bad_input_is_named_and_changes_nothing(kind, call, error, cause):
    accumulator = kind().update(ROWS)
    before = reading(accumulator)
    with pytest.raises(error, match=re.escape(cause)):
        call(accumulator)
    assert_array_equal(reading(accumulator), before)


def test_a_failed_first_update_does_not_fix_the_width():
    accumulator = cf.Covariance()
    with pytest.raises(ValueError, match="NaN"):
        accumulator.update([[1, 2, np.nan]])
    assert accumulator.update(ROWS).count == 2


@pytest.mark.parametrize("shape", [(500_000, 3), (2000, 700)])
@pytest.mark.parametrize("function", [cf.mean, cf.var, cf.cov])
def test_the_first_bad_cell_is_the_one_reported(function, shape):
    X, row = np.zeros(shape), shape[0] // 2
    X[row, 2] = X[row + 1, 0] = X[-1, 0] = np.nan
    with pytest.raises(ValueError, match=f"NaN at row {row}, column 2"):
        function(X, threads=4)


def test_unlike_accumulators_do_not_merge():
    with pytest.raises(TypeError, match="Variance with a Covariance"):
        cf.Variance() + cf.Covariance()


def test_covariance_does_not_guess_what_a_vector_is():
    with pytest.raises(ValueError, match=r"update_one.*x\[:, None\]"):
        cf.Covariance().update([1, 2, 3])


def test_an_unknown_nan_policy_is_refused():
    with pytest.raises(ValueError, match="nan_policy"):
        cf.Variance(nan_policy="ignore")


@pytest.mark.parametrize("function", [cf.cov, cf.corr, cf.Covariance().update])
def test_data_the_wrong_way_round_is_refused_unread(function):
    with pytest.raises(MemoryError, match="rowvar"):
        function(np.broadcast_to(np.nan, (5, 1_000_000)))
