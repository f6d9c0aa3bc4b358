"""NumPy arrays, memmaps, masked arrays and nested lists as tables."""

import math
import numbers
import sys
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.blocks.layout import BFLOAT16, PAIR
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.long_numbers import LONG, with_gaps, with_remainders
from chanford.sources.columns.schema import Schema
from chanford.sources.tables.other_arrays import is_cuda, to_host
from chanford.sources.tables.table import Table


class ArrayTable(Table):
    _runs: list[slice] | None = None  # the selected columns, if not all
    _converts = False

    def __init__(self, array: NDArray[Any], schema: Schema | None = None) -> None:
        self.array, self.rows, self.schema = array, len(array), schema or Schema(array.shape[1:])
        self._width = math.prod(array.shape[1:])
        if (array.itemsize > 8 and array.dtype != PAIR) or (
            type(array) is not np.ndarray and np.ma.isMaskedArray(array)
        ):
            self.copies = self._converts = True
        elif array.ndim > 2:
            self.copies = not array.flags.c_contiguous

    def select(self, columns: Sequence[int]) -> Table:
        if self.array.ndim > 2 and self.schema.names is None:
            raise ValueError(f"columns= needs 2-D data, but this has rows of shape {self.array.shape[1:]}")
        part = self._with_columns(columns)
        if self._runs is not None:
            kept = [j for run in self._runs for j in range(run.start, run.stop)]
            columns = [kept[j] for j in columns]
        part._runs = adjacent_runs(columns)
        if self.array.ndim > 2 and len(columns) == self._width:
            part.schema = part.schema._replace(shape=self.schema.shape)
        return part

    def as_numbers(self, argument: str) -> Table:
        if self.array.dtype.kind in "fiub" or self.array.dtype in (BFLOAT16, PAIR) or not self.schema.width:
            return self
        values = self._stored(self.first, self.first + self.rows)
        if self._runs is not None:
            values = values.reshape(self.rows, math.prod(values.shape[1:]))[:, np.r_[*self._runs]]
        return ArrayTable(as_exact_array(values, argument), self.schema)

    def read(self, start: int, stop: int) -> list[NDArray[Any]]:
        rows = self._stored(self.first + start, self.first + stop)
        if rows.ndim != 2:
            rows = rows[:, None] if rows.ndim == 1 else rows.reshape(len(rows), self._width)
        arrays = [rows] if self._runs is None else [rows[:, run] for run in self._runs]
        return [_filled(array) for array in arrays] if self._converts else arrays

    def labels(self, start: int, stop: int) -> NDArray[Any]:
        rows = self._stored(self.first + start, self.first + stop)
        if isinstance(rows, np.ma.MaskedArray):
            rows = np.where(rows.mask, np.array(None), rows.data) if rows.mask.any() else rows.data
        return rows if rows.ndim == 1 else np.asarray(rows)[:, self._runs[0].start if self._runs else 0]

    def storage(self) -> list[NDArray[Any]]:
        return [self.array]

    def _stored(self, start: int, stop: int) -> NDArray[Any]:
        return self.array[start:stop]


def _filled(array: NDArray[Any]) -> NDArray[Any]:
    return with_gaps(np.ma.getdata(array), np.ma.getmaskarray(array))


def with_nan(dtype: Any) -> np.dtype[Any]:
    """A dtype for these values and NaN. Short floats stay short, since their precision decides the rank."""
    dtype = np.dtype(dtype)
    return dtype if dtype.kind == "f" and dtype.itemsize < 8 else np.dtype(np.float64)


def adjacent_runs(columns: Sequence[int]) -> list[slice]:
    """Positions as the fewest slices, so that selecting them copies nothing."""
    runs: list[slice] = []
    for j in columns:
        first = runs.pop().start if runs and runs[-1].stop == j else j
        runs.append(slice(first, j + 1))
    return runs


