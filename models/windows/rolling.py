"""Statistics of a window that moves along the rows."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from chanford.accumulators.columns.encoding import encode
from chanford.accumulators.core.checks import check_ddof, check_intercept, check_ridge, targets_of
from chanford.accumulators.least_squares.solution import fit_settings
from chanford.accumulators.results.many_fits import Fits, table_shape
from chanford.kernels.jit import Floats
from chanford.kernels.least_squares.many_fits import fit_work_size
from chanford.kernels.states.triangle import triangle_size
from chanford.kernels.windows import regressions
from chanford.models.windows.matrices import slide_matrices
from chanford.models.windows.sliding import Statistic, check_rows, slide
from chanford.sources import REGRESSION, Chunk, Data, Name, NanPolicy, Options, open_source
from chanford.sources.chunks.long_numbers import resolution_of
from chanford.sources.output.destination import Spill


def rolling_cov(
    X: Data,
    window: int | None,
    min_periods: int | None = None,
    step: int = 1,
    *,
    ddof: float = 1,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    out: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The covariance of the `window` rows that end at each row: shape (n, d, d) for X of shape (n, d).

    `window=None` takes every row so far. A window with fewer than `min_periods` rows that are not
    omitted, by default any but a full one, gives NaN. `step=k` computes only the results `[::k]`.
    Each result depends on its own window alone, whatever came before.

    >>> import chanford as cf
    >>> cf.rolling_cov([1e10, 1, 2, 3], window=3)[[0, -1], 0, 0]
    array([nan,  1.])
    """
    window, least = _check_window(window, min_periods)
    options = Options(nan_policy, threads, progress, columns)
    source = open_source(X, options, fweights=fweights, aweights=aweights)
    return slide_matrices(source, check_ddof(ddof), window=window, min_periods=least, step=step, out=out)


def rolling_corr(
    X: Data,
    window: int | None,
    min_periods: int | None = None,
    step: int = 1,
    *,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    out: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """Each window's correlation matrix, with the arguments and shape of `rolling_cov`. NaN for a constant.

    >>> import chanford as cf
    >>> cf.rolling_corr([[0, 0], [2, 2], [4, 0], [6, 0]], window=2)[:, 0, 1].round(12)
    array([nan,  1., -1., nan])
    """
    window, least = _check_window(window, min_periods)
    options = Options(nan_policy, threads, progress, columns)
    source = open_source(X, options, fweights=fweights, aweights=aweights)
    return slide_matrices(source, None, window=window, min_periods=least, step=step, out=out)


def rolling_ols(
    X: Data,
    y: Data,
    window: int | None,
    min_periods: int | None = None,
    step: int = 1,
    *,
    intercept: bool = True,
    ridge: float = 0.0,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    categorical: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    out: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Fits:
    """Least squares on the `window` rows that end at each row: `params` and `bse` (n, p), `rsquared` (n,).

    The window is as in `rolling_cov`. With `window=None` it expands, and fits start by default once
    there are p rows. Dependent columns give the fit of least norm, and a `rank` below p. `out` has
    shape (n, 2 p + 4), for the columns of `params`, `bse`, `rsquared`, `scale`, `nobs` and `rank`.
    Categorical columns become dummies for the levels of all the rows, which takes one more pass.

    >>> import chanford as cf
    >>> cf.rolling_ols([1, 2, 3, 4], [2, 2, 9, 4], window=2, intercept=False).params.ravel().round(3)
    array([  nan, 1.2  , 2.385, 1.72 ])
    """
    intercept, ridge, step = check_intercept(intercept), check_ridge(ridge), check_rows(step, "step")
    options = Options(nan_policy, threads, progress, columns, categorical)
    source = open_source(X, options, REGRESSION, y=y, fweights=fweights, aweights=aweights)
    targets = targets_of(source)
    source, _ = encode(source, intercept)
    schema = source.schema
    window, least = _check_window(window, min_periods, expanding=schema.width + intercept)
    width = schema.width + targets.width
    statistic = Statistic(
        regressions.run,
        regressions.merge_panes,
        functools.partial(_fit_settings, intercept, ridge),
        width,
        triangle_size(width),
        table_shape(schema, targets, intercept, ridge),
        fit_work_size(width),
    )
    spill = Spill(out, [np.empty((0, *targets.shape))]) if ridge and out is not None else None  # for df_resid
    table = slide(
        source, statistic, window=window, halflife=None, min_periods=least, step=step, out=spill or out
    )
    index = None if source.index is None else source.index[::step]
    return Fits(table, schema, targets, intercept, index, spill and np.concatenate(spill.last))


def _fit_settings(intercept: bool, ridge: float, chunk: Chunk) -> Floats:
    return fit_settings(chunk.schema.width, intercept, ridge, resolution_of(chunk))


def _check_window(window: int | None, min_periods: int | None, expanding: int = 1) -> tuple[int | None, int]:
    """The window and the fewest rows that give a result, by default `expanding` if there is no window."""
    window = None if window is None else check_rows(window, "window")
    least = window or expanding if min_periods is None else check_rows(min_periods, "min_periods", 0)
    if window and least > window:
        raise ValueError(f"min_periods={least} can never be met by a window of {window} rows")
    return window, least
