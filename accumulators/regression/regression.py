"""`Regression`: least squares as an accumulator."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from chanford.accumulators.columns.fitted import FittedColumns
from chanford.accumulators.core.clock import Faded
from chanford.accumulators.core.single_rows import as_table, by_name, plain_values
from chanford.accumulators.least_squares.categorical_triangle import CategoricalTriangle, categorical_names
from chanford.accumulators.least_squares.solution import Solution
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.accumulators.regression.lasso_path import (
    Alphas,
    ElasticNet,
    LassoPath,
    check_penalties,
    require_one_target,
)
from chanford.accumulators.regression.updates import TriangleAccumulator, positions_in
from chanford.accumulators.results.fit import Fit
from chanford.kernels.least_squares.one_row import predict_row
from chanford.sources import Data, Name, Options
from chanford.sources.columns.times import Length


class Regression(TriangleAccumulator):
    """Least squares that takes rows in any number of updates, in O(d^2) memory, and fits at any time.

    >>> import chanford as cf
    >>> r = cf.Regression().update([0, 1], [1, 3]).update([2, 3], [2, 5])
    >>> r.fit().params
    array([1.1, 1.1])
    """

    def update(
        self,
        X: Data,
        y: Data = None,
        fweights: Data = None,
        aweights: Data = None,
        *,
        columns: Sequence[Name] | None = None,
        categorical: Sequence[Name] | None = None,
        on: Data = None,
        elapsed: Length | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Add rows: X of shape (n, d) or (n,), y of shape (n,) or (n, targets), weights of shape (n,).

        `y` is left out if X yields (X, y) pairs. With a halflife, rows are one unit of time apart, unless
        `on` gives their times or all come after the time `elapsed`. Columns of categorical dtype, and those
        that the first update lists in `categorical`, become dummies. Once y, a weight or `on` has been given
        as a column's name, later updates take it from that column. Returns this accumulator.
        """
        options = Options(self.nan_policy, threads, progress, columns, categorical)
        on = self._times(X, on, elapsed)
        return self._add(self._open(X, options, y=y, fweights=fweights, aweights=aweights, on=on), elapsed)

    def update_one(
        self,
        row: Any,
        y: Any,
        fweights: Any = None,
        aweights: Any = None,
        *,
        categorical: Sequence[Name] | None = None,
        on: Data = None,
        elapsed: Length | None = None,
    ) -> Self:
        """Add one row, shape (d,) or a mapping, and its targets, in O(d^2). Returns this accumulator."""
        return self._add_row(row, np.nan if y is None else y, fweights, aweights, categorical, on, elapsed)

    def fit(self, ridge: float = 0.0, columns: Sequence[Name] | None = None) -> Fit:
        """The fit to the rows so far, of all predictors or of `columns` (names or positions).

        `ridge` adds `ridge * |coef|^2` to the sum of squares; the intercept is free.
        """
        fit = self._fit(ridge, columns)
        fit._solution.warn_if_collinear(fit)
        return fit

    def lasso(self, alphas: Alphas = None, l1_ratio: float = 1.0) -> LassoPath:
        """The path of `cf.lasso` for the rows so far, without reading them again.

        >>> import chanford as cf
        >>> cf.Regression().update([-1, 1], [0, 4]).lasso([0.5]).coef
        array([[1.5]])
        """
        (penalties, ratio), ((triangle, _), fitted, _) = (
            check_penalties(alphas, l1_ratio),
            self._predictors(None),
        )
        require_one_target(fitted)
        problem = ElasticNet.of(triangle, self.intercept, ratio)
        penalties = problem.default_alphas() if penalties is None else penalties
        return LassoPath(problem, penalties, problem.path(penalties), fitted, self.nan_policy)

    def predict_one(self, row: Any) -> Any:
        """What `fit()` predicts for a row as `update_one` takes it: a float for one target. NaN at first.

        It takes O(d^2), unless columns are categorical or depend on each other.

        >>> import chanford as cf
        >>> cf.Regression().update_one({"x": 0}, 1).update_one({"x": 1}, 3).predict_one({"x": 4})
        9.0
        """
        if (held := self._held) is None or held.summary.is_empty():
            return math.nan
        triangle, schema, targets = held
        assert targets is not None
        row = by_name(row, self.columns) if hasattr(row, "_fields") else row
        if not isinstance(triangle, CategoricalTriangle):
            values = plain_values(row, schema, None, len(row) - schema.width if hasattr(row, "keys") else 0)
            out = np.empty(targets.width)
            if values is not None and predict_row(
                triangle.states, triangle.resolution, self.intercept, values, out
            ):
                return targets.vector(out)
        names = tuple(self.columns or ()) if categorical_names(triangle) else ()
        table = as_table(row, "the row", names=names or None)
        return targets.vector(np.array(self._fit(0.0, None).predict(table)).ravel())

    def _fit(self, ridge: float, columns: Sequence[Name] | None) -> Fit:
        (triangle, twin), fitted, faded = self._predictors(columns)
        solution = Solution.of(triangle, fitted.schema.width, self.intercept, ridge)
        return Fit(
            solution._replace(faded=faded, twin=twin) if self.halflife else solution, fitted, self.nan_policy
        )

    def _predictors(self, columns: Sequence[Name] | None) -> tuple[list[Any], FittedColumns, Faded]:
        """The triangle of the predictors and the targets, and its twin under a halflife."""
        with self._lock:
            (triangle, schema, targets), clock = self._read(), self._clock
        fitted, both = FittedColumns(schema, targets), [triangle, clock.twin]
        if isinstance(triangle, CategoricalTriangle):
            kept, encoding = self._design(triangle, schema, columns)
            fitted, both = (
                FittedColumns(encoding.schema(), targets, encoding),
                [each and Triangle.take(each, kept) for each in both],
            )
        elif columns is not None:
            fitted = fitted.only(positions_in(schema, columns))
            both = [each and each.take([*fitted.kept, *range(schema.width, triangle.width)]) for each in both]
        return both, fitted, clock.faded
