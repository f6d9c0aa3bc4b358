"""Statistics of a window that moves along the rows."""

from collections.abc import Sequence
from typing import Any, Literal

from chanford.accumulators.results.many_fits import WindowFits
from chanford.kernels.windows.covariances import CORRELATIONS, COVARIANCES, DEVIATIONS, MEANS
from chanford.models.windows.extent import Extent
from chanford.models.windows.moments import slide_columns, slide_matrices
from chanford.models.windows.regressions import slide_fits
from chanford.sources import Data, Name, NanPolicy, Options
from chanford.sources.columns.times import Length


def rolling_mean(
    X: Data,
    window: Length | None,
    min_periods: int | None = None,
    step: int = 1,
    *,
    on: Data = None,
    by: Data = None,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    out: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The mean of the `window` rows that end at each row, in the shape of X. Earlier rows leave no trace.

    `window=None` takes every row so far. With `on`, each row's time, the window is a duration and holds the
    rows of (t - window, t] up to its own. `by` gives each key its own series, in the order of the input.
    A window with fewer than `min_periods` rows gives NaN: by default any but a full one, or with `on` an
    empty one. Under `nan_policy="omit"` a NaN affects only its column. `step=k` computes only `[::k]`.

    >>> import chanford as cf
    >>> cf.rolling_mean([1, 2, 6], window=5, on=[0, 1, 5.5])
    array([1. , 1.5, 4. ])
    """
    extent = Extent.rolling(X, window, min_periods, step, on, by)
    options = Options(nan_policy, threads, progress, columns)
    return slide_columns(X, extent, options, MEANS, 0, out, fweights=fweights, aweights=aweights)


def rolling_var(
    X: Data,
    window: Length | None,
    min_periods: int | None = None,
    step: int = 1,
    *,
    on: Data = None,
    by: Data = None,
    ddof: float = 1,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    out: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The variance of each column in each window, with the arguments and shape of `rolling_mean`.

    >>> import chanford as cf
    >>> cf.rolling_var([1e15, 1, 2, 3], window=3)[[0, -1]]
    array([nan,  1.])
    """
    extent = Extent.rolling(X, window, min_periods, step, on, by)
    options = Options(nan_policy, threads, progress, columns)
    return slide_columns(X, extent, options, COVARIANCES, ddof, out, fweights=fweights, aweights=aweights)


def rolling_std(
    X: Data,
    window: Length | None,
    min_periods: int | None = None,
    step: int = 1,
    *,
    on: Data = None,
    by: Data = None,
    ddof: float = 1,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    out: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The standard deviation of each column in each window: the root of `rolling_var`.

    >>> import chanford as cf
    >>> cf.rolling_std([0, 9, 2, 9, 4], window=3, by=list("ababa"))
    array([nan, nan, nan, nan,  2.])
    """
    extent = Extent.rolling(X, window, min_periods, step, on, by)
    options = Options(nan_policy, threads, progress, columns)
    return slide_columns(X, extent, options, DEVIATIONS, ddof, out, fweights=fweights, aweights=aweights)


def rolling_cov(
    X: Data,
    window: Length | None,
    min_periods: int | None = None,
    step: int = 1,
    *,
    on: Data = None,
    by: Data = None,
    ddof: float = 1,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    nan_policy: NanPolicy | Literal["pairwise"] = "raise",
    out: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The covariance matrix of each window: shape (n, d, d) for X of shape (n, d).

    Windows are as in `rolling_mean`. `nan_policy="omit"` leaves out whole rows, and `"pairwise"` gives each
    entry the rows that have both its columns.

    >>> import chanford as cf
    >>> cf.rolling_cov([1e10, 1, 2, 3], window=3)[[0, -1], 0, 0]
    array([nan,  1.])
    """
    extent = Extent.rolling(X, window, min_periods, step, on, by)
    options = Options(nan_policy, threads, progress, columns)
    return slide_matrices(X, extent, options, COVARIANCES, ddof, out, fweights=fweights, aweights=aweights)


def rolling_corr(
    X: Data,
    window: Length | None,
    min_periods: int | None = None,
    step: int = 1,
    *,
    on: Data = None,
    by: Data = None,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    nan_policy: NanPolicy | Literal["pairwise"] = "raise",
    out: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """Each window's correlation matrix, with the arguments and shape of `rolling_cov`. NaN for a constant.

    >>> import chanford as cf
    >>> cf.rolling_corr([[0, 0], [2, 2], [4, 0], [6, 0]], window=2)[:, 0, 1].round(12)
    array([nan,  1., -1., nan])
    """
    extent = Extent.rolling(X, window, min_periods, step, on, by)
    options = Options(nan_policy, threads, progress, columns)
    return slide_matrices(X, extent, options, CORRELATIONS, 0, out, fweights=fweights, aweights=aweights)


def rolling_ols(
    X: Data,
    y: Data,
    window: Length | None,
    min_periods: int | None = None,
    step: int = 1,
    *,
    on: Data = None,
    by: Data = None,
    intercept: bool = True,
    ridge: float = 0.0,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    categorical: Sequence[Name] | None = None,
    nan_policy: NanPolicy | Literal["per_target"] = "raise",
    out: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> WindowFits:
    """Least squares on each window: `params` and `bse` (n, p), `rsquared` and `forecast` (n,).

    Windows are as in `rolling_mean`. With `window=None` or `on`, fits start by default once there are p
    rows. Dependent columns give the fit of least norm, and a `rank` below p. With
    `nan_policy="per_target"`, each target uses the rows that it has. `out` has shape (n, 2 p + 4), for the
    columns of `params`, `bse`, `rsquared`, `scale`, `nobs` and `rank`. Categorical columns become dummies
    for the levels of all the rows, which takes one more pass.

    >>> import chanford as cf
    >>> cf.rolling_ols([1, 2, 3, 4], [2, 2, 9, 4], window=2, intercept=False).params.ravel().round(3)
    array([  nan, 1.2  , 2.385, 1.72 ])
    """
    extent = Extent.rolling(X, window, min_periods, step, on, by)
    options = Options(nan_policy, threads, progress, columns, categorical)
    return slide_fits(X, extent, options, intercept, ridge, out, y=y, fweights=fweights, aweights=aweights)
