"""Moving the rows and results of several panes or tracks into lanes, and out again."""

from typing import Annotated, NamedTuple

import numpy as np
from numba import types

from chanford.kernels.blocks.block import load_block, new_block, rows_per_small_block, with_values
from chanford.kernels.blocks.layout import OMIT
from chanford.kernels.jit import Floats, Integers, Matrix, entry, inline, inner, shared
from chanford.kernels.simd.lanes import flattened, gather_lanes, lanes_of, spread_lanes
from chanford.kernels.simd.memory import address, as_integers, release, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.windows.panes import EDGE, END, FIRST, STOP, Plan, Rows, Table, place_of, start_of

UNWANTED, MIXED = -1, -2  # in `Schedule.common`
STRIP = 32  # the columns that `record` copies at a time


class Arrays(NamedTuple):
    buffer: Matrix
    starts: Integers
    places: Integers
    panes: Table
    listed: Integers  # the panes to run
    tracks: Table  # for each, the place of its first result in a row of them, and then its columns
    states: Matrix  # in each row, those of all tracks
    settings: Floats
    out: Floats


ArraysType = Annotated[
    Arrays, types.NamedTuple([hint.__metadata__[0] for hint in Arrays.__annotations__.values()], Arrays)
]


class Schedule(NamedTuple):
    """What the lanes want at each step of their panes. Entry (i, m) is at i * lanes + m.

    If all lanes have the same pane, the schedule has only one.
    """

    # Less the lane's `base`, or -1. Entry 2 i is for the row's results, and 2 i + 1 for the next's.
    places: Pointer
    suffixes: Pointer  # which of the kept ones completes the window
    common: Pointer  # for each step: the suffix that all want, or else UNWANTED or MIXED
    kept: Pointer  # for each depth before the edge, the number of its suffix, or -1


@entry
def record(
    buffer: Matrix, first: int, chunk: Integers, rows: tuple[int, int], columns: tuple[int, int]
) -> bool:
    """Copy some of a chunk into the buffer, with its row 0 at `first`. Returns whether it is sound."""
    layout, width, unsound = address(chunk), min(STRIP, columns[1] - columns[0]), 0
    block_rows = rows_per_small_block(width, rows[1] - rows[0])
    room, omit = new_block(width, block_rows), layout[OMIT] != 0
    for left in range(columns[0], columns[1], STRIP):
        block = with_values(room, room.values, min(STRIP, columns[1] - left))
        for start in range(rows[0], rows[1], block_rows):
            load_block(block, layout, start, left)
            for j in range(block.width):
                column = block.values + j * block.pitch
                target = address(buffer) + ((left + j) * buffer.shape[1] + first + start)
                for i in range(min(block_rows, rows[1] - start)):
                    target[i] = column[i]
                    unsound += (abs(column[i]) == np.inf) | ((column[i] != column[i]) & (not omit))
    release(room.values)
    return not unsound


@shared
def lines_of(plan: Plan) -> int:
    """A track's values, and then any weights, decays and remainders."""
    return plan.width + 3 + plan.width * (plan.remainders > 0)


@shared
def span_of(plan: Plan) -> int:
    """The most rows that a pane needs at once."""
    return 2 * plan.pane + 1


@inline
def _line_of(plan: Plan, track: Pointer, j: int) -> int:
    """The buffer's line for line j of a track, or -1."""
    if j < plan.width:
        return track[1 + j]
    if j < plan.width + 2:
        return plan.weights + (j - plan.width) if plan.weights else -1
    if j == plan.width + 2:
        return plan.decays if plan.decays else -1
    return plan.remainders + track[j - plan.width - 2]


@inner
def load_rows(
    target: Pointer,
    plan: Plan,
    buffer: Matrix,
    tracks: Table,
    own: Pointer,
    spans: Pointer,
    count: int,
    backwards: bool,
) -> None:
    """`count` rows of each lane's track, which is own[m]. Those outside spans[2 m : 2 m + 2] are NaN.

    The spans are aligned at their starts or, going `backwards`, at their stops.
    """
    lanes, source, shortest = lanes_of(target), address(buffer), count
    starts = as_integers(scratch(source, lanes))
    for m in range(lanes):
        shortest = min(shortest, spans[2 * m + 1] - spans[2 * m])
    skipped = count - shortest if backwards else 0
    for j in range(lines_of(plan)):
        if _line_of(plan, address(tracks), j) < 0:
            continue
        line = target + j * span_of(plan)
        for m in range(lanes):
            column = _line_of(plan, address(tracks) + own[m] * tracks.shape[1], j) * buffer.shape[1]
            top = spans[2 * m + 1] - count if backwards else spans[2 * m]
            starts[m] = column + top + skipped
            for i in range(0 if backwards else shortest, skipped if backwards else count):
                is_inside = spans[2 * m] <= top + i < spans[2 * m + 1]
                flattened(line)[i * lanes + m] = source[column + top + i] if is_inside else np.nan
        gather_lanes(line + skipped, source, starts, shortest)


