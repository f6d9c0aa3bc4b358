"""Operations on tiles: tuples of vectors, unrolled so that they stay in registers."""

import itertools

from llvmlite import ir
from numba import types

from chanford.kernels.simd.primitive import I64, VECTOR, Builder, Value, primitive, shuffle, tile_of
from chanford.kernels.simd.vectors import load, multiply_add, splat, store
from chanford.kernels.target import LANES


def _strided(builder: Builder, pointer: Value, stride: Value, count: int) -> list[Value]:
    return [builder.gep(pointer, [builder.mul(stride, I64(k))]) for k in range(count)]


def _butterfly(builder: Builder, a: Value, b: Value, step: int) -> tuple[Value, Value]:
    """Swap a's odd groups of `step` lanes with b's even groups."""
    low = [LANES + k - step if k & step else k for k in range(LANES)]
    high = [LANES + k if k & step else k + step for k in range(LANES)]
    return shuffle(builder, a, b, low), shuffle(builder, a, b, high)


@primitive(tile_of)
def zero_tile(builder: Builder, count: int) -> Value:
    return [ir.Constant(VECTOR, None)] * count


@primitive(lambda pointer, stride, count: tile_of(count))
def load_tile(builder: Builder, pointer: Value, stride: Value, count: int) -> Value:
    """`count` vectors that start `stride` elements apart."""
    return [load(builder, start) for start in _strided(builder, pointer, stride, count)]


@primitive(lambda pointer, stride, count: tile_of(count))
def splat_tile(builder: Builder, pointer: Value, stride: Value, count: int) -> Value:
    """`count` floats, `stride` elements apart, each in every lane of a vector."""
    return [splat(builder, builder.load(start)) for start in _strided(builder, pointer, stride, count)]


@primitive(types.void)
def store_tile(builder: Builder, pointer: Value, stride: Value, tile: Value) -> None:
    for start, value in zip(_strided(builder, pointer, stride, len(tile)), tile, strict=True):
        store(builder, start, value)


@primitive(lambda tile, left, right: tile)
def add_outer(builder: Builder, tile: Value, left: Value, right: Value) -> Value:
    """tile[i * len(right) + j] + left[i] * right[j]."""
    sums = list(tile)
    for j, b in enumerate(right):  # in this order only one of `right` needs a register
        for i, a in enumerate(left):
            sums[i * len(right) + j] = multiply_add(builder, a, b, sums[i * len(right) + j])
    return sums


@primitive(lambda tile, values: tile)
def add_square(builder: Builder, tile: Value, values: Value) -> Value:
    """`add_outer` of `values` with themselves, on and above the diagonal only."""
    sums, count = list(tile), len(values)
    for i, j in itertools.combinations_with_replacement(range(count), 2):
        sums[i * count + j] = multiply_add(builder, values[i], values[j], sums[i * count + j])
    return sums


@primitive(lambda tile, left, right: tile)
def add_each(builder: Builder, tile: Value, left: Value, right: Value) -> Value:
    """tile[k % len(tile)] + left[k] * right[k], over every k."""
    sums = list(tile)
    for k, (a, b) in enumerate(zip(left, right, strict=True)):
        sums[k % len(sums)] = multiply_add(builder, a, b, sums[k % len(sums)])
    return sums


@primitive(lambda tile, left, matrix: tile)
def add_product(builder: Builder, tile: Value, left: Value, matrix: Value) -> Value:
    """tile[j] + left[i] * matrix[i * len(tile) + j], over every i."""
    return add_each(builder, tile, [value for value in left for _ in tile], matrix)


@primitive(lambda tile, value: tile)
def subtract(builder: Builder, tile: Value, value: Value) -> Value:
    """tile[k] - value, for a float or a vector."""
    value = value if value.type == VECTOR else splat(builder, value)
    return [builder.fsub(each, value) for each in tile]


@primitive(lambda tile, factors: tile)
def multiply(builder: Builder, tile: Value, factors: Value) -> Value:
    """tile[k] * factors[k]."""
    return [builder.fmul(a, b) for a, b in zip(tile, factors, strict=True)]


@primitive(lambda tile: tile.dtype)
def sum_tile(builder: Builder, tile: Value) -> Value:
    """The pairwise sum of the vectors, whose number is a power of two."""
    while len(tile) > 1:
        tile = [builder.fadd(a, b) for a, b in zip(tile[::2], tile[1::2], strict=True)]
    return tile[0]


@primitive(lambda tile: tile)
def transpose(builder: Builder, tile: Value) -> Value:
    """The transpose of LANES vectors."""
    rows = list(tile)
    for step in (1, 2, 4)[: LANES.bit_length() - 1]:
        for k in range(LANES):
            if not k & step:
                rows[k], rows[k + step] = _butterfly(builder, rows[k], rows[k + step], step)
    return rows


@primitive(types.void)
def add_totals(builder: Builder, pointer: Value, tile: Value) -> None:
    """pointer[k] += the sum of tile[k]'s lanes. The tile's length is a multiple of LANES."""
    for first in range(0, len(tile), LANES):
        group, step = tile[first : first + LANES], 1
        while len(group) > 1:
            pairs = zip(group[::2], group[1::2], strict=True)
            group, step = [builder.fadd(*_butterfly(builder, a, b, step)) for a, b in pairs], 2 * step
        target = builder.gep(pointer, [I64(first)])
        store(builder, target, builder.fadd(load(builder, target), group[0]))
