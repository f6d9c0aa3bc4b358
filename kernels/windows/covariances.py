"""The covariance or correlation matrix of every window."""

from collections.abc import Callable

import numpy as np

from chanford.kernels.jit import Floats, Matrix, entry, inline
from chanford.kernels.simd.lanes import spread_lanes
from chanford.kernels.simd.memory import allocate, as_vectors, release, scratch
from chanford.kernels.simd.primitive import Number, Pointer
from chanford.kernels.simd.vectors import all_true, multiply_add, where
from chanford.kernels.states.chan import COUNT, DIVISOR
from chanford.kernels.states.forgetting import age_scatter
from chanford.kernels.states.scatter import (
    divisor_for,
    merge_shaped,
    read_shaped,
    row_start,
    scatter_size,
    step_shaped,
    to_correlation,
)
from chanford.kernels.target import LANES
from chanford.kernels.windows.sliding import (
    PRESENT,
    Plan,
    PlanType,
    TaskType,
    pane_merger,
    pane_runner,
    room_for,
)

DDOF, CORRELATE = range(2)  # the settings


@inline
def _size(width: int) -> int:
    return scatter_size(width, 0)


@inline
def _step(
    state: Pointer, row: Pointer, width: int, frequency: Number, precision: Number, counted: bool
) -> None:
    step_shaped(state, row, width, 0, frequency, precision, counted)


@inline
def _merge(state: Pointer, other: Pointer, width: int, counted: bool) -> None:
    merge_shaped(state, other, width, 0, scratch(state, width), counted)


@inline
def _is_finite(state: Pointer, width: int) -> bool:
    """A bad weight reaches the divisor and a bad mean the diagonal, which bounds the other entries."""
    zero = multiply_add(state[COUNT], 0.0, state[DIVISOR] * 0.0)
    for j in range(width):
        zero = multiply_add(state[row_start(j, width, 0) + j], 0.0, zero)
    return all_true(zero == 0.0)


@inline
def _write(
    state: Pointer, width: int, plan: Plan, settings: Pointer, work: Pointer, out: Pointer, places: Pointer
) -> bool:
    too_few = state[PRESENT] < float(plan.min_periods)
    divisor = where(settings[CORRELATE] != 0.0, 1.0, divisor_for(state, settings[DDOF]))
    read_shaped(state, width, 0, where(too_few, np.nan, divisor), work)
    if settings[CORRELATE]:
        to_correlation(work, width)
    spread_lanes(work, out, places, width * width)
    return _is_finite(state, width)


_run_panes = pane_runner(_size, _step, _merge, age_scatter, _write)
_merge_panes = pane_merger(_merge, age_scatter)


def _unrolled(width: int) -> Callable[..., bool]:
    """`run_narrow` for one width. With so few columns, loops would cost more than the arithmetic."""
    size = scatter_size(width, 0)

    def run(
        plan: PlanType,
        task: TaskType,
        decay: float,
        buffer: Matrix,
        interiors: Matrix,
        settings: Floats,
        out: Floats,
    ) -> bool:
        room = as_vectors(allocate(LANES * room_for(plan, LANES)))
        finite = _run_panes(
            scratch(room, size), width, room, plan, task, decay, (buffer, interiors, settings, out)
        )
        release(room)
        return finite

    run.__name__ = run.__qualname__ = f"run_{width}"  # its own name for the cache, and for pickle
    return entry(run)


run_1, run_2, run_3 = _unrolled(1), _unrolled(2), _unrolled(3)


@entry
def run_narrow(
    plan: PlanType,
    task: TaskType,
    decay: float,
    buffer: Matrix,
    interiors: Matrix,
    settings: Floats,
    out: Floats,
) -> bool:
    """Run LANES panes at a time."""
    room = as_vectors(allocate(LANES * room_for(plan, LANES)))
    finite = _run_panes(room, plan.width, room, plan, task, decay, (buffer, interiors, settings, out))
    release(room)
    return finite


@entry
def run_wide(
    plan: PlanType,
    task: TaskType,
    decay: float,
    buffer: Matrix,
    interiors: Matrix,
    settings: Floats,
    out: Floats,
) -> bool:
    """Run one pane at a time: a row of the scatter fills vectors, and LANES states would crowd the cache."""
    room = allocate(room_for(plan, 1))
    finite = _run_panes(room, plan.width, room, plan, task, decay, (buffer, interiors, settings, out))
    release(room)
    return finite


@entry
def merge_panes(
    plan: PlanType, first: int, decay: float, interiors: Matrix, latest: Matrix, earlier: Matrix
) -> None:
    _merge_panes(plan, first, decay, interiors, latest, earlier)
