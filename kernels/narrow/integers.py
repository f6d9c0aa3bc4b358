"""The scatter of 8-bit integers, from exact sums of their values and of their products."""

from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from chanford.kernels.jit import Floats, Matrix, entry, inline
from chanford.kernels.narrow.products import IntegerCells
from chanford.kernels.simd.cells import PANEL
from chanford.kernels.simd.memory import address
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.vectors import fused_multiply_add
from chanford.kernels.states.chan import COUNT, DIVISOR, MEAN, SPLIT, WEIGHT, add_to_pair
from chanford.kernels.states.scatter import scatter_row

Shorts = Annotated[NDArray[np.int16], types.int16[:, ::1]]
Sums = Annotated[NDArray[np.int32], types.int32[::1]]


@entry
def pack_pairs(rows: Shorts, cells: IntegerCells, first: int, sums: Sums) -> None:
    """Fill the cells from depth `first` on with an even number of rows, and add those to `sums`."""
    width = rows.shape[1]
    for k in range(len(rows) // 2):
        for left in range(0, width, PANEL):
            upper, own = address(rows) + (2 * k * width + left), address(sums) + left
            lower, out = upper + width, address(cells) + (left * cells.shape[1] + (first + k) * PANEL)
            for j in range(min(PANEL, width - left)):
                out[j] = (upper[j] & 0xFFFF) | (lower[j] << 16)
                own[j] += upper[j] + lower[j]


@inline
def quotient(numerator: float, count: float) -> tuple[float, float]:
    """As a pair."""
    rounded = numerator / count
    return rounded, fused_multiply_add(-rounded, count, numerator) / count


@inline
def centred(products: float, first: float, second: float, count: float) -> tuple[float, float]:
    """G - s t / n as a pair. About the integers nearest the means, only the last term is not whole."""
    near_first, near_second = np.rint(first / count), np.rint(second / count)
    rest_first, rest_second = first - count * near_first, second - count * near_second
    high, low = quotient(-rest_first * rest_second, count)
    return add_to_pair(high, low, products - near_first * second - near_second * rest_first)


@inline
def set_count(state: Pointer, count: float) -> None:
    state[COUNT], state[WEIGHT], state[DIVISOR] = count, count, count - 1.0


@entry
def centre_rows(states: Matrix, sums: Floats, count: float, top: int, bottom: int) -> None:
    """Turn these rows of a Gram matrix into those of the scatter. The first of them bring the mean."""
    state, width = address(states), len(sums)
    for i in range(top, bottom):
        high, low = scatter_row(state, i)
        for j in range(np.uint64(int(state[SPLIT]) or i), np.uint64(width)):
            high[j], low[j] = centred(high[j], sums[i], sums[j], count)
    if top == 0:
        set_count(state, count)
        for j in range(width):
            state[MEAN + j], state[MEAN + width + j] = quotient(sums[j], count)
