"""How CUDA kernels find a chunk's cells: an address, a stride and a type for each column."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.blocks.layout import BFLOAT16
from chanford.kernels.cuda.runtime import (
    BATCH,
    THREADS,
    DeviceArray,
    Limits,
    ceiling,
    cupy,
    kernel,
    limits_of,
    power_of_two,
)

ADDRESS, STRIDE, TYPE = range(3)
Columns = NDArray[np.int64]  # (columns, 3)

NO_WEIGHTS: Columns = np.zeros((1, 3), np.int64)
_KINDS = {"b": 0, "u": 0, "i": 4, "f": 8, BFLOAT16.kind: 12}  # as in cells.cu
_MOST_BATCHES = 64  # for one thread, whose sums over them are plain


def describe(address: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype[Any]) -> Columns:
    """The columns of an array of any dimension, with strides in bytes."""
    offsets = np.zeros(1, np.int64)
    for length, stride in zip(shape[1:], strides[1:], strict=True):
        offsets = (offsets[:, None] + np.arange(length) * stride).ravel()
    columns = np.empty((len(offsets), 3), np.int64)
    columns[:] = address, strides[0], _KINDS[dtype.kind] + dtype.itemsize.bit_length() - 1
    columns[:, ADDRESS] += offsets
    return columns


def from_row(columns: Columns, row: int) -> Columns:
    later = columns.copy()
    later[:, ADDRESS] += row * columns[:, STRIDE]
    return later


class Layout:
    """Some rows on the current device. `table` has the columns of fweights, of aweights, and of the data."""

    def __init__(self, table: Columns, rows: int, omit: bool) -> None:
        self.table, self.rows, self.omit, self.width = table, rows, omit, len(table) - 2
        self.device: int = cupy.cuda.runtime.getDevice()
        self.limits = cast(Limits, limits_of(self.device))
        self.columns: DeviceArray = cupy.asarray(table)
        weights = [code for address, _, code in table[:2].tolist() if address]
        self.weighs, self.has_aweights = bool(weights) or omit, bool(table[1, ADDRESS])
        self.macros = (
            ("TYPES", _bits(table[2:, TYPE].tolist())),
            ("WEIGHT_TYPES", _bits(weights)),
            ("OMIT", omit),
        )

    def kernel(self, file: str, name: str) -> Callable[..., None]:
        return kernel(self.device, file, name, self.macros)

    def pieces(self, size: int) -> Iterator[tuple[slice, "Layout"]]:
        for start in range(0, self.rows, size):
            rows = min(size, self.rows - start)
            yield slice(start, start + rows), Layout(from_row(self.table, start), rows, self.omit)

    @functools.cached_property
    def across(self) -> int:
        """How many columns a thread block should read side by side."""
        by_column = self.width > 1 and abs(self.table[2, STRIDE]) < abs(self.table[3, 0] - self.table[2, 0])
        return min(power_of_two(self.width), 4 if by_column else 32)

    def grid(self, width: int, across: int) -> tuple[int, int]:
        """The grid for a `Share` of cells.cu: enough thread blocks to fill a device, each with short sums."""
        strips, batches = ceiling(width, across), ceiling(self.rows, THREADS // across * BATCH)
        return strips, max(ceiling(batches, _MOST_BATCHES), min(batches, ceiling(4096, strips)))


def _bits(codes: list[int]) -> int:
    return sum(1 << code for code in set(codes))
