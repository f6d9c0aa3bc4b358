"""Solving LANES triangles at once, into a table of what `Fit` would read from each.

A fit's results are a matrix with a column for each target. Its rows are the parameters, their standard
errors, and then those named below. Only a fit with a ridge or a halflife needs the last two, which
otherwise are NOBS - RANK.
"""

import numpy as np

from chanford.kernels.jit import Floats, Matrix, entry, inline, inner, shared
from chanford.kernels.least_squares.small_matrices import dot
from chanford.kernels.least_squares.solve import (
    PARAMS,
    RESIDUAL,
    ROUNDOFF,
    VARIANCES,
    solution_shape,
    solve_triangle,
    work_size,
)
from chanford.kernels.least_squares.statistics import effective_parameters, error_variance, r_squared
from chanford.kernels.simd.lanes import flattened, gather_lanes, spread_lanes
from chanford.kernels.simd.memory import address, allocate, as_integers, as_vectors, release, scratch
from chanford.kernels.simd.primitive import Number, Pointer, Vector
from chanford.kernels.simd.vectors import lane, splat, sqrt, where
from chanford.kernels.states.chan import COUNT, MEAN, WEIGHT, WIDTH
from chanford.kernels.states.triangle import CHAIN, rotate_in, triangle_size, triangle_start
from chanford.kernels.target import LANES

RSQUARED, SCALE, NOBS, RANK, DF_RESID, DF_TESTS = range(6)
PREDICTORS, INTERCEPT, RIDGE, RESOLUTIONS = range(4)  # the settings go on with each column's resolution


@shared
def result_rows(parameters: int, ridge: float) -> int:
    return 2 * parameters + DF_RESID + (ridge > 0.0)


