"""`ols` and `leverage`: least squares in one call."""

from collections.abc import Sequence
from typing import Any

from chanford.accumulators.base import NO_ROWS
from chanford.accumulators.encoding import wanted_factors
from chanford.accumulators.factors import summarise_design
from chanford.accumulators.fit import Fit
from chanford.accumulators.regression import check_intercept, hat_diagonal, require_regression
from chanford.accumulators.solution import Solution, check_ridge
from chanford.models.refinement import refined
from chanford.sources import Data, Name, NanPolicy, open_source


def ols(
    X: Data,
    y: Data = None,
    intercept: bool = True,
    ridge: float = 0.0,
    *,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    categorical: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    threads: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fit y, shape (n,) or (n, targets), to the columns of X, shape (n, d) or (n,), by least squares.

    `ridge` adds `ridge * |coef|^2` to the sum of squares. Where rounding could show, and the data can be
    read again, further passes polish the solution.

    >>> import chanford as cf
    >>> cf.ols([1.7e9, 1.7e9 + 60, 1.7e9 + 120], [1, 3, 5]).coef * 30
    array([1.])
    """
    intercept, ridge = check_intercept(intercept), check_ridge(ridge)
    source = open_source(
        X,
        y,
        columns=columns,
        categorical=wanted_factors(X, categorical),
        fweights=fweights,
        aweights=aweights,
        nan_policy=nan_policy,
        threads=threads,
        progress=progress,
        needs_y=True,
    )
    targets = require_regression(source)
    triangle, source, encoding = summarise_design(source, intercept)
    if triangle.is_empty():
        raise ValueError(NO_ROWS)
    solution = refined(Solution.of(triangle, source.schema.width, intercept, ridge), source)
    return Fit(solution, source.schema, targets, nan_policy, encoding=encoding).warn_if_collinear()


def leverage(
    X: Data,
    intercept: bool = True,
    *,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    categorical: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    out: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The diagonal of the hat matrix, shape (n,), for X of shape (n, d) or (n,). It takes two passes.

    A row with `fweights` has the leverage of one of its copies.

    >>> import chanford as cf
    >>> cf.leverage([0, 1, 2, 3])
    array([0.7, 0.3, 0.3, 0.7])
    """
    intercept = check_intercept(intercept)
    source = open_source(
        X,
        columns=columns,
        categorical=wanted_factors(X, categorical),
        fweights=fweights,
        aweights=aweights,
        nan_policy=nan_policy,
        threads=threads,
        progress=progress,
        passes=2,
    )
    if len(source.schema.shape) > 1:
        raise ValueError(f"X must be 1-D or 2-D, but its rows have shape {source.schema.shape}")
    triangle, source, _ = summarise_design(source, intercept)
    if triangle.is_empty():
        raise ValueError(NO_ROWS)
    return hat_diagonal(triangle, intercept, source, out)
