"""Residuals and the gradient X'W r in twice the working precision, to refine a least squares fit."""

from chanford.kernels.blocks.block import STEP, Block, load_block, new_block, rows_per_block, weigh
from chanford.kernels.blocks.layout import COLUMNS, ROWS
from chanford.kernels.blocks.prefetch import NEXT, fetch_ahead
from chanford.kernels.jit import Floats, Integers, Matrix, entry, inline, inner
from chanford.kernels.simd.memory import address, allocate, as_vectors, release
from chanford.kernels.simd.primitive import Number, Pointer
from chanford.kernels.simd.vectors import fused_multiply_add, lane, load, multiply_add, splat, store
from chanford.kernels.states.chan import add_to_pair, two_sum
from chanford.kernels.target import LANES


@inline
def _add_product(high: Number, low: Number, a: Number, b: Number) -> tuple[Number, Number]:
    """The pair high + low + a * b, with the product's rounding error too (Ogita, Rump and Oishi's Dot2)."""
    product = a * b
    high, error = two_sum(high, product)
    return high, low + (error + fused_multiply_add(a, b, 0.0 - product))


@inner
def _add_block(
    block: Block, rows: int, params: Pointer, p: int, y: Pointer, lows: Pointer, sums: Pointer
) -> None:
    """Add to pairs of Vectors: sum w r^2, sum w r, then each sum w r x. `y` and `lows` become w r."""
    ahead = block.queue[NEXT]
    for i in range(0, rows, LANES):
        high, low = two_sum(load(y + i), splat(-params[0]))
        store(y + i, high)
        store(lows + i, low)
    for j in range(p):
        column, slope = block.values + j * block.pitch, -params[1 + j]
        for start in range(0, rows, STEP):
            ahead = fetch_ahead(block.queue, ahead, 2)
            for i in range(start, start + STEP, LANES):
                high, low = _add_product(load(y + i), load(lows + i), load(column + i), slope)
                store(y + i, high)
                store(lows + i, low)
    for i in range(0, rows, LANES):
        (residual, rest), w = two_sum(load(y + i), load(lows + i)), load(block.weights + i)
        high, low = _add_product(splat(0.0), w * rest, w, residual)
        store(y + i, high)
        store(lows + i, low)
        sums[0], sums[1] = _add_product(sums[0], sums[1], high, residual)
        sums[2], sums[3] = _add_product(sums[2], sums[3] + low, high, 1.0)
    for j in range(p):
        column, high, low = block.values + j * block.pitch, sums[4 + 2 * j], sums[5 + 2 * j]
        for start in range(0, rows, STEP):
            ahead = fetch_ahead(block.queue, ahead, 2)
            small = splat(0.0)
            for i in range(start, start + STEP, LANES):
                x = load(column + i)
                high, small = _add_product(high, multiply_add(x, load(lows + i), small), x, load(y + i))
            low += small
        sums[4 + 2 * j], sums[5 + 2 * j] = two_sum(high, low)
    block.queue[NEXT] = ahead


@entry
def sum_residuals(chunk: Integers, params: Matrix, mean: Floats, out: Matrix) -> None:
    """Set each target's row of `out` to pairs: sum w r^2, sum w r, and sum w r (x - mean) for each x.

    Its row of `params` is an intercept and p coefficients. `mean` is p values and p remainders.
    """
    layout, targets, p = address(chunk), len(params), params.shape[1] - 1
    block_rows = min(rows_per_block(layout[COLUMNS], layout[ROWS]), 256)
    block, size = new_block(layout[COLUMNS], block_rows), 2 * (p + 2)
    room = allocate(block_rows + targets * size * LANES)
    sums = as_vectors(room + block_rows)
    for first in range(0, layout[ROWS], block_rows):
        rows = load_block(block, layout, first, 0)
        weigh(block, layout, rows)
        for t in range(targets):
            y = block.values + (p + t) * block.pitch
            _add_block(block, rows, address(params) + t * (p + 1), p, y, room, sums + t * size)
    for t in range(targets):
        lanes, pairs = sums + t * size, address(out) + t * size
        for k in range(0, size, 2):
            high = low = 0.0
            for each in range(LANES):
                high, low = add_to_pair(high, low + lane(lanes[k + 1], each), lane(lanes[k], each))
            if k >= 4:
                rounded, remainder = mean[k // 2 - 2], mean[p + k // 2 - 2]
                high, low = _add_product(
                    high, low - (remainder * pairs[2] + rounded * pairs[3]), -rounded, pairs[2]
                )
            pairs[k], pairs[k + 1] = high, low
    release(room)
    release(block.values)
