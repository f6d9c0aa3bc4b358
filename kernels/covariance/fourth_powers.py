"""Each row's distance from a point, in O(d) per row."""

from chanford.kernels.blocks.block import STEP, load_block, new_block, rows_per_block, weigh
from chanford.kernels.blocks.layout import COLUMNS, ROWS
from chanford.kernels.blocks.prefetch import NEXT, fetch_ahead
from chanford.kernels.jit import Floats, Integers, entry
from chanford.kernels.simd.memory import address, release
from chanford.kernels.simd.tiles import add_each, load_tile, subtract, zero_tile
from chanford.kernels.simd.vectors import load, splat, total, where
from chanford.kernels.target import LANES


@entry
def sum_fourth_powers(chunk: Integers, origin: Floats, unit: float) -> float:
    """sum w (|x - origin|^2 / unit)^2. `origin` is the values and then the remainders."""
    layout = address(chunk)
    block_rows = rows_per_block(layout[COLUMNS], min(layout[ROWS], 4096 // layout[COLUMNS]))
    block, sums = new_block(layout[COLUMNS], block_rows), splat(0.0)
    for first in range(0, layout[ROWS], block_rows):
        rows = load_block(block, layout, first, 0)
        weigh(block, layout, rows)
        ahead = block.queue[NEXT]
        for i in range(0, rows, STEP):
            squares = zero_tile(4)
            for j in range(block.width):
                ahead = fetch_ahead(block.queue, ahead, 2)
                z = load_tile(block.values + (j * block.pitch + i), LANES, 4)
                z = subtract(subtract(z, origin[j]), origin[block.width + j])
                squares = add_each(squares, z, z)
            for k in range(4):
                weight, length = load(block.weights + (i + k * LANES)), squares[k] / unit
                sums += where(weight == 0.0, 0.0, weight * length * length)
    release(block.values)
    return total(sums)
