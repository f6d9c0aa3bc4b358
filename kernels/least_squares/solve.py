"""Least squares from a triangular state whose columns are p predictors and then the targets.

A solution is a matrix of `solution_shape(width)`. Its rows are:

    VARIANCES     the diagonal of (X'WX)^-1, the intercept's first; NaN where it is not identified
    RESIDUAL      each target's sum of squared residuals
    PARAMS + t    target t's intercept (0 if there is none) and coefficients
    then p rows   the whitener M, in `rank` columns: M M' is a generalised inverse of the scatter of X
                  (of X'WX, without an intercept), plus the ridge. At full rank M is R^-1.
"""

from typing import Any

import numpy as np

from chanford.kernels.jit import Floats, Matrix, entry, inner, shared
from chanford.kernels.least_squares.small_matrices import (
    back_substitute,
    column_squares,
    dot,
    invert_triangle,
    pitch_for,
    pivoted_qr,
)
from chanford.kernels.simd.memory import address, allocate, as_integers, release, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.vectors import sqrt
from chanford.kernels.states.chan import MEAN, WEIGHT, WIDTH, clear
from chanford.kernels.states.triangle import CHAIN, rotate, rotate_in, triangle_start

VARIANCES, RESIDUAL, PARAMS = range(3)
ROUNDOFF = 2.0**-53
_BATCH = 8


@shared
def solution_shape(width: int) -> tuple[int, int]:
    return PARAMS + width, pitch_for(width + 1)


@shared
def work_size(width: int) -> int:
    return 3 * width * pitch_for(width + 1)


@shared
def input_noise(size: Any, level: Any, epsilon: Any, weight: float, columns: int) -> Any:
    """A bound on the norm of the rounding errors that a column came with, in a dtype with this `epsilon`.

    `size` is the column's norm, and `level` that of the mean which was taken out of it. Storing a value
    errs by ulp / sqrt(12), and twice that is allowed. A column that was computed from the others can
    carry all their errors, but only one that they explain to three digits is taken to be such.
    """
    root = np.sqrt(weight)
    ulp = epsilon * np.exp2(np.floor(np.log2(np.maximum(np.hypot(size, level) / root, 1e-300))))
    stored = 0.58 * ulp * root * (size + level > 0.0)
    computed = np.sqrt(columns) * stored + 4.0 * np.minimum(epsilon, 2.0 * ROUNDOFF) * level
    return np.maximum(stored, np.minimum(computed, 1e-3 * size))


@shared
def rounding_noise(size: Any, level: Any, epsilon: Any, weight: float, columns: int, chain: float) -> Any:
    """`input_noise`, and that of a factorisation whose longest chain of merges is so long."""
    return input_noise(size, level, epsilon, weight, columns) + ROUNDOFF * (1000.0 + chain) * size


@inner
def _penalise(r: Pointer, pitch: int, width: int, p: int, ridge: float, rows: Pointer) -> None:
    """R'R += ridge I, for p predictors. Rows of I go in batches, so that R is read once for each batch."""
    for first in range(0, p, _BATCH):
        count = min(_BATCH, p - first)
        clear(rows, count * pitch)
        for k in range(count):
            rows[k * pitch + first + k] = sqrt(ridge)
        for j in range(first, width):
            for k in range(count):
                rotate(r + j * pitch, rows + k * pitch, j, width)


@inner
def solve_triangle(
    state: Pointer,
    p: int,
    intercept: bool,
    ridge: float,
    resolution: Pointer,
    solution: Pointer,
    work: Pointer,
    is_inverted: bool = False,
) -> int:
    """Fill `solution` with the fit of least norm. Returns the rank, not counting the intercept.

    `resolution[j]` is the machine epsilon of the dtype that predictor j came in. `work` holds
    `work_size(width)` floats. Nothing is allocated. `is_inverted` says that the whitener
    already holds the inverse of the predictors' R.
    """
    width, weight = int(state[WIDTH]), state[WEIGHT]
    pitch, r, mean = pitch_for(width + 1), state + triangle_start(width), state + MEAN
    whitener, row, noise = solution + (PARAMS + width - p) * pitch, scratch(work, width), scratch(work, p + 1)
    clear(work, width * pitch)
    for i in range(width):
        for j in range(i, width):
            work[i * pitch + j] = r[i * width + j]
    if not intercept:  # undo the centring
        for j in range(width):
            row[j] = sqrt(weight) * mean[j]
        rotate_in(work, pitch, width, row, 0)

    column_squares(work, pitch, p, p, noise)
    for j in range(p):
        size, level = sqrt(noise[j]), sqrt(weight) * abs(mean[j]) if intercept else 0.0
        epsilon = min(resolution[j], ROUNDOFF) if ridge > 0.0 else resolution[j]  # a penalty tames noise
        noise[j] = rounding_noise(size, level, epsilon, weight, p, r[CHAIN])
        if noise[j] == 0.0:  # a column of zeros, which only a penalty identifies
            noise[j] = ROUNDOFF * sqrt(ridge) if ridge > 0.0 else 1.0
    if ridge > 0.0:
        _penalise(work, pitch, width, p, ridge, work + width * pitch)

    # The rank counts singular values above 1, in units of that noise. The inverse's norm bounds the least.
    variances, rank, bound = solution + VARIANCES * pitch, p, 0.0
    for j in range(p):
        bound = bound if abs(work[j * pitch + j]) > noise[j] else 1.0
    if bound < 1.0:
        invert_triangle(work, pitch, 0 if is_inverted else p, whitener, work + width * pitch)
        for j in range(p):
            variances[1 + j] = dot(whitener + j * pitch, whitener + j * pitch, p)
            bound += noise[j] * variances[1 + j] * noise[j]
    variances[0] = 0.0
    if bound < 1.0:
        for t in range(width - p):
            back_substitute(work, pitch, p, p + t, solution + ((PARAMS + t) * pitch + 1))
    else:
        rank = _solve_dependent(state, p, noise, solution, work)

    # The intercept is mean(y) - mean(x) . coef, with the variance 1 / W + |mean(x) M|^2.
    clear(row, p)
    for i in range(p):
        for j in range(rank):
            row[j] += mean[i] * whitener[i * pitch + j]
    variances[0] += 1.0 / weight + dot(row, row, rank) if intercept else np.nan
    for t in range(width - p):
        coef = solution + ((PARAMS + t) * pitch + 1)
        gap = (mean[p + t] - dot(mean, coef, p)) + (mean[width + p + t] - dot(mean + width, coef, p))
        squares = 0.0 if intercept else weight * gap * gap
        for i in range(p + t + 1):
            fitted = dot(r + (i * width + i), coef + i, p - i) if i < p else 0.0
            squares += (r[i * width + p + t] - fitted) ** 2
        coef[-1], solution[RESIDUAL * pitch + t] = gap if intercept else 0.0, squares
    return rank


