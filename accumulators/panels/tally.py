"""Sums for each of many numbers, in memory that follows how many of them occur."""

from typing import Self

import numpy as np

from chanford.accumulators.core.keyed import Keyed, add_at, new_states
from chanford.kernels.jit import Integers, Matrix
from chanford.sources.columns.labels import number_keys

_DENSE = 8  # once one number in so many occurs, a table takes little more room than a list that grows


class Tally:
    """A sorted list of the numbers below `size` that occur, which later becomes a table of them all."""

    def __init__(self, size: int, width: int) -> None:
        self._size, self._waiting = size, list[Keyed]()
        self._listed = Keyed(np.empty(0, np.int64), np.empty((0, width)))
        self._table: Matrix | None = None

    def add(self, numbers: Integers, values: Matrix) -> Self:
        """Add a row of values to the sums of each number. Those may repeat."""
        if self._table is not None:
            self._table = np.require(self._table, None, "W")  # what Dask's workers send is read-only
            add_at(self._table, np.require(numbers, np.int64, ["C", "W"]), values)
        elif len(numbers):
            self._waiting.append(Keyed(numbers, values))
        return self

    def absorb(self, other: "Tally") -> Self:
        if other._table is not None:
            self._table = self.table() + other._table
        for part in (other._listed, *other._waiting):
            self.add(*part)
        if _DENSE * sum(len(part.keys) for part in self._waiting) > len(self._listed.keys):
            self._join()
        return self

    def table(self) -> Matrix:
        """The sums of every number."""
        if self._table is None:
            parts, width = [self._listed, *self._waiting], self._listed.states.shape[1]
            self._table, self._waiting = new_states(self._size, width), []
            self._listed = Keyed(np.empty(0, np.int64), np.empty((0, width)))
            for part in parts:
                self.add(*part)
        return self._table

    def content(self) -> tuple[Integers | None, Matrix]:
        """The numbers in order and their sums, or None and the table."""
        self._join()
        return self._listed if self._table is None else (None, self._table)

    def _join(self) -> None:
        if not self._waiting:
            return
        if self._size <= sum(len(part.keys) for part in self._waiting):
            self.table()
            return
        numbers, values = (np.concatenate(each) for each in zip(*self._waiting, strict=True))
        (keys, sums), self._waiting = self._listed, []
        numbers, slots = number_keys(numbers)
        add_at(added := np.zeros((len(numbers), sums.shape[1])), slots, values)
        places = keys.searchsorted(numbers)
        is_new = keys.take(places, mode="clip") != numbers if len(keys) else places == 0
        add_at(sums := np.require(sums, None, "W"), places[~is_new], added[~is_new])
        places = places[is_new]
        self._listed = Keyed(
            np.insert(keys, places, numbers[is_new]), np.insert(sums, places, added[is_new], 0)
        )
        if self._size <= _DENSE * len(self._listed.keys):
            self.table()
