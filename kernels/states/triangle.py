"""States whose body is R, the triangular factor of the centred columns: R'R is the scatter.

Chan's combine becomes the QR factorisation of [R1; R2; sqrt(factor) delta]. Squares are never summed
across columns, so least squares keeps the accuracy of QR. The body holds the two fields below, and
then R as a dense square, whose rows may have either sign.

Merging and stepping also run on states of Vectors.
"""

import numpy as np

from chanford.kernels.jit import Floats, Integers, Matrix, entry, inline, inner, shared
from chanford.kernels.simd.memory import address, scratch
from chanford.kernels.simd.primitive import Number, Pointer
from chanford.kernels.simd.vectors import all_true, sqrt, where
from chanford.kernels.states.chan import MEAN, WIDTH, all_finite, combine, welford_step

# Positions before R.
LOG_PRECISION = -2  # sum f log a, for the likelihood. Whoever adds rows with precisions adds to it.
CHAIN = -1  # the longest chain of merges, along which rounding errors have built up

NEGLIGIBLE = 1e-290  # a smaller sum of squares is underflowing noise, and dividing by it could overflow


@shared
def triangle_start(width: int) -> int:
    """R[i, j] is at this position of a state, plus i * width + j."""
    return MEAN + 2 * width + 2


@shared
def triangle_size(width: int) -> int:
    return triangle_start(width) + width * width


def new_triangles(count: int, width: int) -> Matrix:
    """A stack of `count` empty states."""
    states = np.zeros((count, triangle_size(width)))
    states[:, WIDTH] = width
    return states


@inline
def rotate(line: Pointer, row: Pointer, j: int, width: int) -> None:
    """The Givens rotation that moves entry j of `row` into `line`. Both are zero before it."""
    b = row[j]
    skip = b * b < NEGLIGIBLE
    if all_true(skip):  # as for most rows of R, while the data has few
        return
    a = line[j]
    norm = sqrt(a * a + b * b)
    cosine, sine = where(skip, 1.0, a / norm), where(skip, 0.0, b / norm)
    line[j] = where(skip, a, norm)
    for k in range(j + 1, width):
        line[k], row[k] = cosine * line[k] + sine * row[k], cosine * row[k] - sine * line[k]


@inner
def rotate_in(r: Pointer, pitch: int, width: int, row: Pointer, start: int) -> None:
    """R'R += outer(row, row), by rotations that use up `row`. It is zero before `start`."""
    for j in range(start, width):
        rotate(r + j * pitch, row, j, width)


@inner
def _add_delta(r: Pointer, width: int, factor: Number, delta: Pointer) -> None:
    root = sqrt(factor)
    for j in range(width):
        delta[j] *= root
    rotate_in(r, width, width, delta, 0)
    r[CHAIN] += 1.0


@inner
def merge_triangle(state: Pointer, other: Pointer, width: int) -> None:
    """Merge `other` into `state`, in O(width^3)."""
    r, theirs, row = state + triangle_start(width), other + triangle_start(width), scratch(state, width)
    for i in range(width):
        for j in range(i, width):
            row[j] = theirs[i * width + j]
        rotate_in(r, width, width, row, i)
    merge_heads(state, other, width)


@inner
def merge_heads(state: Pointer, other: Pointer, width: int) -> None:
    """Finish a merge, once R has taken the rows of the other's."""
    r, theirs, row = state + triangle_start(width), other + triangle_start(width), scratch(state, width)
    r[LOG_PRECISION] += theirs[LOG_PRECISION]
    r[CHAIN] = where(r[CHAIN] < theirs[CHAIN], theirs[CHAIN], r[CHAIN])
    _add_delta(r, width, combine(state, other, width, row), row)


@inner
def step_triangle(state: Pointer, row: Pointer, width: int, frequency: Number, precision: Number) -> None:
    """Add one row to `state`, in O(width^2)."""
    delta = scratch(state, width)
    factor = welford_step(state, row, width, frequency, precision, delta)
    _add_delta(state + triangle_start(width), width, factor, delta)


@inner
def is_sound(state: Pointer, width: int) -> bool:
    """Whether the state is finite, and each column's sum of squares is too."""
    r, squares = state + triangle_start(width), scratch(state, width)
    for i in range(width - 1, -1, -1):
        squares[i] = 0.0
        for j in range(i, width):
            squares[j] += r[i * width + j] ** 2
    return all_finite(state, triangle_start(width)) and all_finite(squares, width)


@entry
def merge_triangles(states: Matrix, others: Matrix) -> bool:
    """Merge each of `others` into its place in `states`. Returns whether the results are sound."""
    (count, size), sound = states.shape, True
    for k in range(count):
        state = address(states) + k * size
        merge_triangle(state, address(others) + k * size, int(state[WIDTH]))
        sound &= is_sound(state, int(state[WIDTH]))
    return sound


@entry
def add_row(states: Matrix, row: Floats, frequency: float, precision: float) -> bool:
    """Add a row to a stack of one state. Returns whether the result is sound."""
    state, width = address(states), row.size
    step_triangle(state, address(row), width, frequency, precision)
    state[triangle_start(width) + LOG_PRECISION] += frequency * np.log(precision)
    return is_sound(state, width)


@inner
def take_triangle(old: Pointer, height: int, columns: Pointer, new: Pointer) -> None:
    """Make the empty state `new` that of some `columns` of `old`. Column -1 is a new one, of zeros.

    The factor of `old` has `height` rows, and need not be triangular.
    """
    width, count = int(old[WIDTH]), int(new[WIDTH])
    source, r, row = old + triangle_start(width), new + triangle_start(count), scratch(old, count)
    for field in range(WIDTH + 1, MEAN):
        new[field] = old[field]
    r[LOG_PRECISION], r[CHAIN] = source[LOG_PRECISION], source[CHAIN]
    for j in range(count):
        if columns[j] >= 0:
            new[MEAN + j], new[MEAN + count + j] = old[MEAN + columns[j]], old[MEAN + width + columns[j]]
    for i in range(height):
        start = count
        for j in range(count - 1, -1, -1):
            row[j] = source[i * width + columns[j]] if columns[j] >= 0 else 0.0
            start = j if row[j] != 0.0 else start
        rotate_in(r, count, count, row, start)


@entry
def take_columns(states: Matrix, columns: Integers, taken: Matrix) -> None:
    """`take_triangle` for each state of a stack."""
    for k in range(len(states)):
        old, width = address(states) + k * states.shape[1], int(states[k, WIDTH])
        height = (states.shape[1] - triangle_start(width)) // max(width, 1)
        take_triangle(old, height, address(columns), address(taken) + k * taken.shape[1])
