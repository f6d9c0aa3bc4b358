"""Finding the rows that lack a value."""

import numpy as np

from chanford.kernels.blocks.block import MOST_ROWS, STEP, load_block, new_block, with_values
from chanford.kernels.blocks.layout import COLUMNS, ROWS
from chanford.kernels.jit import Floats, Integers, entry
from chanford.kernels.simd.memory import address, release


@entry
def mark_incomplete_rows(chunk: Integers, frequencies: Floats) -> None:
    """Set frequencies[i] to NaN where row i has a NaN."""
    layout = address(chunk)
    room = new_block(STEP, MOST_ROWS)
    for first in range(0, layout[ROWS], MOST_ROWS):
        marks = address(frequencies) + first
        for left in range(0, layout[COLUMNS], STEP):
            block = with_values(room, room.values, min(STEP, layout[COLUMNS] - left))
            load_block(block, layout, first, left)
            for j in range(block.width):
                column = block.values + j * block.pitch
                for i in range(min(MOST_ROWS, layout[ROWS] - first)):
                    marks[i] = np.nan if column[i] != column[i] and marks[i] > 0.0 else marks[i]
    release(room.values)
