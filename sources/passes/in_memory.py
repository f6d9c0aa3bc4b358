"""Passes on this machine's threads, over tables."""

import contextlib
import functools
import math
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

from chanford.sources.arguments.aligned import LEAST_ROWS, MOST_VALUES, Aligned, Span
from chanford.sources.chunks.chunk import Chunk, can_read_devices, can_read_sparse, reading_as, reads_sparse
from chanford.sources.chunks.fingerprints import Fingerprint
from chanford.sources.output.destination import Inputs, Output
from chanford.sources.passes.source import Part, Parts, Reduction, Scanning, Source
from chanford.sources.system.progress import Progress
from chanford.sources.system.threads import map_in_order, thread_count

Cut = Callable[[Aligned, int], list[tuple[int, int]]]  # as `Aligned.bounds`, given `among`
Rounds = Iterator[list[Span] | Iterator[Span]]

_UNMERGED_ROWS = 1024  # at least, in a chunk whose results need no merge


class LocalSource(Source):
    """Every argument is one table."""

    in_memory = True

    @property
    def index(self) -> Any:
        return self._first.index

    @property
    def _on_device(self) -> bool:
        return self._first.data.on_device

    def batch(self, most_rows: int) -> Chunk | None:
        return self._only_chunk(most_rows, 1) if 0 < (self.rows or 0) <= most_rows else None

    def _inputs(self) -> Inputs:
        return Inputs.of((), [array for table in self._first.tables() for array in table.storage()])

    def _reduce(self, reduction: Reduction) -> Any:
        summarise, merge, least_rows, split, _, ordered = reduction
        if chunk := self._only_chunk(least_rows, 1 if split == "rows" else self.options.threads):
            return summarise(chunk)
        with contextlib.closing(
            self._run(summarise, least_rows, None, split == "columns", ordered)
        ) as summaries:
            return functools.reduce(merge, summaries)

    def _map(
        self, function: Callable[[Chunk, Any], object], shape: tuple[int, ...], out: Any, lazy: bool
    ) -> Any:
        output = self._output(out, shape)
        if output.direct and (chunk := self._only_chunk(_UNMERGED_ROWS, 1)):
            function(chunk, output.array)
            return output.result()

        def fill(chunk: Chunk) -> Part:
            function(chunk, part := output.part(chunk.offset, chunk.rows))
            return part

        return self._fill(output, reading_as(fill, function), _UNMERGED_ROWS, in_turn=False)

    def _scan(self, scanning: Scanning, out: Any) -> Any:
        step, carry, shape, every, advice, least_rows = scanning
        output = self._output(out, shape, every, advice)
        if output.direct and (chunk := self._only_chunk(least_rows, self.options.threads)):
            step(carry, chunk, output.array)
            return output.result()

        def fill(chunk: Chunk) -> Part:
            nonlocal carry
            carry = step(carry, chunk, part := output.part(chunk.offset, chunk.rows))
            return part

        return self._fill(output, fill, least_rows, in_turn=True)

    def _only_chunk(self, least_rows: int, threads: int | None) -> Chunk | None:
        """All the rows, if they make one chunk. That spares a small call the machinery of `_run`."""
        first = self._first
        if (
            not self.in_memory
            or self.options.progress
            or first.data.on_device
            or first.data.sparse is not None
            or len(first.bounds(least_rows)) > 1
        ):
            return None
        chunk = first.chunk(0, first.data.rows, 0, threads)
        if self.history.watching:
            self.history.record([Fingerprint.of(chunk, 0)], ordered=True)
        return chunk

    def _fill(self, output: Output, fill: Callable[[Chunk], Part], least_rows: int, in_turn: bool) -> Any:
        most_rows = None if output.direct else _rows_in_part(output.shape) * output.every
        with contextlib.closing(self._run(fill, least_rows, most_rows, in_turn)) as parts:
            return output.gather(parts)

    def _parts(self, function: Callable[[Chunk, Any], object], shape: tuple[int, ...]) -> Parts:
        def fill(chunk: Chunk) -> Part:
            function(chunk, part := np.empty((chunk.rows, *shape)))
            return part

        return self._each(reads_sparse(fill) if can_read_sparse(function) else fill, shape)

    def _each(self, task: Callable[[Chunk], Any], shape: tuple[int, ...]) -> Generator[Any, None, None]:
        return self._run(task, LEAST_ROWS, _rows_in_part(shape))

    def _run[Result](
        self,
        task: Callable[[Chunk], Result],
        least_rows: int,
        most_rows: int | None,
        in_turn: bool = False,
        ordered: bool = True,
    ) -> Generator[Result, None, None]:
        """The task's result for every chunk, in order. If chunks run `in_turn`, each gets the threads."""
        sparse = can_read_sparse(task)
        in_turn |= sparse and self._first.data.sparse is not None
        watching, threads, seen = (
            self.history.watching,
            self.options.threads if in_turn else 1,
            list[Fingerprint](),
        )

        def run(span: Span) -> tuple[int, Result]:
            aligned, start, stop, offset = span
            chunk = aligned.chunk(start, stop, offset, threads, sparse)
            if watching:
                seen.append(aligned.fingerprint(chunk, start, offset))
            return stop - start, task(chunk)

        # Only the host takes fingerprints.
        on_device = self._on_device and can_read_devices(task) and not watching

        def cut(aligned: Aligned, among: int) -> list[tuple[int, int]]:
            return (
                [(0, aligned.data.rows)]
                if on_device
                else aligned.bounds(least_rows, most_rows, among, sparse)
            )

        with Progress(self.options.progress, self._began, self.rows) as progress:
            for spans in self._rounds(cut, ordered):
                alone = in_turn or (isinstance(spans, list) and len(spans) == 1)
                if on_device:
                    from chanford.sources.passes.on_device import run_on_device

                    results = run_on_device(task, spans, most_rows, threads)
                else:
                    results = map_in_order(run, spans, 1 if alone else thread_count(self.options.threads))
                with contextlib.closing(results):
                    for rows, result in results:
                        yield result
                        progress.advance(rows)
                seen[:] = [functools.reduce(Fingerprint.plus, seen, Fingerprint())]
        if watching:
            self.history.record(seen, ordered)

    def _rounds(self, cut: Cut, ordered: bool) -> Rounds:
        """The chunks, in groups. Each group is finished before the next is read."""
        yield [(self._first, start, stop, start) for start, stop in cut(self._first, 0)]


def _rows_in_part(shape: tuple[int, ...]) -> int:
    """Few enough that results which wait to be written take little memory."""
    return max(1, MOST_VALUES // 2 // max(1, math.prod(shape)))
