"""The fast route to a triangular factor: Cholesky's, of a scatter that is well enough conditioned."""

from chanford.kernels.jit import Matrix, entry, inner
from chanford.kernels.least_squares.small_matrices import cholesky, dot, invert_triangle, pitch_for
from chanford.kernels.simd.memory import address, allocate, release, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.states.chan import MEAN, WIDTH
from chanford.kernels.states.scatter import scatter_row
from chanford.kernels.states.triangle import CHAIN, NEGLIGIBLE, new_triangles, triangle_start

# The largest variance inflation factor to accept: it multiplies the scatter's rounding errors.
# The pivots alone are no safe test.
MOST_INFLATION = 1e4


@inner
def _factor_and_invert(matrix: Pointer, pitch: int, width: int, inverse: Pointer) -> bool:
    """Replace an upper triangle S by R, with R'R = S, and invert that. Returns whether R is accurate."""
    squares, safe = scratch(matrix, width), True
    for i in range(width):
        squares[i] = matrix[i * pitch + i]
    cholesky(matrix, pitch, width)
    invert_triangle(matrix, pitch, width, inverse)
    for i in range(width):
        line = inverse + (i * pitch + i)
        safe &= squares[i] >= NEGLIGIBLE and squares[i] * dot(line, line, width - i) <= MOST_INFLATION
    return safe


@inner
def factor_scatter(moments: Pointer, state: Pointer, work: Pointer) -> bool:
    """Make the empty `state` the triangle of a scatter state, if that is safe, and return whether it is.

    `work` is 2 * width * pitch_for(width) zeros.
    """
    width = int(moments[WIDTH])
    pitch, r = pitch_for(width), state + triangle_start(width)
    for i in range(width):
        row = scatter_row(moments, i)[0]
        for j in range(i, width):
            work[i * pitch + j] = row[j]
        if row[i] == 0.0:  # a constant column stays out of the way
            work[i * pitch + i] = 1.0
    if not _factor_and_invert(work, pitch, width, work + width * pitch):
        return False
    for k in range(MEAN + 2 * width):
        state[k] = moments[k]
    for i in range(width):
        for j in range(i, width if scatter_row(moments, i)[0][i] != 0.0 else i):
            r[i * width + j] = work[i * pitch + j]
    r[CHAIN] = 1.0
    return True


def factors_of(moments: Matrix) -> Matrix | None:
    """The triangles of a stack of scatter states, or None unless that is safe for all."""
    states = new_triangles(len(moments), int(moments[0, WIDTH]))
    return states if _factor_stack(moments, states) else None


@entry
def _factor_stack(moments: Matrix, states: Matrix) -> bool:
    width, safe = int(moments[0, WIDTH]), True
    for k in range(len(states)):
        work = allocate(2 * width * pitch_for(width))
        safe = safe and factor_scatter(
            address(moments) + k * moments.shape[1], address(states) + k * states.shape[1], work
        )
        release(work)
    return safe


@entry
def whiten_covariance(covariance: Matrix, whitener: Matrix) -> bool:
    """whitener = R^-1, for R'R = covariance. Returns whether that is safe."""
    width, pitch = len(covariance), pitch_for(len(covariance))
    work = allocate(2 * width * pitch)
    inverse = work + width * pitch
    for i in range(width):
        for j in range(i, width):
            work[i * pitch + j] = covariance[i, j]
    safe = _factor_and_invert(work, pitch, width, inverse)
    for i in range(width):
        for j in range(width):
            whitener[i, j] = inverse[i * pitch + j]
    release(work)
    return safe
