"""Sums of a hash of each row, which tell whether a pass read the same rows as another.

The hash is a triangle wave of a linear combination of the values' bits. It is continuous, so that
rounding barely moves it. It is not linear, so that a value which changes rows moves it far.
"""

from typing import Annotated, Any

from numba import types

from chanford.kernels.blocks.block import load_block, new_block, rows_per_block
from chanford.kernels.blocks.layout import COLUMNS, ROWS
from chanford.kernels.jit import Integers, entry, inline
from chanford.kernels.simd.memory import address, as_integers, release, scratch

MOST_WEIGHT = 128

_SLOPE_BITS = 14  # a value's last bit moves the hash by 1 or 2, and any real change by up to 2^49
_GOLDEN = 0x9E3779B97F4A7C15 - (1 << 64)  # 2^64 / phi (Knuth)


@inline
def _random_bits(number: int, count: int) -> int:
    bits = (number + 1) * _GOLDEN
    return ((bits ^ (bits >> 32)) * _GOLDEN >> (64 - count)) & ((1 << count) - 1)


@entry
def hash_rows(chunk: Integers, offset: int) -> Annotated[Any, types.UniTuple(types.int64, 2)]:
    """The sum of the hashes modulo 2^64, and that with a weight for each row's number, from `offset` on."""
    layout, plain, weighted = address(chunk), 0, 0
    block_rows = rows_per_block(layout[COLUMNS], min(layout[ROWS], (1 << 15) // layout[COLUMNS]))
    block, phases = new_block(layout[COLUMNS], block_rows), scratch(layout, block_rows)
    for first in range(0, layout[ROWS], block_rows):
        load_block(block, layout, first, 0)
        rows = min(block_rows, layout[ROWS] - first)
        for i in range(rows):
            phases[i] = 0
        for j in range(block.width):
            bits = as_integers(block.values + j * block.pitch)
            slope = 1 << _SLOPE_BITS | _random_bits(j, _SLOPE_BITS) | 1
            for i in range(rows):
                phases[i] += slope * bits[i]
        for i in range(rows):
            hashed = abs(phases[i] >> _SLOPE_BITS)
            plain += hashed
            weighted += (_random_bits(offset + first + i, 8) - MOST_WEIGHT) * hashed
    release(block.values)
    return plain, weighted
