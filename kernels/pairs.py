"""Pairwise deletion: a scatter state of two columns for each pair, over the rows that have both.

With M the 0/1 matrix of cells that are present, and Z = M * (X - shift), every pair's sums are entries
of Z'Z, M'M, Z'M and M'(Z * Z). Those sums cancel where a pair's own mean is far from the shift. Such
a pair is redone by itself, about that mean, as is every pair of weighted rows.
"""

import numpy as np

from chanford.kernels.blocks import SPARE_COLUMNS, Block, centre, load_block, new_block, weigh, with_values
from chanford.kernels.chan import COUNT, DIVISOR, MEAN, WEIGHT, WIDTH, add_to_pair
from chanford.kernels.gram import BLOCKS_PER_SUM, Patch, add_small_tiles, sums_height
from chanford.kernels.jit import Integers, Matrix, entry, inline, inner
from chanford.kernels.layout import AWEIGHTS, COLUMNS, FWEIGHTS, ROWS
from chanford.kernels.rows import restore_weights
from chanford.kernels.scatter import merge_scatter, row_start
from chanford.kernels.simd.memory import address, allocate, release, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.target import LANES, SMALL_TILE
from chanford.kernels.simd.vectors import load, store, where
from chanford.kernels.variance import sum_of_products

XX, XY, YY = range(MEAN + 4, MEAN + 7)  # a pair's scatter; the remainders follow
_SIZE = YY + 4
_MOST_CANCELLED = 8.0  # a sum of squares may exceed the scatter that it yields by this factor

# The products, for a pair of columns x and y. On the diagonal the last two repeat the two before.
_CROSS, _COUNT, _X_SUM, _X_SQUARES, _Y_SUM, _Y_SQUARES, _PRODUCTS = range(7)


@inline
def _patch_of(product: int, patch: Patch) -> Patch:
    """Where a product lies in the Gram matrix of the block [Z | M | Z * Z], given the block's own x and y."""
    top, bottom, left, right = patch
    down, across = ((0, 0), (1, 1), (0, 1), (1, 2), (0, 1), (1, 2))[product]
    if product in (_X_SQUARES, _Y_SUM):
        top, bottom, left, right = left, right, top, bottom
    return (
        top + down * patch[3],
        bottom + down * patch[3],
        left + across * patch[3],
        right + across * patch[3],
    )


@inline
def _sums_of(sums: Pointer, product: int, patch: Patch) -> Pointer:
    repeats = product >= _Y_SUM and patch[2] == 0
    return sums + (product - 2 if repeats else product) * (patch[3] + SPARE_COLUMNS) ** 2


@inline
def _sum_at(sums: Pointer, product: int, patch: Patch, x: int, y: int) -> float:
    i, j = (y, x) if product in (_X_SQUARES, _Y_SUM) else (x, y)
    wide, height = SMALL_TILE[1], sums_height(_patch_of(product, patch))
    return _sums_of(sums, product, patch)[(j - j % wide) * height + i * wide + j % wide]


@inner
def _mean_of_present(column: Pointer, count: int) -> float:
    """By differences, so that a constant gives itself. NaN if no cell is present."""
    origin, total, present = np.nan, 0.0, 0
    for i in range(count):
        if column[i] == column[i]:
            origin = origin if present else column[i]
            total, present = total + (column[i] - origin), present + 1
    return origin + total / present


@inner
def _mask(block: Block, width: int, rows: int, count: int, shifts: Pointer) -> None:
    """Turn the block's first `width` columns into [Z | M | Z * Z]. A shift is chosen when first needed."""
    for j in range(width):
        column = block.values + j * block.pitch
        for i in range(count, rows):
            column[i] = np.nan
        if shifts[j] != shifts[j]:
            shifts[j] = _mean_of_present(column, count)
        shift, marks, squares = shifts[j], column + width * block.pitch, column + 2 * width * block.pitch
        for i in range(0, rows, LANES):
            value = load(column + i)
            z = where(value == value, value - shift, 0.0)
            store(column + i, z)
            store(marks + i, where(value == value, 1.0, 0.0))
            store(squares + i, z * z)


