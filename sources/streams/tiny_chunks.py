"""Joining the chunks of an iterator that are too small to be worth a task each."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from chanford.sources.tables.other_arrays import is_tensor, to_host

_TINY, _JOINED = 1 << 15, 1 << 18  # values in an array that is not worth a task, and in several of them

Item = tuple[Any, ...]  # X alone, or X and y


def join_tiny(chunks: Iterable[Any], unpack: Callable[[Any], Item]) -> Iterator[tuple[int, Item]]:
    """Numbered items, with each run of small, like arrays copied into one."""
    run, first = list[_Pile](), 0
    for number, chunk in enumerate(chunks):
        if len(run) == 1 and run[0].take(chunk):  # most are bare arrays, and unpacking costs more than this
            continue
        tiny = _as_tiny_arrays(item := unpack(chunk))
        if tiny and len(tiny) == len(run) and all(map(_Pile.take, run, tiny)):
            continue
        if run:
            yield first, _joined(run)
        run, first = list(map(_Pile, tiny)), number
        if not tiny:
            yield number, item
    if run:
        yield first, _joined(run)


class _Pile:
    """Like arrays, end to end. Each is copied at once, since the iterator may refill its buffer."""

    def __init__(self, first: Any) -> None:
        self._shape, self._dtype, self._room = first.shape, first.dtype, _JOINED * first.itemsize
        self._bytes = bytearray(first.tobytes())  # appending to it costs less than NumPy's assignment
        self.rows = len(first)

    def take(self, array: Any) -> bool:
        """Add the array, if it is tiny and like the others, and there is room."""
        if type(array) is not np.ndarray or array.dtype != self._dtype or len(self._bytes) >= self._room:
            return False
        if (shape := array.shape) != self._shape and not (_is_tiny(array) and shape[1:] == self._shape[1:]):
            return False
        self._bytes += array.tobytes()
        self.rows += shape[0]
        return True

    def first_rows(self, rows: int) -> Any:
        return np.ndarray((rows, *self._shape[1:]), self._dtype, self._bytes)


def _joined(run: list[_Pile]) -> Item:
    rows = run[-1].rows  # X may have taken one more array, whose y then did not fit
    return tuple(pile.first_rows(rows) for pile in run)


def _is_tiny(array: Any) -> bool:
    return type(array) is np.ndarray and array.size <= _TINY and array.ndim > 0 and not array.dtype.hasobject


def _as_tiny_arrays(item: Item) -> Item:
    """The item as NumPy arrays, or nothing unless they are all tiny and equally long."""
    arrays = []
    for array in item:
        if type(array) is not np.ndarray and is_tensor(array) and array.numel() <= _TINY:
            array = to_host(array)
        if not _is_tiny(array) or len(array) != len(item[0]):
            return ()
        arrays.append(array)
    return tuple(arrays)