@inner
def _solve_dependent(state: Pointer, p: int, noise: Pointer, solution: Pointer, r: Pointer) -> int:
    """The coefficients, whitener and variances when columns may be dependent. Returns the rank.

    With pivoting, R = [R11 R12; 0 0], and the spare columns are K = R11^-1 R12 times the basic ones.
    So any spare coefficients z fit equally well beside the basic ones b - K z, and the least norm is
    a small least squares problem in z. A pseudo-inverse would fail when the units differ widely.
    """
    width, mean = int(state[WIDTH]), state + MEAN
    pitch, targets = pitch_for(width + 1), width - p
    inverse, least, variances = r + width * pitch, r + 2 * width * pitch, solution + VARIANCES * pitch
    whitener = solution + (PARAMS + targets) * pitch
    order = as_integers(scratch(r, p))
    row = scratch(r, width)
    height = 0
    for i in range(p):
        order[i], line = i, r + i * pitch
        for j in range(i, p):
            line[j] /= noise[j]
        if dot(line, line, p) > 1e-30:  # with few rows, most lines hold only the rounding of rounding
            height = i + 1
    steps = pivoted_qr(r, pitch, height, p, width, order, 1.0)
    invert_triangle(r, pitch, steps, inverse, least)
    column_squares(inverse, pitch, steps, steps, row)  # each is about 1 / (least singular value so far)^2
    rank = 0
    while rank < steps and row[rank] < 1.0:
        rank += 1
    for j in range(rank, width):  # R12 becomes K, and the targets become b
        back_substitute(r, pitch, rank, j, row)
        for i in range(rank):
            r[i * pitch + j] = row[i]

    spare, slack = p - rank, 0.0
    clear(whitener, p * pitch)
    clear(least, (spare + targets) * pitch)
    for j in range(spare):
        least[j * pitch + j], variances[1 + order[rank + j]] = 1.0, np.nan
    for i in range(rank):
        line, unit = r + (i * pitch + rank), noise[order[i]]
        error = sqrt(dot(inverse + i * pitch, inverse + i * pitch, rank))  # in this row of K
        for j in range(rank):
            whitener[order[i] * pitch + j] = inverse[i * pitch + j] / unit
        variances[1 + order[i]] = (error / unit) ** 2
        for j in range(spare):
            line[j] = 0.0 if abs(line[j]) < error else line[j] * (noise[order[rank + j]] / unit)
        for t in range(spare, spare + targets):
            line[t] /= unit
        if dot(line, line, spare) > 0.0:
            variances[1 + order[i]], slack = np.nan, slack + error / unit * abs(mean[order[i]])
            for j in range(spare + targets):
                row[j] = line[j]
            rotate_in(least, pitch, spare + targets, row, 0)

    for t in range(targets):
        coef = solution + ((PARAMS + t) * pitch + 1)
        back_substitute(least, pitch, spare, spare + t, row)
        for j in range(spare):
            coef[order[rank + j]] = row[j]
        for i in range(rank):
            coef[order[i]] = r[i * pitch + p + t] - dot(r + (i * pitch + rank), row, spare)
    for j in range(rank, p):  # the intercept is identified if the means obey the same dependencies
        gap, terms = mean[order[j]], abs(mean[order[j]])
        for i in range(rank):
            gap -= r[i * pitch + j] * mean[order[i]]
            terms += abs(r[i * pitch + j] * mean[order[i]])
        if abs(gap) > noise[order[j]] * (slack + 1.0 / sqrt(state[WEIGHT])) + 8.0 * ROUNDOFF * terms:
            variances[0] = np.nan
    return rank


@entry
def solve_state(
    states: Matrix, resolution: Floats, intercept: bool, ridge: float, solution: Matrix, is_inverted: bool
) -> int:
    """`solve_triangle` for a stack of one state, with as many predictors as there are resolutions."""
    work = allocate(work_size(int(states[0, WIDTH])))
    rank = solve_triangle(
        address(states),
        resolution.size,
        intercept,
        ridge,
        address(resolution),
        address(solution),
        work,
        is_inverted,
    )
    release(work)
    return rank
