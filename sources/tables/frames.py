"""Tables of named columns, each of its own type, whichever library stores them."""

import bisect
import copy
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from chanford.sources.columns.labels import BadRow, Categorical, as_categorical, checked_keys
from chanford.sources.columns.schema import Name, Schema, listing
from chanford.sources.system.messages import option
from chanford.sources.tables.table import CATEGORIES, NUMBERS, Table


class Store:
    """The values of one column, or of several that lie together. This class stands for unread ones."""

    copies = False
    breaks: Sequence[int] = ()
    length: int | None = None  # of each list, in a column of lists

    def __init__(self, holds: str = NUMBERS) -> None:
        self.holds = holds

    def numbers(self, start: int, stop: int) -> NDArray[Any]:
        """These rows, 2-D, with NaN for nulls."""
        assert start == stop, "this column was not decoded"
        return np.empty((0, self.length or 1))

    def categorical(self, start: int, stop: int, column: int) -> Categorical:
        return as_categorical(self.numbers(start, stop)[:, column])

    def storage(self) -> list[NDArray[Any]]:
        return []

    def labels(self, start: int, stop: int, column: int) -> NDArray[Any]:
        return self.categorical(start, stop, column).values()

    def keys(self, start: int, stop: int, column: int) -> NDArray[Any]:
        return self.categorical(start, stop, column).keys()

    def times(self, start: int, stop: int, column: int) -> NDArray[Any]:
        return self.labels(start, stop, column)


class ArrayStore(Store):
    """Numbers that NumPy can view as they are."""

    holds = NUMBERS

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array

    def numbers(self, start: int, stop: int) -> NDArray[Any]:
        return self.array[start:stop]

    def storage(self) -> list[NDArray[Any]]:
        return [self.array]

    def labels(self, start: int, stop: int, column: int) -> NDArray[Any]:
        return self.numbers(start, stop)[:, column]

    def keys(self, start: int, stop: int, column: int) -> NDArray[Any]:
        return checked_keys(self.labels(start, stop, column))


