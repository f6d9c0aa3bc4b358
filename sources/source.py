"""A source: the aligned arguments of a call, and the passes that algorithms make over them."""

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from chanford.sources.aligned import LEAST_ROWS, Aligned
from chanford.sources.atomic import Path
from chanford.sources.chunk import Chunk
from chanford.sources.labels import BadRow
from chanford.sources.output import OUT_ADVICE, protect_inputs
from chanford.sources.roles import Roles
from chanford.sources.schema import Name, Schema

Result = TypeVar("Result")
Part = NDArray[np.float64]
Parts = Generator[Part, None, None]


class Source(ABC):
    """X with its y and weights. Chunk boundaries depend on the data alone, never on `threads`.

    A chunk may have any number of rows, even none, and its arrays are valid only during the call that
    receives it. Functions given to a pass should be picklable: module-level, or partials of those.
    """

    repeatable = True  # False for an iterator, which allows one pass
    paths: Sequence[str] = ()  # the files that it reads
    lazy = False  # whether per-row results are Dask collections

    def __init__(
        self, first: Aligned, roles: Roles, rows: int | None, threads: int | None, progress: bool | None
    ) -> None:
        self.schema: Schema = first.data.schema
        self.targets: Schema | None = first.y.schema if first.y else None
        self.rows = rows  # None until a pass has counted them, if they cannot be known unread
        self.threads, self.progress = threads, progress
        self._first, self._roles, self._began = first, roles, time.monotonic()

    @property
    def omit(self) -> bool:
        return self._roles.omit

    @property
    def references(self) -> dict[str, Any]:
        """Those of y, fweights, aweights and keys that were given as column names, with the names."""
        return dict(self._roles.references)

    @property
    def factor_names(self) -> tuple[Name, ...]:
        """The columns of X that arrive as `Chunk.factors`, and so are not in `schema`."""
        return tuple(self._first.factors or ())

    @property
    def column_order(self) -> tuple[Name, ...]:
        """All the columns of X, factors included: their names, or else their positions in the input."""
        return self._first.order or self.schema.names or tuple(range(self.schema.width))

    @property
    def has_fweights(self) -> bool:
        return self._first.fweights is not None

    @property
    def has_aweights(self) -> bool:
        return self._first.aweights is not None

    @property
    def index(self) -> Any:
        """The pandas index of all the rows, or None."""
        return None

    def first_keys(self, rows: int) -> NDArray[Any]:
        """The keys of up to so many rows, to plan a pass by: none if they are not at hand, or not sound."""
        keys = self._first.keys
        with contextlib.suppress(BadRow, TypeError):
            return keys.keys(0, min(rows, keys.rows)) if keys else np.empty(0)
        return np.empty(0)

    @abstractmethod
    def reduce(
        self,
        summarise: Callable[[Chunk], Result],
        merge: Callable[[Result, Result], Result],
        least_rows: int = LEAST_ROWS,
        split: Literal["rows", "columns"] = "rows",
        numbered: bool = False,
    ) -> Result:
        """Summarise every chunk, and merge the summaries in row order. There is always a chunk.

        `merge` may overwrite its first argument. Where it is costly, ask for chunks of `least_rows`;
        that is granted if it takes no memory. With `split="columns"`, for summaries too large to have
        one on each thread, chunks run one at a time and `summarise` divides its own work through
        `Chunk.share`. A summary that depends on `Chunk.offset` must say so by `numbered`.
        """

    @abstractmethod
    def map(
        self,
        function: Callable[[Chunk, Any], object],
        shape: tuple[int, ...] = (),
        out: Any = None,
        lazy: bool = True,
    ) -> Any:
        """A result of `shape` for every row: `function(chunk, part)` fills a contiguous float64 part.

        For Dask input it is a Dask array, unless `out` is given or `lazy` is False.
        """

    @abstractmethod
    def scan(self, step: Callable[[Result, Chunk], Result], carry: Result) -> Result:
        """`carry = step(carry, chunk)` for each chunk in turn. `Chunk.share` has the threads."""

    @abstractmethod
    def scan_into(
        self,
        step: Callable[[Result, Chunk, Any], Result],
        carry: Result,
        shape: tuple[int, ...],
        out: Any = None,
        every: int = 1,
        advice: str = OUT_ADVICE,
        lazy: bool = True,
    ) -> Any:
        """Like `scan`, but returns a result of `shape` for each row whose number is a multiple of `every`.

        `step(carry, chunk, part)` fills those of its chunk, or none if `part` is empty. `advice` ends the
        error for a result too large.
        """

    def write(self, function: Callable[[Chunk, Any], object], names: Sequence[Name], path: Path) -> None:
        """Like `map`, with a column for each name, into a .parquet, .csv or .npy file, atomically."""
        from chanford.sources.writers import write_columns

        protect_inputs(path, self.paths)
        with contextlib.closing(self._parts(function, (len(names),))) as parts:
            write_columns(path, names, parts)

    def label_rows(
        self, values: Any, columns: list[Name] | None = None, name: Name = None, every: int = 1
    ) -> Any:
        """The result of `map` or `scan_into`, with the input's index if that was pandas."""
        index = self.index
        return values if index is None else with_index(values, index[::every], columns, name)

    @abstractmethod
    def _parts(self, function: Callable[[Chunk, Any], object], shape: tuple[int, ...]) -> Parts:
        """The result of `map`, a few rows at a time."""


def with_index(values: Part, index: Any, columns: list[Name] | None, name: Name) -> Any:
    import pandas

    if values.ndim == 1:
        return pandas.Series(values, index=index, name=name, copy=False)
    return pandas.DataFrame(values, index=index, columns=columns, copy=False) if values.ndim == 2 else values
