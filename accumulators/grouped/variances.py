"""The summary behind `GroupedVariance`."""

import dataclasses
import functools
from typing import Any, Self, cast

import numpy as np

from chanford.accumulators.arithmetic import sparse_columns
from chanford.accumulators.arithmetic.dense import BROADEST
from chanford.accumulators.core.keyed import Keys, new_states, sort_rows
from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.grouped.summaries import GroupKernels, Groups, is_crowded, less_own_origins
from chanford.accumulators.saving.fields import checked_floats, require_that
from chanford.kernels.grouped import variances
from chanford.kernels.grouped.variances import PART, merge_variances_at, part_size, read_parts, states_by_cell
from chanford.kernels.jit import Integers, Matrix
from chanford.kernels.simd.memory import aligned_zeros
from chanford.kernels.states.scatter import new_stack
from chanford.kernels.states.views import States
from chanford.sources import Chunk, Source
from chanford.sources.arguments.aligned import MOST_VALUES
from chanford.sources.chunks.chunk import reads_sparse
from chanford.sources.chunks.long_numbers import has_long_numbers
from chanford.sources.chunks.selection import dense_pieces, select_rows
from chanford.sources.columns.labels import number_keys

_LONG_CHUNK = 1 << 26  # values
_TASK_COLUMNS = 4 * PART
_GROUP_COST = 1 << 17  # of summarising one group's sparse rows by themselves, in cells that are made dense


