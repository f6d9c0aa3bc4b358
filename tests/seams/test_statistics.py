"""No two routes disagree on a statistic, and each has its right value at the edges."""

import decimal

import dask.array as da
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numba import njit
from numpy.testing import assert_allclose

import chanford as cf
from chanford import kernels
from chanford.sklearn import EmpiricalCovariance

FAR = 1_700_000_000_000_000_000
STEPS = np.arange(100)
VARIANCE = 100 * 101 / 12


def test_a_halflife_leaves_the_error_variance_unbiased(rng):
    x = rng.normal(size=50_000)
    y = 2 * x + rng.normal(size=50_000)
    fit, recent = (cf.Regression(halflife=100).update(x[-n:], y[-n:]).fit() for n in (50_000, 6000))
    assert fit.rmse == pytest.approx(1, abs=0.15)
    assert fit.rsquared - 0.01 < fit.rsquared_adj < fit.rsquared
    for name in ("scale", "rsquared_adj", "llf", "aic", "bic", "df_resid"):
        assert getattr(fit, name) == pytest.approx(getattr(recent, name), rel=1e-9)


def test_faded_statistics_follow_their_definition(rng):
    x, y, f, a = rng.normal(size=60), rng.normal(size=60), rng.integers(1, 4, 60), rng.uniform(1, 99, 60)
    d = 0.5 ** (np.arange(59, -1, -1) / 7)
    ssr = (f * a * d) @ (y - np.polyval(np.polyfit(x, y, 1, w=np.sqrt(f * a * d)), x)) ** 2
    rows, df_fit = f @ d, 2 * (f @ d**2) / (f @ d)
    llf = ((f * d) @ np.log(a) - rows * (np.log(2 * np.pi * ssr / rows) + 1)) / 2
    one_by_one, by_clock = cf.Regression(halflife=7), cf.Regression(halflife=7)
    for k in range(60):
        one_by_one.update_one([x[k]], y[k], f[k], a[k])
        by_clock.update(*(each[k : k + 1] for each in (x, y, f, a)), elapsed=1)
    for regression in (cf.Regression(halflife=7).update(x, y, f, a), one_by_one, by_clock):
        fit = regression.fit()
        assert_allclose([fit.scale, fit.llf, fit.aic], [ssr / (rows - df_fit), llf, 2 * df_fit - 2 * llf])


@pytest.mark.parametrize("intercept", [True, False])
def test_many_ridge_fits_count_as_one_does(rng, tmp_path, intercept):
    X, y = rng.normal(size=(30, 3)), rng.normal(size=30)
    X[:, 2] = X[:, 0] + X[:, 1]
    centred = X - intercept * X.mean(axis=0)
    trace = intercept + np.trace(centred @ np.linalg.solve(centred.T @ centred + 20 * np.eye(3), centred.T))
    fit = cf.ols(X, y, intercept, ridge=20)
    many = [cf.GroupedRegression(intercept).update(X, y, by=[0] * 30).fit(ridge=20)]
    for out in (None, np.empty((30, 2 * (3 + intercept) + 4)), tmp_path / "fits.npy"):
        many.append(cf.rolling_ols(X, y, 30, intercept=intercept, ridge=20, out=out))
    for fits in many:
        found = [fits.df_resid[-1], fits.scale[-1], fits.rank[-1]]
        assert_allclose(found, [30 - trace, fit.ssr / (30 - trace), 2 + intercept])


LONG = {
    "int64": lambda t: t,
    "uint64": lambda t: t.astype("u8") + np.uint64(2**63),
    "negative": lambda t: -t,
    "big-endian": lambda t: t.astype(">i8"),
    "list": lambda t: t.tolist(),
    "beyond 64 bits": lambda t: [2**70 + each for each in t.tolist()],
    "masked": lambda t: np.ma.array(np.r_[0, t], mask=np.r_[True, t < 0]),
    "nullable": lambda t: pd.Series([None, *t.tolist()], dtype="Int64"),
    "objects": lambda t: pd.Series([None, *t.tolist()], dtype=object),
    "polars": lambda t: pl.Series([None, *t.tolist()]),
    "int128": lambda t: pl.Series(t).cast(pl.Int128),
    "arrow": lambda t: pa.array([None, *t.tolist()]),
    "decimal": lambda t: pa.array(map(decimal.Decimal, t.tolist()), pa.decimal128(38)),
    "chunks": lambda t: iter(np.split(t, 4)),
    "dask": lambda t: da.from_array(t, 30),
}


@pytest.mark.parametrize("kind", LONG)
def test_long_integers_keep_their_digits(kind):
    assert cf.var(LONG[kind](FAR + STEPS), nan_policy="omit") == pytest.approx(VARIANCE, rel=1e-13)


