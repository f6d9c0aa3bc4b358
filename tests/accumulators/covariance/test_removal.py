"""Removing rows leaves 8 correct digits, or says that it cannot."""

import contextlib

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from oracles import covariance_error, exact_moments

both_kinds = pytest.mark.parametrize("kind", [cf.Variance, cf.Covariance])


@both_kinds
def test_removal_undoes_an_update(rng, kind):
    X, weights = rng.standard_normal((900, 3)) + 1e12, rng.random((2, 900))
    whole, part = kind().update(X, *weights), kind().update(X[:500], *weights[:, :500])
    mean, covariance = exact_moments(X[500:], *weights[:, 500:])
    for rest in (whole - part, whole.copy().remove(X[:500], *weights[:, :500])):
        assert_allclose(rest.mean(), mean, rtol=2e-16)
        assert_allclose(rest.var(), covariance.diagonal(), rtol=1e-13)
    assert_allclose([whole.count, part.count], [weights[0].sum(), weights[0, :500].sum()], rtol=1e-14)


def test_removing_a_huge_outlier_is_refused_and_changes_nothing():
    accumulator = cf.Variance().update([1e10, 1, 2, 3])
    before = accumulator.var()
    with pytest.raises(cf.PrecisionError, match="column 0"):
        accumulator.remove([1e10])
    assert (accumulator.count, accumulator.var()) == (4, before)


def test_removals_that_are_each_harmless_add_up():
    outliers = 3.0 ** np.arange(20, 2, -1)
    accumulator = cf.Variance().update([*outliers, 1, 2, 3])
    with pytest.raises(cf.PrecisionError):
        list(map(accumulator.remove, outliers[:, None]))
    assert_allclose(accumulator.var(), np.var([*outliers, 1, 2, 3][-accumulator.count :], ddof=1), rtol=1e-8)


@both_kinds
def test_one_row_left_and_none_are_exact(rng, kind):
    X = rng.standard_normal((50, 2))
    accumulator = kind().update(X).remove(X[1:])
    assert_allclose(accumulator.mean(), X[0], rtol=1e-12)
    assert_array_equal(accumulator.var(ddof=0), 0)
    assert np.isnan(accumulator.var()).all()
    assert accumulator.remove(X[:1]).count == 0
    assert_array_equal(accumulator.update(X * 1e-30).var(), kind().update(X * 1e-30).var())


def test_fractional_frequencies_can_all_be_taken_back(rng):
    for _ in range(5):
        x, f = rng.standard_normal(50_000), rng.random(50_000)
        accumulator = cf.Variance().update(x, f)
        for rows in (slice(2000, None), slice(50, 2000), slice(3, 50), slice(3)):
            accumulator.remove(x[rows], f[rows])
        assert accumulator.count == 0


def test_a_few_rows_beside_trillions_are_not_taken_for_none():
    accumulator = cf.Variance().update([0.0], fweights=[1e13]).update([1, 2, 3])
    with pytest.raises(cf.PrecisionError):
        accumulator.remove([0.0], fweights=[1e13])


def test_the_divisor_outlasts_removing_nearly_all_the_weight(rng):
    x, weights = 1e-3 * rng.standard_normal(2000), np.r_[np.ones(4), 1000 * rng.random(1996)]
    x[:4] = -1, 1, -1, 1
    assert_allclose(cf.Variance().update(x, weights).remove(x[4:], weights[4:]).var(), 4 / 3, rtol=1e-9)
    with pytest.raises(cf.PrecisionError):  # precisions enter it squared
        cf.Variance().update(x, aweights=weights).remove(x[4:], aweights=weights[4:])


def test_a_column_that_was_always_constant_is_no_obstacle():
    X = np.c_[np.arange(9.0), np.full(9, 0.1)]
    assert_allclose(cf.Covariance().update(X).remove(X[3:]).cov(), [[1, 0], [0, 0]], rtol=1e-14)