class VarianceGroups(Groups[Moments]):
    """Each key has a row of parts (see `kernels.grouped.variances`). `blank` has a state for each column."""

    __slots__ = ()
    _kernels = GroupKernels(merge_variances_at)

    @classmethod
    def of(cls, source: Source) -> Self:
        width = source.width
        if width > BROADEST or is_crowded(source, 32 * max(width, PART)):
            return source.reduce(_chunk_groups, cls.absorb, _LONG_CHUNK // width, "columns")._settled()  # type: ignore[return-value]
        return source.reduce(_chunk_groups, cls.absorb, MOST_VALUES // width)._settled()  # type: ignore[return-value]

    @classmethod
    def of_group(cls, key: Keys, summary: Moments) -> Self:
        count = int(summary.counts.any() or summary.omitted.any())
        return cls(key[:count], summary.states.reshape(1, -1)[:count], summary.emptied())

    @classmethod
    def _checked(cls, states: Matrix, count: int, blank: Moments) -> Matrix:
        columns = len(blank.states)
        width = 1 if states.shape[1:] == (blank.states.size,) else PART
        parts = checked_floats(states, count, -(-columns // width) * part_size(width))
        require_that(
            States(parts.reshape(-1, part_size(width))).has_shape(width), "a state has the wrong width"
        )
        return parts

    @property
    def columns(self) -> int:
        return len(self.blank.states)

    def parts(self) -> States:
        return States(self.states.reshape(-1, part_size(self._part_width)))

    def totals_of(self, field: str) -> Matrix:
        """A total for each group and column."""
        width = self._part_width
        totals = getattr(self.parts(), field).repeat(width)
        return totals.reshape(len(self.keys), -(-self.columns // width) * width)[:, : self.columns]

    def means(self) -> Matrix:
        return self.variances(np.nan)

    def variances(self, ddof: float) -> Matrix:
        """Shape (groups, columns)."""
        parts = self.parts().states
        read_parts(parts, ddof, values := np.empty((len(parts), self._part_width)))
        return np.ascontiguousarray(values.reshape(len(self.keys), -1)[:, : self.columns])

    def is_empty(self) -> bool:
        return not self.parts().counts.any()

    def group(self, position: int) -> Moments:
        return Moments(states_by_cell(self.states[[position]], self.columns).reshape(self.columns, -1))

    def take(self, columns: list[int]) -> Self:
        cells = self._by_cell().states.reshape(len(self.keys), self.columns, part_size(1))[:, columns]
        return type(self)(
            self.keys, cells.reshape(len(cells), self.blank.states.size), self.blank, self.declared
        )

    def absorb(self, other: Self) -> Self:
        if self._part_width == other._part_width:
            return super().absorb(other)
        return Groups.absorb(self._by_cell(), other._by_cell())

    @property
    def _part_width(self) -> int:
        return 1 if self._pile.parts[0].states.shape[1] == self.blank.states.size else PART

    def _by_cell(self) -> Self:
        return type(self)(self.keys, states_by_cell(self.states, self.columns), self.blank, self.declared)


@reads_sparse
def _chunk_groups(chunk: Chunk) -> VarianceGroups:
    keys, slots = number_keys(chunk.roles["by"])
    if not chunk.is_sparse:
        states = _dense_states(chunk, slots, len(keys))
    elif len(keys) * _GROUP_COST < chunk.rows * chunk.width:
        states = _sparse_states(chunk)
    else:
        return functools.reduce(
            VarianceGroups.absorb, (_chunk_groups(piece) for _, piece in dense_pieces(chunk))
        )
    groups = VarianceGroups(keys, states, Moments(new_stack(chunk.width, 1)), chunk.declared_keys)
    if chunk.fweights is chunk.aweights is None:
        return groups
    seen = (groups.totals_of("counts")[:, 0] > 0) | (groups.totals_of("omitted")[:, 0] > 0)
    return VarianceGroups(
        keys[seen], states[seen], groups.blank, groups.declared
    )  # weight zero brings no key


def _dense_states(chunk: Chunk, slots: Integers, count: int) -> Matrix:
    if has_long_numbers(chunk):
        moved, origins = less_own_origins(chunk, sort_rows(slots))
        states = states_by_cell(_plain_states(moved, slots, count), chunk.width)
        States(states.reshape(-1, part_size(1))).translate(np.asarray(origins))
        return states
    return _plain_states(chunk, slots, count)


def _plain_states(chunk: Chunk, slots: Integers, count: int) -> Matrix:
    """Parts are as wide as they can be: by cell only for gaps, or where padding would waste more."""
    for by_cell in [True] if chunk.width < 3 else [False, True][: 1 + chunk.omit]:
        states = _added(chunk, slots, count, by_cell)
        if states is not None and (
            chunk.omit or not (by_cell and States(states.reshape(-1, part_size(1))).omitted.any())
        ):
            return states
    chunk.refuse()


def _added(chunk: Chunk, slots: Integers, count: int, by_cell: bool) -> Matrix | None:
    width, layout, finite = chunk.width, chunk.layout(), []
    states = new_states(count, width * part_size(1) if by_cell else -(-width // PART) * part_size(PART))
    step = PART if chunk.threads != 1 and width <= BROADEST else _TASK_COLUMNS

    def add(left: int) -> None:
        right = min(left + step, width)
        runs = aligned_zeros(count * -(-(right - left) // PART), (3 + by_cell) * PART)
        finite.append(variances.add_to_groups(states, layout, slots, runs, by_cell, left, right))

    chunk.share(add, range(0, width, step))
    return states if all(finite) else None


def _sparse_states(chunk: Chunk) -> Matrix:
    runs, rows = sort_rows(chunk.roles["by"]), dataclasses.replace(chunk.with_roles(by=None), threads=1)
    rows.arrays = [cast(Any, sparse_columns.sparse_rows(chunk).by_row)]
    states = new_states(len(runs.keys), chunk.width * part_size(1))

    def add(k: int) -> None:
        group = select_rows(rows, runs.order[runs.bounds[k] : runs.bounds[k + 1]])
        states[k] = sparse_columns.column_states(group, True).ravel()

    try:
        chunk.share(add, range(len(states)))
    except ValueError:
        sparse_columns.refuse(chunk)  # which knows the numbers of the rows
    return states
