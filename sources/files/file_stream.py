"""Files of one format, read one after another as a stream."""

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from chanford.sources.files.partition_columns import Partition
from chanford.sources.streams.stream import Needs, Pieces, Stream
from chanford.sources.tables.frames import FrameTable
from chanford.sources.tables.table import Table

# Decoded pieces are kept for the next pass: a few always, and more once it is known that one will come.
_FEW_BYTES, _KEPT_BYTES = 1 << 22, 1 << 27


class File(ABC):
    """Opening one reads its header, and leaves nothing open."""

    sample: Table  # the columns, with no rows
    rows: int | None = None
    is_empty = False
    revision = 0  # as in `Stream`

    @abstractmethod
    def pieces(self, needs: Needs, threads: int | None) -> Pieces:
        """Tables with the sample's columns, of which those in `needs` are decoded."""


class FileStream(Stream):
    """Decoding costs many times the arithmetic, so data that is small enough is decoded only once."""

    def __init__(self, files: Sequence[File], paths: Sequence[str], partitions: Sequence[Partition]) -> None:
        self.files, self.paths, self._partitions = files, paths, partitions
        self.samples = [
            _with(partition, file.sample)
            for file, partition in zip(files, partitions, strict=True)
            if not file.is_empty
        ]
        self.sample = self.samples[0] if self.samples else _with(partitions[0], files[0].sample)
        counts = [file.rows for file in files if file.rows is not None]
        self.rows = sum(counts) if len(counts) == len(files) else None
        self._allowance = _FEW_BYTES
        self._whole_bytes = 0  # the most that all the pieces were found, or foreseen, to take
        self._kept: dict[Any, list[Table]] = {}  # by their columns; one entry at most

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}}

    @property
    def revision(self) -> int:  # type: ignore[override]
        return self.files[0].revision

    def expect_rereading(self) -> None:
        self._allowance = _KEPT_BYTES

    def pieces(self, needs: Needs, threads: int | None) -> Pieces:
        columns = *map(frozenset, (needs.numbers, needs.labels, needs.kept)), self.revision
        if kept := self._kept.get(columns):
            yield from kept
            return
        self._kept, kept, size, rows = {}, [], 0, 0
        allowance = self._allowance  # another thread's pass may raise it, after some pieces were dropped
        with contextlib.closing(self._decode(needs, threads)) as pieces:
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

    def _decode(self, needs: Needs, threads: int | None) -> Pieces:
        for file, partition in zip(self.files, self._partitions, strict=True):
            if not file.is_empty:  # whether its columns will do is for `Picker` to say, from the pieces
                with contextlib.closing(file.pieces(needs, threads)) as pieces:
                    yield from (_with(partition, piece) for piece in pieces)


def _with(partition: Partition, table: Table) -> Table:
    return partition.added_to(table) if isinstance(table, FrameTable) else table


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
