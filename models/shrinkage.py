"""Ledoit and Wolf's shrinkage of a covariance towards a multiple of the identity."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from chanford.accumulators.core.omissions import Omissions
from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.covariance.passes import summarise_covariance
from chanford.kernels.covariance.fourth_powers import sum_fourth_powers
from chanford.kernels.jit import Matrix
from chanford.sources import Chunk, Data, Expected, Name, NanPolicy, Options, Source, open_source
from chanford.sources.chunks.long_numbers import about


def ledoit_wolf(
    X: Data,
    *,
    fweights: Data = None,
    columns: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    threads: int | None = None,
    progress: bool | None = None,
) -> tuple[Any, float]:
    """The shrunk covariance of X, (n, d), with shape (d, d), and the amount of shrinkage. Takes two passes.

    It has ddof=0, as scikit-learn's does. `Covariance.shrunk` takes the same amount.

    >>> import chanford as cf
    >>> covariance, amount = cf.ledoit_wolf([[2, 0], [-2, 0], [0, 1], [0, -1]] * 2)
    >>> covariance.round(3), round(amount, 3)
    (array([[1.646, 0.   ],
           [0.   , 0.854]]), 0.472)
    """
    options = Options(nan_policy, threads, progress, columns)
    source = open_source(X, options, Expected(passes=2), fweights=fweights)
    if len(source.schema.shape) != 1:
        raise ValueError(f"X must be 2-D, but its rows have shape {source.schema.shape}")
    moments = summarise_covariance((omissions := Omissions(source)).source)
    omissions.warn_if_most(moments.require_rows())
    amount = _best_amount(moments, source)
    return source.schema.matrix(moments.shrunk(amount).covariance(0.0)), amount


def _best_amount(moments: Moments, source: Source) -> float:
    """The sampling variance of S over its squared distance from the target, at most 1.

    With z = x - mean, the former is sum |z z' - S|^2 / n^2 = (sum |z|^4 / n - |S|^2) / n. Everything is
    measured in units of the trace of S, so that fourth powers neither overflow nor underflow.
    """
    sample, count, width = moments.covariance(0.0), moments.weight, moments.width
    if not (trace := float(sample.trace())):
        return 0.0
    sample /= trace
    size = np.einsum("ij,ij", sample, sample)
    sample.flat[:: width + 1] -= 1 / width
    if not (distance := np.einsum("ij,ij", sample, sample)):
        return 0.0
    fourths = source.reduce(functools.partial(_fourth_powers, moments.mean_pair(), trace), operator.add)
    return float(np.clip((fourths / count - size) / count / distance, 0, 1))


def _fourth_powers(mean: Matrix, unit: float, chunk: Chunk) -> float:
    chunk, mean = about(chunk, mean)
    return sum_fourth_powers(chunk.layout(), mean.flatten(), unit)
