"""Windows by time and by key, for columns, pairs and targets: against a fresh computation of each."""

import datetime
from fractions import Fraction

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from chanford.models.windows import sliding


def weights_at(row, times, keys, window=None, halflife=None):
    """The weight of every row in the window of one."""
    inside = (keys == keys[row]) & (np.arange(len(keys)) <= row)
    ages = np.maximum(times[row] - times if times is not None else inside[::-1].cumsum()[::-1] - 1, 0)
    return inside * (0.5 ** (ages / halflife) if halflife else 1.0 * (ages < (window or np.inf)))


def pair_covariance(x, y, d, f, least):
    kept = (d * f > 0) & ~np.isnan(x + y)
    if kept.sum() < max(least, 2):
        return np.nan
    return np.cov(x[kept], y[kept], fweights=f[kept], aweights=d[kept])[0, 1]


def random_case(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([40, 700, 2500]))
    gaps = rng.integers(0, 4, rows) * rng.choice([0, 1, 60], rows, p=[0.2, 0.79, 0.01])
    times = [None, gaps.cumsum(), gaps.cumsum() / 2][seed % 3]
    keys = rng.integers(0, rng.choice([2, 30]), rows) if seed // 3 % 2 else None
    extent = (
        {"window": [3, 20, 290, 1100, None][rng.integers(5)]}
        if seed // 6 % 2
        else {"halflife": float(rng.choice([200, 700]))}
    )
    cuts = np.sort(rng.integers(0, rows, rng.choice([0, 9])))
    f = rng.integers(0, 3, rows) if rng.random() < 0.3 else None
    return rng, rows, times, keys, extent, cuts, f, int(rng.choice([1, 1, 7]))


