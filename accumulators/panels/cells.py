"""The combinations of levels that occur, with their weights."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.jit import Floats, Integers
from chanford.kernels.panels.effects import sum_by_level
from chanford.sources import Chunk
from chanford.sources.chunks.long_numbers import row_weights
from chanford.sources.columns.labels import number_keys

_PIECE = 1 << 18
_LOOSE_ROWS = 1 << 21  # up to this many, rows may stand for cells: joining them would take longer


class Cells(NamedTuple):
    codes: NDArray[np.int32]  # (cells, columns): the levels of the effects, and then those of any clusters
    weights: Floats
    counts: Floats  # the same array as `weights`, unless there are `aweights`

    @classmethod
    def of_chunk(cls, chunk: Chunk) -> "Cells":
        codes = chunk.roles["levels"]
        if chunk.is_plain:
            return cls(codes, ones := np.ones(chunk.rows), ones)
        weights = row_weights(chunk)
        counts = weights if chunk.aweights is None else row_weights(chunk.with_roles(aweights=None))
        return cls(codes, weights, counts).only(weights > 0)

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        if len(parts) == 1:
            return parts[0]
        codes, weights = (
            np.concatenate([part.codes for part in parts]),
            np.concatenate([part.weights for part in parts]),
        )
        is_alike = all(part.counts is part.weights for part in parts)
        return cls(codes, weights, weights if is_alike else np.concatenate([part.counts for part in parts]))

    def only(self, kept: NDArray[np.bool_]) -> "Cells":
        if kept.all():
            return self
        weights = self.weights[kept]
        return Cells(self.codes[kept], weights, weights if self.counts is self.weights else self.counts[kept])

    def by_level(self, values: Floats, effects: int, levels: int) -> Floats:
        """The sum of a value of each cell, for each level of the effects."""
        sum_by_level(self.codes, effects, values, sums := np.zeros(levels))
        return sums

    def without_singletons(self, effects: int, levels: int) -> tuple["Cells", NDArray[np.bool_]]:
        """The cells and the levels that stay, once rows that are alone in a level have gone in turn."""
        cells = self
        while (alone := (counts := cells.by_level(cells.counts, effects, levels)) == 1).any():
            cells = cells.only(~alone[cells.codes[:, :effects]].any(axis=1))
        return cells, counts > 0

    def is_nested(self, effect: int, cluster: int) -> bool:
        """Whether each level in one column goes with a single level in another."""
        for codes in (self.codes[:4096], self.codes) if effect != cluster else ():  # a few cells often tell
            owners = np.zeros(int(codes[:, effect].max()) + 1, np.int32)
            owners[codes[:, effect]] = codes[:, cluster]
            if (owners[codes[:, effect]] != codes[:, cluster]).any():
                return False
        return True


class GatheredCells:
    """Cells that come in parts. Those wait until they are many, and then join a sorted list."""

    def __init__(self, part: Cells, sizes: Sequence[int]) -> None:
        self._waiting, self._sizes = [part], tuple(sizes)
        self._starts = np.cumsum([0, *sizes[:-1]])
        self._numbers = np.empty(0, np.int64)  # of the cells, in mixed radix
        self._totals = [np.empty(0)] * (1 if part.counts is part.weights else 2)

    def absorb(self, other: "GatheredCells") -> "GatheredCells":
        self._waiting += other._waiting
        if len(other._numbers):
            self._add(other._numbers, other._totals)
        waiting = sum(len(part.codes) for part in self._waiting)
        if waiting > max(_LOOSE_ROWS, len(self._numbers) // 8) and math.prod(self._sizes) < 2**63:
            self._join()
        return self

    def cells(self) -> Cells:
        if not len(self._numbers):
            return Cells.joined(self._waiting)
        self._join()
        codes = np.empty((len(self._numbers), len(self._sizes)), np.int32)
        for first in range(0, len(codes), _PIECE):
            own = slice(first, first + _PIECE)
            codes[own] = np.transpose(np.unravel_index(self._numbers[own], self._sizes)) + self._starts
        return Cells(codes, self._totals[0], self._totals[-1])

    def _join(self) -> None:
        codes, weights, counts = Cells.joined(self._waiting)
        self._waiting = [Cells(codes[:0].copy(), empty := np.empty(0), empty)]
        numbers = np.zeros(len(codes), np.int64)
        for column, start, size in zip(codes.T, self._starts, self._sizes, strict=True):
            numbers *= size
            numbers += column - start
        numbers, slots = number_keys(numbers)
        self._add(numbers, [np.bincount(slots, each) for each in (weights, counts)[: len(self._totals)]])

    def _add(self, numbers: Integers, totals: list[Floats]) -> None:
        places = self._numbers.searchsorted(numbers)
        is_new = self._numbers.take(places, mode="clip") != numbers if len(self._numbers) else places == 0
        for k, added in enumerate(totals):
            self._totals[k][places[~is_new]] += added[~is_new]
            self._totals[k] = np.insert(self._totals[k], places[is_new], added[is_new])
        self._numbers = np.insert(self._numbers, places[is_new], numbers[is_new])