def as_array(data: Any, argument: str) -> NDArray[Any]:
    if not isinstance(data, (list, tuple)) and is_cuda(data):  # such as the row of `update_one`
        array = to_host(data)
        return as_floats(array) if array.dtype == BFLOAT16 else array
    if isinstance(data, (list, tuple)) and data and hasattr(data[0], "iloc"):
        _require_one_index(data, argument)
    try:
        rows = data if isinstance(data, (list, tuple)) and data and isinstance(data[0], np.ndarray) else ()
        masked = "numpy.ma" in sys.modules and any(isinstance(row, np.ma.MaskedArray) for row in rows)
        array = np.ma.array(data) if masked else np.asarray(data, object if _starts_with_text(data) else None)
    except ValueError as error:
        raise ValueError(f"{argument} is ragged: {_first_odd_row(data)}") from error
    # Among text, NumPy would spell out the numbers and the NaNs. Among floats, it would round integers.
    is_python = isinstance(data, (list, tuple)) and not masked
    rounds = is_python and array.dtype == np.float64 and (abs(array) >= LONG).any()
    return np.array(data, object) if array.dtype.kind == "U" or rounds else array


def _starts_with_text(data: Any) -> bool:
    """Whether this is a list of text, which NumPy would pad to the longest."""
    return isinstance(data, (list, tuple)) and any(isinstance(each, str) for each in data[:100])


def as_exact_array(data: Any, argument: str) -> NDArray[Any]:
    """`as_real_array`, with pairs for Python's integers if they are long."""
    data = data if isinstance(data, np.ndarray) else as_array(data, argument)
    values = as_real_array(data, argument)
    return with_remainders(values, data) if data.dtype.hasobject else values


def as_real_array(data: Any, argument: str) -> NDArray[Any]:
    """`data` as an array of real numbers, or an error that names `argument` and the cause."""
    if not isinstance(data, np.ndarray):
        data = as_array(data, argument)
    kind = data.dtype.kind
    if kind in "fiub":
        return data
    if kind == "O":
        return _from_objects(data, argument)
    found = {"c": "complex numbers", "U": "text", "S": "text", "T": "text", "M": "dates", "m": "durations"}
    raise TypeError(
        f"{argument} must hold real numbers, but holds {found.get(kind, 'records')} ({data.dtype})"
    )


def _require_one_index(items: Sequence[Any], argument: str) -> None:
    """NumPy would stack pandas Series by position."""
    for k, item in enumerate(items):
        if hasattr(item, "iloc") and not item.index.equals(items[0].index):
            raise ValueError(
                f"items 0 and {k} of {argument} have different indexes. pd.DataFrame(items) aligns them."
            )


def _first_odd_row(rows: Any) -> str:
    lengths = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    odd = next((i for i, length in enumerate(lengths) if length != lengths[0]), None)
    if odd is None:
        return "its rows are not all numbers, or all lists of numbers"
    return f"row {odd} has length {lengths[odd]}, but row 0 has length {lengths[0]}"


def _from_objects(data: NDArray[Any], argument: str) -> NDArray[Any]:
    data, nulls = np.ma.filled(data, np.nan), np.zeros(data.shape, bool)
    for place, value in np.ndenumerate(data):  # NumPy's own cast would parse text
        if value is None or type(value).__name__ == "NAType":
            nulls[place] = True
        elif isinstance(value, np.timedelta64) or not isinstance(value, (numbers.Real, np.bool_, Decimal)):
            kind = "text" if isinstance(value, (str, bytes)) else f"a {type(value).__name__}"
            words = zip(("row", "column"), place, strict=False)
            where = " at " + ", ".join(f"{word} {k}" for word, k in words) if place else ""
            raise TypeError(f"{argument} must hold real numbers, but has {kind}{where}: {value!r:.40}")
    try:
        return np.where(nulls, np.nan, data).astype(np.float64)
    except OverflowError as error:
        raise ValueError(f"overflow: {argument} holds an integer beyond the range of float64") from error
