"""The mean and variance of every column in every group, in one reading and without sorting.

A group's state is a row of parts. A part is a state of PART columns whose body is only the diagonal of the
scatter; the last is padded. Where cells are omitted, each column is a part by itself.

Rows without weights wait in a run: plain sums about the mean so far. A run is short, and at most three
times as long as all before it, so little cancels in its scatter (see `plain_variance`).
"""

import numpy as np

from chanford.kernels.blocks.block import load_block, new_block
from chanford.kernels.blocks.layout import AWEIGHTS, FWEIGHTS, OMIT, ROWS
from chanford.kernels.blocks.prefetch import NEXT, fetch_ahead
from chanford.kernels.grouped.states import adopt
from chanford.kernels.jit import Integers, Matrix, entry, inline, inner, shared
from chanford.kernels.simd.memory import address, allocate, as_shorts, location, prefetch, release, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.tiles import load_tile, store_tile, transpose
from chanford.kernels.simd.vectors import load, multiply_add, store, where
from chanford.kernels.states.chan import (
    COUNT,
    DIVISOR,
    MEAN,
    OMITTED,
    WEIGHT,
    WIDTH,
    add_to_pair,
    all_finite,
    combine,
)
from chanford.kernels.states.scatter import divisor_for
from chanford.kernels.target import LANES, LINE

PART = 8
_SHIFTS, _FIRSTS, _SECONDS, _PRESENT = range(0, 4 * PART, PART)  # a run. Only gaps need the last.
_FIRST_RUN, _LONGEST_RUN = 12, 64
_ROWS, _AHEAD = 128, 12  # in a block, and between the request for a run and its use


@shared
def part_size(width: int) -> int:
    return MEAN + 4 * width


@inline
def _merge_part(state: Pointer, other: Pointer, width: int) -> None:
    delta, high = scratch(state, PART), MEAN + 2 * width
    factor = combine(state, other, width, delta)
    for j in range(high, high + width):
        gain = other[j] + factor * delta[j - high] * delta[j - high]
        state[j], state[j + width] = add_to_pair(state[j], state[j + width] + other[j + width], gain)


@inline
def _merge_run(state: Pointer, run: Pointer, width: int, rows: float, f: float, a: float) -> None:
    """Move into a part some rows that each have these weights, and start the next run at the new mean."""
    other, share = scratch(state, part_size(PART)), 1.0 / rows
    for k in range(MEAN):
        other[k] = 0.0
    other[COUNT], other[WEIGHT], other[DIVISOR] = rows * f, rows * f * a, rows * f * a - a
    for j in range(width):
        offset = run[_FIRSTS + j] * share
        other[MEAN + j], other[MEAN + width + j] = run[_SHIFTS + j], offset
        other[MEAN + 2 * width + j], other[MEAN + 3 * width + j] = (
            run[_SECONDS + j] - run[_FIRSTS + j] * offset,
            0.0,
        )
    _merge_part(state, other, width)
    for j in range(width):
        run[_SHIFTS + j], run[_FIRSTS + j], run[_SECONDS + j] = state[MEAN + j], 0.0, 0.0


@inner
def _end_run(state: Pointer, run: Pointer, cells: int, rows: float, f: float, a: float) -> int:
    """Move a run into one part, or into one for each of some `cells`. Returns the next run's length."""
    if not cells:
        state[WIDTH] = PART
        _merge_run(state, run, PART, rows, f, a)
        return int(min(3.0 * state[COUNT], _LONGEST_RUN))
    least = np.inf
    for j in range(cells):
        own, present = state + j * part_size(1), run[_PRESENT + j]
        own[WIDTH], own[OMITTED], run[_PRESENT + j] = 1.0, own[OMITTED] + (rows - present), 0.0
        if present:
            _merge_run(own, run + j, 1, present, f, a)
        least = min(least, own[COUNT])
    return int(min(max(3.0 * least, _FIRST_RUN), _LONGEST_RUN))


@inline
def _add_to_run(run: Pointer, row: Pointer, is_first: bool, by_cell: bool) -> None:
    for j in range(0, PART, LANES):
        x, shift = load(row + j), load(run + (_SHIFTS + j))
        if is_first or by_cell:
            shift = x if is_first else where(shift == shift, shift, x)
            store(run + (_SHIFTS + j), shift)
        z = x - shift
        if by_cell:
            z = where(x == x, z, 0.0)
            store(run + (_PRESENT + j), load(run + (_PRESENT + j)) + where(x == x, 1.0, 0.0))
        store(run + (_FIRSTS + j), load(run + (_FIRSTS + j)) + z)
        store(run + (_SECONDS + j), multiply_add(z, z, load(run + (_SECONDS + j))))


@inner
def _add_weighted(state: Pointer, row: Pointer, cells: int, f: float, a: float, omit: bool) -> None:
    """Add a row as a run of its own. A bad weight shows in the state."""
    if (f == 0.0 or a == 0.0) and not (f < 0.0 or a < 0.0):
        return
    run, is_lost = scratch(state, 4 * PART), omit and cells > 0 and f * a != f * a
    for j in range(PART):
        run[_SHIFTS + j], run[_FIRSTS + j], run[_SECONDS + j] = row[j], 0.0, 0.0
        run[_PRESENT + j] = row[j] == row[j] and not is_lost
    _end_run(state, run, cells, 1.0, np.nan if f < 0.0 or a < 0.0 else f, a)


