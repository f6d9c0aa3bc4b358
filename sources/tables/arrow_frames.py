"""Arrow tables, record batches and arrays as tables."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.sources.chunks.long_numbers import LONG, with_gaps, with_remainders
from chanford.sources.columns.labels import Categorical, as_categorical, comparable
from chanford.sources.system.optional import require
from chanford.sources.tables.frames import FrameTable, Store, has_few_pieces, store_of, uneven_list
from chanford.sources.tables.table import CATEGORIES, NUMBERS

pa = require("pyarrow", "files")

INDEX = "index"

_PERIODS = "periods"
_PLAIN = frozenset(
    pa.from_numpy_dtype(np.dtype(code)).id
    for code in "f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8".split()  # noqa: SIM905
)


def open_arrow(data: Any) -> FrameTable:
    if isinstance(data, (pa.Array, pa.ChunkedArray)):
        return FrameTable.of_series(None, open_arrow_column(data), len(data))
    kinds = pandas_kinds(data.schema)
    columns = zip(data.schema.names, data.columns, strict=True)
    return frame_of(
        [(name, open_field(array, kinds.get(name))) for name, array in columns], kinds, data.num_rows
    )


def pandas_kinds(schema: Any) -> dict[str, str]:
    """The fields that were the INDEX of the pandas frame that was saved, or held CATEGORIES or periods."""
    described = schema.pandas_metadata or {}
    kinds = {
        column.get("field_name", column["name"]): CATEGORIES
        for column in described.get("columns", [])
        if column.get("pandas_type") == "categorical"
    }
    for column in described.get("columns", []):
        if str(column.get("numpy_type")).startswith("period["):  # stored as integers
            kinds[column.get("field_name", column["name"])] = _PERIODS
    index = [name for name in described.get("index_columns", []) if isinstance(name, str)]  # not a RangeIndex
    return kinds | dict.fromkeys(index, INDEX)


def frame_of(columns: list[tuple[str, Store]], kinds: Mapping[str, str], rows: int) -> FrameTable:
    listed = [(name, store) for name, store in columns if kinds.get(name) != INDEX]
    table = FrameTable([name for name, _ in listed], [(store, 0) for _, store in listed], rows)
    table.spare = {name: store for name, store in columns if kinds.get(name) == INDEX}
    return table


def open_field(array: Any, kind: str | None, length: int | None = None) -> Store:
    if kind == _PERIODS:
        (store := ArrowStore(array, length)).holds = _PERIODS
        return store
    return _PandasCategories(array) if kind == CATEGORIES else open_arrow_column(array, length)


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
        self._order: Any = slice(None)  # of the values in a list
        if isinstance(dtype, pa.FixedShapeTensorType):
            if dtype.permutation:
                self._order = (
                    np.arange(math.prod(dtype.shape))
                    .reshape(dtype.shape)
                    .transpose(dtype.permutation)
                    .ravel()
                )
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
        values = _as_numpy(part.flatten()).reshape(-1, self.length)[:, self._order]  # without the null lists
        if not part.null_count:
            return values
        missing, rows = (
            part.is_null().to_numpy(zero_copy_only=False),
            np.zeros((len(part), self.length), values.dtype),
        )
        rows[~missing] = values
        return with_gaps(rows, missing[:, None].repeat(self.length, axis=1))

    def categorical(self, start: int, stop: int, column: int) -> Categorical:
        if self.length:
            return super().categorical(start, stop, column)
        part = self._part(start, stop)
        if pa.types.is_nested(part.type):
            raise TypeError(f"labels must be single values, not {part.type}")
        if (
            isinstance(part.type, pa.BaseExtensionType)
            or pa.types.is_decimal(part.type)
            or pa.types.is_float16(part.type)
        ):
            return as_categorical(np.fromiter(part.to_pylist(), object, len(part)))
        part = part if pa.types.is_dictionary(part.type) else part.dictionary_encode()
        codes = part.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        levels, null = part.dictionary, part.dictionary.is_null(nan_is_null=True)
        if null.true_count:  # a null or a NaN among the levels is no level
            null = null.to_numpy(zero_copy_only=False)
            codes = np.append(np.where(null, -1, np.cumsum(~null) - 1), -1)[codes]
            levels = levels.filter(~null)
        zone = getattr(levels.type, "tz", None)
        return Categorical(codes, comparable(levels.to_numpy(zero_copy_only=False)), part.type.ordered, zone)

    def labels(self, start: int, stop: int, column: int) -> NDArray[Any]:
        if self.holds in (NUMBERS, CATEGORIES):
            return super().labels(start, stop, column)
        return self._part(start, stop).to_numpy(zero_copy_only=False)

    def times(self, start: int, stop: int, column: int) -> NDArray[Any]:
        if pa.types.is_integer(self.array.type) or pa.types.is_floating(self.array.type):
            return self._part(start, stop).to_numpy(zero_copy_only=False)
        return self.labels(start, stop, column)

    def _part(self, start: int, stop: int) -> Any:
        part = self.array.slice(start, stop - start)
        return part.chunk(0) if part.num_chunks == 1 else part.combine_chunks()


class _PandasCategories(ArrowStore):
    """Parquet keeps the order of categories that are text, and turns others into plain values."""

    def __init__(self, array: Any) -> None:
        super().__init__(array, None)
        self.holds = CATEGORIES

    def categorical(self, start: int, stop: int, column: int) -> Categorical:
        categorical = super().categorical(start, stop, column)
        if not pa.types.is_dictionary(self.array.type):
            return categorical
        return categorical._replace(
            declared=categorical.declared or bool((categorical.levels[1:] < categorical.levels[:-1]).any())
        )


def _as_numpy(array: Any) -> NDArray[Any]:
    if pa.types.is_decimal(array.type):
        rounded = array.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return (
            with_remainders(rounded, np.array(array.to_pylist(), object))
            if (abs(rounded) >= LONG).any()
            else rounded
        )
    if array.type.id not in _PLAIN:
        array = array.cast(pa.uint8() if pa.types.is_boolean(array.type) else pa.float64())
    if array.null_count and pa.types.is_integer(array.type):
        return with_gaps(array.fill_null(0).to_numpy(), array.is_null().to_numpy(zero_copy_only=False))
    return array.to_numpy(zero_copy_only=False)
