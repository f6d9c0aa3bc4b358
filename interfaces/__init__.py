"""Covariance, least squares and influence for huge arrays: fast, accurate and mergeable."""

import importlib
import re
from typing import Any

# __init__.pyi lists the names. They load on first use, so a program pays only for the features that it calls.
with open(f"{__file__.removesuffix('.py')}.pyi", encoding="utf-8") as _stub:
    _HOME = {name: module for module, name in re.findall(r"^from (\S+) import (\w+)", _stub.read(), re.M)}

__all__ = sorted(name for name, module in _HOME.items() if module != __name__)


def __getattr__(name: str) -> Any:
    if _HOME.get(name) == __name__:
        return importlib.import_module(f"{__name__}.{name}")
    from chanford.accumulators.core.hints import missing_name, with_hints

    if name not in _HOME:
        raise missing_name(name)
    value = getattr(importlib.import_module(_HOME[name]), name)
    if not isinstance(value, type):
        value = with_hints(value)
        value.__module__ = __name__  # where pickle finds it
    return globals().setdefault(name, value)


def __dir__() -> list[str]:
    return __all__
