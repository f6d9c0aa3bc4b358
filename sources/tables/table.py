"""A table: rows of one argument of a call, such as X, y or the weights, that can be read in any order."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

from numpy.typing import NDArray

from chanford.sources.columns.labels import Categorical, as_categorical, checked_keys
from chanford.sources.columns.schema import Name, Schema

# What a column holds. Any other phrase, such as "dates", serves only in messages.
NUMBERS, CATEGORIES = "numbers", "categories"


class Table(ABC):
    schema: Schema
    rows: int
    first = 0  # where these rows begin in the storage, which `between` shares
    copies = False  # whether `read` allocates, which calls for smaller chunks
    on_device = False  # whether the storage is on a GPU, so that `read` copies from there
    sparse: Any = None  # the storage, if it is `SparseRows`
    breaks: Sequence[int] = ()  # rows of the storage before which it is not contiguous
    lists: Mapping[Name, range] = MappingProxyType({})  # the columns that each list column became
    index: Any = None  # the labels of the rows, from pandas or xarray
    spare: Mapping[Name, Any] = MappingProxyType({})  # columns that count only if they are asked for by name
    skipped_row: str | None = None  # where a file has an empty row that may have been meant as one of these
    own_y: "Table | None" = None  # the y of an (X, y) pair
    origin: str | None = None  # the file, or the place in an iterator
    decoded_bytes = 0  # the memory that it holds, if it was decoded from a file
    locate: Callable[[int], str] | None = None  # where a row of the storage is in its file

    @abstractmethod
    def select(self, columns: Sequence[int]) -> "Table":
        """The columns at these positions."""

    @abstractmethod
    def as_numbers(self, argument: str) -> "Table":
        """The table, ready to `read`, or an error that names the columns which are not numbers."""

    @abstractmethod
    def read(self, start: int, stop: int) -> list[NDArray[Any]]:
        """Rows `start` to `stop` as 2-D arrays side by side, in dtypes that the loaders know."""

    @abstractmethod
    def labels(self, start: int, stop: int) -> NDArray[Any]:
        """Those rows of the only column, of whatever type."""

    def categorical(self, start: int, stop: int) -> Categorical:
        return as_categorical(self.labels(start, stop))

    def keys(self, start: int, stop: int) -> NDArray[Any]:
        return checked_keys(self.labels(start, stop))

    def times(self, start: int, stop: int) -> NDArray[Any]:
        """`labels`, with dates in NumPy's dtype and in UTC if that is quicker."""
        return self.labels(start, stop)

    def holds(self, column: int) -> str:
        return NUMBERS

    @property
    def pandas_index(self) -> Any:
        return self.index if self.schema.pandas else None

    def including(self, names: Collection[Name]) -> "Table":
        """The table with those of its spare columns that have these names."""
        return self

    def storage(self) -> list[NDArray[Any]]:
        """The arrays that its rows are views of."""
        return []

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))  # several times as fast as the default
        vars(twin).update(vars(self))
        return twin

    def between(self, start: int, stop: int) -> Self:
        """Some of the rows, without copying them."""
        if stop - start == self.rows:
            return self
        part = copy.copy(self)
        part.first, part.rows = self.first + start, stop - start
        part.index = None if self.index is None else self.index[start:stop]
        part.own_y = self.own_y and self.own_y.between(start, stop)
        return part

    def _with_columns(self, columns: Sequence[int]) -> Self:
        """A copy with the schema of these columns."""
        part, names = copy.copy(self), self.schema.names
        names = None if names is None else tuple([names[j] for j in columns])
        part.schema, part.lists = Schema((len(columns),), names, self.schema.pandas), {}
        return part
