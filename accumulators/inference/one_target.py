"""Passes over one of many targets."""

import dataclasses
import functools
from collections.abc import Iterator

from chanford.accumulators.arithmetic.dense import with_gaps_marked
from chanford.sources import Chunk, Schema, Source
from chanford.sources.chunks.selection import select_columns


def only_target(source: Source, column: int, marked: bool = False) -> Source:
    """The source with one column of y. If `marked`, a gap in another still omits the row."""
    (source := source.transformed(functools.partial(_only_target, column, marked))).targets = Schema(())
    return source


def _only_target(column: int, marked: bool, chunk: Chunk) -> Iterator[Chunk]:
    chunk, p = with_gaps_marked(chunk) if marked else chunk, chunk.schema.width
    arrays = select_columns(chunk.arrays, 0, p) + select_columns(chunk.arrays, p + column, p + column + 1)
    yield dataclasses.replace(chunk, arrays=arrays, targets=Schema(()))
