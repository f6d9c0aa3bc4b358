"""Recognising what kind of input an argument is. No library is imported unless the input came from it."""

import functools
import io
import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np

from chanford.sources.chunks.roles import DATA
from chanford.sources.columns.schema import Name, as_names
from chanford.sources.files.formats import format_of
from chanford.sources.streams.iterators import ChunkList, IteratorStream, is_x_and_y
from chanford.sources.streams.queries import QueryStream
from chanford.sources.streams.stream import SlicedStream, Stream
from chanford.sources.system.optional import require
from chanford.sources.tables.arrays import ArrayTable, as_array
from chanford.sources.tables.other_arrays import is_cuda, is_viewable, to_host
from chanford.sources.tables.sparse_arrays import open_sparse
from chanford.sources.tables.table import Table


def open_input(data: Any, argument: str) -> Table | Stream:
    if isinstance(data, np.ndarray):
        return _open_array(data, argument)
    if isinstance(data, (Stream, Table)):
        return data
    if is_files(data):
        from chanford.sources.files.opening import open_files

        return open_files(data)
    if isinstance(data, (list, tuple)) and data and is_chunk(data[0]):
        return open_chunk_list(data, argument)
    if table := _open_frame(data) or _open_cuda(data) or open_sparse(data):
        return table
    return _open_stream(data, argument) or open_table(data, argument)


def open_table(data: Any, argument: str) -> Table:
    """Data that is all in memory, or is to be brought there."""
    if isinstance(data, Table):
        return data
    if (
        table := None
        if isinstance(data, np.ndarray)
        else _open_frame(data) or _open_cuda(data) or open_sparse(data)
    ):
        return table
    table = _open_array(to_host(data) if hasattr(data, "shape") else as_array(data, argument), argument)
    return _with_coordinates(table, data) if is_xarray(data) else table


def _with_coordinates(table: Table, array: Any) -> Table:
    table.index = array.indexes.get(array.dims[0])
    table.schema = table.schema._replace(names=coordinate_names(array, array.dims[1:]))
    return table


def coordinate_names(array: Any, dims: Sequence[Name]) -> tuple[Name, ...] | None:
    """xarray's coordinates name the columns, as those of pandas do. A stack's names are tuples."""
    if not any(dim in array.indexes for dim in dims):
        return None
    axes = [as_names(array.get_index(dim).tolist()) for dim in dims]
    return tuple(itertools.product(*axes)) if len(axes) > 1 else axes[0]


def is_xarray(data: Any) -> bool:
    return is_from(data, "xarray", "DataArray")


def open_chunk_list(chunks: list[Any] | tuple[Any, ...], argument: str) -> Stream:
    return ChunkList(chunks, open_table, argument)


def is_files(data: Any) -> bool:
    """Whether this is a path, a `cf.csv` or a list of paths, rather than a list of labels."""
    if isinstance(data, (list, tuple)):
        return bool(data) and all(isinstance(each, os.PathLike) or is_file_name(each) for each in data)
    return isinstance(data, (str, os.PathLike)) or type(data).__name__ == "CsvFiles"


def is_file_name(text: Any) -> bool:
    if not isinstance(text, str):
        return type(text).__name__ == "CsvFiles"
    return format_of(text) is not None or (any(sep in text for sep in {os.sep, "/"}) and os.path.isdir(text))


def is_dask(data: Any) -> bool:
    return "dask" in sys.modules and type(data).__module__.startswith(("dask.array", "dask.dataframe"))


def is_chunk(first: Any) -> bool:
    """Whether a list that starts with this holds chunks, rather than rows."""
    if isinstance(first, (list, tuple)):
        return is_x_and_y(first) and len(getattr(first[0], "shape", ())) > 1
    return len(getattr(first, "shape", ())) > 1


def _open_array(array: Any, argument: str) -> Table:
    if array.ndim == 0:
        if array.dtype.kind not in "fiub":
            raise TypeError(
                f"{argument} must be an array, a frame, a path or chunks; got {array.item()!r:.60}"
            )
        raise ValueError(f"{argument} must have rows, but is the single number {array}")
    if array.dtype.type.__module__ == "ml_dtypes" and array.dtype.name != "bfloat16":
        return _WidenedTable(array)
    return ArrayTable(to_host(array) if array.dtype.kind == "V" else array)


