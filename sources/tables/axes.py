"""An array whose rows run over several axes, such as every pixel of every image."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.sources.columns.schema import Schema
from chanford.sources.tables.arrays import ArrayTable


class AxesTable(ArrayTable):
    """The first `depth` axes of `array` hold the rows. Those of a chunk are copied only if no view can."""

    def __init__(self, array: NDArray[Any], depth: int) -> None:
        super().__init__(array[(0,) * (depth - 1)], Schema(array.shape[depth:]))
        self._whole, self._depth, self.rows = array, depth, math.prod(array.shape[:depth])
        self.copies = True

    def storage(self) -> list[NDArray[Any]]:
        return [self._whole]

    def _stored(self, start: int, stop: int) -> NDArray[Any]:
        parts, shape = list(_boxes(self._whole, self._depth, start, stop)), self.array.shape[1:]
        if len(parts) == 1 and parts[0].ndim == self.array.ndim:
            return parts[0]
        rows = np.empty_like(
            self.array, shape=(stop - start, *shape)
        )  # in the same order, so copies are runs
        if np.ma.isMaskedArray(rows):
            rows.mask = np.zeros(rows.shape, bool)
        done = 0
        for part in parts:
            count = math.prod(part.shape[: part.ndim - len(shape)])
            rows[done : (done := done + count)].reshape(part.shape)[...] = part
        return rows


def _boxes(array: NDArray[Any], depth: int, start: int, stop: int) -> Iterator[NDArray[Any]]:
    """Views that hold these rows: the end of one slice, some whole ones, and the start of another."""
    size = math.prod(array.shape[1:depth])
    first, last = -(-start // size), stop // size
    if depth > 1 and first > last:
        yield from _boxes(array[last], depth - 1, start % size, stop % size)
        return
    if start % size:
        yield from _boxes(array[first - 1], depth - 1, start % size, size)
    if first < last:
        yield array[first:last]
    if stop % size:
        yield from _boxes(array[last], depth - 1, 0, stop % size)


def rows_over(array: NDArray[Any], depth: int) -> Any:
    """An array whose first `depth` axes hold the rows, as a view with one such axis, or else as a table."""
    shape = math.prod(array.shape[:depth]), *array.shape[depth:]
    axes = [
        (size, stride) for size, stride in zip(array.shape[:depth], array.strides, strict=False) if size > 1
    ]
    is_even = all(outer == size * inner for (_, outer), (size, inner) in itertools.pairwise(axes))
    if is_even or not array.size or array.dtype.kind not in "fiubV":
        return array.reshape(shape)
    return AxesTable(array, depth)
