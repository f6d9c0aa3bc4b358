"""The summaries behind the grouped accumulators: a state for each key."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.core.accumulator import Held
from chanford.accumulators.core.keyed import Keyed, Keys, Pile, Runs, new_states, sort_rows
from chanford.accumulators.core.summary import OVERFLOW, Summary
from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.saving.fields import Fields, checked_states, require_that
from chanford.kernels.grouped.states import add_scatter_runs, merge_scatters_at
from chanford.kernels.jit import Floats, Integers, Matrix
from chanford.kernels.states import scatter
from chanford.kernels.states.views import Scatters, States
from chanford.sources import Chunk, Source
from chanford.sources.arguments.aligned import LEAST_VALUES
from chanford.sources.chunks.long_numbers import (
    has_long_numbers,
    less,
    origins_at,
    resolution_of,
    row_weights,
)
from chanford.sources.chunks.selection import select_rows
from chanford.sources.columns.label_identity import find_keys, identity
from chanford.sources.columns.labels import number_keys

_SAFE_TO_MERGE = 1e70  # no merge of states whose entries are smaller can overflow
_LONG_CHUNK = 1 << 24  # values
_SAMPLE, _TASK_ROWS = 1 << 14, 1024


class GroupKernels(NamedTuple):
    merge_at: Callable[[Matrix, Integers, Matrix], bool]
    add_runs: Any = None  # as `add_scatter_runs`, unless the rows need no sorting


class Groups[S: Summary](Summary):
    """Sorted keys with one state each. `blank` is the summary of a group with no rows."""

    __slots__ = ("_pile", "_safe", "blank", "declared")

    _kernels: ClassVar[GroupKernels]

    def __init__(self, keys: Keys, states: Matrix, blank: S, declared: Keys | None = None) -> None:
        self._pile, self.blank = Pile((Keyed(keys, states if states.flags.carray else states.copy()),)), blank
        self.declared = declared  # the order in which to show the keys, if their dtype gave one
        self._safe: bool | None = None  # until a merge needs to know

    @classmethod
    def of(cls, source: Source) -> Self:
        """The groups of a source that has keys.

        Where a chunk's states would outweigh its rows, chunks are long and threads share out the groups.
        """
        width = source.width
        if is_crowded(source, scatter.scatter_size(width, 0)):
            return source.reduce(cls.of_chunk, cls.absorb, _LONG_CHUNK // width, "columns")._settled()
        return source.reduce(cls.of_chunk, cls.absorb)._settled()

    @classmethod
    def of_chunk(cls, chunk: Chunk) -> Self:
        runs, blank = sort_rows(chunk.roles["by"]), cls._blank_for(chunk)
        chunk, origins = less_own_origins(chunk, runs)
        keys, states = runs.keys, cls._summarise_runs(chunk, runs, blank.states.size)
        if origins is not None:
            States(states).translate(origins)
        if chunk.fweights is not None or chunk.aweights is not None:  # rows of weight zero bring no key
            seen = _has_seen_rows(States(states))
            keys, states = (keys, states) if seen.all() else (keys[seen], states[seen])
        return cls(keys, states, blank, chunk.declared_keys)

    @classmethod
    def of_group(cls, key: Keys, summary: S) -> Self:
        """One group, whose key has shape (1,), or none if no row of it counts or was omitted."""
        count = int(_has_seen_rows(summary)[0])
        blank = summary.copy()
        blank.states = summary.emptied().states  # the rest, such as the kinds of weight, is for all groups
        return cls(key[:count], summary.states[:count], blank)

    @classmethod
    def from_fields(cls, fields: Fields, blank: S) -> Self:
        keys, declared = fields["keys"], fields["declared"]
        require_that(keys.ndim == 1 and (keys[:-1] < keys[1:]).all(), "the keys are not sorted")
        require_that(declared is None or declared.ndim == 1, "the declared keys are no list")
        return cls(keys, cls._checked(fields["states"], len(keys), blank), blank, declared)

    @classmethod
    def _checked(cls, states: Matrix, count: int, blank: S) -> Matrix:
        return checked_states(states, count, blank.width, blank.states.size)

    def as_declared(self) -> Self:
        """The groups in the order in which they are shown. They are for reading only."""
        if self.declared is None:
            return self
        known = find_keys(self.keys, self.declared)
        order = np.array([*dict.fromkeys([*known[known >= 0].tolist(), *range(len(self.keys))])], np.int64)
        return type(self)(self.keys[order], self.states[order], self.blank)

    def to_fields(self) -> Fields:
        return {
            "keys": self.keys,
            "states": self.states,
            "blank": self.blank.to_fields(),
            "declared": self.declared,
        }

    @property
    def keys(self) -> Keys:
        return self._settled()._pile.parts[0].keys

    @property
    def key_kind(self) -> str:
        """The kind of the keys' dtype, which is known without merging the parts."""
        return self._pile.parts[0].keys.dtype.kind

    @property
    def states(self) -> Matrix:  # type: ignore[override]
        return self._settled()._pile.parts[0].states

    @property
    def width(self) -> int:
        return self.blank.width

    def group(self, position: int) -> S:
        """The summary of the group with this position among the keys."""
        summary = self.blank.copy()
        summary.states[0] = self.states[position]
        return summary

    def emptied(self) -> Self:
        keys, states = self._pile.parts[0]
        return type(self)(keys[:0].copy(), states[:0].copy(), self.blank)

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin._pile, twin._safe, twin.blank, twin.declared = self._pile, self._safe, self.blank, self.declared
        return twin

    def absorb(self, other: Self) -> Self:
        safe = self._cannot_overflow() and other._cannot_overflow()
        self._pile = self._pile.plus(other._pile, self._merge)
        self.declared = _united(self.declared, other.declared)
        self._safe, self.blank = safe, self.blank.copy().absorb(other.blank)
        return self if safe else self._settled()  # an overflow must not wait for a later call

    def step(self, row: Floats, frequency: float, precision: float) -> bool:
        return False  # a row needs its key

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.keys, self.states, self.blank, self.declared)

    @classmethod
    def _merge(cls, states: Matrix, slots: Integers, others: Matrix) -> None:
        if not cls._kernels.merge_at(states, slots, others):
            raise ValueError(OVERFLOW)

    @classmethod
    def _summarise_runs(cls, chunk: Chunk, runs: Runs, size: int) -> Matrix:
        """A state for each run. Each task takes equally many of the sorted rows, so some runs are cut."""
        width, bounds, unkeyed = chunk.width, runs.bounds, chunk.with_roles(by=None)
        length = max(LEAST_VALUES // width, _TASK_ROWS)
        starts = range(0, chunk.rows, length)
        states, tails = new_states(len(runs.keys), size), np.zeros((max(len(starts) - 1, 0), size))

        def add(part: Matrix, rows: Chunk, edges: Integers) -> None:
            if not cls._kernels.add_runs(States.reset(part, width), rows.layout(), edges):
                chunk.refuse()

        def work(start: int) -> None:
            rows = select_rows(unkeyed, runs.order[start : start + length])
            first, stop = bounds.searchsorted((start, start + rows.rows))
            edges = np.minimum(bounds[first : stop + 1] - start, rows.rows)
            add(states[first:stop], rows, edges)
            if edges[0]:  # the rows before that continue an earlier task's run
                add(tails[start // length - 1][None], rows, np.array([0, edges[0]]))

        chunk.share(work, starts)
        for tail, start in zip(tails, starts[1:], strict=True):
            if tail.any():
                cls._merge(states, bounds.searchsorted([start]) - 1, tail[None])
        return states

    def _cannot_overflow(self) -> bool:
        if self._safe is None:
            self._safe = bool(max(self.states.max(initial=0), -self.states.min(initial=0)) < _SAFE_TO_MERGE)
        return self._safe

    def _settled(self) -> Self:
        if len((pile := self._pile).parts) > 1:
            self._pile = Pile((pile.merged(self._merge),))
        return self

    @staticmethod
    def _blank_for(chunk: Chunk) -> S:
        raise NotImplementedError


class MomentGroups(Groups[Moments]):
    __slots__ = ()

    _kernels = GroupKernels(merge_scatters_at, add_scatter_runs)

    def take(self, columns: list[int]) -> Self:
        """The same columns in another order."""
        states = Scatters(self.states).states_of_columns(columns) if len(self.keys) else self.states
        return type(self)(self.keys, states, self.blank.take(columns), self.declared)

    @staticmethod
    def _blank_for(chunk: Chunk) -> Moments:
        return Moments(scatter.new_stack(1, chunk.width), resolution=resolution_of(chunk))


def _united(ours: Keys | None, theirs: Keys | None) -> Keys | None:
    """Our declared keys, and then any others of theirs."""
    if ours is None or theirs is None or ours is theirs or np.array_equal(ours, theirs):
        return theirs if ours is None else ours
    return np.fromiter({identity(key): key for key in (*ours, *theirs)}.values(), object)


def _has_seen_rows(states: States) -> NDArray[np.bool_]:
    return (states.counts > 0) | (states.omitted > 0)


def less_own_origins(chunk: Chunk, runs: Runs) -> tuple[Chunk, Matrix | None]:
    """The chunk with the long numbers of each group's heaviest row taken off that group, and those rows."""
    if not has_long_numbers(chunk):
        return chunk, None
    slots = np.empty(chunk.rows, np.int64)
    slots[runs.order] = np.repeat(np.arange(len(runs.keys)), np.diff(runs.bounds))
    heaviest = np.lexsort((-row_weights(chunk), slots))[runs.bounds[:-1]]
    origins = np.nan_to_num(origins_at(chunk, heaviest), posinf=0, neginf=0)
    return less(chunk, origins[slots]), origins


def is_crowded(source: Source, size: int) -> bool:
    """Whether the first rows have so many keys that states of this size are several chunks' worth."""
    most, width = 4 * LEAST_VALUES // size, source.width
    if source.categorical_names or most >= _SAMPLE or (source.rows or 0) * width <= LEAST_VALUES:
        return False
    return len(number_keys(source.first_labels("by", min(16 * (most + 1), _SAMPLE)))[0]) > most


def key_index(held: Held[Any]) -> Any:
    """The keys as a pandas index, if the data came from pandas."""
    if not (held.schema.pandas or (held.targets and held.targets.pandas)):
        return None
    import pandas

    return pandas.Index(held.summary.keys, copy=True)