@shared
def fit_work_size(width: int) -> int:
    """The Vectors of room that `solve_lanes` needs: a solution, a whitener, and either solver's work."""
    rows, pitch = solution_shape(width)
    alone = triangle_size(width) + rows * pitch + work_size(width)
    return rows * (width + 1) + width * width + max(width * width, alone // LANES + 1)


@inline
def whitener_in(solution: Pointer, width: int) -> Pointer:
    """M, with M M' the inverse of the predictors' scatter. Its rows are `width` apart."""
    return solution + solution_shape(width)[0] * (width + 1)


@inline
def _dot(a: Pointer, b: Pointer, stride: int, count: int) -> Vector:
    total = splat(0.0)
    for k in range(count):
        total += a[k] * b[k * stride]
    return total


@inner
def _solve_independent(state: Pointer, settings: Pointer, solution: Pointer, work: Pointer) -> Vector:
    """`solve_triangle` with no ridge, for the lanes that return less than 1: those surely have full rank."""
    width, p, intercept = int(state[WIDTH]), int(settings[PREDICTORS]), settings[INTERCEPT] != 0.0
    r, inverse, mean, pitch = work, whitener_in(solution, width), state + MEAN, width + 1
    for k in range(width * width):
        r[k] = state[triangle_start(width) + k]
    if not intercept:  # undo the centring
        for j in range(width):
            inverse[j] = sqrt(state[WEIGHT]) * mean[j]
        rotate_in(r, width, width, inverse, 0)

    variances, doubt = solution + VARIANCES * pitch, splat(0.0)
    slack = ROUNDOFF * (1000.0 + state[triangle_start(width) + CHAIN])
    for i in range(p - 1, -1, -1):
        line, row = r + i * (width + 1), inverse + i * (width + 1)  # from the diagonal on
        row[0] = 1.0 / line[0]
        for j in range(i):
            inverse[i * width + j] = splat(0.0)
        for j in range(1, p - i):
            row[j] = (0.0 - row[0]) * _dot(line + 1, row + (width + j), width, j)
        variances[1 + i], squares = _dot(row, row, 1, p - i), state[WEIGHT] * mean[i] * mean[i]
        for k in range(i + 1):
            squares += r[k * width + i] * r[k * width + i]
        noise = (8.0 + p**0.5) * settings[RESOLUTIONS + i] + 2.0 * slack  # above `rounding_noise`, relative
        doubt += noise * noise * squares * variances[1 + i]
    variances[0] = 1.0 / state[WEIGHT]
    for j in range(p):
        whitened = _dot(mean, inverse + j, width, j + 1)
        variances[0] += whitened * whitened

    for t in range(width - p):
        coef, y, ssr = solution + ((PARAMS + t) * pitch + 1), r + (p + t), splat(0.0)
        for i in range(p - 1, -1, -1):
            line = r + i * (width + 1)
            coef[i] = (y[i * width] - _dot(line + 1, coef + (i + 1), 1, p - i - 1)) / line[0]
        coef[-1] = (mean[p + t] - _dot(mean, coef, 1, p)) + (
            mean[width + p + t] - _dot(mean + width, coef, 1, p)
        )
        for i in range(p, p + t + 1):
            ssr += y[i * width] * y[i * width]
        solution[RESIDUAL * pitch + t] = ssr
    return doubt


@inner
def tabulate(
    state: Pointer, settings: Pointer, solution: Pointer, rank: Number, df_resid: Number, out: Pointer
) -> None:
    """A solution as results. A `rank` and `df_resid` of NaN say that there is no fit."""
    width, p, intercept = int(state[WIDTH]), int(settings[PREDICTORS]), int(settings[INTERCEPT])
    r, targets, count, first = state + triangle_start(width), width - p, p + intercept, 1 - intercept
    last, pitch = out + 2 * count * targets, width + 1
    for t in range(targets):
        ssr, mean = where(rank == rank, solution[RESIDUAL * pitch + t], np.nan), state[MEAN + p + t]
        total = float(first) * state[WEIGHT] * mean * mean
        for i in range(p + t + 1):
            total += r[i * width + p + t] * r[i * width + p + t]
        scale = error_variance(ssr, df_resid)
        spread = sqrt(scale) * (np.nan if settings[RIDGE] else 1.0)
        for j in range(count):
            out[j * targets + t] = where(rank == rank, solution[(PARAMS + t) * pitch + first + j], np.nan)
            out[(count + j) * targets + t] = spread * sqrt(solution[VARIANCES * pitch + first + j])
        last[RSQUARED * targets + t] = r_squared(ssr, total)
        last[SCALE * targets + t] = scale
        last[NOBS * targets + t] = state[COUNT]
        last[RANK * targets + t] = rank
        last[DF_RESID * targets + t] = df_resid


@inner
def _solve_lane(
    state: Pointer, m: int, settings: Pointer, doubtful: bool, solution: Pointer, work: Pointer
) -> tuple[float, float]:
    """Solve lane m alone, into its lane of `solution`. Returns the rank and the effective parameters."""
    width, p, intercept = int(state[WIDTH * LANES]), int(settings[PREDICTORS]), settings[INTERCEPT] != 0.0
    (rows, pitch), size, ridge = solution_shape(width), triangle_size(width), settings[RIDGE]
    own, solved, resolution = work, work + size, settings + RESOLUTIONS
    for k in range(size):
        own[k] = state[k * LANES + m]
    rank = penalised_rank = p
    if doubtful:
        rank = penalised_rank = solve_triangle(
            own, p, intercept, 0.0, resolution, solved, solved + rows * pitch
        )
    if ridge:
        penalised_rank = solve_triangle(own, p, intercept, ridge, resolution, solved, solved + rows * pitch)
    whitener, squares = solved + (PARAMS + width - p) * pitch, 0.0
    for i in range(p if ridge else 0):
        squares += dot(whitener + i * pitch, whitener + i * pitch, penalised_rank)
    for i in range(PARAMS + width - p):
        for j in range(width + 1):
            solution[(i * (width + 1) + j) * LANES + m] = solved[i * pitch + j]
    own_whitener = solution + rows * (width + 1) * LANES
    for i in range(p):
        for j in range(p):
            own_whitener[(i * width + j) * LANES + m] = whitener[i * pitch + j] if j < penalised_rank else 0.0
    return float(rank + intercept), effective_parameters(penalised_rank + intercept, ridge, squares)


@inner
def solve_lanes(
    state: Pointer, has_fit: Vector, settings: Pointer, solution: Pointer
) -> tuple[Vector, Vector, bool]:
    """Returns the ranks, the effective parameters, and whether the whitener is triangular.

    Doubtful lanes are solved alone. `solution` is the start of the room that `fit_work_size` gives.
    """
    width, p, intercept = int(state[WIDTH]), int(settings[PREDICTORS]), int(settings[INTERCEPT])
    work, ranks, df_fits = whitener_in(solution, width) + width * width, scratch(state, 1), scratch(state, 1)
    doubt, is_triangular = _solve_independent(state, settings, solution, work), True
    ranks[0] = df_fits[0] = where(has_fit, float(p + intercept), np.nan)
    for m in range(LANES):
        doubtful = not lane(doubt, m) < 1.0
        if lane(ranks[0], m) >= 0.0 and (settings[RIDGE] or doubtful):
            flattened(ranks)[m], flattened(df_fits)[m] = _solve_lane(
                flattened(state), m, settings, doubtful, flattened(solution), flattened(work)
            )
            is_triangular = False
    return ranks[0], df_fits[0], is_triangular


@entry
def fit_stack(states: Matrix, settings: Floats, out: Matrix) -> None:
    """Write each state's results into a row of `out`."""
    (count, size), width = states.shape, int(states[0, WIDTH])
    room = allocate(LANES * (size + fit_work_size(width) + width * result_rows(width, 1.0)))
    state, starts = as_vectors(room), as_integers(scratch(room, 2 * LANES))
    places, solution, results = starts + LANES, state + size, state + (size + fit_work_size(width))
    for first in range(0, count, LANES):
        for m in range(LANES):
            starts[m] = min(first + m, count - 1) * size
            places[m] = (first + m) * out.shape[1] if first + m < count else -1
        gather_lanes(state, address(states), starts, size)
        ranks, df_fits, _ = solve_lanes(state, state[WEIGHT] > 0.0, address(settings), solution)
        tabulate(state, address(settings), solution, ranks, state[COUNT] - df_fits, results)
        spread_lanes(results, address(out), places, out.shape[1])
    release(room)
