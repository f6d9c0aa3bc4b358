"""What is known about an input's columns, and labelling results to match."""

import functools
import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from chanford.sources.columns.grid import Grid

Name = Hashable


class _MissingName(float):
    """NaN as the name of a column, as `get_dummies` gives. Unlike other NaNs, it equals itself."""

    def __new__(cls, *_: Any) -> "_MissingName":
        return super().__new__(cls, "nan")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, float) and math.isnan(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return 0


def as_name(name: Any) -> Name:
    """A column's name, in a form that can be looked up."""
    if type(name) is tuple:
        return tuple(map(as_name, name))
    is_missing = math.isnan(name) if isinstance(name, float) else type(name).__name__ == "NAType"
    return _MissingName() if is_missing else name


def as_names(names: Iterable[Any]) -> tuple[Name, ...]:
    names = tuple(names)
    return names if set(map(type, names)) <= {str, int} else tuple(map(as_name, names))


class Schema(NamedTuple):
    shape: tuple[int, ...]  # of one row: () for 1-D input, (d,) for a table, more for images
    names: tuple[Name, ...] | None = None
    pandas: bool = False  # whether results carry pandas labels
    chosen: bool = False  # whether `columns=` picked these, so that later input may hold others too
    positions: tuple[int, ...] = ()  # where it picked them, if they have no names to be found by
    among: int = 0  # the width of that table. Later tables of the same width use the same positions.
    grid: Grid | None = None  # if results carry xarray labels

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
                raise ValueError(difference(self.names, other.names))
            position = {name: j for j, name in enumerate(other.names)}
            return [position[name] for name in self.names]
        if self.shape != other.shape and not self.width == other.width == 1:
            if len(self.shape) > 1 or len(other.shape) > 1:
                raise ValueError(f"expected rows of shape {self.shape}, but got shape {other.shape}")
            hint = "" if other.shape else ". 1-D data is one column: for one row, pass x[None, :]"
            raise ValueError(f"expected {self.width} columns, but got {other.width}{hint}")
        return None

    def vector(self, values: NDArray[Any]) -> Any:
        """One value for each column, in the form of a row of the input."""
        if not self.shape:
            return values.item()
        if self.grid:
            return self.grid.label(values.reshape(self.shape))
        if self.pandas:
            import pandas

            return pandas.Series(values, index=self._labels(), copy=False)
        return values.reshape(self.shape)

    def matrix(self, values: NDArray[Any], columns: "Schema | None" = None) -> Any:
        """A matrix with these columns as its rows, and `columns` (by default, these too) as its columns."""
        columns = columns or self
        if self.grid and columns.grid:
            return (self.grid + columns.grid).label(values)
        if not (self.pandas or columns.pandas):
            return values
        import pandas

        down = self._labels()
        across = down.view() if columns is self else columns._labels()
        return pandas.DataFrame(values, index=down, columns=across, copy=False)

    def stack(self, values: NDArray[Any], dim: str, labels: Any = None) -> Any:
        """Several rows, (k, columns), in the shape of the input's. With a grid they lie along `dim`."""
        values = values.reshape(len(values), *self.shape)
        return (Grid.line(dim, labels) + self.grid).label(values) if self.grid else values

    def _labels(self) -> Any:
        if self.names and set(map(type, self.names)) == {str}:
            return _text_index(self.names).view()
        import pandas

        return pandas.Index(list(self.names or range(self.width)))


@functools.lru_cache(16)  # making an index of text takes longer than a small statistic
def _text_index(names: tuple[Name, ...]) -> Any:
    import pandas

    return pandas.Index(list(names))


def difference(expected: Sequence[Name], found: Sequence[Name]) -> str:
    """The message for two sets of columns that should have been the same."""
    known, present = set(expected), set(found)
    missing, extra = [n for n in expected if n not in present], [n for n in found if n not in known]
    sides = [
        f"{word} {listing(names)}" for word, names in (("missing", missing), ("unexpected", extra)) if names
    ]
    return f"the columns differ: {'; '.join(sides)}"


def listing(names: Sequence[Name], most: int = 12) -> str:
    shown = ", ".join(map(repr, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
