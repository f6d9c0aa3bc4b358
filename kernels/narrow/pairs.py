"""Pairwise covariances of 8-bit integers with gaps. Z is the rows with zeros there, and M marks the rest.

Only Z'Z is a full product. A row of M'[Z Z^2 M] is the column totals, less the few rows with that gap.
"""

import numpy as np

from chanford.kernels.jit import Matrix, Values, entry
from chanford.kernels.narrow.integers import Shorts, Sums, centred, quotient, set_count
from chanford.kernels.simd.memory import address, scratch
from chanford.kernels.states.chan import MEAN
from chanford.kernels.states.scatter import scatter_row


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
def add_where_present(sums: Matrix, shorts: Shorts, totals: Sums, top: int, bottom: int) -> None:
    """sums += M' shorts, in these rows. `totals` sums all the rows of `shorts`."""
    rows, size = shorts.shape
    marks, own = address(shorts) + 2 * len(sums), scratch(address(totals), size)
    for j in range(top, bottom):
        mark = 0 if 2 * totals[2 * len(sums) + j] > rows else 1  # the rarer one
        for k in range(size):
            own[k] = 0
        for i in range(rows):
            if marks[i * size + j] == mark:
                row = address(shorts) + i * size
                for k in range(size):
                    own[k] += row[k]
        for k in range(size):
            sums[j, k] += own[k] if mark else totals[k] - own[k]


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
