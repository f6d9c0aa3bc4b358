"""The fast route to a triangular factor: Cholesky's, of a scatter that is well enough conditioned."""

from chanford.kernels.chan import MEAN, WIDTH
from chanford.kernels.dense import cholesky, dot, invert_triangle, pitch_for
from chanford.kernels.jit import Matrix, entry, inner
from chanford.kernels.scatter import scatter_row
from chanford.kernels.simd.memory import address, allocate, release
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.triangle import CHAIN, NEGLIGIBLE, triangle_start

# The largest variance inflation factor to accept: it multiplies the scatter's rounding errors.
# The pivots alone are no safe test.
MOST_INFLATION = 1e4


@inner
def factor_scatter(moments: Pointer, state: Pointer, work: Pointer) -> bool:
    """Make the empty `state` the triangle of a scatter state, if that is safe, and return whether it is.

    `work` is 2 * width * pitch_for(width) zeros.
    """
    width = int(moments[WIDTH])
    pitch, r = pitch_for(width), state + triangle_start(width)
    inverse = work + width * pitch
    for i in range(width):
        row = scatter_row(moments, i)[0]
        for j in range(i, width):
            work[i * pitch + j] = row[j]
        if row[i] == 0.0:  # a constant column stays out of the way
            work[i * pitch + i] = 1.0
    cholesky(work, pitch, width)
    invert_triangle(work, pitch, width, inverse)
    for i in range(width):
        squares, line = scatter_row(moments, i)[0][i], inverse + i * pitch
        if 0.0 < squares < NEGLIGIBLE or not squares * dot(line, line, width) <= MOST_INFLATION:
            return False
    for k in range(MEAN + 2 * width):
        state[k] = moments[k]
    for i in range(width):
        for j in range(i, width if scatter_row(moments, i)[0][i] != 0.0 else i):
            r[i * width + j] = work[i * pitch + j]
    r[CHAIN] = 1.0
    return True


@entry
def factor_stack(moments: Matrix, states: Matrix) -> bool:
    """`factor_scatter` for stacks of one state."""
    width = int(moments[0, WIDTH])
    work = allocate(2 * width * pitch_for(width))
    safe = factor_scatter(address(moments), address(states), work)
    release(work)
    return safe
