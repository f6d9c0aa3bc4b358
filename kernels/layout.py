"""Where a chunk's values lie in memory, and the loaders that copy them into a block.

A layout is an int64 array: a few fields, then one segment for each input array. A segment names a
loader, compiled for its dtype and order, so no other kernel is compiled more than once.
"""

import functools
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.ahead import NARROW, NEXT, enqueue, fetch_ahead
from chanford.kernels.jit import Integers, callback, inner
from chanford.kernels.simd.decode import read_interleaved, read_tile, read_value
from chanford.kernels.simd.memory import call_at
from chanford.kernels.simd.primitive import Pointer, floats, integers
from chanford.kernels.simd.target import LANES
from chanford.kernels.simd.tiles import store_tile, transpose

# The fields. Weights, where present, are the segments at FWEIGHTS and AWEIGHTS; else those are 0.
ROWS, COLUMNS, OMIT, FWEIGHTS, AWEIGHTS, SEGMENTS, _FIRST_SEGMENT = range(7)
# A segment. Strides are in bytes.
_LOADER, _ADDRESS, _ROW_STRIDE, _COLUMN_STRIDE, _START, _STOP, _SEGMENT_SIZE = range(7)

BFLOAT16 = np.dtype("V2")  # NumPy has no such dtype: view the bits as this one

_BY_COLUMN, _BY_ROW, _INTERLEAVED, _SCATTERED = range(4)


def describe(
    arrays: Sequence[NDArray[Any]],
    fweights: NDArray[Any] | None = None,
    aweights: NDArray[Any] | None = None,
    omit: bool = False,
) -> Integers:
    """The layout of 2-D `arrays` side by side, with (n, 1) weights. The caller keeps them alive."""
    fields, width = [len(arrays[0]), 0, omit, 0, 0, len(arrays)], 0
    for array in arrays:
        fields += _segment(array, width)
        width += array.shape[1]
    fields[COLUMNS] = width
    for slot, weights in ((FWEIGHTS, fweights), (AWEIGHTS, aweights)):
        if weights is not None:
            fields[slot] = len(fields)
            fields += _segment(weights, 0)
    return np.array(fields, np.int64)


def _segment(array: NDArray[Any], start: int) -> tuple[int, ...]:
    (row_stride, column_stride), columns, size = array.strides, array.shape[1], array.itemsize
    if row_stride == size:
        loader = _loader(array.dtype, _BY_COLUMN)
    elif column_stride == size and columns >= LANES:
        loader = _loader(array.dtype, _BY_ROW)
    elif column_stride == size and row_stride == columns * size:
        loader = _loader(array.dtype, _INTERLEAVED, columns)
    else:
        loader = _loader(array.dtype, _SCATTERED)
    return loader.address, array.ctypes.data, row_stride, column_stride, start, start + columns


@functools.cache
def _loader(element: np.dtype[Any], order: int, interleaved: int = 0) -> Any:
    dtype = element.str

    def load(
        source: int,
        row_stride: int,
        column_stride: int,
        rows: int,
        columns: int,
        block: Annotated[Pointer, floats],
        pitch: int,
        queue: Annotated[Pointer, integers],
    ) -> None:
        """block[j * pitch + i] = source[i, j]. Vectors never reach outside those values."""
        done, ahead, pace = 0, queue[NEXT], 2 if columns <= NARROW else 1
        if order == _BY_COLUMN:
            done = rows - rows % (4 * LANES)
            for j in range(columns):
                for i in range(0, done, 4 * LANES):
                    ahead = fetch_ahead(queue, ahead, pace)
                    tile = read_tile(
                        source + i * row_stride + j * column_stride, LANES * row_stride, dtype, 4
                    )
                    store_tile(block + (j * pitch + i), LANES, tile)
        elif order == _BY_ROW:
            done = rows - rows % LANES if columns >= LANES else 0
            for i in range(0, done, LANES):
                for start in range(0, columns, LANES):
                    j = min(start, columns - LANES)  # the last tile overlaps the one before
                    ahead = fetch_ahead(queue, ahead, 2 * pace)
                    tile = read_tile(source + i * row_stride + j * column_stride, row_stride, dtype, LANES)
                    store_tile(block + (j * pitch + i), pitch, transpose(tile))
        elif order == _INTERLEAVED:
            done = rows - rows % LANES if columns == interleaved else 0
            for i in range(0, done, LANES):
                ahead = fetch_ahead(queue, ahead, (interleaved + 1) // 2)
                store_tile(block + i, pitch, read_interleaved(source + i * row_stride, dtype, interleaved))
        queue[NEXT] = ahead
        for j in range(columns):
            for i in range(done, rows):
                block[j * pitch + i] = read_value(source + i * row_stride + j * column_stride, dtype)

    return callback(load, f"{element.name}{'' if element.isnative else '_swapped'}_{order}_{interleaved}")


@inner
def segment_of(layout: Pointer, column: int) -> Pointer:
    """The segment that holds `column`."""
    low, high = 0, layout[SEGMENTS] - 1
    while low < high:
        middle = (low + high) >> 1
        if layout[_FIRST_SEGMENT + middle * _SEGMENT_SIZE + _STOP] > column:
            high = middle
        else:
            low = middle + 1
    return layout + (_FIRST_SEGMENT + low * _SEGMENT_SIZE)


@inner
def load_columns(
    segment: Pointer,
    rows: tuple[int, int, int],
    columns: tuple[int, int],
    block: Pointer,
    pitch: int,
    queue: Pointer,
) -> None:
    """Copy a range of columns, which starts in `segment`, into a block.

    `rows` is the first row, the number to copy, and the number after those to add to `queue`.
    """
    (first, count, following), (column, stop) = rows, columns
    while column < stop:
        row_stride, column_stride = segment[_ROW_STRIDE], segment[_COLUMN_STRIDE]
        source = segment[_ADDRESS] + (column - segment[_START]) * column_stride
        width = min(stop, segment[_STOP]) - column
        if 0 < row_stride <= 16 * width and 0 <= column_stride <= 16:  # nearly one range of bytes
            runs, step, length = 1, 0, following * row_stride
        elif 0 < row_stride <= 16:
            runs, step, length = width, column_stride, following * row_stride
        elif 0 < column_stride <= 16 and width >= 4:
            runs, step, length = following, row_stride, width * column_stride
        else:  # left to the hardware, which follows a plain stride
            runs, step, length = 0, 0, 0
        for run in range(runs):
            enqueue(queue, source + (first + count) * row_stride + run * step, length)
        source += first * row_stride
        call_at(segment[_LOADER], (source, row_stride, column_stride, count, width, block, pitch, queue))
        column, block, segment = column + width, block + width * pitch, segment + _SEGMENT_SIZE
