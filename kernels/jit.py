"""How kernels are compiled and cached.

An `entry` is called from Python: it has one signature, read from its annotations, and is cached on
disk. An `inner` function is called only from other kernels, and is cached as part of them.
"""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Annotated, Any, TypeVar, cast, get_args

import numpy as np
from numba import njit, types
from numba.core.ccallback import CFunc
from numba.extending import register_jitable
from numpy.typing import NDArray

from chanford.kernels.simd.target import CPU

Floats = Annotated[NDArray[np.float64], types.float64[::1]]
Matrix = Annotated[NDArray[np.float64], types.float64[:, ::1]]
Values = Annotated[NDArray[np.float64], types.Array(types.float64, 2, "A", readonly=True, aligned=False)]
Integers = Annotated[NDArray[np.int64], types.int64[::1]]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, None: types.void}

# fastmath must be spelled out: a function without it takes its caller's, which erases TwoSum.
# Without the runtime (_nrt) kernels neither count references nor create arrays.
OPTIONS = {"fastmath": False, "error_model": "numpy", "_nrt": False}

ENTRIES: list[Callable[[], object]] = []  # for each entry defined so far, what compiles it


def inner(function: _Function) -> _Function:
    """Compile `function` for calls from other kernels."""
    # Like fastmath, forceinline would otherwise be that of the first caller.
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": False, **OPTIONS}
    return njit(**options)(_distinct(function))


def inline(function: _Function) -> _Function:
    """Like `inner`, for the body of a hot loop: it is always inlined."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True, **OPTIONS}
    return njit(**options)(_distinct(function))


def shared(function: _Function) -> _Function:
    """Leave `function` as it is for Python, and let kernels inline it too."""
    return register_jitable(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **OPTIONS)(
        function
    )


def entry(function: _Function) -> _Function:
    """Compile `function`, or load it from the cache, when Python first calls it. It frees the GIL."""

    @functools.cache
    def compiled() -> Callable[..., Any]:
        kernel = njit(nogil=True, no_cfunc_wrapper=True, **OPTIONS)(_renamed(function))
        _cache_if_possible(kernel)
        kernel.compile(_signature(function))
        kernel.disable_compile()
        return kernel

    ENTRIES.append(compiled)
    return cast(_Function, functools.wraps(function)(lambda *arguments: compiled()(*arguments)))


def callback(function: Callable[..., None], variant: str) -> CFunc:
    """Compile one variant of `function`, for kernels to call by its `.address`."""
    signature = _signature(function)
    kernel = CFunc(_renamed(function, variant), (signature.args, signature.return_type), {}, OPTIONS)
    _cache_if_possible(kernel)
    kernel.compile()
    return kernel


def _signature(function: Callable[..., Any]) -> Any:
    *arguments, result = (
        _SCALARS.get(hint) or get_args(hint)[1] for hint in function.__annotations__.values()
    )
    return result(*arguments)


def _cache_if_possible(kernel: Any) -> None:
    with contextlib.suppress(RuntimeError):  # no folder is writable
        kernel.enable_caching()


def _distinct(function: _Function) -> _Function:
    """Give a closure a name that no other closure of the same code has.

    Numba tells them apart only by a counter that starts again in each process. So kernels cached by
    two processes could hold different code under one symbol, and the linker would keep the first.
    """
    if function.__closure__:
        function.__qualname__ += f"_{os.urandom(8).hex()}"
    return function


def _renamed(function: Any, variant: str = "") -> FunctionType:
    """A copy of `function` whose name, and so its cache file, is that of one build only.

    Numba's cache overlooks edits to other files, and two processes that store different builds
    under one name can corrupt it.
    """
    copy = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    copy.__qualname__ = f"{function.__name__}_{variant}_{_fingerprint()}"
    return copy


@functools.cache
def _fingerprint() -> str:
    digest = hashlib.sha256(CPU.encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
