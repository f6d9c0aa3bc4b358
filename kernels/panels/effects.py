"""Passes over rows and over cells. A cell is a combination of levels that occurs.

Levels are numbered in turn over all the effects. The largest effect comes first, and is eliminated exactly:
what remains for the others is the Schur complement S = B'WB - B'WA (A'WA)^-1 A'WB, for dummies [A B].
"""

from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from chanford.kernels.blocks.block import load_block, new_block, rows_per_small_block, weigh
from chanford.kernels.blocks.layout import COLUMNS, ROWS
from chanford.kernels.jit import Floats, Indices, Integers, Matrix, entry, inline
from chanford.kernels.simd.memory import address, release
from chanford.kernels.simd.primitive import Pointer, Vector
from chanford.kernels.simd.vectors import load, splat, store
from chanford.kernels.states.chan import all_finite, clear
from chanford.kernels.target import LANES

Codes = Annotated[NDArray[np.int32], types.int32[:, ::1]]  # a level of each effect in each row


@entry
def add_level_sums(chunk: Integers, origin: Matrix, slots: Integers, sums: Matrix) -> bool:
    """sums[slots[i]] += w (row i - origin). Returns whether they are finite."""
    layout, width = address(chunk), sums.shape[1]
    block_rows = rows_per_small_block(width, layout[ROWS])
    block = new_block(width, block_rows)
    for first in range(0, layout[ROWS], block_rows):
        weigh(block, layout, load_block(block, layout, first, 0))
        for i in range(min(block_rows, layout[ROWS] - first)):
            target, weight = address(sums) + address(slots)[first + i] * width, block.weights[i]
            for j in range(width):
                target[j] += weight * ((block.values[j * block.pitch + i] - origin[0, j]) - origin[1, j])
    release(block.values)
    return all_finite(address(sums), sums.size)


@entry
def subtract_effects(chunk: Integers, origin: Matrix, codes: Codes, effects: Matrix, out: Matrix) -> None:
    """out[j, i] = (row i - origin)[j], less that column's effects at the row's levels."""
    layout, (width, rows), count = address(chunk), out.shape, codes.shape[1]
    block_rows = rows_per_small_block(layout[COLUMNS], rows)
    block = new_block(width, block_rows)
    for first in range(0, rows, block_rows):
        load_block(block, layout, first, 0)
        live, own = min(block_rows, rows - first), address(codes) + first * count
        for j in range(width):
            column, target, values = (
                block.values + j * block.pitch,
                address(out) + (j * rows + first),
                address(effects) + j,
            )
            for i in range(live):
                target[i] = (column[i] - origin[0, j]) - origin[1, j]
            for k in range(count):
                for i in range(live):
                    target[i] -= values[own[i * count + k] * width]
    release(block.values)


@inline
def _sum_of_others(cell: Pointer, count: int, values: Pointer) -> Vector:
    result = load(values + cell[1] * LANES)
    for k in range(2, count):
        result += load(values + cell[k] * LANES)
    return result


@entry
def fit_first(
    cells: Codes, count: int, weights: Floats, totals: Floats, sums: Matrix, values: Matrix
) -> None:
    """Set A's values to (sums - A'WB values) / totals, in LANES columns. `sums` is empty for zeros.

    The first `count` codes of a cell are effects.
    """
    clear(address(values), LANES * len(totals))
    for i in range(len(cells)):
        cell = address(cells) + i * cells.shape[1]
        target = address(values) + cell[0] * LANES
        store(target, load(target) + weights[i] * _sum_of_others(cell, count, address(values)))
    for a in range(len(totals)):
        target = address(values) + a * LANES
        store(
            target,
            ((load(address(sums) + a * LANES) if len(sums) else splat(0.0)) - load(target)) / totals[a],
        )


@entry
def add_to_others(cells: Codes, count: int, weights: Floats, values: Matrix, sums: Matrix) -> None:
    """sums += B'W [A B] values, in LANES columns."""
    first = len(values) - len(sums)
    for i in range(len(cells)):
        cell = address(cells) + i * cells.shape[1]
        term = weights[i] * (
            load(address(values) + cell[0] * LANES) + _sum_of_others(cell, count, address(values))
        )
        for k in range(1, count):
            target = address(sums) + (cell[k] - first) * LANES
            store(target, load(target) + term)


@entry
def sum_by_level(cells: Codes, count: int, weights: Floats, sums: Floats) -> None:
    for i in range(len(cells)):
        for k in range(count):
            sums[cells[i, k]] += weights[i]


@entry
def project_levels(starts: Integers, levels: Indices, shares: Floats, inverse: Matrix, out: Floats) -> None:
    """out[a] = m' S^-1 m, where m is the mean of B's rows within level a: row a of a CSR matrix."""
    for a in range(len(out)):
        out[a] = 0.0
        for k in range(starts[a], starts[a + 1]):
            for m in range(starts[a], starts[a + 1]):
                out[a] += shares[k] * shares[m] * inverse[levels[k], levels[m]]


@entry
def add_leverages(
    codes: Codes, starts: Integers, levels: Indices, shares: Floats, inverse: Matrix, out: Floats
) -> None:
    """out += b' S^-1 (b - 2 m), for each row b of B and the mean m of its level of A."""
    first = len(starts) - 1
    for i in range(len(codes)):
        for k in range(1, codes.shape[1]):
            row = address(inverse) + (codes[i, k] - first) * len(inverse)
            for m in range(1, codes.shape[1]):
                out[i] += row[codes[i, m] - first]
            for m in range(starts[codes[i, 0]], starts[codes[i, 0] + 1]):
                out[i] -= 2.0 * shares[m] * row[levels[m]]
