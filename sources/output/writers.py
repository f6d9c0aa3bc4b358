"""Writing per-row results to a file, a part at a time."""

import os
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from chanford.sources.columns.schema import Name
from chanford.sources.output.destination import write_npy
from chanford.sources.system.atomic_write import Path, replacing
from chanford.sources.system.optional import require


def write_columns(path: Path, names: Sequence[Name], parts: Iterable[NDArray[np.float64]]) -> None:
    """Write contiguous parts of shape (rows, names) in the format of the extension. A .npy has no names."""
    extension = os.path.splitext(os.fspath(path).lower())[1]
    if extension == ".npy":
        write_npy(path, parts, (len(names),))
        return
    if extension not in (".parquet", ".csv"):
        raise ValueError(f"the path must end in .parquet, .csv or .npy; got {os.fspath(path)!r}")
    pa, library = require("pyarrow", "files"), require(f"pyarrow{extension}", "files")
    schema = pa.schema(
        [(as_text(name) if extension == ".csv" else str(name), pa.float64()) for name in names]
    )
    with (
        replacing(path) as file,
        library.CSVWriter(file, schema)
        if extension == ".csv"
        else library.ParquetWriter(file, schema, use_dictionary=False) as writer,
    ):
        for part in parts:
            if len(part):
                writer.write_batch(pa.record_batch(list(np.ascontiguousarray(part.T)), schema=schema))


def as_text(name: Name) -> str:
    """A name for a CSV cell, marked so that a spreadsheet does not run it as a formula."""
    text = str(name)
    return f"'{text}" if isinstance(name, str) and text.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else text
