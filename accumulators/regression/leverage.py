"""`Leverage`: the diagonal of the hat matrix."""

from collections.abc import Sequence
from typing import Any, Self

from chanford.accumulators.columns.fitted import FittedColumns
from chanford.accumulators.core.checks import require_table
from chanford.accumulators.least_squares.categorical_triangle import CategoricalTriangle
from chanford.accumulators.least_squares.solution import Solution
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.accumulators.regression.updates import TriangleAccumulator
from chanford.sources import REGRESSION, Data, Expected, Name, Options, Source


class Leverage(TriangleAccumulator):
    """An accumulator for the leverage of rows, in O(d^2) memory: no n x n matrix is ever formed.

    With a `halflife`, a row that is asked about has the weight of the latest, so its leverage may exceed 1.

    >>> import chanford as cf
    >>> X = [[0], [1], [2], [3]]
    >>> cf.Leverage().update(X).hat_diagonal(X)
    array([0.7, 0.3, 0.3, 0.7])
    """

    _expected = REGRESSION._replace(y=False)

    def update(
        self,
        X: Data,
        fweights: Data = None,
        aweights: Data = None,
        *,
        columns: Sequence[Name] | None = None,
        categorical: Sequence[Name] | None = None,
        on: Data = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Add the rows of X, shape (n, d), with optional weights, shape (n,). Returns this accumulator."""
        options = Options(self.nan_policy, threads, progress, columns, categorical)
        source = self._open(X, options, fweights=fweights, aweights=aweights, on=self._times(X, on, None))
        require_table(source.schema)
        return self._add(source)

    def update_one(
        self,
        row: Any,
        fweights: Any = None,
        aweights: Any = None,
        *,
        categorical: Sequence[Name] | None = None,
        on: Data = None,
    ) -> Self:
        """Add one row, shape (d,) or a mapping, in O(d^2). Returns this accumulator."""
        return self._add_row(row, None, fweights, aweights, categorical, on)

    def hat_diagonal(
        self,
        X: Data,
        fweights: Data = None,
        aweights: Data = None,
        *,
        out: Any = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        """The leverage of each row of X, shape (n,), whether it was added or is new.

        It is in proportion to the row's `aweights`. If the added rows had any, these need theirs: from the
        same column, unless they are given. With `fweights`, it is that of one copy of the row.
        """
        triangle, schema, _ = self._read()
        known = {"aweights": self._references["aweights"]} if "aweights" in self._references else {}
        if aweights is None and not known and "aweights" in triangle.weighted_by and not self.halflife:
            raise ValueError(
                "the added rows had aweights, so a row's leverage depends on its own: pass aweights="
            )
        fitted = FittedColumns(schema)
        if isinstance(triangle, CategoricalTriangle):
            kept, encoding = self._design(triangle, schema)
            triangle = Triangle.take(triangle, kept)
            fitted = FittedColumns(encoding.schema(), encoding=encoding)
        options, expected = Options(self.nan_policy, threads, progress), Expected(remembered=known)
        source = fitted.open(X, options, expected, fweights=fweights, aweights=aweights)
        # New rows may leave the span of the others, where the two ways to solve would disagree.
        return hat_diagonal(Solution.by_columns(triangle, triangle.width, self.intercept), source, out)


def hat_diagonal(solution: Solution, source: Source, out: Any) -> Any:
    return source.label_rows(source.map(solution.leverages().squares, out=out), name="leverage")
