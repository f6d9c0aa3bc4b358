"""Adding Z'Z to a scatter matrix, for centred blocks Z: where a covariance spends its time."""

from typing import Annotated

from numba import types

from chanford.kernels.blocks import Block, centre, fetch_ahead, load_block, new_block, weigh
from chanford.kernels.chan import SPLIT, add_to_pair, all_finite
from chanford.kernels.jit import Integers, Matrix, entry, inner
from chanford.kernels.layout import COLUMNS, ROWS
from chanford.kernels.scatter import scatter_row
from chanford.kernels.simd.memory import address, allocate, release
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.target import LANES, TALL, WIDE
from chanford.kernels.simd.tiles import add_outer, add_totals, load_tile, zero_tile

# The entries (i, j) with top <= i < bottom, left <= j < right and i <= j.
Patch = Annotated[tuple[int, int, int, int], types.UniTuple(types.int64, 4)]

BLOCKS_PER_SUM = 16  # blocks summed plainly before the compensated state takes over
_TILE = TALL * WIDE


@inner
def new_sums(patch: Patch) -> Pointer:
    """Zeros for a patch, tile by tile. Afterwards, `release` them."""
    top, bottom, left, right = patch
    return allocate((bottom - top + TALL) * (right - left + WIDE))


@inner
def add_products(sums: Pointer, patch: Patch, block: Block, rows: int) -> None:
    """sums += a patch of Z'Z. Each lane of a tile sums over its own rows."""
    (top, bottom, left, right), pitch, ahead = patch, block.pitch, block.queue[0]
    for j in range(left, right, WIDE):
        for i in range(top, min(j + WIDE, bottom), TALL):
            tile, lefts, rights = zero_tile(_TILE), block.values + i * pitch, block.values + j * pitch
            for k in range(0, rows, LANES):
                ahead = fetch_ahead(block.queue, ahead, 1)
                tile = add_outer(tile, load_tile(lefts + k, pitch, TALL), load_tile(rights + k, pitch, WIDE))
            add_totals(sums, tile)
            sums += _TILE
    block.queue[0] = ahead


@inner
def flush_sums(sums: Pointer, patch: Patch, state: Pointer) -> None:
    """Move `sums` into the state's scatter."""
    top, bottom, left, right = patch
    for j in range(left, right, WIDE):
        for i in range(top, min(j + WIDE, bottom), TALL):
            for row in range(i, min(i + TALL, bottom)):
                high, low = scatter_row(state, row)
                for column in range(max(j, row), min(j + WIDE, right)):
                    term = sums[(column - j) * TALL + row - i]
                    high[column], low[column] = add_to_pair(high[column], low[column], term)
            for k in range(_TILE):
                sums[k] = 0.0
            sums += _TILE


@entry
def add_chunk(states: Matrix, chunk: Integers, block_rows: int) -> bool:
    """Add a chunk's rows to a stack of one state. Returns whether the result is finite."""
    state, layout = address(states), address(chunk)
    width, split = layout[COLUMNS], int(state[SPLIT])
    patch = (0, split or width, split, width)
    block, sums, unflushed = new_block(width, block_rows), new_sums(patch), 0
    for first in range(0, layout[ROWS], block_rows):
        rows = load_block(block, layout, first, 0)
        weigh(block, layout, rows)
        centre(state, block, rows)
        add_products(sums, patch, block, rows)
        unflushed += 1
        if unflushed == BLOCKS_PER_SUM or first + block_rows >= layout[ROWS]:
            flush_sums(sums, patch, state)
            unflushed = 0
    release(sums)
    release(block.values)
    return all_finite(state, states.size)
