"""Least squares for many states at once: a triangle for each run of rows, and a table of their fits.

A fit's results are a matrix with a column for each target. Its rows are the parameters, their standard
errors, and then those named below.
"""

import numpy as np

from chanford.kernels.blocks import centre, load_block, new_block, weigh
from chanford.kernels.chan import COUNT, MEAN, WEIGHT, WIDTH
from chanford.kernels.groups import adopt, restore_weights
from chanford.kernels.householder import absorb_block
from chanford.kernels.jit import Floats, Integers, Matrix, entry, inner, shared
from chanford.kernels.layout import AWEIGHTS, COLUMNS, ROWS
from chanford.kernels.simd.memory import address, allocate, release
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.vectors import sqrt
from chanford.kernels.solve import PARAMS, RESIDUAL, VARIANCES, solution_shape, solve_triangle, work_size
from chanford.kernels.triangle import LOG_PRECISION, is_sound, merge_triangle, triangle_start

RSQUARED, SCALE, NOBS, RANK = range(-4, 0)
PREDICTORS, INTERCEPT, RIDGE, RESOLUTIONS = range(4)  # the settings end with each predictor's resolution


@entry
def add_runs(states: Matrix, chunk: Integers, bounds: Integers, block_rows: int) -> bool:
    """Add rows `bounds[k]` to `bounds[k + 1]` to triangle k. Returns whether the results are sound."""
    layout, sound = address(chunk), True
    block = new_block(layout[COLUMNS], block_rows)
    for k in range(len(states)):
        state, layout[ROWS] = address(states) + k * states.shape[1], bounds[k + 1]
        r = state + triangle_start(block.width)
        for first in range(bounds[k], bounds[k + 1], block_rows):
            rows = load_block(block, layout, first, 0)
            weigh(block, layout, rows)
            for i in range(rows if layout[AWEIGHTS] else 0):
                if block.weights[i] > 0.0:
                    r[LOG_PRECISION] += block.frequencies[i] * np.log(block.precisions[i])
            centre(state, block, rows)
            absorb_block(state, block, rows)
            restore_weights(block, rows)
        sound &= is_sound(state, block.width)
    release(block.values)
    return sound


@entry
def merge_at(states: Matrix, slots: Integers, others: Matrix) -> bool:
    """Merge others[k] into states[slots[k]]. Returns whether the results are sound."""
    size, sound = states.shape[1], True
    for k in range(len(others)):
        state, other = address(states) + slots[k] * size, address(others) + k * size
        if not adopt(state, other, size):
            merge_triangle(state, other, int(state[WIDTH]))
            sound &= is_sound(state, int(state[WIDTH]))
    return sound


@shared
def fit_work_size(width: int) -> int:
    rows, pitch = solution_shape(width)
    return rows * pitch + work_size(width)


@inner
def write_fit(state: Pointer, settings: Pointer, work: Pointer, out: Pointer) -> None:
    """Solve a state, and write what `Fit` would read from it. With no rows, all but the count is NaN."""
    width, p, intercept = int(state[WIDTH]), int(settings[PREDICTORS]), int(settings[INTERCEPT])
    (rows, pitch), targets, count = solution_shape(width), width - p, p + intercept
    r, ridge, last = state + triangle_start(width), settings[RIDGE], out + (2 * count - RSQUARED) * targets
    if state[WEIGHT] == 0.0:
        for k in range(RSQUARED * targets - 2 * count * targets, 0):
            last[k] = state[COUNT] if k // targets == NOBS else np.nan
        return
    rank = solve_triangle(state, p, intercept != 0, ridge, settings + RESOLUTIONS, work, work + rows * pitch)
    freedom, variances = state[COUNT] - rank - intercept, work + (VARIANCES * pitch + 1 - intercept)
    for t in range(targets):
        ssr, total = (
            work[RESIDUAL * pitch + t],
            0.0 if intercept else state[WEIGHT] * state[MEAN + p + t] ** 2,
        )
        for i in range(p + t + 1):
            total += r[i * width + p + t] ** 2
        scale = ssr / freedom if freedom > 0.0 else np.nan
        for j in range(count):
            out[j * targets + t] = work[(PARAMS + t) * pitch + 1 - intercept + j]
            out[(count + j) * targets + t] = np.nan if ridge else sqrt(scale) * sqrt(variances[j])
        last[RSQUARED * targets + t] = 1.0 - ssr / total if total > 0.0 else np.nan
        last[SCALE * targets + t] = scale
        last[NOBS * targets + t], last[RANK * targets + t] = state[COUNT], rank + intercept


@entry
def write_fits(states: Matrix, settings: Floats, out: Matrix) -> None:
    """Write each state's results into a row of `out`."""
    work = allocate(fit_work_size(int(states[0, WIDTH])))
    for k in range(len(states)):
        write_fit(
            address(states) + k * states.shape[1], address(settings), work, address(out) + k * out.shape[1]
        )
    release(work)
