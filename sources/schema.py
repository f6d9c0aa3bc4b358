"""What is known about an input's columns, and labelling results to match."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

from numpy.typing import NDArray

Name = Hashable


class Schema(NamedTuple):
    shape: tuple[int, ...]  # of one row: () for 1-D input, (d,) for a table, more for images
    names: tuple[Name, ...] | None = None
    pandas: bool = False  # whether results carry pandas labels
    chosen: bool = False  # whether `columns=` picked these, so that later input may hold others too

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def name_of(self, column: int) -> str:
        """A column as an error message names it."""
        return str(column) if self.names is None else repr(self.names[column])

    def order_in(self, other: "Schema") -> list[int] | None:
        """Where each of these columns is in `other`, or None if that is where it is here."""
        if self.names is not None and other.names is not None and self.names != other.names:
            if set(self.names) != set(other.names):
                raise ValueError(f"the columns differ: {list(self.names)} and {list(other.names)}")
            position = {name: j for j, name in enumerate(other.names)}
            return [position[name] for name in self.names]
        if self.shape != other.shape and not self.width == other.width == 1:
            if len(self.shape) > 1 or len(other.shape) > 1:
                raise ValueError(f"expected rows of shape {self.shape}, but got shape {other.shape}")
            raise ValueError(f"expected {self.width} columns, but got {other.width}")
        return None

    def vector(self, values: NDArray[Any]) -> Any:
        """One value for each column, in the form of a row of the input."""
        if not self.shape:
            return values.item()
        if self.pandas:
            import pandas

            return pandas.Series(values, index=list(self.names or range(self.width)), copy=False)
        return values.reshape(self.shape)

    def matrix(self, values: NDArray[Any], columns: "Schema | None" = None) -> Any:
        """A matrix with these columns as its rows, and `columns` (by default, these too) as its columns."""
        columns = columns or self
        if not (self.pandas or columns.pandas):
            return values
        import pandas

        down, across = (list(each.names or range(each.width)) for each in (self, columns))
        return pandas.DataFrame(values, index=down, columns=across, copy=False)
