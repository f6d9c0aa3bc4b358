"""The mean, variance, covariance or correlation of every window. Within a pane, sums are plain."""

from collections.abc import Callable
from typing import Any

import numpy as np

from chanford.kernels.jit import Matrix, entry, inline
from chanford.kernels.simd.lanes import in_lanes
from chanford.kernels.simd.memory import address, allocate, as_vectors, release, scratch
from chanford.kernels.simd.primitive import Number, Pointer
from chanford.kernels.simd.vectors import multiply_add, sqrt, where
from chanford.kernels.states import chan
from chanford.kernels.states.chan import DIVISOR, MEAN, WEIGHT, WIDTH, combine, welford_step
from chanford.kernels.states.forgetting import age_plainly, age_scatter, drop_spent
from chanford.kernels.states.scatter import (
    divisor_for,
    entry_count,
    merge_shaped,
    mirror,
    row_start,
    scatter_size,
    to_correlation,
)
from chanford.kernels.target import LANES
from chanford.kernels.windows.interiors import pane_merger
from chanford.kernels.windows.lanes import ArraysType
from chanford.kernels.windows.panes import PlanType, RowsType
from chanford.kernels.windows.phases import PRESENT, Kind, TaskType, pane_runner, room_for

DDOF, READING = range(2)  # the settings
MEANS, DEVIATIONS, COVARIANCES, CORRELATIONS = range(
    4
)  # the readings. A lone result of two columns is their pair's.
_TOTALS = (PRESENT, WEIGHT, DIVISOR)


@inline
def _size(width: int) -> int:
    return scatter_size(width, 0)


@inline
def _kept_size(width: int) -> int:
    return len(_TOTALS) + 2 * width + entry_count(width, 0)


@inline
def _keep(state: Pointer, width: int, target: Pointer) -> None:
    target[0], target[1], target[2] = state[PRESENT], state[WEIGHT], state[DIVISOR]
    for k in range(_kept_size(width) - len(_TOTALS)):
        target[len(_TOTALS) + k] = state[MEAN + k]


@inline
def _restore(state: Pointer, width: int, kept: Pointer) -> None:
    """The remainders of the scatter are left alone: plain sums neither read nor write them."""
    for k in range(MEAN):
        state[k] = in_lanes(state, 0.0)
    state[WIDTH] = in_lanes(state, float(width))
    state[PRESENT], state[WEIGHT], state[DIVISOR] = kept[0], kept[1], kept[2]
    for k in range(_kept_size(width) - len(_TOTALS)):
        state[MEAN + k] = kept[len(_TOTALS) + k]


@inline
def _step(
    state: Pointer, width: int, row: Pointer, frequency: Number, precision: Number, counted: bool
) -> None:
    delta = scratch(state, width)
    factor = welford_step(state, row, width, frequency, precision, delta, counted, True)
    for i in range(width):
        line, scaled = state + row_start(i, width, 0), factor * delta[i]
        for j in range(i, width):
            line[j] = multiply_add(scaled, delta[j], line[j])


@inline
def _merge(state: Pointer, width: int, other: Pointer, counted: bool) -> None:
    delta = scratch(state, width)
    factor = combine(state, other, width, delta, counted, True)
    for i in range(width):
        line, theirs, scaled = (
            state + row_start(i, width, 0),
            other + row_start(i, width, 0),
            factor * delta[i],
        )
        for j in range(i, width):
            line[j] = multiply_add(scaled, delta[j], line[j] + theirs[j])


@inline
def _translate(state: Pointer, width: int, shift: Pointer, sign: float) -> None:
    chan.settle(state, width)
    chan.translate(state, width, shift, sign)


@inline
def _settle(state: Pointer, width: int) -> None:
    chan.settle(state, width)
    drop_spent(state, width)


