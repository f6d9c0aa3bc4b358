"""Many targets, targets with their own rows, and association scans: against one fit at a time."""

import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import chanford as cf
from laws import check_laws

pytestmark = pytest.mark.filterwarnings("ignore::chanford.CollinearityWarning")

FIELDS = ["params", "bse", "tvalues", "pvalues", "rsquared", "scale", "rmse"]


def problem(rng, rows=300, targets=40):
    X = rng.normal(size=(rows, 3)) + np.array([0, 5, -2])
    return X, X @ rng.normal(size=(3, targets)) + rng.normal(size=(rows, targets)) * np.logspace(
        -3, 1, targets
    )


def assert_same_as(fit, k, alone, fields=FIELDS):
    for field in fields:
        assert_allclose(
            np.asarray(getattr(fit, field))[..., k], getattr(alone, field), 1e-8, 1e-200, err_msg=field
        )
    assert_allclose(fit.conf_int()[:, k], alone.conf_int(), 1e-8)


def test_laws():
    def update(regression, rows, fweights):
        return regression.update(rows[:, 1:], np.sin(rows[:, :1] % 1 * np.arange(1, 20)), fweights)

    check_laws(cf.Regression, lambda r: (r.count, r.fit().coef, r.fit().ssr), update, tolerance=1e-10)