@pytest.fixture(autouse=True, params=[None, 256], ids=["whole", "in pieces"])
def _pieces(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(sliding, "_PIECE_VALUES", request.param)


@pytest.mark.parametrize("seed", range(48))
def test_columns_and_pairs(seed):
    rng, rows, times, keys, extent, cuts, f, step = random_case(seed)
    X = rng.normal(size=(rows, rng.choice([1, 2, 5, 12])))
    X[rng.random(X.shape) < 0.1] = np.nan
    family, chunks = "rolling" if "window" in extent else "ewm", np.split(X, cuts)
    options = {"on": times, "by": keys, "step": step, "min_periods": 2, "fweights": f, **extent}
    means, variances, deviations = (
        getattr(cf, f"{family}_{name}")(chunks, nan_policy="omit", **options)
        for name in ("mean", "var", "std")
    )
    pairs, whole = (
        getattr(cf, f"{family}_cov")(chunks, nan_policy=each, **options) for each in ("pairwise", "omit")
    )
    assert_allclose(deviations**2, variances, rtol=1e-14)
    assert_allclose(np.diagonal(pairs, axis1=1, axis2=2), variances, rtol=1e-12)
    f, x, y = np.ones(rows, int) if f is None else f, X[:, 0], X[:, -1]
    for k in [0, 1, -1, *rng.integers(0, len(means), 25)]:
        d = weights_at(range(rows)[::step][k], times, np.zeros(rows) if keys is None else keys, **extent)
        assert_allclose(pairs[k, [0, -1], [-1, 0]], pair_covariance(x, y, d, f, 2), atol=1e-12)
        assert_allclose(variances[k, -1], pair_covariance(y, y, d, f, 2), atol=1e-12)
        assert_allclose(whole[k, -1, 0], pair_covariance(x + 0 * X.sum(axis=1), y, d, f, 2), atol=1e-12)
        kept = (d * f > 0) & ~np.isnan(y)
        assert_allclose(
            means[k, -1], np.average(y[kept], weights=(d * f)[kept]) if kept.sum() > 1 else np.nan, atol=1e-13
        )


@pytest.mark.parametrize("seed", range(24))
def test_fits_of_each_target_and_their_forecasts(seed):
    rng, rows, times, keys, extent, cuts, _, step = random_case(seed)
    extent, intercept = {"window": 9} if extent.get("window") == 3 else extent, seed % 5 > 0
    X, Y, a = (
        rng.normal(size=(rows, 2)),
        rng.normal(size=(rows, rng.choice([1, 3, 6]))),
        0.5 + rng.random(rows),
    )
    Y[rng.random(Y.shape) < 0.1] = np.nan
    fits = (cf.rolling_ols if "window" in extent else cf.ewm_ols)(
        np.split(X, cuts),
        Y,
        on=times,
        by=keys,
        step=step,
        min_periods=5,
        aweights=a,
        intercept=intercept,
        nan_policy="per_target",
        **extent,
    )
    A, y = np.c_[np.ones(rows), X][:, 1 - intercept :], Y[:, -1]
    keys = np.zeros(rows) if keys is None else keys

    def fit_at(row):
        d = weights_at(row, times, keys, **extent) * ~np.isnan(y)
        if np.count_nonzero(d) < 5:
            return np.full((2, A.shape[1]), np.nan)
        spread = np.linalg.pinv(A * np.sqrt(a * d)[:, None]) * np.sqrt(a * d)
        params = spread @ np.nan_to_num(y)
        scale = a * d @ (np.nan_to_num(y) - A @ params) ** 2 / (d.sum() - A.shape[1] * (d @ d) / d.sum())
        return params, np.sqrt(scale * (spread**2 @ (1 / a))) if scale > 0 else np.full(len(params), np.nan)

    for k in [0, -1, *rng.integers(0, len(fits.nobs), 15), *(cuts // step)]:
        row = range(rows)[::step][k]
        assert_allclose([fits.params[k, :, -1], fits.bse[k, :, -1]], fit_at(row), rtol=1e-8)
        before = np.flatnonzero(keys[:row] == keys[row])
        assert_allclose(
            fits.forecast[k, -1], A[row] @ fit_at(before[-1])[0] if len(before) else np.nan, rtol=1e-8
        )


@pytest.fixture
def ticks(rng):
    times = pd.Timestamp("2024-03-29", tz="Europe/Paris") + pd.to_timedelta(
        rng.integers(0, 40, 400).cumsum(), "min"
    )
    return pd.DataFrame(rng.normal(size=(400, 2)), columns=["a", "b"]).assign(
        t=times, key=rng.choice(["x", "y"], 400)
    )


def test_pandas_agrees(ticks):
    frame = ticks.set_index("t")[["a", "b"]].mask(lambda values: values > 1.5)
    pd.testing.assert_frame_equal(cf.rolling_var(frame, "5h", nan_policy="omit"), frame.rolling("5h").var())
    pd.testing.assert_series_equal(cf.ewm_std(frame.a, 7, nan_policy="omit"), frame.a.ewm(halflife=7).std())
    assert_allclose(
        cf.ewm_mean(frame, "2h", nan_policy="omit"), frame.ewm(halflife="2h", times=frame.index).mean()
    )
    frame = frame.reset_index(drop=True)
    for name in ("cov", "corr"):
        found = getattr(cf, f"rolling_{name}")(frame, 30, 5, nan_policy="pairwise")
        pd.testing.assert_frame_equal(found, getattr(frame.rolling(30, 5), name)())
        found = getattr(cf, f"ewm_{name}")(frame, 30, min_periods=5, nan_policy="pairwise")
        pd.testing.assert_frame_equal(found, getattr(frame.ewm(halflife=30, min_periods=5), name)())
    expected = ticks.groupby("key")[["a", "b"]].transform(lambda each: each.rolling(9).mean())
    pd.testing.assert_frame_equal(cf.rolling_mean(ticks, 9, by="key", columns=["a", "b"]), expected)


@pytest.mark.parametrize("route", ["polars", "csv", "parquet", "dask", "units", "objects"])
@pytest.mark.parametrize("by", [None, "key"])
def test_times_from_any_source(ticks, tmp_path, route, by):
    def saved(suffix):
        for k, part in enumerate([ticks[:100], ticks[100:]]):
            getattr(part, f"to_{suffix}")(tmp_path / f"{k}.{suffix}", index=False)
        return str(tmp_path / f"*.{suffix}")

    data = {
        "polars": lambda: pl.from_pandas(ticks),
        "csv": lambda: saved("csv"),
        "parquet": lambda: saved("parquet"),
        "dask": lambda: dd.from_pandas(ticks, 5),
        "units": lambda: [
            ticks[:150].assign(t=lambda d: d.t.dt.as_unit("s")),
            ticks[150:].assign(t=lambda d: d.t.dt.tz_convert("UTC").dt.as_unit("ns")),
        ],
        "objects": lambda: ticks.astype({"t": object}),
    }[route]()
    options = {"on": "t", "by": by, "columns": ["a", "b"]}
    for call in (cf.rolling_var, cf.ewm_var):
        assert_allclose(
            call(data, "1 day", **options), call(ticks, datetime.timedelta(hours=24), **options), rtol=1e-12
        )
    state = cf.Covariance(halflife="1D").update(data, on="t", columns=["a", "b"])
    assert_allclose(state.cov(), cf.ewm_cov(ticks, "24h", on="t", columns=["a", "b"])[-2:], rtol=1e-12)


def test_chunks_change_no_bit_of_a_window_by_time(rng):
    X, times = rng.normal(size=(3000, 2)), rng.integers(0, 9, 3000).cumsum()
    for call, length in [(cf.rolling_var, 30), (cf.rolling_cov, 4000), (cf.ewm_var, 2)]:
        assert_array_equal(call(np.array_split(X, 41), length, on=times), call(X, length, on=times))


@pytest.mark.parametrize("width", [1, 70])
def test_an_outlier_leaves_no_trace(rng, width):
    X = 1e9 + rng.normal(size=(2000, width))
    X[5] = 1e15
    values = list(map(Fraction, X[-300:, 0]))
    exact = float(sum((each - sum(values) / 300) ** 2 for each in values) / 299)
    assert_allclose(
        [cf.rolling_var(X, 300)[-1, 0], cf.rolling_var(X, 300, on=np.arange(2000))[-1, 0]], exact, rtol=1e-14
    )
    assert_allclose(cf.ewm_var(X, 5)[-1], cf.ewm_var(X[6:] - 1e9, 5)[-1], rtol=1e-14)


def test_a_million_idle_or_constant_rows_do_no_harm(rng):
    X, idle = rng.normal(size=(80, 2)), np.full((1_000_000, 2), np.nan)
    for middle in (idle, np.ones(idle.shape)):
        rows = np.vstack([X, middle, X])
        fits = cf.ewm_ols(rows[:, 0], rows[:, 1], 9, step=79, nan_policy="omit")
        state = cf.Regression(nan_policy="omit", halflife=9).update(*rows[:-80].T)
        if middle is idle:
            assert_allclose(
                [fits.params[-2], fits.bse[-2]],
                [(fit := cf.Regression(halflife=9).update(*X.T).fit()).params, fit.bse],
            )
            assert_allclose([state.fit().params, state.fit().bse], [fit.params, fit.bse])
        fit = state.update(*X[: (len(rows) - 1) // 79 * 79 - len(rows) + 81].T).fit()
        assert_allclose([fits.params[-1], fits.bse[-1]], [fit.params, fit.bse], rtol=1e-9)


def test_durations():
    days = np.array(["2020-01-01", "2020-01-02", "2020-01-04"], "M8[D]")
    for window in ("2D", "36h", "1d 12h", "1.5 days", np.timedelta64(2, "D"), pd.Timedelta(hours=25)):
        assert cf.rolling_mean([1, 3, 5], window, on=days).tolist() == [1, 2, 5]
    assert cf.rolling_mean([1, 3, 5], 2, on=2**62 + np.array([0, 1, 3])).tolist() == [1, 2, 5]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"window": 2, "on": [1, 3, 2]}, ValueError, "backwards at row 2: 2 comes after 3"),
        ({"window": 2, "on": [5, 1, 2], "by": [0, 1, 0]}, ValueError, "backwards at row 2: 2 comes after 5"),
        ({"window": 2, "on": [1, np.nan, 2]}, ValueError, "no time at row 1"),
        ({"window": "1h"}, TypeError, "pass on="),
        ({"window": "1h", "on": [1, 2, 3]}, TypeError, "holds numbers"),
        ({"window": 2, "on": np.arange(3).astype("M8[s]")}, TypeError, "holds dates"),
        ({"window": "1M", "on": np.arange(3).astype("M8[s]")}, ValueError, "Months"),
        ({"window": 0, "on": [1, 2, 3]}, ValueError, "must be positive"),
        ({"window": 2, "on": ["a", "b", "c"]}, ValueError, "not all times"),
    ],
)
def test_bad_times(options, error, message):
    for data in (np.ones((3, 1)), [np.ones((2, 1)), np.ones((1, 1))]):
        with pytest.raises(error, match=message):
            cf.rolling_var(data, **options)


def test_times_at_the_ends_of_their_precision_and_range():
    stamps = [pd.Timestamp(1_700_000_000_000_000_000 + k) for k in range(4)]
    assert cf.rolling_mean([0, 2, 4, 6], "2ns", on=stamps).tolist() == [0, 1, 3, 5]
    assert cf.rolling_mean([0, 2, 4], 1e-8, on=[1.7e9, 1.7e9, 1.7e9 + 1]).tolist() == [0, 1, 4]
    assert cf.ewm_mean([0, 1], 1, on=[-(2**62) - 5, 2**62 + 5]).tolist() == [0, 1]
    days = np.array(["1700-01-01", "2200-01-01", "2200-01-02"], "M8[ns]")
    found = (
        cf.ewm_mean([9, 1, 4], "1D", on=days)[-1],
        cf.Variance(halflife="1D").update([9, 1, 4], on=days).mean(),
    )
    assert_allclose(found, 3)
    with pytest.raises(ValueError, match=r"2\^63 or more at row 1"):
        cf.rolling_mean([0, 1], 2, on=np.array([1, 2**63], np.uint64))
