"""A factor of the scatter for data with few rows and many columns: one row for each of Welford's steps.

A step adds factor * outer(delta, delta) to the scatter, so the rows sqrt(factor) delta have the scatter
as their Gram matrix. They take O(n d), where a triangle takes O(d^2). The first is zero.
"""

from chanford.kernels.blocks.block import STEP, load_block, new_block, weigh
from chanford.kernels.blocks.layout import COLUMNS, ROWS
from chanford.kernels.blocks.rows import FREQUENCY, PRECISION, VALUES, read_row
from chanford.kernels.jit import Floats, Integers, Matrix, entry, inline
from chanford.kernels.simd.memory import address, release, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.vectors import sqrt
from chanford.kernels.states.chan import OMITTED, all_finite, combine, welford_step


@inline
def _scale(delta: Pointer, width: int, factor: float) -> None:
    root = sqrt(factor)
    for j in range(width):
        delta[j] *= root


@entry
def list_steps(head: Floats, chunk: Integers, steps: Matrix) -> bool:
    """Add a chunk to the totals and mean in `head`, and fill `steps`. Returns whether they are finite."""
    state, layout, width = address(head), address(chunk), steps.shape[1]
    block, row = new_block(layout[COLUMNS], STEP), scratch(state, VALUES + width)
    for first in range(0, layout[ROWS], STEP):
        weigh(block, layout, load_block(block, layout, first, 0))
        state[OMITTED] += block.summary[OMITTED]
        for i in range(min(STEP, layout[ROWS] - first)):
            read_row(block, i, row)
            delta = address(steps) + (first + i) * width
            _scale(
                delta, width, welford_step(state, row + VALUES, width, row[FREQUENCY], row[PRECISION], delta)
            )
    release(block.values)
    return all_finite(state, head.size)


@entry
def join_steps(head: Floats, other: Floats, step: Floats) -> None:
    """Chan's combine of two heads, with the row that it adds to their factors."""
    _scale(address(step), step.size, combine(address(head), address(other), step.size, address(step)))
