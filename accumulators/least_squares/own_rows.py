"""The summary of targets whose gaps differ."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.core.keyed import new_states
from chanford.accumulators.core.summary import OVERFLOW
from chanford.accumulators.least_squares.many_targets import TASK_TARGETS, shared_trapezoid
from chanford.accumulators.least_squares.solution import fit_settings
from chanford.accumulators.least_squares.trapezoid import Trapezoid
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.kernels.jit import Integers, Matrix
from chanford.kernels.least_squares.many_fits import fit_stack, result_rows
from chanford.kernels.least_squares.targets import add_each_target
from chanford.kernels.states.triangle import merge_triangles, new_triangles, take_columns, triangle_size
from chanford.kernels.states.views import States
from chanford.sources import Chunk
from chanford.sources.chunks.long_numbers import less, origin_of
from chanford.sources.system.threads import share


class OwnRows(NamedTuple):
    """Targets that each use the rows that they have. Those with no gap of their own share a trapezoid."""

    shared: Trapezoid
    gappy: Integers  # the other targets, in order
    states: Matrix  # and the triangle of the predictors and each

    @classmethod
    def of_chunk(cls, chunk: Chunk) -> "OwnRows":
        (shared, gappy), p = shared_trapezoid(chunk), chunk.schema.width
        if len(gappy) and not chunk.omit:
            chunk.refuse()
        origin = origin_of(chunk) if len(gappy) else None
        moved, states = (
            chunk if origin is None else less(chunk, origin),
            new_states(len(gappy), triangle_size(p + 1)),
        )
        layout = moved.layout()

        def add(first: int) -> None:
            own = slice(first, first + TASK_TARGETS)
            if not add_each_target(States.reset(states[own], p + 1), layout, p + gappy[own]):
                chunk.refuse()

        chunk.share(add, range(0, len(gappy), TASK_TARGETS))
        if origin is not None:
            States(states).translate(np.c_[np.tile(origin[:p], (len(gappy), 1)), origin[p + gappy]])
        return cls(shared, gappy, states)

    def absorb(self, other: "OwnRows") -> "OwnRows":
        gappy = np.union1d(self.gappy, other.gappy)
        if not merge_triangles(states := self.triangles(gappy), other.triangles(gappy)):
            raise ValueError(OVERFLOW)
        return OwnRows(self.shared.absorb(other.shared), gappy, states)

    def triangles(self, targets: Integers) -> Matrix:
        """A new stack with the triangle of the predictors and each of these targets."""
        states, has_own = self.shared.triangles(targets), np.isin(targets, self.gappy)
        states[has_own] = self.states[self.gappy.searchsorted(targets[has_own])]
        return states

    def triangle(self, target: int) -> Triangle:
        p = self.shared.predictors
        resolution = self.shared.resolution[[*range(p), p + target]]
        return Triangle(self.triangles(np.array([target])), resolution, self.shared.weighted_by)

    def solved(
        self, intercept: bool, ridge: float, threads: int | None, exchanged: bool = False
    ) -> tuple[Matrix, NDArray[np.float64]]:
        """The table of `many_fits` with a column for each target, and each one's means as pairs.

        If `exchanged`, each target is a last predictor, and the last predictor is the target.
        """
        p, resolution = self.shared.predictors, self.shared.resolution
        targets, step = len(resolution) - p, max(1, (1 << 17) // triangle_size(p + 1))
        changes = np.flatnonzero(np.diff(resolution[p:])) + 1 if exchanged else ()
        cuts = sorted({*range(0, targets, step), *changes, targets})
        table, means = np.empty((targets, result_rows(p + intercept, ridge))), np.empty((targets, 2, p + 1))

        def solve(bounds: tuple[int, int]) -> None:
            states, own, last = (
                self.triangles(np.arange(*bounds)),
                slice(*bounds),
                p + bounds[0] if exchanged else p - 1,
            )
            if exchanged:
                take_columns(
                    states, np.array([*range(p - 1), p, p - 1]), states := new_triangles(len(states), p + 1)
                )
            fit_stack(
                states, fit_settings(p, intercept, ridge, resolution[[*range(p - 1), last][:p]]), table[own]
            )
            means[own] = States(states).mean_pairs()

        share(solve, list(itertools.pairwise(cuts)), threads)
        return table.T, means
