"""A state for every window of a series, by merges alone: nothing is ever subtracted.

The series is cut into panes, no longer than the window. The windows that end in one pane are

    a suffix of some early rows  +  the whole panes in between  +  a prefix of that pane.

Those whole panes are the pane's interior. A first phase summarises each pane, a second turns summaries
into interiors, and in a third each pane needs only its interior and its rows. So LANES panes advance at once
as a state of Vectors, threads share the rest, and a row costs the same for any length of window.
A window that never ends, whether it expands or forgets, has all earlier rows as its interior.

The buffer holds the rows that windows still reach. If there are weights, each row ends with its
frequency and precision. If there are long numbers, it has their remainders before those. An absent row is
NaN.
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import types

from chanford.kernels.blocks.block import load_block, new_block, rows_per_block, weigh
from chanford.kernels.blocks.layout import COLUMNS
from chanford.kernels.jit import Integers, Matrix, entry, inline, inner, shared
from chanford.kernels.simd.lanes import gather_lanes, in_lanes, lanes_of, spread_lanes
from chanford.kernels.simd.memory import address, as_integers, release, scratch
from chanford.kernels.simd.primitive import Number, Pointer
from chanford.kernels.simd.vectors import where
from chanford.kernels.states.chan import OMITTED, WEIGHT, WIDTH, all_finite, translate
from chanford.kernels.states.forgetting import RESTING_WEIGHT

PRESENT = OMITTED  # these states omit nothing, so that field counts the rows that are not absent


class Plan(NamedTuple):
    """What is the same for the whole series."""

    width: int
    pitch: int  # of the buffer
    size: int  # of a state
    results: int  # the values written for one window
    work: int  # the elements of room that writing them needs
    window: int  # 0 if it never ends
    step: int  # only rows whose number is a multiple of this have results
    min_periods: int
    pane: int  # its rows: a multiple of `step`, or less than `step`


class Task(NamedTuple):
    """Some panes, and where the arrays begin. Rows and panes are numbered in the series."""

    first: int  # pane
    stop: int
    buffer_row: int  # the buffer's first row; before row 0 it holds two panes of absent rows
    interior_pane: int  # the pane of the first interior
    out_row: int  # results are wanted from this row
    out_stop: int  # and up to this one; 0 in the first phase


PlanType = Annotated[Plan, types.NamedUniTuple(types.int64, len(Plan._fields), Plan)]
TaskType = Annotated[Task, types.NamedUniTuple(types.int64, len(Task._fields), Task)]


@entry
def record(buffer: Matrix, chunk: Integers, start: int) -> bool:
    """Fill `buffer` with a chunk's rows from `start` on. Returns whether those that are present are sound."""
    layout, (count, pitch), sound = address(chunk), buffer.shape, True
    block_rows = rows_per_block(layout[COLUMNS], count)
    block = new_block(layout[COLUMNS], block_rows)
    for first in range(0, count, block_rows):
        weigh(block, layout, load_block(block, layout, start + first, 0))
        rows, target = min(block_rows, count - first), address(buffer) + first * pitch
        sound &= all_finite(block.weights, rows)
        for j in range(block.width):
            column = block.values + j * block.pitch
            sound &= all_finite(column, rows)
            for i in range(rows):
                target[i * pitch + j] = where(block.weights[i] > 0.0, column[i], np.nan)
        for i in range(rows if pitch > block.width else 0):
            target[(i + 1) * pitch - 2] = block.frequencies[i]
            target[(i + 1) * pitch - 1] = block.precisions[i]
    release(block.values)
    return sound


@shared
def room_for(plan: Plan, lanes: int) -> int:
    """The elements that `run_panes` needs: a state, its work, two panes of rows, places and suffixes."""
    suffixes = 0 if plan.window == 0 else plan.pane // plan.step if plan.pane >= plan.step else lanes
    return (1 + suffixes) * plan.size + plan.work + plan.pane * (2 * plan.pitch + 1)


@inline
def copy_state(target: Pointer, source: Pointer, size: int) -> None:
    for k in range(size):
        target[k] = source[k]


@inline
def _empty(state: Pointer, width: int, size: int) -> None:
    for k in range(size):
        state[k] = in_lanes(state, 0.0)
    state[WIDTH] = in_lanes(state, float(width))


@inline
def _is_counted(plan: Plan, decay: float) -> bool:
    return (plan.pitch == plan.width) & (decay == 1.0)


@inline
def _unless_resting(decay: float, state: Pointer, newcomer: Number) -> Number:
    return where((newcomer == 0.0) & (state[WEIGHT] < RESTING_WEIGHT), 1.0, decay)


@inner
def _load_rows(
    rows: Pointer, buffer: Pointer, plan: Plan, task: Task, pane: int, lag: int, count: int
) -> None:
    """For each lane's pane, `count` rows that start `lag` rows before it."""
    lanes, pitch = lanes_of(rows), plan.pitch
    starts = as_integers(scratch(buffer, lanes))
    for m in range(lanes):
        starts[m] = max(min(pane + m, task.stop - 1) * plan.pane - lag - task.buffer_row, 0) * pitch
    gather_lanes(rows, buffer, starts, count * pitch)


