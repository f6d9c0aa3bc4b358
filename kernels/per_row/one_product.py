"""out = offset + (x - origin) @ coef: one result for each of some rows that have no weights and omit nothing.

That is so little arithmetic that float64 is read where it lies. `origin` is values above their remainders.
"""

from chanford.kernels.blocks.block import load_block, new_block, rows_per_small_block
from chanford.kernels.blocks.prefetch import request_lines
from chanford.kernels.jit import Floats, Integers, Matrix, Values, entry, inline, inner
from chanford.kernels.least_squares.small_matrices import dot
from chanford.kernels.simd.memory import address, release, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.tiles import add_outer, add_totals, load_tile, subtract, zero_tile
from chanford.kernels.simd.vectors import load, multiply_add
from chanford.kernels.states.chan import all_finite
from chanford.kernels.target import LANES


@inner
def _dot_rows(
    x: Pointer, stride: int, rows: int, width: int, origin: Pointer, coef: Pointer, out: Pointer
) -> None:
    """out += (x - origin) @ coef, for contiguous rows of at least LANES values, LANES rows at a time."""
    last, rest = width - LANES, scratch(x, LANES)  # the last vector overlaps the one before, with zeros there
    for k in range(LANES):
        rest[k] = coef[last + k] if k >= -width % LANES else 0.0
    for i in range(0, rows, LANES):
        first, sums = x + i * stride, zero_tile(LANES)
        for k in range(0, width, LANES):
            if stride < width + LANES:
                request_lines(first + LANES * (stride + k), LANES * LANES)
            z = subtract(load_tile(first + min(k, last), stride, LANES), load(origin + min(k, last)))
            sums = add_outer(sums, z, load_tile(coef + k if k < last else rest, 0, 1))
        add_totals(out + i, sums)


@inner
def _dot_columns(
    x: Pointer, steps: tuple[int, int], rows: int, width: int, origin: Pointer, coef: Pointer, out: Pointer
) -> None:
    """The same for any strides, a column at a time."""
    for j in range(width):
        column, shift, slope = x + j * steps[1], origin[j], coef[j]
        for i in range(rows):
            out[i] = multiply_add(column[i * steps[0]] - shift, slope, out[i])


@inline
def _begin(out: Pointer, rows: int, origin: Matrix, coef: Floats) -> None:
    """Start with the smallest term, that of the origin's remainders."""
    remainders = -dot(address(origin) + origin.shape[1], address(coef), coef.size)
    for i in range(rows):
        out[i] = remainders


@inline
def _finish(out: Pointer, rows: int, offset: float) -> bool:
    for i in range(rows):
        out[i] += offset
    return all_finite(out, rows)


@entry
def multiply_in_place(
    values: Values, left: int, origin: Matrix, coef: Floats, offset: float, out: Floats
) -> bool:
    """Add the share of `values`, the columns from `left` on. Calls go from left to right.

    Returns False for strides that it cannot take, or if the result is not finite.
    """
    (rows, width), (down, across), finite = values.shape, values.strides, True
    if down % 8 or across % 8 or not 0 < width <= coef.size - left:
        return False
    shifts, slopes, steps = address(origin) + left, address(coef) + left, (down // 8, across // 8)
    by_row = across == 8 and width >= LANES
    length = 2048 if down == 8 or by_row else max(16, 16384 // max(abs(down), 8))  # rows that stay in cache
    for first in range(0, rows, length):
        x, target, count = address(values) + first * steps[0], address(out) + first, min(length, rows - first)
        if left == 0:
            _begin(target, count, origin, coef)
        whole = count - count % LANES if by_row else 0
        if whole:
            _dot_rows(x, steps[0], whole, width, shifts, slopes, target)
        _dot_columns(x + whole * steps[0], steps, count - whole, width, shifts, slopes, target + whole)
        if left + width == coef.size:
            finite &= _finish(target, count, offset)
    return finite


@entry
def multiply_blocks(chunk: Integers, origin: Matrix, coef: Floats, offset: float, out: Floats) -> bool:
    """The same for all the columns of any layout. Returns whether the result is finite."""
    block_rows = rows_per_small_block(coef.size, out.size)
    layout, block, finite = address(chunk), new_block(coef.size, block_rows), True
    for first in range(0, out.size, block_rows):
        load_block(block, layout, first, 0)
        target, count = address(out) + first, min(block_rows, out.size - first)
        _begin(target, count, origin, coef)
        _dot_columns(block.values, (1, block.pitch), count, coef.size, address(origin), address(coef), target)
        finite &= _finish(target, count, offset)
    release(block.values)
    return finite
