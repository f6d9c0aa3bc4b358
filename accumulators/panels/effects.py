"""Absorbing fixed effects: a source whose columns are what the effects leave of them.

One pass finds the levels, and one sums each column by level. Later passes subtract the effects as they read.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.arithmetic.dense import with_gaps_marked
from chanford.accumulators.covariance.moments import Moments, relative_noise
from chanford.accumulators.covariance.passes import column_moments, reduce_columns
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.accumulators.panels.cells import Cells, GatheredCells
from chanford.accumulators.panels.coding import Coding
from chanford.accumulators.panels.links import EffectLeverages, Links
from chanford.accumulators.panels.tally import Tally
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.panels.effects import add_level_sums, subtract_effects
from chanford.sources import Chunk, Source
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.long_numbers import about, resolution_of

_CHUNK_ROWS = 1 << 18  # each chunk may hold every level, and its sums have to be merged
_EXPLAINED = 1e-9  # of a column's spread: what the effects leave below this is rounding


class Effects(NamedTuple):
    """For each column of X and y, its mean and its value at each level."""

    coding: Coding
    moments: Moments  # of each column
    values: Matrix  # (levels, columns)
    cells: Cells

    @classmethod
    def of(cls, coded: Source, coding: Coding, moments: Moments | None = None) -> "Effects":
        """Those of a coded source. The `moments` of much the same rows spare a pass."""
        moments = moments or reduce_columns(coded, _row_moments, Moments.absorb).require_rows()
        found = coded.reduce(
            functools.partial(_Sums.of_chunk, coding, _origin(moments)), _Sums.absorb, _CHUNK_ROWS
        )
        cells, sums = found.cells.cells(), np.vstack([tally.table() for tally in found.tallies])
        del found
        links = Links(cells, coding.sizes, coded.options.threads)
        return cls(coding, moments, links.solve(sums, moments.squares()), cells)

    def counted(self, kept: NDArray[np.bool_]) -> tuple[list[int], int]:
        """The `kept` levels of each effect, and the parameters of those that are nested in a cluster."""
        coding, levels = (
            self.coding,
            [int(part.sum()) for part in np.split(kept, np.cumsum(self.coding.sizes[:-1]))],
        )
        return levels, sum(
            size - 1
            for k, size in enumerate(levels)
            if any(self.cells.is_nested(k, way, coding.effects, kept) for way in coding.ways)
        )

    @property
    def origin(self) -> Matrix:
        return _origin(self.moments)

    def leverages(self, threads: int | None) -> EffectLeverages:
        return Links(self.cells, self.coding.sizes, threads).leverages()

    def absorbed(
        self, source: Source, kept: NDArray[np.bool_] | None = None, leverages: EffectLeverages | None = None
    ) -> Source:
        """A coded source less the effects. Rows outside the `kept` levels get a weight of zero."""
        return source.transformed(
            functools.partial(_absorb, self.coding.effects, self.origin, self.values, kept, leverages)
        )

    def take(self, columns: list[int]) -> "Effects":
        (moments := self.moments.take(columns)).resolution = self.resolution[columns]
        return self._replace(moments=moments, values=self.values[:, columns].copy())

    def with_resolution(self, triangle: Triangle, predictors: int) -> Triangle:
        """The triangle of the absorbed columns, whose rounding is that of the columns as they came."""
        totals, within = np.sqrt(self.moments.squares()), np.sqrt(triangle.squares(centred=False))
        noise = np.maximum(_EXPLAINED, relative_noise(self.moments, self.resolution, False)) * totals
        if (explained := (within <= noise) & (np.arange(len(noise)) < predictors)).any():
            triangle = triangle.take(np.where(explained, -1, np.arange(len(noise))).tolist())
        return Triangle(
            triangle.states, 2 * noise / np.where(within > 0, within, np.inf), triangle.weighted_by
        )

    @property
    def resolution(self) -> Floats:
        assert self.moments.resolution is not None
        return self.moments.resolution


def _origin(moments: Moments) -> Matrix:
    return moments.mean_pairs()[:, :, 0].T.copy()


def _row_moments(chunk: Chunk) -> Moments:
    """Those of each column, in the rows that have them all."""
    (moments := column_moments(with_gaps_marked(chunk))).resolution = resolution_of(chunk)
    return moments


class _Sums(NamedTuple):
    cells: GatheredCells
    tallies: list[Tally]  # for each effect, its levels' sums

    @classmethod
    def of_chunk(cls, coding: Coding, origin: Matrix, chunk: Chunk) -> "_Sums":
        cells = GatheredCells(Cells.of_chunk(chunk), [each.size for each in coding.numberings])
        return cls(cells, level_sums(coding, origin, chunk))

    def absorb(self, other: "_Sums") -> "_Sums":
        return _Sums(self.cells.absorb(other.cells), list(map(Tally.absorb, self.tallies, other.tallies)))


def level_sums(coding: Coding, origin: Matrix, chunk: Chunk) -> list[Tally]:
    """For each effect, the weighted sums of the rows less the origin, by level."""
    (moved, origin), tallies, start = about(chunk, origin), [], 0
    for codes, size in zip(chunk.roles["levels"].T, coding.sizes, strict=False):
        slots = np.subtract(codes, start, dtype=np.int64)
        low, high = (int(slots.min()), int(slots.max())) if chunk.rows else (0, 0)
        if high - low < chunk.rows:
            keys, slots = np.arange(low, high + 1), slots - low if low else slots
        else:  # there is little to gain by joining the rows of a level
            keys, slots = slots, np.arange(chunk.rows)
        sums = np.zeros((len(keys), chunk.width))
        if not add_level_sums(moved.layout(), origin.copy(), slots, sums):
            chunk.refuse()
        tallies.append(Tally(size, chunk.width).add(keys, sums))
        start += size
    return tallies


def without_levels(kept: NDArray[np.bool_] | None, effects: int, chunk: Chunk) -> Chunk:
    """The chunk with a weight of zero for the rows that have a level which is not `kept`."""
    if kept is None:
        return chunk
    f = np.ones((chunk.rows, 1)) if chunk.fweights is None else as_floats(chunk.fweights)
    for codes in chunk.roles["levels"].T[:effects]:
        f = f * np.where(kept.take(codes[:, None]), 1.0, 0.0)
    return chunk.with_roles(fweights=f)


def _absorb(
    count: int,
    origin: Matrix,
    values: Matrix,
    kept: NDArray[np.bool_] | None,
    leverages: EffectLeverages | None,
    chunk: Chunk,
) -> Iterator[Chunk]:
    chunk, origin = about(without_levels(kept, count, chunk), origin)
    codes, within = chunk.roles["levels"], np.empty((chunk.width, chunk.rows))
    subtract_effects(chunk.layout(), origin.copy(), codes, count, np.require(values, None, "W"), within)
    chunk = dataclasses.replace(chunk, arrays=[within.T])
    yield (
        chunk.with_roles(leverage=leverages.of(chunk, np.ascontiguousarray(codes[:, :count])))
        if leverages
        else chunk
    )
