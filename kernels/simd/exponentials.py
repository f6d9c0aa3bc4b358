"""exp and log of vectors, to about an ulp. LLVM would call the C library for each lane."""

import math

from llvmlite import ir

from chanford.kernels.jit import inline
from chanford.kernels.simd.primitive import I64, VECTOR, Builder, Value, Vector, primitive, vector
from chanford.kernels.simd.vectors import multiply_add, splat, where
from chanford.kernels.target import LANES

_BITS = ir.VectorType(I64, LANES)
_WHOLE = 1.5 * 2.0**52  # adding it rounds to an integer, which the low bits then hold
_LOG_2, _LOG_2_REST = (
    0.6931471803691238,
    1.9082149292705877e-10,
)  # the first has 32 bits, so multiples are exact
_EXP_TERMS = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_LOG_TERMS = tuple(2 / k for k in range(21, 0, -2))


@primitive(vector)
def _power_of_two(builder: Builder, rounded: Value) -> Value:
    """2^k, from k + _WHOLE."""
    biased = builder.add(builder.bitcast(rounded, _BITS), _BITS([1023] * LANES))
    return builder.bitcast(builder.shl(biased, _BITS([52] * LANES)), VECTOR)


@primitive(vector)
def _biased_exponent(builder: Builder, value: Value) -> Value:
    """2^52 plus the exponent's field of a positive value."""
    field = builder.lshr(builder.bitcast(value, _BITS), _BITS([52] * LANES))
    return builder.bitcast(builder.or_(field, _BITS([0x433 << 52] * LANES)), VECTOR)


@inline
def exp(x: Vector) -> Vector:
    """With x taken as -700 or 700 beyond those."""
    x = where(x < -700.0, -700.0, where(x > 700.0, 700.0, x))
    rounded = multiply_add(x, 1 / math.log(2.0), _WHOLE)
    whole = rounded - _WHOLE
    rest, total = multiply_add(whole, -_LOG_2_REST, multiply_add(whole, -_LOG_2, x)), splat(0.0)
    for term in _EXP_TERMS:
        total = multiply_add(total, rest, term)
    return total * _power_of_two(rounded)


@inline
def log(x: Vector) -> Vector:
    """For x from 1e-300 to 1e300. With x = 2^k m, log m = 2 artanh((m - 1) / (m + 1))."""
    whole = _biased_exponent(x * math.sqrt(2.0)) - (2.0**52 + 1023.0)
    near = x * _power_of_two(_WHOLE - whole)
    ratio, total = (near - 1.0) / (near + 1.0), splat(0.0)
    for term in _LOG_TERMS:
        total = multiply_add(total, ratio * ratio, term)
    return multiply_add(whole, _LOG_2, multiply_add(whole, _LOG_2_REST, total * ratio))
