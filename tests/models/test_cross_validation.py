"""Ridge regression and `cross_validate`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_squared_error, r2_score
from sklearn.model_selection import KFold

import chanford as cf

PENALTIES = [0, 3, 1e3]


def problem(rng, rows, width=4):
    X = rng.standard_normal((rows, width)) + np.arange(width)
    return X, X @ rng.standard_normal(width) + 2 * rng.standard_normal(rows)


def refit_each_fold(X, y, labels, w, intercept=True):
    scores = []
    for test in (labels == label for label in np.unique(labels)):
        fits = [
            Ridge(alpha, fit_intercept=intercept, solver="svd").fit(X[~test], y[~test], w[~test])
            for alpha in PENALTIES
        ]
        scores.append(
            [
                [score(y[test], fit.predict(X[test]), sample_weight=w[test]) for fit in fits]
                for score in (mean_squared_error, r2_score)
            ]
        )
    return np.swapaxes(scores, 0, 1)


@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_has_its_own_leverage_and_left_out_residuals(rng, intercept):
    (X, y), a = problem(rng, 12, 20), rng.uniform(0.5, 2, 12)
    fit, model = cf.ols(X, y, intercept, 3.0, aweights=a), Ridge(3.0, fit_intercept=intercept)
    influence, hat = fit.influence(X, y, aweights=a), model.fit(X, np.eye(12), a).predict(X)
    left_out = [
        y[i] - model.fit(X[rest], y[rest], a[rest]).predict(X[[i]])[0]
        for i, rest in enumerate(~np.eye(12, dtype=bool))
    ]
    assert_allclose([influence.leverage, influence.press_residuals], [hat.diagonal(), left_out])
    assert_allclose([fit.df_model + intercept, fit.df_resid, fit.rank], [hat.trace(), 12 - hat.trace(), 12])
    assert influence.top(1, by="press_residuals")["row"] == np.abs(left_out).argmax()


def test_ridge_shows_nothing_classical(rng):
    X, y = problem(rng, 30)
    fit = cf.ols(X, y, ridge=1)
    influence = fit.influence(X, y)
    for values in (
        fit.bse,
        fit.pvalues,
        fit.conf_int(),
        fit.cov_params(),
        fit.fvalue,
        fit.f_test("x0").pvalue,
        fit.predict_interval(X),
        influence.studentized,
        influence.cooks_distance,
        influence.dfbetas,
    ):
        assert np.isnan(values).all()
    assert "Std. error" not in fit.summary()
    with pytest.raises(ValueError, match="not defined for a ridge fit"):
        influence.top()


@pytest.mark.parametrize(
    ("rows", "folds", "intercept"), [(60, 2, True), (4000, 5, True), (4000, 3, False), (400, 35, True)]
)
def test_scores_match_refits(rng, rows, folds, intercept):
    (X, y), labels = problem(rng, rows), rng.permutation(rows) % folds - 2
    f, a = rng.integers(0, 3, rows), rng.uniform(0.5, 2, rows)
    for weights, w in (({}, np.ones(rows)), ({"fweights": f, "aweights": a}, f * a)):
        scores = cf.cross_validate(X, y, labels, PENALTIES, intercept=intercept, **weights)
        mse, rsquared = refit_each_fold(X, y, labels, w, intercept)
        assert_allclose([scores.mse, scores.rsquared], [mse, rsquared], rtol=1e-9)
        assert scores.best == PENALTIES[mse.mean(axis=0).argmin()]
        assert_array_equal(scores.folds, np.unique(labels))


def test_diabetes():
    (X, y), labels = load_diabetes(return_X_y=True), np.empty(442, int)
    for k, (_, test) in enumerate(KFold(5, shuffle=True, random_state=0).split(X)):
        labels[test] = k
    assert_allclose(
        [cf.ols(X, y).rsquared, cf.cross_validate(X, y, labels).rsquared.mean()], [0.518, 0.489], atol=5e-4
    )


def test_dealing_depends_on_row_number_and_seed_alone(rng):
    X, y = problem(rng, 9000)
    chunks = zip(*(np.split(values, [1, 1, 8, 5003]) for values in (X, y)), strict=True)
    whole = cf.cross_validate(X, y, 7, seed=1).mse
    assert_allclose(cf.cross_validate(chunks, folds=7, seed=1).mse, whole, rtol=1e-12)
    assert not np.allclose(cf.cross_validate(X, y, 7, seed=2).mse, whole)
    # Had the folds followed a period of 7, each would miss by the gaps between its rows and the others.
    assert_allclose(cf.cross_validate(X, np.arange(9000) % 7, 7).mse, 4, rtol=0.15)


def test_as_many_folds_as_rows_leaves_one_out(rng):
    X, y = problem(rng, 40)
    press = cf.ols(X, y, ridge=2).influence(X, y).press_residuals
    assert_allclose(np.sort(cf.cross_validate(X, y, 40, 2).mse[:, 0]), np.sort(press**2))


def test_offsets_collinearity_and_omitted_rows_change_nothing(rng):
    (X, y), labels = problem(rng, 4000), np.arange(4000) % 3
    X, y = np.round(X * 64) / 64, np.round(y * 64) / 64
    expected = cf.cross_validate(X[1:], y[1:], labels[1:]).mse
    X[0, 1] = np.nan
    for Z, offset in ((X + 1e12, 1e12), (np.c_[X[:, :3], X[:, 0] + X[:, 3] / 2**20], 0), (np.c_[X, X], 0)):
        assert_allclose(cf.cross_validate(Z, y + offset, labels, nan_policy="omit").mse, expected, rtol=1e-9)


def test_named_folds_factors_and_several_targets(rng):
    (X, y), kind, site = problem(rng, 90, 1), rng.integers(0, 3, 90), np.array([*"abc"] * 30)
    frame = pd.DataFrame({"x": X[:, 0], "kind": pd.Categorical(kind), "site": site, "y": y, "z": y**2})
    scores = cf.cross_validate(frame, ["y", "z"], "site", PENALTIES)
    for k, target in enumerate((y, y**2)):
        assert_allclose(
            scores.mse[..., k], refit_each_fold(np.c_[X, kind == 1, kind == 2], target, site, np.ones(90))[0]
        )


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"folds": 11}, ValueError, "more folds than rows"),
        ({"folds": 1}, ValueError, "at least 2"),
        ({"folds": 2.5}, TypeError, "integer"),
        ({"folds": np.ones(10)}, ValueError, "two folds"),
        ({"folds": [0, 1]}, ValueError, "folds has length 2"),
        ({"ridge": [1, -1]}, ValueError, "ridge"),
        ({"ridge": []}, ValueError, "at least one"),
        ({"aweights": np.zeros(10)}, ValueError, "no rows"),
    ],
)
def test_bad_input(rng, arguments, error, message):
    with pytest.raises(error, match=message):
        cf.cross_validate(*problem(rng, 10), **arguments)
