"""Blocks: a few hundred rows of a chunk, as float64 columns that stay in cache.

Every pass over data is a loop of `load_block`, `weigh` and some arithmetic. While that arithmetic
runs, `fetch_ahead` requests the next block's cache lines, so memory and the processor work at once.
"""

from typing import NamedTuple

import numpy as np

from chanford.kernels.blocks.layout import AWEIGHTS, FWEIGHTS, OMIT, ROWS, load_columns, segment_of
from chanford.kernels.blocks.prefetch import NARROW, NEXT, QUEUE_OVERHEAD, clear_queue, fetch_ahead
from chanford.kernels.jit import inline, inner, shared
from chanford.kernels.simd.memory import allocate, as_integers, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.tiles import (
    add_each,
    load_tile,
    multiply,
    store_tile,
    subtract,
    sum_tile,
    zero_tile,
)
from chanford.kernels.simd.vectors import lane, load, splat, sqrt, store, total, where
from chanford.kernels.states.chan import COUNT, DIVISOR, MEAN, OMITTED, WEIGHT, combine
from chanford.kernels.target import LANES, LINE

STEP = 4 * LANES  # a block's rows are padded to a multiple of this, with rows of weight zero
SPARE_COLUMNS = 8  # zeros after the last column, for tiles that overhang it
MOST_ROWS = 64 * LANES  # longer plain sums would round too much

# The rows in a block of up to so many columns. Blocks stay in the first-level cache while they can.
_WIDTHS, _BEST_ROWS = (6, 12, 24, 40, 72, 200), (512, 256, 128, 96, 64, 128, 256)
_UNIFORM = -1  # before a block's summary: whether every weight is 1


class Block(NamedTuple):
    values: Pointer  # row i of column j is values[j * pitch + i]
    pitch: int
    width: int
    frequencies: Pointer  # f and a as given, and 1 where not
    precisions: Pointer
    weights: Pointer  # w = f a, and 0 for an omitted row
    roots: Pointer  # sqrt(w)
    summary: Pointer  # the block's own totals and mean, as a state with no body
    queue: Pointer  # the cache lines of the next block