@entry
def add_to_groups(
    states: Matrix, chunk: Integers, slots: Integers, runs: Matrix, by_cell: bool, left: int, right: int
) -> bool:
    """Add these columns of row i to the group `slots[i]`. Returns whether their states are finite.

    `runs` is zeros: for each group and part, 3 PART of them, or 4 PART if each cell is a part.
    """
    layout, (groups, size), length = address(chunk), states.shape, runs.shape[1]
    block, parts, finite = new_block(right - left, _ROWS), (right - left + PART - 1) // PART, True
    rows, room = scratch(block.values, _ROWS * PART), allocate(groups * parts // 2 + 1)
    # Each run's rows so far, and then its length: 0 before the first.
    counts, stride = as_shorts(room), PART * part_size(1) if by_cell else part_size(PART)
    weighted = layout[FWEIGHTS] + layout[AWEIGHTS] != 0
    for first in range(0, layout[ROWS], _ROWS):
        load_block(block, layout, first, left)
        count, own, ahead = min(_ROWS, layout[ROWS] - first), address(slots) + first, block.queue[NEXT]
        reach = min(_AHEAD, layout[ROWS] - first - count)
        for part in range(parts):
            for i in range(0, count, LANES):
                for j in range(0, PART, LANES):
                    tile = load_tile(block.values + ((part * PART + j) * block.pitch + i), block.pitch, LANES)
                    store_tile(rows + (i * PART + j), PART, transpose(tile))
            start, cells = (
                address(states) + (left // PART + part) * stride,
                min(PART, right - left - part * PART) * by_cell,
            )
            for i in range(count):
                ahead, state = fetch_ahead(block.queue, ahead, 1), start + own[i] * size
                if weighted:
                    _add_weighted(
                        state,
                        rows + i * PART,
                        cells,
                        block.frequencies[i],
                        block.precisions[i],
                        layout[OMIT] != 0,
                    )
                    continue
                if groups > 1024:
                    for line in range(0, 8 * length, LINE):
                        prefetch(location(address(runs) + (own[i + reach] * parts + part) * length) + line)
                k = own[i] * parts + part
                run, waiting = address(runs) + k * length, counts + 2 * k
                _add_to_run(run, rows + i * PART, waiting[0] == 0 and waiting[1] == 0, by_cell)
                waiting[0] += 1
                if waiting[0] == (waiting[1] or _FIRST_RUN):
                    waiting[0], waiting[1] = 0, _end_run(state, run, cells, float(waiting[0]), 1.0, 1.0)
    for k in range(groups * parts):
        part = k % parts
        state = address(states) + (k // parts * size + (left // PART + part) * stride)
        cells = min(PART, right - left - part * PART) * by_cell
        if counts[2 * k]:
            _end_run(state, address(runs) + k * length, cells, float(counts[2 * k]), 1.0, 1.0)
        finite &= all_finite(state, cells * part_size(1) if by_cell else stride)
    release(room)
    release(block.values)
    return finite


@entry
def merge_variances_at(states: Matrix, slots: Integers, others: Matrix) -> bool:
    """Merge others[k] into states[slots[k]]. Returns whether the results are finite."""
    size, finite = states.shape[1], True
    for k in range(len(others)):
        state, other = address(states) + slots[k] * size, address(others) + k * size
        if not adopt(state, other, size):
            width = int(other[WIDTH])
            for start in range(0, size, part_size(width)):
                _merge_part(state + start, other + start, width)
            finite &= all_finite(state, size)
    return finite


@entry
def read_parts(parts: Matrix, ddof: float, out: Matrix) -> None:
    """Write each part's variances into a row of `out`, or its means if `ddof` is NaN."""
    width = out.shape[1]
    for k in range(len(parts)):
        state = address(parts) + k * parts.shape[1]
        divisor = divisor_for(state, ddof) if ddof == ddof else 1.0 if state[COUNT] else np.nan
        for j in range(width):
            out[k, j] = state[MEAN + (2 * width if ddof == ddof else 0) + j] / divisor


def states_by_cell(states: Matrix, columns: int) -> Matrix:
    """The states of some groups, with a part for each column."""
    if states.shape[1] == columns * part_size(1):
        return states
    parts = states.reshape(-1, part_size(PART))
    cells = np.empty((len(parts), PART, part_size(1)))
    cells[:, :, :MEAN], cells[:, :, WIDTH] = parts[:, None, :MEAN], 1
    cells[:, :, MEAN:] = parts[:, MEAN:].reshape(-1, 4, PART).transpose(0, 2, 1)
    padded = -(-columns // PART) * PART * part_size(1)
    return np.ascontiguousarray(cells.reshape(len(states), padded)[:, : columns * part_size(1)])
