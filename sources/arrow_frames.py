"""Arrow tables, record batches and arrays as tables."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.sources.arrays import with_nan
from chanford.sources.frames import FrameTable, Store, has_few_pieces, store_of, uneven_list
from chanford.sources.labels import Factor, comparable
from chanford.sources.optional import require
from chanford.sources.table import CATEGORIES, NUMBERS

pa = require("pyarrow", "files")

_PLAIN = frozenset(
    pa.from_numpy_dtype(np.dtype(code)).id
    for code in "f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8".split()  # noqa: SIM905
)


def open_arrow(data: Any) -> FrameTable:
    if isinstance(data, (pa.Array, pa.ChunkedArray)):
        return FrameTable.of_series(None, open_arrow_column(data), len(data))
    index = stored_index(data.schema)
    columns = [pair for pair in zip(data.schema.names, data.columns, strict=True) if pair[0] not in index]
    places = [(open_arrow_column(column), 0) for _, column in columns]
    return FrameTable([name for name, _ in columns], places, data.num_rows)


def stored_index(schema: Any) -> list[str]:
    """The fields that are the index of the pandas frame that the data came from."""
    described = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in described if isinstance(name, str)]  # a RangeIndex has no field


def open_arrow_column(array: Any, length: int | None = None) -> Store:
    """A column. If it holds lists, they are to have `length`, by default that of the first."""
    if array.type.id in _PLAIN and not array.null_count:
        if isinstance(array, pa.Array):  # `to_numpy` gives the same view, but takes 0.2 s to import pandas
            return store_of([np.from_dlpack(array)])
        if has_few_pieces(len(array), array.num_chunks):
            return store_of([np.from_dlpack(chunk) for chunk in array.chunks])
    return ArrowStore(array, length)


def is_list(dtype: Any) -> bool:
    return pa.types.is_fixed_size_list(dtype) or pa.types.is_list(dtype) or pa.types.is_large_list(dtype)


def _is_number(dtype: Any) -> bool:
    types = pa.types
    return dtype.id in _PLAIN or types.is_boolean(dtype) or types.is_decimal(dtype) or types.is_null(dtype)


class ArrowStore(Store):
    def __init__(self, array: Any, length: int | None) -> None:
        chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
        dtype = array.type
        if isinstance(dtype, pa.FixedShapeTensorType):
            chunks, dtype = [chunk.storage for chunk in chunks], dtype.storage_type
        self.array = pa.chunked_array(chunks, dtype)
        self.breaks = list(itertools.accumulate(map(len, chunks[:-1])))
        if is_list(dtype) and _is_number(dtype.value_type):
            lengths = (len(cell) for cell in self.array if cell.is_valid)
            self.length = length or getattr(dtype, "list_size", None) or next(lengths, None)
        self.copies = bool(array.null_count) or (dtype.value_type if self.length else dtype).id not in _PLAIN
        if self.length or _is_number(dtype):
            self.holds = NUMBERS
        elif pa.types.is_dictionary(dtype):
            self.holds = CATEGORIES
        else:
            self.holds = "text" if str(dtype) in ("string", "large_string", "string_view") else str(dtype)

    def numbers(self, start: int, stop: int) -> NDArray[Any]:
        part = self._part(start, stop)
        if not self.length:
            return _as_numpy(part)[:, None]
        if getattr(part.type, "list_size", None) != self.length:
            lengths = part.cast(pa.large_list(part.type.value_field)).value_lengths()
            lengths = lengths.fill_null(self.length).to_numpy()
            if (uneven := np.flatnonzero(lengths != self.length)).size:
                raise uneven_list(int(uneven[0]), lengths[uneven[0]], self.length)
        values = _as_numpy(part.flatten()).reshape(-1, self.length)  # which skips the null lists
        if not part.null_count:
            return values
        result = np.full((len(part), self.length), np.nan, with_nan(values.dtype))
        result[part.is_valid().to_numpy(zero_copy_only=False)] = values
        return result

    def factor(self, start: int, stop: int, column: int) -> Factor:
        if self.length:
            return super().factor(start, stop, column)
        part = self._part(start, stop)
        if pa.types.is_nested(part.type):
            raise TypeError(f"labels must be single values, not {part.type}")
        part = part if self.holds == CATEGORIES else part.dictionary_encode()
        codes = part.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        levels, null = part.dictionary, part.dictionary.is_null(nan_is_null=True)
        if null.true_count:  # a null or a NaN among the levels is no level
            null = null.to_numpy(zero_copy_only=False)
            codes = np.append(np.where(null, -1, np.cumsum(~null) - 1), -1)[codes]
            levels = levels.filter(~null)
        return Factor(codes, comparable(levels.to_numpy(zero_copy_only=False)), part.type.ordered)

    def labels(self, start: int, stop: int, column: int) -> NDArray[Any]:
        if self.holds in (NUMBERS, CATEGORIES):
            return super().labels(start, stop, column)
        return self._part(start, stop).to_numpy(zero_copy_only=False)

    def _part(self, start: int, stop: int) -> Any:
        part = self.array.slice(start, stop - start)
        return part.chunk(0) if part.num_chunks == 1 else part.combine_chunks()


def _as_numpy(array: Any) -> NDArray[Any]:
    if array.type.id not in _PLAIN:
        array = array.cast(pa.uint8() if pa.types.is_boolean(array.type) else pa.float64())
    return array.to_numpy(zero_copy_only=False)
