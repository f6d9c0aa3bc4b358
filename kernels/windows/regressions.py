"""The least squares fit of every window."""

from chanford.kernels.jit import Floats, Matrix, entry, inline, inner
from chanford.kernels.least_squares.many_fits import write_fits
from chanford.kernels.simd.lanes import flattened
from chanford.kernels.simd.memory import allocate, as_vectors, release
from chanford.kernels.simd.primitive import Number, Pointer
from chanford.kernels.simd.target import LANES
from chanford.kernels.states.chan import all_finite
from chanford.kernels.states.forgetting import age_triangle
from chanford.kernels.states.triangle import merge_triangle, step_triangle, triangle_size
from chanford.kernels.windows.sliding import PRESENT, Plan, PlanType, TaskType, room_for, seeder, tile_runner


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


_run_tiles = tile_runner(triangle_size, _step, _merge, age_triangle, _write)
_sow = seeder(_merge, age_triangle)


@entry
def run(
    plan: PlanType, task: TaskType, decay: float, tape: Matrix, seeds: Matrix, settings: Floats, out: Floats
) -> bool:
    room = as_vectors(allocate(LANES * room_for(plan, LANES)))
    finite = _run_tiles(room, plan.width, room, plan, task, decay, (tape, seeds, settings, out))
    release(room)
    return finite


@entry
def sow(plan: PlanType, first: int, decay: float, seeds: Matrix, latest: Matrix, earlier: Matrix) -> None:
    _sow(plan, first, decay, seeds, latest, earlier)
