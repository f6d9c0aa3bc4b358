"""NumPy arrays, memmaps, masked arrays and nested lists as tables."""

import numbers
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.sources.schema import Schema
from chanford.sources.table import Table


class ArrayTable(Table):
    def __init__(self, array: NDArray[Any], runs: list[slice] | None = None) -> None:
        self.array, self.rows, self._runs = array, len(array), runs
        self.schema = Schema(
            array.shape[1:] if runs is None else (sum(run.stop - run.start for run in runs),)
        )
        self._converts = array.itemsize > 8 or (type(array) is not np.ndarray and np.ma.isMaskedArray(array))
        self.copies = self._converts or (array.ndim > 2 and not array.flags.c_contiguous)

    def read(self, start: int, stop: int) -> list[NDArray[Any]]:
        rows = self.array[start:stop]
        if self._converts:
            with np.errstate(over="ignore"):  # a long double beyond float64 is reported as infinity
                rows = np.ma.filled(rows.astype(np.float64), np.nan)
        if rows.ndim != 2:
            rows = rows[:, None] if rows.ndim == 1 else rows.reshape(len(rows), self.schema.width)
        return [rows] if self._runs is None else [rows[:, run] for run in self._runs]

    def select(self, columns: Sequence[int]) -> Table:
        if self.array.ndim != 2:
            raise ValueError(f"columns= needs 2-D data, but this has shape {self.array.shape}")
        if self._runs is not None:
            kept = [j for run in self._runs for j in range(run.start, run.stop)]
            columns = [kept[j] for j in columns]
        return ArrayTable(self.array, adjacent_runs(columns))


def adjacent_runs(columns: Sequence[int]) -> list[slice]:
    """Positions as the fewest slices, so that selecting them copies nothing."""
    runs: list[slice] = []
    for j in columns:
        first = runs.pop().start if runs and runs[-1].stop == j else j
        runs.append(slice(first, j + 1))
    return runs


def as_real_array(data: Any, argument: str) -> NDArray[Any]:
    """`data` as an array of real numbers, or an error that names `argument` and the cause."""
    if not isinstance(data, np.ndarray):
        try:
            data = np.asarray(data)
        except ValueError as error:
            raise ValueError(f"{argument} is ragged: {_first_odd_row(data)}") from error
    kind = data.dtype.kind
    if kind in "fiub":
        return data
    if kind == "O":
        return _from_objects(data, argument)
    found = {"c": "complex numbers", "U": "text", "S": "text", "T": "text", "M": "dates", "m": "durations"}
    raise TypeError(
        f"{argument} must hold real numbers, but holds {found.get(kind, 'records')} ({data.dtype})"
    )


def _first_odd_row(rows: Any) -> str:
    lengths = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    odd = next((i for i, length in enumerate(lengths) if length != lengths[0]), None)
    if odd is None:
        return "its rows are not all numbers, or all lists of numbers"
    return f"row {odd} has length {lengths[odd]}, but row 0 has length {lengths[0]}"


def _from_objects(data: NDArray[Any], argument: str) -> NDArray[Any]:
    data = np.ma.filled(data, np.nan)
    for place, value in np.ndenumerate(data):  # NumPy's own cast would parse text
        if not (value is None or isinstance(value, (numbers.Real, np.bool_, Decimal))):
            kind = "text" if isinstance(value, (str, bytes)) else f"a {type(value).__name__}"
            words = zip(("row", "column"), place, strict=False)
            where = " at " + ", ".join(f"{word} {k}" for word, k in words) if place else ""
            raise TypeError(f"{argument} must hold real numbers, but has {kind}{where}: {value!r:.40}")
    try:
        return data.astype(np.float64)
    except OverflowError as error:
        raise ValueError(f"overflow: {argument} holds an integer beyond the range of float64") from error
