"""Leverage and deletion diagnostics, against real refits and R's printed results."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from least_squares_oracles import design, refit_without_each_row


@pytest.fixture
def data(rng):
    X = rng.standard_normal((41, 7)) + 2
    return X, X.sum(axis=1) + rng.standard_t(3, 41), rng.uniform(0.1, 5, 41)


@pytest.mark.parametrize("intercept", [True, False])
def test_closed_forms_equal_refits(data, intercept):
    X, y, a = data
    influence = cf.ols(X, y, intercept, aweights=a).influence(X, y, aweights=a)
    for name, expected in refit_without_each_row(X, y, a, intercept).items():
        assert_allclose(getattr(influence, name), expected, rtol=1e-9, atol=1e-11, err_msg=name)


def test_a_repeated_row_has_the_values_of_one_copy(data):
    X, y, _ = data
    f = 1 + np.arange(41) % 3
    weighted = cf.ols(X, y, fweights=f).influence(X, y, fweights=f).to_frame()
    rows = X.repeat(f, axis=0), y.repeat(f)
    assert_allclose(
        weighted.to_numpy().repeat(f, axis=0), cf.ols(*rows).influence(*rows).to_frame(), atol=1e-12
    )


@pytest.mark.parametrize("name", ["lifecyclesavings", "roller"])
def test_results_printed_by_r(reference, name):
    case = json.loads((reference / "published" / f"{name}.json").read_text())
    frame = pd.read_csv(reference / "published" / case["data"])
    fit = cf.ols(frame, case["response"], columns=case["predictors"], aweights=case.get("weights"))
    influence = fit.influence(frame[frame["w"] > 0] if name == "roller" else frame)
    ours = {"coef": fit.params, "stderr": fit.bse, "residual_sd": fit.rmse, "r2": fit.rsquared}
    ours |= {"ss_residual": fit.ssr, "press": (influence.press_residuals**2).sum()}
    for key in case["expected"].keys() - {"dfbeta"}:
        printed = np.array(case["expected"][key]["values"])
        last_digit = np.vectorize(lambda text: 10.0 ** Decimal(text).as_tuple().exponent)(printed)
        actual = np.asarray(ours[key] if key in ours else getattr(influence, key))
        assert (np.abs(actual - printed.astype(float)) <= 0.5001 * last_digit).all(), key


def test_small_case_by_hand():
    x, y = [0, 1, 2, 3], [1, 3, 2, 5]
    influence = cf.ols(x, y).influence(x, y)
    assert_allclose(influence.leverage, [0.7, 0.3, 0.3, 0.7])
    assert_allclose(influence.press_residuals, [-1 / 3, 8 / 7, -13 / 7, 2])
    assert_allclose(influence.cooks_distance, [0.028807, 0.145125, 0.383220, 1.037037], atol=1e-6)


@pytest.mark.parametrize("rows", [4, 7, 300, 20_000])
def test_leverage_one_gives_nan(rng, rows):
    for _ in range(10):
        X = np.c_[np.arange(rows) == rows - 1, rng.standard_normal(rows)] @ rng.standard_normal((2, 2))
        y = rng.standard_normal(rows)
        last = cf.ols(X, y).influence(X, y).to_frame().iloc[-1]
        assert last["leverage"] == pytest.approx(1)
        assert last.drop(["leverage", "residuals"]).isna().all()


def test_leverage_of_new_rows_far_from_zero(data):
    X, new = np.round(data[0] * 64), np.round(data[0][:5] * 200)
    inverse = np.linalg.inv(design(X).T @ design(X))
    expected = np.einsum("ij,jk,ik->i", design(new), inverse, design(new))
    assert_allclose(cf.Leverage().update(X + 1e12).hat_diagonal(new + 1e12), expected, rtol=1e-12)


def test_absent_rows(data):
    X, y, a = data
    X[3, 0], X[8, 1], a[8] = np.nan, np.inf, 0
    keep = np.isfinite(X).all(axis=1)
    influence = cf.ols(X, y, aweights=a, nan_policy="omit").influence(X, y, aweights=a)
    expected = refit_without_each_row(X[keep], y[keep], a[keep])
    assert_allclose(influence.dffits[keep], expected["dffits"])
    assert_array_equal(influence.leverage[[3, 8]], [np.nan, 0])
    assert np.isnan(influence.dfbetas[[3, 8]]).all()
    assert set(influence.top(100)["row"]) == set(np.flatnonzero(keep))


@pytest.mark.parametrize("by", ["cooks_distance", "studentized", "leverage"])
def test_top_across_chunks(rng, by):
    X, y = rng.standard_normal((200_000, 3)), rng.standard_t(3, 200_000)
    influence = cf.ols(X, y).influence(X, y)
    top = influence.top(7, by)
    assert_array_equal(top["row"], np.argsort(-np.abs(getattr(influence, by)))[:7])
    assert_array_equal(top["dffits"], influence.dffits[top["row"]])
    assert len(influence.top(0)) == 0


def test_top_keeps_columns_and_labels(data):
    frame = pd.DataFrame(
        {"x": data[0][:, 0], "y": data[1], "id": [f"r{i}" for i in range(41)]}, index=range(100, 141)
    )
    frame.loc[117, "y"] = 1e3
    top = cf.ols(frame, "y", columns=["x"]).influence(frame).top(2, by="studentized", keep=["id"])
    assert (top.index[0], top["row"].iloc[0], top["id"].iloc[0]) == (117, 17, "r17")


def test_save(data, tmp_path):
    influence = cf.ols(*data[:2]).influence(*data[:2])
    influence.save(tmp_path / "influence.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "influence.parquet"), influence.to_frame())


def test_bad_input(data):
    X, y, a = data
    for call, message in [
        (lambda: cf.ols(X, y, aweights=a).influence(X, y), "pass aweights="),
        (lambda: cf.ols(X, y).influence(X, y, fweights=a), "no fweights"),
        (lambda: cf.ols(X, y).influence(X[:, :3], y), "columns"),
        (lambda: cf.ols(X, y).influence(X, y).top(by="cook"), "cooks_distance"),
        (lambda: cf.ols(X, np.c_[y, a]).influence(X, y), "target"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
