"""The scan behind every rolling and exponential statistic. `kernels.windows.panes` has the method."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.core.summary import OVERFLOW
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.states.forgetting import MOST_HALVINGS
from chanford.kernels.states.views import States
from chanford.kernels.target import LANES
from chanford.kernels.windows.lanes import Arrays
from chanford.kernels.windows.panes import (
    END,
    FIRST,
    FRONT,
    INTERIOR,
    PANE_FIELDS,
    STOP,
    SUMMARY,
    TURN,
    Plan,
    Table,
    cut_panes,
    plan_states,
)
from chanford.kernels.windows.phases import IN_TURN, READ, SUMMARISE, Task, room_for
from chanford.models.windows.buffer import Buffer, Lines
from chanford.models.windows.extent import Extent
from chanford.models.windows.series import Carry, Series
from chanford.sources import Chunk, Source, require_memory
from chanford.sources.chunks.selection import select_rows
from chanford.sources.columns.times import Duration

_ADVICE = "Keep only every k-th row with step=k, or pass a memmap or a .npy path as out=."
_PANE_ROWS, _PANE_VALUES = 256, 1 << 20  # at most, so that a pane's work stays in cache
_PANE_RESULTS, _SUFFIX_VALUES = 64, 1 << 13  # small states allow long panes, and so windows with no interior
_TASK_VALUES = 3 << 19  # in the states of a task's rows
_PIECE_VALUES, _PIECE_STATES = 1 << 20, 1 << 23  # in the rows, and in the interiors, that are held at once
_IN_TURN_TRACKS, _IN_TURN_HALFLIFE = 64, 4096  # with a longer one, plain sums would round too much


class Statistic(NamedTuple):
    """What is computed for each window, and by which kernels."""

    run: Callable[..., bool]
    merge_panes: Callable[..., None]
    settings: Callable[[Chunk], Floats]
    tracks: Table
    size: int  # of a track's state
    shape: tuple[int, ...]  # of one window's results
    results: int  # of one track
    work: int
    ahead: int = 0
    lanes: int = LANES  # the panes or tracks that `run` advances at once
    run_counted: Callable[..., bool] | None = None  # a faster `run`, for rows that all count once
    finish: Callable[[Chunk, NDArray[Any]], None] | None = None  # completes the results of a chunk


def slide(source: Source, statistic: Statistic, extent: Extent, out: Any) -> Any:
    """The statistic of the window of every `step`-th row."""
    (count, width), halflife, keyed = statistic.tracks.shape, extent.halflife, extent.by is not None
    decay = 0.5 ** min(1 / halflife, MOST_HALVINGS) if isinstance(halflife, float) else 1.0
    window = extent.window if isinstance(extent.window, int) else int(extent.window is not None)
    lines = Lines.after(
        source.width, source.is_weighted, extent.on is not None, isinstance(halflife, Duration)
    )
    pane, suffixes = _pane_of(statistic, extent)
    plan = Plan(
        width - 1,
        statistic.size,
        statistic.results,
        statistic.ahead,
        count if statistic.results > 1 else 1,
        math.prod(statistic.shape),
        statistic.work,
        window,
        extent.min_periods or 0,
        pane,
        suffixes,
        lines.weights,
        lines.decays,
        0,
    )
    room = 8 * max(statistic.lanes * room_for(plan), 4 * count * plan.size)
    require_memory(room, f"a window of {source.width:,} columns", "Rows are observations: is X transposed?")
    carry = Carry(
        Buffer(np.empty((lines.total, 0)), lines), np.zeros((1, PANE_FIELDS), np.int64), np.empty((0, 0))
    )
    # Time may cut panes short, and each has a state. Keys cost more for each piece, so theirs are longer.
    panes = max(4 * LANES, _PIECE_STATES // (count * plan.size))
    piece = min(
        max((_PIECE_VALUES << 2 * keyed) // lines.total // pane, 4) * pane,
        panes * (8 if lines.times else pane),
    )
    bare = extent._replace(on=None, by=None)  # which may have been arrays
    advance = functools.partial(_advance, _Job(statistic, plan, bare, decay, piece))
    return source.scan(advance, carry, statistic.shape, out, extent.step, _ADVICE, max(piece, 4096))


def _pane_of(statistic: Statistic, extent: Extent) -> tuple[int, int]:
    """The most rows in a pane, and the most suffixes that its lanes may want."""
    results = min(
        max(_PANE_VALUES // statistic.size, 4), max(_PANE_RESULTS, _SUFFIX_VALUES // statistic.size)
    )
    is_even = extent.by is None and not isinstance(extent.window, Duration)
    step, window = (
        extent.step if extent.by is None else 1,
        extent.window if isinstance(extent.window, int) else 0,
    )
    longest = window or (
        MOST_HALVINGS * extent.halflife if isinstance(extent.halflife, float) else _PANE_ROWS
    )
    pane = _pane_rows(window if is_even else 0, step, max(1, int(min(_PANE_ROWS, longest))), results)
    if extent.by is not None and 0 < window <= min(results, _PANE_ROWS):
        pane = window
    wanted = statistic.lanes * (-(-pane // step) + 1) * (1 + (statistic.ahead > 0))
    return pane, min(2 * pane + 1, wanted) if extent.window else 1


@functools.lru_cache
def _pane_rows(window: int, step: int, longest: int, results: int) -> int:
    """The length of pane, with at most so many `results`, that costs the fewest steps for each row."""

    def cost(rows: int) -> float:
        needs_summaries = window == 0 or window >= 2 * rows
        return (window % rows + 8) / rows + needs_summaries

    if step > longest:
        return min(range(longest, longest // 2, -1), key=cost)
    return min(range(step, min(results * step, longest) + 1, step), key=cost)


class _Job(NamedTuple):
    statistic: Statistic
    plan: Plan
    extent: Extent
    decay: float  # from one row to the next, unless they have times
    piece: int  # the rows to take at a time


def _advance(job: _Job, carry: Carry, chunk: Chunk, part: NDArray[Any]) -> Carry:
    start, step = 0, job.extent.step
    while start < chunk.rows:  # each piece costs a little for each row that windows still reach
        reach = carry.buffer.stop - carry.buffer.first
        stop = (
            start
            + max(job.piece, reach // job.plan.pane * job.plan.pane)
            - (chunk.offset + start) % job.plan.pane
        )
        piece = chunk if stop - start >= chunk.rows and not start else select_rows(chunk, slice(start, stop))
        low, high = (len(range(-chunk.offset % step, row, step)) for row in (start, stop))
        carry, start = _advance_piece(job, carry, piece, part[low:high]), stop
        if job.statistic.finish:
            job.statistic.finish(piece, part[low:high])
    return carry


def _advance_piece(job: _Job, carry: Carry, chunk: Chunk, part: NDArray[Any]) -> Carry:
    (buffer, moved), extent, keyed = carry.buffer.plus(chunk), job.extent, "by" in chunk.roles
    plan, earlier = job.plan._replace(remainders=buffer.lines.remainders), carry.panes.copy()
    earlier[:, FIRST] -= moved
    if keyed:
        series = Series.by_key(buffer, carry, chunk, extent.step, len(part) > 0)
    else:
        series = Series.single(buffer, int(earlier[-1, FIRST]), chunk, extent.step, len(part) > 0)
    if buffer.lines.times:
        series.check_times(chunk)
    if isinstance(extent.halflife, Duration):
        series.fill_decays(extent.halflife)
    (buffer, rows, bounds, places, *_), starts, done = series, series.starts(extent.window), len(earlier) - 1

    most = rows.stop - rows.opened
    panes = np.empty(
        (done + 1 + (most if keyed or buffer.lines.times else most // plan.pane), PANE_FIELDS), np.int64
    )
    panes[: done + 1], decays = earlier, buffer.values[plan.decays, : rows.stop if plan.decays else 0]
    panes = panes[: cut_panes(plan, rows, bounds, starts, decays, keyed and not plan.window, done, panes)]
    lists = np.empty((2, len(panes)), np.int64)
    summarised, read, count = plan_states(plan, rows, places, done, not keyed, panes, lists)
    states = _first_states(job, carry, series, panes, count)
    if plan.ahead:  # the first row of a series has no fit before it
        part[:, -1] = np.nan
    tracks, settings = job.statistic.tracks, job.statistic.settings(chunk)
    arrays = Arrays(
        buffer.values,
        starts,
        places,
        panes,
        lists[0, :summarised],
        tracks,
        states,
        settings,
        part.reshape(-1),
    )
    if len(tracks) >= _IN_TURN_TRACKS and job.decay <= 0.5 ** (1 / _IN_TURN_HALFLIFE):
        _run(job, plan, rows, IN_TURN, arrays._replace(listed=np.arange(len(panes))), chunk)
    else:
        _run(job, plan, rows, SUMMARISE, arrays, chunk)
        if count > done:
            share = max(_TASK_VALUES // (16 * len(panes) * plan.size), 1)
            tasks = [
                Task(0, done, 0, left, min(left + share, len(tracks)))
                for left in range(0, len(tracks), share)
            ]
            chunk.share(lambda task: job.statistic.merge_panes(plan, task, job.decay, arrays), tasks)
        _run(job, plan, rows, READ, arrays._replace(listed=lists[1, :read]), chunk)
    return (_keyed_carry if keyed else _single_carry)(plan, carry, series, arrays)


def _first_states(job: _Job, carry: Carry, series: Series, panes: Table, count: int) -> Matrix:
    """Room for the states, with those that the carry has."""
    size = len(job.statistic.tracks) * job.plan.size
    require_memory(
        8 * count * size, f"the states of {count:,} runs of rows", "Use fewer columns or fewer keys."
    )
    states = np.empty((count, size))
    if job.plan.window:
        if len(carry.states):
            states[: len(carry.states)] = carry.states
        return states
    firsts = panes[:, FIRST].searchsorted(series.bounds[:-1])
    states[firsts] = States.reset(
        np.zeros((len(job.statistic.tracks), job.plan.size)), job.plan.width
    ).ravel()
    if len(carry.states):
        states[firsts[series.known]] = carry.states
    return states


def _run(job: _Job, plan: Plan, rows: Any, mode: int, arrays: Arrays, chunk: Chunk) -> None:
    statistic, listed, tracks = job.statistic, len(arrays.listed), len(arrays.tracks)
    if not listed:
        return
    is_counted = job.decay == 1.0 and not plan.weights + plan.decays + plan.remainders
    run, lanes = (is_counted and statistic.run_counted) or statistic.run, statistic.lanes
    length = (rows.stop - rows.opened) / len(arrays.panes)
    items = max(int(_TASK_VALUES / (plan.size * (length + 8))), 1)  # of one pane and one track
    across = min(max(items // listed if mode == IN_TURN else items, 2 * lanes) // lanes * lanes, tracks)
    down = (
        listed
        if mode == IN_TURN
        else -(-max(items // across, 1) // lanes) * lanes
        if tracks < lanes
        else max(items // across, 1)
    )

    def work(corner: tuple[int, int]) -> None:
        first, left = corner
        task = Task(mode, first, min(first + down, listed), left, min(left + across, tracks))
        if not run(plan, rows, task, job.decay, arrays):
            raise ValueError(
                f"in a window that ends at row {chunk.offset + chunk.rows - 1} or before: {OVERFLOW}"
            )

    chunk.share(work, list(itertools.product(range(0, listed, down), range(0, tracks, across))))


def _single_carry(plan: Plan, carry: Carry, series: Series, arrays: Arrays) -> Carry:
    last = arrays.panes[-1]
    opened, front = int(last[FIRST]), int(last[FRONT]) if plan.window else len(arrays.panes) - 1
    panes, reach = arrays.panes[front:].copy(), opened
    if plan.window:
        reach = (
            int(arrays.starts[opened - series.rows.opened])
            if len(arrays.starts)
            else max(opened + 1 - plan.window, 0)
        )
    panes[:, TURN] -= front
    states = arrays.states[panes[:-1, SUMMARY] if plan.window else panes[:, INTERIOR]]
    return Carry(series.buffer._replace(first=reach), panes, states)


def _keyed_carry(plan: Plan, carry: Carry, series: Series, arrays: Arrays) -> Carry:
    """Each key keeps the window of its last row or, if that never ends, the row and the state before it."""
    ends, panes = series.bounds[1:], arrays.panes
    counts = ends - arrays.starts[ends - 1] if plan.window else np.ones(len(ends), np.int64)
    kept = np.arange(counts.sum()) + (ends - counts.cumsum()).repeat(counts)
    buffer = series.buffer._replace(values=series.buffer.values.take(kept, axis=1), stop=len(kept))
    states = carry.states if plan.window else arrays.states[panes[:, STOP] == panes[:, END]]
    return Carry(buffer, carry.panes, states, series.keys, counts)
