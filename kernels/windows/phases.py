"""The first and third phases that `panes` describes, for any kind of state."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from numba import types

from chanford.kernels.jit import inline, inner, shared
from chanford.kernels.simd.lanes import flattened, gather_lanes, in_lanes, lanes_of, spread_lanes
from chanford.kernels.simd.memory import address, as_integers, scratch
from chanford.kernels.simd.primitive import Number, Pointer
from chanford.kernels.simd.vectors import all_true, where
from chanford.kernels.states.chan import OMITTED, WEIGHT, WIDTH
from chanford.kernels.states.forgetting import RESTING_WEIGHT
from chanford.kernels.windows.lanes import (
    MIXED,
    UNWANTED,
    Arrays,
    Schedule,
    base_of,
    fill_schedule,
    lines_of,
    load_rows,
    mix_suffixes,
    shape_of,
    span_of,
    write_results,
)
from chanford.kernels.windows.panes import (
    EDGE,
    END,
    FIRST,
    INTERIOR,
    PANE_FIELDS,
    STOP,
    SUMMARY,
    Plan,
    start_of,
)

PRESENT = OMITTED  # these states omit nothing, so that field counts the rows that are not absent

# What a task does. In turn, each pane is read and leaves the next its interior, so no other phase is needed.
SUMMARISE, READ, IN_TURN = range(3)
_SETTLED_ROWS = 8  # so that a mean which halves with each row loses at most as many bits


class Task(NamedTuple):
    mode: int
    first: int  # in the list of panes
    stop: int
    left: int  # among the tracks
    right: int


TaskType = Annotated[Task, types.NamedUniTuple(types.int64, len(Task._fields), Task)]


class Kind(NamedTuple):
    """The kernels of one kind of state. They serve runs of a few hundred rows."""

    size: Any  # (width)
    kept_size: Any  # (width): of a state as `keep` stores it
    keep: Any  # (state, width, target)
    restore: Any  # (state, width, kept)
    step: Any  # (state, width, row, frequency, precision, counted)
    merge: Any  # (state, width, other, counted)
    age: Any  # (state, width, decay)
    translate: Any  # (state, width, shift, sign)
    settle: Any  # (state, width)
    # (state, width, has enough rows, (plan, settings, next row), work, results): 0 if finite, and else NaN.
    read: Any


@shared
def room_for(plan: Plan) -> int:
    """The elements that `run_panes` needs: states, their results and work, rows, and a schedule."""
    states = (3 + plan.suffixes) * plan.size + plan.results + 2 * plan.ahead + plan.work
    return states + (lines_of(plan) + 4) * span_of(plan)


@inline
def copy_state(target: Pointer, source: Pointer, size: int) -> None:
    for k in range(size):
        target[k] = source[k]


@inline
def empty_state(state: Pointer, width: int, size: int) -> None:
    for k in range(size):
        state[k] = in_lanes(state, 0.0)
    state[WIDTH] = in_lanes(state, float(width))


@inline
def unless_resting(decay: Number, state: Pointer, newcomer: Number) -> Number:
    if all_true(newcomer > 0.0):
        return decay
    least = where(state[WEIGHT] > RESTING_WEIGHT, RESTING_WEIGHT / state[WEIGHT], 1.0)
    return where((newcomer == 0.0) & (decay < least), least, decay)


def pane_runner(kind: Kind) -> Callable[..., bool]:
    size_of, kept_size_of, keep, restore, step, merge, age, translate, settle, read = kind

    @inline
    def add(
        state: Pointer, width: int, line: Pointer, plan: Plan, counted: bool, fades: bool, decay: Number
    ) -> None:
        """Add the row that starts at `line`. It is absent if any value is NaN, or a weight is zero."""
        span, row, present = span_of(plan), scratch(state, width), line[0] == line[0]
        for j in range(1, width):
            present &= line[j * span] == line[j * span]
        frequency = precision = in_lanes(state, 1.0)
        if not counted and plan.weights:
            frequency, precision = line[width * span], line[(width + 1) * span]
            present &= (frequency > 0.0) & (precision > 0.0)
        frequency, precision = where(present, frequency, 0.0), where(present, precision, 0.0)
        state[PRESENT] += where(present, 1.0, 0.0)
        if fades:
            age(state, width, unless_resting(decay, state, frequency))
        for j in range(width):
            row[j] = where(present, line[j * span], 0.0)
        is_long, remainders = not counted and plan.remainders > 0, scratch(state, width)
        if is_long:
            for j in range(width):
                remainders[j] = where(present, line[(width + 3 + j) * span], 0.0)
            translate(state, width, remainders, -1.0)
        step(state, width, row, frequency, precision, counted)
        if is_long:
            translate(state, width, remainders, 1.0)

    @inline
    def run_panes(
        state: Pointer, window: Pointer, width: int, counted: bool, room: Pointer, given: Any, arrays: Arrays
    ) -> bool:
        """`state` and `window` are the first two states of `room`, or else on the stack, and so in registers.

        `counted` promises no weights, decays or remainders. Returns whether the windows' states are finite.
        """
        plan, rows, task, decay = given
        lanes, size, kept_size, span = lanes_of(room), size_of(width), kept_size_of(width), span_of(plan)
        spare, results = room + 2 * size, room + 3 * size
        work = results + (plan.results + 2 * plan.ahead)  # a fit may write two rows that are not kept
        lines = work + plan.work
        tables, kept = lines + lines_of(plan) * span, lines + (lines_of(plan) + 4) * span
        schedule = Schedule(
            as_integers(tables),
            as_integers(tables + span),
            as_integers(tables + 2 * span),
            as_integers(tables + 3 * span),
        )
        states, out, settings = address(arrays.states), address(arrays.out), address(arrays.settings)
        own = as_integers(scratch(out, 7 * lanes))
        tracks, shapes, bases, slots, spans = (
            own + lanes,
            own + 2 * lanes,
            own + 3 * lanes,
            own + 4 * lanes,
            own + 5 * lanes,
        )
        lengths, check = scratch(state, 1), in_lanes(state, 0.0)
        fades, least = not counted and (decay < 1.0 or plan.decays > 0), max(plan.min_periods, 1) - 0.5
        across = task.right - task.left
        apart = int(len(arrays.tracks) < lanes)  # 0 if the lanes are tracks of one pane
        padded, distinct = (across, lanes) if apart else (-(-across // lanes) * lanes, 1)
        items, steps, deepest = (task.stop - task.first) * padded, 0, 0
        for item in range(0, items, lanes):
            longest, is_known = 0, item > 0
            for m in range(lanes):
                position, track = divmod(min(item + m, items - 1), padded)
                own[m], tracks[m] = arrays.listed[task.first + position], task.left + min(track, across - 1)
                pane = address(arrays.panes) + own[m] * PANE_FIELDS
                shape = shape_of(pane, own[m], plan, rows, arrays)
                is_known, shapes[m] = is_known and shape == shapes[m], shape
                is_real = item + m < items and track < across
                bases[m] = (
                    base_of(pane, rows, arrays) * plan.out_pitch + arrays.tracks[tracks[m], 0]
                    if is_real
                    else -1
                )
                slots[m] = pane[INTERIOR] * arrays.states.shape[1] + tracks[m] * size
                flattened(lengths)[m], longest = (
                    pane[STOP] - pane[FIRST],
                    max(longest, pane[STOP] - pane[FIRST]),
                )
            if task.mode != SUMMARISE:
                if not is_known:
                    steps, deepest = fill_schedule(schedule, distinct, own, plan, rows, arrays)
                _gather_interiors(spare, width, size, states, slots)
                keep(spare, width, kept)
                restore(state, width, kept)
            if task.mode == READ and plan.window:  # grow the interior backwards, and keep some suffixes
                for m in range(lanes):
                    pane = address(arrays.panes) + own[m] * PANE_FIELDS
                    spans[2 * m], spans[2 * m + 1] = (
                        start_of(pane[FIRST], plan, rows, arrays.starts),
                        pane[EDGE],
                    )
                load_rows(lines, plan, arrays.buffer, arrays.tracks, tracks, spans, deepest, True)
                for depth in range(deepest + 1):
                    if depth:
                        add(state, width, lines + (deepest - depth), plan, counted, False, check)
                    if depth % _SETTLED_ROWS == 1:
                        settle(state, width)
                    if schedule.kept[depth] >= 0:
                        keep(state, width, kept + schedule.kept[depth] * kept_size)
            if task.mode == SUMMARISE or plan.window:
                empty_state(state, width, size)

            count, is_ahead = (
                steps if task.mode == READ else longest,
                plan.ahead > 0 and task.mode != SUMMARISE,
            )
            for m in range(lanes):
                pane = address(arrays.panes) + own[m] * PANE_FIELDS
                spans[2 * m], spans[2 * m + 1] = pane[FIRST], min(pane[STOP] + is_ahead, pane[END])
            load_rows(lines, plan, arrays.buffer, arrays.tracks, tracks, spans, count + is_ahead, False)
            for i in range(count):
                own_decay = lines[(width + 2) * span + i] if fades and plan.decays else in_lanes(state, decay)
                own_decay = where(lengths[0] > float(i), own_decay, 1.0)
                add(state, width, lines + i, plan, counted, fades, own_decay)
                if i % _SETTLED_ROWS == _SETTLED_ROWS - 1:
                    settle(state, width)
                if task.mode == SUMMARISE or i >= steps or schedule.common[i] == UNWANTED:
                    continue
                context = plan, settings, lines + (i + 1)
                if not plan.window:
                    check += read(state, width, state[PRESENT] > least, context, work, results)
                else:
                    suffix = kept + schedule.common[i] * kept_size
                    if schedule.common[i] == MIXED:
                        mix_suffixes(spare, kept, kept_size, schedule.suffixes + i * lanes)
                        suffix = spare
                    restore(window, width, suffix)
                    merge(window, width, state, counted)
                    check += read(window, width, window[PRESENT] > least, context, work, results)
                places = schedule.places + 2 * i * distinct
                if plan.results == 1:
                    for m in range(lanes):
                        if (places[m * apart] | bases[m]) >= 0:
                            out[bases[m] + places[m * apart]] = flattened(results)[m]
                else:
                    write_results(results, plan, out, bases, places, apart)

            if task.mode != READ:
                for m in range(lanes):
                    slot = arrays.panes[own[m], SUMMARY]
                    slots[m] = (
                        slot * arrays.states.shape[1] + tracks[m] * size if min(slot, bases[m]) >= 0 else -1
                    )
                settle(state, width)
                keep(state, width, kept)  # which drops what plain sums have not maintained
                restore(spare, width, kept)
                _spread_states(spare, size, states, slots)
        return all_true(check == 0.0)

    return run_panes


@inner
def _gather_interiors(target: Pointer, width: int, size: int, states: Pointer, slots: Pointer) -> None:
    """A negative slot stands for an empty state."""
    lanes, least = lanes_of(target), slots[0]
    for m in range(lanes):
        least = min(least, slots[m])
    if least >= 0:
        gather_lanes(target, states, slots, size)
        return
    empty_state(target, width, size)
    for m in range(lanes):
        for k in range(size if slots[m] >= 0 else 0):
            flattened(target)[k * lanes + m] = states[slots[m] + k]


@inner
def _spread_states(source: Pointer, size: int, states: Pointer, slots: Pointer) -> None:
    spread_lanes(source, states, slots, size)
