"""The arguments of a call on Dask data, cut into partitions that hold the same rows."""

import bisect
import copy
import itertools
import math
from collections.abc import Mapping
from typing import Any, Self

import dask
import numpy as np

from chanford.sources.arguments.inputs import is_dask, open_input, open_table
from chanford.sources.arguments.picking import check_length
from chanford.sources.chunks.roles import DATA
from chanford.sources.streams.dask_graphs import delayed_parts, is_frame, require_one_order
from chanford.sources.tables.arrays import as_array
from chanford.sources.tables.table import Table


def sample_of(data: Any, argument: str) -> Table:
    """A table with the collection's columns and no rows. Only values can tell the length of lists."""
    if is_frame(data):
        dtypes = data.dtypes if data.ndim == 2 else [data.dtype]
        may_hold_lists = any(str(dtype).startswith(("object", "list", "large_list")) for dtype in dtypes)
        return open_table(data.partitions[0].compute() if may_hold_lists else data._meta, argument).between(
            0, 0
        )
    if any(math.isnan(size) for size in data.shape[1:]):
        raise ValueError(f"{argument} has an unknown number of columns: call its compute_chunk_sizes() first")
    if not data.ndim:
        raise ValueError(f"{argument} must have rows, but is a single number")
    return open_table(np.empty((0, *data.shape[1:]), data.dtype), argument)


class Partitions:
    """Arguments whose lengths are unknown are taken to be partitioned alike, until `count` is called."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self._parts = delayed_parts({role: each for role, each in arguments.items() if is_dask(each)})
        require_one_order(arguments, self._parts)
        self._whole = {role: each for role, each in arguments.items() if role not in self._parts}
        self._lengths = {role: _known_lengths(arguments[role]) for role in self._parts}
        self.lengths: list[int] | None = None
        self.tasks: list[dict[str, Any]] = []  # each argument's rows, delayed or not, for each task
        if None not in self._lengths.values():
            self.count()
        elif not self._whole and len({len(parts) for parts in self._parts.values()}) == 1:
            self.tasks = [
                dict(zip(self._parts, parts, strict=True))
                for parts in zip(*self._parts.values(), strict=True)
            ]

    @property
    def offsets(self) -> list[int]:
        """Each task's first row, or zeros if the rows have not been counted."""
        return (
            [0] * len(self.tasks) if self.lengths is None else [0, *itertools.accumulate(self.lengths)][:-1]
        )

    def count(self) -> list[int]:
        """Learn the lengths, by a pass if need be, and cut wherever some argument's partition ends."""
        if self.lengths is not None:
            return self.lengths
        unknown = [role for role, lengths in self._lengths.items() if lengths is None]
        counts = [[dask.delayed(len)(part) for part in self._parts[role]] for role in unknown]
        self._lengths.update(zip(unknown, dask.compute(*counts) if unknown else (), strict=True))
        starts = {role: [0, *itertools.accumulate(lengths or ())] for role, lengths in self._lengths.items()}
        totals = {role: rows[-1] for role, rows in starts.items()} | {
            r: len(each) for r, each in self._whole.items()
        }
        for role, total in totals.items():
            check_length(role, total, totals[DATA])
        spans = list(itertools.pairwise(sorted(set().union(*starts.values())))) or [(0, 0)]
        self.tasks = [
            {role: self._cut(role, rows, start, stop) for role, rows in starts.items()}
            | {
                role: dask.delayed(_rows(each, start, stop), traverse=False)
                for role, each in self._whole.items()
            }
            for start, stop in spans
        ]
        self.lengths = [stop - start for start, stop in spans]
        return self.lengths

    def persisted(self) -> Self:
        """These partitions, computed once and held by the scheduler."""
        twin = copy.copy(self)
        (twin.tasks,) = dask.persist(self.tasks, optimize_graph=False)
        return twin

    def _cut(self, role: str, starts: list[int], start: int, stop: int) -> Any:
        k = min(bisect.bisect_right(starts, start), len(starts) - 1) - 1
        part = self._parts[role][k]
        whole = (start, stop) == (starts[k], starts[k + 1])
        return part if whole else dask.delayed(_rows)(part, start - starts[k], stop - starts[k])


def in_memory(data: Any, argument: str) -> Any:
    """An argument beside Dask data, in a form whose rows can be sent to the workers."""
    if isinstance(data, (list, tuple, range)):
        return as_array(data, argument)
    if not isinstance(open_input(data, argument), Table):
        raise TypeError(
            f"beside Dask data, {argument} must be a column's name, a Dask collection or in memory"
        )
    return data


def _known_lengths(data: Any) -> list[int] | None:
    return None if is_frame(data) or math.isnan(data.shape[0]) else list(data.chunks[0])


def _rows(data: Any, start: int, stop: int) -> Any:
    return getattr(data, "iloc", data)[start:stop]
