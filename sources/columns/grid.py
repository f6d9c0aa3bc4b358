"""xarray's labels for the axes of a row."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class Grid:
    """Dimensions and their coordinates. Columns are matched by a schema's names, and not by these."""

    dims: tuple[Hashable, ...]
    coords: dict[Hashable, tuple[tuple[Hashable, ...], Any]] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, array: Any, dims: Sequence[Hashable]) -> "Grid":
        """Some of a DataArray's dimensions, with the coordinates that vary along no others."""
        coords = {
            name: each for name, each in array.coords.items() if each.dims and set(each.dims) <= set(dims)
        }
        return cls(tuple(dims), {name: (each.dims, each.to_numpy()) for name, each in coords.items()})

    @classmethod
    def line(cls, dim: Hashable, labels: Any = None) -> "Grid":
        return cls((dim,), {} if labels is None else {dim: ((dim,), labels)})

    def __add__(self, other: "Grid") -> "Grid":
        """These axes and then the other's, whose names get a suffix where they would clash."""
        taken = {*self.dims, *self.coords}

        def renamed(*names: Hashable) -> tuple[Hashable, ...]:
            return tuple(f"{name}_2" if name in taken else name for name in names)

        coords = {renamed(name)[0]: (renamed(*dims), values) for name, (dims, values) in other.coords.items()}
        return Grid(self.dims + renamed(*other.dims), self.coords | coords)

    def label(self, values: NDArray[Any]) -> Any:
        import xarray

        return xarray.DataArray(values, self.coords, self.dims)
