"""Numba kernels: arrays in, arrays out.

The names in `__all__` are public, for your own `@njit` functions and for Python. A state is a flat
float64 array. Only the `new_` functions allocate or raise. The others answer arrays that do not fit
with False or NaN, and then change nothing.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from chanford.kernels.public.library import *  # noqa: F403

if __name__ != "chanford.kernels":
    # Numba's cache records module names, so a second name would poison it.
    raise ImportError("import this package as chanford.kernels, after installing the project")

__all__ = [  # noqa: F405
    "age_state",
    "clear_state",
    "merge_covariance",
    "merge_regression",
    "new_covariance",
    "new_regression",
    "new_workspace",
    "read_count",
    "read_covariance",
    "read_mean",
    "solve_regression",
    "update_covariance",
    "update_regression",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'chanford.kernels' has no attribute {name!r}")
    # On first use, since every kernel's import passes through here.
    from chanford.kernels.public import library

    return getattr(library, name)


def __dir__() -> list[str]:
    return __all__
