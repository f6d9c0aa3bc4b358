"""Covariance, least squares and influence for huge arrays: fast, accurate and mergeable."""

import types
from typing import Any

import lazy_loader

__version__ = "0.4.0"

# __init__.pyi lists the names. They load on first use, so a program pays only for the features that it calls.
_load, _, _NAMES = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _NAMES if name not in ("kernels", "plot", "sklearn")]


def __getattr__(name: str) -> Any:
    from chanford.accumulators.core.hints import missing_name, with_hints

    if name not in _NAMES:
        raise missing_name(name)
    if isinstance(value := _load(name), types.FunctionType):
        value = with_hints(value)
        value.__module__ = __name__  # where pickle finds it
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return __all__
