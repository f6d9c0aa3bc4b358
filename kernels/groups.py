"""A state for each run of rows, and merges and readings of whole stacks of states."""

from chanford.kernels.blocks import Block, centre, load_block, new_block, weigh
from chanford.kernels.chan import WIDTH, all_finite
from chanford.kernels.gram import add_small_tiles, flush_sums, new_sums
from chanford.kernels.jit import Integers, Matrix, entry, inner
from chanford.kernels.layout import COLUMNS, ROWS
from chanford.kernels.scatter import divisor_for, merge_scatter, read_scatter, to_correlation
from chanford.kernels.simd.memory import address, release
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.target import SMALL_TILE


@inner
def restore_weights(block: Block, rows: int) -> None:
    """Undo the padding of a block that was short, and yet is not the last."""
    for i in range(rows):
        block.frequencies[i] = block.weights[i] = 1.0


@entry
def add_runs(states: Matrix, chunk: Integers, bounds: Integers, block_rows: int) -> bool:
    """Add rows `bounds[k]` to `bounds[k + 1]` to scatter state k. Returns whether the results are finite."""
    layout = address(chunk)
    patch = (0, layout[COLUMNS], 0, layout[COLUMNS])
    block, sums = new_block(layout[COLUMNS], block_rows), new_sums(patch)
    for k in range(len(states)):
        state, layout[ROWS] = address(states) + k * states.shape[1], bounds[k + 1]
        for first in range(bounds[k], bounds[k + 1], block_rows):
            rows = load_block(block, layout, first, 0)
            weigh(block, layout, rows)
            centre(state, block, rows)
            add_small_tiles(sums, patch, block, rows)
            flush_sums(sums, patch, SMALL_TILE[1], state)
            restore_weights(block, rows)
    release(sums)
    release(block.values)
    return all_finite(address(states), states.size)


@inner
def adopt(state: Pointer, other: Pointer, size: int) -> bool:
    """Copy `other` if `state` is still all zeros, and say so."""
    fresh = state[WIDTH] == 0.0
    for k in range(size if fresh else 0):
        state[k] = other[k]
    return fresh


@entry
def merge_at(states: Matrix, slots: Integers, others: Matrix) -> bool:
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
