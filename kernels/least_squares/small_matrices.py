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
from chanford.kernels.simd.tiles import add_outer, load_tile, splat_tile, store_tile, zero_tile
from chanford.kernels.simd.vectors import load, sqrt, store, total
from chanford.kernels.states.chan import clear
from chanford.kernels.target import LANES, LINE


@shared
def pitch_for(width: int) -> int:
    """Room for whole strips of STEP columns. The extra line keeps rows out of each other's cache sets."""
    return (width + STEP - 1) // STEP * STEP + (LINE // 8 if width > 64 else 0)


def _eliminator(lines: int) -> Callable[..., None]:
    size = 4 * lines

    @inline
    def eliminate(
        target: Pointer, factors: Pointer, strides: tuple[int, int], strip: Pointer, count: int
    ) -> None:
        """Line m of `target` -= the sum of factors[m, k] * strip[k], over `count` lines of STEP columns."""
        sums = zero_tile(size)
        for k in range(count):
            down = splat_tile(factors + k * strides[1], strides[0], lines)
            sums = add_outer(sums, down, load_tile(strip + k * STEP, LANES, 4))
        for k in range(size):
            store(target + k * LANES, load(target + k * LANES) - sums[k])

    return eliminate


# Lines go in threes for all that comes before them, which is what fills the registers.
_eliminate, _eliminate_three = _eliminator(1), _eliminator(3)


@inline
def _divide(target: Pointer, divisor: float) -> None:
    for k in range(0, STEP, LANES):
        store(target + k, load(target + k) / divisor)


@shared
def strip_start(left: int) -> int:
    """Where the strip from column `left` on starts, in a triangle that is packed a strip at a time."""
    return left * (left + STEP) // 2


@inner
def factor_strip(packed: Pointer, width: int, left: int, top: int, bottom: int) -> None:
    """Replace these rows of one strip of S by those of R, with R'R = S. NaN if S is not positive definite.

    That needs the rows above, and R's columns before `bottom`.
    """
    strip = packed + strip_start(left)
    for first in range(top, bottom, STEP):
        columns, count = packed + strip_start(first), min(STEP, width - first)
        for m in range(count):
            i, done = first + m, first + m - m % 3 if m < count - count % 3 else 0
            line, pivot = strip + i * STEP, columns + (i * STEP + m)
            if i == done > 0:
                _eliminate_three(line, columns + m, (1, STEP), strip, i)
            _eliminate(line, columns + (done * STEP + m), (1, STEP), strip + done * STEP, i - done)
            _divide(line, pivot[0] if first < left else sqrt(pivot[0]))
            for j in range(i - left):
                line[j] = 0.0


@inner
def invert_strip(
    r: Pointer, pitch: int, width: int, left: int, inverse: Pointer, inverse_pitch: int, strip: Pointer
) -> None:
    """Write the STEP columns of R^-1 from `left` on, down to their diagonal. `strip` is room for them."""
    bottom = min(left + STEP, width)
    clear(strip, bottom * STEP)
    for i in range(bottom - 1, -1, -1):
        line, end = strip + i * STEP, i - i % 3 + 3 if i < bottom - bottom % 3 else bottom
        factors, below = r + (i * pitch + i + 1), line + STEP
        if i + 1 == end < bottom:
            _eliminate_three(line + -2 * STEP, factors + -2 * pitch, (pitch, 1), below, bottom - end)
        if i >= left:
            line[i - left] += 1.0
        _eliminate(line, factors, (pitch, 1), below, end - i - 1)
        _divide(line, r[i * pitch + i])
        store_tile(inverse + (i * inverse_pitch + left), LANES, load_tile(line, LANES, 4))


@inner
def invert_triangle(r: Pointer, pitch: int, width: int, inverse: Pointer, room: Pointer) -> None:
    """inverse = R^-1, for the first `width` rows and columns. `room` holds STEP * width floats."""
    clear(inverse, width * pitch)
    for left in range(0, width, STEP):
        invert_strip(r, pitch, width, left, inverse, pitch, room)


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
