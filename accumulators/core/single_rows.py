"""The single row of `update_one`: as floats for Welford's step if it is plain, and else as a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.core.checks import as_number
from chanford.kernels.jit import Floats
from chanford.sources import Name, Schema
from chanford.sources.arguments.inputs import is_xarray
from chanford.sources.chunks.long_numbers import LONG
from chanford.sources.columns.schema import as_names
from chanford.sources.tables.arrays import ArrayTable, as_array

_FLOAT64 = np.dtype(np.float64)


def by_name(row: Any, columns: Sequence[Name] | None) -> Any:
    """A named tuple as a mapping, if its fields include the columns. If not, it goes by position."""
    return row._asdict() if columns and set(columns) <= set(row._fields) else row


def plain_values(row: Any, schema: Schema, summary: Any, others: int = 0) -> Floats | None:
    """The row's numbers in the schema's order, or None if there is more to it than a step can do.

    A mapping has `others` entries in other roles. `summary` tells whether its dtype is a new one.
    """
    if type(row) is float and summary is None and schema.width == 1:  # the usual y
        return np.array([row])
    if type(row) is not np.ndarray:
        if hasattr(row, "keys"):
            names = schema.names
            if names is None or not (schema.chosen or len(row) == len(names) + others):
                return None
            try:
                row = [row[name] for name in names]
            except KeyError:
                return None
        elif schema.positions or np.ma.isMaskedArray(row) or is_xarray(row):
            return None
        row = as_array(row, "the row")
    elif schema.positions and schema.among == schema.width:  # to be reordered
        return None
    if row.shape != schema.shape and not row.size == schema.width == 1 >= row.ndim >= len(schema.shape) - 1:
        return None
    dtype = row.dtype
    if dtype is not _FLOAT64 and (dtype.kind not in "fiub" or dtype.itemsize > 8 or _has_long_integers(row)):
        return None
    if row.size and summary is not None and not summary.has_seen(dtype):
        return None
    return row.flatten() if dtype is _FLOAT64 else row.astype(np.float64, order="C").ravel()


def _has_long_integers(row: NDArray[Any]) -> bool:
    return row.dtype.kind != "f" and max(map(abs, row.ravel().tolist()), default=0) >= LONG


def plain_weight(given: Any, row: Any, remembered: Any, argument: str) -> float:
    """A row's weight: a number, or the entry of a mapping. NaN if `update` has to find it, or refuse."""
    if given is None and (given := remembered) is None:
        return 1.0
    if given is remembered or isinstance(given, str):
        value = row.get(given) if hasattr(row, "keys") else None
        return float(value) if isinstance(value, (int, float, np.number)) else np.nan
    return as_number(given, argument)


def as_table(row: Any, argument: str, flat: bool = True, names: tuple[Name, ...] | None = None) -> Any:
    """A table of one row, of any shape unless it must be `flat`. `names` are for a sequence's values."""
    if is_xarray(row) and row.ndim and (row.ndim == 1 or not flat):  # whose coordinates match the columns
        return row.expand_dims("observation")
    is_series = hasattr(row, "iloc")
    if hasattr(row, "keys"):
        names, row = as_names(row.keys()), row.to_numpy() if is_series else list(row.values())
    values = row if isinstance(row, np.ndarray) else as_array(row, argument)
    if flat and values.ndim > 1:
        raise ValueError(
            f"update_one takes one row, but got shape {values.shape}. Use update for several rows."
        )
    values = values.reshape(1, -1) if flat else values[None]
    if names is not None and values.size != len(names):
        raise ValueError(f"expected {len(names)} columns, but got {values.size}")
    return ArrayTable(values, Schema(values.shape[1:], names, is_series))


def as_column(weight: Any, row: Any, remembered: Any, argument: str) -> Any:
    """A row's weight as `update` takes it. A weight of 1 is none, unless it is to overrule a column."""
    if weight is None or (isinstance(weight, str) and hasattr(row, "keys")):
        return weight
    return None if (value := as_number(weight, argument)) == 1 and remembered is None else [value]


def as_time(on: Any, row: Any) -> Any:
    """A row's time as `update` takes it. Text names an entry of a mapping, if there is one."""
    return on if on is None or (isinstance(on, str) and hasattr(row, "keys") and on in row) else [on]
