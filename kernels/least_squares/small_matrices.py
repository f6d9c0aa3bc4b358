"""Factorisations of small dense matrices.

They are here, and not left to LAPACK, so that other kernels can call them, and because a BLAS thread
goes on spinning long after its call and takes a core from the next pass. Matrices are row-major, with
a `pitch` that is a multiple of STEP and zeros beyond their last column.
"""

from collections.abc import Callable

from chanford.kernels.blocks.block import STEP
from chanford.kernels.jit import inline, inner, shared
from chanford.kernels.simd.memory import scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.tiles import add_outer, load_tile, splat_tile, zero_tile
from chanford.kernels.simd.vectors import load, sqrt, store, total
from chanford.kernels.target import LANES, LINE


@shared
def pitch_for(width: int) -> int:
    """Room for whole strips of STEP columns. The extra line keeps rows out of each other's cache sets."""
    return (width + STEP - 1) // STEP * STEP + (LINE // 8 if width > 64 else 0)


def _eliminator(lines: int) -> Callable[..., None]:
    size = 4 * lines

    @inline
    def eliminate(
        target: Pointer, factors: Pointer, strides: tuple[int, int], strip: Pointer, pitch: int, count: int
    ) -> None:
        """Line m of `target` -= the sum of factors[m, k] * strip[k], over `count` rows of STEP columns."""
        sums = zero_tile(size)
        for k in range(count):
            down = splat_tile(factors + k * strides[1], strides[0], lines)
            sums = add_outer(sums, down, load_tile(strip + k * pitch, LANES, 4))
        for k in range(size):
            place = target + (k // 4 * pitch + k % 4 * LANES)
            store(place, load(place) - sums[k])

    return eliminate


# Lines go in threes for all that comes before them, which is what fills the registers.
_eliminate, _eliminate_three = _eliminator(1), _eliminator(3)


@inline
def _divide(target: Pointer, divisor: float) -> None:
    for k in range(0, STEP, LANES):
        store(target + k, load(target + k) / divisor)


@inner
def clear(matrix: Pointer, size: int) -> None:
    for k in range(size):
        matrix[k] = 0.0


@inner
def cholesky(matrix: Pointer, pitch: int, width: int) -> None:
    """Replace an upper triangle S by R, with R'R = S. If S is not positive definite, R holds NaN."""
    for left in range(0, width, STEP):
        bottom = min(left + STEP, width)
        for i in range(bottom):
            line, top = matrix + i * pitch, i - i % 3 if i < bottom - bottom % 3 else 0
            if i == top > 0:
                _eliminate_three(line + left, matrix + i, (1, pitch), matrix + left, pitch, i)
            above = matrix + top * pitch
            _eliminate(line + left, above + i, (1, pitch), above + left, pitch, i - top)
            _divide(line + left, line[i] if i < left else sqrt(line[i]))
            for j in range(left, i):
                line[j] = 0.0


@inner
def invert_triangle(r: Pointer, pitch: int, width: int, inverse: Pointer) -> None:
    """inverse = R^-1, for the first `width` rows and columns."""
    clear(inverse, width * pitch)
    for i in range(width):
        inverse[i * pitch + i] = 1.0
    for left in range(0, width, STEP):
        bottom = min(left + STEP, width)
        for i in range(bottom - 1, -1, -1):
            line, end = inverse + i * pitch, i - i % 3 + 3 if i < bottom - bottom % 3 else bottom
            factors, below = r + (i * pitch + i + 1), line + (pitch + left)
            if i + 1 == end < bottom:
                _eliminate_three(
                    below + -3 * pitch, factors + -2 * pitch, (pitch, 1), below, pitch, bottom - end
                )
            _eliminate(line + left, factors, (pitch, 1), below, pitch, end - i - 1)
            _divide(line + left, r[i * pitch + i])


@inner
def back_substitute(r: Pointer, pitch: int, width: int, column: int, x: Pointer) -> None:
    """Solve R[:width, :width] x = R[:width, column]."""
    for i in range(width - 1, -1, -1):
        line = r + i * pitch
        x[i] = (line[column] - dot(line + (i + 1), x + (i + 1), width - i - 1)) / line[i]


@inner
def dot(a: Pointer, b: Pointer, count: int) -> float:
    whole, sums = count - count % LANES, zero_tile(1)
    for k in range(0, whole, LANES):
        sums = add_outer(sums, load_tile(a + k, 0, 1), load_tile(b + k, 0, 1))
    result = total(sums[0])
    for k in range(whole, count):
        result += a[k] * b[k]
    return result


@inner
def column_squares(matrix: Pointer, pitch: int, rows: int, width: int, squares: Pointer) -> None:
    clear(squares, width)
    for i in range(rows):
        for j in range(width):
            squares[j] += matrix[i * pitch + j] ** 2


@inner
def pivoted_qr(
    matrix: Pointer, pitch: int, rows: int, pivots: int, width: int, order: Pointer, floor: float
) -> int:
    """Householder QR of `rows` rows, taking the largest of the first `pivots` columns at each step.

    Swaps `order` as it swaps columns. Stops when no column's norm exceeds `floor`, and returns the steps.
    """
    squares, dots = scratch(matrix, pivots), scratch(matrix, width)
    for k in range(rows):
        corner = matrix + (k * pitch + k)
        column_squares(corner, pitch, rows - k, pivots - k, squares)
        best = 0
        for j in range(pivots - k):
            best = j if squares[j] > squares[best] else best
        norm = sqrt(squares[best])
        if not norm > floor:
            return k
        order[k], order[k + best] = order[k + best], order[k]
        for i in range(rows):
            line = matrix + (i * pitch + k)
            line[0], line[best] = line[best], line[0]
        pivot = -norm if corner[0] >= 0.0 else norm
        corner[0] -= pivot
        clear(dots, width - k)
        for i in range(rows - k):
            line, head = corner + i * pitch, corner[i * pitch]
            for j in range(1, width - k):
                dots[j] += head * line[j]
        scale = 1.0 / pivot / corner[0]
        for i in range(rows - k):
            line, step = corner + i * pitch, scale * corner[i * pitch]
            for j in range(1, width - k):
                line[j] += step * dots[j]
            line[0] = 0.0
        corner[0] = pivot
    return rows
