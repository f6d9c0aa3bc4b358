"""The least squares fit of every window, and its forecast of the next row.

Under a halflife, a row's weight w has faded by a factor d that says nothing about its noise. The covariance
of the fit is then scale (X'WDX)^-1 X'WD^2X (X'WDX)^-1, so a second triangle fades twice as fast.
"""

from typing import Any

import numpy as np

from chanford.kernels.jit import entry, inline, inner, shared
from chanford.kernels.least_squares.many_fits import (
    DF_RESID,
    DF_TESTS,
    INTERCEPT,
    PREDICTORS,
    solve_lanes,
    tabulate,
    whitener_in,
)
from chanford.kernels.least_squares.solve import PARAMS, VARIANCES
from chanford.kernels.simd.memory import allocate, as_vectors, release, scratch
from chanford.kernels.simd.primitive import Number, Pointer, Vector
from chanford.kernels.simd.vectors import multiply_add, splat, sqrt, where
from chanford.kernels.states.chan import COUNT, MEAN, WEIGHT, translate
from chanford.kernels.states.forgetting import age_triangle
from chanford.kernels.states.triangle import merge_triangle, step_triangle, triangle_size, triangle_start
from chanford.kernels.target import LANES
from chanford.kernels.windows.interiors import pane_merger
from chanford.kernels.windows.lanes import ArraysType, span_of
from chanford.kernels.windows.panes import PlanType, RowsType
from chanford.kernels.windows.phases import Kind, TaskType, copy_state, pane_runner, room_for

_FADED, _FADED_SQUARES = -2, -1  # sum f d and sum f d^2, before the second triangle


@shared
def fading_size(width: int) -> int:
    return 2 * triangle_size(width) + 2


@inline
def _second(state: Pointer, width: int) -> Pointer:
    return state + (triangle_size(width) + 2)


@inner
def _fill_faded_variances(
    state: Pointer, width: int, settings: Pointer, solution: Pointer, is_triangular: bool
) -> None:
    """Each row u of a root of X'WD^2X, about the fit's origin, adds ((X'WDX)^-1 u)^2."""
    p, intercept, second = int(settings[PREDICTORS]), settings[INTERCEPT], _second(state, width)
    whitener, variances = whitener_in(solution, width), solution + VARIANCES * (width + 1)
    inverse, row, sums = whitener + width * width, scratch(state, p), scratch(state, p + 1)
    for i in range(p):
        for j in range(i, p):
            total = splat(0.0)
            for k in range(j if is_triangular else 0, p):
                total = multiply_add(whitener[i * width + k], whitener[j * width + k], total)
            inverse[i * p + j] = inverse[j * p + i] = total
    root = sqrt(second[WEIGHT])
    for j in range(p):
        gap = (second[MEAN + j] - intercept * state[MEAN + j]) + (
            second[MEAN + width + j] - intercept * state[MEAN + width + j]
        )
        row[j], sums[1 + j] = root * gap, splat(0.0)
    sums[0], moves = splat(0.0), scratch(state, p)
    for i in range(-1, p):
        u, level = (
            row if i < 0 else second + (triangle_start(width) + i * width),
            root / state[WEIGHT] if i < 0 else splat(0.0),
        )
        for j in range(p):
            moves[j] = splat(0.0)
        for k in range(max(i, 0), p):
            for j in range(p):
                moves[j] = multiply_add(u[k], inverse[k * p + j], moves[j])
        for j in range(p):
            sums[1 + j] = multiply_add(moves[j], moves[j], sums[1 + j])
            level -= state[MEAN + j] * moves[j]
        sums[0] = multiply_add(level, level, sums[0])
    for j in range(p + 1):
        variances[j] = where(variances[j] == variances[j], sums[j], np.nan)


@inner
def _forecast(state: Pointer, width: int, context: Any, solution: Pointer, target: int) -> Vector:
    """The fitted value of the next row, about the mean so that an offset costs no digits."""
    plan, settings, row = context
    p, intercept, mean, span = int(settings[PREDICTORS]), settings[INTERCEPT], state + MEAN, span_of(plan)
    coef, total = solution + ((PARAMS + target) * (width + 1) + 1), intercept * mean[width + p + target]
    for j in range(p):
        gap = (row[j * span] - intercept * mean[j]) - intercept * mean[width + j]
        total = multiply_add(gap + row[(width + 3 + j) * span] if plan.remainders else gap, coef[j], total)
    return total + intercept * mean[p + target]


