"""Passes as Dask graphs. A task works on one partition, where it lies, and only summaries travel.

Dask may run a task again, after losing a worker. So no task changes its inputs: it copies them first.
"""

import copy
import functools
import operator
import sys
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any, Self

import dask
import numpy as np

from chanford.sources.arguments.aligned import LEAST_ROWS
from chanford.sources.arguments.inputs import is_dask, open_table
from chanford.sources.arguments.options import Options
from chanford.sources.arguments.picking import Picker
from chanford.sources.chunks.chunk import Chunk, can_read_sparse
from chanford.sources.chunks.fingerprints import ROUNDING, History
from chanford.sources.chunks.roles import DATA
from chanford.sources.columns.pandas_results import with_index
from chanford.sources.columns.schema import Name
from chanford.sources.output.destination import Inputs
from chanford.sources.passes.dask_partitions import Partitions, in_memory, sample_of
from chanford.sources.passes.dask_tasks import (
    Chunks,
    Partial,
    list_partition,
    map_partition,
    merge_all,
    reduce_partition,
    scan_partition,
    skip_partition,
    work_on,
)
from chanford.sources.passes.source import Part, Parts, Reduction, Scanning, Source, nothing
from chanford.sources.streams.dask_graphs import is_frame
from chanford.sources.system.progress import Progress, is_watched
from chanford.sources.system.threads import thread_count

_FAN_IN = 16  # summaries in one merge task


