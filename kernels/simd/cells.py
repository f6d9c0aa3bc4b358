"""Outer products of 32-bit cells. A cell is one float32, or the int16 of two rows."""

from llvmlite import ir
from numba import types
from numba.core import cgutils

from chanford.kernels.simd.primitive import I32, I64, Builder, Value, call, primitive, shuffle
from chanford.kernels.target import LANES

_CELLS = 2 * LANES  # in a vector
TALL, BROAD = 6, 2 * _CELLS  # the columns on each side of a tile: 12 vectors of sums
PANEL = 3 * BROAD  # columns that lie side by side in memory. Both sides of a tile divide it.
STRIP = 8 * _CELLS  # sums of one row that stay in registers


def _multiply_add(builder: Builder, a: Value, b: Value, sums: Value) -> Value:
    if a.type.element != I32:
        return call(builder, f"llvm.fmuladd.v{_CELLS}f32", a.type, a, b, sums)
    # LLVM knows this pattern as one instruction, such as pmaddwd.
    halves, widened = ir.VectorType(ir.IntType(16), 2 * _CELLS), ir.VectorType(I32, 2 * _CELLS)
    products = builder.mul(*(builder.sext(builder.bitcast(each, halves), widened) for each in (a, b)))
    first, second = (shuffle(builder, products, products, list(range(k, 2 * _CELLS, 2))) for k in (0, 1))
    return builder.add(sums, builder.add(first, second))


@primitive(types.void)
def add_cell_tile(builder: Builder, sums: Value, left: Value, right: Value, depth: Value) -> None:
    """sums[i, j] += left[k, i] * right[k, j], over k < depth. All three have rows of PANEL cells."""
    kind = ir.VectorType(sums.type.pointee, _CELLS)

    def vector_at(pointer: Value, offset: int) -> Value:
        return builder.bitcast(builder.gep(pointer, [I64(offset)]), kind.as_pointer())

    tile = {(i, j): cgutils.alloca_once_value(builder, kind(None)) for i in range(TALL) for j in (0, _CELLS)}
    with cgutils.for_range(builder, depth) as loop:
        down, across = (builder.gep(each, [builder.mul(loop.index, I64(PANEL))]) for each in (left, right))
        rights = {j: builder.load(vector_at(across, j), align=4) for j in (0, _CELLS)}
        for i in range(TALL):
            cell = builder.insert_element(kind(None), builder.load(builder.gep(down, [I64(i)])), I32(0))
            lefts = shuffle(builder, cell, cell, [0] * _CELLS)
            for j, vector in rights.items():
                builder.store(_multiply_add(builder, lefts, vector, builder.load(tile[i, j])), tile[i, j])
    add = builder.add if kind.element == I32 else builder.fadd
    for (i, j), total in tile.items():
        place = vector_at(sums, i * PANEL + j)
        builder.store(add(builder.load(place, align=4), builder.load(total)), place, align=4)


@primitive(types.void)
def sum_listed_rows(builder: Builder, sums: Value, shorts: Value, rows: Value, count: Value) -> None:
    """sums = the sum of these rows of `shorts`, which have STRIP int16 each, as int32."""
    narrow, wide = ir.VectorType(ir.IntType(16), STRIP), ir.VectorType(I32, STRIP)
    total, table = (
        cgutils.alloca_once_value(builder, wide(None)),
        builder.bitcast(shorts, narrow.as_pointer()),
    )
    with cgutils.for_range(builder, count) as loop:
        row = builder.load(builder.gep(table, [builder.load(builder.gep(rows, [loop.index]))]), align=2)
        builder.store(builder.add(builder.load(total), builder.sext(row, wide)), total)
    builder.store(builder.load(total), builder.bitcast(sums, wide.as_pointer()), align=4)