class PiecedStore(ArrayStore):
    """Numbers in several arrays, end to end. Only rows that span two of them are copied."""

    def __init__(self, arrays: list[NDArray[Any]]) -> None:
        self._arrays, self._starts = arrays, [0, *itertools.accumulate(map(len, arrays[:-1]))]
        self.breaks = self._starts[1:]

    def storage(self) -> list[NDArray[Any]]:
        return self._arrays

    def numbers(self, start: int, stop: int) -> NDArray[Any]:
        first = bisect.bisect_right(self._starts, start) - 1
        places = range(first, max(bisect.bisect_left(self._starts, stop), first + 1))
        parts = [
            self._arrays[k][max(start - self._starts[k], 0) : stop - self._starts[k], None] for k in places
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def store_of(arrays: list[NDArray[Any]]) -> Store:
    """A column from its 1-D pieces."""
    return ArrayStore(arrays[0][:, None]) if len(arrays) == 1 else PiecedStore(arrays)


def has_few_pieces(rows: int, pieces: int) -> bool:
    """Whether viewing each piece of a column from Python costs less than having its library join them."""
    return 1 <= pieces <= 1 + rows // 8192


Place = tuple[Store, int]  # a column: its store, and its position there


class FrameTable(Table):
    """A column of lists, named x, counts as the columns x[0], x[1] and so on."""

    def __init__(
        self, names: Sequence[Name] | None, places: list[Place], rows: int, pandas: bool = False
    ) -> None:
        if any(store.length for store, _ in places):
            names, places = self._spread_lists(names, places)
        self.schema = Schema((len(places),), None if names is None else tuple(names), pandas)
        self.places, self.rows = places, rows
        self._runs: list[tuple[Store, slice]] = []

    @classmethod
    def of_series(cls, name: Name, store: Store, rows: int, pandas: bool = False) -> Self:
        table = cls(None if name in (None, "") else [name], [(store, 0)], rows, pandas)
        if not store.length:
            table.schema = table.schema._replace(shape=())
        return table

    def _spread_lists(
        self, names: Sequence[Name] | None, places: list[Place]
    ) -> tuple[list[Name] | None, list[Place]]:
        all_names, all_places, lists = list[Name](), list[Place](), dict[Name, range]()
        for name, (store, column) in zip(names or range(len(places)), places, strict=True):
            if store.length:
                lists[name] = range(len(all_places), len(all_places) + store.length)
            all_names += [f"{name}[{k}]" for k in range(store.length)] if store.length else [name]
            all_places += [(store, k) for k in range(store.length)] if store.length else [(store, column)]
        self.lists = lists
        return None if names is None else all_names, all_places

    def refilled(self, stores: Mapping[Store, Store], rows: int) -> Self:
        """The same columns with other rows, whose stores take the place of these."""
        table = copy.copy(self)
        table.places, table.rows = [(stores.get(store, store), k) for store, k in self.places], rows
        table.spare = {name: stores.get(store, store) for name, store in self.spare.items()}
        return table

    def including(self, names: Collection[Name]) -> Table:
        found = {name: store for name, store in self.spare.items() if name in names}
        return self.extended(found) if found else self

    def extended(self, stores: Mapping[Name, Store]) -> Self:
        """The table with further columns, which are then not spare."""
        table, names = copy.copy(self), (*(self.schema.names or ()), *stores)
        table.places = [*self.places, *((store, 0) for store in stores.values())]
        table.schema = self.schema._replace(shape=(len(names),), names=names)
        table.spare = {name: store for name, store in self.spare.items() if name not in stores}
        return table

    def storage(self) -> list[NDArray[Any]]:
        return [array for store in dict(self.places) for array in store.storage()]

    def select(self, columns: Sequence[int]) -> Table:
        part = self._with_columns(columns)
        part.places = [self.places[j] for j in columns]
        return part

    def as_numbers(self, argument: str) -> Table:
        runs: list[list[Any]] = []
        for store, column in self.places:
            if runs and runs[-1][0] is store and runs[-1][2] == column:
                runs[-1][2] += 1
            elif store.holds == NUMBERS:
                runs.append([store, column, column + 1])
            else:
                raise TypeError(self._complaint(argument))
        table = copy.copy(self)
        table._runs = [(store, slice(start, stop)) for store, start, stop in runs]
        table.copies = any(store.copies for store, _, _ in runs)
        table.breaks = sorted({row for store, _, _ in runs for row in store.breaks})
        return table

    def _complaint(self, argument: str) -> str:
        odd = [j for j in range(len(self.places)) if self.holds(j) != NUMBERS]
        column = (
            f"its column {self.schema.name_of(odd[0])} " if self.schema.names or self.schema.shape else ""
        )
        message = f"{argument} must hold real numbers, but {column}holds " + self.holds(odd[0])
        if others := [(self.schema.names or range(len(self.places)))[j] for j in odd[1:]]:
            message += f". Not numbers either: {listing(others)}"
        if argument == "the data" and self.schema.shape:
            message += ". Choose the numeric columns with " + option("columns")
            if self.holds(odd[0]).startswith(("text", CATEGORIES)):
                message += "; a regression can also make dummies, with " + option("categorical")
        return message

    def read(self, start: int, stop: int) -> list[NDArray[Any]]:
        start, stop, arrays = self.first + start, self.first + stop, []
        for store, run in self._runs:
            try:
                arrays.append(store.numbers(start, stop)[:, run])
            except BadRow as bad:
                bad.found += f" in column {self.schema.name_of(sum(array.shape[1] for array in arrays))}"
                raise
        return arrays

    def labels(self, start: int, stop: int) -> NDArray[Any]:
        store, column = self.places[0]
        return store.labels(self.first + start, self.first + stop, column)

    def categorical(self, start: int, stop: int) -> Categorical:
        store, column = self.places[0]
        return store.categorical(self.first + start, self.first + stop, column)

    def keys(self, start: int, stop: int) -> NDArray[Any]:
        store, column = self.places[0]
        return store.keys(self.first + start, self.first + stop, column)

    def times(self, start: int, stop: int) -> NDArray[Any]:
        store, column = self.places[0]
        return store.times(self.first + start, self.first + stop, column)

    def holds(self, column: int) -> str:
        return self.places[column][0].holds


def uneven_list(row: int, length: int, expected: int) -> BadRow:
    return BadRow(row, f"a list of length {length}", f"The lists before it have length {expected}")
