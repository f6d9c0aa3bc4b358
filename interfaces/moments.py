"""Covariance and correlation in one call."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from chanford.accumulators.arithmetic.choice import Arithmetic
from chanford.accumulators.core.checks import as_number, check_ddof, refuse_iterated_vectors, require_table
from chanford.accumulators.core.omissions import Omissions
from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.covariance.passes import summarise_covariance
from chanford.sources import (
    Axis,
    Data,
    Dim,
    Name,
    NanPolicy,
    Options,
    Schema,
    Source,
    check_nan_policy,
    open_source,
)
from chanford.sources.chunks.chunk import OMIT_ADVICE
from chanford.sources.tables.arrays import as_real_array

if TYPE_CHECKING:
    from chanford.accumulators.covariance.pairwise import Pairs

_PAIRWISE_ADVICE = (
    'Pass nan_policy="pairwise" to use, for each pair of columns, the rows that have both, '
    'or nan_policy="omit" to leave out every row with a gap'
)


def cov(
    X: Data,
    y: Data = None,
    *,
    ddof: float = 1,
    rowvar: bool = False,
    axis: Axis = 0,
    dim: Dim = None,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    nan_policy: NanPolicy | Literal["pairwise"] = "raise",
    min_periods: int | None = None,
    arithmetic: Arithmetic = "float64",
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The covariance matrix: shape (d, d) for X of shape (n, d).

    Rows are observations, unless `rowvar` asks for NumPy's orientation. The columns of `y` follow
    those of X, so two 1-D arrays give a 2 x 2 matrix.

    With `nan_policy="pairwise"`, each entry uses the rows that have both its columns, and is NaN if
    there are fewer than `min_periods`. Such a matrix need not be positive semidefinite.

    `arithmetic="float32"` allows float32 products where they are faster. An entry is then off by under
    1e-6 of its two standard deviations' product, at any offset. The result is still float64.

    >>> import chanford as cf
    >>> cf.cov([[1e9 + 1, 3], [1e9 + 2, 1], [1e9 + 3, 2]])
    array([[ 1. , -0.5],
           [-0.5,  1. ]])
    """
    ddof = check_ddof(ddof)
    policy, least = _check_pairwise(nan_policy, min_periods)
    options = Options(policy, threads, progress, columns, None, axis, dim)
    source = _open(X, y, rowvar, options, fweights=fweights, aweights=aweights)
    if least is not None:
        return _joint_schema(source).matrix(_pairs(source, arithmetic).covariance(ddof, least))
    return _joint_schema(source).matrix(_listwise(source, arithmetic).covariance(ddof))


def corr(
    X: Data,
    y: Data = None,
    *,
    rowvar: bool = False,
    axis: Axis = 0,
    dim: Dim = None,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    nan_policy: NanPolicy | Literal["pairwise"] = "raise",
    min_periods: int | None = None,
    arithmetic: Arithmetic = "float64",
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """Pearson's correlation matrix, with the arguments and shape of `cov`. NaN where a column is constant.

    >>> import chanford as cf
    >>> cf.corr([1, 2, 3], [3, 1, 2])
    array([[ 1. , -0.5],
           [-0.5,  1. ]])
    """
    policy, least = _check_pairwise(nan_policy, min_periods)
    options = Options(policy, threads, progress, columns, None, axis, dim)
    source = _open(X, y, rowvar, options, fweights=fweights, aweights=aweights)
    if least is not None:
        return _joint_schema(source).matrix(_pairs(source, arithmetic).correlation(least))
    return _joint_schema(source).matrix(_listwise(source, arithmetic).correlation())


def cross_cov(
    X: Data,
    Y: Data,
    *,
    ddof: float = 1,
    rowvar: bool = False,
    axis: Axis = 0,
    dim: Dim = None,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    arithmetic: Arithmetic = "float64",
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The covariance of each column of X, (n, p), with each column of Y, (n, q): shape (p, q).

    Time and memory grow with p q, not with (p + q)^2. A 1-D array is one column. `arithmetic` is as for
    `cov`.

    >>> import chanford as cf
    >>> cf.cross_cov([[1, 3], [2, 1], [3, 2]], [2, 4, 6])
    array([[ 2.],
           [-1.]])
    """
    ddof = check_ddof(ddof)
    options = Options(nan_policy, threads, progress, columns, None, axis, dim)
    source = _open(X, Y, rowvar, options, fweights=fweights, aweights=aweights)
    if source.targets is None:
        raise TypeError("cross_cov needs Y; for the columns of X with each other, use cov")
    _joint_schema(source)
    omissions = Omissions(source)
    omissions.warn_if_most(
        moments := summarise_covariance(
            omissions.source, source.schema.width, arithmetic=arithmetic
        ).require_rows()
    )
    return source.schema.matrix(moments.covariance(ddof), source.targets)


def _open(X: Data, y: Data, rowvar: bool, options: Options, **weights: Data) -> Source:
    if rowvar and (options.axis != 0 or options.dim is not None):
        raise ValueError("rowvar=True means axis=1, so it cannot go with axis= or dim=")
    if rowvar:
        X, y = _transposed(X, "the data"), None if y is None else _transposed(y, "y")
    return open_source(X, options, y=y, **weights)


def _check_pairwise(nan_policy: str, min_periods: int | None) -> tuple[str, float | None]:
    """The source's policy and, only if deletion is pairwise, the fewest rows that a pair needs."""
    check_nan_policy(nan_policy, "pairwise")
    if min_periods is None:
        return ("omit", 0.0) if nan_policy == "pairwise" else (nan_policy, None)
    if nan_policy != "pairwise":
        raise ValueError('min_periods needs nan_policy="pairwise"')
    if not as_number(min_periods, "min_periods") >= 0:
        raise ValueError(f"min_periods must be at least 0; got {min_periods}")
    return "omit", min_periods


def _listwise(source: Source, arithmetic: Arithmetic) -> Moments:
    """The moments of the rows that have no gap, with advice on pairwise deletion if there are any."""
    omissions = Omissions(source)
    try:
        moments = summarise_covariance(omissions.source, arithmetic=arithmetic)
    except ValueError as error:
        error.args = (str(error).replace(OMIT_ADVICE, _PAIRWISE_ADVICE),)
        raise
    omissions.warn_if_most(moments.require_rows(), ' nan_policy="pairwise" would use the rest of each row.')
    return moments


def _pairs(source: Source, arithmetic: Arithmetic) -> "Pairs":
    from chanford.accumulators.covariance.pairwise import summarise_pairs

    if arithmetic != "float64":
        raise ValueError(f'nan_policy="pairwise" takes only arithmetic="float64"; got {arithmetic!r}')
    return summarise_pairs(source)


def _transposed(data: Data, argument: str) -> Data:
    if isinstance(data, (list, tuple)):
        return as_real_array(data, argument).T
    if not hasattr(data, "T"):
        raise TypeError(f"rowvar=True needs an array that can be transposed, not a {type(data).__name__}")
    return data.T


def _joint_schema(source: Source) -> Schema:
    """The columns of X followed by those of y."""
    first, second = source.schema, source.targets
    for schema in (first, second or first):
        if len(schema.shape) > 1:
            require_table(schema)
    if second is not None:
        names = first.names + second.names if first.names and second.names else None
        return Schema((first.width + second.width,), names, first.pandas or second.pandas)
    refuse_iterated_vectors(source)
    return first