@inner
def _merge_sums(state: Pointer, sums: Pointer, shifts: Pointer, patch: Patch, x: int, y: int) -> bool:
    """Merge one pair's sums into its state, unless too much of them would cancel."""
    count = _sum_at(sums, _COUNT, patch, x, y)
    if count == 0.0:
        return True
    part, x_sum, y_sum = (
        scratch(state, _SIZE),
        _sum_at(sums, _X_SUM, patch, x, y),
        _sum_at(sums, _Y_SUM, patch, x, y),
    )
    x_squares, y_squares = _sum_at(sums, _X_SQUARES, patch, x, y), _sum_at(sums, _Y_SQUARES, patch, x, y)
    for k in range(_SIZE):
        part[k] = 0.0
    part[WIDTH], part[COUNT], part[WEIGHT], part[DIVISOR] = 2.0, count, count, count - 1.0
    part[MEAN], part[MEAN + 2] = add_to_pair(shifts[x], 0.0, x_sum / count)
    part[MEAN + 1], part[MEAN + 3] = add_to_pair(shifts[patch[2] + y], 0.0, y_sum / count)
    part[XX], part[YY] = x_squares - x_sum * (x_sum / count), y_squares - y_sum * (y_sum / count)
    part[XY] = _sum_at(sums, _CROSS, patch, x, y) - x_sum * (y_sum / count)
    accurate = x_squares <= _MOST_CANCELLED * (part[XX] + state[XX])
    accurate &= y_squares <= _MOST_CANCELLED * (part[YY] + state[YY])
    if accurate:
        merge_scatter(state, part)
    return accurate


@inner
def _add_pair(
    state: Pointer, pair: Block, layout: Pointer, firsts: tuple[int, int, int], i: int, j: int
) -> None:
    """Add columns i and j of the blocks that start at the rows `range(*firsts)`."""
    x, y = pair.values, pair.values + pair.pitch
    for first in range(*firsts):
        load_block(with_values(pair, x, 1), layout, first, i)
        rows = load_block(with_values(pair, y, 1), layout, first, j)
        weigh(pair, layout, rows)
        centre(state, pair, rows)
        restore_weights(pair, rows)
        for k, left, right in ((XX, x, x), (XY, x, y), (YY, y, y)):
            state[k], state[k + 3] = add_to_pair(
                state[k], state[k + 3], sum_of_products(pair, rows, left, right)
            )


@entry
def add_pairs(states: Matrix, chunk: Integers, block_rows: int, pairs: Patch) -> None:
    """Add a chunk that omits NaN to a patch of pairs, which is square on the diagonal or clear of it."""
    (top, bottom, left, right), layout = pairs, address(chunk)
    start = 0 if top == left else bottom - top
    width, weighted = start + right - left, layout[FWEIGHTS] + layout[AWEIGHTS] != 0
    patch, span = (0, bottom - top, start, width), BLOCKS_PER_SUM * block_rows
    block, pair, shifts = (
        new_block(3 * width, block_rows),
        new_block(2, block_rows),
        scratch(address(states), width),
    )
    for begin in range(0, layout[ROWS], span):
        firsts = (begin, min(begin + span, layout[ROWS]), block_rows)
        sums = allocate(_PRODUCTS * (width + SPARE_COLUMNS) ** 2)
        for j in range(width):
            shifts[j] = np.nan
        for first in range(begin, begin if weighted else firsts[1], block_rows):
            if start:
                load_block(with_values(block, block.values, start), layout, first, top)
            rows = load_block(
                with_values(block, block.values + start * block.pitch, right - left), layout, first, left
            )
            _mask(block, width, rows, min(rows, layout[ROWS] - first), shifts)
            for product in range(_PRODUCTS if start else _Y_SUM):
                add_small_tiles(_sums_of(sums, product, patch), _patch_of(product, patch), block, rows)
        for i in range(top, bottom):
            for j in range(max(i, left), right):
                state = (
                    address(states)
                    + (row_start(i, layout[COLUMNS], 0) - row_start(0, layout[COLUMNS], 0) + j) * _SIZE
                )
                if weighted or not _merge_sums(state, sums, shifts, patch, i - top, j - left):
                    _add_pair(state, pair, layout, firsts, i, j)
        release(sums)
    release(pair.values)
    release(block.values)
