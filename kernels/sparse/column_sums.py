"""Each column's sums over its stored entries.

Entries go into plain sums, which move into pairs after every few. So a column costs nothing in the rows
that lack it, and its length costs no digits.
"""

from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from chanford.kernels.jit import GivenFloats, GivenIndices, Integers, Matrix, entry, inline, inner
from chanford.kernels.simd.memory import address
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.states.chan import add_to_pair

# A column's sums of w x and w x^2 as rounded values and remainders, that of w, and the totals of its NaNs.
FIRST, SECOND, _REMAINDERS, STORED, GAPS, SIZE = 0, 1, 2, 4, 5, 9
_MOST_ENTRIES = 48

Counts = Annotated[NDArray[np.uint8], types.uint8[::1]]


@inner
def _keep(sums: Pointer, first: float, second: float, stored: float) -> None:
    sums[FIRST], sums[_REMAINDERS] = add_to_pair(sums[FIRST], sums[_REMAINDERS], first)
    sums[SECOND], sums[_REMAINDERS + 1] = add_to_pair(sums[SECOND], sums[_REMAINDERS + 1], second)
    sums[STORED] += stored


@inline
def _add(sums: Pointer, value: float, f: float, a: float) -> None:
    w, gaps = f * a, sums + GAPS
    if value == value:
        _keep(sums, w * value, w * value * value, w)
    else:
        gaps[0], gaps[1], gaps[2], gaps[3] = gaps[0] + 1.0, gaps[1] + f, gaps[2] + w, gaps[3] + w * a


@entry
def add_rows(
    plain: Matrix,
    counts: Counts,
    sums: Matrix,
    starts: Integers,
    columns: GivenIndices,
    values: GivenFloats,
    weights: Matrix,
) -> bool:
    """Add CSR rows, each with its f and a in `weights`. Returns whether the indices are in range.

    If all are 1, `weights` is empty. Entries then wait in `plain` sums, which are small enough for the cache.
    """
    for i in range(len(weights)):
        f, a = weights[i, 0], weights[i, 1]
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1] if f * a > 0.0 else starts[i])):
            if np.uint32(columns[k]) >= len(sums):
                return False
            _add(address(sums) + SIZE * np.int64(columns[k]), values[k], f, a)
    for k in range(np.uint64(0 if len(weights) else starts[-1])):
        j, value = np.int64(np.uint32(columns[k])), values[k]
        if j >= len(sums):
            return False
        own, count = address(plain) + 2 * j, address(counts)[j]
        if value != value:
            _add(address(sums) + SIZE * j, value, 1.0, 1.0)
        elif count == _MOST_ENTRIES:
            _keep(address(sums) + SIZE * j, own[0], own[1], float(count))
            own[0], own[1], address(counts)[j] = value, value * value, 1
        else:
            own[0], own[1], address(counts)[j] = own[0] + value, own[1] + value * value, count + 1
    return True


@entry
def add_columns(
    sums: Matrix, starts: Integers, rows: GivenIndices, values: GivenFloats, weights: Matrix
) -> bool:
    """The same for CSC columns, one for each row of `sums`. `weights` is empty if all are 1."""
    for j in range(len(starts) - 1):
        own = address(sums) + SIZE * j
        for first in range(starts[j], starts[j + 1], _MOST_ENTRIES):
            stop, total, squares = min(first + _MOST_ENTRIES, starts[j + 1]), 0.0, 0.0
            for k in range(np.uint64(first), np.uint64(first if len(weights) else stop)):
                total, squares = total + values[k], squares + values[k] * values[k]
            if squares == squares and not len(weights):  # as usual, with no NaN
                _keep(own, total, squares, float(stop - first))
                continue
            for k in range(first, stop):
                if len(weights) and not 0 <= rows[k] < len(weights):
                    return False
                f, a = (weights[rows[k], 0], weights[rows[k], 1]) if len(weights) else (1.0, 1.0)
                if f * a > 0.0:
                    _add(own, values[k], f, a)
    return True
