"""Least squares for many targets, in O(p) for each value.

A trapezoid is a triangular state cut off after p + 1 rows: [R Q'Y] above [0 sqrt(residual squares)].
That keeps all but the products of the targets with each other, which no fit needs.
"""

from chanford.kernels.blocks.block import (
    STEP,
    Block,
    centre,
    load_block,
    new_block,
    rows_per_block,
    weigh,
    with_values,
)
from chanford.kernels.blocks.layout import AWEIGHTS, ROWS
from chanford.kernels.blocks.prefetch import NEXT, fetch_ahead
from chanford.kernels.covariance.gram import add_small_tiles, sums_height
from chanford.kernels.jit import Floats, Integers, Matrix, entry, inner
from chanford.kernels.least_squares.householder import absorb_block, add_log_precision
from chanford.kernels.least_squares.solve import PARAMS, RESIDUAL, solution_shape, solve_triangle, work_size
from chanford.kernels.simd.memory import address, allocate, release
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.tiles import (
    add_each,
    add_outer,
    load_tile,
    multiply,
    store_tile,
    subtract,
    sum_tile,
    zero_tile,
)
from chanford.kernels.simd.vectors import splat, sqrt, total
from chanford.kernels.states.chan import MEAN, WIDTH, clear
from chanford.kernels.states.triangle import (
    CHAIN,
    LOG_PRECISION,
    is_sound,
    rotate,
    triangle_size,
    triangle_start,
)
from chanford.kernels.target import LANES, SMALL_TILE

_ROWS, _STRIP = 128, 32  # of a block
_BATCH = 16  # targets that are solved together, at least


@inner
def _centre_target(
    block: Block, rows: int, j: int, weights: Pointer, shift: float, fitted: Pointer, basis: int
) -> float:
    """Make column j the weighted w z, and return sum w z^2. z is y - shift, less `fitted` times the basis."""
    column, squares, ahead = block.values + j * block.pitch, zero_tile(4), block.queue[NEXT]
    for i in range(0, rows, STEP):
        ahead = fetch_ahead(block.queue, ahead, 1)
        z, w = subtract(load_tile(column + i, LANES, 4), shift), load_tile(weights + i, LANES, 4)
        for k in range(basis):
            z = add_outer(z, (splat(-fitted[k]),), load_tile(block.values + (k * block.pitch + i), LANES, 4))
        weighted = multiply(z, w)
        squares = add_each(squares, weighted, z)
        store_tile(column + i, LANES, weighted)
    block.queue[NEXT] = ahead
    return total(sum_tile(squares))


