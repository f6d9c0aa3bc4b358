"""pandas frames, series and arrays as tables."""

import functools
import numbers
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from chanford.sources.chunks.long_numbers import LONG, with_gaps, with_remainders
from chanford.sources.columns.labels import BadRow, Categorical, comparable
from chanford.sources.columns.schema import Schema, as_name, as_names
from chanford.sources.tables.arrays import ArrayTable, with_nan
from chanford.sources.tables.frames import ArrayStore, FrameTable, Place, Store, uneven_list
from chanford.sources.tables.table import CATEGORIES, NUMBERS, Table

_NUMBER = (numbers.Real, np.bool_, Decimal)
_LIST = (list, tuple, np.ndarray)
_KINDS = {"M": "dates", "m": "durations", "c": "complex numbers"}


def open_pandas(data: Any) -> Table:
    if isinstance(data, pd.DataFrame):
        table = _open_frame(data)
    elif isinstance(data, pd.Series):
        table = FrameTable.of_series(as_name(data.name), _open_column(data), len(data), pandas=True)
    else:  # an Index, a Categorical or another array, none of which has an index to match
        data = data.to_flat_index() if isinstance(data, pd.MultiIndex) else data
        return FrameTable.of_series(None, _open_column(pd.Series(data, copy=False)), len(data))
    table.index = data.index
    return table


def _open_frame(frame: Any) -> Table:
    names, places = as_names(frame.columns.tolist()), dict[int, Place]()
    # pandas keeps columns of one dtype in 2-D blocks. No public method shows them, and both public
    # ways round cost more than the statistic: to_numpy() may copy, and a Series takes 10 us to make.
    for block in frame._mgr.blocks:
        if _is_plain(block.values):
            positions, store = block.mgr_locs.as_array.tolist(), ArrayStore(block.values.T)
            if positions == list(range(len(names))):
                return ArrayTable(store.array, Schema((len(names),), names, pandas=True))
            places.update((j, (store, k)) for k, j in enumerate(positions))
    ordered = [places.get(j) or (_open_column(frame.iloc[:, j]), 0) for j in range(len(names))]
    return FrameTable(names, ordered, len(frame), pandas=True)


def _is_plain(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "fiub" and values.itemsize <= 8


def _open_column(series: Any) -> Store:
    if isinstance(series.dtype, np.dtype) and _is_plain(series.values):
        return ArrayStore(series.values[:, None])
    if isinstance(series.dtype, pd.CategoricalDtype):
        return _Categories(series.array)
    if isinstance(series.dtype, pd.ArrowDtype):
        from chanford.sources.tables.arrow_frames import open_arrow_column

        return open_arrow_column(series.array.__arrow_array__())
    return _Objects(series.array) if series.dtype == object else _Extension(series.array)


class _Extension(Store):
    """Nullable and sparse numbers, text, dates and the like."""

    copies = True

    def __init__(self, array: Any) -> None:
        self.array, kind = array, array.dtype.kind
        other = "text" if isinstance(array.dtype, pd.StringDtype) else _KINDS.get(kind, str(array.dtype))
        self.holds = NUMBERS if kind in "fiub" else other

    def numbers(self, start: int, stop: int) -> NDArray[Any]:
        part, dtype = self.array[start:stop], np.dtype(self.array.dtype.type)
        return with_gaps(part.to_numpy(dtype, na_value=0), np.asarray(part.isna()))[:, None]

    def categorical(self, start: int, stop: int, column: int) -> Categorical:
        if self.length:
            return super().categorical(start, stop, column)
        codes, levels = self.array[start:stop].factorize()
        return Categorical(codes, comparable(levels.to_numpy()))

    def times(self, start: int, stop: int, column: int) -> NDArray[Any]:
        part = self.array[start:stop]
        part = part.to_timestamp() if isinstance(part.dtype, pd.PeriodDtype) else part
        if part.dtype.kind not in "mM":
            return self.labels(start, stop, column)
        return part.to_numpy(f"{part.dtype.kind}8[{part.unit}]")


class _Objects(_Extension):
    """Python objects. The first that is not null tells what the column holds."""

    def __init__(self, array: Any) -> None:
        self.array = array
        first = next((value for value in np.asarray(array) if pd.isna(value) is not True), 0.0)
        if isinstance(first, _LIST) and len(first) and (first[0] is None or isinstance(first[0], _NUMBER)):
            self.holds, self.length = NUMBERS, len(first)
        elif isinstance(first, _NUMBER):
            self.holds = NUMBERS
        else:
            self.holds = "text" if isinstance(first, (str, bytes)) else f"{type(first).__name__} objects"

    def numbers(self, start: int, stop: int) -> NDArray[Any]:
        cells = np.asarray(self.array[start:stop])
        rows = np.flatnonzero(~pd.isna(cells))
        values = self._stack(cells, rows) if self.length else cells[rows, None]
        if values.dtype.kind not in "fiub":  # NumPy's own cast would parse text
            for k, value in enumerate(values.flat):
                if not (value is None or isinstance(value, _NUMBER)):
                    raise BadRow(int(rows[k // values.shape[1]]), f"{value!r:.40}", kind=TypeError)
        result = np.full((len(cells), self.length or 1), np.nan, with_nan(values.dtype))
        result[rows] = values
        if not (abs(result) >= LONG).any():
            return result
        objects = np.zeros(result.shape, object)
        objects[rows] = np.array(cells[rows].tolist(), object).reshape(values.shape)
        return with_remainders(result, objects)

    def _stack(self, cells: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
        assert self.length
        for row in rows.tolist():
            if (length := len(cells[row]) if isinstance(cells[row], _LIST) else 1) != self.length:
                raise uneven_list(row, length, self.length)
        values = np.array(lists := cells[rows].tolist())
        return (np.array(lists, object) if values.dtype.kind == "U" else values).reshape(
            len(rows), self.length
        )


class _Categories(Store):
    holds = CATEGORIES

    def __init__(self, array: Any) -> None:
        self.array = array

    @functools.cached_property
    def _levels(self) -> NDArray[Any]:
        return comparable(self.array.categories.to_numpy())

    def categorical(self, start: int, stop: int, column: int) -> Categorical:
        # Categories that pandas inferred are sorted, and those of another chunk may fall between them.
        declared = self.array.ordered or not self.array.categories.is_monotonic_increasing
        return Categorical(self.array.codes[start:stop], self._levels, declared)
