"""Files of one format, read one after another as a stream."""

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from chanford.sources.paths import find_files, format_of
from chanford.sources.streams import Needs, Pieces, Stream
from chanford.sources.table import Table

# Decoded pieces are kept for the next pass: a few always, and more once it is known that one will come.
_FEW_BYTES, _KEPT_BYTES = 1 << 22, 1 << 27


class Wanted(NamedTuple):
    """A column to decode."""

    position: int  # in this file
    model: int  # its position in the stream's sample, whose type it is to have
    number: bool
    label: bool


class File(ABC):
    """Opening one reads its header, and leaves nothing open."""

    sample: Table  # the columns, with no rows
    rows: int | None = None
    is_empty = False

    @abstractmethod
    def pieces(self, wanted: list[Wanted], model: Table, threads: int | None) -> Pieces: ...


class FileStream(Stream):
    """Decoding costs many times the arithmetic, so data that is small enough is decoded only once."""

    def __init__(self, files: Sequence[File], paths: Sequence[str]) -> None:
        self.files, self.paths = files, paths
        self.sample = next((file for file in files if not file.is_empty), files[0]).sample
        counts = [file.rows for file in files if file.rows is not None]
        self.rows = sum(counts) if len(counts) == len(files) else None
        self._allowance = _FEW_BYTES
        self._whole_bytes = 0  # the most that all the pieces were found, or foreseen, to take
        self._kept: dict[tuple[frozenset[int], ...], list[Table]] = {}  # by their columns; one entry at most

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}}

    def expect_rereading(self) -> None:
        self._allowance = _KEPT_BYTES

    def pieces(self, needs: Needs, threads: int | None) -> Pieces:
        columns = frozenset(needs.numbers), frozenset(needs.labels)
        if kept := self._kept.get(columns):
            yield from kept
            return
        self._kept, kept, size, rows = {}, [], 0, 0
        allowance = self._allowance  # another thread's pass may raise it, after some pieces were dropped
        with contextlib.closing(self._decode(*columns, threads)) as pieces:
            for piece in pieces:
                size, rows = size + piece.decoded_bytes, rows + piece.rows
                self._whole_bytes = max(self._whole_bytes, size * (self.rows or rows) // (rows or 1))
                if self._whole_bytes <= allowance:
                    kept.append(piece)
                else:
                    kept.clear()
                yield piece
        self._kept = {columns: kept}
        self.expect_rereading()  # any pass from now on is a second one

    def _decode(self, numbers: frozenset[int], labels: frozenset[int], threads: int | None) -> Pieces:
        for file in self.files:
            ours, theirs = self.sample.schema, file.sample.schema
            if ours.names is None or theirs.names is None:
                places = {j: j for j in range(min(ours.width, theirs.width))}
            else:
                position = {name: j for j, name in enumerate(theirs.names)}
                places = {j: position[name] for j, name in enumerate(ours.names) if name in position}
            wanted = [
                Wanted(places[j], j, j in numbers, j in labels)
                for j in sorted(numbers | labels)
                if j in places
            ]
            if not file.is_empty:  # whether its columns will do is for `Roles` to say, from the pieces
                yield from file.pieces(wanted, self.sample, threads)


def open_files(data: Any) -> FileStream:
    """A path, glob, folder or `cf.csv`, or a list of those."""
    from chanford.sources.csv_files import CsvFiles

    found: list[tuple[str, CsvFiles | None]] = []
    for each in data if isinstance(data, (list, tuple)) else [data]:
        if isinstance(each, CsvFiles):
            given = [each.path] if isinstance(each.path, (str, os.PathLike)) else each.path
            found += [(file, each) for path in given for file in find_files(path, "csv")]
        else:
            found += [(file, None) for file in find_files(each)]
    if not found:
        raise ValueError("the list of files is empty")
    formats = {"csv" if options else format_of(path): path for path, options in reversed(found)}
    if None in formats:
        raise ValueError(
            f"{formats[None]} does not end in .npy, .parquet, .csv or .tsv. If it is text, use cf.csv(path)."
        )
    if len(formats) > 1:
        raise ValueError(
            f"the files are of several formats: {' and '.join(formats.values())}. Choose with a glob."
        )
    paths = [path for path, _ in found]
    if "csv" in formats:
        from chanford.sources.csv_reading import CsvFile

        return FileStream([CsvFile(path, options or CsvFiles(path)) for path, options in found], paths)
    if "npy" in formats:
        from chanford.sources.npy_files import NpyFile

        return FileStream(list(map(NpyFile, paths)), paths)
    from chanford.sources.parquet_files import ParquetFile

    return FileStream(list(map(ParquetFile, paths)), paths)


def place_in(path: str, unit: str = "row", first: int = 0) -> Callable[[int], str]:
    """`Table.locate` for rows that are counted in this unit from `first`."""
    return lambda row: f"{unit} {first + row} of {path}"


@contextlib.contextmanager
def naming(path: str, what: str, *errors: type[Exception]) -> Iterator[None]:
    """Put the file's name in the errors of a library that decodes it."""
    errors += (OSError, EOFError)
    try:
        yield
    except errors as error:
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, os.strerror(error.errno), path) from error
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(f"{path} is truncated, damaged or not {what}: {cause}") from error
