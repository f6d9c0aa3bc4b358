"""What `huber` and `quantreg` share: opening the data, and the fit that they return."""

import contextlib
import math
import operator
from collections.abc import Callable
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.columns.fitted import FittedColumns
from chanford.accumulators.core.checks import ConvergenceError, check_intercept
from chanford.accumulators.results.estimates import Estimates
from chanford.accumulators.results.quantities import as_count
from chanford.accumulators.results.report import Section
from chanford.kernels.jit import Floats, Matrix
from chanford.models.least_squares.opening import open_regression
from chanford.models.robust.design import Design
from chanford.sources import Data, Name, Options
from chanford.sources.chunks.fingerprints import ChangedOrder


def not_converged(name: str, max_iter: int) -> NoReturn:
    raise ConvergenceError(f"{name} did not converge in {max_iter} iterations; a larger max_iter= may help")


def fit_design(
    fit: Callable[[Design], "RobustFit"],
    X: Data,
    options: Options,
    intercept: bool,
    max_iter: int,
    **roles: Data,
) -> "RobustFit":
    """`fit` on the data, or on a copy of it if its rows turn out to change their order."""
    intercept = check_intercept(intercept)
    if operator.index(max_iter) < 1:
        raise ValueError(f"max_iter must be at least 1; got {max_iter}")
    source, intercept, formula, effects = open_regression(X, roles.pop("y"), intercept, options, 2, **roles)
    if effects:
        raise ValueError("a robust fit absorbs no effects: write C(name) for dummies")
    with contextlib.suppress(ChangedOrder):
        return fit(Design(source, intercept, formula=formula))
    return fit(Design(source.frozen(), intercept, formula=formula))


class RobustFit(Estimates):
    """A fit from `cf.huber` or `cf.quantreg`. What it shares with `Fit` has the same shape and meaning.

    >>> import chanford as cf
    >>> fit = cf.quantreg([0, 1, 2, 3, 4], [1, 3, 50, 7, 9])
    >>> fit.predict([10]).round(6), round(fit.loss, 6)
    (array([21.]), 22.5)
    """

    nobs: float
    """The number of rows, each counted `fweights` times."""
    n_omitted: float
    """The number of rows that `nan_policy="omit"` dropped."""
    rank: int
    """The number of independent columns, the intercept's included."""
    df_resid: float
    """`nobs - rank`."""
    n_iter: int
    """The number of iterations."""
    scale: float
    """From `huber`: the scale of the residuals."""
    loss: float
    """From `quantreg`: the loss that it minimised."""
    _errors: Matrix = np.empty((0, 0))
    _df_tests: float = math.nan
    _root: Matrix
    _title: str

    def __init__(
        self,
        design: Design,
        point: Floats,
        root: Matrix,
        df: float,
        n_iter: int,
        title: str,
        **measures: float,
    ) -> None:
        """`root` is L with L L' = the covariance, and `df` the degrees of freedom of tests."""
        ols, source, root = design.ols, design.source, root.copy()
        columns = FittedColumns(source.schema, design.targets, design.encoding)
        super().__init__(design.function_at(point), columns, source.options.nan_policy)
        root[0] -= design.shift[:-1] @ root[1:]
        errors = np.where(np.isnan(ols.variances), np.nan, np.hypot.reduce(root, axis=1, initial=0.0))
        nobs, n_omitted = as_count(ols.triangle.count), as_count(ols.triangle.omitted[0])
        vars(self).update(
            measures, nobs=nobs, n_omitted=n_omitted, rank=ols.rank, df_resid=nobs - ols.rank, n_iter=n_iter
        )
        vars(self).update(
            _errors=errors[None, 1 - design.intercept :], _df_tests=as_count(df), _root=root, _title=title
        )
        ols.warn_if_collinear(self)

    def __repr__(self) -> str:
        return f"<{self._title}: {self.nobs:,} rows, {len(self.names)} parameters>"

    def _covariance_roots(self) -> NDArray[np.float64]:
        return self._root[None]

    def _section(self, target: Name) -> Section:
        notes = [
            f"{name.capitalize()}: {vars(self)[name]:.6g}" for name in ("scale", "loss") if name in vars(self)
        ]
        title = f"{self._title} of {target} on {self.nobs:,} rows"
        return Section(title, self._table_of_tests(), [*notes, f"Iterations: {self.n_iter}"])