@inline
def _read(
    state: Pointer, width: int, is_enough: Any, context: Any, work: Pointer, results: Pointer
) -> Number:
    """A bad weight reaches the divisor and a bad mean the diagonal, which bounds the other entries."""
    plan, settings, _ = context
    reading, check = settings[READING], multiply_add(state[WEIGHT], 0.0, state[DIVISOR] * 0.0)
    if width == 1 and reading == MEANS:
        mean = state[MEAN] + state[MEAN + 1]
        results[0] = where(is_enough, mean, np.nan)
        return multiply_add(mean, 0.0, check)
    divisor = where(
        is_enough, where(reading == CORRELATIONS, 1.0, divisor_for(state, settings[DDOF])), np.nan
    )
    matrix = work if width == 2 and plan.results == 1 else results
    for i in range(width):
        line = state + row_start(i, width, 0)
        check = multiply_add(line[i], 0.0, check)
        if width == 1:
            matrix[0] = line[0] / divisor
    if width > 1:
        _fill_matrix(state, width, 1.0 / divisor, matrix)
    if reading == CORRELATIONS:
        to_correlation(matrix, width)
    elif width == 1 and reading == DEVIATIONS:
        matrix[0] = sqrt(matrix[0])
    if width == 2 and plan.results == 1:
        results[0] = matrix[1]
    return check


@inline
def _fill_matrix(state: Pointer, width: int, factor: Number, matrix: Pointer) -> None:
    for i in range(width):
        line, target = state + row_start(i, width, 0), matrix + i * width
        for j in range(i, width):
            target[j] = line[j] * factor
    mirror(matrix, width)


_run_panes = pane_runner(
    Kind(_size, _kept_size, _keep, _restore, _step, _merge, age_plainly, _translate, _settle, _read)
)


def _unrolled(width: int, counted: bool) -> Callable[..., bool]:
    """`run_narrow` for one width. With so few columns, loops would cost more than the arithmetic."""
    size = scatter_size(width, 0)

    def run(plan: PlanType, rows: RowsType, task: TaskType, decay: float, arrays: ArraysType) -> bool:
        room = as_vectors(allocate(LANES * room_for(plan)))
        given = plan, rows, task, decay
        finite = _run_panes(scratch(room, size), scratch(room, size), width, counted, room, given, arrays)
        release(room)
        return finite

    run.__name__ = run.__qualname__ = f"run_{width}{'_counted' * counted}"  # for the cache, and for pickle
    return entry(run)


run_1_counted, run_1, run_2, run_4_counted = (
    _unrolled(1, True),
    _unrolled(1, False),
    _unrolled(2, False),
    _unrolled(4, True),
)


@inline
def _run_in(room: Pointer, given: Any, arrays: Any) -> bool:
    plan, _, _, decay = given
    counted = decay == 1.0 and not plan.weights + plan.decays + plan.remainders
    finite = _run_panes(room, room + plan.size, plan.width, counted, room, given, arrays)
    release(room)
    return finite


@entry
def run_narrow(plan: PlanType, rows: RowsType, task: TaskType, decay: float, arrays: ArraysType) -> bool:
    """Run LANES panes at a time."""
    return _run_in(as_vectors(allocate(LANES * room_for(plan))), (plan, rows, task, decay), arrays)


@entry
def run_wide(plan: PlanType, rows: RowsType, task: TaskType, decay: float, arrays: ArraysType) -> bool:
    """Run one pane at a time: a row of the scatter fills vectors, and LANES states would crowd the cache."""
    return _run_in(allocate(room_for(plan)), (plan, rows, task, decay), arrays)


@inline
def _merge_in_full(state: Pointer, width: int, other: Pointer) -> None:
    merge_shaped(state, other, width, 0, scratch(state, width))


_merge_panes = pane_merger(_merge_in_full, age_scatter)


@entry
def merge_panes(plan: PlanType, task: TaskType, decay: float, arrays: ArraysType) -> None:
    _merge_panes(plan, task, decay, arrays)


@entry
def complete_pairs(matrices: Matrix, width: int, correlate: bool) -> None:
    """Mirror the upper triangle of each matrix. A column's correlation with itself is exactly 1."""
    for k in range(len(matrices)):
        matrix = address(matrices) + k * width * width
        mirror(matrix, width)
        for j in range(width if correlate else 0):
            matrix[j * width + j] /= matrix[j * width + j]
