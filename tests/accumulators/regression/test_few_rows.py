"""Least squares with far more columns than rows, against exact arithmetic."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from least_squares_oracles import solve_exactly
from oracles import fractions

pytestmark = pytest.mark.filterwarnings("ignore::chanford.CollinearityWarning")


def exact_params(X, y, weights=None, intercept=True, ridge=0):
    """coef = Z'(Z Z' + ridge / w)^-1 y. Adding ones to Z Z' fills the null space that centring leaves."""
    w, X, y = fractions(np.ones(len(X)) if weights is None else weights), fractions(X), fractions(y)
    mean, level = (w @ X / w.sum(), w @ y / w.sum()) if intercept else (0 * X[0], 0)
    Z = X - mean
    gram = Z @ Z.T + np.diag(fractions([ridge] * len(X)) / w) + (intercept and not ridge)
    coef = Z.T @ solve_exactly(gram, (y - level)[:, None])[:, 0]
    return np.array([level - mean @ coef] * intercept + list(coef), float)


def assert_near(params, exact, tolerance=1e-12):
    assert np.linalg.norm(params - exact) <= tolerance * np.linalg.norm(exact)


@pytest.fixture
def X(rng):
    return rng.standard_normal((9, 70))


@pytest.fixture
def y(rng):
    return rng.standard_normal(9)


@pytest.mark.parametrize("ridge", [0, 1e-6, 3])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", [None, "fweights", "aweights"])
def test_every_door_gives_the_exact_fit(X, y, rng, kind, intercept, ridge):
    w = rng.uniform(0.5, 4, len(X)) if kind else None
    weights, exact = {kind: w} if kind else {}, exact_params(X, y, w, intercept, ridge)
    fit = cf.ols(X, y, intercept, ridge, **weights)
    assert_near(fit.params, exact)
    assert fit.rank == len(X)
    assert_allclose(fit.ssr, (1 if w is None else w) * fit.residuals(X, y) @ fit.residuals(X, y), 1e-6, 1e-25)
    chunks = [np.ma.array(X[:2]), X[2:]]  # small plain arrays would be joined
    assert_near(cf.ols(chunks, y, intercept, ridge, **weights).params, exact)
    parts = [
        cf.Regression(intercept).update(X[rows], y[rows], **({kind: w[rows]} if kind else {}))
        for rows in (slice(4), slice(4, None))
    ]
    assert_near(sum(parts).fit(ridge).params, exact)


@pytest.mark.parametrize("scale", [1e-20, 1e-9, 1e3])
def test_a_penalty_far_above_or_below_the_rows(X, y, scale):
    assert_near(cf.Regression().update(X * scale, y).fit(1).coef, exact_params(X * scale, y, ridge=1)[1:])


def test_the_leverage_of_new_rows_is_the_same_for_a_weight_as_for_a_repeat(X):
    weighted = cf.Leverage().update(X[:6], fweights=[2, 1, 1, 1, 1, 1])
    assert_allclose(weighted.hat_diagonal(X), cf.Leverage().update(X[[0, *range(6)]]).hat_diagonal(X))


def test_what_needs_a_square_of_the_columns_is_refused_if_that_is_too_large(rng, monkeypatch):
    X, y = rng.standard_normal((4, 9000)), rng.standard_normal(4)
    monkeypatch.setattr("os.sysconf", lambda name: 1 << 15, raising=False)  # a machine of 1 GiB
    fit = cf.ols(X, y)
    calls = [
        fit.cov_params,
        lambda: fit.f_test("x0"),
        lambda: fit.with_cov(X, y),
        fit.influence(X, y).to_frame,
    ]
    for call in calls:
        with pytest.raises(MemoryError, match=r"least squares on 9,00[01] columns needs"):
            call()


def test_an_offset_costs_no_digits(X, y):
    assert_near(cf.ols(X + 1e9, y).coef, exact_params(X + 1e9, y)[1:])


@pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-7])
def test_rows_that_nearly_agree(X, y, gap):
    X[1] = X[0] + gap * X[1]
    assert_near(cf.Regression().update(X, y).fit().params, exact_params(X, y), 1e-14 / gap)


@pytest.mark.parametrize("ridge", [1e-14, 0.1])
def test_a_ridge_on_repeated_rows(X, y, ridge):
    X[1] = X[0]
    y[1] = y[0] if ridge < 1e-9 else y[1]  # or the fit would hang on the rounding of their difference
    assert_near(cf.ols(X, y, ridge=ridge).params, exact_params(X, y, ridge=ridge))