@inline
def shape_of(pane: Pointer, number: int, plan: Plan, rows: Rows, arrays: Arrays) -> int:
    """A number that is the same for panes with the same schedule. In a plain series, most have."""
    first, stop = pane[FIRST], pane[STOP]
    if len(arrays.starts) or len(arrays.places) or first < max(rows.fresh, plan.window) or stop == pane[END]:
        return number
    depth = pane[EDGE] - (first + 1 - plan.window) if plan.window else 0
    return -1 - (depth * (plan.pane + 1) + stop - first)


@inline
def base_of(pane: Pointer, rows: Rows, arrays: Arrays) -> int:
    return 0 if len(arrays.places) else max(pane[FIRST] - rows.fresh, 0)


@inner
def fill_schedule(
    schedule: Schedule, lanes: int, own: Pointer, plan: Plan, rows: Rows, arrays: Arrays
) -> tuple[int, int]:
    """The schedule of the panes own[m]. Returns the steps to take forwards, and backwards from the edge."""
    places, suffixes, common, kept = schedule
    steps = deepest = longest = 0
    for m in range(lanes):
        longest = max(longest, arrays.panes[own[m], STOP] - arrays.panes[own[m], FIRST])
    for depth in range(span_of(plan) if plan.window else 1):
        kept[depth] = -1
    for m in range(lanes):
        pane = address(arrays.panes) + own[m] * arrays.panes.shape[1]
        first, count, base = pane[FIRST], pane[STOP] - pane[FIRST], base_of(pane, rows, arrays)
        for i in range(longest):
            for later in range(2):
                is_inside = i < count and later <= plan.ahead and first + i + later < pane[END]
                place = place_of(first + i + later, rows, arrays.places) if is_inside else -1
                places[(2 * i + later) * lanes + m] = (place - base) * plan.out_pitch if place >= 0 else -1
            depth = -1
            if max(places[2 * i * lanes + m], places[(2 * i + 1) * lanes + m]) >= 0:
                depth = pane[EDGE] - start_of(first + i, plan, rows, arrays.starts) if plan.window else 0
                kept[depth], steps, deepest = 0, max(steps, i + 1), max(deepest, depth)
            suffixes[i * lanes + m] = depth
    count = 0
    for depth in range(deepest + 1):
        if kept[depth] == 0:
            kept[depth], count = count, count + 1
    for i in range(steps):
        common[i] = UNWANTED
        for k in range(i * lanes, (i + 1) * lanes):
            if suffixes[k] >= 0:
                suffix = kept[suffixes[k]]
                common[i] = suffix if common[i] == UNWANTED or common[i] == suffix else MIXED
            suffixes[k] = kept[suffixes[k]] if suffixes[k] >= 0 else 0
    return steps, deepest


@inline
def mix_suffixes(target: Pointer, kept: Pointer, size: int, wanted: Pointer) -> None:
    """Lane m of `target` = that lane of the suffix wanted[m]."""
    lanes = lanes_of(target)
    for m in range(lanes):
        source = flattened(kept + wanted[m] * size)
        for k in range(size):
            flattened(target)[k * lanes + m] = source[k * lanes + m]


@inner
def write_results(
    results: Pointer, plan: Plan, out: Pointer, bases: Pointer, places: Pointer, apart: int
) -> None:
    """Put each lane's results at their place, if they have one. The next row's places follow.

    `apart` is 0 if all lanes share a place, and otherwise 1.
    """
    lanes, own = lanes_of(results), plan.results - plan.ahead
    starts, spread = as_integers(scratch(out, lanes)), own if plan.stride == 1 else 0
    for m in range(lanes):
        starts[m] = bases[m] + places[m * apart] if (places[m * apart] | bases[m]) >= 0 else -1
    spread_lanes(results, out, starts, spread)
    for k in range(spread, plan.results):
        for m in range(lanes):
            place = places[m * apart] if k < own else places[(lanes - 1 + m) * apart + 1]
            if (place | bases[m]) >= 0:
                out[bases[m] + place + k * plan.stride] = flattened(results)[k * lanes + m]
