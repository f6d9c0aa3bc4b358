"""A source: the aligned arguments of a call, and the passes that algorithms make over them."""

import contextlib
import copy
import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from chanford.sources.arguments.aligned import LEAST_ROWS, Aligned
from chanford.sources.arguments.options import Options
from chanford.sources.arguments.picking import Picker
from chanford.sources.chunks.chunk import Chunk, reading_as, reads_sparse
from chanford.sources.chunks.fingerprints import History
from chanford.sources.columns.grid import Grid
from chanford.sources.columns.labels import BadRow
from chanford.sources.columns.pandas_results import with_index
from chanford.sources.columns.schema import Name, Schema
from chanford.sources.output.destination import OUT_ADVICE, Inputs, Output, protect_inputs
from chanford.sources.system.atomic_write import Path

Part = NDArray[np.float64]
Parts = Generator[Part, None, None]
Transform = Callable[[Chunk], Iterator[Chunk]]  # a chunk as one or more others, which have its rows in order


class Reduction(NamedTuple):
    """The arguments of `Source.reduce`."""

    summarise: Callable[[Chunk], Any]
    merge: Callable[[Any, Any], Any]
    least_rows: int = LEAST_ROWS
    split: Literal["rows", "columns"] = "rows"
    numbered: bool = False
    ordered: bool = False


class Scanning(NamedTuple):
    """The arguments of `Source.scan`."""

    step: Callable[..., Any]
    carry: Any
    shape: tuple[int, ...]
    every: int
    advice: str
    least_rows: int


# From a reduction to another, and a function that turns the other's result into its own.
Wrapper = Callable[[Reduction], tuple[Reduction, Callable[[Any], Any]]]