@entry
def project_targets(
    chunk: Integers, basis: Matrix, weights: Floats, shifts: Floats, fitted: Matrix, left: int, out: Matrix
) -> None:
    """For each target from `left` on, add to its row of `out` B'W z, and then z'W z.

    z = y - shift - B fitted, where `fitted` may be empty. The rows of `basis` are the columns of B. They and
    the weights are padded with zeros to a multiple of STEP. A row of weight zero may hold anything.
    """
    layout, size, targets = address(chunk), len(basis), len(out)
    block, patch = new_block(size + _STRIP, _ROWS), (0, size, size, size + _STRIP)
    wide, room = SMALL_TILE[1], sums_height(patch) * _STRIP
    sums = allocate(room * (targets // _STRIP + 1))
    for first in range(0, layout[ROWS], _ROWS):
        rows, w, absent = min(_ROWS, len(weights) - first), address(weights) + first, False
        for k in range(size):
            column, given = block.values + k * block.pitch, address(basis) + (k * len(weights) + first)
            for i in range(rows):
                column[i] = given[i]
        for i in range(rows):
            absent |= w[i] == 0.0
        for start in range(0, targets, _STRIP):
            count = min(_STRIP, targets - start)
            load_block(
                with_values(block, block.values + size * block.pitch, count), layout, first, left + start
            )
            for j in range(count):
                column = block.values + (size + j) * block.pitch
                for i in range(rows if absent else 0):
                    column[i] = column[i] if w[i] else 0.0
                known, shift = address(fitted) + (start + j) * size, shifts[left + start + j]
                out[start + j, size] += _centre_target(
                    block, rows, size + j, w, shift, known, size if len(fitted) else 0
                )
            add_small_tiles(sums + start // _STRIP * room, (0, size, size, size + count), block, rows)
    for j in range(targets):
        for k in range(size):
            out[j, k] += sums[(j - j % wide) * sums_height(patch) + k * wide + j % wide]
    release(sums)
    release(block.values)


@entry
def add_each_target(states: Matrix, chunk: Integers, targets: Integers) -> bool:
    """Add the predictors and column `targets[k]` to triangle k. Returns whether all are sound."""
    layout, width, sound = address(chunk), int(states[0, WIDTH]), True
    block_rows = min(rows_per_block(1, layout[ROWS]), 256)
    block = new_block(width, block_rows)
    for first in range(0, layout[ROWS], block_rows):
        for k in range(len(states)):
            load_block(with_values(block, block.values, width - 1), layout, first, 0)
            rows = load_block(
                with_values(block, block.values + (width - 1) * block.pitch, 1), layout, first, targets[k]
            )
            state = address(states) + k * states.shape[1]
            weigh(block, layout, rows)
            add_log_precision(state, block, rows if layout[AWEIGHTS] else 0)
            centre(state, block, rows)
            absorb_block(state, block, rows)
    for k in range(len(states)):
        sound &= is_sound(address(states) + k * states.shape[1], width)
    release(block.values)
    return sound


@entry
def rotate_rows(factor: Matrix, rows: Matrix) -> None:
    """Add the outer products of some rows, which are used up, to the factor of a trapezoid."""
    p, width = len(factor) - 1, factor.shape[1]
    for i in range(len(rows)):
        row, last = address(rows) + i * width, address(factor) + p * width
        for j in range(p):
            rotate(address(factor) + j * width, row, j, width)
        for j in range(p, width):
            last[j] = sqrt(last[j] * last[j] + row[j] * row[j])


@inner
def _cut_triangle(whole: Pointer, p: int, first: int, state: Pointer, width: int) -> None:
    """Make `state` the triangle of the predictors and the targets from `first` on."""
    full = int(whole[WIDTH])
    source, r = whole + triangle_start(full), state + triangle_start(width)
    for k in range(MEAN):
        state[k] = whole[k]
    state[WIDTH], r[LOG_PRECISION], r[CHAIN] = width, source[LOG_PRECISION], source[CHAIN]
    clear(r, width * width)
    for j in range(width):
        column = j if j < p else first + j
        state[MEAN + j], state[MEAN + width + j] = whole[MEAN + column], whole[MEAN + full + column]
        for i in range(min(j + 1, p)):
            r[i * width + j] = source[i * full + column]
        if j >= p:
            r[j * width + j] = source[p * full + column]


@entry
def split_targets(trapezoid: Matrix, targets: Integers, states: Matrix) -> None:
    """Make state k the triangle of the predictors and the target `targets[k]`."""
    for k in range(len(states)):
        state = address(states) + k * states.shape[1]
        _cut_triangle(address(trapezoid), int(state[WIDTH]) - 1, targets[k], state, int(state[WIDTH]))


@entry
def solve_targets(trapezoid: Matrix, resolution: Floats, intercept: bool, ridge: float, out: Matrix) -> None:
    """Write each target's parameters, and then its sum of squared residuals, into a row of `out`."""
    p = resolution.size
    most = p + max(p, _BATCH)
    room = solution_shape(most)[0] * solution_shape(most)[1]
    solution = allocate(room + work_size(most) + triangle_size(most))
    work, state = solution + room, solution + (room + work_size(most))
    for first in range(0, len(out), most - p):
        count = min(most - p, len(out) - first)
        pitch = solution_shape(p + count)[1]
        _cut_triangle(address(trapezoid), p, first, state, p + count)
        solve_triangle(state, p, intercept, ridge, address(resolution), solution, work)
        for t in range(count):
            for j in range(p + 1):
                out[first + t, j] = solution[(PARAMS + t) * pitch + j]
            out[first + t, p + 1] = solution[RESIDUAL * pitch + t]
    release(solution)
