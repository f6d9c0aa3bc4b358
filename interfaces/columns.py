"""A statistic of each column, in one call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from chanford.accumulators.core.checks import check_ddof
from chanford.accumulators.covariance.higher import HigherMoments
from chanford.accumulators.covariance.passes import summarise_variances
from chanford.sources import Axis, Data, Dim, Name, NanPolicy, Options, Source, open_source


def mean(
    X: Data,
    *,
    by: Data = None,
    axis: Axis = 0,
    dim: Dim = None,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The mean of each column: shape (d,) for X of shape (n, d), and a float for 1-D input.

    With `by`, a key for each row, there is a row of results for each key.

    >>> import chanford as cf
    >>> cf.mean([[1, 10], [3, 30]])
    array([ 2., 20.])
    """
    options = Options(nan_policy, threads, progress, columns, None, axis, dim)
    source = open_source(X, options, by=by, fweights=fweights, aweights=aweights)
    if by is not None:
        return _grouped(source).mean()
    return source.schema.vector(summarise_variances(source, spread=False).require_rows().means())


def var(
    X: Data,
    *,
    ddof: float = 1,
    by: Data = None,
    axis: Axis = 0,
    dim: Dim = None,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The variance of each column: shape (d,) for X of shape (n, d), and a float for 1-D input.

    With `by`, a key for each row, there is a row of results for each key.

    >>> import chanford as cf
    >>> cf.var([4_000_000_000, 4_000_000_002, 4_000_000_004])
    4.0
    """
    ddof = check_ddof(ddof)
    options = Options(nan_policy, threads, progress, columns, None, axis, dim)
    source = open_source(X, options, by=by, fweights=fweights, aweights=aweights)
    if by is not None:
        return _grouped(source).var(ddof)
    return source.schema.vector(summarise_variances(source).require_rows().variances(ddof))


def std(
    X: Data,
    *,
    ddof: float = 1,
    by: Data = None,
    axis: Axis = 0,
    dim: Dim = None,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The standard deviation of each column: shape (d,) for X of shape (n, d), and a float for 1-D input.

    With `by`, a key for each row, there is a row of results for each key.

    >>> import chanford as cf
    >>> cf.std([1, 3, 5])
    2.0
    """
    ddof = check_ddof(ddof)
    options = Options(nan_policy, threads, progress, columns, None, axis, dim)
    source = open_source(X, options, by=by, fweights=fweights, aweights=aweights)
    if by is not None:
        return _grouped(source).std(ddof)
    return source.schema.vector(np.sqrt(summarise_variances(source).require_rows().variances(ddof)))


def skew(
    X: Data,
    bias: bool = True,
    *,
    axis: Axis = 0,
    dim: Dim = None,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The skewness of each column, as SciPy defines it. NaN for a constant.

    >>> import chanford as cf
    >>> round(cf.skew([1e12, 1e12, 1e12, 1e12 + 4]), 6)
    1.154701
    """
    options = Options(nan_policy, threads, progress, columns, None, axis, dim)
    source = open_source(X, options, fweights=fweights, aweights=aweights)
    return HigherMoments(nan_policy)._add(source).skew(bias)


def kurtosis(
    X: Data,
    bias: bool = True,
    fisher: bool = True,
    *,
    axis: Axis = 0,
    dim: Dim = None,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The kurtosis of each column, as SciPy defines it: with `fisher`, 0 for a Gaussian. NaN for a constant.

    >>> import chanford as cf
    >>> round(cf.kurtosis([1e12, 1e12, 1e12, 1e12 + 4]), 6)
    -0.666667
    """
    options = Options(nan_policy, threads, progress, columns, None, axis, dim)
    source = open_source(X, options, fweights=fweights, aweights=aweights)
    return HigherMoments(nan_policy)._add(source).kurtosis(bias, fisher)


def _grouped(source: Source) -> Any:
    from chanford.accumulators.grouped.accumulators import GroupedVariance  # which plain calls need not load

    return GroupedVariance("omit" if source.omit else "raise")._add(source)
