"""Covariance, least squares and influence for huge arrays: fast, accurate and mergeable."""

from chanford.accumulators.covariance import Covariance, Variance
from chanford.accumulators.rounding import PrecisionError
from chanford.moments import corr, cov, cross_cov, mean, std, var

__all__ = [
    "Covariance",
    "PrecisionError",
    "Variance",
    "corr",
    "cov",
    "cross_cov",
    "mean",
    "std",
    "var",
]