def _kernels(fades: bool) -> tuple[Kind, Any]:
    size_of = fading_size if fades else triangle_size

    @inline
    def keep(state: Pointer, width: int, target: Pointer) -> None:
        copy_state(target, state, size_of(width))

    @inline
    def restore(state: Pointer, width: int, kept: Pointer) -> None:
        copy_state(state, kept, size_of(width))

    @inline
    def step(
        state: Pointer, width: int, row: Pointer, frequency: Number, precision: Number, counted: bool
    ) -> None:
        step_triangle(state, row, width, frequency, precision)
        if fades:
            second = _second(state, width)
            step_triangle(second, row, width, frequency, precision)
            second[_FADED] += frequency
            second[_FADED_SQUARES] += frequency

    @inline
    def merge(state: Pointer, width: int, other: Pointer, counted: bool = False) -> None:
        merge_triangle(state, other, width)
        if fades:
            ours, theirs = _second(state, width), _second(other, width)
            merge_triangle(ours, theirs, width)
            ours[_FADED] += theirs[_FADED]
            ours[_FADED_SQUARES] += theirs[_FADED_SQUARES]

    @inline
    def age(state: Pointer, width: int, decay: Number) -> None:
        if fades:
            second = _second(state, width)
            age_triangle(state, width, decay)
            age_triangle(second, width, decay * decay)
            second[_FADED] *= decay
            second[_FADED_SQUARES] *= decay * decay

    @inline
    def move(state: Pointer, width: int, shift: Pointer, sign: float) -> None:
        translate(state, width, shift, sign)
        if fades:
            translate(_second(state, width), width, shift, sign)

    @inline
    def settle(state: Pointer, width: int) -> None:
        pass

    @inner
    def read(
        state: Pointer, width: int, is_enough: Any, context: Any, work: Pointer, results: Pointer
    ) -> Vector:
        plan, settings, _ = context
        p, check = int(settings[PREDICTORS]), splat(0.0)
        for k in range(triangle_size(width)):
            check = multiply_add(state[k], 0.0, check)
        ranks, df_fits, is_triangular = solve_lanes(state, is_enough, settings, work)
        rows, cost = state[COUNT], splat(1.0)
        if fades:  # a parameter uses up sum d^2 / sum d rows, as leverage is in proportion to d
            rows = _second(state, width)[_FADED]
            cost = _second(state, width)[_FADED_SQUARES] / rows
            _fill_faded_variances(state, width, settings, work, is_triangular)
        tabulate(state, settings, work, ranks, rows - df_fits * cost, results)
        last = results + 2 * (p + int(settings[INTERCEPT])) * plan.ahead
        for t in range(plan.ahead):
            last[DF_TESTS * plan.ahead + t] = last[DF_RESID * plan.ahead + t] / cost
        for t in range(plan.ahead):
            forecast = _forecast(state, width, context, work, t)
            results[plan.results - plan.ahead + t] = where(ranks == ranks, forecast, np.nan)
        return check

    return Kind(size_of, size_of, keep, restore, step, merge, age, move, settle, read), pane_merger(
        merge, age
    )


def _entries(name: str, fades: bool) -> tuple[Any, Any]:
    kind, merge = _kernels(fades)
    run_panes = pane_runner(kind)

    def run(plan: PlanType, rows: RowsType, task: TaskType, decay: float, arrays: ArraysType) -> bool:
        room = as_vectors(allocate(LANES * room_for(plan)))
        finite = run_panes(room, room + plan.size, plan.width, False, room, (plan, rows, task, decay), arrays)
        release(room)
        return finite

    def merge_panes(plan: PlanType, task: TaskType, decay: float, arrays: ArraysType) -> None:
        merge(plan, task, decay, arrays)

    run.__name__ = run.__qualname__ = f"run_{name}"  # for the cache, and for pickle
    merge_panes.__name__ = merge_panes.__qualname__ = f"merge_{name}"
    return entry(run), entry(merge_panes)


run_rolling, merge_rolling = _entries("rolling", fades=False)
run_fading, merge_fading = _entries("fading", fades=True)
