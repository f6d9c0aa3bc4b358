"""Covariance, least squares and influence for huge arrays: fast, accurate and mergeable."""

import importlib
from typing import Any

# Names load on first use, so that a program pays only for the features that it calls.
_MODULES = {
    "chanford.accumulators.components": ["PrincipalComponents"],
    "chanford.accumulators.covariance": ["Covariance", "Variance"],
    "chanford.accumulators.fit": ["Fit"],
    "chanford.accumulators.grouped": ["GroupedCovariance", "GroupedRegression"],
    "chanford.accumulators.influence": ["Influence"],
    "chanford.accumulators.regression": ["Leverage", "Regression"],
    "chanford.accumulators.rounding": ["PrecisionError"],
    "chanford.accumulators.saving": ["load"],
    "chanford.accumulators.solution": ["CollinearityWarning"],
    "chanford.accumulators.window": ["Window"],
    "chanford.models.cross_validation": ["cross_validate"],
    "chanford.models.ewm": ["ewm_corr", "ewm_cov"],
    "chanford.models.huber": ["huber"],
    "chanford.models.least_squares": ["leverage", "ols"],
    "chanford.models.quantile": ["quantreg"],
    "chanford.models.robust": ["ConvergenceError", "RobustFit"],
    "chanford.models.rolling": ["rolling_corr", "rolling_cov", "rolling_ols"],
    "chanford.models.shrinkage": ["ledoit_wolf"],
    "chanford.moments": ["corr", "cov", "cross_cov", "mean", "std", "var"],
    "chanford.sources.csv_files": ["csv"],
    "chanford.warming": ["warmup"],
}
_HOME = {name: module for module, names in _MODULES.items() for name in names}
_SUBMODULES = ("kernels", "plot", "sklearn")

__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"chanford.{name}")
    from chanford.accumulators.hints import missing_name, with_hints

    if name not in _HOME:
        raise missing_name(name)
    value = getattr(importlib.import_module(_HOME[name]), name)
    if not isinstance(value, type):
        value = with_hints(value)
        value.__module__ = __name__  # where pickle finds it
    return globals().setdefault(name, value)


def __dir__() -> list[str]:
    return __all__
