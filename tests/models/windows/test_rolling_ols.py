import numpy as np
import pandas as pd
import pytest
from statsmodels.regression.rolling import RollingOLS, RollingWLS

import chanford as cf


def assert_agrees(ours, theirs):
    for name in ("params", "bse", "rsquared"):
        np.testing.assert_allclose(
            getattr(ours, name), getattr(theirs, name), rtol=1e-8, atol=1e-11, err_msg=name
        )


@pytest.fixture
def data(rng):
    X = rng.normal(size=(600, 3))
    return X, X @ [1, -2, 3] + rng.normal(size=600), np.c_[np.ones(600), X]


def test_hard_case():
    slopes = cf.rolling_ols([1, 2, 3, 4], [2, 2, 9, 4], 2, intercept=False).params
    np.testing.assert_allclose(slopes, [[np.nan], [6 / 5], [31 / 13], [43 / 25]], rtol=1e-15)


@pytest.mark.parametrize("window", [12, 101, 250])
def test_agrees_with_statsmodels(data, window):
    X, y, design = data
    assert_agrees(cf.rolling_ols(X, y, window), RollingOLS(y, design, window).fit())
    assert_agrees(cf.rolling_ols(X, y, window, intercept=False), RollingOLS(y, X, window).fit())


def test_expanding(data):
    X, y, design = data
    assert_agrees(cf.rolling_ols(X, y, None, 10), RollingOLS(y, design, min_nobs=10, expanding=True).fit())
    assert np.isnan(cf.rolling_ols(X, y, None).params[:5, 0]).tolist() == [True] * 3 + [False] * 2


def test_weights_and_missing_values(data, rng):
    (X, y, design), weights = data, 0.5 + rng.random(600)
    y[100::7] = np.nan
    ours = cf.rolling_ols(X, y, 40, 20, aweights=weights, nan_policy="omit")
    theirs = RollingWLS(y, design, 40, weights=weights, min_nobs=20, expanding=True).fit()
    np.testing.assert_allclose(ours.params, theirs.params, rtol=1e-9)
    np.testing.assert_allclose(ours.bse, theirs.bse, rtol=1e-9)


def test_a_large_value_leaves_no_trace(data):
    X, y, _ = data
    X += 1e6
    X[99], y[50] = 1e15, -1e15
    found = cf.rolling_ols(X, y, 200, step=10).coef
    for t in range(300, 600, 10):
        rows = slice(t - 199, t + 1)
        expected = np.linalg.lstsq(np.c_[np.ones(200), X[rows] - 1e6], y[rows])[0][1:]
        np.testing.assert_allclose(found[t // 10], expected, rtol=1e-13)


def test_dependent_windows_get_the_least_norm(data):
    X, y, _ = data
    X[200:400, 1] = X[200:400, 0]
    X = X.astype(np.float32)
    X[450:, 2] = X[450:, 0] + X[450:, 1]
    fits = cf.rolling_ols(X, y, 50)
    assert fits.rank[[199, 300, 449, 599]].tolist() == [4, 3, 4, 3]
    rows = X[251:301].astype(float)
    np.testing.assert_allclose(fits.coef[300], np.linalg.pinv(rows - rows.mean(0)) @ y[251:301], rtol=1e-12)
    assert np.isnan(fits.bse[300]).tolist() == [False, True, True, False]


def test_ridge_and_several_targets(data, tmp_path):
    X, y, _ = data
    Y = np.c_[y, y**2]
    fits = cf.rolling_ols(X, Y, 30, ridge=2.0, out=tmp_path / "fits.npy")
    centred = X[-30:] - X[-30:].mean(axis=0)
    np.testing.assert_allclose(
        fits.coef[-1], np.linalg.solve(centred.T @ centred + 2 * np.eye(3), centred.T @ Y[-30:])
    )
    assert (fits.params.shape, fits.rsquared.shape, fits.nobs.shape) == ((600, 4, 2), (600, 2), (600,))
    np.testing.assert_array_equal(np.load(tmp_path / "fits.npy")[:, :4], fits.params)


def test_pandas(data):
    frame = pd.DataFrame(np.c_[data[0], data[1]], np.arange(600) * 2, ["a", "b", "c", "y"])
    fits = cf.rolling_ols(frame, "y", 20, step=3)
    assert list(fits.params) == ["intercept", "a", "b", "c"]
    assert fits.rsquared.index.equals(frame.index[::3])
    np.testing.assert_array_equal(fits.params, cf.rolling_ols(*data[:2], 20, step=3).params)


def test_bad_input(data):
    X, y, _ = data
    with pytest.raises(ValueError, match="window must be positive"):
        cf.rolling_ols(X, y, -1)
    with pytest.raises(ValueError, match="overflow"):
        cf.rolling_ols(X * 1e200, y, 10)
    y[7] = np.nan
    with pytest.raises(ValueError, match="y has NaN at row 7"):
        cf.rolling_ols(X, y, 10)
