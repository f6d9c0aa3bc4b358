"""One linear result for each row of float64, read where it lies: a block would triple the cost."""

from chanford.kernels.ahead import request_lines
from chanford.kernels.chan import all_finite
from chanford.kernels.dense import dot
from chanford.kernels.jit import Floats, Matrix, Values, entry, inner
from chanford.kernels.simd.memory import address, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.target import LANES
from chanford.kernels.simd.tiles import add_outer, add_totals, load_tile, subtract, zero_tile
from chanford.kernels.simd.vectors import load, multiply_add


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


@entry
def add_products(values: Values, origin: Matrix, coef: Floats, left: int, offset: float, out: Floats) -> bool:
    """The share of `values`, the columns from `left` on, in out = offset + (x - origin) @ coef.

    `origin` is the values above their remainders. Calls go from left to right. The first overwrites `out`.
    Returns False for strides that it cannot take, or if the result is not finite.
    """
    (rows, width), (down, across), finite = values.shape, values.strides, True
    if down % 8 or across % 8 or left + width > coef.size:
        return False
    shifts, slopes, steps = address(origin) + left, address(coef) + left, (down // 8, across // 8)
    remainders = -dot(address(origin) + origin.shape[1], address(coef), 0 if left else coef.size)
    by_row = across == 8 and width >= LANES
    length = 2048 if down == 8 or by_row else max(16, 16384 // max(abs(down), 8))  # rows that stay in cache
    for first in range(0, rows, length):
        x, target, count = address(values) + first * steps[0], address(out) + first, min(length, rows - first)
        for i in range(0 if left else count):
            target[i] = remainders
        whole = count - count % LANES if by_row else 0
        if whole:
            _dot_rows(x, steps[0], whole, width, shifts, slopes, target)
        _dot_columns(x + whole * steps[0], steps, count - whole, width, shifts, slopes, target + whole)
        if left + width == coef.size:
            for i in range(count):
                target[i] += offset
            finite &= all_finite(target, count)
    return finite
