import numpy as np
import pandas as pd
import pytest

import chanford as cf
from laws import check_laws, update_on_last_column
from oracles import covariance_error, exact_moments


def decays(rows, halflife):
    return 0.5 ** (np.arange(rows)[::-1] / halflife)


def one_by_one(accumulator, X):
    for row in X:
        accumulator.update_one(row)
    return accumulator


def test_laws():
    def read(c):
        return c.count, c.weight, c.mean(), c.cov()

    check_laws(lambda: cf.Covariance(halflife=20), read, weights_repeat=False)


def test_three_rows():
    for v in (cf.Variance(halflife=1).update([1, 2, 4]), one_by_one(cf.Variance(halflife=1), [1, 2, 4])):
        assert (v.count, v.weight) == (3, 1.75)
        assert (v.mean(), v.var()) == pytest.approx((3, 2.5), rel=1e-15)


@pytest.mark.parametrize("halflife", [0.1, 3, 1e6])
def test_forgetting_is_a_precision(rng, halflife):
    X, f, a = 1e9 + rng.normal(size=(90, 3)), rng.integers(1, 4, 90), rng.random(90)
    found = cf.Covariance(halflife=halflife).update(X, f, a)
    assert found.count == f.sum()
    assert covariance_error(found.cov(), exact_moments(X, f, a * decays(90, halflife))[1]) < 1e-14
    stepped = one_by_one(cf.Covariance(halflife=halflife), X)
    assert covariance_error(stepped.cov(), exact_moments(X, None, decays(90, halflife))[1]) < 1e-14


def test_many_chunks_agree_with_numpy(rng):
    X = rng.normal(size=(300_000, 2)).cumsum(axis=0)
    found = cf.Covariance(halflife=50_000).update(X).cov()
    assert covariance_error(found, np.cov(X.T, aweights=decays(len(X), 50_000))) < 1e-12


def test_elapsed_ages_the_state_and_not_the_update(rng):
    X = rng.normal(size=(7, 2))
    found = cf.Covariance(halflife=2).update(X[:3], elapsed=9).update(X[3:5], elapsed=4)
    found += cf.Covariance(halflife=2).update_one(X[5], elapsed=2).update_one(X[6], elapsed=0)
    assert covariance_error(found.cov(), exact_moments(X, None, [1, 1, 1, 4, 4, 8, 8])[1]) < 1e-15


def test_omitted_cells_age_the_state(rng):
    X = np.where(rng.random((60, 2)) < 0.3, np.nan, rng.normal(size=(60, 2)))
    expected = pd.DataFrame(X).ewm(halflife=5).var().iloc[-1]
    np.testing.assert_allclose(cf.Variance("omit", halflife=5).update(X).var(), expected, rtol=1e-13)
    np.testing.assert_allclose(one_by_one(cf.Variance("omit", halflife=5), X).var(), expected, rtol=1e-13)


@pytest.mark.parametrize("gap", [450, 520, 660, 5000])
def test_a_column_that_falls_silent_keeps_its_statistics(rng, gap):
    X = rng.normal(size=(8 + gap, 2))
    X[8:, 0] = np.nan
    mean, variance = exact_moments(X[:8, 0], None, decays(8, 1))
    a, b = (cf.Variance("omit", halflife=1).update(part) for part in (X[:6], X[6:]))
    for v in (a + b, a.update(X[6:])):
        assert (v.mean()[0], v.var()[0]) == pytest.approx((mean[0], variance[0, 0]), rel=1e-13)


def test_idle_input_ends_in_zeros_and_leaves_no_trace(rng):
    X = rng.normal(size=(40, 3))
    c = cf.Covariance(halflife=10).update(X).update(np.zeros((100_000, 3)))
    assert c.count == 100_040
    assert not c.cov().any()
    fresh = cf.Covariance(halflife=10).update(np.zeros((2000, 3)))
    assert covariance_error(c.update(X).cov(), fresh.update(X).cov()) < 1e-14


def test_regression_laws():
    def read(r):
        return r.count, r.weight, r.fit().coef

    check_laws(
        lambda: cf.Regression(halflife=50), read, update_on_last_column, weights_repeat=False, tolerance=1e-11
    )


def test_regression_is_weighted_least_squares(rng):
    X, y = rng.normal(size=(900, 3)), rng.normal(size=900)
    roots, stepped = np.sqrt(decays(900, 2.5)), cf.Regression(halflife=2.5)
    expected = np.linalg.lstsq(np.c_[np.ones(900), X] * roots[:, None], y * roots)[0]
    for row, target in zip(X, y, strict=True):
        stepped.update_one(row, target)
    for fit in (stepped.fit(), cf.Regression(halflife=2.5).update(X, y).fit()):
        np.testing.assert_allclose(fit.params, expected, atol=1e-13)
        spread = np.linalg.pinv(np.c_[np.ones(900), X] * roots[:, None]) * roots
        np.testing.assert_allclose(fit.bse, fit.rmse * np.linalg.norm(spread, axis=1), rtol=1e-12)


@pytest.mark.parametrize("batch", [100_000, 100, 1])
def test_regression_recovers_from_idle_input(rng, batch):
    X, r = rng.normal(size=(60, 2)), cf.Regression(halflife=10)
    r.update(X, X @ [5, 6] + 7)
    for _ in range(min(100_000 // batch, 12_000)):
        r.update_one([0.0, 0.0], 0.0) if batch == 1 else r.update(np.zeros((batch, 2)), np.zeros(batch))
    np.testing.assert_allclose(r.update(X, X @ [1, 2]).fit().params, [0, 1, 2], atol=1e-14)


def test_bad_rows_are_found_however_faded():
    X, c = np.ones((9000, 2)), cf.Covariance(halflife=1)
    with pytest.raises(ValueError, match=r"-2.0, at row 700"):
        c.update(X, aweights=np.where(np.arange(9000) == 700, -2, 1))
    X[5, 1] = np.nan
    with pytest.raises(ValueError, match="row 5, column 1"):
        c.update(X)
    assert c.count == 0


@pytest.mark.parametrize("halflife", [0, -1, np.nan, np.inf])
def test_bad_halflife(halflife):
    with pytest.raises(ValueError, match="halflife must be a positive"):
        cf.Covariance(halflife=halflife)


def test_refusals_change_nothing():
    v = cf.Variance(halflife=1).update([1, 2, 4])
    before = v.weight, v.var()
    for call, message in [
        (lambda: v.remove([4]), "cannot remove"),
        (lambda: v - v, "cannot remove"),
        (lambda: v.merge(cf.Variance()), "halflife=1 with halflife=None"),
        (lambda: v.update([1], elapsed=-1), "elapsed must"),
        (lambda: v.update_one(np.inf), "infinity"),
        (lambda: cf.Variance().update_one(1, elapsed=1), "needs a halflife"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert (v.weight, v.var()) == before
