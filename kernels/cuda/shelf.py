"""Room on a device where batches of floats wait, checked, until they are enough to be worth summarising."""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.blocks.layout import BFLOAT16
from chanford.kernels.cuda.layout import NO_WEIGHTS, Layout, describe
from chanford.kernels.cuda.runtime import BATCH, NO_CELLS, THREADS, Working, ceiling, cupy, kernel

LARGEST = 2.0**256  # no sum of squares of smaller values can overflow

# For each dtype, the bits of the least magnitude that a shelf refuses: infinity, or else LARGEST.
REFUSED: dict[np.dtype[Any], int] = {
    BFLOAT16: 0x7F80,
    np.dtype("f2"): 0x7C00,
    np.dtype("f4"): 0x7F800000,
    np.dtype("f8"): int(np.float64(LARGEST).view(np.int64)),
}


class Batch(NamedTuple):
    """Rows on a device, each of them contiguous."""

    device: int
    dtype: np.dtype[Any]
    width: int
    rows: int
    address: int
    stride: int  # in bytes

    @property
    def size(self) -> int:
        return self.rows * self.width * self.dtype.itemsize


class Shelf:
    """Rows are only ever added, so accumulators that share some first rows can share a shelf."""

    def __init__(self, like: Batch, size: int) -> None:
        self.device, self.dtype, self.width = self._kind = like[:3]
        self.stride = like.width * like.dtype.itemsize
        self._capacity, self._rows = size // self.stride, 0
        self._lock = threading.Lock()
        with Working(self.device, intake=True):  # memory freed on the other stream may still be in use there
            self._bytes = cupy.empty((self._capacity, self.stride), np.uint8)
            flag = cupy.cuda.alloc_pinned_memory(4)  # the device writes to it directly
        self._refused, self._flag = np.frombuffer(flag, np.int32, 1), flag.ptr

    def takes(self, batch: Batch, row: int) -> bool:
        """Whether the batch would fit from this row on."""
        return row == self._rows and row + batch.rows <= self._capacity and batch[:3] == self._kind

    def put(self, batch: Batch, row: int) -> bool:
        """Copy the batch. False if a value is NaN or too large, or if another thread has taken the place."""
        word = math.gcd(16, batch.address, batch.stride, self.stride)
        length, place = self.stride // word, self._bytes.data.ptr + row * self.stride
        count, limits = batch.rows * length, _limits(self.dtype)
        with self._lock, Working(self.device, intake=True) as stream:
            if row != self._rows:
                return False
            self._refused[0] = 0
            arguments = batch.address, count, length, batch.stride // word, place, *limits, self._flag
            try:
                _shelve(self.device, word)((ceiling(count, BATCH * THREADS),), *arguments)
            finally:
                stream.synchronize()
            if self._refused[0]:
                return False
            self._rows = row + batch.rows
            return True

    def layout(self, rows: int) -> Layout:
        strides = self.stride, self.dtype.itemsize
        columns = describe(self._bytes.data.ptr, (rows, self.width), strides, self.dtype)
        return Layout(np.concatenate((NO_WEIGHTS, NO_WEIGHTS, columns)), rows, omit=False)

    def to_host(self, rows: int) -> NDArray[Any]:
        with Working(self.device):
            return self._bytes[:rows].get().view(self.dtype)


@functools.cache
def _shelve(device: int, word: int) -> Callable[..., None]:
    return kernel(device, "shelf.cu", "shelve_rows", (*NO_CELLS, ("WORD_BYTES", word)))


@functools.cache
def _limits(dtype: np.dtype[Any]) -> tuple[np.uint64, np.uint64]:
    """The `signs` and the `gap` of shelf.cu."""
    bits = 8 * dtype.itemsize
    sign, each = 1 << (bits - 1), sum(1 << start for start in range(0, 64, bits))
    return np.uint64(sign * each), np.uint64((sign - REFUSED[dtype]) * each)
