"""The covariance or correlation matrix of every window."""

import numpy as np

from chanford.kernels.forgetting import age_scatter
from chanford.kernels.jit import Floats, Matrix, entry, inline, inner
from chanford.kernels.scatter import divisor_for, merge_scatter, read_scatter, step_scatter, to_correlation
from chanford.kernels.simd.lanes import spread_lanes
from chanford.kernels.simd.memory import allocate, as_vectors, release
from chanford.kernels.simd.primitive import Number, Pointer
from chanford.kernels.simd.target import LANES
from chanford.kernels.simd.vectors import where
from chanford.kernels.sliding import PRESENT, Plan, PlanType, TaskType, room_for, seeder, tile_runner

DDOF, CORRELATE = range(2)  # the settings


@inline
def _step(state: Pointer, row: Pointer, width: int, frequency: Number, precision: Number) -> None:
    step_scatter(state, row, frequency, precision)


@inline
def _merge(state: Pointer, other: Pointer, width: int) -> None:
    merge_scatter(state, other)


@inner
def _write(
    state: Pointer, plan: Plan, settings: Pointer, work: Pointer, out: Pointer, places: Pointer
) -> None:
    too_few = state[PRESENT] < float(plan.min_periods)
    if settings[CORRELATE]:
        read_scatter(state, where(too_few, np.nan, 1.0), work)
        to_correlation(work, plan.width)
    else:
        read_scatter(state, where(too_few, np.nan, divisor_for(state, settings[DDOF])), work)
    spread_lanes(work, out, places, plan.results)


_run_tiles, _sow = tile_runner(_step, _merge, age_scatter, _write), seeder(_merge, age_scatter)


@entry
def run_narrow(
    plan: PlanType, task: TaskType, decay: float, tape: Matrix, seeds: Matrix, settings: Floats, out: Floats
) -> bool:
    """Run LANES tiles at a time."""
    room = allocate(LANES * room_for(plan, LANES))
    finite = _run_tiles(as_vectors(room), plan, task, decay, tape, seeds, settings, out)
    release(room)
    return finite


@entry
def run_wide(
    plan: PlanType, task: TaskType, decay: float, tape: Matrix, seeds: Matrix, settings: Floats, out: Floats
) -> bool:
    """Run one tile at a time: a row of the scatter fills vectors, and LANES states would crowd the cache."""
    room = allocate(room_for(plan, 1))
    finite = _run_tiles(room, plan, task, decay, tape, seeds, settings, out)
    release(room)
    return finite


@entry
def sow(plan: PlanType, first: int, decay: float, seeds: Matrix, latest: Matrix, earlier: Matrix) -> None:
    _sow(plan, first, decay, seeds, latest, earlier)
