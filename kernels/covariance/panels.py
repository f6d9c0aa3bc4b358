"""The covariance of wide data, in steps that threads share by column rather than by row.

A panel is a run of blocks, one in each row of a matrix. Threads first centre strips of its columns,
then multiply patches of the one scatter matrix, so memory does not grow with their number.
"""

from typing import Annotated

from numba import types

from chanford.kernels.blocks.block import (
    SPARE_COLUMNS,
    STEP,
    centre,
    load_block,
    new_block,
    rows_per_block,
    weigh,
    with_values,
)
from chanford.kernels.blocks.layout import COLUMNS
from chanford.kernels.blocks.prefetch import clear_queue, enqueue
from chanford.kernels.covariance.gram import (
    BLOCKS_PER_SUM,
    Patch,
    add_large_tiles,
    flush_sums,
    new_sums,
    sums_height,
)
from chanford.kernels.jit import Floats, Integers, Matrix, entry
from chanford.kernels.simd.memory import address, aligned_zeros, location, release, scratch
from chanford.kernels.states.chan import MEAN
from chanford.kernels.target import LARGE_TILE, LINE

WIDE = 640  # beyond this many columns a block outgrows the cache, and panels are faster
_PANEL_VALUES = BLOCKS_PER_SUM * 256 * WIDE

Strip = Annotated[tuple[int, int], types.UniTuple(types.int64, 2)]  # the columns left <= j < right


def new_panel(width: int, rows: int, state_size: int) -> tuple[Matrix, int]:
    """Room for some of these rows, as one block in each row of a matrix, and the rows in a block."""
    values = max(_PANEL_VALUES, state_size)
    block_rows = rows_per_block(width, min(rows, values // width))
    blocks = max(1, min(BLOCKS_PER_SUM, values // (width * block_rows), -(-rows // block_rows)))
    return aligned_zeros(blocks, (width + SPARE_COLUMNS) * (block_rows + LINE // 8)), block_rows


@entry
def centre_strip(
    states: Matrix, totals: Floats, chunk: Integers, panel: Matrix, block_rows: int, first: int, strip: Strip
) -> None:
    """Fill a strip of the panel from row `first` on, and update their means.

    Every strip starts from the same `totals` and ends with the same ones. The first strip stores them.
    """
    state, layout, left, width = address(states), address(chunk), strip[0], strip[1] - strip[0]
    own, room, full_width = scratch(state, MEAN + 2 * width), new_block(width, block_rows), layout[COLUMNS]
    for k in range(MEAN):
        own[k] = totals[k]
    for j in range(width):
        own[MEAN + j], own[MEAN + width + j] = state[MEAN + left + j], state[MEAN + full_width + left + j]
    for b in range(len(panel)):
        block = with_values(room, address(panel) + (b * panel.shape[1] + left * room.pitch), width)
        rows = load_block(block, layout, first + b * block_rows, left)
        weigh(block, layout, rows)
        centre(own, block, rows)
    for j in range(width):
        state[MEAN + left + j], state[MEAN + full_width + left + j] = own[MEAN + j], own[MEAN + width + j]
    for k in range(MEAN if left == 0 else 0):
        state[k] = own[k]
    release(room.values)


@entry
def multiply_patch(states: Matrix, panel: Matrix, block_rows: int, rows: int, patch: Patch) -> None:
    """Add one patch of Z'Z to the scatter, for the panel's first `rows` rows."""
    (top, bottom, left, right), wide = patch, LARGE_TILE[1]
    sums, room = new_sums(patch), new_block(bottom - top + wide, block_rows)
    share = (bottom - top) * wide // (right - left) + 1
    for b in range(len(panel)):
        block = with_values(room, address(panel) + b * panel.shape[1], 0)
        padded = min(block_rows, (rows - b * block_rows + STEP - 1) // STEP * STEP)
        for j in range(left, right, wide):
            # Request the next columns on the right, and a share of the next block's on the left.
            following = (
                8 * room.pitch * (j + wide) if j + wide < right else panel.strides[0] + 8 * room.pitch * left
            )
            later = panel.strides[0] + 8 * room.pitch * (top + (j - left) // wide * share)
            clear_queue(room.queue)
            enqueue(room.queue, location(block.values) + following, 8 * room.pitch * wide)
            enqueue(room.queue, location(block.values) + later, 8 * room.pitch * min(share, bottom - top))
            add_large_tiles(sums + (j - left) * sums_height(patch), (top, bottom, j, j + wide), block, padded)
    flush_sums(sums, patch, wide, address(states))
    release(sums)
    release(room.values)
