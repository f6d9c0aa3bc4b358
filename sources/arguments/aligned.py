"""The tables of X, y, the weights and the labels for the same rows, cut into chunks."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from chanford.sources.chunks.chunk import OMIT_ADVICE, Chunk
from chanford.sources.columns.labels import BadRow, MissingLabel
from chanford.sources.columns.schema import Name
from chanford.sources.streams.stream import Needs
from chanford.sources.tables.table import Table

# Values in a chunk. Below the least, handing it to a thread costs more than it saves.
LEAST_VALUES, MOST_VALUES, _MOST_COPIED = 1 << 18, 1 << 21, 1 << 19
LEAST_ROWS = 4096  # a merge costs about as much as a hundred rows


@dataclass(slots=True)
class Aligned:
    data: Table
    omit: bool
    y: Table | None = None
    fweights: Table | None = None
    aweights: Table | None = None
    keys: Table | None = None
    keys_argument: str = "by"
    factors: dict[Name, Table] | None = None
    bases: dict[Name, Any] | None = None  # the base level of each factor that was given one
    kept: dict[Name, Table] | None = None
    order: tuple[Name, ...] | None = None  # the columns of X, factors included
    needs: Needs | None = None  # what was taken from the data, if not all of it
    index: Any = None

    def tables(self) -> list[Table]:
        tables = self.data, self.y, self.fweights, self.aweights, self.keys, *(self.factors or {}).values()
        return [table for table in tables if table]

    def bounds(
        self, least_rows: int = LEAST_ROWS, most_rows: int | None = None, among: int = 0
    ) -> list[tuple[int, int]]:
        """Where each chunk starts and stops. This depends on the data alone, never on the threads.

        Chunks are larger if these rows are `among` many more, which keep the other threads busy.
        """
        data, y = self.data, self.y
        rows, width = data.rows, data.schema.width + (y.schema.width if y else 0) + len(self.factors or ())
        width = width or 1
        if rows * width <= LEAST_VALUES and most_rows is None:
            return [(0, rows)]
        if data.copies or (y and y.copies):
            most = max(_MOST_COPIED // width, min(LEAST_ROWS, MOST_VALUES // width), 1)
        else:
            most = max(
                min(max(max(rows, among) * width >> 4, LEAST_VALUES), MOST_VALUES) // width, least_rows
            )
        breaks = [row - data.first for row in data.breaks if 0 < row - data.first < rows]
        if len(breaks) * LEAST_VALUES > rows * width:  # so many that copying across them is cheaper
            breaks = []
        bounds = []
        for start, stop in itertools.pairwise([0, *breaks, rows]):
            count = -(-(stop - start) // min(most, most_rows or most))
            count += count % 2 if 1 < count < 16 else 0  # an odd one out would leave a core idle
            size = -(-(stop - start) // (count or 1))  # equal parts
            bounds += [(first, min(first + size, stop)) for first in range(start, stop, size or 1)]
        return bounds or [(0, 0)]

    def chunk(self, start: int, stop: int, offset: int, threads: int | None = 1) -> Chunk:
        """Rows `start` to `stop`, the first of which is row `offset` of the source."""
        data = self.data
        chunk = Chunk([], data.schema, None, None, None, offset, self.omit, threads)
        if data.locate:
            chunk.locate = _shifted(data.locate, data.first + start)
        argument = "the data"
        try:
            chunk.arrays = data.read(start, stop) if data.schema.width else []
            if self.factors:
                chunk.factors = {name: table.factor(start, stop) for name, table in self.factors.items()}
                for name, base in (self.bases or {}).items():
                    chunk.factors[name] = chunk.factors[name]._replace(base=base)
            if self.kept:
                chunk.kept = {name: table.labels(start, stop) for name, table in self.kept.items()}
            if self.y:
                argument, chunk.targets = "y", self.y.schema
                chunk.arrays += self.y.read(start, stop)
            chunk.arrays = chunk.arrays or [np.empty((stop - start, 0), bool)]
            if self.fweights:
                argument = "fweights"
                chunk.fweights = self.fweights.read(start, stop)[0]
            if self.aweights:
                argument = "aweights"
                chunk.aweights = self.aweights.read(start, stop)[0]
            if self.keys:
                argument = self.keys_argument
                chunk = self._with_keys(chunk, self.keys, start, stop)
        except BadRow as bad:
            advice = f". {bad.advice}." if bad.advice else ""
            raise bad.kind(f"{argument} has {bad.found} at {chunk.place(bad.row)}{advice}") from None
        return chunk

    def _with_keys(self, chunk: Chunk, keys: Table, start: int, stop: int) -> Chunk:
        try:
            chunk.keys = keys.keys(start, stop)
        except MissingLabel as missing:
            if self.keys_argument == "by":  # no group could count the row as omitted
                raise
            if not self.omit:
                missing.advice = OMIT_ADVICE
                raise
            codes, levels, *_ = keys.factor(start, stop)
            chunk = chunk.omitting(codes < 0)
            chunk.keys = levels.take(codes) if len(levels) else codes  # such a row may have any key
        return chunk


def _shifted(locate: Callable[[int], str], first: int) -> Callable[[int], str]:
    return lambda row: locate(first + row)
