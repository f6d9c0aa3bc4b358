"""Per-row linear results of a chunk: predictions, residuals, leverage and the like."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from chanford.kernels.blocks.block import block_rows
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.per_row.one_product import multiply_blocks, multiply_in_place
from chanford.kernels.per_row.project import project_rows
from chanford.sources import Chunk
from chanford.sources.chunks.long_numbers import about
from chanford.sources.chunks.selection import select_rows
from chanford.sources.tables.other_arrays import reads_devices

_NO_VALUES, _NO_MATRIX = np.empty(0), np.empty((0, 0))
_PIECE_ROWS = 1 << 15


class Projection(NamedTuple):
    """With z = row - origin: `a * (base + |z @ whitener|^2)`, and `offsets + z @ matrix`.

    Either matrix may have fewer rows than the chunk has columns. Omitted rows give NaN.
    """

    origin: Matrix  # (2, columns): the values above their remainders
    whitener: Matrix = _NO_MATRIX
    base: float = 0.0
    matrix: Matrix = _NO_MATRIX
    offsets: Floats = _NO_VALUES

    @reads_devices
    def squares(self, chunk: Chunk, out: Floats) -> None:
        self.both(chunk, out, _NO_MATRIX)

    @reads_devices
    def products(self, chunk: Chunk, out: Any) -> None:
        height, outputs = self.matrix.shape
        if not (outputs == 1 and chunk.is_plain and height == chunk.width > 0 and self._fill(chunk, out)):
            self._replace(whitener=_NO_MATRIX).both(chunk, _NO_VALUES, out.reshape(chunk.rows, outputs))

    def _fill(self, chunk: Chunk, out: Any) -> bool:
        """Try the kernels for one product. If they return False, `both` has to take or refuse the rows."""
        chunk, origin = about(chunk, self.origin)
        terms = origin.copy(), self.matrix.flatten(), self.offsets[0], out.ravel()
        in_place, left = True, 0
        for array in chunk.arrays:
            in_place &= array.dtype == np.float64
        if not in_place:
            return multiply_blocks(chunk.layout(), _rows_for(chunk), *terms)
        for array in chunk.arrays:
            if not multiply_in_place(array, left, *terms):
                return False
            left += array.shape[1]
        return True

    def both(self, chunk: Chunk, squares: Floats, products: Matrix) -> None:
        """Fill `squares`, shape (rows,), and `products`, shape (rows, outputs), in one reading."""
        chunk, origin = about(chunk, self.origin)
        origin = origin[:, : chunk.width].flatten()
        whitener, matrix, offsets = map(_for_kernels, (self.whitener, self.matrix, self.offsets))
        if chunk.device:
            from chanford.kernels.cuda.least_squares import project

            project(chunk.device, origin, whitener, self.base, squares, matrix, offsets, products)
            return
        rows = _rows_for(chunk)
        if not project_rows(
            chunk.layout(), rows, origin, whitener, self.base, squares, matrix, offsets, products
        ):
            chunk.refuse()


def _rows_for(chunk: Chunk) -> int:
    """The rows in a block. Nothing is summed over them, so it may as well be small."""
    width = chunk.width
    return min(block_rows(width, chunk.rows), 256 if width <= 12 else 128)


def _for_kernels(array: Matrix) -> Matrix:
    return array if array.flags.carray else array.copy()


def pieces(chunk: Chunk, size: int = _PIECE_ROWS) -> Iterator[tuple[slice, Chunk]]:
    """The chunk in runs short enough for NumPy's temporaries to stay in cache. There is always one."""
    if chunk.rows <= size:
        yield slice(0, chunk.rows), chunk
        return
    for start in range(0, chunk.rows, size):
        rows = slice(start, start + size)
        yield rows, select_rows(chunk, rows)