class _WidenedTable(ArrayTable):
    """An array of 8-bit floats or the like, which is converted a chunk at a time."""

    def __init__(self, array: Any) -> None:
        super().__init__(to_host(array[:0]))
        self._narrow, self.rows, self.copies = array, len(array), True

    def _stored(self, start: int, stop: int) -> Any:
        return to_host(self._narrow[start:stop])


def _open_cuda(data: Any) -> Table | None:
    if not is_cuda(data):
        return None
    from chanford.sources.tables.cuda_arrays import open_cuda

    return open_cuda(data)


def _open_frame(data: Any) -> Table | None:
    if is_from(data, "pandas", "DataFrame", "Series", "Index") or is_from(
        data, "pandas.api.extensions", "ExtensionArray"
    ):
        from chanford.sources.tables.pandas_frames import open_pandas

        return open_pandas(data)
    if is_from(data, "polars", "DataFrame", "Series"):
        from chanford.sources.tables.polars_frames import open_polars

        return open_polars(data)
    if is_from(data, "pyarrow", "Table", "RecordBatch", "Array", "ChunkedArray"):
        from chanford.sources.tables.arrow_frames import open_arrow

        return open_arrow(data)
    return None


def is_from(data: Any, module: str, *classes: str) -> bool:
    library = sys.modules.get(module)
    return library is not None and isinstance(data, tuple(getattr(library, name, ()) for name in classes))


def _open_stream(data: Any, argument: str) -> Stream | None:
    if isinstance(data, (list, tuple, range, np.generic)) or is_viewable(data):
        return None
    data = data.tocsr() if hasattr(data, "tocsr") else data
    if isinstance(data, (Mapping, Set, bytes, io.IOBase)):
        raise TypeError(
            f"{argument} must be an array, a frame, a path or chunks, not a {type(data).__name__}"
        )
    is_query = is_from(data, "polars", "LazyFrame") or is_from(data, "duckdb", "DuckDBPyRelation")
    if argument != DATA and (is_query or is_from(getattr(data, "__self__", None), "polars", "LazyFrame")):
        raise _separate_query(argument)
    if is_query:
        return QueryStream(data, open_table)
    if is_dask(data):  # beside data that is not Dask's
        from chanford.sources.streams.dask_graphs import delayed_parts, require_one_order

        parts = delayed_parts({argument: data})
        require_one_order({DATA: None, argument: data}, parts)
        return IteratorStream(lambda: (part.compute() for part in parts[argument]), open_table, argument)
    if is_from(data, "pyarrow.dataset", "Dataset"):
        from chanford.sources.streams.arrow_datasets import DatasetStream

        return DatasetStream(data)
    if isinstance(data, Iterator) or is_from(data, "pyarrow", "RecordBatchReader"):
        return IteratorStream(lambda: data, open_table, argument, repeatable=False)
    if hasattr(data, "columns") and (frames := _open_other_frame(data, argument)):
        return frames
    if hasattr(data, "shape") and hasattr(data, "__getitem__"):
        return SlicedStream(data, functools.partial(open_table, argument=argument)) if data.shape else None
    if callable(data):
        return IteratorStream(data, open_table, argument)
    if isinstance(data, Iterable) and not hasattr(data, "__array__") and not _holds_rows(data):
        return IteratorStream(lambda: data, open_table, argument)
    return None


def _holds_rows(data: Any) -> bool:
    """Whether this is a container of the standard library, such as a deque, of numbers or rows."""
    return type(data).__module__ in ("array", "builtins", "collections") and not is_chunk(next(iter(data), 0))


def _open_other_frame(data: Any, argument: str) -> Stream | None:
    """Modin, cuDF and whatever else Narwhals knows, or a query that yields Arrow batches."""
    narwhals = require("narwhals", "frames")
    frame = narwhals.from_native(data, eager_only=True, pass_through=True)
    if isinstance(frame, narwhals.DataFrame):
        return SlicedStream(frame, lambda rows: open_table(rows.to_arrow(), argument))
    if hasattr(data, "__arrow_c_stream__"):
        reader = require("pyarrow", "files").RecordBatchReader
        if argument != DATA:  # and starting one query may end another on the same connection
            raise _separate_query(argument)
        return IteratorStream(lambda: reader.from_stream(data), open_table, argument, borrowed=False)
    return None


def _separate_query(argument: str) -> TypeError:
    return TypeError(
        f"{argument} cannot be a query of its own, since nothing keeps its rows in the order of the data's. "
        "Select it in the same query, and pass its column's name."
    )
