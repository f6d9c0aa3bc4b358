"""Means, variances and predictions of plain float64, which are read without a block."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from oracles import exact_moments, fractions

SERIES = {
    "offset": lambda z: z + 1e12,
    "drift": lambda z: z + 1e3 * np.arange(len(z))[:, None],
    "first row far off": lambda z: np.vstack([z[:1] + 1e15, z[1:]]),
    "jump": lambda z: z + 1e9 * (np.arange(len(z)) >= 2048)[:, None],
    "two values": lambda z: np.where(z > 0, 0.1, 0.3),
}


@pytest.mark.parametrize("name", SERIES)
def test_moments_are_exact_and_the_same_in_any_layout(rng, name):
    X = SERIES[name](rng.standard_normal((5003, 3)))
    mean, covariance = exact_moments(X)
    assert_allclose(cf.var(X), covariance.diagonal(), rtol=1e-14)
    assert (abs(cf.mean(X) - mean) <= np.spacing(abs(mean)) + 1e-14 * covariance.diagonal() ** 0.5).all()
    for other in (np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2], X.astype(">f8")):
        assert_array_equal(cf.var(other), cf.var(X))


@pytest.mark.parametrize("threads", [1, 3])
def test_very_many_columns_are_shared_among_threads(rng, threads):
    X = rng.integers(9, size=(70, 9001)).astype(float)
    assert_allclose(cf.var(X, threads=threads), X.var(axis=0, ddof=1), rtol=1e-14)
    X[66, 8999] = np.inf
    with pytest.raises(ValueError, match="infinity at row 66, column 8999"):
        cf.mean(X, threads=threads)


@pytest.mark.parametrize("width", [1, 3, 8, 13])
@pytest.mark.parametrize(
    "view", [np.asarray, np.asfortranarray, lambda X: np.repeat(X, 2, axis=1)[::-1, ::-2]]
)
def test_residuals_far_from_the_origin(rng, width, view):
    X = view(rng.standard_normal((2051, width)) + 1e9)
    y = (X - 1e9).sum(axis=1) + rng.standard_normal(len(X))
    fit, rows = cf.ols(X, y), [0, 1, 2047, 2050]
    centred = fractions(X[rows]) - fractions(X).sum(axis=0) / len(X)
    exact = fractions(y[rows]) - fractions(y).sum() / len(X) - centred @ fractions(fit.coef)
    assert_allclose(fit.residuals(X, y)[rows], exact.astype(float), atol=1e-14, rtol=0)
    assert_allclose(fit.predict(X)[rows], y[rows] - exact.astype(float), atol=1e-14, rtol=0)


def test_results_may_replace_the_input(rng):
    x, y = rng.standard_normal((2, 1000))
    fit = cf.ols(x, y)
    residuals, fitted = fit.residuals(x, y), fit.predict(x)
    assert_allclose(fit.residuals(x, y, out=y), residuals, atol=1e-14)
    assert_allclose(fit.predict(x, out=x), fitted, atol=1e-14)


def test_a_bad_value_is_named_even_where_its_coefficient_is_zero():
    with pytest.warns(cf.CollinearityWarning):
        fit = cf.ols([[0, 1], [1, 1], [2, 1]], [1, 2, 4])
    with pytest.raises(ValueError, match="infinity at row 1, column 1"):
        fit.predict(np.array([[0, 1], [0, np.inf]]))
