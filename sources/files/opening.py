"""From the paths that a call was given to a stream of files."""

import os
from typing import Any

from chanford.sources.files.csv.options import CsvFiles
from chanford.sources.files.file_stream import File, FileStream
from chanford.sources.files.formats import format_of, refuse_foreign
from chanford.sources.files.partition_columns import Partition, partitions_of
from chanford.sources.files.paths import data_format, find_files
from chanford.sources.system.messages import csv_option


def open_files(data: Any) -> FileStream:
    """A path, glob, folder or `cf.csv`, or a list of those."""
    found, roots = list[tuple[str, CsvFiles | None]](), []
    for each in data if isinstance(data, (list, tuple)) else [data]:
        options = each if isinstance(each, CsvFiles) else None
        given = each.path if options else each
        for path in [given] if isinstance(given, (str, os.PathLike)) else given:
            files, root = find_files(path, only_text=options is not None)
            found += [(file, options) for file in files]
            roots.append(os.path.abspath(root))
    if not found:
        raise ValueError("the list of files is empty")
    paths, formats = [path for path, _ in found], {_format(*each): each[0] for each in reversed(found)}
    if len(formats) > 1:
        raise ValueError(
            f"the files are of several formats: {' and '.join(formats.values())}. Choose with a glob."
        )
    opened: list[File]
    if "npy" in formats:
        from chanford.sources.files.npy import NpyFile

        return FileStream(list(map(NpyFile, paths)), paths, [Partition({}, {})] * len(paths))
    if "csv" in formats:
        from chanford.sources.files.csv.reading import open_csv_files

        opened = open_csv_files([(path, options or CsvFiles(path)) for path, options in found])
    else:
        from chanford.sources.files.parquet import ParquetFile

        opened = list(map(ParquetFile, paths))
    try:
        root = os.path.commonpath(roots)
    except ValueError:  # they are on several of Windows' drives
        root = os.sep
    return FileStream(opened, paths, partitions_of(paths, root))


def _format(path: str, options: CsvFiles | None) -> str:
    kind = format_of(path)
    if kind is None:
        refuse_foreign(path)
    if options and kind in ("npy", "parquet"):
        raise ValueError(f"{path} is not text, so it takes no CSV options. Pass its path alone.")
    if options or kind == "text":
        return "csv"
    if kind := kind or data_format(path):
        return kind
    raise ValueError(
        f"{path} does not end in .npy, .parquet, .csv or .txt. If it is text, use " + csv_option("sep") + "."
    )
