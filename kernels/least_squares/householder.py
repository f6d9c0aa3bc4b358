"""Adding a centred block Z to a triangular factor: the QR factorisation of [R; Z].

Reflector j is I - tau u u', where u is `head` in R's row j and column j of Z below. Four are made at
a time, and then applied together to four columns at a time.
"""

import numpy as np

from chanford.kernels.blocks.block import (
    MOST_ROWS,
    Block,
    centre,
    load_block,
    new_block,
    rows_per_block,
    weigh,
)
from chanford.kernels.blocks.layout import COLUMNS, ROWS
from chanford.kernels.blocks.prefetch import NEXT, fetch_ahead
from chanford.kernels.jit import Integers, Matrix, entry, inner
from chanford.kernels.simd.memory import address, release, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.tiles import (
    add_outer,
    add_product,
    add_totals,
    load_tile,
    splat_tile,
    store_tile,
    zero_tile,
)
from chanford.kernels.simd.vectors import load, multiply_add, sqrt, store, total
from chanford.kernels.states.chan import WIDTH
from chanford.kernels.states.triangle import (
    CHAIN,
    LOG_PRECISION,
    NEGLIGIBLE,
    is_sound,
    merge_heads,
    triangle_start,
)
from chanford.kernels.target import LANES

# Four reflectors: their taus, their heads, and dots[4 a + b], the product of columns a and b < a.
_TAUS, _HEADS, _DOTS, _PANEL_SIZE = 0, 4, 8, 24
_MERGED_ROWS = 256  # of another triangle at a time
MERGE_WIDTH = 256  # from here on, reflections merge triangles faster than rotations do


@inner
def _factor_panel(r: Pointer, block: Block, rows: int, first: int, panel: Pointer) -> None:
    """Make the reflectors for columns `first` to `first + 3`, and apply them to those columns."""
    width, pitch, ahead = block.width, block.pitch, block.queue[NEXT]
    columns, count = block.values + first * pitch, min(4, width - first)
    for a in range(count):
        column = columns + a * pitch
        line = r + (first + a) * width + first
        dots = panel + _DOTS + 4 * a
        sums = zero_tile(4)
        for k in range(0, rows, LANES):
            ahead = fetch_ahead(block.queue, ahead, 1 if k & LANES else 0)
            sums = add_outer(sums, load_tile(column + k, 0, 1), load_tile(columns + k, pitch, 4))
        dots[0], dots[1], dots[2], dots[3] = total(sums[0]), total(sums[1]), total(sums[2]), total(sums[3])
        if dots[a] < NEGLIGIBLE:
            panel[_TAUS + a] = panel[_HEADS + a] = 0.0
            continue
        norm = sqrt(line[a] ** 2 + dots[a])
        pivot = -norm if line[a] >= 0.0 else norm
        head = line[a] - pivot
        tau = -1.0 / pivot / head
        line[a], panel[_TAUS + a], panel[_HEADS + a] = pivot, tau, head
        for b in range(a + 1, count):
            step, target = -tau * (head * line[b] + dots[b]), columns + b * pitch
            line[b] += step * head
            for k in range(0, rows, LANES):
                store(target + k, multiply_add(step, load(column + k), load(target + k)))
    block.queue[NEXT] = ahead


@inner
def _reflect_columns(r: Pointer, block: Block, rows: int, first: int, panel: Pointer, left: int) -> None:
    """Apply the panel's four reflectors to columns `left` to `left + 3`."""
    width, pitch, ahead = block.width, block.pitch, block.queue[NEXT]
    reflectors, columns = block.values + first * pitch, block.values + left * pitch
    steps, sums = scratch(r, 16), zero_tile(16)
    for k in range(0, rows, LANES):
        ahead = fetch_ahead(block.queue, ahead, 1)
        sums = add_outer(sums, load_tile(reflectors + k, pitch, 4), load_tile(columns + k, pitch, 4))
    for k in range(16):
        steps[k] = 0.0
    add_totals(steps, sums)
    for a in range(4):
        line, head = r + (first + a) * width + left, panel[_HEADS + a]
        for e in range(min(4, width - left)):
            dot = head * line[e] + steps[4 * a + e]
            for b in range(a):  # what the earlier reflectors have added to this column
                dot += panel[_DOTS + 4 * a + b] * steps[4 * b + e]
            steps[4 * a + e] = -panel[_TAUS + a] * dot
            line[e] += steps[4 * a + e] * head
    factors = splat_tile(steps, 1, 16)
    for k in range(0, rows, LANES):
        moved = add_product(load_tile(columns + k, pitch, 4), load_tile(reflectors + k, pitch, 4), factors)
        store_tile(columns + k, pitch, moved)
    block.queue[NEXT] = ahead


@inner
def absorb_block(state: Pointer, block: Block, rows: int) -> None:
    """Add a block that `centre` has prepared for this state. The three columns after it must be zero."""
    r, panel = state + triangle_start(block.width), scratch(state, _PANEL_SIZE)
    for first in range(0, block.width, 4):
        _factor_panel(r, block, rows, first, panel)
        if panel[_TAUS] + panel[_TAUS + 1] + panel[_TAUS + 2] + panel[_TAUS + 3] == 0.0:
            continue
        for left in range(first + 4, block.width, 4):
            _reflect_columns(r, block, rows, first, panel, left)
    r[CHAIN] += 1.0


@inner
def add_log_precision(state: Pointer, block: Block, rows: int) -> None:
    """Add sum f log a over a weighed block's rows."""
    r = state + triangle_start(block.width)
    for i in range(rows):
        if block.weights[i] > 0.0:
            r[LOG_PRECISION] += block.frequencies[i] * np.log(block.precisions[i])


@entry
def add_chunk(states: Matrix, chunk: Integers) -> bool:
    """Add a chunk's rows to a stack of one state. Returns whether the result is sound."""
    state, layout, width = address(states), address(chunk), chunk[COLUMNS]
    block_rows = min(rows_per_block(1, layout[ROWS]), 256 if 8 < width <= 20 or width > 200 else MOST_ROWS)
    block = new_block(layout[COLUMNS], block_rows)
    for first in range(0, layout[ROWS], block_rows):
        rows = load_block(block, layout, first, 0)
        weigh(block, layout, rows)
        centre(state, block, rows)
        absorb_block(state, block, rows)
    release(block.values)
    return is_sound(state, layout[COLUMNS])


@entry
def merge_wide(states: Matrix, others: Matrix) -> bool:
    """`merge_triangles` for stacks of one. Rotations would read all of R for each row of the other."""
    state, other, width = address(states), address(others), int(states[0, WIDTH])
    r, theirs = state + triangle_start(width), other + triangle_start(width)
    block, chain = new_block(width, _MERGED_ROWS), r[CHAIN]
    for top in range(0, width, _MERGED_ROWS):
        count = min(_MERGED_ROWS, width - top)
        for j in range(width):
            for i in range(_MERGED_ROWS):
                block.values[j * block.pitch + i] = theirs[(top + i) * width + j] if i < count else 0.0
        absorb_block(state, block, _MERGED_ROWS)
    release(block.values)
    r[CHAIN] = chain
    merge_heads(state, other, width)
    return is_sound(state, width)
