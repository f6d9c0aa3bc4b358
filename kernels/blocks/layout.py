"""Where a chunk's values lie in memory, and the loaders that copy them into a block.

A layout is an int64 array: a few fields, then segments: each is an array, or a run of lone columns.
A segment names a loader, compiled for its dtype and order, so no other kernel is compiled more than once.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.blocks.prefetch import NARROW, NEXT, enqueue, fetch_ahead
from chanford.kernels.jit import Integers, callback, inner
from chanford.kernels.simd.decode import read_interleaved, read_tile, read_value
from chanford.kernels.simd.memory import call_at
from chanford.kernels.simd.primitive import Pointer, floats, integers
from chanford.kernels.simd.tiles import store_tile, transpose
from chanford.kernels.target import LANES

# The fields. Weights, where present, are the segments at FWEIGHTS and AWEIGHTS; else those are 0.
ROWS, COLUMNS, OMIT, FWEIGHTS, AWEIGHTS, SEGMENTS, _FIRST_SEGMENT = range(7)
# A segment. Strides are in bytes. If _LIST is not 0, each column's address is listed that far further on.
_LOADER, _ADDRESS, _LIST, _ROW_STRIDE, _COLUMN_STRIDE, _START, _STOP, _SEGMENT_SIZE = range(8)

BFLOAT16 = np.dtype("V2")  # NumPy has no such dtype: view the bits as this one
# A number with more digits than float64 has. Loaders read only its rounded value.
PAIR = np.dtype([("rounded", np.float64), ("remainder", np.float64)])

_RUN = 640  # values of one column to request together
_BY_COLUMN, _LISTED, _BY_ROW, _INTERLEAVED, _SCATTERED = range(5)


def describe(
    arrays: Sequence[NDArray[Any]],
    fweights: NDArray[Any] | None = None,
    aweights: NDArray[Any] | None = None,
    omit: bool = False,
) -> Integers:
    """The layout of 2-D `arrays` side by side, with (n, 1) weights. The caller keeps them alive."""
    fields, width, lists = [len(arrays[0]), 0, omit, 0, 0, 0], 0, []
    for dtype, run in itertools.groupby(arrays, _column_dtype) if len(arrays) > 2 else [("", arrays)]:
        if dtype:  # the columns of a frame: one call of a loader takes them all
            loader, addresses = _loader(np.dtype(dtype), _LISTED), [array.ctypes.data for array in run]
            lists.append((len(fields), addresses))
            fields += (loader.address, 0, 0, int(dtype[2:]), 0, width, width := width + len(addresses))
        else:
            for array in run:
                fields += _segment(array, width)
                width += array.shape[1]
    fields[COLUMNS], fields[SEGMENTS] = width, (len(fields) - _FIRST_SEGMENT) // _SEGMENT_SIZE
    for slot, weights in ((FWEIGHTS, fweights), (AWEIGHTS, aweights)):
        if weights is not None:
            fields[slot] = len(fields)
            fields += _segment(weights, 0)
    for segment, addresses in lists:
        fields[segment + _LIST] = len(fields) - segment
        fields += addresses
    return np.array(fields, np.int64)


def _column_dtype(array: NDArray[Any]) -> str:
    """The dtype's code, if this is one contiguous column."""
    return array.dtype.str if array.shape[1] == 1 and array.strides[0] == array.itemsize <= 8 else ""


def _segment(array: NDArray[Any], start: int) -> tuple[int, ...]:
    array = array["rounded"] if array.itemsize > 8 else array
    (row_stride, column_stride), columns, size = array.strides, array.shape[1], array.itemsize
    if row_stride == size:
        loader = _loader(array.dtype, _BY_COLUMN)
    elif column_stride == size and columns >= LANES:
        loader = _loader(array.dtype, _BY_ROW)
    elif column_stride == size and row_stride == columns * size:
        loader = _loader(array.dtype, _INTERLEAVED, columns)
    else:
        loader = _loader(array.dtype, _SCATTERED)
    return loader.address, array.ctypes.data, 0, row_stride, column_stride, start, start + columns


