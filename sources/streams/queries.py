"""Polars' lazy queries, which run again for each pass."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from chanford.sources.chunks.roles import DATA
from chanford.sources.streams.stream import Needs, Pieces, Stream
from chanford.sources.tables.table import Table

_BATCH_ROWS = 1 << 17


class QueryStream(Stream):
    may_change = True

    def __init__(self, query: Any, open_piece: Callable[..., Table]) -> None:
        self._query, self._open = query, functools.partial(open_piece, argument=DATA)
        has_lists = any(dtype.is_nested() for dtype in query.collect_schema().dtypes())
        self.sample = self._open(
            query.head(256 * has_lists).collect()
        )  # only values tell the length of lists

    def pieces(self, needs: Needs, threads: int | None) -> Pieces:
        query, names = self._query, self._query.collect_schema().names()
        if needs.chosen and not self.sample.lists:
            query = query.select(
                sys.modules["polars"].selectors.by_name(*(name for name in names if name in needs.columns))
            )
        yield from map(self._open, query.collect_batches(chunk_size=_BATCH_ROWS, lazy=True))
