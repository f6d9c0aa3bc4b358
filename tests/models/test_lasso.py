"""The elastic net: against scikit-learn, and against the conditions of optimality."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model, model_selection

import chanford as cf


@pytest.fixture
def data(rng):
    X = rng.normal(size=(200, 9)) @ rng.normal(size=(9, 9)) + 5
    return X, X[:, :3] @ [1, -2, 3] + rng.normal(size=200)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
@pytest.mark.parametrize("intercept", [True, False])
def test_scikit_learn_agrees(data, rng, l1_ratio, intercept):
    (X, y), folds, weights = data, np.arange(200) % 4, rng.uniform(0.5, 2, 200)
    theirs = linear_model.ElasticNetCV(
        l1_ratio=l1_ratio,
        fit_intercept=intercept,
        cv=model_selection.PredefinedSplit(folds),
        tol=1e-14,
        max_iter=10**6,
    ).fit(X, y, sample_weight=weights)
    path = cf.lasso(X, y, l1_ratio=l1_ratio, folds=folds, intercept=intercept, aweights=weights)
    assert_allclose(path.alphas, theirs.alphas_, rtol=1e-12)
    assert_allclose(path.mse.T, theirs.mse_path_, rtol=1e-8)
    best = path.alphas.tolist().index(path.best)
    assert_allclose(
        [path.best, path.intercept[best], *path.coef[best]],
        [theirs.alpha_, theirs.intercept_, *theirs.coef_],
        atol=1e-8,
    )
    assert_allclose(path.predict(X), theirs.predict(X), atol=1e-8)
    assert not path.coef[0].any()


def hard_columns(kind, rng):
    X = rng.normal(size=(30, 200) if kind == "wide" else (120, 12))
    if kind == "repeated":
        X[:, 1], X[:, 2], X[:, 3], X[:, 4] = X[:, 0], 7.0, -2 * X[:, 5], X[:, 6] + X[:, 7]
    if kind == "powers":
        X = rng.random((120, 1)) ** np.arange(1, 13)
    return X * 10.0 ** np.arange(-6, 6) if kind == "units" else X


@pytest.mark.parametrize("kind", ["wide", "repeated", "powers", "units"])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("folds", [None, 3])
def test_every_point_is_optimal(rng, kind, l1_ratio, folds):
    X = hard_columns(kind, rng)
    y = (X[:, :8] / (X[:, :8].std(axis=0) + 1e-9)).sum(axis=1) % 17 + rng.normal(size=len(X))
    path = cf.lasso(X, y, np.geomspace(1e-7, 10, 40), l1_ratio, folds)
    for alpha, coef, intercept in zip(path.alphas, path.coef, path.intercept, strict=True):
        residuals, l1 = y - X @ coef - intercept, alpha * l1_ratio
        slopes = (X - X.mean(axis=0)).T @ residuals / len(X) - (alpha - l1) * coef
        excess = np.where(coef, abs(slopes - l1 * np.sign(coef)), abs(slopes) - l1)
        assert (excess <= 1e-5 * alpha + 1e-9 * X.std(axis=0) * y.std()).all(), alpha
        assert abs(residuals.mean()) < 1e-7


def test_from_saved_state_and_between_alphas(data, tmp_path):
    frame = pd.DataFrame(data[0], columns=list("abcdefghi")).assign(y=data[1], k=["p", "q"] * 100)
    cf.Regression().update(frame[:70], "y", categorical=["k"]).save(tmp_path / "state.cf")
    path = cf.load(tmp_path / "state.cf").update(frame[70:]).lasso()
    pd.testing.assert_frame_equal(path.coef, cf.lasso(frame, "y", categorical=["k"]).coef, atol=1e-8)
    alone = cf.lasso(frame, "y", [0.123, 0], categorical=["k"])
    assert_allclose(path.predict(frame, 0.123), alone.predict(frame, 0.123), atol=1e-8)
    assert_allclose(alone.coef.loc[0], cf.ols(frame, "y", categorical=["k"]).coef, atol=1e-9)


def test_a_constant_target(data):
    path = cf.lasso(data[0], np.full(200, 0.1), folds=2)
    assert not path.coef.any()
    assert (path.predict(data[0]) == 0.1).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: cf.lasso(X, y, [-1.0]), "at least 0"),
        (lambda X, y: cf.lasso(X, y, 100), "a number of them"),
        (lambda X, y: cf.lasso(X, y, l1_ratio=0), "needs alphas"),
        (lambda X, y: cf.lasso(X, X), "one target"),
        (lambda X, y: cf.lasso(X, y).predict(X), "choose a penalty"),
    ],
)
def test_bad_input(data, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(*data)


@pytest.mark.parametrize("alpha", [0.0, 1e-4, 1e-2])
def test_columns_that_are_all_but_dependent(rng, alpha):
    years, noise = rng.integers(1990, 2021, 200) * 1.0, rng.normal(size=(200, 6))
    y = np.sin(years / 5) + noise[:, 0] + rng.normal(size=200)
    for X, intercept in [(np.vander(years, 5)[:, :-1], True), (noise + 1e6, False)]:
        path, plain = cf.lasso(X, y, alpha, intercept=intercept), cf.ols(X, y, intercept)
        loss = np.mean((y - path.predict(X)) ** 2) / 2 + alpha * abs(path.coef).sum()
        assert loss <= (plain.ssr / 400 + alpha * abs(plain.coef).sum()) * (1 + 1e-6)
