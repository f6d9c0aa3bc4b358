"""X and y as the linear operators that iterative fits need. Each product is one pass over the source."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.arithmetic.projection import LinearFunction, Projection
from chanford.accumulators.columns.formulas import Formula
from chanford.accumulators.core.checks import targets_of
from chanford.accumulators.least_squares.design import summarise_design
from chanford.accumulators.least_squares.passes import summarise_triangle
from chanford.accumulators.least_squares.solution import Solution
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.kernels.blocks.long_numbers import EXACT
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.least_squares.solve import ROUNDOFF
from chanford.kernels.states.chan import add_to_pair
from chanford.sources import Chunk, Source
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.long_numbers import LONG, less


class Design:
    """A source with one target. Vectors have an entry for each row that is neither omitted nor of weight 0.

    A point is a fit: its value at `centre`, and then its coefficients.
    """

    def __init__(
        self, source: Source, intercept: bool, within: "Design | None" = None, formula: Formula | None = None
    ) -> None:
        """`within` is a design that this one is a part of, and whose points it shares."""
        self.targets = targets_of(source)
        if self.targets.width != 1:
            raise ValueError("a robust fit takes one target at a time, but y has several columns")
        triangle, source, encoding = summarise_design(source, intercept)
        self.encoding = formula or encoding
        triangle, means = triangle.squared(), triangle.means()
        self.shift = np.where((triangle.resolution < ROUNDOFF) & (abs(means) >= LONG) & intercept, means, 0.0)
        if self.shift.any():  # long numbers are taken off all that follows
            source = source.transformed(functools.partial(_less, self.shift))
            triangle.translate(-self.shift)
        self.source, self.intercept, self.width = source, intercept, source.schema.width
        if within:
            triangle.resolution = within._resolution
        self.ols = Solution.of(triangle, self.width, intercept)
        self.centre: Floats = within.centre if within else self.ols.origin[0, : self.width]
        # Once the columns are known to be independent, uneven weights must not make them look otherwise.
        independent = self.ols.rank == self.width + intercept
        self._resolution: Floats = np.full(triangle.width, EXACT) if independent else triangle.resolution

        self._present: NDArray[np.bool_] | None = None
        if source.is_weighted or source.omit:
            residuals = source.map(self.ols.residuals().products, lazy=False)
            self._present = ~np.isnan(residuals) if np.isnan(residuals).any() else None
        self.count = int(source.rows or 0) if self._present is None else int(self._present.sum())
        self.frequencies = self._read_weights("fweights") if "fweights" in source.roles else None
        self.precisions = self._read_weights("aweights") if "aweights" in source.roles else None
        self._within = within

    def point_of(self, solution: Solution) -> Floats:
        coef, origin = solution.params[0, 1:], solution.origin
        gap = (self.centre - origin[0, :-1]) - origin[1, :-1]
        return np.concatenate([[origin[0, -1] + gap @ coef], coef])

    def function_at(self, point: Floats) -> LinearFunction:
        origin, coef = self._origin.copy(), point[1:]
        origin[0, -1] = point[0]
        origin[:] = add_to_pair(origin[0], origin[1], self.shift)
        level = (point[0] - self.centre @ coef) + (self.shift[-1] - self.shift[:-1] @ coef)
        return LinearFunction(np.append(level, coef)[None], origin, self.intercept)

    def fitted(self, point: Floats) -> Floats:
        return self._map(Projection(self._origin, matrix=point[1:, None], offsets=point[:1]).products)

    def residuals(self, point: Floats) -> Floats:
        matrix = np.concatenate([-point[1:], [1.0]])[:, None]
        return self._map(Projection(self._origin, matrix=matrix, offsets=-point[:1]).products)

    def leverages(self) -> Floats:
        return self._map(self.ols.leverages().squares)

    def noise(self, point: Floats) -> float:
        """About the rounding error of a residual at `point`."""
        size = abs(point[0]) + np.abs(point[1:]) @ self._spreads
        return float(2 * ROUNDOFF * (size if size > 1e-3 * self._scale_of_y else max(size, self._least_y)))

    def triangle(self, weights: Floats, targets: Floats | None = None) -> Triangle:
        """The triangle of X and y, or of X and other `targets`, with `weights` in place of the source's."""
        swap = functools.partial(_swap, self._spread_out(weights), self._spread_out(targets))
        triangle = summarise_triangle(self.source.transformed(swap, ordered=True)).squared()
        triangle.resolution = self._resolution
        return triangle

    def solve(self, weights: Floats, targets: Floats | None = None) -> Solution:
        """Weighted least squares."""
        return Solution.of(self.triangle(weights, targets), self.width, self.intercept)

    def rows(self, chosen: NDArray[np.bool_]) -> Matrix:
        """A copy of some rows of [X y]."""
        pick = functools.partial(_pick, self._spread_out(chosen))
        return np.concatenate(self.source.reduce(pick, list.__iadd__, numbered=True))

    @functools.cached_property
    def _origin(self) -> Matrix:
        origin = np.zeros((2, self.width + 1))
        origin[0, :-1] = self.centre
        return origin

    @functools.cached_property
    def _spreads(self) -> Floats:
        return np.sqrt(self.ols.squares()[:-1] / self.ols.triangle.weight)

    @functools.cached_property
    def _scale_of_y(self) -> float:
        return float(np.sqrt(self.ols.triangle.squares(centred=False)[-1] / self.ols.triangle.weight))

    @functools.cached_property
    def _least_y(self) -> float:
        """A size by which to judge a fit that tends to 0, and so has none of its own. No wild y sets it."""
        if self._within:
            return self._within._least_y
        sizes = np.abs(self.residuals(np.zeros(1 + self.width)))
        return float(sizes.min(where=sizes > 0, initial=1.0))

    def _read_weights(self, kind: str) -> Floats:
        return self._map(functools.partial(_copy_weights, kind))

    def _map(self, function: Callable[[Chunk, Any], object]) -> Floats:
        values = self.source.map(function, lazy=False)
        return values if self._present is None else values[self._present]

    def _spread_out(self, values: Any) -> Any:
        """A vector with an entry for every row of the source: 0 for the absent ones."""
        if values is None or self._present is None:
            return values
        full = np.zeros(len(self._present), values.dtype)
        full[self._present] = values
        return full


def _less(shift: Floats, chunk: Chunk) -> Iterator[Chunk]:
    yield less(chunk, shift)


def _swap(weights: Floats, targets: Floats | None, chunk: Chunk) -> Iterator[Chunk]:
    rows = slice(chunk.offset, chunk.offset + chunk.rows)
    arrays = chunk.arrays if targets is None else [*chunk.arrays[:-1], targets[rows, None]]
    # It still omits: if the rows come out of order, a gap must not stop the pass before that shows.
    yield dataclasses.replace(chunk, arrays=arrays, roles={"fweights": weights[rows, None]})


def _copy_weights(kind: str, chunk: Chunk, out: Floats) -> None:
    out[:] = as_floats(chunk.roles[kind])[:, 0]


def _pick(chosen: NDArray[np.bool_], chunk: Chunk) -> list[Matrix]:
    rows = np.flatnonzero(chosen[chunk.offset : chunk.offset + chunk.rows])
    return [np.hstack([as_floats(array[rows]) for array in chunk.arrays])]
