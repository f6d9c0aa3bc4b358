"""Sandwich errors, and the tests that follow them."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from least_squares_oracles import exact_sandwich

KINDS = ["HC0", "HC1", "HC2", "HC3", "HAC", "cluster"]


@pytest.fixture
def data(rng):
    X = rng.standard_normal((1500, 9)) + np.arange(9)
    noise = np.convolve(rng.standard_normal(1500), np.ones(3), "same") * X[:, 0]
    return X, X @ rng.standard_normal(9) / 9 + noise, rng.integers(-20, 20, 1500)


def options(kind, groups, lags=4):
    return {"cov_type": kind} | {"HAC": {"maxlags": lags}, "cluster": {"cluster": groups}}.get(kind, {})


def statsmodels_fit(A, y, weights, kind, groups, lags=4):
    more = {"HAC": {"maxlags": lags}, "cluster": {"groups": np.unique(groups, return_inverse=True)[1]}}
    return sm.WLS(y, A, weights).fit(cov_type=kind, cov_kwds=more.get(kind), use_t=True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("intercept", "weighted"), [(True, False), (True, True), (False, True)])
def test_matches_statsmodels_on_repeated_rows(data, rng, kind, intercept, weighted):
    X, y, groups = data
    f, a = (rng.choice([0, 1, 2, 7], 1500), rng.uniform(0.1, 3, 1500)) if weighted else (1, np.ones(1500))
    weights, A = {"fweights": f, "aweights": a} if weighted else {}, sm.add_constant(X) if intercept else X
    theirs = statsmodels_fit(A.repeat(f, axis=0), y.repeat(f), a.repeat(f), kind, groups.repeat(f))
    later = cf.Regression(intercept).update(X, y, **weights).fit()
    C = rng.standard_normal((3, A.shape[1]))
    for fit in (
        cf.ols(X, y, intercept, **options(kind, groups), **weights),
        later.with_cov(X, y, **options(kind, groups), **weights),
    ):
        for name in ("bse", "tvalues", "pvalues", "fvalue", "f_pvalue"):
            assert_allclose(getattr(fit, name), getattr(theirs, name), rtol=1e-9, err_msg=name)
        assert_allclose(fit.cov_params(), theirs.cov_params(), atol=1e-11)
        assert_allclose(fit.conf_int(), theirs.conf_int(), atol=1e-10)
        test, expected = fit.f_test(C, [1, 0, 0]), theirs.f_test((C, [1, 0, 0]))
        assert_allclose(test, [expected.fvalue, expected.pvalue, 3, expected.df_denom], rtol=1e-8)
        assert fit.cov_type == kind
    assert later.cov_type == "nonrobust"


def test_prediction_limits_follow_the_errors(data):
    X, y, groups = data
    fit, A = cf.ols(X, y, cov_type="HC3"), sm.add_constant(X)
    theirs = statsmodels_fit(A, y, 1.0, "HC3", groups).get_prediction(A)
    assert_allclose(fit.predict_interval(X, of="mean"), theirs.conf_int(), atol=1e-10)
    assert_allclose(fit.predict_interval(X), theirs.conf_int(obs=True), atol=1e-10)
    assert "(HC3)" in pickle.loads(pickle.dumps(fit)).summary()
    assert_array_equal(fit.with_cov(X, y, "nonrobust").bse, cf.ols(X, y).bse)


@pytest.mark.parametrize(("kind", "lags"), [*((kind, 4) for kind in KINDS), ("HAC", 0), ("HAC", 700)])
def test_chunk_edges_omitted_rows_and_units_change_nothing(data, kind, lags):
    X, y, groups = data
    table = np.insert(np.c_[X, y, groups, np.full(1500, 1e-200)], [3, 3, 900], 99.0, axis=0)
    table[[3, 4, 902], [0, 9, 11]] = np.nan
    columns = [f"x{j}" for j in range(9)]
    chunks = [
        pd.DataFrame(part, columns=[*columns, *"ygw"]) for part in np.split(table, [1, 1, 3, 5, 6, 8, 800])
    ]
    fit = cf.ols(chunks, "y", columns=columns, aweights="w", nan_policy="omit", **options(kind, "g", lags))
    assert_allclose(fit.bse, statsmodels_fit(sm.add_constant(X), y, 1.0, kind, groups, lags).bse, rtol=1e-9)


@pytest.mark.parametrize("kind", ["HC3", "HAC", "cluster"])
def test_many_chunks_on_any_threads(rng, kind):
    X, groups = rng.standard_normal((200_000, 2)), rng.integers(0, 30_000, 200_000) * 1000
    y = X[:, 0] * rng.standard_normal(200_000)
    one, many = (cf.ols(X, y, threads=threads, **options(kind, groups)).bse for threads in (1, 3))
    assert_array_equal(one, many)
    assert_allclose(one, statsmodels_fit(sm.add_constant(X), y, 1.0, kind, groups).bse, rtol=1e-9)


@pytest.mark.parametrize("kind", ["HC0", "HC3", "HAC", "cluster"])
@pytest.mark.parametrize(("offset", "gap", "tolerance"), [(1e9, 1, 1e-13), (1e3, 1e-7, 1e-7)])
def test_offsets_and_collinearity_cost_no_more_than_in_the_fit(rng, kind, offset, gap, tolerance):
    a, b, noise = rng.standard_normal((3, 30))
    X, y, groups = np.c_[a, a + gap * b] + offset, a + offset + a * noise, np.arange(30) % 7
    exact = exact_sandwich(X, y, kind, groups, lags=4)
    assert_allclose(cf.ols(X, y, **options(kind, groups)).bse, exact, rtol=tolerance)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("unit", [1e-120, 1e120])
def test_extreme_units(data, kind, unit):
    X, y, groups = data
    plain, scaled = (cf.ols(X / each, y * each, **options(kind, groups)) for each in (1, unit))
    assert_allclose([*scaled.bse[1:] / unit**2, scaled.fvalue], [*plain.bse[1:], plain.fvalue])


def test_long_repeats_in_time(data):
    X, y, groups = data
    f = np.arange(1500) % 40
    theirs = statsmodels_fit(sm.add_constant(X).repeat(f, axis=0), y.repeat(f), 1.0, "HAC", groups, 35)
    assert_allclose(cf.ols(X, y, cov_type="HAC", maxlags=35, fweights=f).bse, theirs.bse, rtol=1e-9)


def test_several_targets(data):
    X, y, groups = data
    frame = pd.DataFrame({"y": y, "z": np.sin(y) * 1e6})
    fit = cf.ols(X, frame).with_cov(X, frame[["z", "y"]], cluster=groups.astype(str))
    for k, name in enumerate(frame):
        alone = cf.ols(X, frame[name], cluster=groups)
        assert_allclose([fit.bse[name], fit.target(name).bse], [alone.bse] * 2, rtol=1e-9)
        assert_allclose(fit.cov_params()[k], alone.cov_params(), rtol=1e-7)
        assert_allclose(fit.f_test(["x1", "x2"]).fvalue[name], alone.f_test(["x1", "x2"]).fvalue)


def test_small_cases():
    x, y = [0, 1, 2, 3], [1, 3, 2, 5]
    assert_allclose(cf.ols(x, y, fweights=[2, 1, 3, 1], cov_type="HC0").bse, [0.314575, 0.283961], atol=1e-6)
    assert_allclose(
        cf.ols(x, y, fweights=[1e15] * 4, cov_type="HAC", maxlags=2).bse,
        cf.ols(x, y, cov_type="HC0").bse * (3 / 1e15) ** 0.5,
    )
    mean = cf.Regression().update(x, y).fit(columns=[]).with_cov(np.c_[x], y, "HC2")
    assert_allclose(mean.bse, np.std(y, ddof=1) / 2)
    for kind in KINDS:
        assert_allclose(cf.ols(x, [1, 3, 5, 7], **options(kind, [0, 0, 1, 1], 1)).bse, 0, atol=1e-14)
        assert_array_equal(cf.ols(x, [2, 2, 2, 2], **options(kind, [0, 0, 1, 1], 1)).bse, 0)
        assert np.isnan(cf.ols(x[:2], y[:2], **options(kind, [0, 1], 1)).bse).all()


def test_a_row_of_leverage_one_leaves_only_its_own_error_undefined(data):
    X, y, _ = data
    fit = cf.ols(np.c_[X, np.arange(1500) == 0], y, cov_type="HC3")
    assert_allclose(fit.bse, [*cf.ols(X[1:], y[1:], cov_type="HC3").bse, np.nan])
    assert np.isnan([fit.fvalue, fit.f_test(["x0", "x9"]).fvalue]).all()
    assert_allclose(fit.f_test("x0").fvalue, fit.tvalues[1] ** 2)


def test_few_clusters_cannot_test_many_restrictions(data):
    fit = cf.ols(*data[:2], cluster=np.arange(1500) % 3)
    assert np.isnan([fit.fvalue, fit.f_test(["x0", "x1", "x2"]).fvalue]).all()
    assert np.isfinite([*fit.bse, fit.f_test(["x0", "x1"]).fvalue]).all()


@pytest.mark.parametrize("kind", ["nonrobust", "HC3", "cluster"])
def test_dependent_columns(data, kind):
    X, y, groups = data
    with pytest.warns(cf.CollinearityWarning):
        fit = cf.ols(X[:, [0, 1, 1]], y, **options(kind, groups))
    plain = cf.ols(X[:, :2], y, **options(kind, groups))
    assert_allclose([*fit.bse, fit.fvalue], [*plain.bse[:2], np.nan, np.nan, plain.fvalue])
    assert_allclose(fit.f_test([0, 0, 1, 1]), plain.f_test("x1"))
    assert np.isnan(fit.f_test("x1").fvalue)


def test_f_test_compares_nested_fits(data):
    X, y, groups = data
    frame = pd.DataFrame({"a": X[:, 0] + 1e8, "b": X[:, 1], "kind": pd.Categorical(groups % 4), "y": y})
    full, rest = cf.ols(frame, "y"), cf.ols(frame, "y", columns=["b"])
    assert_allclose(full.f_test(["kind", "a"]).fvalue, (rest.ssr - full.ssr) / 4 / full.scale)
    assert_allclose(full.f_test(full.names[1:])[:2], [full.fvalue, full.f_pvalue])
    assert_allclose(full.f_test(pd.Series({"b": 1, "a": -1})), full.f_test([0, -1, 1, 0, 0, 0]))


def test_longley(reference):
    frame = pd.read_csv(reference / "published/longley.csv")
    for name, result in json.loads((reference / "published/longley.json").read_text())["expected"].items():
        last_digits = np.array([10.0 ** -len(text.partition(".")[2]) for text in result["values"]])
        errors = cf.ols(frame, "TOTEMP", cov_type=name[:3].upper()).bse - np.array(result["values"], float)
        assert (abs(errors) <= 0.51 * last_digits).all()


def test_grunfeld(reference):
    path = reference / "published/grunfeld.csv"
    expected = json.loads(path.with_suffix(".json").read_text())["expected"]
    columns, a = ["value", "capital"], 1 / pd.read_csv(path)["value"].to_numpy()
    for name, more in [
        ("cr1", {"cluster": "firm"}),
        ("wls_cr1", {"cluster": "firm", "aweights": a}),
        ("wls_hc1", {"cov_type": "HC1", "aweights": a}),
    ]:
        fit = cf.ols(path, "invest", columns=columns, **more)
        assert_allclose(fit.bse, np.array(expected[f"{name}_stderr"]["values"], float), rtol=1e-7)
        assert_allclose(fit.cov_params(), np.array(expected[f"{name}_cov"]["values"], float), rtol=1e-6)


def test_bad_input(data):
    X, y, groups = data
    fit, chunks = cf.ols(X, y), iter([(X, y)])
    for call, message in [
        (lambda: cf.ols(X, y, cluster=np.ones(1500)), "two clusters"),
        (lambda: cf.ols(X, y, cluster=groups > 0, aweights=groups > 0), "two clusters"),
        (lambda: cf.ols(X, y, cluster=groups[1:]), "cluster has length"),
        (lambda: cf.ols(X, y, cluster=np.where(groups, 1, np.nan)), "missing label"),
        (lambda: cf.ols(X, y, cov_type="HC4"), "one of"),
        (lambda: cf.ols(X, y, cov_type="HC3", cluster=groups), "cannot go with"),
        (lambda: cf.ols(X, y, cov_type="cluster"), "need cluster="),
        (lambda: cf.ols(X, y, cov_type="HAC"), "maxlags"),
        (lambda: cf.ols(X, y, maxlags=3), "maxlags"),
        (lambda: cf.ols(X, y, cov_type="HAC", maxlags=-1), "negative"),
        (lambda: cf.ols(X, y, cov_type="HAC", maxlags=10**12), "less than the number of rows"),
        (lambda: cf.ols(X, y, cov_type="HAC", maxlags=1, fweights=np.full(1500, 1.5)), "whole"),
        (lambda: cf.ols(X, y, ridge=1, cov_type="HC0"), "ridge"),
        (lambda: cf.ols(chunks, cov_type="HC0"), "iterator"),
        (lambda: fit.with_cov(X[1:], y[1:]), "rows of the fit"),
        (lambda: fit.with_cov(X, np.where(groups, y, np.inf), cluster=groups), "infinity"),
        (lambda: cf.ols(X, y, aweights=y**2).with_cov(X, y), "pass aweights="),
        (lambda: cf.Regression(halflife=9).update(X, y).fit().with_cov(X, y), "halflife"),
        (lambda: fit.f_test(["x0", "z"]), "no parameter 'z'"),
        (lambda: fit.f_test([]), "at least one"),
        (lambda: fit.f_test(np.eye(9)), "shape"),
        (lambda: fit.f_test(np.ones((2, 10))), "depend"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert_allclose(fit.with_cov(chunks).bse, cf.ols(X, y, cov_type="HC3").bse)
