"""A table: one argument of a call, such as X, y or the weights, whatever its type."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from chanford.sources.schema import Schema


class Table(ABC):
    schema: Schema
    rows: int
    copies = False  # whether `read` allocates, which calls for smaller chunks
    index: Any = None  # the pandas index

    @abstractmethod
    def read(self, start: int, stop: int) -> list[NDArray[Any]]:
        """Rows `start` to `stop` as 2-D arrays side by side, in dtypes that the loaders know."""

    @abstractmethod
    def select(self, columns: Sequence[int]) -> "Table":
        """The columns at these positions."""
