"""What `huber` and `quantreg` share: opening the data, and the fit that they return."""

import contextlib
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from chanford.accumulators.columns.encoding import wanted_factors
from chanford.accumulators.core.hints import Hinted
from chanford.accumulators.inference.sandwich import Sandwich
from chanford.accumulators.regression.regression import check_intercept
from chanford.accumulators.results.fit import Fit
from chanford.accumulators.results.report import Report, Section, coefficient_table
from chanford.kernels.jit import Floats, Matrix
from chanford.models.robust.design import Design
from chanford.sources import Data, Name, NanPolicy, open_source
from chanford.sources.chunks.fingerprints import ChangedOrder


class ConvergenceError(RuntimeError, ValueError):
    """An iterative fit did not reach its optimum."""


def not_converged(name: str, max_iter: int) -> NoReturn:
    raise ConvergenceError(f"{name} did not converge in {max_iter} iterations; a larger max_iter= may help")


def fit_design(
    fit: Callable[[Design], "RobustFit"],
    X: Data,
    y: Data,
    intercept: bool,
    max_iter: int,
    categorical: Sequence[Name] | None,
    **options: Any,
) -> "RobustFit":
    """`fit` on the data, or on a copy of it if its rows turn out to change their order."""
    intercept = check_intercept(intercept)
    if operator.index(max_iter) < 1:
        raise ValueError(f"max_iter must be at least 1; got {max_iter}")
    source = open_source(X, y, categorical=wanted_factors(X, categorical), needs_y=True, passes=2, **options)
    with contextlib.suppress(ChangedOrder):
        return fit(Design(source, intercept))
    return fit(Design(source.frozen(), intercept))


def _as_in_fit(name: str) -> Any:
    return property(operator.attrgetter(f"_fit.{name}"), doc=f"As `Fit.{name}`.")


class RobustFit(Hinted):
    """A fit from `cf.huber` or `cf.quantreg`. What it shares with `Fit` has the same shape and meaning.

    `n_iter` counts the iterations. `huber` sets `scale`, and `quantreg` sets `loss`, which it minimised.

    >>> import chanford as cf
    >>> fit = cf.quantreg([0, 1, 2, 3, 4], [1, 3, 50, 7, 9])
    >>> fit.predict([10]).round(6), round(fit.loss, 6)
    (array([21.]), 22.5)
    """

    names, params, intercept, coef = map(_as_in_fit, ("names", "params", "intercept", "coef"))
    bse, tvalues, pvalues = map(_as_in_fit, ("bse", "tvalues", "pvalues"))
    conf_int, cov_params = map(_as_in_fit, ("conf_int", "cov_params"))
    nobs, n_omitted, rank, df_resid = map(_as_in_fit, ("nobs", "n_omitted", "rank", "df_resid"))
    predict, residuals, score = map(_as_in_fit, ("predict", "residuals", "score"))

    n_iter: int
    scale: float
    loss: float
    _fit: Fit
    _title: str

    def __init__(
        self,
        design: Design,
        point: Floats,
        root: Matrix,
        df: float,
        n_iter: int,
        title: str,
        nan_policy: NanPolicy,
        **measures: float,
    ) -> None:
        """`root` is L with L L' = the covariance, and `df` the degrees of freedom of tests."""
        triangle = design.ols.triangle.copy()
        triangle.mean_pair()[:, -1] = point[0], 0.0  # predictions go through the point of means
        triangle.mean_pair()[1] = 0.0
        triangle.translate(design.shift)
        level = (point[0] - design.centre @ point[1:]) + (design.shift[-1] - design.shift[:-1] @ point[1:])
        solution = design.ols._replace(triangle=triangle, params=np.append(level, point[1:])[None])
        fit = Fit(solution, design.source.schema, design.targets, nan_policy, encoding=design.encoding)
        fit = fit._with_sandwich(Sandwich.of_root(title, df, design.ols, root))
        vars(self).update(measures, n_iter=n_iter, _title=title, _fit=fit._warn_if_collinear())

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a fit cannot be changed")

    def __repr__(self) -> str:
        return f"<{self._title}: {self.nobs:,} rows, {len(self.names)} parameters>"

    def summary(self) -> Report:
        """The coefficients and their errors: text, or a table in a notebook."""
        fit = self._fit
        measures = {name: vars(self)[name] for name in ("scale", "loss") if name in vars(self)}
        statistic = "z" if fit._df_tests == math.inf else "t"
        table = coefficient_table(
            fit.names, fit.params, fit.bse, fit.tvalues, fit.pvalues, statistic=statistic
        )
        notes = [f"{name.capitalize()}: {value:.6g}" for name, value in measures.items()]
        title = f"{self._title} of {(fit._targets.names or ['y'])[0]} on {self.nobs:,} rows"
        return Report.of([Section(title, table, [*notes, f"Iterations: {self.n_iter}"])])
