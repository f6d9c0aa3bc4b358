"""The combinations of levels that occur, with their weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.jit import Floats
from chanford.kernels.panels.effects import sum_by_level
from chanford.sources import Chunk
from chanford.sources.chunks.long_numbers import row_weights
from chanford.sources.columns.labels import number_keys

_LOOSE_ROWS = 1 << 22  # up to this many, rows may stand for cells: joining them would take longer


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

    def distinct(self) -> "Cells":
        """Each cell once."""
        numbers = np.zeros(len(self.codes), np.int64)
        for column in self.codes.T:
            low = int(column.min(initial=0))
            size = int(column.max(initial=0)) - low + 1
            if int(numbers.max(initial=0)) * size >= 2**62:
                numbers = number_keys(numbers)[1]
            numbers = numbers * size + (column - low)
        cells, slots = number_keys(numbers)
        codes, weights = (
            np.empty((len(cells), self.codes.shape[1]), np.int32),
            np.bincount(slots, self.weights),
        )
        codes[slots] = self.codes
        return Cells(
            codes, weights, weights if self.counts is self.weights else np.bincount(slots, self.counts)
        )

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


def more_cells(ours: list[Cells], theirs: list[Cells]) -> list[Cells]:
    """Parts wait until the later ones are as large as the first, so that the work is linear."""
    parts = ours + theirs
    waiting = sum(len(part.codes) for part in parts[1:])
    return [Cells.joined(parts).distinct()] if waiting > max(len(parts[0].codes), _LOOSE_ROWS) else parts
