"""Compiling ahead of time."""

import functools
import importlib
import pkgutil
from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from chanford import kernels
from chanford.kernels.blocks.layout import describe
from chanford.kernels.jit import ENTRIES, Entry
from chanford.kernels.target import LANES
from chanford.sources.system.threads import check_threads, thread_count

_LEAST_SHARE = 4  # kernels, to be worth starting a process


def warmup(dtypes: Iterable[DTypeLike] = ("float64", "float32"), *, threads: int | None = None) -> None:
    """Compile every kernel, and the loaders for data of these `dtypes`, into the cache on disk.

    Without it each is compiled when first used. Call it once after installing, on the kind of processor
    that will do the work. `NUMBA_CACHE_DIR` says where the cache is. `threads` limits the processes that
    share the work.

    >>> import chanford as cf
    >>> cf.warmup(["float64"])
    """
    check_threads(threads)
    elements = [
        np.dtype(dtype) for dtype in ([dtypes] if isinstance(dtypes, (str, type, np.dtype)) else dtypes)
    ]
    if others := [str(element) for element in elements if element.kind not in "fiub" or element.itemsize > 8]:
        raise TypeError(f"dtypes must be real, and of at most 64 bits; got {others}")
    missing = [k for k, each in enumerate(_entries()) if not each.is_cached()]
    if (workers := min(thread_count(threads), len(missing) // _LEAST_SHARE)) > 1:
        import joblib  # Numba compiles one function at a time in a process

        tasks = map(joblib.delayed(_compile), missing[::-1])  # the windows take longest
        joblib.Parallel(workers, "loky", batch_size=1, idle_worker_timeout=1)(tasks)
    for each in _entries():
        each.compiled()
    for element in elements:
        rows = [np.zeros((2, columns), element) for columns in range(1, LANES + 1)]
        describe([*rows, np.zeros((2, 4), element)[:, ::2]])  # every order that memory can have


@functools.cache
def _entries() -> list[Entry]:
    """All of them, in an order that is the same in every process."""
    for module in pkgutil.walk_packages(kernels.__path__, f"{kernels.__name__}."):
        if ".cuda." not in module.name:
            importlib.import_module(module.name)
    return sorted(ENTRIES, key=lambda each: each.name)


def _compile(position: int) -> None:
    _entries()[position].compiled()
