"""Pointers, and the memory behind them."""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numpy.typing import NDArray

from chanford.kernels.simd.primitive import (
    DOUBLE,
    I32,
    I64,
    VECTOR,
    Builder,
    PointerType,
    Value,
    call,
    floats,
    integers,
    primitive,
    shuffle,
    vector,
)
from chanford.kernels.target import LANES, LINE

_BYTES = ir.IntType(8).as_pointer()


def _moved(pointer: Any, offset: Any) -> Any:
    return pointer if isinstance(pointer, PointerType) and isinstance(offset, types.Integer) else None


@primitive(_moved, operator.add, [(PointerType, types.Integer)])
@primitive(_moved, operator.iadd, [(PointerType, types.Integer)])
def _move(builder: Builder, pointer: Value, offset: Value) -> Value:
    return builder.gep(pointer, [offset])


@primitive(lambda array: PointerType(array.dtype))
def address(builder: Builder, array: Value) -> Value:
    """A pointer to an array's first element. The caller keeps the array alive."""
    return array


@primitive(types.int64)
def location(builder: Builder, pointer: Value) -> Value:
    """A pointer as an integer address."""
    return builder.ptrtoint(pointer, I64)


@primitive(integers)
def as_integers(builder: Builder, pointer: Value) -> Value:
    return builder.bitcast(pointer, I64.as_pointer())


@primitive(PointerType(types.int16))
def as_shorts(builder: Builder, pointer: Value) -> Value:
    return builder.bitcast(pointer, ir.IntType(16).as_pointer())


@primitive(PointerType(vector))
def as_vectors(builder: Builder, pointer: Value) -> Value:
    """A pointer whose elements are whole Vectors. It must be aligned, as `allocate` and `scratch` are."""
    return builder.bitcast(pointer, VECTOR.as_pointer())


@primitive(lambda like, count: like)
def scratch(builder: Builder, like: Value, count: Value) -> Value:
    """Room for a few elements of the pointer `like`'s type, on the stack until the function returns."""
    room = builder.alloca(like.type.pointee, size=count)
    room.align = LINE
    return room


@primitive(floats)
def allocate(builder: Builder, count: Value) -> Value:
    """`count` zeros that start at a cache line. Pass them to `release` afterwards."""
    raw = call(builder, "calloc", _BYTES, builder.add(count, I64(LINE // 8 + 1)), I64(8))
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, raw)):
        calls = cpu_target.target_context.call_conv
        calls.return_user_exc(builder, MemoryError, ("no memory is left for a kernel's work space",))
    start = builder.and_(builder.add(builder.ptrtoint(raw, I64), I64(LINE)), I64(-LINE))
    builder.store(raw, builder.inttoptr(builder.sub(start, I64(8)), _BYTES.as_pointer()))
    return builder.inttoptr(start, DOUBLE.as_pointer())


@primitive(types.void)
def release(builder: Builder, pointer: Value) -> None:
    raw = builder.load(builder.gep(builder.bitcast(pointer, _BYTES.as_pointer()), [I64(-1)]))
    call(builder, "free", ir.VoidType(), raw)


@primitive(types.void)
def prefetch(builder: Builder, target: Value) -> None:
    """Start to fetch the line at an integer address into the second-level cache. It cannot fault."""
    call(builder, "llvm.prefetch.p0", ir.VoidType(), builder.inttoptr(target, _BYTES), I32(0), I32(2), I32(1))


@primitive(types.void)
def store_progression(builder: Builder, pointer: Value, start: Value, step: int) -> None:
    """pointer[k] = start + k * step for LANES integers."""
    kind = ir.VectorType(I64, LANES)
    first = builder.insert_element(kind(None), start, I32(0))
    values = builder.add(shuffle(builder, first, first, [0] * LANES), kind([k * step for k in range(LANES)]))
    builder.store(values, builder.bitcast(pointer, kind.as_pointer()), align=8)


@primitive(types.void)
def call_at(builder: Builder, target: Value, arguments: Value) -> None:
    """Call the `callback` at an integer address."""
    signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(builder.inttoptr(target, signature.as_pointer()), arguments)


def aligned_zeros(*shape: int, dtype: Any = np.float64) -> NDArray[Any]:
    """Zeros that start at a cache line."""
    size, step = math.prod(shape), np.dtype(dtype).itemsize
    raw = np.zeros(size + LINE // step, dtype)
    return raw[-raw.ctypes.data % LINE // step :][:size].reshape(shape)
