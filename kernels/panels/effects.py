"""Passes over the rows of a panel: sums by level, and subtracting the effects."""

from chanford.kernels.blocks.block import load_block, new_block, rows_per_small_block, weigh
from chanford.kernels.blocks.layout import COLUMNS, ROWS
from chanford.kernels.jit import Floats, Integers, Matrix, entry
from chanford.kernels.panels.cells import Codes
from chanford.kernels.simd.memory import address, release
from chanford.kernels.states.chan import all_finite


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
def subtract_effects(
    chunk: Integers, origin: Matrix, codes: Codes, count: int, effects: Matrix, out: Matrix
) -> None:
    """out[j, i] = (row i - origin)[j], less that column's effects at the row's first `count` codes."""
    layout, (width, rows), step = address(chunk), out.shape, codes.shape[1]
    block_rows = rows_per_small_block(layout[COLUMNS], rows)
    block = new_block(width, block_rows)
    for first in range(0, rows, block_rows):
        load_block(block, layout, first, 0)
        live, own = min(block_rows, rows - first), address(codes) + first * step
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
                    target[i] -= values[own[i * step + k] * width]
    release(block.values)


@entry
def add_effects(codes: Codes, count: int, values: Floats, out: Floats) -> None:
    """out[i] += the values of row i's first `count` codes."""
    for k in range(count):
        for i in range(len(out)):
            out[i] += address(values)[address(codes)[i * codes.shape[1] + k]]
