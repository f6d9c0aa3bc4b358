"""Rows as float32 cells. They are centred, weighted and scaled in float64, and rounded only then."""

from typing import Annotated, Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from chanford.kernels.jit import Floats, Matrix, entry, inline
from chanford.kernels.narrow.products import SingleCells
from chanford.kernels.simd.cells import PANEL
from chanford.kernels.simd.memory import address
from chanford.kernels.states.chan import SPLIT
from chanford.kernels.states.scatter import scatter_row

Singles = Annotated[NDArray[np.float32], types.Array(types.float32, 2, "C", readonly=True)]
Doubles = Annotated[NDArray[np.float64], types.Array(types.float64, 2, "C", readonly=True)]


@inline
def _pack(rows: Any, roots: Floats, terms: Matrix, cells: SingleCells, first: int) -> None:
    """Fill the cells from depth `first` on. `terms` has the means, their remainders and the scales."""
    width = rows.shape[1]
    for k in range(len(rows)):
        root = roots[k]
        for left in range(0, width, PANEL):
            row, high = address(rows) + (k * width + left), address(terms) + left
            low, scale = high + width, high + 2 * width
            out = address(cells) + (left * cells.shape[1] + (first + k) * PANEL)
            for j in range(min(PANEL, width - left)):
                out[j] = ((row[j] - high[j]) - low[j]) * root * scale[j] if root > 0.0 else 0.0


@entry
def pack_singles(rows: Singles, roots: Floats, terms: Matrix, cells: SingleCells, first: int) -> None:
    _pack(rows, roots, terms, cells, first)


@entry
def pack_doubles(rows: Doubles, roots: Floats, terms: Matrix, cells: SingleCells, first: int) -> None:
    _pack(rows, roots, terms, cells, first)


@entry
def rescale_rows(states: Matrix, units: Floats, top: int, bottom: int) -> None:
    """Multiply entry (i, j) of these rows of the scatter by units[i] units[j]."""
    for i in range(top, bottom):
        high, unit = scatter_row(address(states), i)[0], units[i]
        for j in range(np.uint64(int(states[0, SPLIT]) or i), np.uint64(len(units))):
            high[j] = high[j] * unit * units[j]
