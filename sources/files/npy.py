"""NumPy's .npy files."""

import math
import tokenize
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.sources.files.file_stream import File, naming, place_in
from chanford.sources.streams.stream import Needs, Pieces
from chanford.sources.tables.arrays import ArrayTable


class NpyFile(File):
    def __init__(self, path: str) -> None:
        self._table = _NpyTable(path)
        self.sample = self._table.between(0, 0)
        self.rows = self._table.rows
        self.is_empty = not self._table.rows

    def pieces(self, needs: Needs, threads: int | None) -> Pieces:
        yield self._table


class _NpyTable(ArrayTable):
    """Each task reads its own rows. Pages of a mapped file would count as the process's memory."""

    def __init__(self, path: str) -> None:
        with naming(path, "a .npy file of numbers", ValueError, SyntaxError, tokenize.TokenError):
            mapped = np.lib.format.open_memmap(path, "r")  # checks the header and the size; never touched
        if not mapped.ndim:
            raise ValueError(f"{path} must have rows, but holds a single number")
        super().__init__(np.empty((0, *mapped.shape[1:]), mapped.dtype))
        self.rows, self.copies, self.locate = len(mapped), True, place_in(path)
        self.origin = self._path = path
        self._length, self._header, self._by_row = len(mapped), mapped.offset, mapped.flags.c_contiguous

    def _stored(self, start: int, stop: int) -> NDArray[Any]:
        shape, size = self.array.shape[1:], self.array.itemsize
        width = math.prod(shape)
        # One run of bytes holds all the rows, or one for each column does.
        runs = np.empty(
            (1, (stop - start) * width) if self._by_row else (width, stop - start), self.array.dtype
        )
        with naming(self._path, "a .npy file"), open(self._path, "rb") as file:
            for j, run in enumerate(runs):
                file.seek(self._header + size * (start * width if self._by_row else j * self._length + start))
                if file.readinto(run.view(np.uint8).data) != run.nbytes:
                    raise EOFError("it became shorter while it was read")
        return (
            runs.reshape(stop - start, *shape) if self._by_row else runs.reshape(*shape[::-1], stop - start).T
        )
