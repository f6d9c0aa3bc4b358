"""Writing per-row results to a file, a part at a time."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.sources.columns.labels import is_null
from chanford.sources.columns.schema import Name, listing
from chanford.sources.output.destination import write_npy
from chanford.sources.system.atomic_write import Path, replacing
from chanford.sources.system.optional import require


def write_columns(path: Path, names: Sequence[Name], parts: Iterable[Any], kept: Sequence[Name] = ()) -> None:
    """Write contiguous parts of shape (rows, names) in the format of the extension. A .npy has no names.

    With `kept` columns, each part comes in a pair with their values.
    """
    extension = os.path.splitext(os.fspath(path).lower())[1]
    if extension == ".npy" and not kept:
        write_npy(path, parts, (len(names),))
        return
    if extension not in (".parquet", ".csv"):
        allowed = ".parquet or .csv, to keep columns" if kept else ".parquet, .csv or .npy"
        raise ValueError(f"the path must end in {allowed}; got {os.fspath(path)!r}")
    pa, library = require("pyarrow", "files"), require(f"pyarrow{extension}", "files")
    shown = as_text if extension == ".csv" else str

    def batches() -> Iterator[Any]:
        for part, labels in parts if kept else ((part, ()) for part in parts):
            keys = [_as_arrow(pa, each, shown is as_text) for each in labels]
            yield pa.record_batch([*keys, *np.ascontiguousarray(part.T)], list(map(shown, [*kept, *names])))

    with replacing(path) as file:
        rest = filter(len, batches())
        first = next(rest, None) or pa.record_batch(
            [np.empty(0)] * (len(kept) + len(names)), list(map(shown, [*kept, *names]))
        )
        options = {} if extension == ".csv" else {"use_dictionary": False}
        with (library.CSVWriter if extension == ".csv" else library.ParquetWriter)(
            file, first.schema, **options
        ) as writer:
            for batch in itertools.chain([first], rest):
                try:
                    writer.write_batch(batch.cast(first.schema))
                except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                    raise TypeError(
                        f"each of the columns {listing(kept)} must hold one type to be kept"
                    ) from None


def _as_arrow(pa: Any, labels: NDArray[Any], for_csv: bool) -> Any:
    """Labels in their own type, or as text if Arrow has none for them or they are all missing."""
    with contextlib.suppress(pa.ArrowException):
        if (array := pa.array(labels, from_pandas=True)).type not in (
            pa.null(),
            *[pa.string(), pa.large_string()] * for_csv,
        ):
            return array
    shown = as_text if for_csv else str
    return pa.array([None if is_null(label) else shown(label) for label in labels.tolist()], pa.string())


def as_text(name: Name) -> str:
    """A name for a CSV cell, marked so that a spreadsheet does not run it as a formula."""
    text = str(name)
    return f"'{text}" if isinstance(name, str) and text.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else text
