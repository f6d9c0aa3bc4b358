"""The summary of data that has far fewer rows than columns."""

from typing import Self

import numpy as np

from chanford.accumulators.arithmetic.dense import keeping_digits, log_precision
from chanford.accumulators.core.summary import OVERFLOW
from chanford.accumulators.least_squares.triangle import Triangle, require_room
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.least_squares.steps import join_steps, list_steps
from chanford.kernels.states.views import Triangles
from chanford.sources import Chunk
from chanford.sources.chunks.long_numbers import resolution_of


class Steps(Triangle):
    """A `Triangle` whose factor is not triangular, and has under one row for each row of the data.

    It serves a fit as it is. An accumulator holds its `squared` form.
    """

    __slots__ = ()

    @classmethod
    def of_chunk(cls, chunk: Chunk) -> Self:
        steps = cls(_step_states(chunk), resolution_of(chunk))
        steps.log_precision = log_precision(chunk, bool(steps.omitted[0]))
        return steps

    def copy(self) -> Self:
        return type(self)(self.states.copy(), self.resolution, self.weighted_by)

    def absorb(self, other: Self) -> Self:
        head, step = self.head.copy(), np.empty(self.width)
        join_steps(head, other.head.copy(), step)
        states = _joined(head, np.vstack([self.factor(), step, other.factor()]))
        merged = type(self)(states, np.maximum(self.resolution, other.resolution))
        merged.log_precision += other.log_precision
        if not np.isfinite(merged.squares()).all():
            raise ValueError(OVERFLOW)
        return merged

    def take(self, columns: list[int]) -> Self:
        states = np.concatenate([self.head_of_columns(columns), self.factor()[:, columns]], axis=None)
        return type(self)(states[None], self.resolution[columns], self.weighted_by)

    def squared(self) -> Triangle:
        require_room(self.width)
        return super().take(list(range(self.width)))


@keeping_digits
def _step_states(chunk: Chunk) -> Matrix:
    head, steps = Triangles.new_head(chunk.width), np.empty((chunk.rows, chunk.width))
    if not (
        list_steps(head, chunk.layout(), steps) and np.isfinite(np.einsum("ij,ij->j", steps, steps)).all()
    ):
        chunk.refuse()
    return _joined(head, steps)


def _joined(head: Floats, steps: Matrix) -> Matrix:
    """A stack of one state, without the steps that are zero."""
    states = np.concatenate([head, steps[steps.any(axis=1)]], axis=None)[None]
    Triangles(states).chain = len(steps)
    return states
