"""Covariance and correlation in which each pair of columns uses every row that has both."""

from typing import NamedTuple

import numpy as np

from chanford.accumulators.base import NO_ROWS
from chanford.accumulators.moments import Moments
from chanford.kernels import pairs, scatter
from chanford.kernels.blocks import block_rows
from chanford.kernels.chan import COUNT, DIVISOR, WEIGHT
from chanford.kernels.jit import Floats, Matrix
from chanford.sources import Chunk, Source, require_memory

_STRIP = 48  # columns on each side of a patch of pairs
_WIDE = 4 * _STRIP  # beyond this many columns, threads share the pairs and not the rows


class Pairs(NamedTuple):
    states: Matrix  # of two columns each, for the upper triangle row by row
    width: int

    def covariance(self, ddof: float, min_periods: float) -> Matrix:
        divisors = (1 - ddof) * self.states[:, WEIGHT] + ddof * self.states[:, DIVISOR]
        return self._matrix(self.states[:, pairs.XY] / np.where(divisors > 0, divisors, np.nan), min_periods)

    def correlation(self, min_periods: float) -> Matrix:
        x, y = (np.sqrt(np.where(s > 0, s, np.nan)) for s in self.states[:, [pairs.XX, pairs.YY]].T)
        matrix = self._matrix(np.clip(self.states[:, pairs.XY] / (x * y), -1, 1), min_periods)
        np.fill_diagonal(matrix, np.sign(matrix.diagonal()))
        return matrix

    def _matrix(self, entries: Floats, min_periods: float) -> Matrix:
        matrix, upper = np.empty((self.width, self.width)), np.tri(self.width, dtype=bool).T
        matrix[upper] = matrix.T[upper] = np.where(self.states[:, COUNT] < min_periods, np.nan, entries)
        return matrix


def summarise_pairs(source: Source, width: int) -> Pairs:
    """The pairs among the `width` columns of X and y. The source must omit NaN."""
    size = 2 * scatter.entry_count(width, 0) * scatter.new_stack(1, 2).nbytes
    require_memory(
        size,
        f"the pairwise covariance of {width:,} columns",
        "Rows are observations: should it be transposed?",
    )
    moments, rows = source.reduce(_chunk_pairs, _merge, 16384, "columns" if width > _WIDE else "rows")
    if not rows:
        raise ValueError(NO_ROWS)
    return Pairs(moments.states, width)


def _merge(first: tuple[Moments, int], second: tuple[Moments, int]) -> tuple[Moments, int]:
    return first[0].absorb(second[0]), first[1] + second[1]


def _chunk_pairs(chunk: Chunk) -> tuple[Moments, int]:
    width, layout = chunk.width, chunk.layout()
    states, rows = scatter.new_stack(scatter.entry_count(width, 0), 2), block_rows(3 * width, chunk.rows)
    patches = [
        (top, min(top + _STRIP, width), left, min(left + _STRIP, width))
        for top in range(0, width, _STRIP)
        for left in range(top, width, _STRIP)
    ]
    chunk.share(lambda patch: pairs.add_pairs(states, layout, rows, patch), patches)
    if not scatter.is_finite(states):
        chunk.refuse()
    return Moments(states), chunk.rows
