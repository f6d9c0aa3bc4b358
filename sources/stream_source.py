"""Passes on this machine's threads, over arguments that arrive in pieces."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from chanford.sources.aligned import Aligned
from chanford.sources.local import LocalSource, Rounds, Span
from chanford.sources.roles import DATA, Roles, check_length
from chanford.sources.streams import Needs, Stream, side_by_side
from chanford.sources.table import Table


class StreamSource(LocalSource):
    """Some argument comes in pieces. The calling thread reads them while the others compute."""

    def __init__(
        self, inputs: Mapping[str, Table | Stream], roles: Roles, threads: int | None, progress: bool | None
    ) -> None:
        rows = inputs[DATA].rows
        for role, each in inputs.items():
            check_length(roles.name_of(role), each.rows, rows)
            rows = each.rows if rows is None else rows
        samples = {role: each.sample if isinstance(each, Stream) else each for role, each in inputs.items()}
        first = roles.select({role: sample.between(0, 0) for role, sample in samples.items()})
        super().__init__(first, roles, rows, threads, progress)
        streams = [each for each in inputs.values() if isinstance(each, Stream)]
        self.repeatable = all(stream.repeatable for stream in streams)
        self.paths = [path for stream in streams for path in stream.paths]
        self._borrowed = any(stream.borrowed for stream in streams)
        self._inputs, self._following, self._known_rows = inputs, roles.following(first), rows

    @property
    def index(self) -> Any:
        indexes = (each.index for each in self._inputs.values() if isinstance(each, Table))
        return next((index for index in indexes if index is not None), None)

    def _rounds(self, least_rows: int, most_rows: int | None, whole: bool) -> Rounds:
        with contextlib.ExitStack() as opened:
            pieces: dict[str, Iterator[Table]] = {
                role: opened.enter_context(
                    contextlib.closing(each.pieces(self._needs(role, each), self.threads))
                )
                if isinstance(each, Stream)
                else iter([each])
                for role, each in self._inputs.items()
            }
            rounds = self._spans(pieces, least_rows, most_rows, whole)
            yield from rounds if self._borrowed else [(span for spans in rounds for span in spans)]

    def _needs(self, role: str, stream: Stream) -> Needs:
        every = range(stream.sample.schema.width)
        return (role == DATA and self._first.needs) or (Needs((), every) if role == "keys" else Needs(every))

    def _spans(
        self, pieces: Mapping[str, Iterator[Table]], least_rows: int, most_rows: int | None, whole: bool
    ) -> Iterator[list[Span]]:
        done = 0
        for tables in side_by_side(pieces, self._roles.name_of):
            aligned = select_piece(self._following, tables)
            among = 0 if self._borrowed else self._known_rows or done
            bounds = [(0, aligned.data.rows)] if whole else aligned.bounds(least_rows, most_rows, among)
            yield [(aligned, start, stop, done + start) for start, stop in bounds]
            done += aligned.data.rows
        if self.rows not in (None, done):
            raise ValueError(
                f"the data had {self.rows} rows, but now gave {done}. It must be the same on every pass: "
                "a function has to return a new iterator each time, and a file must not change."
            )
        self.rows = done
        if not done:
            yield [(self._first, 0, 0, 0)]


def select_piece(roles: Roles, tables: Mapping[str, Table]) -> Aligned:
    """`roles.select` for a later piece, whose errors say which."""
    try:
        return roles.select(tables)
    except (TypeError, ValueError) as error:
        if origin := next((table.origin for table in tables.values() if table.origin), None):
            raise type(error)(f"{origin}: {error}") from None
        raise
