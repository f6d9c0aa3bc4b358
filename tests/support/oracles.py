"""Slow, obvious references in exact arithmetic. Nothing here imports chanford."""

from fractions import Fraction

import numpy as np


def fractions(values):
    """An array of the exact values of float64 inputs."""
    values = np.asarray(values, dtype=float)
    return np.array([Fraction(value) for value in values.ravel().tolist()], dtype=object).reshape(
        values.shape
    )


def _integers(values):
    """Python integers and the unit that they count. They multiply far faster than fractions do."""
    values = np.asarray(values, dtype=float)
    ratios = [value.as_integer_ratio() for value in values.ravel().tolist()]
    common = max(denominator for _, denominator in ratios)
    integers = np.array([numerator * (common // denominator) for numerator, denominator in ratios], object)
    return integers.reshape(values.shape), Fraction(1, common)


def exact_moments(X, fweights=None, aweights=None, ddof=1):
    """The mean and covariance of the rows of X, by `np.cov`'s definition, rounded once."""
    X, unit = _integers(np.reshape(X, (len(X), -1)))
    (f, f_unit), (a, _) = (_integers(np.ones(len(X)) if w is None else w) for w in (fweights, aweights))
    w = f * a
    total, sums = w.sum(), w @ X
    divisor = total * total - Fraction(ddof) * (w @ a) / f_unit
    scatter = total * ((X.T * w) @ X) - np.outer(sums, sums)
    covariance = scatter * (unit * unit / divisor) if divisor > 0 else np.full(scatter.shape, np.nan)
    return (sums * (unit / total)).astype(float), covariance.astype(float)


def small_integer_covariance(X):
    """The covariance of many columns of small integers, whose sums of products float64 holds exactly."""
    X, rows = np.asarray(X, dtype=float), len(X)
    assert (X % 1 == 0).all()
    assert (rows * np.abs(X).max()) ** 2 < 2**53
    return (rows * (X.T @ X) - np.outer(X.sum(axis=0), X.sum(axis=0))) / (rows * (rows - 1))


def covariance_error(actual, exact):
    """max |error_ij| / sqrt(C_ii C_jj). A constant column must be exactly right."""
    spread = np.sqrt(np.diag(exact))
    difference = np.abs(np.asarray(actual) - exact)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(difference == 0, 0.0, difference / np.outer(spread, spread)).max()
