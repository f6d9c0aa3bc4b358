"""How kernels are compiled and cached.

An `entry` is called from Python: it has one signature, read from its annotations, and is cached on
disk. An `inner` function is called only from other kernels, and is cached as part of them.
"""

import functools
import os
from collections.abc import Callable
from types import FunctionType
from typing import Annotated, Any, NamedTuple, cast, get_args, get_origin

import numpy as np
from numba import config, njit, types
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable
from numpy.typing import NDArray

from chanford.kernels.cache import KernelCache, build_name

Floats = Annotated[NDArray[np.float64], types.float64[::1]]
Matrix = Annotated[NDArray[np.float64], types.float64[:, ::1]]
Values = Annotated[NDArray[np.float64], types.Array(types.float64, 2, "A", readonly=True, aligned=False)]
Integers = Annotated[NDArray[np.int64], types.int64[::1]]
Indices = Annotated[NDArray[np.int32], types.int32[::1]]
GivenIndices = Annotated[NDArray[np.int32], types.Array(types.int32, 1, "C", readonly=True)]
GivenFloats = Annotated[NDArray[np.float64], types.Array(types.float64, 1, "C", readonly=True)]

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, None: types.void}

# fastmath must be spelled out: a function without it takes its caller's, which erases TwoSum.
# Without the runtime (_nrt) kernels neither count references nor create arrays.
OPTIONS = {"fastmath": False, "error_model": "numpy", "_nrt": False}


class Entry(NamedTuple):
    name: str
    compiled: Callable[[], Callable[..., Any]]
    is_cached: Callable[[], bool]


ENTRIES: list[Entry] = []  # those defined so far

if hasattr(os, "register_at_fork"):  # a child must not inherit the lock of a thread that is compiling
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` for calls from other kernels."""
    # Like fastmath, forceinline would otherwise be that of the first caller.
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": False, **OPTIONS}
    return njit(**options)(_distinct(function))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `inner`, for the body of a hot loop: it is always inlined."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True, **OPTIONS}
    return njit(**options)(_distinct(function))


def shared[Function: Callable[..., Any]](function: Function) -> Function:
    """Leave `function` as it is for Python, and let kernels inline it too."""
    return register_jitable(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **OPTIONS)(
        function
    )


def entry[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function`, or load it from the cache, when Python first calls it. It frees the GIL."""

    @functools.cache
    def compiled() -> Callable[..., Any]:
        build = _build_of(function)
        kernel = njit(nogil=True, no_cfunc_wrapper=True, **OPTIONS)(build)
        kernel._cache = KernelCache(build.__qualname__)
        kernel.compile(_signature(function))
        kernel.disable_compile()
        return kernel

    name = f"{function.__module__}.{function.__name__}"
    ENTRIES.append(Entry(name, compiled, lambda: KernelCache(_build_of(function).__qualname__).exists()))
    return cast(Function, functools.wraps(function)(lambda *arguments: compiled()(*arguments)))


def callback(function: Callable[..., None], variant: str) -> CFunc:
    """Compile one variant of `function`, for kernels to call by its `.address`."""
    signature, build = _signature(function), _build_of(function, variant)
    kernel = CFunc(build, (signature.args, signature.return_type), {}, OPTIONS)
    kernel._cache = KernelCache(build.__qualname__)
    kernel.compile()
    return kernel


def _signature(function: Callable[..., Any]) -> Any:
    *arguments, result = map(_type_of, function.__annotations__.values())
    return result(*arguments)


def _type_of(hint: Any) -> Any:
    if get_origin(hint) is tuple:
        return types.Tuple([_type_of(each) for each in get_args(hint)])
    return _SCALARS.get(hint) or get_args(hint)[1]


def _distinct[Function: Callable[..., Any]](function: Function) -> Function:
    """Give a closure a name that no other closure of the same code has.

    Numba tells them apart only by a counter that starts again in each process. So kernels cached by
    two processes could hold different code under one symbol, and the linker would keep the first.
    """
    if function.__closure__:
        function.__qualname__ += f"_{os.urandom(8).hex()}"
    return function


def _build_of(function: Any, variant: str = "") -> FunctionType:
    """A copy of `function` to compile, with a name that no other kernel, variant or build has."""
    if config.DISABLE_JIT:
        raise RuntimeError("chanford's kernels run only when compiled: unset NUMBA_DISABLE_JIT")
    copy = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    module = function.__module__.removeprefix("chanford.kernels.").replace(".", "_")
    copy.__qualname__ = f"{module}_{function.__name__}_{variant}_{build_name()}"
    return copy
