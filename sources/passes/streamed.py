"""Passes on this machine's threads, over arguments that arrive in pieces."""

import contextlib
import copy
import dataclasses
import pickle
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, Self

from chanford.sources.arguments.aligned import LEAST_ROWS, Aligned, Span
from chanford.sources.arguments.options import Options
from chanford.sources.arguments.picking import Picker, check_length
from chanford.sources.chunks.chunk import Chunk
from chanford.sources.chunks.fingerprints import ROUNDING, Fingerprint, History, stamp_of
from chanford.sources.chunks.roles import DATA, holds_labels
from chanford.sources.output.destination import Inputs
from chanford.sources.passes.in_memory import Cut, LocalSource, Rounds
from chanford.sources.passes.source import Reduction
from chanford.sources.streams.iterators import IteratorStream
from chanford.sources.streams.stream import Needs, Stream, side_by_side
from chanford.sources.system.messages import csv_option, message_of, option
from chanford.sources.tables.table import Table


class StreamSource(LocalSource):
    """Some argument comes in pieces. The calling thread reads them while the others compute."""

    in_memory = False
    _copy: "_Copy | None" = None

    def __init__(self, inputs: Mapping[str, Table | Stream], picker: Picker, options: Options) -> None:
        rows = inputs[DATA].rows
        for role, each in inputs.items():
            check_length(role, each.rows, rows)
            rows = each.rows if rows is None else rows
        samples = {role: each.sample if isinstance(each, Stream) else each for role, each in inputs.items()}
        first = picker.select({role: sample.between(0, 0) for role, sample in samples.items()})
        super().__init__(first, picker, rows, options)
        self._streams = streams = [each for each in inputs.values() if isinstance(each, Stream)]
        self.repeatable = all(stream.repeatable for stream in streams)
        self.is_iterated = isinstance(inputs[DATA], IteratorStream)
        self.may_change = any(stream.may_change for stream in streams)
        self.history.rounding = ROUNDING * self.may_change
        self.history.stamps = {path: stamp_of(path) for stream in streams for path in stream.paths}
        self._borrowed = any(stream.borrowed for stream in streams)
        self._arguments, self._following, self._known_rows = inputs, picker.following(first), rows

    @property
    def index(self) -> Any:
        indexes = (each.pandas_index for each in self._arguments.values() if isinstance(each, Table))
        return next((index for index in indexes if index is not None), None)

    @property
    def _on_device(self) -> bool:
        return self._first.data.on_device and not self._copy

    def frozen(self) -> Self:
        source = copy.copy(self)
        with contextlib.closing(self._run(_as_bytes, LEAST_ROWS, None, ordered=False)) as chunks:
            source._copy = _Copy(chunks)
        source.may_change, source.history = False, History(self.rows)
        return source

    def _inputs(self) -> Inputs:
        arrays = [array for each in self._arguments.values() for array in each.storage()]
        return Inputs.of([path for stream in self._streams for path in stream.guarded_paths()], arrays)

    def _reduce(self, reduction: Reduction) -> Any:
        revisions = [stream.revision for stream in self._streams]
        try:
            return super()._reduce(reduction)
        except TypeError:  # perhaps labels that began as numbers have turned out to be text
            if not self.repeatable or revisions == [stream.revision for stream in self._streams]:
                raise
        self.history.fingerprints = ()
        return self._reduce(reduction)

    def _rounds(self, cut: Cut, ordered: bool) -> Rounds:
        if self._copy:
            yield self._copy.spans()
            return
        self.history.check_files()
        is_again = self.rows is not None
        with contextlib.ExitStack() as opened:
            pieces = dict[str, Iterator[Table]]()
            for role, each in self._arguments.items():
                if isinstance(each, Table):
                    pieces[role] = iter([each])
                    continue
                read = opened.enter_context(
                    contextlib.closing(each.pieces(self._needs(role, each), self.options.threads))
                )
                pieces[role] = map(_in_sure_places, read) if ordered or len(self._arguments) > 1 else read
            rounds = self._spans(pieces, cut)
            yield from rounds if self._borrowed else [(span for spans in rounds for span in spans)]
        if is_again:  # a first pass may take a file that is still growing
            self.history.check_files()

    def _needs(self, role: str, stream: Stream) -> Needs:
        every = stream.sample.schema.names or range(stream.sample.schema.width)
        return (role == DATA and self._first.needs) or (
            Needs((), every) if holds_labels(role) else Needs(every)
        )

    def _spans(self, pieces: Mapping[str, Iterator[Table]], cut: Cut) -> Iterator[list[Span]]:
        done = 0
        for tables in side_by_side(pieces):
            aligned = select_piece(self._following, tables)
            among = 0 if self._borrowed else self._known_rows or done
            bounds = cut(aligned, among)
            first, done = done, done + aligned.data.rows
            if self.rows is None or done <= self.rows:  # tasks may hold a value for each row that is known
                yield [(aligned, start, stop, first + start) for start, stop in bounds]
        if self.rows not in (None, done):
            raise ValueError(
                f"the data had {self.rows} rows, but now gave {done}. It must be the same on every pass: "
                "a function has to return a new iterator each time, and a file must not change."
            )
        self.history.rows = done
        if not done:
            yield [(self._first, 0, 0, 0)]


def _in_sure_places(piece: Table) -> Table:
    if piece.skipped_row:
        raise ValueError(
            f"{piece.skipped_row} is empty, and here the places of the rows matter. "
            "If it is a row of missing values, use "
            + csv_option("keep_empty_rows", True)
            + ", and if it is no row, "
            + option("keep_empty_rows", False)
            + "."
        )
    return piece


def _as_bytes(chunk: Chunk) -> bytes:
    return pickle.dumps(dataclasses.replace(chunk, locate=None), pickle.HIGHEST_PROTOCOL)


class _Copy:
    """The chunks of one pass, in memory while they are few and otherwise in a temporary file."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._file = tempfile.SpooledTemporaryFile(1 << 27)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._sizes = [self._file.write(chunk) for chunk in chunks]

    def spans(self) -> Iterator[Any]:
        self._file.seek(0)
        for size in self._sizes:
            chunk = pickle.loads(self._file.read(size))
            yield _Ready(chunk), 0, chunk.rows, chunk.offset


@dataclasses.dataclass
class _Ready:
    """What stands for aligned tables whose one chunk is already made."""

    made: Chunk

    def chunk(self, start: int, stop: int, offset: int, threads: int | None, sparse: bool) -> Chunk:
        return dataclasses.replace(self.made, threads=threads)

    def fingerprint(self, chunk: Chunk, start: int, offset: int) -> Fingerprint:
        return Fingerprint.of(chunk, offset)


def select_piece(picker: Picker, tables: Mapping[str, Table]) -> Aligned:
    """`picker.select` for a later piece, whose errors say which."""
    try:
        return picker.select(tables)
    except (TypeError, ValueError) as error:
        if origin := next((table.origin for table in tables.values() if table.origin), None):
            raise type(error)(f"{origin}: " + message_of(error)) from None
        raise