@shared
def rows_per_block(width: int, rows: int) -> int:
    """The rows in a block, for a chunk of this shape."""
    k = 0
    while k < len(_WIDTHS) and width > _WIDTHS[k]:
        k += 1
    return min(_BEST_ROWS[k], MOST_ROWS, max(-(-rows // STEP), 1) * STEP)


@shared
def rows_per_small_block(width: int, rows: int) -> int:
    """The same for a kernel that sums nothing over the rows, and so gains nothing from a long block."""
    return min(rows_per_block(width, rows), 256 if width <= 12 else 128)


@inner
def new_block(width: int, rows: int) -> Block:
    """A block for `rows` rows, a multiple of STEP. Afterwards, `release(block.values)`."""
    pitch = rows + LINE // 8  # the extra line keeps columns out of each other's cache sets
    queue_size = QUEUE_OVERHEAD + (width + 2) * rows // 2  # `load_columns` lists no more lines than this
    values = allocate((width + SPARE_COLUMNS + 4) * pitch + 1 + MEAN + 2 * width + queue_size)
    f = values + (width + SPARE_COLUMNS) * pitch
    for i in range(0, 4 * pitch, LANES):
        store(f + i, splat(1.0))
    summary = f + (4 * pitch + 1)
    queue = as_integers(summary + (MEAN + 2 * width))
    return Block(values, pitch, width, f, f + pitch, f + 2 * pitch, f + 3 * pitch, summary, queue)


@inline
def with_values(block: Block, values: Pointer, width: int) -> Block:
    """The block's rows and weights with other columns, no more than it was made for."""
    _, pitch, _, frequencies, precisions, weights, roots, summary, queue = block
    return Block(values, pitch, width, frequencies, precisions, weights, roots, summary, queue)


@inner
def load_block(block: Block, layout: Pointer, first_row: int, first_column: int) -> int:
    """Copy values and weights into the block. Returns its number of rows, padded to STEP."""
    capacity, left = block.pitch - LINE // 8, layout[ROWS] - first_row
    count, pitch, queue = min(capacity, left), block.pitch, block.queue
    rows = (first_row, count, min(capacity, left - count))
    clear_queue(queue)
    columns = (first_column, first_column + block.width)
    load_columns(segment_of(layout, first_column), rows, columns, block.values, pitch, queue)
    for slot, weights in ((FWEIGHTS, block.frequencies), (AWEIGHTS, block.precisions)):
        if layout[slot]:
            load_columns(layout + layout[slot], rows, (0, 1), weights, pitch, queue)
    padded = (count + STEP - 1) // STEP * STEP
    for i in range(count, padded):
        block.frequencies[i] = 0.0
    return padded


@inner
def weigh(block: Block, layout: Pointer, rows: int) -> None:
    """Set the weights, their roots and the summary's totals. Rows that are absent become zeros.

    A negative weight becomes NaN. Like a NaN that is not omitted, it then shows in the state.
    """
    summary, omit, weighted = block.summary, layout[OMIT] != 0, layout[FWEIGHTS] + layout[AWEIGHTS] != 0
    summary[_UNIFORM] = not (omit or weighted) and block.frequencies[rows - 1] != 0.0
    if summary[_UNIFORM]:
        summary[COUNT], summary[WEIGHT], summary[DIVISOR] = rows, rows, rows - 1
        return
    count = weight = omitted = absent = splat(0.0)
    ahead = block.queue[NEXT]
    for i in range(0, rows, LANES):
        ahead = fetch_ahead(block.queue, ahead, 1)
        f, a = load(block.frequencies + i), load(block.precisions + i)
        w = where((f == 0.0) | (a == 0.0), 0.0, f * a)
        if omit:
            missing = w != w
            for j in range(block.width):
                cell = block.values + (j * block.pitch + i)
                value = load(cell)
                missing |= value != value
                store(cell, where((value != value) | (w == 0.0), 0.0, value))  # an infinity stays
            omitted += where(missing & (w != 0.0), 1.0, 0.0)
            w = where(missing, 0.0, w)
        w = where((f < 0.0) | (a < 0.0), np.nan, w)
        store(block.weights + i, w)
        store(block.roots + i, sqrt(w) if weighted else w)
        count += where(w == 0.0, 0.0, f)
        weight += w
        absent += where(w == 0.0, 1.0, 0.0)
    block.queue[NEXT] = ahead
    if not omit and total(absent) > 0.0:
        for j in range(block.width):
            for i in range(0, rows, LANES):
                cell = block.values + (j * block.pitch + i)
                store(cell, where(load(block.weights + i) == 0.0, 0.0, load(cell)))
    summary[OMITTED], summary[COUNT], summary[WEIGHT] = total(omitted), total(count), total(weight)
    summary[DIVISOR] = _divisor(block, rows) if layout[AWEIGHTS] else summary[WEIGHT] - 1.0


@inner
def _divisor(block: Block, rows: int) -> float:
    """W - sum(w a) / W, as a sum over pairs of rows: the plain form cancels if one weight dominates."""
    scale = 1.0 / block.summary[WEIGHT]
    before = pairs = splat(0.0)
    for i in range(0, rows, LANES):
        w = load(block.weights + i)
        pairs += where(w == 0.0, 0.0, w * scale * (2.0 * before + (w - load(block.precisions + i))))
        before += w
    divisor, earlier_lanes = total(pairs), 0.0
    for k in range(LANES):
        divisor += 2.0 * earlier_lanes * (lane(before, k) * scale)
        earlier_lanes += lane(before, k)
    return divisor if earlier_lanes > 0.0 else 0.0


@inline
def _is_uniform(block: Block) -> bool:
    return block.summary[_UNIFORM] != 0.0


@inner
def _mean_offsets(block: Block, rows: int, shifts: Pointer, offsets: Pointer) -> None:
    """offsets[j] = the weighted mean of column j - shifts[j]."""
    weight = block.summary[WEIGHT] if block.summary[WEIGHT] != 0.0 else 1.0
    ahead, uniform, ones = block.queue[NEXT], _is_uniform(block), subtract(zero_tile(4), -1.0)
    for j in range(block.width):
        column, shift, sums = block.values + j * block.pitch, shifts[j], zero_tile(4)
        for i in range(0, rows, STEP):
            ahead = fetch_ahead(block.queue, ahead, 1) if block.width <= NARROW else ahead
            differences = subtract(load_tile(column + i, LANES, 4), shift)
            sums = add_each(sums, differences, ones if uniform else load_tile(block.weights + i, LANES, 4))
        offsets[j] = total(sum_tile(sums)) / weight
    block.queue[NEXT] = ahead


@inner
def merge_mean(state: Pointer, block: Block, rows: int, delta: Pointer) -> float:
    """Find the block's mean, as a shift and an offset from it, and finish as `combine` does."""
    width, shifts, offsets = block.width, block.summary + MEAN, block.summary + (MEAN + block.width)
    if block.summary[WEIGHT] <= state[WEIGHT]:
        for j in range(width):
            shifts[j] = state[MEAN + j]
    else:  # the state's mean may be far off. Starting from a row makes a constant column exactly 0.
        heaviest, most = 0, 0.0
        for i in range(0 if _is_uniform(block) else rows):
            if block.weights[i] > most:
                heaviest, most = i, block.weights[i]
        for j in range(width):
            shifts[j] = block.values[j * block.pitch + heaviest]
        _mean_offsets(block, rows, shifts, offsets)
        for j in range(width):
            shifts[j] += offsets[j]
    _mean_offsets(block, rows, shifts, offsets)
    return combine(state, block.summary, width, delta)


@inner
def centre(state: Pointer, block: Block, rows: int) -> None:
    """Block Welford: merge the block's totals and mean into `state`, and leave in the block Z with

        Z'Z = the block's scatter + factor * outer(delta, delta),

    which is all that the state's body lacks. Z is sqrt(w) (x - c), for the point c that lies
    sqrt(factor / W) * delta short of the block's mean. So nothing is ever subtracted from a scatter.
    """
    width, weight, delta = block.width, block.summary[WEIGHT], scratch(state, block.width)
    factor = merge_mean(state, block, rows, delta)
    pull = sqrt(factor / weight) if weight != 0.0 else 0.0
    ahead, uniform = block.queue[NEXT], _is_uniform(block)
    for j in range(width):
        column, shift = block.values + j * block.pitch, block.summary[MEAN + j]
        offset = block.summary[MEAN + width + j] - pull * delta[j]
        for i in range(0, rows, STEP):
            ahead = fetch_ahead(block.queue, ahead, 1) if LANES == 8 or width <= NARROW else ahead
            z = subtract(subtract(load_tile(column + i, LANES, 4), shift), offset)
            store_tile(column + i, LANES, z if uniform else multiply(z, load_tile(block.roots + i, LANES, 4)))
    block.queue[NEXT] = ahead
