"""A fit for each column: of y, each with its own rows, or of X, in an association scan."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from chanford.accumulators.columns.encoding import encode
from chanford.accumulators.columns.fitted import FittedColumns
from chanford.accumulators.core.accumulator import as_counts
from chanford.accumulators.core.checks import check_intercept
from chanford.accumulators.least_squares.many_targets import reduce_targets
from chanford.accumulators.least_squares.own_rows import OwnRows
from chanford.accumulators.least_squares.passes import weights_of
from chanford.accumulators.results.target_fits import TargetFits
from chanford.kernels.least_squares.many_fits import NOBS, RANK
from chanford.sources import Chunk, Data, Expected, Name, NanPolicy, Options, Schema, Source, open_source
from chanford.sources.chunks.selection import select_columns, with_arrays, with_columns


def fit_own_rows(
    source: Source, targets: Schema, intercept: bool, ridge: float, cov_type: str, maxlags: int | None
) -> TargetFits:
    """`ols` with `nan_policy="per_target"`."""
    if not (intercept or source.schema.width or source.categorical_names):
        raise ValueError("there is nothing to fit, with no columns and no intercept")
    _, encoding = encode(source.transformed(_without_targets), intercept)
    source = encoding.apply(source) if encoding else source
    summary = reduce_targets(source, OwnRows.of_chunk, OwnRows.absorb)
    summary.shared.require_rows().weighted_by = weights_of(source)
    fits = TargetFits(
        summary, FittedColumns(source.schema, targets, encoding), intercept, ridge, source.options.threads
    )
    if cov_type != "nonrobust":
        fits._estimate_sandwiches(source, cov_type, maxlags)
    fits._warn_if_collinear()
    return fits


def _without_targets(chunk: Chunk) -> Iterator[Chunk]:
    yield with_columns(chunk, 0, chunk.schema.width)


class Scan(NamedTuple):
    """The result of `cf.ols_each`. Each field has a value for each column of X, which is that column's own.

    A column that the covariates explain, such as a constant, has NaN.

    >>> import chanford as cf
    >>> cf.ols_each([[0, 5], [1, 5], [2, 5], [3, 5]], [1, 3, 2, 5]).bse.round(2)
    array([0.52,  nan])
    """

    coef: Any
    """The coefficient."""
    bse: Any
    """Its standard error."""
    tvalues: Any
    """`coef / bse`."""
    pvalues: Any
    """The two-sided p-value of the coefficient being zero, from Student's t."""
    nobs: Any
    """The number of rows, each counted `fweights` times."""


def ols_each(
    X: Data,
    y: Data,
    covariates: Data = None,
    *,
    intercept: bool = True,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    threads: int | None = None,
    progress: bool | None = None,
) -> Scan:
    """Fit y, shape (n,), to each column of X, (n, d), in turn, beside the same `covariates`, (n, c).

    It takes one pass, in O(n c d). `covariates` may be a list of the names of columns. With
    `nan_policy="omit"`, each column of X uses the rows that it has.

    >>> import chanford as cf
    >>> cf.ols_each([[0, 1], [1, 0], [2, 1], [3, 0]], [1, 3, 2, 5]).coef.round(6)
    array([ 1.1, -2.5])
    """
    from scipy.special import stdtr

    intercept, options = check_intercept(intercept), Options(nan_policy, threads, progress, columns)
    roles = {"y": y, "covariates": covariates, "fweights": fweights, "aweights": aweights}
    source = open_source(X, options, Expected(y=True), **roles)
    if (targets := source.width - source.schema.width) != 1:
        raise ValueError(f"ols_each takes one target, but y has {targets}. For many, call it for each")
    summary = reduce_targets(source, _exchanged, OwnRows.absorb)
    count = summary.shared.require_rows().predictors + intercept
    table, _ = summary.solved(intercept, 0.0, threads, exchanged=True)
    coef, bse, rows, rank = table[[count - 1, 2 * count - 1, 2 * count + NOBS, 2 * count + RANK]]
    coef[np.isnan(bse) & (rank < count)] = np.nan
    with np.errstate(all="ignore"):
        fields = coef, bse, coef / bse, 2 * stdtr(rows - rank, -abs(coef / bse)), as_counts(rows, whole=True)
    return Scan(*map(source.schema.vector, fields))


def _exchanged(chunk: Chunk) -> OwnRows:
    """The covariates and y as the predictors, and the columns of X as the targets."""
    p = chunk.schema.width
    known = [values for role, values in chunk.roles.items() if role == "covariates"]
    exchanged = with_arrays(chunk, known + select_columns(chunk.arrays, p, p + 1))
    exchanged.arrays, exchanged.targets = exchanged.arrays + select_columns(chunk.arrays, 0, p), chunk.schema
    try:
        return OwnRows.of_chunk(exchanged)
    except ValueError:
        chunk.check()  # which knows the names of the columns
        raise ValueError("the covariates hold infinity, or some squares overflow float64") from None
