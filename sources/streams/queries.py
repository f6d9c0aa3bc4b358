"""Lazy queries, which run again for each pass and are asked only for the columns that it needs."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from chanford.sources.chunks.roles import DATA
from chanford.sources.streams.stream import Needs, Pieces, Stream
from chanford.sources.tables.table import Table

_BATCH_ROWS, _SAMPLE_ROWS = 1 << 17, 256


class QueryStream(Stream):
    """A Polars LazyFrame, or a DuckDB relation."""

    may_change = True

    def __init__(self, query: Any, open_piece: Callable[..., Table]) -> None:
        self._query, self._open = query, functools.partial(open_piece, argument=DATA)
        self._is_polars = hasattr(query, "collect_schema")
        if self._is_polars:  # only values tell the length of lists
            schema = query.collect_schema()
            has_lists, self._names = any(dtype.is_nested() for dtype in schema.dtypes()), schema.names()
            self.sample = self._open(query.head(_SAMPLE_ROWS * has_lists).collect())
        else:
            has_lists, self._names = any("[" in str(dtype) for dtype in query.types), query.columns
            self.sample = self._open(query.limit(_SAMPLE_ROWS * has_lists).to_arrow_table())

    def pieces(self, needs: Needs, threads: int | None) -> Pieces:
        is_whole = not needs.chosen or self.sample.lists
        names = [name for name in self._names if is_whole or name in needs.columns] or self._names[:1]
        if self._is_polars:
            query = self._query.select(sys.modules["polars"].selectors.by_name(names))
            yield from map(self._open, query.collect_batches(chunk_size=_BATCH_ROWS, lazy=True))
        else:
            quoted = ", ".join('"' + name.replace('"', '""') + '"' for name in names)
            yield from map(
                self._open,
                (self._query if is_whole else self._query.project(quoted)).to_arrow_reader(_BATCH_ROWS),
            )
