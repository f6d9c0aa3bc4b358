"""How a kernel is offered to users. Kernels trust their pointers, so each array's type is checked first."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast, get_args

import numpy as np
from numba import typeof, types
from numba.core.errors import NumbaError, TypingError
from numba.extending import overload
from numpy.typing import NDArray

from chanford.kernels.jit import OPTIONS, entry

# Beside `Floats` and `Matrix`, which are written to:
Frozen = Annotated[NDArray[np.float64], types.Array(types.float64, 1, "C", readonly=True)]
Row = Annotated[NDArray[Any], types.Array(types.float64, 1, "A", readonly=True)]  # any real dtype and stride

_Function = TypeVar("_Function", bound=Callable[..., Any])
_REAL = (types.Float, types.Integer, types.Boolean)


def exposed(function: _Function) -> _Function:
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

    return cast(_Function, call)


def _from_python(name: str, hint: Any, value: Any) -> Any:
    if not get_args(hint):
        return value
    if hint is Row and (row := np.ma.asarray(value)).dtype.kind in "fiub":
        value = np.asarray(np.ma.filled(row.astype(np.float64), np.nan))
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
    wanted = get_args(hint)[1]
    fits = isinstance(kind, types.Array) and kind.ndim == wanted.ndim
    if hint is Row:
        return (
            None if fits and isinstance(kind.dtype, _REAL) else f"{name} must be a 1-D array of real numbers"
        )
    if fits and kind.dtype == wanted.dtype and kind.layout == "C" and kind.mutable >= wanted.mutable:
        return None
    return f"{name} must be a {'writable, ' * wanted.mutable}C-contiguous, {wanted.ndim}-D array of float64"


def epsilon_of(row: Any) -> float:
    """The relative precision of a row's dtype, once it is float64."""
    dtype = np.asarray(row).dtype
    return max(float(np.finfo(dtype if dtype.kind == "f" else np.float64).eps), 2.0**-52)


@overload(epsilon_of, jit_options=OPTIONS)
def _epsilon_of(row):  # type: ignore[no-untyped-def]
    epsilon = epsilon_of(np.zeros(0, str(row.dtype) if isinstance(row, types.Array) else float))
    return lambda row: epsilon
