"""The `Regression` accumulator and what a `Fit` reports."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from statsmodels.stats.outliers_influence import variance_inflation_factor

import chanford as cf
from laws import check_laws, update_on_last_column

X_A, Y_A = np.arange(4.0), np.array([1.0, 3, 2, 5])


@pytest.fixture
def data(rng):
    X = rng.standard_normal((900, 4)) + np.arange(4)
    return X, X @ [1, 0, -2, 0.1] + 3 + rng.standard_normal(900), rng.uniform(0.1, 3, 900)


@pytest.fixture
def frame(data):
    X, y, w = data
    return pd.DataFrame(X, columns=list("abcd"), index=np.arange(900) * 2).assign(y=y, w=w)


def test_laws():
    def read(regression):
        fit = regression.fit()
        return regression.count, regression.mean(), fit.coef, fit.bse, fit.ssr, fit.llf

    check_laws(cf.Regression, read, update_on_last_column)


def test_leverage_laws():
    check_laws(cf.Leverage, lambda h: (h.count, h.hat_diagonal(np.full((1, len(h.mean())), 7.0))))


def test_small_case_by_hand():
    for fit in (cf.ols(X_A, Y_A), cf.ols([*X_A, 9], [*Y_A, 50], aweights=[1, 1, 1, 1, 0])):
        assert_allclose([*fit.params, fit.ssr, fit.df_resid], [1.1, 1.1, 2.7, 2], rtol=1e-15)
        assert_allclose([fit.rsquared, *fit.bse], [0.691429, 0.972111, 0.519615], atol=1e-6)
    repeated = cf.ols(X_A, Y_A, fweights=[2, 1, 3, 1])
    assert_allclose([*repeated.params, *repeated.bse], [26 / 27, 25 / 27, 0.626353, 0.353311], atol=1e-6)
    assert_allclose(cf.ols([[11, 21], [12, 19], [13, 19], [14, 21]], Y_A).vif, 1)
    assert_allclose(cf.ols([-1, 0, 1], [98, 100, 102], ridge=2).params, [100, 1])


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("rows", [40, 900])
def test_statistics_match_statsmodels(data, intercept, rows):
    X, y, a = (values[:rows] for values in data)
    f = np.arange(rows) % 3
    A = sm.add_constant(X) if intercept else X
    theirs = sm.WLS(y.repeat(f), A.repeat(f, axis=0), a.repeat(f)).fit()
    fit = cf.ols(X, y, intercept, fweights=f, aweights=a)
    names = (
        "params bse tvalues pvalues nobs df_resid df_model ssr scale rsquared rsquared_adj fvalue f_pvalue"
    )
    for name in [*names.split(), "llf", "aic", "bic", "condition_number"]:
        assert_allclose(getattr(fit, name), getattr(theirs, name), rtol=1e-9, err_msg=name)
    assert_allclose(fit.conf_int(0.1), theirs.conf_int(0.1), rtol=1e-10)
    assert_allclose(fit.cov_params(), theirs.cov_params(), rtol=1e-9)
    assert_allclose(fit.predict(X), theirs.predict(A), atol=1e-12)
    assert_allclose(fit.residuals(X, y), y - theirs.predict(A), atol=1e-12)
    assert_allclose(fit.score(X, y, aweights=a), r2_score(y, theirs.predict(A), sample_weight=a))
    predicted = theirs.get_prediction(A, weights=a)
    assert_allclose(fit.predict_interval(X, aweights=a), predicted.conf_int(obs=True), atol=1e-10)
    assert_allclose(fit.predict_interval(X, of="mean"), predicted.conf_int(), atol=1e-10)


def test_vif(data):
    X = data[0] @ np.triu(np.ones((4, 4)))
    assert_allclose(
        cf.ols(X, data[1]).vif, [variance_inflation_factor(sm.add_constant(X), j) for j in (1, 2, 3, 4)]
    )


def test_ridge_matches_scikit_learn(data):
    X, y, w = data
    fit, theirs = cf.Regression().update(X, y, aweights=w).fit(ridge=30), Ridge(30).fit(X, y, w)
    assert_allclose(fit.params, [theirs.intercept_, *theirs.coef_])
    assert_allclose(fit.ssr, w @ (y - theirs.predict(X)) ** 2)
    assert np.isnan(fit.bse).all()


def test_several_targets(data):
    X, y, _ = data
    Y = np.c_[y, X[:, 0] ** 2, np.sin(y)]
    fit = cf.ols(X, Y)
    assert (fit.params.shape, fit.conf_int().shape, fit.cov_params().shape) == ((5, 3), (5, 3, 2), (3, 5, 5))
    for k in range(3):
        alone = cf.ols(X, Y[:, k])
        for name in ("params", "bse", "pvalues", "ssr", "rsquared", "fvalue", "aic"):
            assert_allclose(getattr(fit, name)[..., k], getattr(alone, name), rtol=1e-9)
            assert_allclose(getattr(fit.target(k), name), getattr(alone, name), rtol=1e-9)
        assert_allclose(fit.predict_interval(X)[:, k], alone.predict_interval(X))
        assert_allclose(fit.score(X, Y)[k], alone.rsquared)
    assert fit.summary().count("Estimate") == 3


def test_any_subset_of_columns(data):
    X, y, _ = data
    regression = cf.Regression().update(X, y)
    fit, alone = regression.fit(columns=[3, 0]), cf.ols(X[:, [3, 0]], y)
    assert_allclose([fit.params, fit.bse], [alone.params, alone.bse])
    assert_allclose([fit.predict(X), fit.predict(X[:, [3, 0]])], [alone.predict(X[:, [3, 0]])] * 2)
    assert_allclose(regression.fit(columns=[1, 0]).predict([[1, 0]]), cf.ols(X[:, :2], y).predict([[0, 1]]))
    assert_allclose(regression.fit(columns=[]).predict(X), y.mean())
    assert_allclose(regression.fit(columns=[]).params, [y.mean()])
    assert_allclose(regression.fit(columns=[]).bse, [y.std(ddof=1) / 30])


@pytest.mark.parametrize("columns", [[2, 0], [3, 1, 0, 2]])
def test_positions_are_remembered(data, columns, tmp_path):
    X, y, _ = data
    np.save(path := tmp_path / "X.npy", X)
    picked = cf.ols(X[:, columns], y)
    cf.Regression().update(X[:500], y[:500], columns=columns).save(tmp_path / "state")
    regression = cf.load(tmp_path / "state").update(X[500:-1], y[500:-1]).update_one(X[-1], y[-1])
    for fit in (cf.ols(X, y, columns=columns), cf.ols(path, y, columns=columns), regression.fit()):
        assert_allclose(fit.params, picked.params)
        for rows in (X, path, np.split(X, 2)):
            assert_allclose(fit.predict(rows), picked.predict(X[:, columns]))
    alone = X[:, columns[1]]
    assert_allclose(regression.fit(columns=[1]).score([(X, y)]), cf.ols(alone, y).rsquared)
    assert_allclose(regression.fit(columns=[1]).predict(X), cf.ols(alone, y).predict(alone))
    assert_allclose(cf.Leverage().update(X, columns=columns).hat_diagonal(X), cf.leverage(X[:, columns]))
    covariance = cf.Covariance().update(X[:500], columns=columns).update(X[500:])
    assert_allclose(covariance.cov(), np.cov(X[:, columns].T))


def test_names_are_kept_and_matched(frame):
    whole = cf.ols(frame, "y", aweights="w")
    parts = cf.Regression().update(frame[:300], "y", aweights="w")
    parts += cf.Regression().update(frame[300:-1].iloc[:, ::-1], "y", aweights="w")
    last = frame.iloc[-1]
    fit = parts.update_one(last[list("dcba")], last["y"], aweights=last["w"]).fit()
    assert list(fit.params.index) == ["intercept", *"abcd"]
    pd.testing.assert_series_equal(fit.params, whole.params)
    pd.testing.assert_series_equal(whole.residuals(frame), frame["y"] - whole.predict(frame.iloc[:, ::-1]))
    assert_allclose(
        parts.fit(columns=["c"]).predict(frame),
        cf.ols(frame[["c"]], frame.y, aweights=frame.w).predict(frame),
    )
    with pytest.raises(ValueError, match="'a'"):
        whole.predict(frame.drop(columns="a"))


def test_targets_are_matched_by_name(frame):
    fit = cf.ols(frame, ["y", "w"])
    assert_allclose(fit.residuals(frame, frame[["w", "y"]]), fit.residuals(frame))
    assert_allclose(fit.residuals(frame, ["w", "y"]), fit.residuals(frame))


def test_omitted_rows(data):
    X, y, a = data
    X[5, 2] = y[9] = a[11] = np.nan
    keep = np.isfinite(X).all(axis=1) & np.isfinite(y + a)
    fit, clean = cf.ols(X, y, aweights=a, nan_policy="omit"), cf.ols(X[keep], y[keep], aweights=a[keep])
    assert_allclose([*fit.params, fit.llf, fit.n_omitted], [*clean.params, clean.llf, 3])
    assert np.flatnonzero(np.isnan(fit.predict(X))).tolist() == [5]
    assert np.flatnonzero(np.isnan(fit.residuals(X, y))).tolist() == [5, 9]


def test_threads_change_no_bit(rng):
    X = rng.standard_normal((150_000, 6))
    for Z in (X, X @ np.ones((6, 6)) + 1e-7 * X):
        one, many = (cf.ols(Z[:, 1:], Z[:, 0], threads=threads) for threads in (1, 5))
        assert_array_equal([one.params, one.bse], [many.params, many.bse])


def test_out_receives_predictions(data, tmp_path):
    X, y, _ = data
    fit, out = cf.ols(X, y), np.empty(900, np.float32)
    assert fit.predict(X, out=out) is out
    fit.predict(X, out=tmp_path / "fitted.npy")
    assert_array_equal(out, np.load(tmp_path / "fitted.npy").astype(np.float32))


def test_a_fit_is_immutable_and_detached(data):
    regression = cf.Regression().update(*data[:2])
    fit = regression.fit()
    regression.update(data[0], -data[1])
    assert_array_equal(pickle.loads(pickle.dumps(fit)).bse, cf.Regression().update(*data[:2]).fit().bse)
    with pytest.raises(AttributeError):
        fit.params = 0
    with pytest.raises(ValueError, match="read-only"):
        fit.params[0] = 0


def test_summary():
    summary = cf.ols(pd.DataFrame({"<b>": X_A}), pd.Series(Y_A, name="height")).summary()
    assert summary.splitlines()[:5] == [
        "Least squares fit of height to 4 rows",
        "",
        "           Estimate  Std. error  t value  Pr(>|t|)",
        "intercept    1.1000     0.97211     1.13     0.375",
        "<b>          1.1000     0.51962     2.12     0.168",
    ]
    assert "&lt;b&gt;" in summary._repr_html_()
    assert "uncentred" in cf.ols(X_A, Y_A, intercept=False).summary()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"X": X_A, "y": Y_A[:3]}, ValueError, "y has length 3"),
        ({"X": X_A, "y": [1, np.nan, 2, 3]}, ValueError, "y has NaN at row 1"),
        ({"X": X_A * 1e200, "y": Y_A}, ValueError, "overflow"),
        ({"X": X_A, "y": Y_A, "aweights": [1, -1, 1, 1]}, ValueError, "negative"),
        ({"X": np.ones((4, 2)), "y": Y_A}, ValueError, "columns"),
        ({"X": X_A, "y": np.ones((4, 2))}, ValueError, "columns"),
        ({"X": X_A}, TypeError, "y"),
    ],
)
def test_bad_updates_lose_nothing(arguments, error, message):
    regression = cf.Regression().update(X_A, Y_A)
    before = pickle.dumps(regression)
    with pytest.raises(error, match=message):
        regression.update(**arguments)
    assert pickle.dumps(regression) == before


def test_other_bad_input():
    regression = cf.Regression().update(X_A, Y_A)
    for call, message in [
        (lambda: cf.ols(X_A, Y_A, aweights=np.zeros(4)), "weight zero"),
        (lambda: cf.Regression().fit(), "no rows"),
        (lambda: regression.fit(ridge=-1), "ridge"),
        (lambda: regression.fit(columns=[1]), "no column 1"),
        (lambda: regression.fit().predict(np.ones((3, 2))), "expected 1 column"),
        (lambda: regression.fit().predict([1, np.inf]), "infinity at row 1"),
        (lambda: regression.fit().conf_int(95), "alpha"),
        (lambda: regression.update_one(1e200, 0), "overflow"),
        (lambda: regression + cf.Regression(intercept=False), "intercept"),
        (lambda: cf.Leverage().update(X_A), "update_one"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert regression.count == 4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ridge", [1e-6, 2])
def test_any_penalty_identifies_a_column_of_zeros(ridge):
    fit = cf.ols([[-1, 0], [0, 0], [1, 0]], [98, 100, 102], ridge=ridge)
    assert_allclose(fit.params, [100, 4 / (2 + ridge), 0])
