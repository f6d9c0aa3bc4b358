"""Small batches of wide rows wait in a buffer, and nothing but the speed may show it."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest

import chanford as cf
from chanford.accumulators.core.accumulator import Accumulator

WIDTH = 100
NAMES = [f"x{j}" for j in range(WIDTH)]


def rows(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, WIDTH))


def fed(accumulator, *data, step=16, **roles):
    for start in range(0, len(data[0]), step):
        own = slice(start, start + step)
        accumulator.update(*(each[own] for each in data), **{role: each[own] for role, each in roles.items()})
    assert accumulator._buffer
    return accumulator


def assert_covariance(accumulator, X, **weights):
    np.testing.assert_allclose(accumulator.cov(), np.cov(X.astype(float).T, **weights), rtol=0, atol=1e-13)


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", ">f8", "i1", "?"])
def test_many_buffers_of_any_dtype(dtype):
    X = rows(9000).astype(dtype) if dtype != "?" else rows(9000) > 0
    assert_covariance(fed(cf.Covariance(), X, step=50), X)


def test_a_large_offset_and_long_integers_cost_no_digits():
    X = np.random.default_rng(0).integers(0, 4, (400, WIDTH))
    assert_covariance(fed(cf.Covariance(), X + 1e12), X)
    assert_covariance(fed(cf.Covariance(), X + 2**62), X)


def test_weights_and_dtypes_may_change_between_batches():
    X, rng = rows(300).astype("f4").astype("f8"), np.random.default_rng(1)
    f, a = rng.integers(0, 4, 300), rng.uniform(0.5, 2, 300)
    f[100:200], a[100:] = 1, 1
    covariance = fed(cf.Covariance(), X[:100], fweights=f[:100], aweights=a[:100])
    fed(fed(covariance, X[100:200].astype("f4")), X[200:], fweights=f[200:])
    assert covariance.count == f.sum()
    assert_covariance(covariance, X, fweights=f, aweights=a)


def saved(accumulator, path):
    accumulator.save(path / "state")
    return cf.load(path / "state")


@pytest.mark.parametrize(
    "route",
    [
        saved,
        lambda own, _: own.copy(),
        lambda own, _: copy.copy(own),
        lambda own, _: copy.deepcopy(own),
        lambda own, _: pickle.loads(pickle.dumps(own)),
        lambda own, _: cf.Covariance().merge(own),
        lambda own, _: cf.Window(own, 3).current,
    ],
)
def test_a_copy_has_every_row_and_goes_its_own_way(route, tmp_path):
    X, ours, theirs = rows(200), rows(64, 1), rows(64, 2)
    twin = route(original := fed(cf.Covariance(), X), tmp_path)
    fed(original, ours), fed(twin, theirs)
    assert_covariance(original, np.vstack([X, ours]))
    assert_covariance(twin, np.vstack([X, theirs]))


def test_single_rows_and_removal_come_after_the_rows_that_wait():
    X = rows(400)
    covariance = fed(cf.Covariance(), X[:200]).update_one(X[200])
    assert_covariance(fed(covariance, X[201:]).remove(X[350:]), X[:350])


def test_the_caller_may_refill_its_array():
    X, batch, covariance = rows(160), np.empty((16, WIDTH)), cf.Covariance()
    for part in np.split(X, 10):
        batch[:] = part
        covariance.update(batch)
    batch[:] = np.nan
    assert_covariance(covariance, X)


@pytest.mark.parametrize(
    ("value", "weight", "message"),
    [
        (np.nan, 1, "NaN at row 3, column 5"),
        (-np.inf, 1, "infinity at row 3"),
        (1e200, 1, "overflow"),
        (0, -1, "negative weight"),
        (0, np.nan, "aweights has NaN"),
    ],
)
def test_a_bad_batch_raises_in_its_own_call_and_changes_nothing(value, weight, message):
    X, bad, weights = rows(200), rows(16, 1), np.ones(16)
    covariance = fed(cf.Covariance(), X)
    bad[3, 5], weights[3] = value, weight
    with pytest.raises(ValueError, match=message):
        covariance.update(bad, aweights=weights)
    assert_covariance(covariance, X)


def test_a_batch_that_overflows_only_in_the_merge_raises_in_its_own_call():
    covariance = cf.Covariance().update(np.full((4, WIDTH), 1e200))
    with pytest.raises(ValueError, match="overflow"):
        covariance.update(rows(16))
    assert covariance.count == 4


def test_omitted_rows_are_counted():
    (X := rows(200))[50, 7] = np.nan
    covariance = fed(cf.Covariance("omit"), X)
    assert (covariance.count, covariance.n_omitted) == (199, 1)
    assert_covariance(covariance, np.delete(X, 50, axis=0))


def test_an_interrupted_reading_loses_no_rows(monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    covariance = fed(cf.Covariance(), X := rows(200))
    monkeypatch.setattr(Accumulator, "_absorb", interrupt)
    with pytest.raises(KeyboardInterrupt):
        covariance.cov()
    monkeypatch.undo()
    assert_covariance(covariance, X)


def test_threads_may_share_an_accumulator():
    X, covariance = rows(8000), cf.Covariance()

    def add(k):
        covariance.update(X[16 * k : 16 * k + 16])
        assert k % 300 or covariance.copy().count

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(500)))
    assert_covariance(covariance, X)


def test_the_threads_change_no_bit():
    X, results = rows(6000), []
    for threads in (1, 3):
        covariance = cf.Covariance()
        for part in np.split(X, 60):
            covariance.update(part, threads=threads)
        results.append(covariance.cov())
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("halflife", [None, 300])
def test_a_regression_on_named_columns(library, halflife):
    X, rng = rows(1000), np.random.default_rng(1)
    y, w = X.sum(axis=1) + rng.normal(size=1000), rng.uniform(0.5, 2, 1000)
    frame = library.DataFrame(dict(zip(NAMES, X.T, strict=True)) | {"y": y, "w": w})
    regression = cf.Regression(halflife=halflife).update(frame[:200], "y", aweights="w")
    fed(fed(regression, frame[200:600], step=100), frame[frame.columns[::-1]][600:], step=100)
    fit, whole = regression.fit(), cf.Regression(halflife=halflife).update(frame, "y", aweights="w").fit()
    roots = np.sqrt(w * 0.5 ** (np.arange(1000)[::-1] / (halflife or np.inf)))
    expected = np.linalg.lstsq(np.c_[np.ones(1000), X] * roots[:, None], y * roots)[0]
    np.testing.assert_allclose(fit.params, expected, rtol=0, atol=1e-12)
    for field in ("bse", "nobs", "df_resid", "rmse", "llf", "rsquared"):
        np.testing.assert_allclose(getattr(fit, field), getattr(whole, field), rtol=1e-11)
    if halflife is None:
        np.testing.assert_allclose(
            *(each.influence(frame, "y").leverage for each in (fit, whole)), rtol=1e-11
        )
    assert regression.columns == NAMES


def test_leverage_and_the_rank_of_float32():
    X = rows(600)
    X[:, 0] = X[:, 1] + X[:, 2]
    X = X.astype("f4")
    assert fed(cf.Leverage(), X).hat_diagonal(X).sum() == pytest.approx(WIDTH)
