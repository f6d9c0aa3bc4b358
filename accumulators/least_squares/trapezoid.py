"""The summary of a regression with many targets, in O(d^2 + d t) memory."""

from typing import Any, Self

import numpy as np

from chanford.accumulators.arithmetic.projection import has_many_targets
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.accumulators.saving.fields import Fields
from chanford.kernels.jit import Floats, Integers, Matrix
from chanford.kernels.least_squares.steps import join_steps
from chanford.kernels.least_squares.targets import rotate_rows, split_targets
from chanford.kernels.states.triangle import new_triangles, triangle_size


class Trapezoid(Triangle):
    """A `Triangle` with one row for all the targets' residuals: see `kernels.least_squares.targets`."""

    __slots__ = ()

    @classmethod
    def of_factor(
        cls, head: Floats, rows: Matrix, predictors: int, like: Triangle, columns: Any = slice(None)
    ) -> Self:
        """From any factor of the scatter of these columns of another summary."""
        factor = np.zeros((predictors + 1, rows.shape[1]))
        rotate_rows(factor, np.array(rows, order="C"))
        return cls(np.append(head, factor)[None], like.resolution[columns], like.weighted_by)

    @property
    def predictors(self) -> int:
        return len(self.factor()) - 1

    def copy(self) -> Self:
        return type(self)(self.states.copy(), self.resolution, self.weighted_by)

    def _merge_states(self, other: Triangle) -> bool:
        rows = np.vstack([other.factor(), np.empty(self.width)])
        join_steps(self.head, other.head.copy(), rows[-1])
        rotate_rows(self.factor(), rows)
        self.log_precision += other.log_precision
        self.chain = max(self.chain, other.chain) + 1
        return bool(np.isfinite(self.squares()).all())

    def step(self, row: Floats, frequency: float, precision: float) -> bool:
        return False  # a row costs O(d t) anyway, so it may as well go through `update`

    def take(self, columns: list[int]) -> Any:
        """Some predictors, and then either one target or all of them."""
        p = int(np.count_nonzero(np.array(columns) < self.predictors))
        taken = self.of_factor(self.head_of_columns(columns), self.factor()[:, columns], p, self, columns)
        return taken if len(columns) > p + 1 else Triangle(taken.states, taken.resolution, taken.weighted_by)

    def triangles(self, targets: Integers) -> Matrix:
        """A stack with the triangle of the predictors and each of these targets."""
        split_targets(self.states, targets, states := new_triangles(len(targets), self.predictors + 1))
        return states


def triangle_from_fields(fields: Fields, predictors: int, width: int) -> Triangle:
    """A trapezoid if the targets are many. Before format 3, such a state was a whole triangle."""
    if not has_many_targets(predictors, width - predictors):
        return Triangle.from_fields(fields, width)
    if fields["states"].shape == (1, triangle_size(width)):
        return as_trapezoid(Triangle.from_fields(fields, width), predictors)
    cut = Triangle.from_fields(fields, width, predictors + 1)
    return Trapezoid(cut.states, cut.resolution, cut.weighted_by)


def as_trapezoid(triangle: Triangle, predictors: int) -> Trapezoid:
    if isinstance(triangle, Trapezoid):
        return triangle
    return Trapezoid.of_factor(triangle.head, triangle.factor(), predictors, triangle)
