"""States whose body is the scatter matrix, sum w (x - mean)(x - mean)'.

The body holds the upper triangle row by row (with a SPLIT, only the off-diagonal block), and then
the remainders of those entries.
"""

from typing import Any

import numpy as np

from chanford.kernels.jit import Floats, Matrix, entry, inline, inner, shared
from chanford.kernels.simd.memory import address, allocate, release, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.vectors import sqrt, where
from chanford.kernels.states.chan import (
    DIVISOR,
    MEAN,
    SPLIT,
    WEIGHT,
    WIDTH,
    add_to_pair,
    all_finite,
    combine,
    welford_step,
)


@shared
def entry_count(width: int, split: int) -> int:
    return split * (width - split) if split else width * (width + 1) >> 1


@shared
def row_start(i: Any, width: int, split: int) -> Any:
    """Entry (i, j) is at this position of a state, plus j."""
    return MEAN + 2 * width + (i * (width - split) - split if split else i * width - (i * (i + 1) >> 1))


@shared
def scatter_size(width: int, split: int) -> int:
    return MEAN + 2 * width + 2 * entry_count(width, split)


def new_stack(count: int, width: int, split: int = 0) -> Matrix:
    """`count` empty states, one in each row: one for a covariance, or one per column for variances."""
    states = np.zeros((count, scatter_size(width, split)))
    states[:, WIDTH] = width
    if split:
        states[:, SPLIT] = split
    return states


@inline
def scatter_row(state: Pointer, i: int) -> tuple[Pointer, Pointer]:
    """Pointers p to the rounded values and to the remainders, with entry (i, j) at p[j]."""
    width, split = int(state[WIDTH]), int(state[SPLIT])
    high = state + row_start(i, width, split)
    return high, high + entry_count(width, split)


@inner
def _add_outer(state: Pointer, width: int, split: int, factor: float, delta: Pointer) -> None:
    """scatter += factor * outer(delta, delta)."""
    for i in range(split or width):
        high, scaled = state + row_start(i, width, split), factor * delta[i]
        low = high + entry_count(width, split)
        for j in range(split or i, width):
            high[j], low[j] = add_to_pair(high[j], low[j], scaled * delta[j])


@inner
def merge_scatter(state: Pointer, other: Pointer) -> None:
    """Merge `other` into `state`."""
    merge_shaped(state, other, int(state[WIDTH]), int(state[SPLIT]), scratch(state, int(state[WIDTH])))


@inline
def merge_shaped(state: Pointer, other: Pointer, width: int, split: int, delta: Pointer) -> None:
    """`merge_scatter`, given the state's shape. If that is a constant, the loops unroll."""
    entries = entry_count(width, split)
    factor = combine(state, other, width, delta)
    for high in range(MEAN + 2 * width, MEAN + 2 * width + entries):
        low = high + entries
        state[high], state[low] = add_to_pair(state[high], state[low] + other[low], other[high])
    _add_outer(state, width, split, factor, delta)


@inner
def step_scatter(state: Pointer, row: Pointer, frequency: float, precision: float) -> None:
    """Add one row to `state`."""
    step_shaped(state, row, int(state[WIDTH]), int(state[SPLIT]), frequency, precision)


@inline
def step_shaped(
    state: Pointer, row: Pointer, width: int, split: int, frequency: float, precision: float
) -> None:
    delta = scratch(state, width)
    _add_outer(state, width, split, welford_step(state, row, width, frequency, precision, delta), delta)


@inline
def divisor_for(state: Pointer, ddof: float) -> float:
    """What turns the scatter into a covariance, as in `np.cov`; NaN if there are too few rows."""
    divisor = (1.0 - ddof) * state[WEIGHT] + ddof * state[DIVISOR]
    return where(divisor > 0.0, divisor, np.nan)


@inner
def read_scatter(state: Pointer, divisor: float, out: Pointer) -> None:
    """out = scatter / divisor, as a dense matrix."""
    read_shaped(state, int(state[WIDTH]), int(state[SPLIT]), divisor, out)


@inner
def read_shaped(state: Pointer, width: int, split: int, divisor: float, out: Pointer) -> None:
    for i in range(split or width):
        high, target = state + row_start(i, width, split), out + (i * (width - split) - split)
        for j in range(split or i, width):
            target[j] = high[j] / divisor
    if not split:
        mirror(out, width)


@inline
def mirror(matrix: Pointer, width: int) -> None:
    """Copy the upper triangle to the lower, a cache line at a time."""
    for band in range(0, width, 8):
        for j in range(band + 1, width):
            for i in range(band, min(band + 8, j)):
                matrix[j * width + i] = matrix[i * width + j]


@entry
def merge_stacks(states: Matrix, others: Matrix) -> bool:
    """Merge `others` into `states`. Returns whether the result is finite."""
    count, size = states.shape
    delta = allocate(int(states[0, WIDTH]) if count else 0)  # a cross covariance can outgrow the stack
    for k in range(count):
        state = address(states) + k * size
        merge_shaped(state, address(others) + k * size, int(state[WIDTH]), int(state[SPLIT]), delta)
    release(delta)
    return all_finite(address(states), states.size)


@entry
def step_stack(states: Matrix, row: Floats, frequency: float, precision: float) -> bool:
    """Add a row, whose columns the states share out in order. Returns whether the result is finite."""
    count, size = states.shape
    for k in range(count):
        step_scatter(address(states) + k * size, address(row) + k * (row.size // count), frequency, precision)
    return all_finite(address(states), states.size)


@entry
def read_covariance(states: Matrix, ddof: float, out: Matrix) -> None:
    """Write the first state's covariance matrix into `out`."""
    read_scatter(address(states), divisor_for(address(states), ddof), address(out))


@inner
def to_correlation(matrix: Pointer, width: int) -> None:
    """Turn a dense scatter or covariance into correlations, with NaN where a column is constant."""
    spreads = scratch(matrix, width)
    for j in range(width):
        spreads[j] = sqrt(where(matrix[j * width + j] > 0.0, matrix[j * width + j], np.nan))
    for i in range(width):
        row = matrix + i * width
        for j in range(width):
            value = row[j] / (spreads[i] * spreads[j])
            row[j] = where(value > 1.0, 1.0, where(value < -1.0, -1.0, value))
        row[i] = spreads[i] / spreads[i]


@entry
def read_correlation(states: Matrix, out: Matrix) -> None:
    """Write the first state's correlation matrix into `out`."""
    read_scatter(address(states), 1.0, address(out))
    to_correlation(address(out), len(out))


@entry
def read_variances(states: Matrix, ddof: float, out: Floats) -> None:
    """Write the variances of each state's columns into `out`, one state after the other."""
    count, size = states.shape
    width = out.size // count
    for k in range(count):
        state = address(states) + k * size
        for j in range(width):
            out[k * width + j] = scatter_row(state, j)[0][j] / divisor_for(state, ddof)


@entry
def is_finite(states: Matrix) -> bool:
    return all_finite(address(states), states.size)