@pytest.mark.parametrize("unit", [1e-12, 1e4, 1e12])
def test_units_change_neither_the_rank_nor_the_fitted_values(X, y, unit):
    X[:, :3] *= unit
    fit = cf.ols(X, y)
    assert fit.rank == len(X)
    assert_allclose(fit.predict(X), y, atol=1e-10)
    assert_near(fit.params, exact_params(X, y), 1e-10)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_row_that_depends_on_the_others(X, y, dtype):
    X[2] = (X[0] + X[1]) / 2
    assert cf.ols(X.astype(dtype), y).rank == len(X) - 1
    assert_allclose(cf.leverage(X.astype(dtype)), [5 / 6, 5 / 6, 1 / 3] + [1] * 6, atol=1e-5)


def test_what_the_rows_identify_is_not_named_in_the_warning(X, y):
    with pytest.warns(cf.CollinearityWarning, match="each other: 'intercept', 'x0', .* and 51 more"):
        cf.ols(X, y)
    with pytest.warns(cf.CollinearityWarning, match="each other: 'x0', "):
        cf.ols(X - X.mean(axis=0), y)
    X[1, 1:] = X[0, 1:]
    with pytest.warns(cf.CollinearityWarning, match="each other: 'intercept', 'x1', "):
        cf.ols(X, y)


@pytest.mark.filterwarnings("error")
def test_a_ridge_fit_has_its_own_leverage_and_no_warning(X, y):
    Z = X - X.mean(axis=0)
    hat = 1 / 9 + (Z @ np.linalg.solve(Z.T @ Z + 20 * np.eye(70), Z.T)).diagonal()
    fit = cf.ols(X, y, ridge=20)
    assert_allclose(fit.influence(X, y).leverage, hat)
    assert_allclose(fit.df_model, hat.sum() - 1)
    assert np.isnan(fit.f_test(["x0"]).fvalue)
    assert "Ridge regression" in fit.summary()


def test_absent_rows_and_several_targets(X, y, rng):
    Y, weights = np.column_stack([y, rng.random(9)]), np.r_[0.0, np.ones(8)]
    X[[0, 4], 5] = np.nan
    fit, rows = cf.ols(X, Y, aweights=weights, nan_policy="omit"), [1, 2, 3, 5, 6, 7, 8]
    assert (fit.nobs, fit.n_omitted) == (7, 1)
    for k in range(2):
        assert_near(pickle.loads(pickle.dumps(fit)).target(k).params, exact_params(X[rows], Y[rows, k]))
    with pytest.raises(ValueError, match="NaN at row 4, column 5"):
        cf.ols(X, y, aweights=weights)
    with pytest.raises(ValueError, match="overflow in rows 0 to 3"):
        cf.ols(X[5:] * 1e200, y[5:])


@pytest.mark.parametrize("rows", [1, 3])
def test_rows_that_are_all_the_same(X, y, rows):
    fit = cf.ols(np.tile(X[0], (rows, 1)), y[:rows])
    assert_allclose(fit.params, [y[:rows].mean()] + [0] * 70)


def test_a_saved_state_gives_the_same_fit(X, y, tmp_path):
    regression = cf.Regression().update(X, y)
    regression.save(tmp_path / "state.cf")
    assert_array_equal(cf.load(tmp_path / "state.cf").fit().params, regression.fit().params)


def test_no_square_of_the_columns_is_made(rng):
    X, y = rng.standard_normal((10, 50_000)), rng.standard_normal(10)
    cf.ols(X[:, :99], y)
    tracemalloc.start()
    fit = cf.ols(X, y, ridge=1e-9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.nbytes
    assert_allclose(fit.predict(X), y)


@pytest.mark.parametrize(("k", "count"), [(3, 3), (12, 12), (None, 70), (0.999999, 8)])
def test_principal_components(X, k, count):
    pca = cf.Covariance().update(X).pca(k)
    _, spreads, axes = np.linalg.svd(X - X.mean(axis=0))
    assert_allclose(pca.explained_variance, np.pad(spreads[:8] ** 2 / 8, (0, 62))[:count], rtol=1e-12)
    assert_allclose(abs(pca.components[:3] @ axes[:3].T), np.eye(3), atol=1e-12)
    assert_allclose(pca.components @ pca.components.T, np.eye(count), atol=1e-12)