@pytest.mark.parametrize(("rows", "targets"), [(50, 17), (9000, 300), (70, 1500)])
def test_statsmodels_agrees(rows, targets, rng):
    (X, Y), w = problem(rng, rows, targets), rng.random(rows)
    fit = cf.ols(X, Y, aweights=w)
    for k in (0, targets // 2, targets - 1):
        alone = sm.WLS(Y[:, k], sm.add_constant(X), w).fit()
        assert_same_as(fit, k, alone, [*FIELDS[:-1], "ssr", "fvalue", "llf", "aic"])
        assert_allclose(fit.residuals(X, Y)[:, k], alone.resid, atol=1e-11)
        assert_allclose(fit.cov_params()[k], alone.cov_params(), 1e-8)
    assert_array_equal(fit.params, cf.ols(X, Y, aweights=w, threads=1).params)


@pytest.mark.parametrize("policy", ["omit", "per_target"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ridge": 3.0},
        {"intercept": False},
        {"cov_type": "HC3"},
        {"cluster": np.arange(300) % 9},
        {"categorical": [2]},
    ],
)
@pytest.mark.parametrize("collinear", [False, True])
def test_each_target_is_its_fit_alone(policy, options, collinear, rng):
    (X, Y), f = problem(rng), rng.integers(0, 3, 300)
    X[:, 2], X[:, 1] = np.arange(300) % 3, 2 * X[:, 0] if collinear else X[:, 1]
    Y[rng.integers(0, 300, 30), rng.integers(0, 9, 30)] = X[7, 0] = np.nan
    fit = cf.ols([X[:100], X[100:]], Y, fweights=f, nan_policy=policy, **options)
    for k in (0, 5, 39):
        y = Y[:, k] + (0 * Y.sum(axis=1) if policy == "omit" else 0)
        alone = cf.ols(X, y, fweights=f, nan_policy="omit", **options)
        assert_same_as(fit, k, alone)
        assert_allclose(fit.target(k).llf, alone.llf)
        assert_allclose(fit.predict(X)[:, k], alone.predict(X), atol=1e-10)
        assert_allclose(fit.residuals(X, Y)[:, k], alone.residuals(X, y), atol=1e-10)
        assert_allclose(fit.score(X, Y)[k], alone.score(X, y))
        assert np.broadcast_to(fit.nobs, 40)[k] == alone.nobs


def test_a_target_with_no_rows_is_nan(rng):
    t, maps = np.arange(30), rng.normal(size=(30, 4, 5))
    maps[:, 1, 2] = np.nan
    for data in ((t, maps), (da.from_array(t, 7), da.from_array(maps, 9))):
        fits = cf.ols(*data, nan_policy="per_target")
        assert_array_equal(fits.nobs, np.isfinite(maps).sum(axis=0))
        assert_allclose(fits.coef[0], np.tensordot(np.polyfit(t, np.eye(30), 1)[0], maps, 1), atol=1e-15)
        assert_array_equal(np.isnan(fits.predict(t)), np.isnan(maps))


def test_offsets_and_perfect_fits_cost_no_digits(rng):
    x, slopes = rng.integers(0, 999, 5000), np.arange(1, 21)
    noise = np.tile([1, -1], 2500)[:, None]
    for offset in (1e12, 2**60):
        fit = (
            cf.Regression()
            .update(offset + x.repeat(2)[:5000], offset + np.outer(x.repeat(2)[:5000], slopes) + noise)
            .fit()
        )
        assert_allclose(fit.coef[0], slopes, rtol=1e-14)
        assert_allclose(fit.ssr, 5000, rtol=1e-11)


def test_named_targets_may_come_in_any_order(rng, tmp_path):
    X, Y = problem(rng)
    Y = pd.DataFrame(Y).add_prefix("y")
    mixed = Y.iloc[:, rng.permutation(40)]
    cf.Regression(halflife=500).update(X[:99], Y[:99]).save(tmp_path / "state.cf")
    total = pickle.loads(pickle.dumps(cf.load(tmp_path / "state.cf"))).update(X[99:-1], mixed[99:-1])
    fit = total.update_one(X[-1], Y.iloc[-1]).fit(columns=[2, 0])
    assert_allclose(fit.params, cf.ols(X[:, [2, 0]], Y, aweights=0.5 ** (-np.arange(300) / 500)).params, 1e-9)
    fit = cf.ols(X, Y)
    assert_allclose(fit.residuals(X, mixed), Y - np.asarray(fit.predict(X)), atol=1e-12)
    assert_allclose(fit.with_cov(X, mixed).bse, cf.ols(X, Y, cov_type="HC3").bse, 1e-9)


def test_cross_validation(rng):
    X, Y = problem(rng)
    many, few = (cf.cross_validate([X[:99], X[99:]], each, ridge=[0, 5]) for each in (Y, Y[:, -3:]))
    assert_allclose(many.mse[..., -3:], few.mse, 1e-10)
    assert_allclose(many.rsquared[..., -3:], few.rsquared, 1e-10)


def test_a_group_with_many_targets_goes_on_alone(rng):
    (X, Y), keys = problem(rng), np.arange(300) % 2
    groups = cf.GroupedRegression().update(X[1:], Y[1:], by=keys[1:]).update_one(X[0], Y[0], by=0)
    assert_allclose(groups[0].update(X[1::2], Y[1::2]).fit().bse, cf.ols(X, Y).bse, 1e-8)


def test_memory_follows_the_targets_and_not_their_pairs(rng):
    t, Y = np.arange(60), rng.normal(size=(60, 45_000))
    cf.cross_validate(t, Y[:, :20])
    tracemalloc.start()
    cf.ols(t, Y).score(t, Y), cf.Regression().update(t, Y).fit(1.0).bse, cf.cross_validate(t, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 << 20


def test_a_gap_is_named(rng):
    X, Y = problem(rng)
    Y[4, 30] = np.nan
    for call in (cf.ols, cf.cross_validate, cf.ols(X[5:], Y[5:]).residuals):
        with pytest.raises(ValueError, match="y has NaN at row 4, column 30"):
            call(X, Y)


@pytest.mark.parametrize("covariates", [0, 4])
@pytest.mark.parametrize("form", ["int8", "masked", "sparse", "dask"])
def test_a_scan_is_one_fit_for_each_column(form, covariates, rng):
    G, C = rng.integers(0, 3, (400, 50), np.int8), rng.normal(size=(400, covariates))
    y, gaps = G[:, 0] + C.sum(axis=1) + rng.normal(size=400), (rng.random(G.shape) < 0.1) & (form == "masked")
    G[:, 9] = 2
    data = {
        "int8": G,
        "masked": np.ma.array(G, mask=gaps),
        "sparse": sparse.csr_array(G),
        "dask": da.from_array(G, 150),
    }
    scan = cf.ols_each(data[form], y, C if covariates else None, nan_policy="omit")
    for j in (0, 1, 49):
        kept = ~gaps[:, j]
        alone = sm.OLS(y[kept], np.c_[np.ones(400), C, G[:, j]][kept]).fit()
        expected = alone.params[-1], alone.bse[-1], alone.tvalues[-1], alone.pvalues[-1], alone.nobs
        assert_allclose([field[j] for field in scan], expected, 1e-10)
    assert np.isnan([field[9] for field in scan[:4]]).all()


def test_a_scan_names_a_gap(rng):
    with pytest.raises(ValueError, match="the data has NaN at row 1, column 0"):
        cf.ols_each([[0, 1], [np.nan, 2], [3, 4]], [1, 2, 4])


def test_each_column_of_a_scan_has_its_own_resolution(rng):
    x, y = rng.normal(size=(2, 200))
    scan = cf.ols_each(pd.DataFrame({"short": x.astype("f4"), "time": 1.7e9 + x}), y)
    assert_allclose(scan.coef, np.polyfit(x, y, 1)[0], 1e-4)


def test_a_target_with_too_little_spoils_no_other(rng):
    (X, Y), firms = problem(rng, targets=2), np.arange(300) % 3
    X[:, 0], Y[firms > 0, 1] = firms, np.nan
    with pytest.warns(cf.CollinearityWarning, match="these targets: 1"):
        fits = cf.ols(X, Y, cluster=firms, nan_policy="per_target")
    assert_allclose(fits.bse.T, [cf.ols(X, Y[:, 0], cluster=firms).bse, [np.nan] * 4])