@functools.cache
def _loader(element: np.dtype[Any], order: int, interleaved: int = 0) -> Any:
    dtype = element.str

    def load(
        source: int,
        addresses: Annotated[Pointer, integers],
        row_stride: int,
        column_stride: int,
        rows: int,
        columns: int,
        block: Annotated[Pointer, floats],
        pitch: int,
        queue: Annotated[Pointer, integers],
        pace: int,
    ) -> None:
        """block[j * pitch + i] = source[i, j]. Vectors never reach outside those values."""
        done, ahead = 0, queue[NEXT]
        if order <= _LISTED:
            done = rows - rows % (4 * LANES)
            for j in range(columns):
                start = source + (addresses[j] if order == _LISTED else j * column_stride)
                for i in range(0, done, 4 * LANES):
                    ahead = fetch_ahead(queue, ahead, pace)
                    tile = read_tile(start + i * row_stride, LANES * row_stride, dtype, 4)
                    store_tile(block + (j * pitch + i), LANES, tile)
        elif order == _BY_ROW:
            done = rows - rows % LANES if columns >= LANES else 0
            for i in range(0, done, LANES):
                for start in range(0, columns, LANES):
                    j = min(start, columns - LANES)  # the last tile overlaps the one before
                    ahead = fetch_ahead(queue, ahead, pace * LANES // 4)
                    tile = read_tile(source + i * row_stride + j * column_stride, row_stride, dtype, LANES)
                    store_tile(block + (j * pitch + i), pitch, transpose(tile))
        elif order == _INTERLEAVED:
            done = rows - rows % LANES if columns == interleaved else 0
            for i in range(0, done, LANES):
                ahead = fetch_ahead(queue, ahead, (interleaved * LANES + 8) // 16)
                store_tile(block + i, pitch, read_interleaved(source + i * row_stride, dtype, interleaved))
        queue[NEXT] = ahead
        for j in range(columns if done < rows else 0):
            start = source + (addresses[j] if order == _LISTED else j * column_stride)
            for i in range(done, rows):
                block[j * pitch + i] = read_value(start + i * row_stride, dtype)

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
    pace = (2 if stop - column <= NARROW else 1) * LANES // 8  # shorter vectors make for more steps
    # Memory serves long runs best. So columns take turns, each asking for several blocks at once.
    turns = max(1, min(_RUN // pitch, (stop - column) // 8))
    turn = first // max(count, 1) % turns
    while column < stop:
        row_stride, column_stride = segment[_ROW_STRIDE], segment[_COLUMN_STRIDE]
        source = segment[_ADDRESS] + (column - segment[_START]) * column_stride
        width = min(stop, segment[_STOP]) - column
        addresses = segment + (segment[_LIST] + column - segment[_START])
        later = source + (first + count) * row_stride
        if 0 < row_stride <= 16 and (width == 1 or segment[_LIST] != 0 or abs(column_stride) > 16):
            for j in range(width):
                if turn == 0:
                    start = later + (addresses[j] if segment[_LIST] else j * column_stride)
                    enqueue(queue, start, turns * following * row_stride)
                turn = turn + 1 if turn + 1 < turns else 0
        elif 0 < row_stride <= 16 * width and 0 <= column_stride <= 16:  # nearly one range of bytes
            enqueue(queue, later, following * row_stride)
        elif 0 < column_stride <= 16 and width >= 4:  # anything sparser is left to the hardware
            for i in range(following):
                enqueue(queue, later + i * row_stride, width * column_stride)
        source += first * row_stride
        call_at(
            segment[_LOADER],
            (source, addresses, row_stride, column_stride, count, width, block, pitch, queue, pace),
        )
        column, block, segment = column + width, block + width * pitch, segment + _SEGMENT_SIZE
