"""Per-column moments with weights or gaps. Each column has a state of its own, so it omits its own cells."""

from chanford.kernels.blocks.block import (
    STEP,
    Block,
    centre,
    load_block,
    merge_mean,
    new_block,
    rows_per_block,
    weigh,
    with_values,
)
from chanford.kernels.blocks.layout import OMIT, ROWS
from chanford.kernels.blocks.prefetch import NEXT, fetch_ahead
from chanford.kernels.jit import Integers, Matrix, entry, inner
from chanford.kernels.simd.memory import address, allocate, release, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.tiles import add_each, load_tile, multiply, subtract, sum_tile, zero_tile
from chanford.kernels.simd.vectors import total
from chanford.kernels.states.chan import MEAN, OMITTED, SPLIT, WEIGHT, WIDTH, add_to_pair
from chanford.kernels.states.powers import POWERS_SIZE, add_powers
from chanford.kernels.states.scatter import scatter_size
from chanford.kernels.target import LANES

SCATTER, STATE_SIZE = MEAN + 2, scatter_size(1, 0)
STRIP = 32  # columns in a block


@inner
def sum_of_products(block: Block, rows: int, left: Pointer, right: Pointer) -> float:
    """The dot product of two of the block's columns."""
    sums, ahead = zero_tile(4), block.queue[NEXT]
    for i in range(0, rows, STEP):
        ahead = fetch_ahead(block.queue, ahead, 2)
        sums = add_each(sums, load_tile(left + i, LANES, 4), load_tile(right + i, LANES, 4))
    block.queue[NEXT] = ahead
    return total(sum_tile(sums))


@inner
def _sum_powers(block: Block, rows: int, j: int, sums: Pointer) -> None:
    """Write column j's sums about the block's own mean, as the body of a state of powers."""
    column, shift, offset = (
        block.values + j * block.pitch,
        block.summary[MEAN + j],
        block.summary[MEAN + block.width + j],
    )
    squares, cubes, fourths, ahead = zero_tile(2), zero_tile(2), zero_tile(2), block.queue[NEXT]
    for i in range(0, rows, 2 * LANES):
        ahead = fetch_ahead(block.queue, ahead, 1)
        z = subtract(subtract(load_tile(column + i, LANES, 2), shift), offset)
        weighted = multiply(z, load_tile(block.weights + i, LANES, 2))
        square = multiply(z, z)
        squares, cubes = add_each(squares, weighted, z), add_each(cubes, weighted, square)
        fourths = add_each(fourths, multiply(weighted, z), square)
    block.queue[NEXT] = ahead
    sums[0], sums[2], sums[4] = total(sum_tile(squares)), total(sum_tile(cubes)), total(sum_tile(fourths))
    sums[1] = sums[3] = sums[5] = 0.0


@inner
def share_out(group: Pointer, width: int, states: Pointer, size: int) -> None:
    """Give each of `width` states of one column the totals of `group`, and its own mean."""
    for j in range(width):
        state = states + j * size
        for field in range(OMITTED, MEAN):
            state[field] = group[field]
        state[WIDTH], state[SPLIT] = 1.0, 0.0
        state[MEAN], state[MEAN + 1] = group[MEAN + j], group[MEAN + width + j]


@entry
def add_columns(states: Matrix, chunk: Integers, spread: bool) -> None:
    """Summarise a chunk's columns in one empty state each.

    `spread` asks for scatter as well as means, and for higher powers if the states have room. Columns with
    the same rows share totals on the way: a whole strip of them, unless each omits its own cells.
    """
    layout, (width, size) = address(chunk), states.shape
    sums, capacity = scratch(address(states), 6), rows_per_block(min(width, STRIP), layout[ROWS])
    sharing = 1 if layout[OMIT] else STRIP
    room, group_size = new_block(min(STRIP, width), capacity), MEAN + 2 * sharing
    groups, delta = allocate((width // sharing + 1) * group_size), scratch(room.values, STRIP)
    for first in range(0, layout[ROWS], capacity):
        for start in range(0, width, STRIP):
            strip = with_values(room, room.values, min(STRIP, width - start))
            rows = load_block(strip, layout, first, start)
            for left in range(0, strip.width, sharing):
                block = with_values(strip, strip.values + left * strip.pitch, min(sharing, strip.width))
                group = groups + (start + left) // sharing * group_size
                weigh(block, layout, rows)
                if not spread or size == POWERS_SIZE:
                    before = group[WEIGHT]
                    merge_mean(group, block, rows, delta)
                    for j in range(block.width if spread else 0):
                        _sum_powers(block, rows, j, sums)
                        state = address(states) + (start + left + j) * size
                        add_powers(state, before, sums, block.summary[WEIGHT], delta[j])
                    continue
                centre(group, block, rows)
                for j in range(block.width):
                    z = block.values + j * block.pitch
                    pair = address(states) + ((start + left + j) * size + SCATTER)
                    pair[0], pair[1] = add_to_pair(pair[0], pair[1], sum_of_products(block, rows, z, z))
    for left in range(0, width, sharing):
        group = groups + left // sharing * group_size
        share_out(group, min(sharing, width - left), address(states) + left * size, size)
    release(groups)
    release(room.values)
