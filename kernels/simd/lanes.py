"""Moving between LANES separate arrays and one array of Vectors.

A pointer to floats counts as having one lane, so that one kernel can serve both.
"""

from numba import types

from chanford.kernels.jit import inline, inner
from chanford.kernels.simd.memory import scratch
from chanford.kernels.simd.primitive import (
    DOUBLE,
    I32,
    I64,
    Builder,
    Pointer,
    Value,
    VectorType,
    floats,
    primitive,
    vector,
)
from chanford.kernels.simd.tiles import load_tile, store_tile, transpose
from chanford.kernels.simd.vectors import load, splat, store
from chanford.kernels.target import LANES


@primitive(lambda *kinds: types.int64 if kinds == (vector,) else None, int, [(VectorType,)])
def _to_int(builder: Builder, value: Value) -> Value:
    """`int` of a Vector whose lanes agree, such as a state's width."""
    return builder.fptosi(builder.extract_element(value, I32(0)), I64)


@primitive(types.int64)
def lanes_of(builder: Builder, pointer: Value) -> Value:
    return I64(1 if pointer.type.pointee == DOUBLE else LANES)


@primitive(lambda like, value: like.dtype)
def in_lanes(builder: Builder, like: Value, value: Value) -> Value:
    """A float as an element for the pointer `like`."""
    return value if like.type.pointee == DOUBLE else splat(builder, value)


@primitive(floats)
def flattened(builder: Builder, pointer: Value) -> Value:
    """A pointer to the same memory as floats."""
    return builder.bitcast(pointer, DOUBLE.as_pointer())


@inner
def gather_lanes(target: Pointer, source: Pointer, starts: Pointer, count: int) -> None:
    """Lane m of target[k] = source[starts[m] + k], for k below `count`."""
    flat, lanes, square = flattened(target), lanes_of(target), scratch(source, LANES * LANES)
    whole = count - count % LANES if lanes == LANES else 0
    for k in range(0, whole, LANES):
        for m in range(LANES):
            store(square + m * LANES, load(source + (starts[m] + k)))
        store_tile(flat + k * LANES, LANES, transpose(load_tile(square, LANES, LANES)))
    for k in range(whole, count):
        for m in range(lanes):
            flat[k * lanes + m] = source[starts[m] + k]


@inline
def spread_lanes(source: Pointer, target: Pointer, starts: Pointer, count: int) -> None:
    """The reverse of `gather_lanes`. A lane whose start is negative is dropped."""
    flat, lanes, square = flattened(source), lanes_of(source), scratch(target, LANES * LANES)
    whole = count - count % LANES if lanes == LANES else 0
    for k in range(0, whole, LANES):
        store_tile(square, LANES, transpose(load_tile(flat + k * LANES, LANES, LANES)))
        for m in range(LANES):
            if starts[m] >= 0:
                store(target + (starts[m] + k), load(square + m * LANES))
    for k in range(whole, count):
        for m in range(lanes):
            if starts[m] >= 0:
                target[starts[m] + k] = flat[k * lanes + m]