def test_long_integers_keep_their_digits_in_every_moment(tmp_path):
    t = FAR + STEPS
    frame = pd.DataFrame({"t": t, "z": STEPS / 2})
    frame.to_csv(tmp_path / "t.csv"), frame.to_parquet(tmp_path / "t.parquet")
    one_by_one, state, out = cf.Covariance(), kernels.new_covariance(1), np.empty((1, 1))
    for row in frame.to_dict("records"):
        one_by_one.update_one(row)
        kernels.update_covariance(state, [row["t"]])
    kernels.read_covariance(state, out)
    found = [
        *(np.asarray(cf.cov(data))[0, 0] for data in (frame, tmp_path / "t.csv", tmp_path / "t.parquet")),
        cf.cov([[each, 0.5] for each in t.tolist()])[0, 0],
        cf.cov(frame, nan_policy="pairwise").t.t,
        2 * cf.cross_cov(t, STEPS / 2)[0, 0],
        cf.var(np.r_[0, t], fweights=np.r_[0, np.ones(100)]),
        cf.var(t.astype(np.longdouble)) if np.finfo(np.longdouble).nmant > 60 else VARIANCE,
        one_by_one.cov()[0, 0],
        out[0, 0],
        _compiled_variance(t[:, None]),
        *cf.GroupedCovariance()
        .update(np.r_[t, t // 2 * 0 + STEPS, -t], by=np.arange(300) // 100)
        .var()
        .ravel(),
        *cf.rolling_cov(iter([STEPS, t, STEPS]), 100)[99::100, 0, 0],
        cf.ledoit_wolf(t[:, None])[0][0, 0] * 100 / 99,
        (49.5**2 / cf.Covariance().update(t[:, None]).mahalanobis(t[:, None], squared=True))[0],
    ]
    assert_allclose(found, VARIANCE, rtol=1e-13)
    assert_allclose(cf.ewm_cov(t, 5), cf.ewm_cov(STEPS, 5), rtol=1e-12)


@njit
def _compiled_variance(rows):
    state, out = kernels.new_covariance(1), np.empty((1, 1))
    for row in rows:
        kernels.update_covariance(state, row)
    kernels.read_covariance(state, out)
    return out[0, 0]


@pytest.mark.parametrize("y_offset", [0, FAR])
@pytest.mark.parametrize(
    "result",
    [
        lambda x, y: cf.ols(x, y).coef,
        lambda x, y: cf.ols(x, y).bse[1],
        lambda x, y: cf.ols(x, y, cov_type="HC3").bse[1],
        lambda x, y: cf.ols(x, y).with_cov(x, y, cluster=STEPS % 7).bse[1],
        lambda x, y: cf.ols(x, y).influence(x, y).studentized,
        lambda x, y: cf.Regression(halflife=20).update(x, y).fit().rmse,
        lambda x, y: cf.GroupedRegression().update(x, y, by=STEPS % 2).fit().scale,
        lambda x, y: cf.rolling_ols(x, y, 20).coef,
        lambda x, y: cf.cross_validate(x, y).mse,
        lambda x, y: cf.huber(x, y).residuals(x, y),
        lambda x, y: cf.quantreg(x, y, 0.313).loss,
        lambda x, y: cf.leverage(x),
    ],
)
def test_long_integers_keep_their_digits_in_a_regression(rng, result, y_offset):
    y = 3 * STEPS + rng.integers(40, size=100)
    assert_allclose(result(FAR + STEPS, y_offset + y), result(STEPS, y), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("level", [100, 64.5, 127])
def test_a_column_three_times_above_its_rounding_is_independent(rng, dtype, level):
    level *= 1 + (level == 127) * 1e-3
    ulp = 64 * float(ml_dtypes.finfo(dtype).eps)
    X = (level + 3 * ulp / 12**0.5 * rng.normal(size=(2000, 2))).astype(dtype)
    fit = cf.ols(X, (X.astype(float) - level) @ [1, 2])
    assert fit.rank == 3
    assert_allclose(fit.coef, [1, 2])


@pytest.mark.parametrize("width", [3, 40, 768])
def test_float32_rows_that_sum_to_zero_are_singular(rng, tmp_path, width):
    X = rng.normal(size=(3 * width + 50, width)).astype(np.float32)
    X -= X.mean(axis=1, keepdims=True)
    cf.Covariance().update(X).save(tmp_path / "state.cf")
    for c in (cf.load(tmp_path / "state.cf"), cf.GroupedCovariance().update(X, by=[0] * len(X))[0]):
        for call in (c.precision, lambda c=c: c.mahalanobis(X)):
            with pytest.raises(ValueError, match="singular"):
                call()
    with pytest.raises(ValueError, match="cannot whiten"):
        c.pca().transform(X, whiten=True)
    with pytest.warns(cf.CollinearityWarning):
        assert cf.ols(X, X[:, 0]).rank == width
    assert EmpiricalCovariance().fit(X).mahalanobis(X).mean() == pytest.approx(width - 1)
    assert np.isfinite(c.shrunk(0.01).precision()).all()


@pytest.mark.parametrize("wild", [9.97e36, -1e100])
@pytest.mark.parametrize("fit", [cf.quantreg, cf.huber])
@pytest.mark.parametrize(("rows", "line"), [(10, (1, 2)), (20_000, (1, 2)), (10, (0, 0))])
def test_one_wild_target_moves_no_robust_fit(fit, wild, rows, line):
    x = np.linspace(0, 9, rows)
    y = line[0] + line[1] * x
    y[3] = wild
    assert_allclose(fit(x, y).params, line, atol=1e-8)


@pytest.mark.parametrize("share", [0.7, 0.95])
@pytest.mark.parametrize("fit", [cf.quantreg, cf.huber])
def test_a_target_that_is_mostly_zero(rng, fit, share):
    x, y = rng.normal(size=500), rng.exponential(size=500) * (rng.random(500) > share)
    assert_allclose(fit(x, y).params, fit(x, y + 1).params - [1, 0], atol=1e-9)


def test_scores_that_are_zero_by_construction_give_no_error():
    d, y = np.array([0, 0, 0, 1, 1, 1]), [1.1, 2.3, 0.4, 2.2, 0.9, 1.7]
    fit = cf.ols(d, y, cluster=d)
    assert np.isnan([*fit.bse, *fit.pvalues, fit.fvalue, fit.f_test("x0").pvalue]).all()
    alone = cf.ols([0, 1, 1, 1, 1, 1], y, cov_type="HC1")  # the intercept rests on one row
    assert np.isnan(alone.bse).tolist() == [True, False]


def test_a_removal_that_leaves_no_possible_covariance_is_refused():
    c = cf.Covariance().update([[k, k] for k in range(10)])
    with pytest.raises(ValueError, match="never added"):
        c.remove([[2, 7]])
    assert c.count == 10
    assert c.remove([[2, 2]]).corr()[0, 1] == pytest.approx(1)


def test_press_residuals_are_in_the_units_of_y_whatever_the_weights(rng):
    x, y, w = rng.uniform(1, 5, (3, 12))
    left_out = y[0] - np.polyval(np.polyfit(x[1:], y[1:], 1, w=w[1:] ** 0.5), x[0])
    assert cf.ols(x, y, aweights=w).influence(x, y, aweights=w).press_residuals[0] == pytest.approx(left_out)


@pytest.mark.parametrize("kind", ["array", "frame", "csv", "parquet", "chunks"])
def test_no_predictors_give_the_fit_of_the_mean(rng, tmp_path, kind):
    import statsmodels.api as sm

    frame = pd.DataFrame({"note": ["text"] * 21, "y": rng.normal(size=21)})
    frame.to_csv(tmp_path / "csv.csv"), frame.to_parquet(tmp_path / "parquet.parquet")
    data = {"array": np.empty((21, 0)), "frame": frame, "chunks": [frame[:5], frame[5:]]}.get(
        kind, tmp_path / f"{kind}.{kind}"
    )
    y, chosen = (frame.y, {}) if kind == "array" else ("y", {"columns": []})
    oracle, groups = sm.OLS(frame.y.to_numpy(), np.ones(21)), np.arange(21) % 4
    for ours, theirs in [
        ({}, {}),
        *[({"cov_type": name},) * 2 for name in ("HC0", "HC1", "HC2", "HC3")],
        ({"cov_type": "HAC", "maxlags": 2}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}}),
        ({"cluster": groups}, {"cov_type": "cluster", "cov_kwds": {"groups": groups}}),
    ]:
        fit, expected = cf.ols(data, y, **chosen, **ours), oracle.fit(**theirs)
        assert_allclose([fit.params, fit.bse], [expected.params, expected.bse])
    assert "intercept" in fit.summary()
    assert_allclose(fit.predict(data), np.full(21, frame.y.mean()))
    assert_allclose(fit.predict_interval(data).shape, (21, 2))
    assert_allclose(
        fit.influence(data, y).to_frame().cooks_distance, oracle.fit().get_influence().cooks_distance[0]
    )
    assert_allclose(cf.leverage(data, **chosen), np.full(21, 1 / 21))
    assert_allclose(cf.Regression().update(data, y, **chosen).fit().with_cov(data, y).params, expected.params)
    assert_allclose(cf.quantreg(data, y, **chosen).params, [frame.y.median()])
    assert_allclose(cf.huber(data, y, delta=99, **chosen).params, expected.params)
    assert_allclose(np.asarray(cf.rolling_ols(data, y, 21, **chosen).bse)[-1], oracle.fit().bse)
    assert_allclose(
        np.ravel(cf.GroupedRegression().update(data, y, by=groups, **chosen).fit().params),
        frame.y.groupby(groups).mean(),
    )
    assert cf.cross_validate(data, y, **chosen).mse.shape == (5, 1)
