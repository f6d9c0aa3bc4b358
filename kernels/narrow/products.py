"""The Gram matrix of rows that are packed as cells, shape (panels, depth, PANEL)."""

from typing import Annotated, Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from chanford.kernels.jit import Matrix, entry, inline
from chanford.kernels.simd.cells import BROAD, PANEL, TALL, add_cell_tile
from chanford.kernels.simd.memory import address, aligned_zeros, location, prefetch, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.states.chan import SPLIT, WIDTH
from chanford.kernels.states.scatter import scatter_row
from chanford.kernels.target import LINE

IntegerCells = Annotated[NDArray[np.int32], types.int32[:, :, ::1]]
SingleCells = Annotated[NDArray[np.float32], types.float32[:, :, ::1]]

DEPTH = 1024  # at most. So many pairs of 8-bit products stay far below 2^31.


def new_cells(width: int, depth: int, dtype: Any) -> NDArray[Any]:
    return aligned_zeros(-(-width // PANEL), depth, PANEL, dtype=dtype)


@inline
def _add_panel(state: Pointer, cells: Any, depth: int, panel: int, run: int, stretch: int) -> None:
    """Add the products of one panel's columns to those rows of the scatter, and none to its remainders.

    Registers sum a `run` of cells, and a patch sums a `stretch` of them. Longer sums are float64.
    """
    width, split, top = int(state[WIDTH]), int(state[SPLIT]), panel * PANEL
    height, sums = min(PANEL, (split or width) - top), scratch(address(cells), PANEL * PANEL)
    for other in range((split or top) // PANEL, len(cells)):
        left = other * PANEL
        down, across = address(cells) + top * cells.shape[1], address(cells) + left * cells.shape[1]
        for start in range(0, depth, stretch):
            for k in range(PANEL * PANEL):
                sums[k] = 0
            for k in range(start, min(start + stretch, depth), run):
                soon = location(across + (k + run) * PANEL)  # the next run, or else the next panel's first
                for j in range(0, min(PANEL, width - left), BROAD):
                    for i in range(0, height if split else min(height, left + j + BROAD - top), TALL):
                        for _ in range(run * TALL * BROAD * 4 // (PANEL * LINE)):
                            prefetch(soon)
                            soon += LINE
                        lefts, rights = down + (k * PANEL + i), across + (k * PANEL + j)
                        add_cell_tile(sums + (i * PANEL + j), lefts, rights, min(run, depth - k))
            for i in range(height):
                first = max(left, split or top + i)
                high, own = scatter_row(state, top + i)[0] + first, sums + (i * PANEL + first - left)
                if first == left and left + PANEL <= width:  # a constant length, which leaves no scalar tail
                    for j in range(PANEL):
                        high[j] += own[j]
                else:
                    for j in range(min(left + PANEL, width) - first):
                        high[j] += own[j]


@entry
def add_integer_panel(states: Matrix, cells: IntegerCells, depth: int, panel: int) -> None:
    _add_panel(address(states), cells, depth, panel, 64, DEPTH)


@entry
def add_single_panel(states: Matrix, cells: SingleCells, depth: int, panel: int) -> None:
    """Equal terms all round the same way, so only short sums keep the error below 1e-6."""
    _add_panel(address(states), cells, depth, panel, 32, 512)
