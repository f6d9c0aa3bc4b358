"""Pairwise covariances of 8-bit integers with gaps. Z is the rows with zeros there, and M marks the rest.

Only Z'Z is a full product. A row of M'[Z Z^2 M] is the column totals, less the few rows with that gap.
"""

import numpy as np

from chanford.kernels.jit import Indices, Integers, Matrix, Values, entry
from chanford.kernels.narrow.integers import Shorts, Sums, centred, quotient, set_count
from chanford.kernels.simd.cells import STRIP, sum_listed_rows
from chanford.kernels.simd.memory import address, allocate, as_shorts, location, prefetch, release, scratch
from chanford.kernels.states.chan import MEAN
from chanford.kernels.states.scatter import scatter_row
from chanford.kernels.target import LINE


@entry
def split_gaps(values: Values, origin: float, shorts: Shorts, left: int) -> bool:
    """Write z = x - origin, z^2 and 1 into three equal parts of `shorts`, each from column `left` on.

    A NaN leaves zeros. Returns whether every other z is an int8.
    """
    width, fits = shorts.shape[1] // 3, True
    for i in range(len(values)):
        out = address(shorts) + (i * 3 * width + left)
        for j in range(values.shape[1]):
            is_present = values[i, j] == values[i, j]
            value = values[i, j] if is_present else origin
            z = np.int32(min(max(value - origin, -128.0), 127.0))
            fits &= z + origin == value
            out[j], out[width + j], out[2 * width + j] = z, z * z, is_present
        if not fits:
            break
    return fits


@entry
def list_rarer(shorts: Shorts, totals: Sums, bounds: Integers, rows: Indices) -> None:
    """For each column j, list in rows[bounds[j] : bounds[j + 1]] those that lack it, or else that have it."""
    width = len(bounds) - 1
    ends, rarer = scratch(address(bounds), width), scratch(address(shorts), width)
    for j in range(width):
        present = totals[2 * width + j]
        rarer[j], ends[j] = 2 * present <= len(shorts), bounds[j]
        bounds[j + 1] = bounds[j] + min(present, len(shorts) - present)
    for i in range(len(shorts)):
        marks = address(shorts) + (3 * i + 2) * width
        for j in range(width):
            if marks[j] == rarer[j]:
                rows[ends[j]], ends[j] = i, ends[j] + 1


@entry
def add_where_present(
    sums: Matrix, shorts: Shorts, totals: Sums, bounds: Integers, rows: Indices, left: int
) -> None:
    """sums += M' shorts, in the STRIP columns from `left` on. `totals` sums all the rows of `shorts`."""
    (count, size), room = shorts.shape, allocate(len(shorts) * STRIP // 4)
    strip, own, width = (as_shorts(room), scratch(address(totals), STRIP), min(STRIP, size - left))
    for i in range(count):
        for k in range(width):
            strip[i * STRIP + k] = address(shorts)[i * size + left + k]
    for j in range(len(sums)):
        sum_listed_rows(own, strip, address(rows) + bounds[j], bounds[j + 1] - bounds[j])
        for k in range(0, STRIP, LINE // 8):
            prefetch(location(address(sums) + ((j + 4) * size + left + k)))
        target, whole = address(sums) + (j * size + left), address(totals) + left
        are_present = 2 * totals[2 * len(sums) + j] <= count
        for k in range(width):
            target[k] += own[k] if are_present else whole[k] - own[k]
    release(room)


@entry
def fill_pairs(pairs: Matrix, products: Matrix, sums: Matrix, origin: float) -> None:
    """The state of each pair of columns, from the state that holds Z'Z and from M'[Z Z^2 M]."""
    state, width = address(pairs), len(sums)
    for i in range(width):
        for j in range(i, width):
            count, first, second = sums[i, 2 * width + j], sums[j, i], sums[i, j]
            if count > 0.0:
                set_count(state, count)
                state[MEAN], state[MEAN + 2] = quotient(first + count * origin, count)
                state[MEAN + 1], state[MEAN + 3] = quotient(second + count * origin, count)
                high, low = scatter_row(state, 0)  # whose third entry is the next row's only one
                high[0], low[0] = centred(sums[j, width + i], first, first, count)
                high[1], low[1] = centred(scatter_row(address(products), i)[0][j], first, second, count)
                high[2], low[2] = centred(sums[i, width + j], second, second, count)
            state += pairs.shape[1]
