"""Per-column moments of rows that have no weights and omit nothing, in one step for each value.

Each run of rows is summed about the mean so far, and is no longer than all before it. So whatever cancels
in its own scatter, sum z^2 - (sum z)^2 / n, Chan's combine adds at least half of that again.

Contiguous float64 is read where it lies, and all else through blocks. Either way row i of a run goes to
lane i % LANES of its column's sums, so the layout changes no bit.
"""

from typing import Any, NamedTuple

from chanford.kernels.blocks.block import load_block, new_block, with_values
from chanford.kernels.blocks.layout import ROWS
from chanford.kernels.blocks.prefetch import NEXT, fetch_ahead, request_lines
from chanford.kernels.covariance.variance import SCATTER, STRIP, share_out
from chanford.kernels.jit import Integers, Matrix, Values, entry, inline, inner
from chanford.kernels.simd.memory import address, allocate, release
from chanford.kernels.simd.primitive import Pointer, Tile, Vector
from chanford.kernels.simd.tiles import add_each, load_tile, subtract, sum_tile, zero_tile
from chanford.kernels.simd.vectors import load, multiply_add, splat, store
from chanford.kernels.states.chan import COUNT, DIVISOR, MEAN, WEIGHT, add_to_pair, all_finite, clear, combine
from chanford.kernels.target import LANES

_TREE = 8 * LANES  # rows that are summed pairwise
_LONGEST = 32 * _TREE  # a run, after which the compensated state takes over


class _Sums(NamedTuple):
    """A state of all the columns, with the diagonal of its scatter, and a run's sums of z and of z^2."""

    width: int
    state: Pointer
    diagonal: Pointer  # the values, and then the remainders
    lanes: Pointer  # LANES sums of z for each column, those of z^2, and then room for as many shifts
    rest: Pointer  # one sum of each for each column: the rows that fill no tree
    run: Pointer  # room for the run's state, and then for delta


@inner
def _new_sums(width: int) -> _Sums:
    """Afterwards, `_finish` them."""
    lanes = allocate(3 * LANES * width + 9 * width + 2 * MEAN)
    diagonal = lanes + 3 * LANES * width
    state = diagonal + 4 * width
    return _Sums(width, state, diagonal, lanes, diagonal + 2 * width, state + (MEAN + 2 * width))


@inline
def _next_run(done: int, rows: int) -> int:
    return min(max(done, 1), rows - done, _LONGEST)


@inline
def _add_tree(first: Vector, second: Vector, z: Tile) -> tuple[Vector, Vector]:
    return first + sum_tile(z), second + sum_tile(add_each(zero_tile(2), z, z))


@inner
def _add_rest(sums: _Sums, left: int, width: int, x: Pointer, steps: tuple[int, int], rows: int) -> None:
    """Add single rows of `width` columns from `left` on. The very first row becomes the shift."""
    shifts, firsts, seconds = sums.state + (MEAN + left), sums.rest + left, sums.rest + (sums.width + left)
    for j in range(0 if sums.state[WEIGHT] else width):
        shifts[j] = x[j * steps[1]]
    for i in range(rows):
        row = x + i * steps[0]
        for j in range(width):
            z = row[j * steps[1]] - shifts[j]
            firsts[j], seconds[j] = firsts[j] + z, multiply_add(z, z, seconds[j])


@inline
def _add_columns(sums: _Sums, left: int, width: int, x: Pointer, pitch: int, rows: int, queue: Any) -> None:
    """Add rows of contiguous columns: in a block with this `queue`, or else in place."""
    whole = rows - rows % _TREE
    for j in range(width if whole else 0):
        column, shift = x + j * pitch, splat(sums.state[MEAN + left + j])
        firsts, seconds = sums.lanes + (left + j) * LANES, sums.lanes + (sums.width + left + j) * LANES
        first, second = load(firsts), load(seconds)
        for i in range(0, whole, _TREE):
            if queue is None:
                request_lines(column + i, _TREE)
            else:
                queue[NEXT] = fetch_ahead(queue, queue[NEXT], LANES)
            first, second = _add_tree(first, second, subtract(load_tile(column + i, LANES, 8), shift))
        store(firsts, first)
        store(seconds, second)
    _add_rest(sums, left, width, x + whole, (1, pitch), rows - whole)


