"""A chunk: the rows that one task works on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.blocks.layout import BFLOAT16, PAIR, describe
from chanford.kernels.jit import Floats, Integers
from chanford.sources.chunks.roles import WEIGHTS
from chanford.sources.chunks.sparse_rows import SparseRows
from chanford.sources.columns.labels import Categorical
from chanford.sources.columns.schema import Name, Schema
from chanford.sources.system.messages import option
from chanford.sources.system.threads import share

OMIT_ADVICE = "Pass " + option("nan_policy", "omit") + " to leave out missing values"


@dataclass(slots=True)
class Chunk:
    """Consecutive rows of a source, as views of the input wherever it allows them."""

    arrays: list[NDArray[Any]]  # 2-D, side by side: the columns of X, then those of y. There is always one.
    schema: Schema
    targets: Schema | None = None
    # Each role but y that is in use: labels (rows,) with none missing, or numbers (rows, columns).
    roles: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    offset: int = 0  # the first row's number in the source
    omit: bool = False  # whether NaN drops a row, rather than being an error
    threads: int | None = 1  # for `share`; more than one only if chunks run one at a time
    categoricals: dict[Name, Categorical] = field(default_factory=dict)  # the categorical columns of X
    kept: Mapping[Name, NDArray[Any]] = field(default_factory=dict)  # columns of any type, by `keep=`
    declared_keys: NDArray[Any] | None = None  # the categories of `by`, if its dtype gives them an order
    locate: Callable[[int], str] | None = None  # where a row of the chunk is in its file
    has_gaps_in_roles: bool = False  # whether a row is omitted for want of a label or the like
    device: Any = None  # the rows on a GPU, for `reads_devices`. Then the arrays give only shapes and dtypes.

    @property
    def rows(self) -> int:
        return len(self.arrays[0])

    @property
    def width(self) -> int:
        """The number of columns, those of y included."""
        return self.schema.width + (self.targets.width if self.targets else 0)

    @property
    def is_sparse(self) -> bool:
        """Whether X is `SparseRows`, as it is only for `reads_sparse`."""
        return type(self.arrays[0]) is SparseRows

    @property
    def fweights(self) -> NDArray[Any] | None:
        return self.roles.get("fweights")

    @property
    def aweights(self) -> NDArray[Any] | None:
        return self.roles.get("aweights")

    @property
    def is_plain(self) -> bool:
        """Whether it is on the host, with no weights and nothing to omit."""
        return (
            not (self.omit or self.device) and "fweights" not in self.roles and "aweights" not in self.roles
        )

    def layout(self) -> Integers:
        """What kernels read the chunk through. It is valid for as long as the chunk lives."""
        return describe(self.arrays, self.roles.get("fweights"), self.roles.get("aweights"), self.omit)

    def share[Item](self, function: Callable[[Item], object], items: Sequence[Item]) -> None:
        """Call `function` on every item, using the threads that this chunk was given."""
        share(function, items, self.threads)

    def with_roles(self, **roles: NDArray[Any] | None) -> "Chunk":
        """The chunk with other values in these roles, or without those that are None."""
        changed = {**self.roles, **roles}
        return replace(self, roles={role: values for role, values in changed.items() if values is not None})

    def omitting(self, missing: NDArray[np.bool_]) -> "Chunk":
        """The chunk with NaN as the weight of these rows, so that kernels count them as omitted."""
        f = np.ones((self.rows, 1)) if self.fweights is None else as_floats(self.fweights)
        return self.with_roles(fweights=np.where(missing[:, None] & (f > 0) & (f < np.inf), np.nan, f))

    def refuse(self) -> NoReturn:
        """Raise the error that explains why a kernel's result was not finite."""
        self.check()
        raise self.overflow()

    def overflow(self) -> ValueError:
        return ValueError(
            f"overflow in rows {self.offset} to {self.offset + self.rows - 1}: the values are finite, but "
            "their weighted squares or differences exceed float64. Rescale the data or the weights."
        )

    def check(self) -> None:
        """Raise for the first bad weight or value, if there is one. Kernels notice them far faster."""
        step = max(1, (1 << 17) // (self.width or 1))
        for start in range(0, self.rows, step):
            rows = slice(start, start + step)
            f, a = (as_floats(w[rows]) if w is not None else 1.0 for w in (self.fweights, self.aweights))
            cells = np.hstack([as_floats(array[rows]) for array in self.arrays])
            cells = np.hstack([np.broadcast_to(w, (len(cells), 1)) for w in (f, a)] + [cells])
            bad = np.isinf(cells) if self.omit else ~np.isfinite(cells)
            bad &= (cells[:, :2] != 0).all(axis=1, keepdims=True)
            bad[:, :2] |= cells[:, :2] < 0
            if bad.any():
                row, column = divmod(int(bad.argmax()), cells.shape[1])
                raise ValueError(self._complaint(cells[row, column], start + row, column - 2))

    def _complaint(self, value: float, row: int, column: int) -> str:
        hint = ". " + OMIT_ADVICE if np.isnan(value) else ""
        found = (
            "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"a negative weight, {value},"
        )
        if column < 0:
            return f"{WEIGHTS[column]} has {found} at {self.place(row)}" + hint
        if self.targets and column >= self.schema.width:
            name = self.targets.name_of(column - self.schema.width)
            shown = name if self.targets.shape or self.targets.names else None
            return f"y has {found} at {self.place(row, shown)}" + hint
        return f"the data has {found} at {self.place(row, self.schema.name_of(column))}" + hint

    def place(self, row: int, column: str | None = None) -> str:
        """A row of the chunk as an error message names it."""
        place = f"row {self.offset + row}" + (f", column {column}" if column else "")
        return f"{place} ({self.locate(row)})" if self.locate else place


def as_floats(array: NDArray[Any]) -> Floats:
    """One of a chunk's arrays as float64, copied only if it is not."""
    if array.dtype == BFLOAT16:
        array = (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return array["rounded"] if array.dtype == PAIR else np.asarray(array, np.float64)


def reads_devices[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a function of a chunk as able to work on `Chunk.device`. Any other gets copies on the host."""
    vars(function)["reads_devices"] = True
    return reads_sparse(function)


def reads_sparse[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a function of a chunk as able to work on `SparseRows`. Any other gets them dense."""
    vars(function)["reads_sparse"] = True
    return function


def can_read_sparse(function: Callable[..., Any]) -> bool:
    return hasattr(function, "reads_sparse") or hasattr(getattr(function, "func", None), "reads_sparse")


def reading_as[Function: Callable[..., Any]](function: Function, *parts: Callable[..., Any]) -> Function:
    """Mark a function that hands its chunk to the `parts` as able to read what all of those can."""
    if all(map(can_read_devices, parts)):
        return reads_devices(function)
    return reads_sparse(function) if all(map(can_read_sparse, parts)) else function


def can_read_devices(function: Callable[..., Any]) -> bool:
    return hasattr(function, "reads_devices") or hasattr(getattr(function, "func", None), "reads_devices")
