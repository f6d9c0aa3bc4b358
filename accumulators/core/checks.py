"""Checks of the arguments that several calls share."""

import datetime
import math
import numbers
from typing import Any

import numpy as np

from chanford.sources import Schema, Source


def as_number(value: Any, argument: str) -> float:
    if type(value) not in (int, float):
        if isinstance(value, (datetime.timedelta, np.timedelta64)):  # the latter counts as an integer
            raise TypeError(f"{argument} must be a plain number, such as of seconds; got {value!r:.60}")
        if not isinstance(value, (numbers.Real, np.bool_)):
            raise TypeError(f"{argument} must be a real number; got {value!r:.60}")
    return float(value)


def check_halflife(halflife: Any) -> float:
    if not 0 < (value := as_number(halflife, "halflife")) < math.inf:
        raise ValueError(f"halflife must be a positive, finite number; got {halflife}")
    return value


def check_ddof(ddof: float) -> float:
    value = as_number(ddof, "ddof")
    if not math.isfinite(value):
        raise ValueError(f"ddof must be finite; got {ddof}")
    return value


def check_ridge(ridge: float) -> float:
    value = as_number(ridge, "ridge")
    if not 0 <= value < math.inf:
        raise ValueError(f"ridge must be a finite penalty, at least 0; got {ridge}")
    return value


def check_flag(flag: bool, argument: str) -> bool:
    if not isinstance(flag, (bool, np.bool_)):
        raise TypeError(f"{argument} must be True or False; got {flag!r:.60}")
    return bool(flag)


def check_intercept(intercept: bool) -> bool:
    return check_flag(intercept, "intercept")


def require_table(schema: Schema) -> None:
    if not schema.shape:
        raise ValueError(
            "1-D data could be one row or one column. For one row use update_one(x) or x[None, :]; "
            "for one column use x[:, None] or x.reshape(-1, 1)."
        )
    if len(schema.shape) > 1:
        raise ValueError(
            f"the data must be 2-D, but its rows have shape {schema.shape}. If only the last axis holds "
            f"variables, as in (batch, tokens, width), use X.reshape(-1, {schema.shape[-1]}), or list all "
            "other axes in axis= or dim=. If every cell is a variable, as the pixels of images are, use "
            "X.reshape(len(X), -1)."
        )


def require_flat_rows(source: Source, stacked_y: bool = False) -> None:
    """Refuse X or y whose rows have several axes, such as images."""
    for argument, schema in (("X", source.schema), ("y", None if stacked_y else source.targets)):
        if schema and len(schema.shape) > 1:
            raise ValueError(f"{argument} must be 1-D or 2-D, but its rows have shape {schema.shape}")


def targets_of(source: Source, stacked: bool = False) -> Schema:
    """The schema of y in a regression. It is `chosen` if y was given by name."""
    require_flat_rows(source, stacked)
    assert source.targets is not None
    return source.targets._replace(chosen="y" in source.references)


def refuse_iterated_vectors(source: Source) -> None:
    if not source.schema.shape and source.schema.names is None and source.is_iterated:
        raise ValueError(
            "the data yields 1-D arrays, each of which could be one row or many rows of one column. "
            "If they are rows, yield row[None, :]. If they are one column, yield chunk[:, None]."
        )


class ConvergenceError(RuntimeError, ValueError):
    """An iterative fit did not reach its optimum."""