@inner
def _add_rows(sums: _Sums, x: Pointer, rows: int) -> None:
    """Add adjacent rows. LANES of them fill whole vectors, so the sums lie by lane and then by column."""
    width, span, whole = sums.width, LANES * sums.width, rows - rows % _TREE
    firsts, seconds, shifts = sums.lanes, sums.lanes + span, sums.lanes + 2 * span
    for start in range(0, span if whole else 0, width):
        for j in range(width):
            shifts[start + j] = sums.state[MEAN + j]
    for i in range(0, whole, _TREE):
        for k in range(0, span, LANES):
            request_lines(x + ((i + _TREE) * width + 8 * k), _TREE)
            z = subtract(load_tile(x + (i * width + k), span, 8), load(shifts + k))
            first, second = _add_tree(load(firsts + k), load(seconds + k), z)
            store(firsts + k, first)
            store(seconds + k, second)
    _add_rest(sums, 0, width, x + whole * width, (width, 1), rows - whole)


@inner
def _merge_run(sums: _Sums, rows: int, steps: tuple[int, int], spread: bool) -> None:
    """Move a run's sums into the state. `steps` lead from one lane, and from one column, to the next."""
    width, state, diagonal, lanes, rest, run = sums
    if rows >= _TREE:
        for start in (0, width):
            for k in range(LANES):
                terms = lanes + (start * LANES + k * steps[0])
                for j in range(width):
                    rest[start + j] += terms[j * steps[1]]
        clear(lanes, 2 * LANES * width)
    run[COUNT], run[WEIGHT], run[DIVISOR] = rows, rows, rows - 1
    offsets, delta = run + (MEAN + width), run + (MEAN + 2 * width)
    for j in range(width):
        run[MEAN + j], offsets[j] = state[MEAN + j], rest[j] / rows
    factor = combine(state, run, width, delta)
    for j in range(width if spread else 0):
        gain = (rest[width + j] - rest[j] * offsets[j]) + factor * delta[j] * delta[j]
        diagonal[j], diagonal[width + j] = add_to_pair(diagonal[j], diagonal[width + j], gain)
    clear(rest, 2 * width)


@inner
def _finish(sums: _Sums, states: Matrix) -> bool:
    share_out(sums.state, sums.width, address(states), states.shape[1])
    for j in range(sums.width):
        states[j, SCATTER], states[j, SCATTER + 1] = sums.diagonal[j], sums.diagonal[sums.width + j]
    finite = all_finite(sums.state, MEAN + 2 * sums.width) and all_finite(sums.diagonal, 2 * sums.width)
    release(sums.lanes)
    return finite


@entry
def summarise_in_place(states: Matrix, values: Values, spread: bool) -> bool:
    """Fill a state for each column. Returns False unless they are contiguous and the result is finite.

    `spread` asks for scatter as well as means.
    """
    (rows, width), (down, across), x, done = values.shape, values.strides, address(values), 0
    by_column = down == 8 and across % 8 == 0
    if not (by_column or (across == 8 and down == 8 * width)):
        return False
    sums = _new_sums(width)
    while done < rows:
        count = _next_run(done, rows)
        if by_column:
            _add_columns(sums, 0, width, x + done, across // 8, count, None)
        else:
            _add_rows(sums, x + done * width, count)
        _merge_run(sums, count, (1, LANES) if by_column else (width, 1), spread)
        done += count
    return _finish(sums, states)


@entry
def summarise_in_blocks(states: Matrix, chunk: Integers, spread: bool) -> bool:
    """The same for any layout. Returns whether the result is finite."""
    layout, width, rows, done = address(chunk), len(states), chunk[ROWS], 0
    capacity = 1024 if width <= 3 else 256 if width <= 12 else 128
    sums, room = _new_sums(width), new_block(min(width, STRIP), capacity)
    while done < rows:
        count = _next_run(done, rows)
        layout[ROWS] = done + count if count < capacity else rows  # load no more than a short run needs
        for first in range(done, done + count, capacity):
            for left in range(0, width, STRIP):
                block = with_values(room, room.values, min(STRIP, width - left))
                load_block(block, layout, first, left)
                live = min(capacity, done + count - first)
                _add_columns(sums, left, block.width, block.values, block.pitch, live, block.queue)
        _merge_run(sums, count, (1, LANES), spread)
        done += count
    release(room.values)
    return _finish(sums, states)


@entry
def summarise_flattened(states: Matrix, chunk: Integers, spread: bool) -> bool:
    """The same for adjacent rows of any dtype, whose layout has them as one column. None is transposed."""
    layout, width, done = address(chunk), len(states), 0
    rows, capacity = chunk[ROWS] // width, _TREE * max(1, 64 // width)
    sums, block = _new_sums(width), new_block(1, capacity * width)
    while done < rows:
        count = _next_run(done, rows)
        for first in range(done, done + count, capacity):
            live = min(capacity, done + count - first)
            layout[ROWS] = (first + live) * width
            load_block(block, layout, first * width, 0)
            _add_rows(sums, block.values, live)
        _merge_run(sums, count, (width, 1), spread)
        done += count
    release(block.values)
    return _finish(sums, states)
