"""Pairwise deletion: a scatter state of two columns for each pair, over the rows that have both.

With M the 0/1 matrix of cells that are present, Z = M * (X - shift) and w the rows' weights, every
pair's sums are entries of Z'wZ, M'wM, Z'wM and M'w(Z * Z). Those sums cancel where a pair's own mean is
far from the shift, or one weight dominates. Such a pair is redone by itself, about its own mean.
"""

import numpy as np

from chanford.kernels.blocks.block import (
    SPARE_COLUMNS,
    Block,
    centre,
    load_block,
    new_block,
    rows_per_block,
    weigh,
    with_values,
)
from chanford.kernels.blocks.layout import AWEIGHTS, COLUMNS, FWEIGHTS, ROWS
from chanford.kernels.blocks.rows import restore_weights
from chanford.kernels.covariance.gram import BLOCKS_PER_SUM, Patch, add_small_tiles, sums_height
from chanford.kernels.covariance.variance import sum_of_products
from chanford.kernels.jit import Integers, Matrix, entry, inline, inner
from chanford.kernels.simd.memory import address, allocate, release, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.vectors import load, splat, store, total, where
from chanford.kernels.states.chan import COUNT, DIVISOR, MEAN, WEIGHT, WIDTH, add_to_pair, all_finite
from chanford.kernels.states.scatter import (
    divisor_for,
    merge_scatter,
    read_scatter,
    row_start,
    to_correlation,
)
from chanford.kernels.states.triangle import NEGLIGIBLE
from chanford.kernels.target import LANES, SMALL_TILE

_XX, _XY, _YY = range(MEAN + 4, MEAN + 7)  # a pair's scatter; the remainders follow
PAIR_SIZE = _YY + 4
# Where the fields of a pair (y, x) are in the state of (x, y), and those of (x, x) in the state of x alone.
FLIPPED = [*range(MEAN), *(MEAN + k for k in (1, 0, 3, 2, 6, 5, 4, 9, 8, 7))]
DOUBLED = [*range(MEAN), *(MEAN + k for k in (0, 0, 1, 1, 2, 2, 2, 3, 3, 3))]
_MOST_CANCELLED = 8.0  # a sum may exceed the difference that it yields by this factor

# A block holds these matrices side by side. Without weights it ends with wZZ, since wZ = Z and wM = M.
_Z, _M, _WZZ, _WZ, _WM, _FM, _WAM, _MATRICES = range(8)

# The products, for a pair of columns x and y. Only weights need the first two, the sums of f and of w a.
# On the diagonal the last two repeat the two before.
_COUNT, _PRECISION, _CROSS, _WEIGHT, _X_SUM, _X_SQUARES, _Y_SUM, _Y_SQUARES, _PRODUCTS = range(9)
_FACTORS = ((_M, _FM), (_M, _WAM), (_Z, _WZ), (_M, _WM), (_Z, _WM), (_M, _WZZ), (_Z, _WM), (_M, _WZZ))


@inline
def _is_weighted(layout: Pointer) -> bool:
    return layout[FWEIGHTS] + layout[AWEIGHTS] != 0


@inline
def _patch_of(product: int, patch: Patch, weighted: bool) -> Patch:
    """Where a product lies in the block's Gram matrix, given the block's own x and y."""
    (top, bottom, left, right), width, (down, across) = patch, patch[3], _FACTORS[product]
    if across >= _WZ and not weighted:
        across -= _WZ
    if product in (_X_SQUARES, _Y_SUM):
        top, bottom, left, right = left, right, top, bottom
    return top + down * width, bottom + down * width, left + across * width, right + across * width


@inline
def _sums_of(sums: Pointer, product: int, patch: Patch) -> Pointer:
    repeats = product >= _Y_SUM and patch[2] == 0
    return sums + (product - 2 if repeats else product) * (patch[3] + SPARE_COLUMNS) ** 2


