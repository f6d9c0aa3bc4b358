"""Least squares against certified and exact solutions, and on dependent columns."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import chanford as cf
from least_squares_oracles import design, digits, exact_fit

ONE_PASS_DIGITS = {"Filip": 5.8, "Wampler1": 8, "Wampler3": 8, "Wampler4": 6.4, "Wampler5": 4.4}
NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Longley", "Wampler2", *ONE_PASS_DIGITS]


def nist(reference, name):
    case = json.loads((reference / "nist" / f"{name}.json").read_text())
    X, degree = np.array(case["x"], float), case["model"].get("degree")
    X = X ** np.arange(1, degree + 1) if degree else X
    return X, np.array(case["y"], float), case["model"]["intercept"], case["certified"]


@pytest.mark.parametrize("name", NIST)
def test_nist_by_ols(reference, name):
    X, y, intercept, certified = nist(reference, name)
    fit = cf.ols(X, y, intercept)
    assert digits(fit.params, certified["coef"]) >= (7.5 if name == "Filip" else 13)
    assert_allclose(fit.bse, np.array(certified["stderr"], float), rtol=1e-6, atol=1e-12)
    assert_allclose(fit.rsquared, float(certified["r2"]), rtol=1e-9)


@pytest.mark.parametrize("name", NIST)
def test_nist_in_one_pass_in_any_order_and_chunking(reference, name, rng):
    X, y, intercept, certified = nist(reference, name)
    for size in (1, 2, 3, 7, 20, len(X)) * 3:
        order, regression = rng.permutation(len(X)), cf.Regression(intercept)
        for rows in np.split(order, range(size, len(X), size)):
            if size == 1:
                regression.update_one(X[rows[0]], y[rows[0]])
            else:
                regression.update(X[rows], y[rows])
        assert digits(regression.fit().params, certified["coef"]) >= ONE_PASS_DIGITS.get(name, 10.8)


def test_wampler1_where_the_normal_equations_fail():
    X = np.arange(21.0)[:, None] ** np.arange(1, 6)
    y, A = 1 + X.sum(axis=1), design(X)
    assert digits(cf.ols(X, y).params, np.ones(6)) >= 15
    assert digits(np.linalg.solve(A.T @ A, A.T @ y), np.ones(6)) < 9


@given(
    st.integers(0, 2**32),
    st.integers(1, 7),
    st.sampled_from([12, 40, 700]),
    st.booleans(),
    st.sampled_from([0.0, 1e3, 1e6]),
    st.sampled_from([0.0, 0.5]),
)
def test_ols_reaches_the_exact_solution(seed, width, rows, intercept, offset, ridge):
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((rows, width)) + offset) * 10.0 ** rng.integers(-3, 4, width)
    y, weights = X @ rng.standard_normal(width) + rng.standard_normal(rows), 2.0 ** rng.integers(-9, 9, rows)
    fit = cf.ols(X, y, intercept, ridge, aweights=weights)
    params, ssr, variances = exact_fit(X, y, weights, intercept, ridge)
    assert digits(fit.params, params) >= 12
    assert_allclose(fit.ssr, ssr, rtol=1e-12)
    if not ridge:
        assert_allclose(fit.bse, np.sqrt(variances * ssr / (rows - len(params))), rtol=1e-8)


@pytest.mark.parametrize("gap", [1.0, 0.02, 1e-6, 1e-10])
def test_large_data_is_polished_when_it_needs_it(rng, gap):
    X = rng.standard_normal((400, 3))
    X[:, 2] = X[:, 1] + gap * X[:, 2]
    y = X @ [1, 2, 3] + 4 + rng.standard_normal(400)
    fit = cf.ols(np.tile(X, (1000, 1)), np.tile(y, 1000))
    assert digits(fit.params, exact_fit(X, y)[0]) >= 11


@pytest.mark.parametrize("width", [1, 3, 4, 5, 17, 33, 70, 130, 210])
@pytest.mark.parametrize("rows", [450, 3001])
def test_both_routes_at_odd_widths(rng, width, rows):
    X, y = rng.standard_normal((rows, width)), rng.standard_normal(rows)
    expected = np.linalg.lstsq(design(X), y)[0]
    assert_allclose(cf.Regression().update(X, y).fit().params, expected, atol=1e-13)
    assert_allclose(cf.leverage(X), (np.linalg.qr(design(X))[0] ** 2).sum(axis=1), rtol=1e-12)


@pytest.mark.parametrize(
    ("X", "y", "intercept", "params", "tolerance"),
    [
        (np.c_[np.arange(1, 5) * 1e7, [0, 1, 1, 0]], [3, 10, 12, 9], True, [1, 2e-7, 5], 1e-14),
        (1.7e9 + np.arange(4) * 60, [1, 3, 5, 7], True, [1 - 1.7e9 / 30, 1 / 30], 1e-14),
        ([[1, 1], [1e-9, 0], [0, 1e-9]], [3, 1e-9, 2e-9], False, [1, 2], 1e-6),
    ],
)
def test_awkward_scales(X, y, intercept, params, tolerance):
    assert_allclose(cf.ols(X, y, intercept).params, params, rtol=tolerance)
    assert_allclose(cf.Regression(intercept).update(X, y).fit().params, params, rtol=tolerance)


def test_tenth_degree_polynomial():
    X = np.linspace(0, 1, 50)[:, None] ** np.arange(1, 11)
    assert_allclose(cf.ols(X, 1 + X.sum(axis=1)).params, 1, atol=1e-8)


def test_dummy_trap_is_named():
    import pandas as pd

    X = pd.DataFrame({"a": [1, 1, 0, 0], "b": [0, 0, 1, 1]})
    with pytest.warns(cf.CollinearityWarning, match="'a', 'b'") as caught:
        fit = cf.ols(X, [1, 3, 6, 8])
    assert (fit.rank, len(caught), caught[0].filename) == (2, 1, __file__)
    assert_allclose(fit.predict(X), [2, 2, 7, 7])
    assert_allclose(cf.leverage(X), 0.5)
    assert fit.bse.isna().all()


@pytest.mark.filterwarnings("ignore::chanford.CollinearityWarning")
class TestDependentColumns:
    def test_more_columns_than_rows_and_then_more_rows(self):
        regression = cf.Regression(intercept=False).update([[1, 0, 1], [0, 1, 1]], [1, 2])
        assert_allclose(regression.fit().coef, [0, 1, 1], atol=1e-15)
        assert np.isnan(regression.fit().bse).all()
        assert_allclose(regression.update([[0, 0, 1]], [5]).fit().coef, [-4, -3, 5])

    @given(st.integers(0, 2**32), st.integers(1, 40), st.integers(1, 40), st.integers(1, 12), st.booleans())
    def test_minimum_norm(self, seed, rows, width, rank, intercept):
        rng = np.random.default_rng(seed)
        X = (rng.integers(-5, 6, (rows, rank)) @ rng.integers(-5, 6, (rank, width))).astype(float)
        y = rng.standard_normal(rows)
        A, b = (X - X.mean(axis=0), y - y.mean()) if intercept else (X, y)
        fit = cf.Regression(intercept).update(X, y).fit()
        assert fit.rank == np.linalg.matrix_rank(design(X, intercept))
        assert_allclose(fit.coef, np.linalg.lstsq(A, b, rcond=1e-10)[0], atol=1e-10)

    @pytest.mark.parametrize("unit", [1e-100, 1e-12, 1.0, 1e12, 1e100])
    def test_units_change_neither_the_rank_nor_other_coefficients(self, rng, unit):
        x, z, y = rng.standard_normal((3, 50))
        fit, plain = cf.ols(np.c_[x, 2 * x, unit * z], y), cf.ols(np.c_[x, z], y)
        assert fit.rank == 3
        assert_allclose(fit.params, plain.params[[0, 1, 1, 2]] * [1, 1 / 5, 2 / 5, 1 / unit], rtol=1e-11)
        assert_allclose(fit.bse, plain.bse[[0, 1, 1, 2]] * [1, np.nan, np.nan, 1 / unit], rtol=1e-11)
        assert_allclose(fit.vif, [np.inf, np.inf, plain.vif[1]])

    @pytest.mark.parametrize("rows", [30, 5000])
    def test_a_constant_column_leaves_the_intercept_unidentified(self, rng, rows):
        x, y = rng.standard_normal((2, rows))
        fit, plain = cf.ols(np.c_[np.full(rows, 0.1), x], y), cf.ols(x, y)
        assert_allclose(fit.params, [plain.intercept, 0, plain.coef[0]])
        assert_allclose(fit.bse, [np.nan, np.nan, plain.bse[1]])

    def test_a_large_dummy_trap_built_row_by_row(self, rng):
        X = np.eye(60)[np.r_[:60, rng.integers(0, 60, 3000)]]
        regression = cf.Regression()
        for row in X:
            regression.update_one(row, row.argmax())
        assert regression.fit().rank == 60

    def test_float32_rounding_is_not_information(self, rng):
        X = rng.standard_normal((1000, 3)).astype(np.float32)
        X[:, 2] = X[:, 0] + X[:, 1]
        fit = cf.ols(X, X[:, 0] + rng.standard_normal(1000))
        assert fit.rank == 3
        assert np.abs(fit.coef).max() < 1

    @pytest.mark.parametrize("copies", [False, True])
    def test_finite_at_every_step(self, rng, copies):
        X = (
            np.repeat(rng.standard_normal((120, 1)), 30, axis=1)
            if copies
            else rng.standard_normal((120, 100))
        )
        regression = cf.Regression()
        for seen, row in enumerate(X, 1):
            fit = regression.update_one(row, row[0]).fit()
            assert np.isfinite(fit.params).all()
            assert fit.rank == min(seen, 2 if copies else 101)
