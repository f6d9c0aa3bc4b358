"""From paths, globs and folders to the files that they mean."""

import errno
import glob
import importlib.util
import itertools
import os
import re
from collections.abc import Iterable
from pathlib import PurePath
from typing import NamedTuple

from chanford.sources.files.formats import format_of
from chanford.sources.system.atomic_write import Path

# Table formats whose log says which files count, by the entry that marks each, and how to get those rows.
_LOGS = {
    "_delta_log": ("a Delta table", "deltalake.DeltaTable(path).to_pyarrow_dataset()"),
    "metadata/*.metadata.json": ("an Iceberg table", "its scan().to_arrow_batch_reader(), from pyiceberg"),
    ".hoodie": ("a Hudi table", "the batches of hudi.HudiTable(path).read_snapshot()"),
}
_NUMBERS = rb"(?:[-+.]*\d[-+.:/\deE]*|NA|nan|NaN)"
_LINE_OF_NUMBERS = re.compile(
    rb"(?m)^[ \t]*(?:\S{1,64}[ \t,;|]+)?(?:%b(?:[ \t,;|]+|(?=\r?$)))++\r?$" % _NUMBERS
)
_NOTE = re.compile("readme|licen[cs]e|notes?\\b|changes|requirements", re.IGNORECASE)


class Found(NamedTuple):
    paths: list[str]
    root: str  # the folder below which they were looked for


def find_files(path: Path, only_text: bool = False) -> Found:
    """The file itself, a folder's data files at any depth or a glob's matches, with part-2 before part-10."""
    name = os.path.expanduser(path)
    if os.path.isfile(name):
        return Found([name], os.path.dirname(name))
    if os.path.isdir(name):
        root, files = name, _in_folder(name, only_text)
        if not files:
            raise ValueError(
                f"the folder {name} holds no {'' if only_text else '.npy, .parquet, '}.csv or .tsv files"
            )
    elif os.path.exists(name):
        raise ValueError(f"{name} is a pipe or a device. Save it as a file, or pass an iterator of chunks.")
    else:
        root, files = _matches_of(name, only_text)
    refuse_logs({root or ".", *map(os.path.dirname, files)})
    direct_first = sorted(files, key=lambda file: (_through_link(file, root), len(file)), reverse=True)
    once = {(os.path.realpath(os.path.dirname(file)), os.path.basename(file)): file for file in direct_first}
    return Found(sorted(once.values(), key=_natural), root)


def _matches_of(pattern: str, only_text: bool) -> tuple[str, list[str]]:
    parts = PurePath(pattern).parts
    fixed = list(itertools.takewhile(lambda part: not glob.has_magic(part), parts))
    root, asks_for_hidden = os.path.join("", *fixed), any(map(_is_hidden, parts[len(fixed) :]))
    matches = [
        each for each in glob.glob(pattern, recursive=True) if asks_for_hidden or _is_shown(each, root)
    ]
    files = [each for each in matches if os.path.isfile(each)]
    if parts[-1:] != ("**",):  # which has matched the files in its folders too
        files += [file for each in matches if os.path.isdir(each) for file in _in_folder(each, only_text)]
    if not files:
        refuse_logs([root or "."])
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), pattern)
    return root, files


def _in_folder(folder: str, only_text: bool) -> list[str]:
    """Text files may be notes. They are data if any of them has a line of numbers, and then all are."""
    refuse_logs([folder])
    kinds = {file: data_format(file) for file in _listing(folder) if _is_shown(file, folder)}
    files = [
        file
        for file, kind in kinds.items()
        if kind == "csv" or (kind in ("npy", "parquet") and not only_text)
    ]
    texts = [
        file for file, kind in kinds.items() if kind == "text" and not _NOTE.match(os.path.basename(file))
    ]
    if not (table := next(filter(_has_numbers, texts), None)):
        return files
    if files:
        raise ValueError(f"the files are of several formats: {files[0]} and {table}. Choose with a glob.")
    return texts


def _has_numbers(path: str) -> bool:
    """Whether a line is all numbers, after a label at most. A compressed file is taken to have one."""
    with open(path, "rb") as file:
        start = file.read(1 << 16).replace(b"\0", b"")  # which reads the digits of UTF-16 too
    return not path.lower().endswith(("txt", "dat", "data", "tab")) or bool(_LINE_OF_NUMBERS.search(start))


def _listing(folder: str) -> list[str]:
    if not importlib.util.find_spec("pyarrow"):  # then only NumPy's files can be read anyway
        return glob.glob(os.path.join(glob.escape(folder), "**", "*.*"), recursive=True)
    from pyarrow import fs  # what `pyarrow.dataset` lists a folder by. That takes half a second to import.

    entries = fs.LocalFileSystem().get_file_info(
        fs.FileSelector(root := os.path.abspath(folder), recursive=True)
    )
    return [os.path.join(folder, os.path.relpath(entry.path, root)) for entry in entries if entry.is_file]


def data_format(path: str) -> str | None:
    """`format_of`, but Hive and Athena give their Parquet files no extension."""
    if os.path.splitext(path)[1]:
        return format_of(path)
    with open(path, "rb") as file:
        return "parquet" if file.read(4) == b"PAR1" else None


def refuse_logs(folders: Iterable[str]) -> None:
    """Raise if one of these folders is in a table that keeps the files of deleted rows."""
    for folder in {each for given in folders for each in _with_partition_parents(given)}:
        for entry, (kind, reader) in _LOGS.items():
            if glob.glob(os.path.join(glob.escape(folder), entry)):
                raise ValueError(
                    f"{folder} is {kind}, whose files also hold rows that were deleted. In Python, pass "
                    f"{reader}."
                )


def _with_partition_parents(folder: str) -> list[str]:
    parent, name = os.path.split(os.path.abspath(folder))
    return [folder, *_with_partition_parents(parent)] if "=" in name or name == "data" else [folder]


def _is_hidden(name: str) -> bool:
    """Writers mark their notes and drafts so. A partition's column may start with an underscore, though."""
    return name.startswith((".", "~")) or (name.startswith("_") and "=" not in name)


def _is_shown(path: str, root: str) -> bool:
    return not any(map(_is_hidden, PurePath(os.path.relpath(path, root or ".")).parts))


def _through_link(path: str, root: str) -> bool:
    below = os.path.relpath(os.path.dirname(path) or ".", root or ".")
    return os.path.realpath(os.path.dirname(path)) != os.path.normpath(
        os.path.join(os.path.realpath(root), below)
    )


def _natural(path: str) -> tuple[list[str | int], str]:
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"([0-9]+)", path))], path
