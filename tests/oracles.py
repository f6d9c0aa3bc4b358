"""Slow, obvious references in exact arithmetic. Nothing here imports chanford."""

from fractions import Fraction

import numpy as np


def fractions(values):
    """An array of the exact values of float64 inputs."""
    values = np.asarray(values, dtype=float)
    return np.array([Fraction(value) for value in values.ravel().tolist()], dtype=object).reshape(
        values.shape
    )


def exact_moments(X, fweights=None, aweights=None, ddof=1):
    """The mean and covariance of the rows of X, by `np.cov`'s definition, rounded once."""
    X = fractions(X).reshape(len(X), -1)
    f, a = (fractions(np.ones(len(X)) if w is None else w) for w in (fweights, aweights))
    w = f * a
    mean = w @ X / w.sum()
    divisor = w.sum() - ddof * (w @ a) / w.sum()
    scatter = (X.T * w) @ X - w.sum() * np.outer(mean, mean)
    covariance = (scatter / divisor).astype(float) if divisor > 0 else np.full(scatter.shape, np.nan)
    return mean.astype(float), covariance


def covariance_error(actual, exact):
    """max |error_ij| / sqrt(C_ii C_jj). A constant column must be exactly right."""
    spread = np.sqrt(np.diag(exact))
    difference = np.abs(np.asarray(actual) - exact)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(difference == 0, 0.0, difference / np.outer(spread, spread)).max()
