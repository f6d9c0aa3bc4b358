"""The rows that windows still reach, followed by those of a chunk, with a line for each column."""

from typing import Any, NamedTuple

import numpy as np

from chanford.kernels.blocks.layout import describe
from chanford.kernels.jit import Matrix
from chanford.kernels.windows.lanes import STRIP, record
from chanford.sources import Chunk
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.long_numbers import has_long_numbers, pair_of
from chanford.sources.chunks.roles import WEIGHTS
from chanford.sources.columns.times import Times, common_dtype

_TASK_VALUES = 1 << 17


class Lines(NamedTuple):
    """The lines that follow the columns, or 0. `Plan` says what the others hold."""

    weights: int
    decays: int
    times: int  # their bits
    remainders: int
    total: int

    @classmethod
    def after(cls, width: int, weighted: bool, timed: bool, fades: bool) -> "Lines":
        decays = width + 2 * weighted
        times = decays + (timed and fades)
        return cls(width * weighted, decays * (timed and fades), times * timed, 0, times + timed)


class Buffer(NamedTuple):
    values: Matrix  # (lines, capacity)
    lines: Lines
    first: int = 0  # that is still needed
    stop: int = 0
    time_dtype: Any = None

    @property
    def times(self) -> Times:
        return self.values[self.lines.times, : self.stop].view(self.time_dtype)

    def plus(self, chunk: Chunk) -> tuple["Buffer", int]:
        """The buffer with the chunk's rows, and how far its own have moved up. It uses up this one."""
        lines, values, moved = self.lines, self.values, 0
        if not lines.remainders and has_long_numbers(chunk):
            lines = lines._replace(remainders=lines.total, total=lines.total + chunk.width)
        dtype: Any = chunk.roles["on"].dtype if lines.times else None
        if lines.times and self.stop:
            dtype = common_dtype(self.time_dtype, dtype)
        is_alike = lines is self.lines and dtype == self.time_dtype and values.flags.carray
        if self.stop + chunk.rows > values.shape[1] or not is_alike:
            moved, kept = self.first, self.stop - self.first
            if 2 * kept + chunk.rows <= values.shape[1] and is_alike:
                values[:, :kept] = values[:, moved : self.stop]
            else:
                values = self._copied(lines, dtype, 4 * kept + chunk.rows + chunk.rows // 8)
        start = self.stop - moved
        _record(chunk, values, lines, start)
        if lines.times:
            values[lines.times, start : start + chunk.rows].view(dtype)[:] = chunk.roles["on"]
        return Buffer(values, lines, self.first - moved, start + chunk.rows, dtype), moved

    def _copied(self, lines: Lines, time_dtype: Any, capacity: int) -> Matrix:
        """An odd number of cache lines in each line keeps the columns out of each other's sets."""
        values, kept = np.empty((lines.total, capacity // 16 * 16 + 24)), self.stop - self.first
        values[: len(self.values), :kept] = self.values[:, self.first : self.stop]
        values[len(self.values) :, :kept] = 0.0
        if lines.times and kept:
            values[lines.times, :kept].view(time_dtype)[:] = self.times[self.first :]
        return values


def _record(chunk: Chunk, values: Matrix, lines: Lines, start: int) -> None:
    layout, own, unsound = describe(chunk.arrays, omit=chunk.omit), slice(start, start + chunk.rows), []
    across = min(chunk.width, max(_TASK_VALUES // chunk.rows // STRIP, 1) * STRIP)
    down = _TASK_VALUES // across

    def copy(corner: tuple[int, int]) -> None:
        top, left = corner
        rows, columns = (top, min(top + down, chunk.rows)), (left, min(left + across, chunk.width))
        if not record(values, start, layout, rows, columns):
            unsound.append(corner)

    chunk.share(
        copy, [(top, left) for top in range(0, chunk.rows, down) for left in range(0, chunk.width, across)]
    )
    for k, kind in enumerate(WEIGHTS if lines.weights else ()):
        weights = values[lines.weights + k, own]
        weights[:] = as_floats(chunk.roles[kind])[:, 0] if kind in chunk.roles else 1.0
        if not 0 <= weights.min() <= weights.max() < np.inf:
            unsound.append((0, 0))
    if unsound:
        chunk.check()  # which lets pass a row of weight zero
    if lines.decays:
        values[lines.decays, own] = 1.0
    if lines.remainders:
        values[lines.remainders :, own] = np.hstack([pair_of(array)[1] for array in chunk.arrays]).T
