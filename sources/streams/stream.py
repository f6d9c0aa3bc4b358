"""A stream: one argument of a call that arrives as a series of tables, its pieces."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from chanford.sources.columns.schema import Name
from chanford.sources.tables.table import Table

PIECE_VALUES = 1 << 20
_MOST_PIECE_VALUES, _PIECE_ENTRIES = 1 << 24, 1 << 22

Pieces = Generator[Table, None, None]


class Needs(NamedTuple):
    """The columns that a pass will read, by name or else by position. A file need not decode the others."""

    numbers: Sequence[Name]
    labels: Sequence[Name] = ()
    kept: Sequence[Name] = ()  # to be shown, whatever they hold
    chosen: bool = False  # whether the caller picked them, so that files may differ in the others

    @property
    def columns(self) -> set[Name]:
        return {*self.numbers, *self.labels, *self.kept}


class Stream(ABC):
    sample: Table  # has the columns of every piece, but perhaps none of their rows
    rows: int | None = None
    repeatable = True
    paths: Sequence[str] = ()  # the files that it reads
    borrowed = False  # whether a piece is valid only until the next is asked for
    may_change = False  # whether code that is not ours makes the pieces anew for each pass
    revision = 0  # rises when a pass finds that a column has another type than earlier pieces gave it

    @abstractmethod
    def pieces(self, needs: Needs, threads: int | None) -> Pieces: ...

    def expect_rereading(self) -> None:  # noqa: B027
        """Be told that there will be several passes, so that what is costly to read may be kept."""

    def storage(self) -> list[NDArray[Any]]:
        """The arrays that its pieces are views of, as far as they are known."""
        return []

    def guarded_paths(self) -> Sequence[str]:
        """The files that no result may replace."""
        return self.paths


class SlicedStream(Stream):
    """Anything with a shape and row slicing. Only the calling thread touches it."""

    may_change = True

    def __init__(self, data: Any, open_piece: Callable[[Any], Table]) -> None:
        self._data, self._open, self.rows = data, open_piece, int(data.shape[0])
        self.sample = open_piece(data[0 : min(self.rows, 1)])

    def pieces(self, needs: Needs, threads: int | None) -> Pieces:
        start, size = 0, self._piece_rows()
        while start < (self.rows or 0):
            yield (piece := self._open(self._data[start : min(start + size, self.rows or 0)]))
            start += size
            if piece.sparse is not None:  # as from AnnData on disk: memory follows the entries
                size = max(1, min(8 * size, _PIECE_ENTRIES * size // (piece.sparse.entries + size)))

    def guarded_paths(self) -> Sequence[str]:
        path = getattr(getattr(self._data, "file", None), "filename", None)  # of an HDF5 data set
        return [path] if isinstance(path, str) else []

    def _piece_rows(self) -> int:
        """Whole chunks of HDF5 or Zarr storage, if they fit: each read decompresses all that it touches."""
        width, stored = self.sample.schema.width or 1, getattr(self._data, "chunks", None)
        grain = stored[0] if isinstance(stored, tuple) and isinstance(stored[0], int) else 1
        return max(1, min(math.ceil(PIECE_VALUES / width / grain) * grain, _MOST_PIECE_VALUES // width))


def side_by_side(arguments: Mapping[str, Iterator[Table]]) -> Iterator[dict[str, Table]]:
    """The arguments' pieces, cut wherever one of them ends so that they hold the same rows."""
    held, done = dict[str, Table](), 0
    while True:
        for role, pieces in arguments.items():
            if role not in held and (piece := next((piece for piece in pieces if piece.rows), None)):
                held[role] = piece
        if not held:
            return
        if len(held) < len(arguments):
            short, long = next(role for role in arguments if role not in held), next(iter(held))
            raise ValueError(f"{short} has length {done}, but {long} has more rows")
        rows = min(piece.rows for piece in held.values())
        yield {role: piece.between(0, rows) for role, piece in held.items()}
        held = {role: piece.between(rows, piece.rows) for role, piece in held.items() if piece.rows > rows}
        done += rows
