"""The fast route to a triangular factor: Cholesky's, of a scatter that is well enough conditioned."""

import functools
from collections.abc import Callable

import numpy as np

from chanford.kernels.blocks.block import STEP
from chanford.kernels.jit import Floats, Matrix, entry
from chanford.kernels.least_squares.small_matrices import (
    dot,
    factor_strip,
    invert_strip,
    pitch_for,
    strip_start,
)
from chanford.kernels.simd.memory import address, allocate, release
from chanford.kernels.states.chan import MEAN, WIDTH, clear
from chanford.kernels.states.scatter import scatter_row
from chanford.kernels.states.triangle import CHAIN, NEGLIGIBLE, new_triangles, triangle_start

# The largest variance inflation factor to accept: it multiplies the scatter's rounding errors.
# The pivots alone are no safe test.
MOST_INFLATION = 1e4
_PANEL = 4 * STEP  # rows that are factored in one round
_SHARED_WIDTH = 256  # from here on threads share the strips

Share = Callable[[Callable[[int], object], range], object]  # calls a function on each number, on any thread


def factor_and_invert(moments: Matrix, share: Share | None = None) -> tuple[Matrix, Matrix] | None:
    """The triangle of a stack of one scatter state, and R^-1, or None unless they are accurate.

    A constant column gets zeros in R, and a 1 on the diagonal of the inverse.
    """
    width = int(moments[0, WIDTH])
    packed, states = np.empty(strip_start(width + -width % STEP)), new_triangles(1, width)
    inverse = np.zeros((width, pitch_for(width)))
    if share is None or width < _SHARED_WIDTH:
        _factor_square(moments, packed, states, width, 0, 0)
        _invert_columns(states, inverse, width, 0)
    else:
        for top in range(0, width, _PANEL):
            square = functools.partial(_factor_square, moments, packed, states, _PANEL, top)
            square(top)
            share(square, range(top + _PANEL, width, _PANEL))
        share(functools.partial(_invert_columns, states, inverse, _PANEL), range(0, width, _PANEL)[::-1])
    return (states, inverse[:, :width]) if _finish(moments, states, inverse) else None


def factors_of(moments: Matrix, share: Share | None = None) -> Matrix | None:
    """The triangles of a stack of scatter states, or None unless that is safe for all."""
    triangles = []
    for state in moments:
        if (found := factor_and_invert(state[None], share)) is None:
            return None
        triangles.append(found[0])
    return triangles[0] if len(triangles) == 1 else np.vstack(triangles)


@entry
def _factor_square(moments: Matrix, packed: Floats, states: Matrix, size: int, top: int, start: int) -> None:
    """Find the square of R from row `top` and column `start` on, both in `packed` and in the state."""
    width = int(moments[0, WIDTH])
    r = address(states) + triangle_start(width)
    for left in range(start, min(start + size, width), STEP):
        strip, count = address(packed) + strip_start(left), min(STEP, width - left)
        bottom = min(top + size, left + count)
        for i in range(top, bottom):
            row, line = scatter_row(address(moments), i)[0], strip + i * STEP
            for j in range(STEP):
                line[j] = row[left + j] if i <= left + j and j < count else 0.0
            if i >= left and row[i] == 0.0:  # a constant column stays out of the way
                line[i - left] = 1.0
        factor_strip(address(packed), width, left, top, bottom)
        for i in range(top, bottom):
            for j in range(count):
                r[i * width + left + j] = strip[i * STEP + j]


@entry
def _invert_columns(states: Matrix, inverse: Matrix, count: int, start: int) -> None:
    width, pitch = inverse.shape
    r, strip = address(states) + triangle_start(width), allocate(STEP * width)
    for left in range(start, min(start + count, width), STEP):
        invert_strip(r, width, width, left, address(inverse), pitch, strip)
    release(strip)


@entry
def _finish(moments: Matrix, states: Matrix, inverse: Matrix) -> bool:
    """Give the triangle its totals and mean. Returns whether it is accurate."""
    (width, pitch), safe = inverse.shape, True
    r = address(states) + triangle_start(width)
    for k in range(MEAN + 2 * width):
        states[0, k] = moments[0, k]
    for i in range(width):
        line, squares = address(inverse) + (i * pitch + i), scatter_row(address(moments), i)[0][i]
        if squares == 0.0:
            clear(r + i * width, width)
        else:
            safe &= squares >= NEGLIGIBLE and squares * dot(line, line, width - i) <= MOST_INFLATION
    r[CHAIN] = 1.0
    return safe
