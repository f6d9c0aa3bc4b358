"""Iterators and re-iterables of chunks, or of (X, y) chunks."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.sources.streams.stream import Needs, Pieces, Stream
from chanford.sources.streams.tiny_chunks import Item, join_tiny
from chanford.sources.tables.other_arrays import is_tensor
from chanford.sources.tables.table import Table


class IteratorStream(Stream):
    """The first chunk is read on first use, for its columns, and then serves in the first pass."""

    may_change = True

    def __init__(
        self,
        start: Callable[[], Iterable[Any]],
        open_piece: Callable[[Any, str], Table],
        argument: str,
        repeatable: bool = True,
        borrowed: bool = True,
    ) -> None:
        self._start, self._open, self._argument = start, open_piece, argument
        self.repeatable, self.borrowed = repeatable, borrowed
        self.wants_y = False  # otherwise the y of a pair is ignored
        self._begun: Iterator[Any] | None = None
        self._sample: Table | None = None

    @property
    def sample(self) -> Table:  # type: ignore[override]
        if self._sample is None:
            items = iter(self._start())
            for first in items:
                self._sample = self._table(self._unpack(first), 0)
                if self._sample.rows:
                    self._begun = itertools.chain([first], items)
                    break
            else:
                self._begun = iter(())
        if self._sample is None:
            raise ValueError(f"{self._argument} gave no chunks: it is empty, or an iterator that is used up")
        return self._sample

    def pieces(self, needs: Needs, threads: int | None) -> Pieces:
        items, self._begun = self._begun, None
        if items is None and not self.repeatable:
            raise ValueError(second_pass(self._argument))
        for number, item in join_tiny(self._start() if items is None else items, self._unpack):
            yield self._table(item, number)

    def _unpack(self, item: Any) -> Item:
        if not isinstance(item, (tuple, list)):
            return (item,)
        if is_x_and_y(item):
            return tuple(item) if self.wants_y else (item[0],)
        if isinstance(item, tuple) and item and np.isscalar(item[0]):  # as a chunk it would be one variable
            raise TypeError(
                f"{self._argument} must yield chunks of rows, but gave the single row {item!r:.40}"
            )
        return (item,)

    def _table(self, item: Item, number: int) -> Table:
        table = self._open(item[0], f"chunk {number} of {self._argument}")
        table.origin = f"chunk {number} of {self._argument}"
        if len(item) == 2:
            table.own_y = self._open(item[1], f"the y of chunk {number}")
            if table.own_y.rows != table.rows:
                raise ValueError(
                    f"in chunk {number}, y has length {table.own_y.rows}, but X has {table.rows} rows"
                )
        return table


class ChunkList(IteratorStream):
    def __init__(self, chunks: Sequence[Any], open_piece: Callable[[Any, str], Table], argument: str) -> None:
        super().__init__(functools.partial(iter, chunks), open_piece, argument, borrowed=False)
        self._chunks = chunks

    def storage(self) -> list[NDArray[Any]]:
        arrays = (
            array for chunk in self._chunks for array in (chunk if isinstance(chunk, tuple) else [chunk])
        )
        return [array for array in arrays if isinstance(array, np.ndarray)]


def is_x_and_y(item: tuple[Any, ...] | list[Any]) -> bool:
    """Whether this is (X, y), or the [X] or [X, y] of a DataLoader, rather than one or two rows."""
    if not 1 <= len(item) <= 2:
        return False
    first = item[0]
    if hasattr(first, "shape"):
        return len(first.shape) > 1 or (
            len(first.shape) == 1 and (isinstance(item, tuple) or is_tensor(first))
        )
    return isinstance(item, tuple) and isinstance(first, list)


def second_pass(argument: str) -> str:
    return (
        f"this needs more than one pass over {argument}, but an iterator can be read only once. "
        "Pass a list of chunks, or a function that returns a new iterator."
    )