@inline
def _sum_at(sums: Pointer, product: int, patch: Patch, x: int, y: int) -> float:
    i, j = (y, x) if product in (_X_SQUARES, _Y_SUM) else (x, y)
    wide, height = SMALL_TILE[1], sums_height(_patch_of(product, patch, True))
    return _sums_of(sums, product, patch)[(j - j % wide) * height + i * wide + j % wide]


@inner
def _mean_of_present(column: Pointer, rows: int) -> float:
    """By differences, so that a constant gives itself. NaN if no cell is present."""
    first = 0
    while first < rows - 1 and column[first] != column[first]:
        first += 1
    origin, offsets, present = column[first], splat(0.0), splat(0.0)
    for i in range(0, rows, LANES):
        value = load(column + i)
        offsets += where(value == value, value - origin, 0.0)
        present += where(value == value, 1.0, 0.0)
    return origin + total(offsets) / total(present)


@inner
def _mask(block: Block, width: int, rows: int, weighted: bool, shifts: Pointer) -> None:
    """Turn the block's first `width` columns into its matrices. A shift is chosen when first needed."""
    apart = width * block.pitch
    for j in range(width):
        column = block.values + j * block.pitch
        if weighted or block.frequencies[rows - 1] == 0.0:  # some rows may be absent, or padding
            weights = block.weights if weighted else block.frequencies
            for i in range(0, rows, LANES):
                value = load(column + i)  # an infinity stays, for `_add_pair` to judge
                store(column + i, where((load(weights + i) == 0.0) & (value - value == 0.0), np.nan, value))
        if shifts[j] != shifts[j]:
            shifts[j] = _mean_of_present(column, rows)
        shift = shifts[j]
        for i in range(0, rows, LANES):
            cell, value = column + i, load(column + i)
            present = value == value
            wz = z = where(present, value - shift, 0.0)
            m = where(present, 1.0, 0.0)
            if weighted:
                w = load(block.weights + i)
                wz = w * z
                store(cell + _WZ * apart, wz)
                store(cell + _WM * apart, w * m)
                store(cell + _FM * apart, where(present, load(block.frequencies + i), 0.0))
                store(cell + _WAM * apart, where(present, w * load(block.precisions + i), 0.0))
            store(cell, z)
            store(cell + _M * apart, m)
            store(cell + _WZZ * apart, wz * z)


@inner
def _merge_sums(state: Pointer, sums: Pointer, layout: Pointer, x_shift: float, y_shift: float) -> bool:
    """Merge one pair's entry of each product into its state, unless too much of them would cancel."""
    part, weight, x_sum, y_sum = scratch(state, PAIR_SIZE), sums[_WEIGHT], sums[_X_SUM], sums[_Y_SUM]
    if weight == 0.0:
        return sums[_X_SQUARES] == 0.0
    for k in range(PAIR_SIZE):
        part[k] = 0.0
    precision = sums[_PRECISION] / weight if layout[AWEIGHTS] else 1.0
    part[WIDTH], part[WEIGHT], part[DIVISOR] = 2.0, weight, weight - precision
    part[COUNT] = sums[_COUNT] if layout[AWEIGHTS] else weight
    part[MEAN], part[MEAN + 2] = add_to_pair(x_shift, 0.0, x_sum / weight)
    part[MEAN + 1], part[MEAN + 3] = add_to_pair(y_shift, 0.0, y_sum / weight)
    part[_XX] = sums[_X_SQUARES] - x_sum * (x_sum / weight)
    part[_XY] = sums[_CROSS] - x_sum * (y_sum / weight)
    part[_YY] = sums[_Y_SQUARES] - y_sum * (y_sum / weight)
    accurate = sums[_X_SQUARES] <= _MOST_CANCELLED * (part[_XX] + state[_XX])
    accurate &= sums[_Y_SQUARES] <= _MOST_CANCELLED * (part[_YY] + state[_YY])
    if layout[AWEIGHTS]:
        accurate &= precision <= _MOST_CANCELLED * (part[DIVISOR] + state[DIVISOR])
        accurate &= sums[_PRECISION] > NEGLIGIBLE  # else w a has underflowed
    accurate &= all_finite(part, PAIR_SIZE)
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
        for k, left, right in ((_XX, x, x), (_XY, x, y), (_YY, y, y)):
            product = sum_of_products(pair, rows, left, right)
            state[k], state[k + 3] = add_to_pair(state[k], state[k + 3], product)


