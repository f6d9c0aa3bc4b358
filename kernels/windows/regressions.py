"""The least squares fit of every window."""

from chanford.kernels.jit import Floats, Matrix, entry, inline, inner
from chanford.kernels.least_squares.many_fits import write_fits
from chanford.kernels.simd.lanes import flattened
from chanford.kernels.simd.memory import allocate, as_vectors, release
from chanford.kernels.simd.primitive import Number, Pointer
from chanford.kernels.states.chan import all_finite
from chanford.kernels.states.forgetting import age_triangle
from chanford.kernels.states.triangle import merge_triangle, step_triangle, triangle_size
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


@inline
def _step(
    state: Pointer, row: Pointer, width: int, frequency: Number, precision: Number, counted: bool
) -> None:
    step_triangle(state, row, width, frequency, precision)


@inline
def _merge(state: Pointer, other: Pointer, width: int, counted: bool) -> None:
    merge_triangle(state, other, width)


@inner
def _write(
    state: Pointer, width: int, plan: Plan, settings: Pointer, work: Pointer, out: Pointer, places: Pointer
) -> bool:
    finite = all_finite(flattened(state), plan.size * LANES)
    write_fits(state, state[PRESENT] > max(plan.min_periods, 1) - 0.5, settings, work, out, places)
    return finite


_run_panes = pane_runner(triangle_size, _step, _merge, age_triangle, _write)
_merge_panes = pane_merger(_merge, age_triangle)


@entry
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
    finite = _run_panes(room, plan.width, room, plan, task, decay, (buffer, interiors, settings, out))
    release(room)
    return finite


@entry
def merge_panes(
    plan: PlanType, first: int, decay: float, interiors: Matrix, latest: Matrix, earlier: Matrix
) -> None:
    _merge_panes(plan, first, decay, interiors, latest, earlier)
