"""What Dask's workers run: the work of a pass on one partition."""

import copy
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from chanford.sources.arguments.inputs import open_table
from chanford.sources.arguments.picking import Picker
from chanford.sources.chunks.chunk import Chunk
from chanford.sources.chunks.fingerprints import ROUNDING, Fingerprint
from chanford.sources.chunks.roles import DATA
from chanford.sources.passes.source import Part, Reduction


@dataclass
class Chunks:
    """Those of one partition, whose first row is row `offset` of the source."""

    picker: Picker
    least_rows: int
    offset: int
    rows: int | None  # what an earlier pass found
    fingerprint: Fingerprint | None
    sparse: bool  # whether sparse rows may stay so
    pieces: Mapping[str, Any]
    seen: Fingerprint | None = None  # of the rows so far, if it is wanted

    def __iter__(self) -> Iterator[Chunk]:
        tables = {role: open_table(piece, role) for role, piece in self.pieces.items()}
        aligned = self.picker.select(tables)
        self.seen = Fingerprint() if self.fingerprint else self.seen
        if self.rows not in (None, aligned.data.rows):
            raise ValueError(
                f"a partition should have {self.rows:,} rows, but gave {aligned.data.rows:,}. If the data "
                "changes between passes, persist() it. If an array's chunks are wrong, compute_chunk_sizes()."
            )
        for start, stop in aligned.bounds(self.least_rows, sparse=self.sparse):
            chunk = aligned.chunk(start, stop, self.offset + start, sparse=self.sparse)
            self.seen = self.seen and self.seen.plus(aligned.fingerprint(chunk, start, start))
            yield chunk
        if self.fingerprint and self.seen:
            self.seen.check_rows(self.fingerprint, ROUNDING)
            self.seen.check_order(self.fingerprint, ROUNDING)


def work_on(work: Callable[..., Any], chunks: Callable[..., Chunks], *more: Any, **pieces: Any) -> Any:
    return work(chunks(pieces), *more)


class Partial(NamedTuple):
    """The summary of some partitions, or their first error. If raised, the quickest task's would win."""

    summary: Any
    lengths: list[int]
    fingerprints: list[Fingerprint]
    error: Exception | None = None


def reduce_partition(reduction: Reduction, watching: bool, chunks: Chunks) -> Partial:
    summary, rows, chunks.seen = None, 0, Fingerprint() if watching else None
    try:
        for k, chunk in enumerate(chunks):
            part = reduction.summarise(chunk)
            summary, rows = reduction.merge(summary, part) if k else part, rows + chunk.rows
    except (TypeError, ValueError) as error:
        return Partial(None, [], [], error)
    return Partial(summary, [rows], [chunks.seen or Fingerprint()])


def merge_all(merge: Callable[[Any, Any], Any], *parts: Partial) -> Partial:
    if failed := next((part for part in parts if part.error), None):
        return failed
    summary = functools.reduce(merge, (copy.deepcopy(part.summary) for part in parts))
    lengths = [rows for part in parts for rows in part.lengths]
    return Partial(summary, lengths, [each for part in parts for each in part.fingerprints])


def scan_partition(
    step: Callable[[Any, Chunk, Part], Any], shape: tuple[int, ...], every: int, chunks: Chunks, carry: Any
) -> tuple[Any, Part]:
    rows = len(range(-chunks.offset % every, chunks.pieces[DATA].shape[0], every))
    carry, block, done = copy.deepcopy(carry), np.empty((rows, *shape)), 0
    for chunk in chunks:
        start, done = done, done + len(range(-chunk.offset % every, chunk.rows, every))
        carry = step(carry, chunk, block[start:done])
    return carry, block


def skip_partition(
    step: Callable[[Any, Chunk, Part], Any], shape: tuple[int, ...], chunks: Chunks, carry: Any
) -> Any:
    """The carry after a partition, without its results."""
    carry = copy.deepcopy(carry)
    for chunk in chunks:
        carry = step(carry, chunk, np.empty((0, *shape)))
    return carry


def map_partition(function: Callable[[Chunk, Any], object], shape: tuple[int, ...], chunks: Chunks) -> Part:
    return scan_partition(lambda _, chunk, part: function(chunk, part), shape, 1, chunks, None)[1]


def list_partition(task: Callable[[Chunk], Any], chunks: Chunks) -> list[Any]:
    return list(map(task, chunks))
