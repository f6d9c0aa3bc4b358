"""Scores, w e [1, x - origin], whose spread is the middle of a sandwich covariance."""

from chanford.kernels.blocks.block import load_block, new_block, rows_per_block, weigh
from chanford.kernels.blocks.layout import COLUMNS, ROWS
from chanford.kernels.blocks.prefetch import NEXT, fetch_ahead
from chanford.kernels.jit import Floats, Integers, Matrix, entry
from chanford.kernels.simd.memory import address, release, scratch
from chanford.kernels.simd.tiles import load_tile, store_tile, transpose
from chanford.kernels.simd.vectors import load, multiply_add, splat, store
from chanford.kernels.states.chan import all_finite
from chanford.kernels.target import LANES

WEIGHT, SCORE = range(2)  # a row of sums: sum w, then the score, then padding


def sums_width(predictors: int) -> int:
    return SCORE + 1 + -(-predictors // LANES) * LANES


@entry
def add_scores(chunk: Integers, origin: Floats, residual: Floats, slots: Integers, sums: Matrix) -> bool:
    """Add row i's weight and score to sums[slots[i]]. Returns whether the sums are finite.

    e = (row - origin) . residual, over X and y. `origin` is the values and then the remainders.
    """
    layout, size = address(chunk), sums.shape[1]
    block_rows = rows_per_block(layout[COLUMNS], layout[ROWS])
    block = new_block(layout[COLUMNS], block_rows)
    factors, turned = scratch(block.values, LANES), scratch(block.values, LANES * LANES)
    for first in range(0, layout[ROWS], block_rows):
        weigh(block, layout, load_block(block, layout, first, 0))
        count, ahead = min(block_rows, layout[ROWS] - first), block.queue[NEXT]
        for i in range(0, count, LANES):
            errors, live = splat(0.0), min(LANES, count - i)
            for j in range(block.width):
                ahead = fetch_ahead(block.queue, ahead, 1)
                cell = block.values + (j * block.pitch + i)
                z = (load(cell) - origin[j]) - origin[block.width + j]
                store(cell, z)
                errors = multiply_add(z, residual[j], errors)
            store(factors, errors * load(block.weights + i))
            for k in range(live):
                sums[slots[first + i + k], WEIGHT] += block.weights[i + k]
                sums[slots[first + i + k], SCORE] += factors[k]
            for j in range(0, size - SCORE - 1, LANES):
                tile = load_tile(block.values + (j * block.pitch + i), block.pitch, LANES)
                store_tile(turned, LANES, transpose(tile))
                for k in range(live):
                    target = address(sums) + (slots[first + i + k] * size + SCORE + 1 + j)
                    store(target, multiply_add(factors[k], load(turned + k * LANES), load(target)))
    release(block.values)
    return all_finite(address(sums), sums.size)


@entry
def sum_windows(scores: Matrix, windows: Matrix) -> None:
    """windows[i] = the sum of as many scores from i on as make the last window end with the last score."""
    length, width = len(scores) - len(windows) + 1, scores.shape[1]
    for j in range(width):
        windows[0, j] = 0.0
    for i in range(length):
        for j in range(width):
            windows[0, j] += scores[i, j]
    for i in range(1, len(windows)):
        for j in range(width):
            windows[i, j] = windows[i - 1, j] + (scores[i + length - 1, j] - scores[i - 1, j])


@entry
def add_sums_at(sums: Matrix, slots: Integers, others: Matrix) -> None:
    """sums[slots[k]] += others[k], without the temporaries of NumPy's indexing."""
    size = sums.shape[1]
    for k in range(len(others)):
        target, other = address(sums) + slots[k] * size, address(others) + k * size
        for j in range(size):
            target[j] += other[j]
