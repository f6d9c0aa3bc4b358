"""The mean and variance of every column in every group, in one reading and without sorting.

A group's state is a row of parts. A part is a state of PART columns whose body is only the diagonal of the
scatter; the last is padded. Where cells are omitted, each column is a part by itself.

Rows without weights wait in a run: plain sums about a shift. That is the mean so far, or else the first row,
which is then moved to the run's own mean as that grows. So little cancels in a run's scatter.
"""

import numpy as np

from chanford.kernels.blocks.block import load_block, new_block
from chanford.kernels.blocks.layout import AWEIGHTS, FWEIGHTS, OMIT, ROWS
from chanford.kernels.blocks.prefetch import NEXT, fetch_ahead
from chanford.kernels.grouped.states import adopt
from chanford.kernels.jit import Integers, Matrix, entry, inline, inner, shared
from chanford.kernels.simd.memory import address, allocate, as_integers, location, prefetch, release, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.tiles import load_tile, store_tile, transpose
from chanford.kernels.simd.vectors import load, multiply_add, splat, store, where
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
_RUN = 64  # rows
_ROWS, _AHEAD = 256, 16  # in a block, and between the request for a run and its use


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
def _end_run(state: Pointer, run: Pointer, cells: int, rows: float, f: float, a: float) -> None:
    """Move a run into one part, or into one for each of some `cells`."""
    if not cells:
        state[WIDTH] = PART
        _merge_run(state, run, PART, rows, f, a)
    for j in range(cells):
        own, present = state + j * part_size(1), run[_PRESENT + j]
        own[WIDTH], own[OMITTED], run[_PRESENT + j] = 1.0, own[OMITTED] + (rows - present), 0.0
        if present:
            _merge_run(own, run + j, 1, present, f, a)


@inner
def _move_shift(run: Pointer, rows: float, by_cell: bool) -> None:
    """Take a run's sums about its own mean."""
    for j in range(0, PART, LANES):
        shift, first, count = (
            load(run + j),
            load(run + (_FIRSTS + j)),
            load(run + (_PRESENT + j)) if by_cell else splat(rows),
        )
        moved = where(count > 0.0, shift + first / count, shift)
        step = where(count > 0.0, moved - shift, 0.0)
        rest = first - count * step
        store(run + (_SECONDS + j), load(run + (_SECONDS + j)) - step * (first + rest))
        store(run + (_FIRSTS + j), rest)
        store(run + j, moved)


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


@inline
def _add_rows(
    states: Pointer,
    runs: Pointer,
    counts: Pointer,
    steps: tuple[int, int],
    slots: Pointer,
    rows: Pointer,
    count: int,
    cells: int,
) -> None:
    """Add one part of some rows to their groups' runs. `steps` lead to the next state and run."""
    for i in range(count):
        k = slots[i]
        run, done = runs + k * steps[1], counts[k] + 1
        counts[k] = done
        _add_to_run(run, rows + i * PART, done == 1, cells > 0)
        if done & (_RUN - 1) == 0:
            _end_run(states + k * steps[0], run, cells, _RUN, 1.0, 1.0)
        elif (done == 4) | (done == 16) | ((cells > 0) & (done & 7 == 0)):
            _move_shift(run, float(done), cells > 0)


@entry
def add_to_groups(
    states: Matrix, chunk: Integers, slots: Integers, runs: Matrix, by_cell: bool, left: int, right: int
) -> bool:
    """Add these columns of row i to the group `slots[i]`. Returns whether their states are finite.

    `runs` is zeros: for each part and group, 3 PART of them, or 4 PART if each cell is a part.
    """
    layout, (groups, size), length = address(chunk), states.shape, runs.shape[1]
    block, parts, finite = new_block(right - left, _ROWS), (right - left + PART - 1) // PART, True
    rows, room = scratch(block.values, LANES * PART), allocate(groups * parts)
    stride, weighted = (
        PART * part_size(1) if by_cell else part_size(PART),
        layout[FWEIGHTS] + layout[AWEIGHTS] != 0,
    )
    for first in range(0, layout[ROWS], _ROWS):
        load_block(block, layout, first, left)
        ahead = block.queue[NEXT]
        for part in range(parts):
            start, cells = (
                address(states) + (left // PART + part) * stride,
                min(PART, right - left - part * PART) * by_cell,
            )
            own, counts = address(runs) + part * groups * length, as_integers(room) + part * groups
            for i in range(0, min(_ROWS, layout[ROWS] - first), LANES):
                keys, count = address(slots) + (first + i), min(LANES, layout[ROWS] - first - i)
                ahead = fetch_ahead(block.queue, ahead, LANES)
                for j in range(0, PART, LANES):
                    tile = load_tile(block.values + ((part * PART + j) * block.pitch + i), block.pitch, LANES)
                    store_tile(rows + j, PART, transpose(tile))
                for m in range(LANES if groups > 1024 and first + i + _AHEAD + LANES <= layout[ROWS] else 0):
                    prefetch(location(counts + keys[_AHEAD + m]))
                    for line in range(0, 8 * length, LINE):
                        prefetch(location(own + keys[_AHEAD + m] * length) + line)
                for m in range(count if weighted else 0):
                    f, a = block.frequencies[i + m], block.precisions[i + m]
                    _add_weighted(start + keys[m] * size, rows + m * PART, cells, f, a, layout[OMIT] != 0)
                _add_rows(start, own, counts, (size, length), keys, rows, 0 if weighted else count, cells)
    for k in range(groups):
        for part in range(parts):
            state = address(states) + (k * size + (left // PART + part) * stride)
            cells, waiting = (
                min(PART, right - left - part * PART) * by_cell,
                as_integers(room)[part * groups + k] % _RUN,
            )
            if waiting:
                _end_run(state, address(runs) + (part * groups + k) * length, cells, float(waiting), 1.0, 1.0)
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
