"""Reading any real dtype, at any alignment and in either byte order, as float64.

Locations are integer addresses. `dtype` is NumPy's `dtype.str`, with "<V2" standing for bfloat16.
"""

import sys

from llvmlite import ir
from numba import types

from chanford.kernels.simd.primitive import DOUBLE, I32, I64, Builder, Value, primitive, shuffle, tile_of
from chanford.kernels.target import LANES

_FOREIGN_ORDER = ">" if sys.byteorder == "little" else "<"


def _read(builder: Builder, location: Value, dtype: str, count: int) -> Value:
    """`count` adjacent values as one LLVM vector of doubles."""
    kind, size = dtype[1], int(dtype[2:])

    def many(element: ir.Type) -> ir.Type:
        return ir.VectorType(element, count)

    octets = ir.VectorType(ir.IntType(8), count * size)
    raw = builder.load(builder.inttoptr(location, octets.as_pointer()), align=1)
    if dtype[0] == _FOREIGN_ORDER:
        raw = shuffle(builder, raw, raw, [k ^ (size - 1) for k in range(count * size)])
    bits, doubles = builder.bitcast(raw, many(ir.IntType(8 * size))), many(DOUBLE)
    if kind == "b":
        return builder.uitofp(builder.icmp_unsigned("!=", bits, bits.type(None)), doubles)
    if kind in "iu":
        return (builder.sitofp if kind == "i" else builder.uitofp)(bits, doubles)
    if size == 8:
        return builder.bitcast(bits, doubles)
    if size == 2:
        bits = builder.zext(bits, many(I32))
        bits = builder.shl(bits, bits.type([16] * count)) if kind == "V" else _widen_half(builder, bits)
    return builder.fpext(builder.bitcast(bits, many(ir.FloatType())), doubles)


def _widen_half(builder: Builder, bits: Value) -> Value:
    """float16 bits as float32 bits. LLVM's own conversion needs a helper that Numba may lack."""
    singles = ir.VectorType(ir.FloatType(), bits.type.count)

    def each(value: float, kind: ir.Type = bits.type) -> Value:
        return kind([value] * kind.count)

    size = builder.and_(bits, each(0x7FFF))
    moved = builder.shl(size, each(13))
    subnormal = builder.fmul(builder.sitofp(size, singles), each(2.0**-24, singles))
    is_special = builder.icmp_unsigned(">=", size, each(0x7C00))
    bias = builder.select(is_special, each((255 - 31) << 23), each((127 - 15) << 23))
    is_subnormal = builder.icmp_unsigned("<", size, each(0x0400))
    unsigned = builder.select(is_subnormal, builder.bitcast(subnormal, bits.type), builder.add(moved, bias))
    return builder.or_(unsigned, builder.shl(builder.and_(bits, each(0x8000)), each(16)))


@primitive(types.float64)
def read_value(builder: Builder, location: Value, dtype: str) -> Value:
    return builder.extract_element(_read(builder, location, dtype, 1), I32(0))


@primitive(lambda location, stride, dtype, count: tile_of(count))
def read_tile(builder: Builder, location: Value, stride: Value, dtype: str, count: int) -> Value:
    """`count` vectors that start `stride` bytes apart."""
    starts = [builder.add(location, builder.mul(stride, I64(k))) for k in range(count)]
    return [_read(builder, start, dtype, LANES) for start in starts]


@primitive(lambda location, dtype, columns: tile_of(columns))
def read_interleaved(builder: Builder, location: Value, dtype: str, columns: int) -> Value:
    """LANES adjacent rows of `columns` values, as one vector for each column."""
    rows = _read(builder, location, dtype, LANES * columns)
    return [shuffle(builder, rows, rows, list(range(j, LANES * columns, columns))) for j in range(columns)]
