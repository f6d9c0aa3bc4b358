"""From paths, globs and folders to the files that they mean."""

import errno
import glob
import os
import re

from chanford.sources.atomic import Path

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zip", ".zst", ".lz4")
_FORMATS = {".npy": "npy", ".parquet": "parquet", ".pq": "parquet", ".csv": "csv", ".tsv": "csv"}


def format_of(path: str) -> str | None:
    """One of "npy", "parquet" and "csv", by the extension."""
    stem, extension = os.path.splitext(path.lower())
    if extension in COMPRESSIONS:
        return "csv" if format_of(stem) == "csv" else None
    return _FORMATS.get(extension)


def find_files(path: Path, only: str | None = None) -> list[str]:
    """The file itself, a folder's data files at any depth or a glob's matches, with part-2 before part-10."""
    name = os.path.expanduser(path)
    if os.path.isfile(name):
        return [name]
    if os.path.isdir(name):
        if not (found := [file for file in _in_folder(name) if only in (None, format_of(file))]):
            raise ValueError(
                f"the folder {name} holds no {'' if only else '.npy, .parquet, '}.csv or .tsv files"
            )
        return found
    if os.path.exists(name):
        raise ValueError(f"{name} is a pipe or a device. Save it as a file, or pass an iterator of chunks.")
    matches = sorted(glob.glob(name, recursive=True), key=_natural)
    files = [file for match in matches if not _is_note(match) for file in _in_folder(match) or [match]]
    if not (files := [file for file in dict.fromkeys(files) if os.path.isfile(file)]):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)
    return files


def _in_folder(folder: str) -> list[str]:
    def fail(error: OSError) -> None:
        raise error

    found, seen = [], set()
    for parent, folders, names in (
        os.walk(folder, onerror=fail, followlinks=True) if os.path.isdir(folder) else ()
    ):
        if (real := os.path.realpath(parent)) in seen:  # through a link, which must not count rows twice
            folders.clear()
            continue
        seen.add(real)
        folders[:] = [name for name in folders if "=" in name or not name.startswith((".", "_"))]
        found += [os.path.join(parent, name) for name in names if format_of(name) and name[0] not in ".~"]
    return sorted(found, key=_natural)


def _is_note(path: str) -> bool:
    """Whether this is one of the markers, such as _SUCCESS, that writers leave beside their data."""
    return os.path.basename(path).startswith("_") and not format_of(path)


def _natural(path: str) -> tuple[list[str | int], str]:
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"([0-9]+)", path))], path