class Source(ABC):
    """X with its y and weights. Chunk boundaries depend on the data alone, never on `threads`.

    A chunk may have any number of rows, even none, and its arrays are valid only during the call that
    receives it. Functions given to a pass should be picklable: module-level, or partials of those.
    """

    repeatable = True  # False for an iterator, which allows one pass
    in_memory = False
    is_iterated = False  # whether the data is chunks that the caller's code yields
    may_change = False  # whether code that is not ours makes the rows anew for each pass

    row_schema: Schema | None = None  # the shape and labels of the rows, if they came from `axis=` or `dim=`
    _transforms: tuple[Transform, ...] = ()
    _ordered = False  # whether a transform goes by the numbers of the rows
    _wrappers: tuple[Wrapper, ...] = ()

    def __init__(self, first: Aligned, picker: Picker, rows: int | None, options: Options) -> None:
        self.schema: Schema = first.data.schema
        self.targets: Schema | None = first.y.schema if first.y else None
        self.categorical_names: tuple[Name, ...] = tuple(
            first.categoricals or ()
        )  # those of X that `schema` lacks
        self.roles: Collection[str] = tuple(first.roles)  # those in use, but for y
        self.references = picker.references  # the roles that were given as the names of columns
        self.omit, self.options, self.history = picker.omit, options, History(rows)
        self._first, self._began = first, time.monotonic()

    @property
    def rows(self) -> int | None:
        """None until a pass has counted them, if they cannot be known unread."""
        return self.history.rows

    @property
    def column_order(self) -> tuple[Name, ...]:
        """All the columns of X, categoricals included: their names, or else their positions in the input."""
        return self._first.order or self.schema.names or tuple(range(self.schema.width))

    @property
    def width(self) -> int:
        """The number of columns of X and y."""
        return self.schema.width + (self.targets.width if self.targets else 0)

    @property
    def is_weighted(self) -> bool:
        return "fweights" in self.roles or "aweights" in self.roles

    @property
    def index(self) -> Any:
        """The pandas index of all the rows, or None."""
        return None

    def schema_of(self, role: str) -> Schema:
        return self._first.roles[role].schema

    def first_labels(self, role: str, rows: int) -> NDArray[Any]:
        """The labels of up to so many rows, to plan a pass by: none if they are not at hand, or not sound."""
        keys = self._first.roles.get(role)
        with contextlib.suppress(BadRow, TypeError):
            return keys.keys(0, min(rows, keys.rows)) if keys else np.empty(0)
        return np.empty(0)

    def batch(self, most_rows: int) -> Chunk | None:
        """All the rows as one chunk, if there are no more than this and they are dense and in memory."""
        return None

    def transformed(self, transform: Transform, schema: Schema | None = None, ordered: bool = False) -> Self:
        """This source with each chunk transformed. If X gets a new `schema`, that has no categoricals."""
        source = copy.copy(self)
        source._transforms, source._ordered = (*self._transforms, transform), self._ordered or ordered
        if schema is not None:
            source.schema, source.categorical_names = schema, ()
        return source

    def observed[Result](
        self,
        summarise: Callable[[Chunk], Result],
        merge: Callable[[Result, Result], Result],
        report: Callable[[Result], object],
    ) -> Self:
        """This source with a second reduction beside each `reduce`, whose result goes to `report`."""
        return self.wrapped(functools.partial(_beside, Reduction(summarise, merge), report))

    def wrapped(self, wrapper: Wrapper) -> Self:
        """This source with each `reduce` passed through `wrapper`, and then through any earlier ones."""
        source = copy.copy(self)
        source._wrappers = (wrapper, *self._wrappers)
        return source

    def watch(self, surely: bool = True) -> None:
        """Have every pass from now on refuse other rows than the first one's, or an order that matters.

        That brings rows on a GPU to the host, so there it is done only if a second pass will `surely` come.
        """
        if self.may_change and self.repeatable and (surely or not self._first.data.on_device):
            self.history.watching = True

    def pin(self) -> None:
        """`watch`, from the rows as they are now, for passes that come after the caller's code has run."""
        self.history.outwait_files()
        if self.repeatable and (self.may_change or self.in_memory):
            self.history.watching = True
            self.reduce(nothing, nothing)

    def follow(self, earlier: "Source") -> None:
        """Have passes agree with those over a source that was opened on the same arguments."""
        self.history = earlier.history

    def frozen(self) -> Self:
        """The same rows in an order that no longer changes, at the cost of a copy."""
        return self

    def reduce[Result](
        self,
        summarise: Callable[[Chunk], Result],
        merge: Callable[[Result, Result], Result],
        least_rows: int = LEAST_ROWS,
        split: Literal["rows", "columns"] = "rows",
        numbered: bool = False,
        ordered: bool = False,
    ) -> Result:
        """Summarise every chunk, and merge the summaries in row order. There is always a chunk.

        `merge` may overwrite its first argument. Where it is costly, ask for chunks of `least_rows`;
        that is granted if it takes no memory. With `split="columns"`, for summaries too large to have
        one on each thread, chunks run one at a time and `summarise` divides its own work through
        `Chunk.share`. A summary that depends on the order of the rows must say so by `ordered`, and one
        that depends on `Chunk.offset` by `numbered`.
        """
        reduction = Reduction(
            summarise, merge, least_rows, split, numbered, ordered or numbered or self._ordered
        )
        return (
            self._reduce_within(self._wrappers, reduction)
            if self._wrappers or self._transforms
            else self._reduce(reduction)
        )

    def _reduce_within(self, wrappers: Sequence[Wrapper], reduction: Reduction) -> Any:
        if wrappers:
            inner, finish = wrappers[0](reduction)
            return finish(self._reduce_within(wrappers[1:], inner))
        summarise = reduction.summarise
        for transform in reversed(self._transforms):
            summarise = functools.partial(_reduce_pieces, transform, summarise, reduction.merge)
        return self._reduce(reduction._replace(summarise=summarise))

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
        return self._map(self._on_pieces(function), shape, out, lazy)

    def scan[Result](
        self,
        step: Callable[[Result, Chunk, Any], Result],
        carry: Result,
        shape: tuple[int, ...],
        out: Any = None,
        every: int = 1,
        advice: str = OUT_ADVICE,
        least_rows: int = LEAST_ROWS,
    ) -> Any:
        """A result of `shape` for each row whose number is a multiple of `every`, from chunks in turn.

        `carry = step(carry, chunk, part)` fills those of its chunk, or none if `part` is empty.
        `Chunk.share` has the threads. `advice` ends the error for a result too large.
        """
        for transform in reversed(self._transforms):
            step = functools.partial(_scan_pieces, transform, step, every)
        return self._scan(Scanning(step, carry, shape, every, advice, least_rows), out)

    def write(self, function: Callable[[Chunk, Any], object], names: Sequence[Name], path: Path) -> None:
        """Like `map`, with any kept columns and one for each name, into a .parquet, .csv or .npy file."""
        from chanford.sources.output.writers import write_columns

        protect_inputs(path, self._inputs().paths)
        function, shape = self._on_pieces(function), (len(names),)
        kept = list(self._first.kept or ())
        parts = (
            self._each(functools.partial(_with_kept, function, shape), shape)
            if kept
            else self._parts(function, shape)
        )
        with contextlib.closing(parts):
            write_columns(path, names, parts, kept)

    def label_rows(self, values: Any, columns: list[Name] | None = None, name: Name = None) -> Any:
        """The result of `map`, with the input's index if that was pandas."""
        index = self.index
        return values if index is None else with_index(values, index, columns, name)

    def shape_rows(self, values: Any, columns: list[Name], dim: str) -> Any:
        """`label_rows`, with the observations back on their own axes. `dim` is for the results' axis."""
        if not (rows := self.row_schema):
            return self.label_rows(values, columns)
        values = values.reshape(*rows.shape, len(columns))
        return (rows.grid + Grid.line(dim, columns)).label(values) if rows.grid else values

    def _on_pieces(self, function: Callable[[Chunk, Any], object]) -> Callable[[Chunk, Any], object]:
        for transform in reversed(self._transforms):
            function = functools.partial(_map_pieces, transform, function)
        return function

    def _output(self, out: Any, shape: tuple[int, ...], every: int = 1, advice: str = OUT_ADVICE) -> Output:
        return Output(out, self.rows, shape, every, advice, None if out is None else self._inputs())

    @abstractmethod
    def _inputs(self) -> Inputs:
        """The files and the memory that passes read."""

    @abstractmethod
    def _reduce(self, reduction: Reduction) -> Any: ...

    @abstractmethod
    def _map(
        self, function: Callable[[Chunk, Any], object], shape: tuple[int, ...], out: Any, lazy: bool
    ) -> Any: ...

    @abstractmethod
    def _scan(self, scanning: Scanning, out: Any) -> Any: ...

    @abstractmethod
    def _parts(self, function: Callable[[Chunk, Any], object], shape: tuple[int, ...]) -> Parts:
        """The result of `map`, a few rows at a time."""

    @abstractmethod
    def _each(self, task: Callable[[Chunk], Any], shape: tuple[int, ...]) -> Generator[Any, None, None]:
        """The task's result for each chunk in turn, which has about this `shape` for each row."""


