"""Finding the rows that share a key, in linear time."""

from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from chanford.kernels.jit import Integers, entry, inline
from chanford.kernels.simd.memory import address
from chanford.kernels.simd.primitive import Pointer

Words = Annotated[NDArray[np.int64], types.int64[:, ::1]]  # the bytes of one key in each row

_GOLDEN = 0x9E3779B97F4A7C15 - (1 << 64)  # 2^64 / phi: the top bits of its multiples spread evenly (Knuth)


@inline
def _hash(key: Pointer, length: int, bits: int) -> int:
    mixed = 0
    for k in range(length):
        mixed = (mixed ^ (mixed >> 32) ^ key[k]) * _GOLDEN
    return (mixed >> (64 - bits)) & ((1 << bits) - 1)


@inline
def _differ(a: Pointer, b: Pointer, length: int) -> bool:
    changed = 0
    for k in range(length):
        changed |= a[k] ^ b[k]
    return changed != 0


@entry
def number_distinct(keys: Words, bits: int, table: Integers, distinct: Words, codes: Integers) -> int:
    """List the keys as they first appear, so that keys[i] = distinct[codes[i]].

    `table` is 2^bits zeros, more than `distinct` has rows. Returns how many of those are used, or -1 if
    they are too few.
    """
    (rows, length), count = keys.shape, 0
    for i in range(rows):
        key = address(keys) + i * length
        place = _hash(key, length, bits)
        while table[place] and _differ(key, address(distinct) + (table[place] - 1) * length, length):
            place = (place + 1) & (len(table) - 1)
        if not table[place]:
            if count == len(distinct):
                return -1
            for k in range(length):
                distinct[count, k] = key[k]
            table[place] = count = count + 1
        codes[i] = table[place] - 1
    return count


@entry
def sort_slots(slots: Integers, bounds: Integers, order: Integers) -> int:
    """A counting sort, given a zero in `bounds` for each slot and one more. Returns how many slots occur.

    The rows of the k-th of those are then order[bounds[k] : bounds[k + 1]].
    """
    rows, ends, start = address(slots), address(bounds) + 1, 0
    for i in range(len(slots)):
        ends[rows[i]] += 1
    for k in range(len(bounds) - 1):
        ends[k], start = start, start + ends[k]
    for i in range(len(slots)):
        address(order)[ends[rows[i]]] = i
        ends[rows[i]] += 1
    runs = 0
    for k in range(len(bounds) - 1):
        if ends[k] > bounds[runs]:
            ends[runs], runs = ends[k], runs + 1
    return runs
