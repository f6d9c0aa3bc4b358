"""Adding Z'Z to a scatter matrix, for centred blocks Z: where a covariance spends its time."""

from collections.abc import Callable
from typing import Annotated

from numba import types

from chanford.kernels.blocks.block import (
    SPARE_COLUMNS,
    Block,
    centre,
    load_block,
    new_block,
    rows_per_block,
    weigh,
)
from chanford.kernels.blocks.layout import COLUMNS, ROWS
from chanford.kernels.blocks.prefetch import NEXT, fetch_ahead
from chanford.kernels.jit import Integers, Matrix, entry, inline, inner, shared
from chanford.kernels.simd.memory import address, allocate, release, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.tiles import add_outer, add_square, add_totals, load_tile, zero_tile
from chanford.kernels.states.chan import SPLIT, add_to_pair, all_finite
from chanford.kernels.states.scatter import scatter_row
from chanford.kernels.target import LANES, LARGE_TILE, SMALL_TILE

# The entries (i, j) with top <= i < bottom, left <= j < right and i <= j.
Patch = Annotated[tuple[int, int, int, int], types.UniTuple(types.int64, 4)]

BLOCKS_PER_SUM = 16  # blocks summed plainly before the compensated state takes over
_LARGE = 160  # from this many columns, large tiles are faster


@inline
def sums_height(patch: Patch) -> int:
    return patch[1] - patch[0] + SPARE_COLUMNS


@inline
def new_sums(patch: Patch) -> Pointer:
    """Zeros for a patch, as one tile-wide matrix after another. Afterwards, `release` them."""
    return allocate(sums_height(patch) * (patch[3] - patch[2] + SPARE_COLUMNS))


def _multiplier(tall: int, wide: int) -> Callable[[Pointer, Patch, Block, int], None]:
    size = tall * wide

    @inner
    def add_products(sums: Pointer, patch: Patch, block: Block, rows: int) -> None:
        """sums += a patch of Z'Z. Each lane of a tile sums over its own rows."""
        (top, bottom, left, right), pitch, ahead = patch, block.pitch, block.queue[NEXT]
        for j in range(left, right, wide):
            for i in range(top, min(j + wide, bottom), tall):
                tile, lefts, rights = zero_tile(size), block.values + i * pitch, block.values + j * pitch
                if tall == wide and i == j:
                    for k in range(0, rows, LANES):
                        ahead = fetch_ahead(block.queue, ahead, 1)
                        tile = add_square(tile, load_tile(lefts + k, pitch, tall))
                else:
                    for k in range(0, rows, LANES):
                        ahead = fetch_ahead(block.queue, ahead, 1)
                        down, across = load_tile(lefts + k, pitch, tall), load_tile(rights + k, pitch, wide)
                        tile = add_outer(tile, down, across)
                add_totals(sums + ((j - left) * sums_height(patch) + (i - top) * wide), tile)
        block.queue[NEXT] = ahead

    return add_products


add_small_tiles, add_large_tiles = _multiplier(*SMALL_TILE), _multiplier(*LARGE_TILE)


@inner
def flush_sums(sums: Pointer, patch: Patch, wide: int, state: Pointer) -> None:
    """Move `sums` into the state's scatter."""
    top, bottom, left, right = patch
    terms = scratch(sums, right - left + wide)
    for i in range(top, bottom):
        for j in range(max(i - left, 0) // wide * wide, right - left, wide):
            piece = sums + (j * sums_height(patch) + (i - top) * wide)
            for k in range(wide):
                terms[j + k], piece[k] = piece[k], 0.0
        high, low = scatter_row(state, i)
        for j in range(max(i, left), right):
            high[j], low[j] = add_to_pair(high[j], low[j], terms[j - left])


@shared
def is_thin(width: int, split: int) -> bool:
    """Whether a cross covariance has so few columns on one side that reading the other is the cost."""
    return 0 < min(split, width - split) <= 16 and width <= 1 << 14


@entry
def add_chunk(states: Matrix, chunk: Integers) -> bool:
    """Add a chunk's rows to a stack of one state. Returns whether the result is finite."""
    state, layout = address(states), address(chunk)
    width, split = layout[COLUMNS], int(state[SPLIT])
    patch, large = (0, split or width, split, width), width >= _LARGE
    block_rows = rows_per_block(min(width, 72) if is_thin(width, split) else width, layout[ROWS])
    block, sums, unflushed = new_block(width, block_rows), new_sums(patch), 0
    for first in range(0, layout[ROWS], block_rows):
        rows = load_block(block, layout, first, 0)
        weigh(block, layout, rows)
        centre(state, block, rows)
        if large:
            add_large_tiles(sums, patch, block, rows)
        else:
            add_small_tiles(sums, patch, block, rows)
        unflushed += 1
        if unflushed == BLOCKS_PER_SUM or first + block_rows >= layout[ROWS]:
            flush_sums(sums, patch, LARGE_TILE[1] if large else SMALL_TILE[1], state)
            unflushed = 0
    release(sums)
    release(block.values)
    return all_finite(state, states.size)