def _with_kept(function: Callable[[Chunk, Any], object], shape: tuple[int, ...], chunk: Chunk) -> Any:
    function(chunk, part := np.empty((chunk.rows, *shape)))
    return part, [values.copy() for values in chunk.kept.values()]


@reads_sparse
def nothing(*_: Any) -> None:
    pass


def _beside(other: Reduction, report: Callable[[Any], object], own: Reduction) -> tuple[Reduction, Any]:
    def finish(results: tuple[Any, Any]) -> Any:
        report(results[1])
        return results[0]

    summarise = reading_as(
        functools.partial(_both, own.summarise, other.summarise), own.summarise, other.summarise
    )
    return own._replace(
        summarise=summarise, merge=functools.partial(_merge_both, own.merge, other.merge)
    ), finish


def _both(first: Callable[[Chunk], Any], second: Callable[[Chunk], Any], chunk: Chunk) -> Any:
    return first(chunk), second(chunk)


def _merge_both(first: Callable[..., Any], second: Callable[..., Any], ours: Any, theirs: Any) -> Any:
    return first(ours[0], theirs[0]), second(ours[1], theirs[1])


def _reduce_pieces(transform: Transform, summarise: Any, merge: Any, chunk: Chunk) -> Any:
    return functools.reduce(merge, map(summarise, transform(chunk)))


def _map_pieces(transform: Transform, function: Any, chunk: Chunk, out: Part) -> None:
    for piece in transform(chunk):
        function(piece, out[piece.offset - chunk.offset :][: piece.rows])


def _scan_pieces(transform: Transform, step: Any, every: int, carry: Any, chunk: Chunk, out: Part) -> Any:
    first = -(-chunk.offset // every)
    for piece in transform(chunk):
        start, stop = (-(-row // every) - first for row in (piece.offset, piece.offset + piece.rows))
        carry = step(carry, piece, out[start:stop])
    return carry