@inner
def _add_products(
    sums: Pointer, block: Block, layout: Pointer, first: int, pairs: Patch, patch: Patch, shifts: Pointer
) -> None:
    """Add to `sums` the block from row `first` on. The columns of `pairs` load into those of `patch`."""
    start, width, weighted = patch[2], patch[3], _is_weighted(layout)
    if start:
        load_block(with_values(block, block.values, start), layout, first, pairs[0])
    rows = load_block(
        with_values(block, block.values + start * block.pitch, width - start), layout, first, pairs[2]
    )
    if weighted:
        weigh(with_values(block, block.values, 0), layout, rows)
    _mask(block, width, rows, weighted, shifts)
    for product in range(0 if layout[AWEIGHTS] else _CROSS, _PRODUCTS if start else _Y_SUM):
        add_small_tiles(_sums_of(sums, product, patch), _patch_of(product, patch, weighted), block, rows)


@entry
def add_pairs(states: Matrix, chunk: Integers, pairs: Patch) -> bool:
    """Add a chunk that omits NaN to a patch of pairs, which is square on the diagonal or clear of it.

    Returns whether their states are finite.
    """
    (top, bottom, left, right), layout, finite = pairs, address(chunk), True
    block_rows = rows_per_block(3 * layout[COLUMNS], layout[ROWS])
    start = 0 if top == left else bottom - top
    width, columns, span = start + right - left, layout[COLUMNS], BLOCKS_PER_SUM * block_rows
    block = new_block((_MATRICES if _is_weighted(layout) else _WZ) * width, block_rows)
    patch, pair = (0, bottom - top, start, width), new_block(2, block_rows)
    shifts, entries = scratch(block.values, width), scratch(block.values, _PRODUCTS)
    for begin in range(0, layout[ROWS], span):
        firsts = (begin, min(begin + span, layout[ROWS]), block_rows)
        sums = allocate(_PRODUCTS * (width + SPARE_COLUMNS) ** 2)
        for j in range(width):
            shifts[j] = np.nan
        for first in range(*firsts):
            _add_products(sums, block, layout, first, pairs, patch, shifts)
        for i in range(top, bottom):
            for j in range(max(i, left), right):
                state = (
                    address(states) + (row_start(i, columns, 0) - row_start(0, columns, 0) + j) * PAIR_SIZE
                )
                for product in range(_PRODUCTS):
                    entries[product] = _sum_at(sums, product, patch, i - top, j - left)
                if not _merge_sums(state, entries, layout, shifts[i - top], shifts[start + j - left]):
                    _add_pair(state, pair, layout, firsts, i, j)
                finite &= all_finite(state, PAIR_SIZE)
        release(sums)
    release(pair.values)
    release(block.values)
    return finite


@entry
def read_pairs(states: Matrix, ddof: float, correlate: bool, min_periods: float, out: Matrix) -> None:
    """Write the covariance or correlation of every pair. A lone column may have a state of its own width."""
    state, width, matrix = address(states), int(states[0, WIDTH]), scratch(address(states), 4)
    for i in range(len(out)):
        for j in range(i, len(out)):
            read_scatter(state, 1.0 if correlate else divisor_for(state, ddof), matrix)
            if correlate:
                to_correlation(matrix, width)
            out[i, j] = out[j, i] = np.nan if state[COUNT] < min_periods else matrix[0 if i == j else 1]
            state += states.shape[1]
