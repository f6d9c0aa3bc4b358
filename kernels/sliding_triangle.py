"""The least squares fit of every window."""

from chanford.kernels.fits import write_fits
from chanford.kernels.forgetting import age_triangle
from chanford.kernels.jit import Floats, Matrix, entry, inner
from chanford.kernels.simd.memory import allocate, as_vectors, release
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.target import LANES
from chanford.kernels.sliding import PRESENT, Plan, PlanType, TaskType, room_for, seeder, tile_runner
from chanford.kernels.triangle import merge_triangle, step_triangle


@inner
def _write(
    state: Pointer, plan: Plan, settings: Pointer, work: Pointer, out: Pointer, places: Pointer
) -> None:
    write_fits(state, state[PRESENT] > max(plan.min_periods, 1) - 0.5, settings, work, out, places)


_run_tiles = tile_runner(step_triangle, merge_triangle, age_triangle, _write)
_sow = seeder(merge_triangle, age_triangle)


@entry
def run(
    plan: PlanType, task: TaskType, decay: float, tape: Matrix, seeds: Matrix, settings: Floats, out: Floats
) -> bool:
    room = allocate(LANES * room_for(plan, LANES))
    finite = _run_tiles(as_vectors(room), plan, task, decay, tape, seeds, settings, out)
    release(room)
    return finite


@entry
def sow(plan: PlanType, first: int, decay: float, seeds: Matrix, latest: Matrix, earlier: Matrix) -> None:
    _sow(plan, first, decay, seeds, latest, earlier)
