"""The tables of X and of each role for the same rows, cut into chunks."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.sources.chunks.chunk import OMIT_ADVICE, Chunk, as_floats
from chanford.sources.chunks.fingerprints import Fingerprint
from chanford.sources.chunks.roles import DATA, ROLES, WEIGHTS
from chanford.sources.columns.labels import BadRow, MissingLabel
from chanford.sources.columns.schema import Name
from chanford.sources.columns.times import as_times
from chanford.sources.streams.stream import Needs
from chanford.sources.tables.table import CATEGORIES, Table

# Values in a chunk. Below the least, handing it to a thread costs more than it saves.
LEAST_VALUES, MOST_VALUES, _MOST_COPIED, _MOST_SQUARE = 1 << 18, 1 << 21, 1 << 19, 1 << 23
_MOST_ENTRIES = 1 << 25  # in a sparse chunk, which is a view, and which threads share
LEAST_ROWS = 4096  # a merge costs about as much as a hundred rows


@dataclass(slots=True)
class Aligned:
    data: Table
    omit: bool
    y: Table | None = None
    roles: dict[str, Table] = field(default_factory=dict)  # all but y
    categoricals: dict[Name, Table] | None = None
    bases: Any = None  # the base level of each categorical column, or None
    kept: dict[Name, Table] | None = None
    order: tuple[Name, ...] | None = None  # the columns of X, categoricals included
    needs: Needs | None = None  # what was taken from the data, if not all of it
    index: Any = None

    def tables(self) -> list[Table]:
        return [self.data, *filter(None, [self.y]), *self.roles.values(), *(self.categoricals or {}).values()]

    def bounds(
        self, least_rows: int = LEAST_ROWS, most_rows: int | None = None, among: int = 0, sparse: bool = False
    ) -> list[tuple[int, int]]:
        """Where each chunk starts and stops. This depends on the data alone, never on the threads.

        Chunks are larger if these rows are `among` many more, which keep the other threads busy. If they may
        stay `sparse`, their entries count.
        """
        data, y = self.data, self.y
        rows, width = (
            data.rows,
            data.schema.width + (y.schema.width if y else 0) + len(self.categoricals or ()),
        )
        width = width or 1
        if sparse and data.sparse is not None:
            stored = data.sparse[data.first : data.first + rows]
            cuts = (
                [0, rows] if stored.by_column else stored.cuts(_MOST_ENTRIES, 1 + width - data.schema.width)
            )
            return list(itertools.pairwise(sorted({*cuts, *range(0, rows, most_rows or rows or 1)}))) or [
                (0, 0)
            ]
        if rows * width <= LEAST_VALUES and most_rows is None:
            return [(0, rows)]
        if data.copies or (y and y.copies):
            square = min(least_rows, 2 * width, _MOST_SQUARE // width)  # about the size of a scatter
            most = max(_MOST_COPIED // width, min(LEAST_ROWS, MOST_VALUES // width), square, 1)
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

    def chunk(
        self, start: int, stop: int, offset: int, threads: int | None = 1, sparse: bool = False
    ) -> Chunk:
        """Rows `start` to `stop`, the first of which is row `offset` of the source."""
        data = self.data
        chunk = Chunk([], data.schema, None, {}, offset, self.omit, threads)
        if data.locate:
            chunk.locate = _shifted(data.locate, data.first + start)
        argument = DATA
        try:
            if sparse and data.sparse is not None and data.schema.width:
                chunk.arrays = [data.sparse[data.first + start : data.first + stop]]
            elif data.schema.width:
                chunk.arrays = data.read(start, stop)
            if self.categoricals:
                chunk.categoricals = {
                    name: table.categorical(start, stop)._replace(base=self.bases[name])
                    for name, table in self.categoricals.items()
                }
            if self.kept:
                chunk.kept = {name: table.labels(start, stop) for name, table in self.kept.items()}
            if self.y:
                argument, chunk.targets = "y", self.y.schema
                chunk.arrays += self.y.read(start, stop)
            chunk.arrays = chunk.arrays or [np.empty((stop - start, 0), bool)]
            for argument, table in sorted(self.roles.items(), key=_weights_first) if self.roles else ():
                chunk = _with_role(chunk, argument, table, start, stop)
        except BadRow as bad:
            advice = ". " + bad.advice + "." if bad.advice else ""
            raise bad.kind(f"{argument} has {bad.found} at {chunk.place(bad.row)}" + advice) from None
        return chunk

    def fingerprint(self, chunk: Chunk, start: int, offset: int) -> Fingerprint:
        """That of the chunk from row `start`, which is the same whether its rows were left sparse or not."""
        if self.data.sparse is not None and self.data.schema.width:
            first = self.data.first + start
            mixed = self.data.sparse[first : first + chunk.rows].by_row.to_scipy() @ _mixer(
                chunk.schema.width
            )
            chunk = dataclasses.replace(chunk, arrays=[mixed, *chunk.arrays[1:]])
        return Fingerprint.of(chunk, offset)


@functools.lru_cache(2)
def _mixer(width: int) -> NDArray[np.float64]:
    return np.random.default_rng(0).uniform(1, 2, (width, 1))


Span = tuple[Aligned, int, int, int]  # a chunk's start and stop in some aligned tables, and its offset


def _weights_first(item: tuple[str, Table]) -> bool:
    """A row that lacks a value in another role is omitted through its weight."""
    return item[0] not in WEIGHTS


def _with_role(chunk: Chunk, role: str, table: Table, start: int, stop: int) -> Chunk:
    holds, missing = ROLES[role].holds, None
    if holds == "labels":
        try:
            if role == "by" and table.holds(0) == CATEGORIES:
                keys = table.categorical(start, stop)
                values, chunk.declared_keys = keys.keys(), keys.levels if keys.declared else None
            else:
                values = table.keys(start, stop)
        except MissingLabel:
            if not ROLES[role].may_be_missing:
                raise
            codes, levels, *_ = table.categorical(start, stop)
            values, missing = levels.take(codes) if len(levels) else codes, codes < 0  # any label will do
    elif holds == "times":
        values = as_times(table.times(start, stop)) if stop > start else np.empty(0, np.int64)
    elif holds == "weights":  # kernels check these
        values = table.read(start, stop)[0]
    else:
        values = np.hstack([as_floats(array) for array in table.read(start, stop)])
        missing = np.isnan(values).any(axis=1)
    chunk.roles = {**chunk.roles, role: values}
    if missing is None or not missing.any():
        return chunk
    if not chunk.omit:
        raise BadRow(int(missing.argmax()), "a missing label" if holds == "labels" else "NaN", OMIT_ADVICE)
    chunk.has_gaps_in_roles = True
    return chunk.omitting(missing)


def _shifted(locate: Callable[[int], str], first: int) -> Callable[[int], str]:
    return lambda row: locate(first + row)
