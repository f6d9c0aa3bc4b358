"""The scatter of sparse rows: Z'WZ - t t' / W, where t sums the rows of WZ.

If a share p of a column's weight is on stored entries, then mean^2 <= p E[x^2], so that subtraction loses
at most a factor 1 / (1 - p). Z is the rows themselves, but for the columns with p > 1/2. Those are centred,
and so stored in every row.
"""

import numpy as np

from chanford.kernels.jit import Floats, GivenFloats, GivenIndices, Indices, Integers, Matrix, entry
from chanford.kernels.simd.memory import address, location, prefetch
from chanford.kernels.simd.vectors import multiply_add
from chanford.kernels.states.chan import SPLIT, WEIGHT, add_to_pair
from chanford.kernels.states.scatter import scatter_row
from chanford.kernels.target import LINE

_AHEAD = 6  # entries, whose rows are requested early


@entry
def shift_rows(
    starts: Integers,
    columns: GivenIndices,
    values: GivenFloats,
    weights: Floats,
    full: Integers,
    shifts: Floats,
    extra: Matrix,
    new_starts: Integers,
    new_columns: Indices,
    new_values: Floats,
) -> None:
    """Write the rows of Z, from `new_starts[0]` on. One of weight zero is empty.

    The sorted columns `full` get their `shifts` taken off. The last entry of `full` is the number of
    columns, and the dense columns of `extra` follow from there.
    """
    to = new_starts[0]
    for i in range(len(starts) - 1):
        k, stop = starts[i], starts[i + 1]
        for m in range(len(full) if weights[i] > 0.0 else 0):
            while k < stop and columns[k] < full[m]:
                new_columns[to], new_values[to] = columns[k], values[k]
                to, k = to + 1, k + 1
            if m < len(shifts):
                is_stored = k < stop and columns[k] == full[m]
                new_columns[to], new_values[to] = full[m], (values[k] if is_stored else 0.0) - shifts[m]
                to, k = to + 1, k + is_stored
        for m in range(extra.shape[1] if weights[i] > 0.0 else 0):
            new_columns[to + m], new_values[to + m] = full[-1] + m, extra[i, m]
        to += extra.shape[1] if weights[i] > 0.0 else 0
        new_starts[i + 1] = to


@entry
def list_by_column(
    starts: Integers,
    columns: Indices,
    values: Floats,
    weights: Floats,
    split: int,
    bounds: Integers,
    ranges: Indices,
    terms: Floats,
) -> None:
    """Sort the entries by column, into `bounds`, which come as zeros. Those from `split` on are left out.

    Each gets its term w z, and the range of the entries that it multiplies: the rest of its row, or with a
    `split` the part from that column on.
    """
    for k in range(starts[-1]):
        bounds[columns[k] + 2] += 1
    for j in range(2, len(bounds)):
        bounds[j] += bounds[j - 1]
    for i in range(len(starts) - 1):
        stop = middle = starts[i + 1]
        while split and middle > starts[i] and columns[middle - 1] >= split:
            middle -= 1
        for k in range(starts[i], middle):
            to = bounds[columns[k] + 1]
            bounds[columns[k] + 1] = to + 1
            ranges[2 * to], ranges[2 * to + 1], terms[to] = (
                middle if split else k,
                stop,
                weights[i] * values[k],
            )


@entry
def add_products(
    states: Matrix,
    columns: Indices,
    values: Floats,
    bounds: Integers,
    ranges: Indices,
    terms: Floats,
    top: int,
    bottom: int,
) -> None:
    """Add to these rows of the scatter by Kahan's sums, which keep the error relative to the terms."""
    last = bounds[bottom] - 1
    for i in range(top, bottom):
        high, low = scatter_row(address(states), i)
        for k in range(bounds[i], bounds[i + 1]):
            soon, term = np.int64(ranges[2 * min(k + _AHEAD, last)]), terms[k]
            prefetch(location(address(columns) + soon))
            prefetch(location(address(values) + soon))
            prefetch(location(address(values) + soon) + LINE)
            for m in range(np.uint64(ranges[2 * k]), np.uint64(ranges[2 * k + 1])):
                j = np.int64(columns[m])
                before, addend = high[j], multiply_add(term, values[m], low[j])
                after = before + addend
                high[j], low[j] = after, addend - (after - before)


@entry
def subtract_means(states: Matrix, means: Floats, top: int, bottom: int) -> None:
    """Turn these rows of Z'WZ into those of the scatter, given the means of Z."""
    state = address(states)
    for i in range(top, bottom):
        (high, low), total = scatter_row(state, i), state[WEIGHT] * means[i]
        for j in range(np.uint64(int(state[SPLIT]) or i), np.uint64(len(means))):
            high[j], low[j] = add_to_pair(high[j], low[j], -total * means[j])
