"""The folds of a cross-validation with many targets."""

from typing import Self

import numpy as np

from chanford.accumulators.core.keyed import new_states, sort_rows
from chanford.accumulators.grouped.summaries import Groups
from chanford.accumulators.least_squares.many_targets import chunk_trapezoid
from chanford.accumulators.least_squares.trapezoid import Trapezoid
from chanford.kernels.jit import Integers, Matrix
from chanford.sources import Chunk
from chanford.sources.chunks.long_numbers import resolution_of
from chanford.sources.chunks.selection import select_rows


class TrapezoidGroups(Groups[Trapezoid]):
    """A trapezoid for each of a few keys."""

    __slots__ = ()

    @classmethod
    def of_chunk(cls, chunk: Chunk) -> Self:
        runs, blank = sort_rows(chunk.roles["by"]), chunk_trapezoid(select_rows(chunk, slice(0, 0)))
        states = new_states(len(runs.keys), blank.states.size)
        for state, rows in zip(states, np.split(runs.order, runs.bounds[1:-1]), strict=False):
            try:
                state[:] = chunk_trapezoid(select_rows(chunk, rows)).states[0]
            except ValueError:
                chunk.refuse()  # which knows the numbers of the rows
        blank.resolution = resolution_of(chunk)
        return cls(runs.keys, states, blank)

    @classmethod
    def _merge(cls, states: Matrix, slots: Integers, others: Matrix) -> None:
        for slot, other in zip(slots.tolist(), others, strict=True):
            ours, theirs = (Trapezoid(state[None], np.zeros(0)) for state in (states[slot], other))
            states[slot] = (ours.absorb(theirs) if ours.width else theirs).states[0]
