"""Polars frames and series as tables."""

import itertools
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chanford.sources.chunks.long_numbers import LONG, with_gaps, with_remainders
from chanford.sources.columns.labels import Categorical, as_categorical, comparable
from chanford.sources.tables.frames import FrameTable, Store, has_few_pieces, store_of
from chanford.sources.tables.table import CATEGORIES, NUMBERS

_PLAIN = frozenset(
    [pl.Float32, pl.Float64, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64]
)


def open_polars(data: Any) -> FrameTable:
    if isinstance(data, pl.Series):
        return FrameTable.of_series(data.name, _open_column(data), len(data))
    return FrameTable(data.columns, [(_open_column(series), 0) for series in data.get_columns()], len(data))


def _open_column(series: Any) -> Store:
    pieces = series.n_chunks()
    if type(series.dtype) in _PLAIN and not series.null_count() and has_few_pieces(len(series), pieces):
        return store_of([piece.to_numpy() for piece in ([series] if pieces == 1 else series.get_chunks())])
    return _PolarsStore(series)


def _is_number(dtype: Any) -> bool:
    return bool(dtype.is_numeric() or dtype in (pl.Boolean, pl.Null))


class _PolarsStore(Store):
    def __init__(self, series: Any) -> None:
        self.series, dtype = series, series.dtype
        self.breaks = list(itertools.accumulate(series.chunk_lengths()[:-1]))
        if isinstance(dtype, (pl.Array, pl.List)) and _is_number(dtype.inner):
            lengths = (len(cell) for row in range(len(series)) if (cell := series[row]) is not None)
            self.length = dtype.size if isinstance(dtype, pl.Array) else next(lengths, None)
        self._plain = type(dtype.inner if self.length else dtype) in _PLAIN
        self.copies = bool(series.null_count()) or not self._plain
        if self.length or _is_number(dtype):
            self.holds = NUMBERS
        elif isinstance(dtype, (pl.Categorical, pl.Enum)):
            self.holds = CATEGORIES
        else:
            self.holds = "text" if dtype == pl.String else str(dtype)

    def numbers(self, start: int, stop: int) -> NDArray[Any]:
        part = self.series.slice(start, stop - start)
        if self.length:
            from chanford.sources.tables.arrow_frames import ArrowStore

            return ArrowStore(part.to_arrow(), self.length).numbers(0, len(part))
        if part.dtype.is_float() or (self._plain and not part.null_count()):
            return part.to_numpy()[:, None]
        if self._plain:
            return with_gaps(part.fill_null(0).to_numpy(), part.is_null().to_numpy())[:, None]
        rounded = part.cast(pl.Float64).to_numpy()
        if (abs(rounded) >= LONG).any():  # decimals, or integers of 128 bits
            rounded = with_remainders(rounded, np.array(part.to_list(), object))
        return rounded[:, None]

    def categorical(self, start: int, stop: int, column: int) -> Categorical:
        if self.length:
            return super().categorical(start, stop, column)
        part = self.series.slice(start, stop - start)
        if part.dtype.is_nested():
            raise TypeError(f"labels must be single values, not {part.dtype}")
        if part.dtype in (pl.Object, pl.Null) or (part.dtype.is_integer() and not self._plain):
            return as_categorical(np.fromiter(part.to_list(), object, len(part)))
        if declared := isinstance(part.dtype, pl.Enum):
            codes, levels = part.to_physical().cast(pl.Int64), part.dtype.categories
        elif part.dtype in (pl.String, pl.Categorical):
            levels = part.unique().drop_nulls().cast(pl.String).sort()
            codes = part.cast(pl.Enum(levels)).to_physical().cast(pl.Int64)
        else:
            part = part.fill_nan(None) if part.dtype.is_float() else part
            codes, levels = part.rank("dense").cast(pl.Int64) - 1, part.drop_nulls().unique().sort()
        zone = getattr(part.dtype, "time_zone", None)
        return Categorical(codes.fill_null(-1).to_numpy(), comparable(levels.to_numpy()), declared, zone)

    def times(self, start: int, stop: int, column: int) -> NDArray[Any]:
        if self._plain or self.series.dtype in (pl.Datetime, pl.Date, pl.Duration):
            return self.series.slice(start, stop - start).to_numpy()
        return self.labels(start, stop, column)
