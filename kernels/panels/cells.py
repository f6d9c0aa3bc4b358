"""Passes over cells. A cell is a combination of levels that occurs, and its first `count` codes are effects.

Levels are numbered in turn over all the effects, the largest first.
"""

from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from chanford.kernels.jit import Floats, Indices, Integers, Matrix, entry, inline

Codes = Annotated[NDArray[np.int32], types.int32[:, ::1]]  # a level of each effect in each row
Flags = Annotated[NDArray[np.bool_], types.boolean[::1]]


@entry
def is_sorted(cells: Codes) -> bool:
    falls = False
    for i in range(1, len(cells)):
        falls |= cells[i, 0] < cells[i - 1, 0]
    return not falls


@entry
def list_cells(numbers: Integers, sizes: Integers, totals: Matrix, cells: Codes) -> None:
    """Decode the mixed-radix numbers that have a weight, and move their totals up.

    If `numbers` is empty, they are 0, 1, 2 and so on.
    """
    done, levels = 0, 0
    for size in sizes:
        levels += size
    for i in range(len(totals)):
        if totals[i, 0]:
            number, start = numbers[i] if len(numbers) else i, levels
            for k in range(len(sizes) - 1, -1, -1):
                start -= sizes[k]
                number, cells[done, k] = number // sizes[k], start + number % sizes[k]
            for j in range(totals.shape[1]):
                totals[done, j] = totals[i, j]
            done += 1


@inline
def _is_kept(cells: Codes, i: int, count: int, kept: Flags) -> bool:
    result = True
    for k in range(count):
        result &= kept[cells[i, k]]
    return result


@entry
def sum_by_level(cells: Codes, count: int, kept: Flags, values: Floats, sums: Floats) -> None:
    for i in range(len(cells)):
        if _is_kept(cells, i, count, kept):
            for k in range(count):
                sums[cells[i, k]] += values[i]


@entry
def is_nested(cells: Codes, count: int, kept: Flags, effect: int, cluster: int, owners: Indices) -> bool:
    """`owners` is -1 for each level."""
    for i in range(len(cells)):
        if _is_kept(cells, i, count, kept):
            if 0 <= owners[cells[i, effect]] != cells[i, cluster]:
                return False
            owners[cells[i, effect]] = cells[i, cluster]
    return True
