"""Exponentially weighted statistics of the rows so far."""

from collections.abc import Sequence
from typing import Any

from chanford.accumulators.core.checks import check_ddof, check_halflife
from chanford.models.windows.matrices import slide_matrices
from chanford.models.windows.sliding import check_rows
from chanford.sources import Data, Name, NanPolicy, Options, open_source


def ewm_cov(
    X: Data,
    halflife: float,
    step: int = 1,
    *,
    min_periods: int = 0,
    ddof: float = 1,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    out: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """What `Covariance(halflife=halflife)` reads after each row: shape (n, d, d) for X of shape (n, d).

    This is pandas' `ewm(halflife=halflife, adjust=True).cov()`, and `ddof=0` is its `bias=True`.
    Results are NaN until `min_periods` rows are in. `step=k` computes only the results `[::k]`.

    >>> import chanford as cf
    >>> cf.ewm_cov([1, 2, 4], halflife=1).ravel()
    array([nan, 0.5, 2.5])
    """
    halflife, least = check_halflife(halflife), check_rows(min_periods, "min_periods", 0)
    options = Options(nan_policy, threads, progress, columns)
    source = open_source(X, options, fweights=fweights, aweights=aweights)
    return slide_matrices(source, check_ddof(ddof), halflife=halflife, min_periods=least, step=step, out=out)


def ewm_corr(
    X: Data,
    halflife: float,
    step: int = 1,
    *,
    min_periods: int = 0,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    out: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The correlation matrix after each row, with the arguments and shape of `ewm_cov`. NaN for a constant.

    >>> import chanford as cf
    >>> cf.ewm_corr([[1, 3], [2, 1], [3, 2]], halflife=1)[:, 0, 1].round(3)
    array([   nan, -1.   , -0.175])
    """
    halflife, least = check_halflife(halflife), check_rows(min_periods, "min_periods", 0)
    options = Options(nan_policy, threads, progress, columns)
    source = open_source(X, options, fweights=fweights, aweights=aweights)
    return slide_matrices(source, None, halflife=halflife, min_periods=least, step=step, out=out)
