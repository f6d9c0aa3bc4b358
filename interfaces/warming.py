"""Compiling ahead of time."""

import importlib
import pkgutil
from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from chanford import kernels
from chanford.kernels.blocks.layout import describe
from chanford.kernels.jit import ENTRIES
from chanford.kernels.target import LANES


def warmup(dtypes: Iterable[DTypeLike] = ("float64", "float32")) -> None:
    """Compile every kernel, and the loaders for data of these `dtypes`, into the cache on disk.

    Without it each is compiled when first used. Call it once after installing, on the kind of processor
    that will do the work. `NUMBA_CACHE_DIR` says where the cache is.

    >>> import chanford as cf
    >>> cf.warmup(["float64"])
    """
    elements = [
        np.dtype(dtype) for dtype in ([dtypes] if isinstance(dtypes, (str, type, np.dtype)) else dtypes)
    ]
    if others := [str(element) for element in elements if element.kind not in "fiub" or element.itemsize > 8]:
        raise TypeError(f"dtypes must be real, and of at most 64 bits; got {others}")
    for module in pkgutil.walk_packages(kernels.__path__, f"{kernels.__name__}."):
        if ".cuda." not in module.name:
            importlib.import_module(module.name)
    for compile_entry in ENTRIES:
        compile_entry()
    for element in elements:
        rows = [np.zeros((2, columns), element) for columns in range(1, LANES + 1)]
        describe([*rows, np.zeros((2, 4), element)[:, ::2]])  # every order that memory can have
