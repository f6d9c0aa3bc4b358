"""How a series is cut into panes, so that every window is made by merges alone: nothing is subtracted.

A pane is a run of rows whose windows all reach back to its first. Each of those windows is

    a suffix of some early rows  +  the whole panes in between  +  a prefix of that pane.

Those whole panes are the pane's interior. A first phase summarises panes, a second merges summaries into
interiors, and in a third each pane needs only its interior and a few rows. So LANES panes advance at once as
a state of Vectors, threads share the rest, and a row costs the same for any length of window. A window
that never ends, whether it expands or forgets, has all earlier rows as its interior.

A track is some columns that have a state of their own: one column, a pair, a target with its predictors,
or the whole row. Tracks share their panes, and where there are many, they fill the lanes.
"""

from typing import Annotated, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from chanford.kernels.jit import Floats, Integers, entry, inline
from chanford.kernels.simd.memory import address
from chanford.kernels.states.forgetting import LEAST_DECAY

Table = Annotated[NDArray[np.int64], types.int64[:, ::1]]

# A pane, in a row of a table. Rows are numbered in the buffer.
FIRST, STOP = 0, 1
END = 2  # the row after its series
EDGE, FRONT = 3, 4  # the row and the pane that its interior starts with
TURN = 5  # the pane before which its interior is merged backwards, and from which forwards
SUMMARY, INTERIOR = 6, 7  # their places among the states, or -1
PANE_FIELDS = 8


class Plan(NamedTuple):
    """What is the same for the whole series."""

    width: int  # of a track
    size: int  # of its state
    results: int  # of one window of a track
    ahead: int  # how many of those, the last, belong to the next row
    stride: int  # between them in the output
    out_pitch: int  # the results of all tracks for one row
    work: int  # the elements of room that reading a state needs
    window: int  # its rows: 0 if it never ends, and any other number if each row has its start
    min_periods: int
    pane: int  # the most rows of one
    suffixes: int  # the most that the lanes want at once
    # The buffer has a line for each column. These lines follow, or are 0.
    weights: int  # the frequencies, and then the precisions
    decays: int  # the factor by which each row ages those before it
    remainders: int  # one for each column, for long numbers


class Rows(NamedTuple):
    """The buffer's rows. `starts` and `places` have an entry for each from `opened` on, or are empty."""

    opened: int  # the first row that is in no finished pane
    fresh: int  # with no `places`, the row whose results come first; `stop` if none are wanted
    stop: int


PlanType = Annotated[Plan, types.NamedUniTuple(types.int64, len(Plan._fields), Plan)]
RowsType = Annotated[Rows, types.NamedUniTuple(types.int64, len(Rows._fields), Rows)]


@inline
def start_of(row: int, plan: Plan, rows: Rows, starts: Integers) -> int:
    """The first row of a row's window."""
    return starts[row - rows.opened] if len(starts) else max(row + 1 - plan.window, 0)


@inline
def place_of(row: int, rows: Rows, places: Integers) -> int:
    """Where a row's results are in the output. It is negative if they are not wanted."""
    return places[row - rows.opened] if len(places) else row - rows.fresh


@entry
def find_starts(
    bounds: Integers, reach: int, ticks: Integers, times: Floats, span: int, length: float, starts: Integers
) -> None:
    """For series that lie between `bounds`, the first row after `times - length`, or after `ticks - span`.

    With neither, windows have `span` rows. The first series reaches back to the row `reach`.
    """
    for k in range(len(bounds) - 1):
        start = bounds[k] if k else reach
        for row in range(bounds[k], bounds[k + 1]):
            if len(ticks):
                for _ in range(2):  # which spares most rows a branch that cannot be predicted
                    start += np.uint64(ticks[row] - address(ticks)[start]) >= np.uint64(span)
                while np.uint64(ticks[row] - address(ticks)[start]) >= np.uint64(span):
                    start += 1
            elif len(times):
                while times[row] - times[start] >= length:
                    start += 1
            else:
                start = max(start, row + 1 - span)
            starts[row - bounds[0]] = start


@entry
def cut_panes(
    plan: PlanType,
    rows: RowsType,
    bounds: Integers,
    starts: Integers,
    decays: Floats,
    lone_last: bool,
    done: int,
    panes: Table,
) -> int:
    """Add the panes of some series to the `done` that the first already has. Returns how many there are.

    panes[done] has its TURN. A pane depends on no later row, so chunks change no bit. With `lone_last`, the
    last row of each series is a pane.
    """
    k, front, turn = done, 0, panes[done, TURN]
    for series in range(len(bounds) - 1):
        first, end = bounds[series], bounds[series + 1]
        if series:
            front = turn = k
        while first < end:
            panes[k, FIRST], stop = first, min(first + plan.pane, max(end - lone_last, first + 1))
            if plan.window:
                while panes[front, FIRST] < min(start_of(first, plan, rows, starts) + plan.pane - 1, first):
                    front += 1
                if start_of(stop - 1, plan, rows, starts) > panes[front, FIRST]:
                    stop = first + 1
                    while start_of(stop, plan, rows, starts) <= panes[front, FIRST]:
                        stop += 1
                turn = k if front > turn else turn
            elif len(decays):
                decay = decays[first]
                for row in range(first + 1, stop):
                    decay *= decays[row]
                    if decay < LEAST_DECAY:
                        stop = row
                        break
            panes[k, STOP], panes[k, END], panes[k, EDGE] = stop, end, panes[front, FIRST]
            panes[k, FRONT], panes[k, TURN] = front, turn
            first, k = stop, k + 1
    return k


@inline
def _is_wanted(plan: Plan, rows: Rows, places: Integers, first: int, stop: int, end: int) -> bool:
    wanted, last = False, min(stop + (plan.ahead > 0), end) - 1
    for row in range(first if len(places) else last, last + 1):
        wanted |= place_of(row, rows, places) >= 0
    return wanted


@entry
def plan_states(
    plan: PlanType, rows: RowsType, places: Integers, done: int, keeps_last: bool, panes: Table, lists: Table
) -> tuple[int, int, int]:
    """Give places to the states that are needed. Returns the lengths of two `lists`, and how many those are.

    The first lists the panes to summarise, and the second those with results. The first states are the
    summaries of the panes that are `done`. `keeps_last` asks for those in the interior of the last pane.
    """
    summarised, read, count, covered = 0, 0, done, done
    for k in range(done):
        panes[k, SUMMARY] = k
    for k in range(done, len(panes)):
        wanted = _is_wanted(plan, rows, places, panes[k, FIRST], panes[k, STOP], panes[k, END])
        panes[k, SUMMARY] = panes[k, INTERIOR] = -1
        if wanted:
            lists[1, read], read = k, read + 1
        if not plan.window:  # a summary is turned into the next interior where it lies
            panes[k, INTERIOR], count = k, k + 1
            if panes[k, STOP] < panes[k, END]:
                panes[k, SUMMARY], lists[0, summarised], summarised = k + 1, k, summarised + 1
        elif (wanted or (keeps_last and k == len(panes) - 1)) and panes[k, FRONT] < k:
            for earlier in range(max(panes[k, FRONT], covered), k):
                panes[earlier, SUMMARY], lists[0, summarised] = count, earlier
                count, summarised = count + 1, summarised + 1
            panes[k, INTERIOR], count, covered = count, count + 1, k
    return summarised, read, count
