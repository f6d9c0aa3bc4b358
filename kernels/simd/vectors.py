"""Arithmetic on vectors. Most of it also takes floats, so one kernel can serve both."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from chanford.kernels.simd.primitive import (
    DOUBLE,
    I32,
    VECTOR,
    Builder,
    Value,
    VectorType,
    call,
    mask,
    primitive,
    shuffle,
    vector,
)
from chanford.kernels.target import LANES


def _widest(*kinds: Any) -> Any:
    return vector if vector in kinds or mask in kinds else types.float64


def _alike(builder: Builder, *values: Value) -> list[Value]:
    """The values, all as vectors if any is one."""
    if not any(isinstance(value.type, ir.VectorType) for value in values):
        return list(values)
    return [splat(builder, value) if value.type == DOUBLE else value for value in values]


def _intrinsic(builder: Builder, name: str, *values: Value) -> Value:
    operands = _alike(builder, *values)
    kind = operands[0].type
    return call(builder, f"llvm.{name}.{'f64' if kind == DOUBLE else f'v{LANES}f64'}", kind, *operands)


@primitive(vector)
def splat(builder: Builder, value: Value) -> Value:
    """A float in every lane."""
    first = builder.insert_element(ir.Constant(VECTOR, None), value, I32(0))
    return shuffle(builder, first, first, [0] * LANES)


@primitive(vector)
def load(builder: Builder, pointer: Value) -> Value:
    return builder.load(builder.bitcast(pointer, VECTOR.as_pointer()), align=8)


@primitive(types.void)
def store(builder: Builder, pointer: Value, value: Value) -> None:
    builder.store(value, builder.bitcast(pointer, VECTOR.as_pointer()), align=8)


@primitive(_widest)
def multiply_add(builder: Builder, a: Value, b: Value, c: Value) -> Value:
    """a * b + c, fused where the processor can."""
    return _intrinsic(builder, "fmuladd", a, b, c)


@primitive(_widest)
def fused_multiply_add(builder: Builder, a: Value, b: Value, c: Value) -> Value:
    """a * b + c with one rounding on every processor."""
    return _intrinsic(builder, "fma", a, b, c)


@primitive(_widest)
def sqrt(builder: Builder, value: Value) -> Value:
    return _intrinsic(builder, "sqrt", value)


@primitive(_widest)
def magnitude(builder: Builder, value: Value) -> Value:
    return _intrinsic(builder, "fabs", value)


@primitive(_widest)
def where(builder: Builder, condition: Value, a: Value, b: Value) -> Value:
    return builder.select(*_alike(builder, condition, a, b))


@primitive(types.boolean)
def all_true(builder: Builder, condition: Value) -> Value:
    """Whether a condition holds in every lane."""
    bits = builder.bitcast(condition, ir.IntType(getattr(condition.type, "count", 1)))
    return builder.icmp_signed("==", bits, bits.type(-1))


@primitive(types.float64)
def total(builder: Builder, value: Value) -> Value:
    """The pairwise sum of the lanes."""
    for step in (4, 2, 1)[4 - LANES.bit_length() :]:
        value = builder.fadd(value, shuffle(builder, value, value, [k ^ step for k in range(LANES)]))
    return builder.extract_element(value, I32(0))


@primitive(types.float64)
def lane(builder: Builder, value: Value, index: Value) -> Value:
    return builder.extract_element(value, index)


def _define(operators: list[Any], operand: Any, result: Any, emit: Callable[..., Value]) -> None:
    def fits(a: Any, b: Any) -> Any:
        return result if operand in (a, b) and {a, b} <= {operand, types.float64} else None

    def apply(builder: Builder, a: Value, b: Value) -> Value:
        return emit(builder, *_alike(builder, a, b))

    for each in operators:
        primitive(fits, each, [(VectorType, types.Any), (types.Float, VectorType)])(apply)


_define([operator.add, operator.iadd], vector, vector, ir.IRBuilder.fadd)
_define([operator.sub, operator.isub], vector, vector, ir.IRBuilder.fsub)
_define([operator.mul, operator.imul], vector, vector, ir.IRBuilder.fmul)
_define([operator.truediv, operator.itruediv], vector, vector, ir.IRBuilder.fdiv)
_define([operator.and_, operator.iand], mask, mask, ir.IRBuilder.and_)
_define([operator.or_, operator.ior], mask, mask, ir.IRBuilder.or_)
_define([operator.eq], vector, mask, lambda builder, a, b: builder.fcmp_ordered("==", a, b))
_define([operator.ne], vector, mask, lambda builder, a, b: builder.fcmp_unordered("!=", a, b))
_define([operator.lt], vector, mask, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define([operator.gt], vector, mask, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
