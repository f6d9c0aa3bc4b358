"""Kernels that read float64 where it lies. They do so little with a value that a block would triple the cost.

They know no weights and omit nothing. Each returns False for input that it cannot take or that is not
finite, and the caller then goes through blocks.
"""

from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from chanford.kernels.chan import COUNT, DIVISOR, MEAN, WEIGHT, add_to_pair, all_finite, combine
from chanford.kernels.dense import dot
from chanford.kernels.jit import Floats, Matrix, entry, inline, inner
from chanford.kernels.simd.memory import address, allocate, location, prefetch, release, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.target import LANES, LINE
from chanford.kernels.simd.tiles import (
    add_each,
    add_outer,
    add_totals,
    load_tile,
    subtract,
    sum_tile,
    zero_tile,
)
from chanford.kernels.simd.vectors import load, multiply_add, store
from chanford.kernels.variance import SCATTER, share_out

Values = Annotated[NDArray[np.float64], types.Array(types.float64, 2, "A", readonly=True, aligned=False)]

_DEPTH, _MOST_DEPTH = 8, 256  # lines that are summed as a tree, and before the compensated state takes over
_SHORT = 64  # rows of fewer values are joined into longer lines
_LONG = 2048  # a shorter column does not outweigh the merges that it starts with
_AHEAD = 4096  # bytes


@inline
def _fold_for(width: int, stride: int) -> int:
    """How many adjacent rows to read as one line, so that it fills whole vectors."""
    return LANES * max(1, 16 // (LANES * width)) if stride == width < _SHORT else 1


@inline
def _add_lines(
    x: Pointer, stride: int, span: int, shifts: Pointer, sums: Pointer, squares: Pointer, spread: bool
) -> None:
    """For z = x - shifts in _DEPTH lines of whole vectors: sums += z, and if `spread`, squares += z^2."""
    later = location(x) + max(_AHEAD, 8 * _DEPTH * stride)
    for k in range(0, span, LANES):
        for line in range(0, 8 * _DEPTH * LANES, LINE):
            prefetch(later + 8 * _DEPTH * k + line if stride < span + LANES else location(x))
        z = subtract(load_tile(x + k, stride, _DEPTH), load(shifts + k))
        store(sums + k, load(sums + k) + sum_tile(z))
        if spread:
            store(squares + k, load(squares + k) + sum_tile(add_each(zero_tile(2), z, z)))


@inline
def _add_values(x: Pointer, start: int, stop: int, shifts: Pointer, sums: Pointer, squares: Pointer) -> None:
    for k in range(start, stop):
        z = x[k] - shifts[k]
        sums[k], squares[k] = sums[k] + z, multiply_add(z, z, squares[k])


@inner
def _summarise_rows(
    states: Pointer, size: int, x: Pointer, rows: int, width: int, stride: int, spread: bool
) -> None:
    """Fill a state for each column of rows that are contiguous, and start `stride` values apart.

    Each run of rows is summed about the mean so far, and is no longer than all before it. So whatever
    cancels in its own scatter, sum z^2 - (sum z)^2 / n, Chan's combine adds at least half of that again.
    """
    fold = _fold_for(width, stride)
    span, pitch = fold * width, fold * width + LINE // 8
    shifts = allocate(3 * pitch + 2 * MEAN + 7 * width)
    sums, squares, group = shifts + pitch, shifts + 2 * pitch, shifts + 3 * pitch
    run = group + (MEAN + 2 * width)
    delta = run + (MEAN + 2 * width)
    high, low, done = delta + width, delta + 2 * width, 1
    group[COUNT] = group[WEIGHT] = 1.0
    for j in range(width):
        group[MEAN + j] = x[j]
    while done < rows:
        count = min(done, rows - done, _MOST_DEPTH * fold)
        for start in range(0, span, width):
            for j in range(width):
                shifts[start + j], sums[start + j], squares[start + j] = group[MEAN + j], 0.0, 0.0
        whole = count - count % (_DEPTH * fold)
        for i in range(done, done + whole, _DEPTH * fold):
            _add_lines(x + i * stride, fold * stride, span - span % LANES, shifts, sums, squares, spread)
        for i in range(done if span % LANES else done + whole, done + count, fold):
            start, stop = span - span % LANES if i < done + whole else 0, min(fold, done + count - i) * width
            _add_values(x + i * stride, start, stop, shifts, sums, squares)
        for start in range(width, min(fold, count) * width, width):
            for j in range(width):
                sums[j], squares[j] = sums[j] + sums[start + j], squares[j] + squares[start + j]
        run[COUNT], run[WEIGHT], run[DIVISOR] = count, count, count - 1
        for j in range(width):
            run[MEAN + j], run[MEAN + width + j] = shifts[j], sums[j] / count
        factor = combine(group, run, width, delta)
        for j in range(width if spread else 0):
            gain = (squares[j] - sums[j] * run[MEAN + width + j]) + factor * delta[j] * delta[j]
            high[j], low[j] = add_to_pair(high[j], low[j], gain)
        done += count
    share_out(group, width, states, size)
    for j in range(width):
        states[j * size + SCATTER], states[j * size + SCATTER + 1] = high[j], low[j]
    release(shifts)


@entry
def summarise_columns(states: Matrix, values: Values, spread: bool) -> bool:
    """Fill one state for each column. `spread` asks for scatter as well as means."""
    (rows, width), (down, across), size = values.shape, values.strides, states.shape[1]
    if not rows or down % 8 or across % 8:
        return False
    if down == 8 and (width == 1 or rows >= _LONG):
        for j in range(width):
            _summarise_rows(
                address(states) + j * size, size, address(values) + j * across // 8, rows, 1, 1, spread
            )
    elif across == 8 and (down == 8 * width or width >= 4 * LANES):
        _summarise_rows(address(states), size, address(values), rows, width, down // 8, spread)
    else:
        return False
    return all_finite(address(states), states.size)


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
        later = location(first) + max(_AHEAD, 8 * LANES * stride)
        for k in range(0, width, LANES):
            for line in range(0, 8 * LANES * LANES, LINE):
                prefetch(later + 8 * LANES * k + line if stride < width + LANES else location(first))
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
