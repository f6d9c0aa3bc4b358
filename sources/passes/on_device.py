"""Running a task on the GPU that holds X, and on the host wherever the GPU declines."""

import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from chanford.kernels.cuda.layout import NO_WEIGHTS, Columns, Layout, describe
from chanford.kernels.cuda.runtime import Declined, cupy
from chanford.sources.arguments.aligned import MOST_VALUES, Aligned, Span
from chanford.sources.chunks.chunk import Chunk, as_floats
from chanford.sources.chunks.roles import WEIGHTS
from chanford.sources.tables.cuda_arrays import CudaTable
from chanford.sources.tables.table import Table

FEW_VALUES = 1 << 15  # copying these takes less time than launching kernels
_MOST_VALUES = 1 << 30  # in a chunk on the device
_MOST_WEIGHTS = 1 << 23  # rows in a chunk that needs a float64 for each
_MOST_UPLOADED = 1 << 22  # values of y and the weights, where those come from the host


class _Shape(NamedTuple):
    """What stands for an array in a chunk on a device."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]

    def __len__(self) -> int:
        return self.shape[0]


def run_on_device[Result](
    task: Callable[[Chunk], Result], pieces: Iterable[Span], most_rows: int | None, threads: int | None
) -> Generator[tuple[int, Result], None, None]:
    """The number of rows and the task's result for each chunk of some whole pieces, in order."""
    for aligned, _, _, offset in pieces:
        yield from _run_piece(task, aligned, offset, most_rows, threads)


def _run_piece[Result](
    task: Callable[[Chunk], Result], aligned: Aligned, offset: int, most_rows: int | None, threads: int | None
) -> Iterator[tuple[int, Result]]:
    """Rows that the device declines are halved, until they are few enough for the host.

    So the CPU's kernels name every fault, and yet little is copied.
    """
    data, beside = aligned.data, [*filter(None, [aligned.y, *map(aligned.roles.get, WEIGHTS)])]
    width = data.schema.width + (aligned.y.schema.width if aligned.y else 0)

    def run(start: int, stop: int) -> Iterator[tuple[int, Result]]:
        values = (stop - start) * width
        done = _attempt(task, aligned, start, stop, offset) if values > FEW_VALUES else None
        if done:
            yield stop - start, done[0]
        elif values > MOST_VALUES and stop - start > 512:
            yield from run(start, (start + stop) // 2)
            yield from run((start + stop) // 2, stop)
        else:
            yield stop - start, task(aligned.chunk(start, stop, offset + start, threads))

    if not (data.on_device and data.rows):  # in a stream, one piece may be on a device and the next not
        for start, stop in aligned.bounds(most_rows=most_rows):
            yield stop - start, task(aligned.chunk(start, stop, offset + start, threads))
        return
    limits = [_MOST_VALUES // width, most_rows or data.rows]
    if aligned.omit or any(kind in aligned.roles for kind in WEIGHTS):
        limits.append(_MOST_WEIGHTS)
    if uploaded := sum(table.schema.width for table in beside if not _is_beside(table, data)):
        limits.append(_MOST_UPLOADED // uploaded)
    size = max(1, min(limits))
    for start in range(0, data.rows, size):
        yield from run(start, min(start + size, data.rows))


def _is_beside(table: Table, data: Table) -> bool:
    return table.on_device and cast(CudaTable, table).device == cast(CudaTable, data).device


def _attempt[Result](
    task: Callable[[Chunk], Result], aligned: Aligned, start: int, stop: int, offset: int
) -> tuple[Result] | None:
    data, y, uploads = cast(CudaTable, aligned.data), aligned.y, []

    def locate(table: Table) -> list[tuple[Columns, np.dtype[Any]]]:
        """Runs of the table's columns on the device, each with the dtype that it came in."""
        if isinstance(table, CudaTable) and _is_beside(table, data):
            return [(table.columns(start), table.array.dtype)]
        runs = []
        for array in table.read(start, stop):
            uploads.append(copy := cupy.asarray(as_floats(array)))
            runs.append((describe(copy.data.ptr, copy.shape, copy.strides, copy.dtype), array.dtype))
        return runs

    with cupy.cuda.Device(data.device), contextlib.suppress(Declined, cupy.cuda.memory.OutOfMemoryError):
        runs = locate(data) + (locate(y) if y else [])
        weights = [locate(w)[0][0] if w else NO_WEIGHTS for w in map(aligned.roles.get, WEIGHTS)]
        layout = Layout(
            np.concatenate(weights + [columns for columns, _ in runs]), stop - start, aligned.omit
        )
        shapes: list[Any] = [_Shape((stop - start, len(columns)), dtype) for columns, dtype in runs]
        chunk = Chunk(shapes, data.schema, y.schema if y else None, omit=aligned.omit, device=layout)
        chunk.offset = offset + start
        return (task(chunk),)
    return None
