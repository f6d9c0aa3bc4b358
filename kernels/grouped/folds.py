"""Assigning rows to a few folds, and each fold's scatter, in one reading and without sorting."""

import numpy as np

from chanford.kernels.blocks.block import (
    MOST_ROWS,
    SPARE_COLUMNS,
    STEP,
    Block,
    centre,
    load_block,
    new_block,
    rows_per_block,
    weigh,
)
from chanford.kernels.blocks.layout import COLUMNS, ROWS
from chanford.kernels.blocks.prefetch import NEXT, fetch_ahead
from chanford.kernels.covariance.gram import add_small_tiles, flush_sums, new_sums
from chanford.kernels.jit import Integers, Matrix, entry, inline, inner
from chanford.kernels.simd.memory import address, allocate, as_integers, release
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.states.chan import all_finite
from chanford.kernels.target import SMALL_TILE


@inline
def _random(seed: int, position: int) -> int:
    """A number below 2^63 from any position in the stream of SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = np.uint64(seed) + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1)))


@entry
def assign_folds(first: int, folds: int, seed: int, slots: Integers) -> None:
    """The fold of each row from number `first` on. A turn gives each fold a row, from a random one on."""
    for turn in range(first // folds, (first + slots.size + folds - 1) // folds):
        start, lead = turn * folds - first, _random(seed, turn) % folds
        for i in range(max(start, 0), min(start + folds, slots.size)):
            fold = lead + (i - start)
            slots[i] = fold - folds if fold >= folds else fold


@inner
def _add_fold_block(
    state: Pointer, layout: Pointer, block: Block, values: Pointer, count: int, sums: Pointer
) -> None:
    """Add `count` rows that were copied to `values`: the columns, spare ones, and the two weights."""
    _, pitch, width, _, _, weights, roots, summary, queue = block
    frequencies, rows = values + (width + SPARE_COLUMNS) * pitch, (count + STEP - 1) // STEP * STEP
    own = Block(values, pitch, width, frequencies, frequencies + pitch, weights, roots, summary, queue)
    for i in range(count, rows):
        frequencies[i] = 0.0
    weigh(own, layout, rows)
    centre(state, own, rows)
    add_small_tiles(sums, (0, width, 0, width), own, rows)
    flush_sums(sums, (0, width, 0, width), SMALL_TILE[1], state)


@entry
def add_to_folds(states: Matrix, chunk: Integers, slots: Integers) -> bool:
    """Add row i to the scatter state `slots[i]`. Returns whether the results are finite."""
    layout, (folds, size) = address(chunk), states.shape
    block_rows = min(2 * rows_per_block(layout[COLUMNS], layout[ROWS]), MOST_ROWS)
    block, sums = new_block(layout[COLUMNS], block_rows), new_sums((0, layout[COLUMNS], 0, layout[COLUMNS]))
    width, pitch = block.width, block.pitch
    room = (width + SPARE_COLUMNS + 2) * pitch
    fold_blocks = allocate(folds * (room + 1))
    counts = as_integers(fold_blocks + folds * room)
    for first in range(0, layout[ROWS], block_rows):
        load_block(block, layout, first, 0)
        for i in range(min(block_rows, layout[ROWS] - first)):
            k = slots[first + i]
            source, target = block.values + i, fold_blocks + (k * room + counts[k])
            block.queue[NEXT] = fetch_ahead(block.queue, block.queue[NEXT], 2)
            for j in range(width):
                target[j * pitch] = source[j * pitch]
            target[room - 2 * pitch], target[room - pitch] = block.frequencies[i], block.precisions[i]
            counts[k] += 1
            if counts[k] == block_rows:
                _add_fold_block(
                    address(states) + k * size, layout, block, fold_blocks + k * room, block_rows, sums
                )
                counts[k] = 0
    for k in range(folds):
        if counts[k]:
            _add_fold_block(
                address(states) + k * size, layout, block, fold_blocks + k * room, counts[k], sums
            )
    for pointer in (fold_blocks, sums, block.values):
        release(pointer)
    return all_finite(address(states), states.size)
