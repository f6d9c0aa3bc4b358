"""Per-column moments. Each column has a scatter state of its own, so it can omit its own cells."""

from chanford.kernels.ahead import NEXT, fetch_ahead
from chanford.kernels.blocks import STEP, Block, centre, load_block, new_block, weigh, with_values
from chanford.kernels.chan import MEAN, add_to_pair
from chanford.kernels.jit import Integers, Matrix, entry, inner
from chanford.kernels.layout import COLUMNS, OMIT, ROWS
from chanford.kernels.simd.memory import address, release
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.target import LANES
from chanford.kernels.simd.tiles import add_each, load_tile, sum_tile, zero_tile
from chanford.kernels.simd.vectors import total

_SCATTER = MEAN + 2
_STRIP = 32  # columns in a block


@inner
def sum_of_products(block: Block, rows: int, left: Pointer, right: Pointer) -> float:
    """The dot product of two of the block's columns."""
    sums, ahead = zero_tile(4), block.queue[NEXT]
    for i in range(0, rows, STEP):
        ahead = fetch_ahead(block.queue, ahead, 1)
        sums = add_each(sums, load_tile(left + i, LANES, 4), load_tile(right + i, LANES, 4))
    block.queue[NEXT] = ahead
    return total(sum_tile(sums))


@entry
def add_columns(states: Matrix, chunk: Integers, first_column: int, block_rows: int, spread: bool) -> None:
    """Add a chunk's columns, from `first_column` on, to one state each. `spread` asks for scatter too."""
    layout, (width, size) = address(chunk), states.shape
    whole = new_block(min(_STRIP, layout[COLUMNS]), block_rows)
    for first in range(0, layout[ROWS], block_rows):
        for start in range(0, width, _STRIP):
            strip = with_values(whole, whole.values, min(_STRIP, width - start))
            rows = load_block(strip, layout, first, first_column + start)
            for j in range(strip.width):
                state = address(states) + (start + j) * size
                column = with_values(strip, strip.values + j * strip.pitch, 1)
                if layout[OMIT] or j == 0:
                    weigh(column if layout[OMIT] else strip, layout, rows)
                centre(state, column, rows)
                if spread:
                    high, squares = (
                        state + _SCATTER,
                        sum_of_products(column, rows, column.values, column.values),
                    )
                    high[0], high[1] = add_to_pair(high[0], high[1], squares)
    release(whole.values)