def test_a_sliding_window_over_ordinary_data_is_never_refused(rng):
    X = rng.standard_normal((2050, 2)) + 1e9
    accumulator = cf.Covariance().update(X[:50])
    for k in range(2000):
        accumulator.update_one(X[k + 50]).remove(X[k : k + 1])
    assert covariance_error(accumulator.cov(), exact_moments(X[-50:])[1]) <= 1e-12


def test_omitted_cells_are_taken_back_too():
    X = np.array([[1, np.nan], [np.nan, 7], [2, 1], [3, 3]])
    rest = cf.Variance(nan_policy="omit").update(X).remove(X[1:2])
    assert_array_equal([rest.count, rest.n_omitted], [[3, 2], [0, 1]])
    assert_allclose(rest.var(), [1, 2], rtol=1e-14)


@both_kinds
def test_rows_that_were_never_added_cannot_leave_a_negative_variance(kind):
    with pytest.raises(cf.PrecisionError, match="never added"):
        kind().update([[1], [2], [3], [4]]).remove([[100]])
    with pytest.raises(cf.PrecisionError, match="never added"):
        kind().update([[1], [2]]).remove([[1], [3]])


def batches(rng, weights):
    """Groups of rows, with their two weights, whose place, spread and weight differ widely."""
    offset, reach = rng.choice([0, 1e6, 1e12]), rng.uniform(0, 8)
    for rows in rng.choice([1, 1, 2, 5, 40], rng.integers(3, 9)):
        place, spread, weight = 10 ** rng.uniform(-reach, reach, 3)
        X = offset + place * rng.choice([-1, 0, 1]) + spread * rng.standard_normal((rows, 2))
        f = rng.integers(1, 4, rows) if "whole" in weights else np.ones(rows)
        f = weight * rng.random(rows) if "fractional" in weights else f
        yield np.c_[X, f, weight * rng.random(rows) if "precisions" in weights else np.ones(rows)]


def follow_a_history(seed, weights):
    """Add and remove batches at random, checking each result, until one is refused. Counts the removals."""
    removals = 0
    rng, accumulator, held = np.random.default_rng(seed), cf.Covariance(), []
    waiting = list(batches(rng, weights))
    total = np.vstack(waiting)[:, 2].sum()
    with contextlib.suppress(cf.PrecisionError):
        while waiting or len(held) > 1:
            if waiting and (len(held) < 2 or rng.random() < 0.6):
                held.append(rows := waiting.pop())
                accumulator.update(rows[:, :2], *rows.T[2:])
            else:
                rows = held.pop(rng.integers(len(held)))
                accumulator.remove(rows[:, :2], *rows.T[2:])
                removals += 1
            rows = np.vstack(held)
            if rows[:, 2].sum() <= 1e-13 * total:  # so small a share of the count passes for no rows at all
                break
            for ddof in (0, 1):
                mean, exact = exact_moments(rows[:, :2], *rows.T[2:], ddof=ddof)
                if np.isnan(exact).all():
                    assert np.isnan(accumulator.cov(ddof)).all()
                    continue
                assert covariance_error(accumulator.cov(ddof), exact) <= 1e-8
                assert (abs(accumulator.mean() - mean) <= 1e-8 * (abs(mean) + exact.diagonal() ** 0.5)).all()
    return removals


@settings(max_examples=5 * settings.default.max_examples)
@given(st.integers(0, 2**32), st.sets(st.sampled_from(["whole", "fractional", "precisions"])))
@example(7371, {"precisions"})  # a light row, left alone with the rounding of heavy ones, goes later
@example(1048577, {"whole", "precisions"})
def test_any_history_is_right_to_8_digits_or_refused(seed, weights):
    follow_a_history(seed, weights)


@pytest.mark.parametrize("weights", [set(), {"whole"}, {"fractional"}, {"precisions"}])
def test_most_histories_get_through_several_removals(weights):
    assert np.median([follow_a_history(seed, weights) for seed in range(40)]) >= 2