@inner
def _find_places(places: Pointer, lanes: int, plan: Plan, task: Task, pane: int) -> tuple[int, int]:
    """places[i * lanes + m] = where row i of lane m's pane has its results, or -1.

    Returns the range of i that have any.
    """
    low, high = plan.pane, 0
    for k in range(plan.pane * lanes):
        places[k] = -1
    for m in range(min(lanes, task.stop - pane)):
        top = (pane + m) * plan.pane
        first = -(-max(top, task.out_row) // plan.step)
        place = (first + -task.out_row // plan.step) * plan.results
        for i in range(first * plan.step - top, min(plan.pane, task.out_stop - top), plan.step):
            places[i * lanes + m], low, high = place, min(low, i), max(high, i + 1)
            place += plan.results
    return low, high


@inline
def _any_place(places: Pointer, lanes: int) -> bool:
    found = False
    for m in range(lanes):
        found |= places[m] >= 0
    return found


def pane_runner(size_of: Any, step: Any, merge: Any, age: Any, write: Any) -> Callable[..., bool]:
    """The first and third phases for one kind of state, given its kernels.

    `write(state, width, plan, settings, work, out, places)` puts each lane's results at its place in
    `out`, and returns whether the state is finite.
    """

    @inline
    def add(state: Pointer, row: Pointer, width: int, plan: Plan, decay: float) -> None:
        present = row[0] == row[0]
        frequency = precision = where(present, 1.0, 0.0)
        state[PRESENT] += frequency
        if plan.pitch > width:
            frequency, precision = (
                where(present, row[plan.pitch - 2], 0.0),
                where(present, row[plan.pitch - 1], 0.0),
            )
        for j in range(width):
            row[j] = where(present, row[j], 0.0)
        if decay < 1.0:
            age(state, width, _unless_resting(decay, state, frequency))
        if plan.pitch > width + 2:
            for j in range(width, 2 * width):
                row[j] = where(present, row[j], 0.0)
            translate(state, width, row + width, -1.0)
        step(state, row, width, frequency, precision, _is_counted(plan, decay))
        if plan.pitch > width + 2:
            translate(state, width, row + width)

    @inline
    def run_panes(
        state: Pointer, width: int, room: Pointer, plan: Plan, task: Task, decay: float, arrays: Any
    ) -> bool:
        """Store each pane's summary as the next pane's interior or, later, write its results.

        `state` is the start of `room`, or else on the stack, from where it can go into registers.
        Returns whether the windows' states are finite.
        """
        buffer = address(arrays[0])
        interiors = address(arrays[1])
        settings = address(arrays[2])
        out = address(arrays[3])
        lanes, size, pitch = lanes_of(room), size_of(width), plan.pitch
        work, rows = room + size, room + (size + plan.work)
        places, suffixes = as_integers(rows + 2 * plan.pane * pitch), rows + plan.pane * (2 * pitch + 1)
        own, finite = as_integers(scratch(buffer, lanes)), True
        for pane in range(task.first, task.stop, lanes):
            for m in range(lanes):
                own[m] = (min(pane + m, task.stop - 1) - task.interior_pane) * size
            if task.out_stop == 0:
                _empty(state, width, size)
                _load_rows(rows, buffer, plan, task, pane, 0, plan.pane)
                for i in range(plan.pane):
                    add(state, rows + i * pitch, width, plan, decay)
                copy_state(room, state, size)
                spread_lanes(room, interiors + size, own, size)
                continue
            low, high = _find_places(places, lanes, plan, task, pane)
            if low >= high:
                continue

            gather_lanes(room, interiors, own, size)
            copy_state(state, room, size)
            if plan.window:  # grow the interior backwards, and stack up the suffixes that will be wanted
                count = plan.pane - 1 + plan.window % plan.pane
                _load_rows(rows, buffer, plan, task, pane, plan.window - 1, count)
                for i in range(count, low - 1, -1):
                    if i < count:
                        add(state, rows + i * pitch, width, plan, 1.0)
                    if i < high and _any_place(places + i * lanes, lanes):
                        copy_state(suffixes, state, size)
                        suffixes += size
                _empty(state, width, size)

            _load_rows(rows, buffer, plan, task, pane, 0, high)
            for i in range(high):
                add(state, rows + i * pitch, width, plan, decay)
                if not _any_place(places + i * lanes, lanes):
                    continue
                if plan.window:
                    suffixes += -size
                    merge(suffixes, state, width, _is_counted(plan, decay))
                    finite &= write(suffixes, width, plan, settings, work, out, places + i * lanes)
                else:
                    finite &= write(state, width, plan, settings, work, out, places + i * lanes)
        return finite

    return run_panes


def pane_merger(merge: Any, age: Any) -> Callable[..., None]:
    """The second phase for one kind of state."""

    @inner
    def merge_panes(plan: Plan, first: int, decay: float, interiors: Any, latest: Any, earlier: Any) -> None:
        """Replace the summaries of panes `first` onward, in interiors[1:], by the next panes' interiors.

        This is a window of m panes, as two stacks. Panes come in rounds of m. `latest` merges those of
        this round so far, earlier[2 p] is its pane p, and earlier[2 p + 1] is the round before from p on.
        """
        width, size, m = plan.width, plan.size, plan.window // plan.pane - 1
        total, stack, counted = address(latest), address(earlier), _is_counted(plan, decay)
        for k in range(1, len(interiors)):
            interior, pane = address(interiors) + k * size, first + k - 1
            if decay < 1.0:
                age(total, width, _unless_resting(decay**plan.pane, total, interior[WEIGHT]))
            merge(total, interior, width, counted)
            if plan.window:
                copy_state(stack + 2 * (pane % m) * size, interior, size)
            copy_state(interior, total, size)
            if plan.window and pane % m == m - 1:
                _empty(total, width, size)
                for p in range(m - 1, 0, -1):
                    merge(total, stack + 2 * p * size, width, counted)
                    copy_state(stack + (2 * p + 1) * size, total, size)
                _empty(total, width, size)
            elif plan.window and pane >= m:
                merge(interior, stack + (2 * (pane % m) + 3) * size, width, counted)

    return merge_panes
