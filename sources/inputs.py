"""Recognising what kind of input an argument is. No library is imported unless the input came from it."""

import functools
import io
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np

from chanford.sources.arrays import ArrayTable, as_array
from chanford.sources.devices import is_cuda, is_viewable, to_host
from chanford.sources.iterators import IteratorStream, is_pair
from chanford.sources.optional import require
from chanford.sources.streams import SlicedStream, Stream
from chanford.sources.table import Table


def open_input(data: Any, argument: str) -> Table | Stream:
    if isinstance(data, np.ndarray):
        return _open_array(data, argument)
    if isinstance(data, Stream):
        return data
    if is_files(data):
        from chanford.sources.files import open_files

        return open_files(data)
    if isinstance(data, (list, tuple)) and data and _is_chunk(data[0]):
        return open_chunk_list(data, argument)
    if table := _open_frame(data, argument) or _open_cuda(data):
        return table
    return _open_stream(data, argument) or open_table(data, argument)


def open_table(data: Any, argument: str) -> Table:
    """Data that is all in memory, or is to be brought there."""
    if table := None if isinstance(data, np.ndarray) else _open_frame(data, argument) or _open_cuda(data):
        return table
    return _open_array(to_host(data) if hasattr(data, "shape") else as_array(data, argument), argument)


def open_chunk_list(chunks: list[Any] | tuple[Any, ...], argument: str) -> Stream:
    return IteratorStream(lambda: chunks, open_table, argument, borrowed=False)


def is_files(data: Any) -> bool:
    """Whether this is a path, a `cf.csv` or a list of paths, rather than a list of labels."""
    if isinstance(data, (list, tuple)):
        return bool(data) and all(isinstance(each, os.PathLike) or is_file_name(each) for each in data)
    return isinstance(data, (str, os.PathLike)) or type(data).__name__ == "CsvFiles"


def is_file_name(text: Any) -> bool:
    if not isinstance(text, str):
        return type(text).__name__ == "CsvFiles"
    from chanford.sources.paths import format_of

    return format_of(text) is not None or (os.sep in text and os.path.isdir(text))


def is_dask(data: Any) -> bool:
    return "dask" in sys.modules and type(data).__module__.startswith(("dask.array", "dask.dataframe"))


def _is_chunk(first: Any) -> bool:
    """Whether a list that starts with this holds chunks, rather than rows."""
    if isinstance(first, (list, tuple)):
        return is_pair(first) and len(getattr(first[0], "shape", ())) > 1
    return len(getattr(first, "shape", ())) > 1


def _open_array(array: Any, argument: str) -> Table:
    if array.ndim == 0:
        if array.dtype.kind not in "fiub":
            raise TypeError(
                f"{argument} must be an array, a frame, a path or chunks; got {array.item()!r:.60}"
            )
        raise ValueError(f"{argument} must have rows, but is the single number {array}")
    if not array.size and 0 in array.shape[1:]:
        raise ValueError(f"{argument} has no columns: its shape is {array.shape}")
    return ArrayTable(to_host(array) if array.dtype.kind == "V" else array)


def _open_cuda(data: Any) -> Table | None:
    if not is_cuda(data):
        return None
    from chanford.sources.cuda_tables import open_cuda

    return open_cuda(data)


def _open_frame(data: Any, argument: str) -> Table | None:
    table: Table
    if _is_from(data, "pandas", "DataFrame", "Series", "Index") or _is_from(
        data, "pandas.api.extensions", "ExtensionArray"
    ):
        from chanford.sources.pandas_frames import open_pandas

        table = open_pandas(data)
    elif _is_from(data, "polars", "DataFrame", "Series"):
        from chanford.sources.polars_frames import open_polars

        table = open_polars(data)
    elif _is_from(data, "pyarrow", "Table", "RecordBatch", "Array", "ChunkedArray"):
        from chanford.sources.arrow_frames import open_arrow

        table = open_arrow(data)
    else:
        return None
    if not table.schema.width:
        raise ValueError(f"{argument} has no columns")
    return table


def _is_from(data: Any, module: str, *classes: str) -> bool:
    library = sys.modules.get(module)
    return library is not None and isinstance(data, tuple(getattr(library, name, ()) for name in classes))


def _open_stream(data: Any, argument: str) -> Stream | None:
    if isinstance(data, (list, tuple, range, np.generic)) or is_viewable(data):
        return None
    if isinstance(data, (Mapping, Set, bytes, io.IOBase)):
        raise TypeError(
            f"{argument} must be an array, a frame, a path or chunks, not a {type(data).__name__}"
        )
    if _is_from(data, "polars", "LazyFrame"):
        raise TypeError(f"{argument} is a LazyFrame: pass frame.collect(), or frame.collect_batches uncalled")
    if is_dask(data):  # beside data that is not Dask's
        from chanford.sources.partitions import partitions_of

        return IteratorStream(lambda: (part.compute() for part in partitions_of(data)), open_table, argument)
    if isinstance(data, Iterator) or _is_from(data, "pyarrow", "RecordBatchReader"):
        return IteratorStream(lambda: data, open_table, argument, repeatable=False)
    if hasattr(data, "columns") and (frames := _open_other_frame(data, argument)):
        return frames
    data = data.tocsr() if hasattr(data, "tocsr") else data
    if hasattr(data, "shape") and hasattr(data, "__getitem__"):
        return SlicedStream(data, functools.partial(open_table, argument=argument)) if data.shape else None
    if callable(data):
        return IteratorStream(data, open_table, argument)
    if isinstance(data, Iterable) and not hasattr(data, "__array__") and not _holds_rows(data):
        return IteratorStream(lambda: data, open_table, argument)
    return None


def _holds_rows(data: Any) -> bool:
    """Whether this is a container of the standard library, such as a deque, of numbers or rows."""
    return type(data).__module__ in ("array", "builtins", "collections") and not _is_chunk(
        next(iter(data), 0)
    )


def _open_other_frame(data: Any, argument: str) -> Stream | None:
    """Modin, cuDF and whatever else Narwhals knows, or a query that yields Arrow batches."""
    narwhals = require("narwhals", "frames")
    frame = narwhals.from_native(data, eager_only=True, pass_through=True)
    if isinstance(frame, narwhals.DataFrame):
        return SlicedStream(frame, lambda rows: open_table(rows.to_arrow(), argument))
    if hasattr(data, "__arrow_c_stream__"):
        reader = require("pyarrow", "files").RecordBatchReader
        return IteratorStream(lambda: reader.from_stream(data), open_table, argument, borrowed=False)
    return None
