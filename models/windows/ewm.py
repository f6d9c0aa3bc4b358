"""Exponentially weighted statistics of the rows so far."""

from collections.abc import Sequence
from typing import Any, Literal

from chanford.accumulators.results.many_fits import WindowFits
from chanford.kernels.windows.covariances import CORRELATIONS, COVARIANCES, DEVIATIONS, MEANS
from chanford.models.windows.extent import Extent
from chanford.models.windows.moments import slide_columns, slide_matrices
from chanford.models.windows.regressions import slide_fits
from chanford.sources import Data, Name, NanPolicy, Options
from chanford.sources.columns.times import Length


def ewm_mean(
    X: Data,
    halflife: Length,
    step: int = 1,
    *,
    min_periods: int = 0,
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
    """The mean of the rows so far, in the shape of X. A row's weight halves with every `halflife` later rows.

    This is pandas' `ewm(halflife=halflife, adjust=True).mean()`. With `on`, each row's time, the halflife is
    a duration. `by` gives each key its own series. Results are NaN until `min_periods` rows are in. Under
    `nan_policy="omit"` a NaN affects only its column. `step=k` computes only the results `[::k]`.

    >>> import chanford as cf
    >>> cf.ewm_mean([0, 5], halflife=30, on=[0, 60])
    array([0., 4.])
    """
    extent = Extent.fading(X, halflife, min_periods, step, on, by)
    options = Options(nan_policy, threads, progress, columns)
    return slide_columns(X, extent, options, MEANS, 0, out, fweights=fweights, aweights=aweights)


def ewm_var(
    X: Data,
    halflife: Length,
    step: int = 1,
    *,
    min_periods: int = 0,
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
    """The variance of each column after each row, as in `ewm_mean`. `ddof=0` is pandas' `bias=True`.

    >>> import chanford as cf
    >>> cf.ewm_var([1, 2, 4], halflife=1)
    array([nan, 0.5, 2.5])
    """
    extent = Extent.fading(X, halflife, min_periods, step, on, by)
    options = Options(nan_policy, threads, progress, columns)
    return slide_columns(X, extent, options, COVARIANCES, ddof, out, fweights=fweights, aweights=aweights)


def ewm_std(
    X: Data,
    halflife: Length,
    step: int = 1,
    *,
    min_periods: int = 0,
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
    """The standard deviation of each column after each row: the root of `ewm_var`.

    >>> import chanford as cf
    >>> cf.ewm_std([0, 4], halflife=1, on=[7, 7], ddof=0)
    array([0., 2.])
    """
    extent = Extent.fading(X, halflife, min_periods, step, on, by)
    options = Options(nan_policy, threads, progress, columns)
    return slide_columns(X, extent, options, DEVIATIONS, ddof, out, fweights=fweights, aweights=aweights)


def ewm_cov(
    X: Data,
    halflife: Length,
    step: int = 1,
    *,
    min_periods: int = 0,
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
    """What `Covariance(halflife=halflife)` reads after each row: shape (n, d, d) for X of shape (n, d).

    The arguments are as in `ewm_var`. `nan_policy="omit"` leaves out whole rows, and `"pairwise"` gives each
    entry the rows that have both its columns.

    >>> import chanford as cf
    >>> cf.ewm_cov([1, 2, 4], halflife=1).ravel()
    array([nan, 0.5, 2.5])
    """
    extent = Extent.fading(X, halflife, min_periods, step, on, by)
    options = Options(nan_policy, threads, progress, columns)
    return slide_matrices(X, extent, options, COVARIANCES, ddof, out, fweights=fweights, aweights=aweights)


def ewm_corr(
    X: Data,
    halflife: Length,
    step: int = 1,
    *,
    min_periods: int = 0,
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
    """The correlation matrix after each row, with the arguments and shape of `ewm_cov`. NaN for a constant.

    >>> import chanford as cf
    >>> cf.ewm_corr([[1, 3], [2, 1], [3, 2]], halflife=1)[:, 0, 1].round(3)
    array([   nan, -1.   , -0.175])
    """
    extent = Extent.fading(X, halflife, min_periods, step, on, by)
    options = Options(nan_policy, threads, progress, columns)
    return slide_matrices(X, extent, options, CORRELATIONS, 0, out, fweights=fweights, aweights=aweights)


def ewm_ols(
    X: Data,
    y: Data,
    halflife: Length,
    step: int = 1,
    *,
    min_periods: int | None = None,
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
    """What `Regression(halflife=halflife)` fits after each row, and its `forecast` of the next.

    Rows fade as in `ewm_mean`. The other arguments and the results are those of `rolling_ols`.

    >>> import chanford as cf
    >>> cf.ewm_ols([0, 1, 2, 3], [1, 3, 5, 0], halflife=2).forecast.round(6)
    array([nan, nan,  5.,  7.])
    """
    extent = Extent.fading(X, halflife, min_periods, step, on, by)
    options = Options(nan_policy, threads, progress, columns, categorical)
    return slide_fits(X, extent, options, intercept, ridge, out, y=y, fweights=fweights, aweights=aweights)
