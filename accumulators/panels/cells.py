"""The combinations of levels that occur, with their weights."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.panels.tally import Tally
from chanford.kernels.grouped.keys import sort_slots
from chanford.kernels.jit import Floats
from chanford.kernels.panels import cells as kernels
from chanford.kernels.panels.cells import Flags
from chanford.sources import Chunk
from chanford.sources.chunks.long_numbers import row_weights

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

    def in_order(self, levels: int) -> "Cells":
        """Sorted by the first effect, which has so many levels, as the kernels need them."""
        codes, weights, counts = Cells._make(np.require(each, None, ["C", "W"]) for each in self)
        if not kernels.is_sorted(codes):
            order, bounds = np.empty(len(codes), np.int64), np.zeros(levels + 1, np.int64)
            sort_slots(codes[:, 0].astype(np.int64), bounds, order)
            codes, weights = codes.take(order, axis=0), weights.take(order)
            counts = counts if self.counts is self.weights else counts.take(order)
        return Cells(codes, weights, weights if self.counts is self.weights else counts)

    def by_level(self, values: Floats, effects: int, kept: Flags) -> Floats:
        """For each level of the effects, the sum of a value of the cells whose levels are all `kept`."""
        kernels.sum_by_level(self.codes, effects, kept, values, sums := np.zeros(len(kept)))
        return sums

    def counts_without_singletons(self, effects: int, kept: Flags) -> Floats:
        """The rows of each level, once those that are alone in a level have gone in turn."""
        while (alone := (counts := self.by_level(self.counts, effects, kept)) == 1).any():
            kept = kept & ~alone
        return counts

    def is_nested(self, effect: int, cluster: int, effects: int, kept: Flags) -> bool:
        """Whether each `kept` level in one column goes with a single level in another."""
        owners = np.full(len(kept), -1, np.int32)
        return effect == cluster or kernels.is_nested(self.codes, effects, kept, effect, cluster, owners)


class GatheredCells:
    """Cells that come in parts. Those wait until they are many, and are then tallied in mixed radix."""

    def __init__(self, part: Cells, sizes: Sequence[int]) -> None:
        self._waiting, self._sizes = [part], np.array(sizes, np.int64)
        self._width = 1 if part.counts is part.weights else 2
        self._tally: Tally | None = None

    def absorb(self, other: "GatheredCells") -> "GatheredCells":
        self._waiting += other._waiting
        if other._tally:
            self._tally = self._tally.absorb(other._tally) if self._tally else other._tally
        is_many = self._tally or sum(len(part.codes) for part in self._waiting) > _LOOSE_ROWS
        if is_many and math.prod(self._sizes.tolist()) < 2**63:
            self._join()
        return self

    def cells(self) -> Cells:
        """It uses up the parts."""
        if not self._tally:
            return Cells.joined(self._waiting).in_order(int(self._sizes[0]))
        numbers, totals = self._tally.content()
        totals, self._tally = np.require(totals, None, ["C", "W"]), None
        codes = np.empty((np.count_nonzero(totals[:, 0]), len(self._sizes)), np.int32)
        numbers = np.empty(0, np.int64) if numbers is None else np.require(numbers, None, "W")
        kernels.list_cells(numbers, self._sizes, totals, codes)
        weights = np.ascontiguousarray(totals[: len(codes), 0])
        weights = weights.copy() if 2 * len(codes) < len(totals) else weights  # which frees the table
        return Cells(codes, weights, weights if self._width == 1 else totals[: len(codes), 1].copy())

    def _join(self) -> None:
        added = Tally(math.prod(self._sizes.tolist()), self._width)
        for codes, *totals in self._waiting:
            numbers, start = np.zeros(len(codes), np.int64), 0
            for column, size in zip(codes.T, self._sizes.tolist(), strict=True):
                numbers *= size
                numbers += column - start
                start += size
            added.add(numbers, np.column_stack(totals[: self._width]))
        self._waiting = []
        self._tally = (self._tally or Tally(math.prod(self._sizes.tolist()), self._width)).absorb(added)
