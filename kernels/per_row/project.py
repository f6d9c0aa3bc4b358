"""Per-row results: (x - origin) times a matrix, and the squared length of that product.

With the whitener as the matrix, the squared length is Mahalanobis's distance and the heart of leverage.
With coefficients, the products are predictions or residuals.
"""

import numpy as np

from chanford.kernels.blocks.block import STEP, Block, load_block, new_block, rows_per_small_block, weigh
from chanford.kernels.blocks.layout import AWEIGHTS, COLUMNS, FWEIGHTS, OMIT, ROWS
from chanford.kernels.blocks.prefetch import NEXT, fetch_ahead
from chanford.kernels.jit import Floats, Integers, Matrix, entry, inline, inner
from chanford.kernels.simd.memory import address, allocate, release, scratch
from chanford.kernels.simd.primitive import Pointer, Tile
from chanford.kernels.simd.tiles import (
    add_each,
    add_outer,
    load_tile,
    splat_tile,
    store_tile,
    subtract,
    sum_tile,
    zero_tile,
)
from chanford.kernels.simd.vectors import total
from chanford.kernels.states.chan import WEIGHT
from chanford.kernels.target import LANES, REGISTERS

_GROUP = 6 if REGISTERS == 32 else 3  # columns of the matrix in one tile, by STEP rows
_TILE = 4 * _GROUP


@inner
def _pack(matrix: Matrix) -> Pointer:
    """The matrix in groups of columns, each after its depth: the rows down to its last that is not zero."""
    height, width = matrix.shape
    packed = group = allocate((height * _GROUP + 1) * (width // _GROUP + 1))
    for left in range(0, width, _GROUP):
        count, depth = min(_GROUP, width - left), 0
        for i in range(height):
            for j in range(count):
                group[1 + i * _GROUP + j] = value = matrix[i, left + j]
                depth = i + 1 if value != 0.0 else depth
        group[0] = depth
        group = _next(group)
    return packed


@inline
def _next(group: Pointer) -> Pointer:
    return group + (1 + int(group[0]) * _GROUP)


@inline
def _multiply(block: Block, first: int, group: Pointer) -> Tile:
    """STEP rows of the block times one group of columns."""
    tile, ahead, depth = zero_tile(_TILE), block.queue[NEXT], int(group[0])
    for i in range(depth):
        ahead = fetch_ahead(block.queue, ahead, (LANES + 2) // 4)
        entries = splat_tile(group + (1 + i * _GROUP), 1, _GROUP)
        tile = add_outer(tile, entries, load_tile(block.values + (i * block.pitch + first), LANES, 4))
    block.queue[NEXT] = ahead
    return tile


@inner
def _square_block(block: Block, rows: int, packed: Pointer, outputs: int, squares: Pointer) -> None:
    """The squared length of each row's products."""
    for start in range(0, rows, STEP):
        sums, group = zero_tile(4), packed
        for _ in range(0, outputs, _GROUP):
            tile = _multiply(block, start, group)
            sums, group = add_each(sums, tile, tile), _next(group)
        store_tile(squares + start, LANES, sums)


@inner
def _multiply_block(block: Block, rows: int, packed: Pointer, offsets: Floats, products: Pointer) -> None:
    outputs, room = offsets.size, scratch(products, _GROUP * STEP)
    for start in range(0, rows, STEP):
        group = packed
        for left in range(0, outputs, _GROUP):
            store_tile(room, LANES, _multiply(block, start, group))
            for j in range(min(_GROUP, outputs - left)):
                target, offset = products + (start * outputs + left + j), offsets[left + j]
                for i in range(min(STEP, rows - start)):
                    target[i * outputs] = offset + room[j * STEP + i]
            group = _next(group)


@inner
def _subtract_origin(block: Block, rows: int, origin: Pointer) -> bool:
    """Subtract a pair from each column. Returns whether every value is finite."""
    poison, ahead = zero_tile(4), block.queue[NEXT]
    for j in range(block.width):
        column = block.values + j * block.pitch
        for i in range(0, rows, STEP):
            ahead = fetch_ahead(block.queue, ahead, 1)
            tile = subtract(subtract(load_tile(column + i, LANES, 4), origin[j]), origin[block.width + j])
            store_tile(column + i, LANES, tile)
            poison = add_each(poison, tile, zero_tile(4))
    block.queue[NEXT] = ahead
    return total(sum_tile(poison)) + 0.0 * block.summary[WEIGHT] == 0.0


@entry
def project_rows(
    chunk: Integers,
    origin: Floats,
    whitener: Matrix,
    base: float,
    squares: Floats,
    matrix: Matrix,
    offsets: Floats,
    products: Matrix,
) -> bool:
    """With z = x - origin: squares = a (base + |z whitener|^2), and products = offsets + z matrix.

    With base = 1 / W the first is leverage. Either output may be empty. `origin` is the values and then
    the remainders. An omitted row gives NaN; one of weight zero, squares of 0 and NaN products.
    Returns whether the input was finite.
    """
    layout, outputs, finite = address(chunk), products.shape[1], True
    block_rows = rows_per_small_block(layout[COLUMNS], layout[ROWS])
    block, room = new_block(layout[COLUMNS], block_rows), allocate(block_rows)
    first_whitener, first_matrix = _pack(whitener), _pack(matrix)
    plain = layout[OMIT] + layout[FWEIGHTS] + layout[AWEIGHTS] == 0
    for first in range(0, layout[ROWS], block_rows):
        rows, count = load_block(block, layout, first, 0), min(block_rows, layout[ROWS] - first)
        weigh(block, layout, rows)
        finite &= _subtract_origin(block, rows, address(origin))
        if squares.size:
            _square_block(block, rows, first_whitener, whitener.shape[1], room)
            target = address(squares) + first
            for i in range(count):
                target[i] = block.precisions[i] * (base + room[i])
        if products.size:
            _multiply_block(block, count, first_matrix, offsets, address(products) + first * outputs)
        for i in range(0 if plain else count):
            if block.weights[i] == 0.0:
                if squares.size:
                    absent = block.frequencies[i] == 0.0 or block.precisions[i] == 0.0
                    squares[first + i] = 0.0 if absent else np.nan
                for j in range(outputs if products.size else 0):
                    products[first + i, j] = np.nan
    for pointer in (block.values, room, first_whitener, first_matrix):
        release(pointer)
    return finite
