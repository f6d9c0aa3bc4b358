"""A state for each run of rows, and merges and readings of whole stacks of states."""

from chanford.kernels.blocks.block import centre, load_block, new_block, rows_per_block, weigh
from chanford.kernels.blocks.layout import AWEIGHTS, COLUMNS, ROWS
from chanford.kernels.blocks.rows import FREQUENCY, PRECISION, VALUES, read_row, restore_weights
from chanford.kernels.covariance.gram import add_small_tiles, flush_sums, new_sums
from chanford.kernels.jit import Integers, Matrix, entry, inner
from chanford.kernels.least_squares.householder import absorb_block, add_log_precision
from chanford.kernels.simd.memory import address, release, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.states.chan import OMITTED, WIDTH, all_finite
from chanford.kernels.states.scatter import (
    divisor_for,
    merge_scatter,
    read_scatter,
    step_scatter,
    to_correlation,
)
from chanford.kernels.states.triangle import is_sound, merge_triangle, step_triangle
from chanford.kernels.target import SMALL_TILE

_FEW = 4  # a run of no more rows is faster by Welford's steps than as a padded block


@entry
def add_scatter_runs(states: Matrix, chunk: Integers, bounds: Integers) -> bool:
    """Add rows `bounds[k]` to `bounds[k + 1]` to scatter state k. Returns whether the results are finite."""
    layout = address(chunk)
    patch = (0, layout[COLUMNS], 0, layout[COLUMNS])
    block_rows = rows_per_block(layout[COLUMNS], layout[ROWS])
    block, sums = new_block(layout[COLUMNS], block_rows), new_sums(patch)
    row, finite = scratch(sums, VALUES + block.width), True
    for k in range(len(states)):
        state, layout[ROWS] = address(states) + k * states.shape[1], bounds[k + 1]
        for first in range(bounds[k], bounds[k + 1], block_rows):
            rows = load_block(block, layout, first, 0)
            weigh(block, layout, rows)
            if layout[ROWS] - first > _FEW:
                centre(state, block, rows)
                add_small_tiles(sums, patch, block, rows)
                flush_sums(sums, patch, SMALL_TILE[1], state)
            else:
                state[OMITTED] += block.summary[OMITTED]
                for i in range(layout[ROWS] - first):
                    read_row(block, i, row)
                    step_scatter(state, row + VALUES, row[FREQUENCY], row[PRECISION])
            restore_weights(block, rows)
        finite &= all_finite(state, states.shape[1])
    release(sums)
    release(block.values)
    return finite


@inner
def adopt(state: Pointer, other: Pointer, size: int) -> bool:
    """Copy `other` if `state` is still all zeros, and say so."""
    fresh = state[WIDTH] == 0.0
    for k in range(size if fresh else 0):
        state[k] = other[k]
    return fresh


@entry
def merge_scatters_at(states: Matrix, slots: Integers, others: Matrix) -> bool:
    """Merge others[k] into states[slots[k]]. Returns whether the results are finite."""
    size, finite = states.shape[1], True
    for k in range(len(others)):
        state, other = address(states) + slots[k] * size, address(others) + k * size
        if not adopt(state, other, size):
            merge_scatter(state, other)
            finite &= all_finite(state, size)
    return finite


@entry
def read_matrices(states: Matrix, ddof: float, correlate: bool, out: Matrix) -> None:
    """Write each state's covariance or correlation matrix into a row of `out`."""
    for k in range(len(states)):
        state, matrix = address(states) + k * states.shape[1], address(out) + k * out.shape[1]
        read_scatter(state, 1.0 if correlate else divisor_for(state, ddof), matrix)
        if correlate:
            to_correlation(matrix, int(state[WIDTH]))


@entry
def add_triangle_runs(states: Matrix, chunk: Integers, bounds: Integers) -> bool:
    """Add rows `bounds[k]` to `bounds[k + 1]` to triangle k. Returns whether the results are sound."""
    layout, sound = address(chunk), True
    block_rows = rows_per_block(layout[COLUMNS], layout[ROWS])
    block, row = new_block(layout[COLUMNS], block_rows), scratch(address(states), VALUES + layout[COLUMNS])
    for k in range(len(states)):
        state, layout[ROWS] = address(states) + k * states.shape[1], bounds[k + 1]
        for first in range(bounds[k], bounds[k + 1], block_rows):
            rows = load_block(block, layout, first, 0)
            weigh(block, layout, rows)
            add_log_precision(state, block, rows if layout[AWEIGHTS] else 0)
            if layout[ROWS] - first > _FEW:
                centre(state, block, rows)
                absorb_block(state, block, rows)
            else:
                state[OMITTED] += block.summary[OMITTED]
                for i in range(layout[ROWS] - first):
                    read_row(block, i, row)
                    step_triangle(state, row + VALUES, block.width, row[FREQUENCY], row[PRECISION])
            restore_weights(block, rows)
        sound &= is_sound(state, block.width)
    release(block.values)
    return sound


@entry
def merge_triangles_at(states: Matrix, slots: Integers, others: Matrix) -> bool:
    """Merge others[k] into states[slots[k]]. Returns whether the results are sound."""
    size, sound = states.shape[1], True
    for k in range(len(others)):
        state, other = address(states) + slots[k] * size, address(others) + k * size
        if not adopt(state, other, size):
            merge_triangle(state, other, int(state[WIDTH]))
            sound &= is_sound(state, int(state[WIDTH]))
    return sound
