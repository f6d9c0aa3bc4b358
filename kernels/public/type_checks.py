"""How a kernel is offered to users. Kernels trust their pointers, so each array's type is checked first."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, cast, get_args

import numpy as np
from numba import typeof, types
from numba.core.errors import NumbaError, TypingError
from numba.extending import overload
from numpy.typing import NDArray

from chanford.kernels.blocks.long_numbers import resolution_of_dtype, split, split_integers
from chanford.kernels.jit import OPTIONS, entry

# Beside `Floats` and `Matrix`, which are written to:
Frozen = Annotated[NDArray[np.float64], types.Array(types.float64, 1, "C", readonly=True)]
# Any real dtype and stride. From Python, each value comes as a complex number that holds its pair.
Row = Annotated[NDArray[Any], types.Array(types.complex128, 1, "A", readonly=True)]
Real = Annotated[float, types.complex128]

_REAL = (types.Float, types.Integer, types.Boolean)


def exposed[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` into its caller when that is Numba code, and as a cached `entry` for Python."""
    kernel, signature, hints = entry(function), inspect.signature(function), function.__annotations__

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        return kernel(*(_from_python(name, hints[name], value) for name, value in bound.arguments.items()))

    @overload(call, jit_options=OPTIONS, strict=False)
    def _(*kinds: Any, **named_kinds: Any) -> Any:
        for name, kind in signature.bind(*kinds, **named_kinds).arguments.items():
            if complaint := _misfit(name, hints[name], kind):
                raise TypingError(complaint)
        return function

    return cast(Function, call)


def _from_python(name: str, hint: Any, value: Any) -> Any:
    if not get_args(hint):
        return value
    if (
        hint in (Row, Real)
        and (row := np.ma.asarray(value)).dtype.kind in "fiub"
        and row.ndim == (hint is Row)
    ):
        pairs = np.empty(row.shape, complex)
        pairs.real, pairs.imag = split(row.data)
        return np.where(row.mask, np.nan, pairs)[()]
    try:
        kind = typeof(value)
    except (NumbaError, ValueError):
        kind = None
    if complaint := _misfit(name, hint, kind):
        raise TypeError(complaint)
    return value


def _misfit(name: str, hint: Any, kind: Any) -> str | None:
    """Why an argument of this Numba type cannot serve, if it cannot."""
    if not get_args(hint):
        return None
    if hint is Real:
        return None if isinstance(kind, _REAL) else f"{name} must be a real number"
    wanted = get_args(hint)[1]
    fits = isinstance(kind, types.Array) and kind.ndim == wanted.ndim
    if hint is Row:
        return (
            None if fits and isinstance(kind.dtype, _REAL) else f"{name} must be a 1-D array of real numbers"
        )
    if fits and kind.dtype == wanted.dtype and kind.layout == "C" and kind.mutable >= wanted.mutable:
        return None
    return f"{name} must be a {'writable, ' * wanted.mutable}C-contiguous, {wanted.ndim}-D array of float64"


def pair_of(value: Any) -> tuple[float, float]:
    """A `Real`, or a value of a `Row`, rounded to float64, and the remainder. It is for kernels only."""
    raise NotImplementedError


@overload(pair_of, jit_options=OPTIONS)
def _pair_of(value):  # type: ignore[no-untyped-def]
    if isinstance(value, types.Complex):
        return lambda value: (value.real, value.imag)
    if isinstance(value, types.Integer) and value.bitwidth == 64:
        return lambda value: split_integers(value)
    return lambda value: (np.float64(value), 0.0)


def epsilon_of(row: Any) -> float:
    """The resolution of a row's dtype."""
    return resolution_of_dtype(np.asarray(row).dtype)


@overload(epsilon_of, jit_options=OPTIONS)
def _epsilon_of(row):  # type: ignore[no-untyped-def]
    epsilon = epsilon_of(np.zeros(0, str(row.dtype) if isinstance(row, types.Array) else float))
    return lambda row: epsilon
