"""The summary of data that has far fewer rows than columns."""

from typing import Self

import numpy as np

from chanford.accumulators.core.summary import OVERFLOW, keeping_digits, resolution_of
from chanford.accumulators.covariance.passes import width_of
from chanford.accumulators.least_squares.triangle import Triangle, log_precision_of, require_room, weights_of
from chanford.accumulators.least_squares.wide import is_wide
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.least_squares.steps import join_steps, list_steps
from chanford.kernels.states.chan import MEAN, WIDTH
from chanford.kernels.states.triangle import CHAIN, LOG_PRECISION, triangle_start
from chanford.sources import Chunk, Source

_MOST_COLUMNS = 1 << 16  # the kernels keep a few rows on the stack


class Steps(Triangle):
    """A `Triangle` whose factor is not triangular, and has under one row for each row of the data.

    It serves a fit as it is. An accumulator holds its `squared` form.
    """

    __slots__ = ()

    @classmethod
    def of(cls, head: Floats, steps: Matrix, resolution: Floats) -> Self:
        """From a state with no rows of R, and the steps, of which those that are zero are dropped."""
        summary = cls(np.concatenate([head, steps[steps.any(axis=1)]], axis=None)[None], resolution)
        summary.states[0, len(head) + CHAIN] = len(steps)
        return summary

    @property
    def _head(self) -> Floats:
        return self.states[0, : triangle_start(self.width)]

    def copy(self) -> Self:
        return type(self)(self.states.copy(), self.resolution, self.weighted_by)

    def absorb(self, other: Self) -> Self:
        head, step = self._head.copy(), np.empty(self.width)
        join_steps(head, other._head.copy(), step)
        head[LOG_PRECISION] += other.log_precision
        steps = np.vstack([self.factor(), step, other.factor()])
        merged = self.of(head, steps, np.maximum(self.resolution, other.resolution))
        if not np.isfinite(merged.squares()).all():
            raise ValueError(OVERFLOW)
        return merged

    def take(self, columns: list[int]) -> Self:
        fields, rest = self._head[:MEAN], self._head[LOG_PRECISION:]
        states = np.concatenate(
            [fields, self.mean_pair()[:, columns], rest, self.factor()[:, columns]], axis=None
        )
        states[WIDTH] = len(columns)
        return type(self)(states[None], self.resolution[columns], self.weighted_by)

    def squared(self) -> Triangle:
        require_room(self.width)
        return super().take(list(range(self.width)))


def has_few_rows(source: Source) -> bool:
    width = width_of(source)
    return source.rows is not None and is_wide(source.rows, width) and width <= _MOST_COLUMNS


def summarise_steps(source: Source) -> Steps:
    steps = source.reduce(_chunk_steps, Steps.absorb)
    steps.weighted_by = weights_of(source)
    return steps


@keeping_digits
def _chunk_steps(chunk: Chunk) -> Steps:
    head, steps = np.zeros(triangle_start(chunk.width)), np.empty((chunk.rows, chunk.width))
    head[WIDTH] = chunk.width
    if not (
        list_steps(head, chunk.layout(), steps) and np.isfinite(np.einsum("ij,ij->j", steps, steps)).all()
    ):
        chunk.refuse()
    head[LOG_PRECISION] = log_precision_of(chunk, head[None])
    return Steps.of(head, steps, resolution_of(chunk))