class DaskSource(Source):
    may_change = True

    def __init__(self, arguments: Mapping[str, Any], picker: Picker, options: Options) -> None:
        arguments = {
            role: each if is_dask(each) else in_memory(each, role) for role, each in arguments.items()
        }
        samples = {
            role: (sample_of if is_dask(each) else open_table)(each, role).between(0, 0)
            for role, each in arguments.items()
        }
        first, data = picker.select(samples), arguments[DATA]
        needs, sample = first.needs, samples[DATA]
        if needs and needs.chosen and is_frame(data) and data.ndim == 2 and not sample.lists:
            used, names = needs.columns, zip(data.columns, sample.schema.names or (), strict=True)
            arguments[DATA] = data[[own for own, name in names if name in used]]  # Dask then reads no others
        self._partitions, self._following = Partitions(arguments), picker.following(first)
        self._index = data._meta.index if is_frame(data) else None
        lengths = self._partitions.lengths
        super().__init__(
            first, picker, None if lengths is None else sum(lengths), options._replace(threads=1)
        )
        self.history.rounding = ROUNDING
        self._storage = [each for each in arguments.values() if isinstance(each, np.ndarray)]

    def pin(self) -> None:
        self.watch()
        # A graph stays as it is. Only a shuffle changes the order, and that leaves rows to count.
        self._count()

    def frozen(self) -> Self:
        source = copy.copy(self)
        source._partitions, source.may_change = self._partitions.persisted(), False
        source.history = History(self.rows)
        return source

    def label_rows(self, values: Any, columns: list[Name] | None = None, name: Name = None) -> Any:
        """For a Dask frame, lazy results become a Dask series or frame with its index."""
        if self._index is None or not is_dask(values) or values.ndim > 2:
            return values
        import dask.dataframe

        label = dask.delayed(functools.partial(_label, columns=columns, name=name), name="label")
        blocks = values.rechunk((self._result_lengths(1), *values.shape[1:])).to_delayed(False).ravel()
        meta = with_index(np.empty((0, *values.shape[1:])), self._index, columns, name)
        places = zip(blocks, self._partitions.tasks, strict=True)
        return dask.dataframe.from_delayed([label(block, task[DATA]) for block, task in places], meta)

    def _inputs(self) -> Inputs:
        return Inputs.of((), self._storage)

    def _reduce(self, reduction: Reduction) -> Any:
        if reduction.numbered or not self._partitions.tasks:
            self._count()
        result = self._summarise(reduction, self.history.watching)
        if result.error is None:
            return result.summary
        if self._partitions.lengths is None:  # its row number is wrong, or the partitions did not match
            return self._reduce(reduction._replace(numbered=True))
        raise result.error

    def _summarise(self, reduction: Reduction, watching: bool) -> "Partial":
        work = functools.partial(reduce_partition, reduction, watching)
        tasks = self._tasks(
            reduction.least_rows, reduction.ordered, sparse=can_read_sparse(reduction.summarise)
        )
        leaves = level = [task(work) for task in tasks]
        merged = dask.delayed(functools.partial(merge_all, reduction.merge), name="merge")
        while len(level) > 1:
            level = [merged(*level[k : k + _FAN_IN]) for k in range(0, len(level), _FAN_IN)]
        result: Partial = self._compute(level[0], leaves)
        if result.error is None:
            if watching:
                self.history.record(result.fingerprints, reduction.ordered)
            if self._partitions.lengths is None:  # so later passes need not count
                self._partitions.lengths, self.history.rows = result.lengths, sum(result.lengths)
        return result

    def _map(
        self, function: Callable[[Chunk, Any], object], shape: tuple[int, ...], out: Any, lazy: bool
    ) -> Any:
        if lazy and out is None:
            return self._as_array(self._blocks(function, shape), shape, 1)
        self._count()
        return self._output(out, shape).gather(self._parts(function, shape), foreign=True)

    def _scan(self, scanning: Scanning, out: Any) -> Any:
        step, carry, shape, every, advice, _ = scanning
        self._count()
        fill, skip = (
            functools.partial(scan_partition, step, shape, every),
            functools.partial(skip_partition, step, shape),
        )

        def blocks(carry: Any) -> Iterator[Part]:
            for task in self._tasks(checked=True):
                carry, block = task(fill, dask.delayed(carry, traverse=False)).compute()
                yield block

        if out is not None:
            parts = self._watched(blocks(carry), every)
            return self._output(out, shape, every, advice).gather(parts, foreign=True)
        link, results = dask.delayed(carry, traverse=False), []
        for task in self._tasks(checked=True):  # only the carries form a chain, so results come side by side
            results.append(task(fill, link)[1])
            link = task(skip, link)
        return self._as_array(results, shape, every)

    def _parts(self, function: Callable[[Chunk, Any], object], shape: tuple[int, ...]) -> Parts:
        blocks, client = self._blocks(function, shape), _client()
        step = max(1, sum(client.nthreads().values())) if client else thread_count(None)
        return self._watched(
            part for k in range(0, len(blocks), step) for part in dask.compute(*blocks[k : k + step])
        )

    def _each(self, task: Callable[[Chunk], Any], shape: tuple[int, ...]) -> Generator[Any, None, None]:
        self._count()
        for partition in self._tasks(checked=True):
            yield from partition(functools.partial(list_partition, task)).compute()

    def _count(self) -> None:
        """Learn each partition's length and, since later passes go by position, its fingerprint."""
        if self._partitions.lengths is None and self._partitions.tasks:
            self.watch()
            self._summarise(Reduction(nothing, nothing), self.history.watching)
        self.history.rows = sum(self._partitions.count())

    def _tasks(
        self, least_rows: int = LEAST_ROWS, sized: bool = False, checked: bool = False, sparse: bool = False
    ) -> Iterator[Callable[..., Any]]:
        """For each partition, a maker of the delayed `work(chunks, *more)`.

        If `sized`, the chunks refuse to have other lengths than are known, and if `checked`, other rows.
        """
        partitions, known = self._partitions, self.history.fingerprints if checked else ()
        sized = sized or (checked and len(partitions.tasks) > 1)
        for k, (offset, pieces) in enumerate(zip(partitions.offsets, partitions.tasks, strict=True)):
            rows = partitions.lengths[k] if sized and partitions.lengths else None
            chunks = functools.partial(
                Chunks, self._following, least_rows, offset, rows, known[k] if known else None, sparse
            )
            yield functools.partial(_delay, chunks, pieces)

    def _blocks(self, function: Callable[[Chunk, Any], object], shape: tuple[int, ...]) -> list[Any]:
        self._count()
        tasks = self._tasks(checked=True, sparse=can_read_sparse(function))
        return [task(functools.partial(map_partition, function, shape)) for task in tasks]

    def _result_lengths(self, every: int) -> tuple[int, ...]:
        firsts = [-(-offset // every) for offset in (*self._partitions.offsets, self.rows or 0)]
        return tuple(map(operator.sub, firsts[1:], firsts))

    def _as_array(self, blocks: Sequence[Any], shape: tuple[int, ...], every: int) -> Any:
        import dask.array

        lengths = zip(blocks, self._result_lengths(every), strict=True)
        arrays = [dask.array.from_delayed(block, (rows, *shape), np.float64) for block, rows in lengths]
        return dask.array.concatenate(arrays)

    def _watched(self, parts: Iterator[Part], every: int = 1) -> Parts:
        with Progress(self.options.progress, self._began, -(-(self.rows or 0) // every)) as progress:
            for part in parts:
                yield part
                progress.advance(len(part))

    def _compute(self, result: Any, steps: list[Any]) -> Any:
        """The result, with a bar that counts the `steps` which lead to it."""
        if not (is_watched() if self.options.progress is None else self.options.progress):
            return result.compute(optimize_graph=False)
        with Progress(self.options.progress, self._began, len(steps), "partitions") as progress:
            if client := _client():
                future, *ticks = client.compute([result, *map(dask.delayed(id), steps)], optimize_graph=False)
                for _ in sys.modules["distributed"].as_completed(ticks):
                    progress.advance(1)
                return future.result()
            keys = {step.key for step in steps}
            after_task = (None, None, None, lambda key, *_: progress.advance(key in keys), None)
            return result.compute(optimize_graph=False, callbacks=[after_task])


def _client() -> Any:
    """The client of the cluster that `compute` would use, if any."""
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return client if hasattr(client, "nthreads") else None


def _delay(
    chunks: Callable[..., Chunks], pieces: dict[str, Any], work: Callable[..., Any], *more: Any
) -> Any:
    # In a partial, Dask neither searches the functions for collections nor takes them apart.
    return dask.delayed(functools.partial(work_on, work, chunks), name="chanford")(*more, **pieces)


def _label(values: Part, frame: Any, columns: list[Name] | None, name: Name) -> Any:
    return with_index(values, frame.index, columns, name)
