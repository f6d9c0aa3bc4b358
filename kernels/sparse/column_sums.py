"""Each column's sums over its stored entries.

Entries go into plain sums, which move into pairs after every few. So a column costs nothing in the rows
that lack it, and its length costs no digits.
"""

import numpy as np

from chanford.kernels.jit import GivenFloats, GivenIndices, Integers, Matrix, entry, inline, inner
from chanford.kernels.simd.memory import address, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.states.chan import add_to_pair

# The plain sums of a column: w x, w x^2, w, and the number of entries in them.
FIRST, SECOND, STORED, _ENTRIES, PLAIN_SIZE = range(5)
# Its lasting sums: the first three as rounded values, their remainders, and then the totals of its NaNs.
_REMAINDERS, GAPS, SIZE = 3, 6, 10

_MOST_ENTRIES = 32


@inner
def _keep(plain: Pointer, sums: Pointer) -> None:
    for k in range(_REMAINDERS):
        sums[k], sums[_REMAINDERS + k] = add_to_pair(sums[k], sums[_REMAINDERS + k], plain[k])
        plain[k] = 0.0
    plain[_ENTRIES] = 0.0


@inline
def _add(plain: Pointer, sums: Pointer, value: float, f: float, a: float) -> None:
    w = f * a
    if value != value:
        gaps = sums + GAPS
        gaps[0], gaps[1], gaps[2], gaps[3] = gaps[0] + 1.0, gaps[1] + f, gaps[2] + w, gaps[3] + w * a
        return
    plain[FIRST] += w * value
    plain[SECOND] += w * value * value
    plain[STORED] += w
    plain[_ENTRIES] += 1.0
    if plain[_ENTRIES] == _MOST_ENTRIES:
        _keep(plain, sums)


@entry
def add_rows(
    plain: Matrix, sums: Matrix, starts: Integers, columns: GivenIndices, values: GivenFloats, weights: Matrix
) -> bool:
    """Add CSR rows, each with its f and a in `weights`. Returns whether the indices are in range."""
    for i in range(len(starts) - 1):
        f, a = weights[i, 0], weights[i, 1]
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1] if f * a > 0.0 else starts[i])):
            j = np.int64(columns[k])
            if not 0 <= j < len(sums):
                return False
            _add(address(plain) + PLAIN_SIZE * j, address(sums) + SIZE * j, values[k], f, a)
    return True


@entry
def add_columns(
    sums: Matrix, starts: Integers, rows: GivenIndices, values: GivenFloats, weights: Matrix
) -> bool:
    """The same for CSC columns, one for each row of `sums`. `weights` is empty if all are 1."""
    plain = scratch(address(sums), PLAIN_SIZE)
    for j in range(len(starts) - 1):
        own = address(sums) + SIZE * j
        for k in range(PLAIN_SIZE):
            plain[k] = 0.0
        for first in range(starts[j], starts[j + 1], _MOST_ENTRIES):
            stop, total, squares = min(first + _MOST_ENTRIES, starts[j + 1]), 0.0, 0.0
            for k in range(np.uint64(first), np.uint64(first if len(weights) else stop)):
                total, squares = total + values[k], squares + values[k] * values[k]
            if squares == squares and not len(weights):  # as usual, with no NaN
                plain[FIRST], plain[SECOND], plain[STORED] = total, squares, stop - first
            else:
                for k in range(first, stop):
                    if len(weights) and not 0 <= rows[k] < len(weights):
                        return False
                    f, a = (weights[rows[k], 0], weights[rows[k], 1]) if len(weights) else (1.0, 1.0)
                    if f * a > 0.0:
                        _add(plain, own, values[k], f, a)
            _keep(plain, own)
    return True
