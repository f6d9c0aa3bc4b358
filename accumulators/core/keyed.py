"""The keyed merge, for groups, clusters and folds: sorted keys with one state each.

A state is a row of floats of any meaning. The caller says how two of them merge.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.grouped.keys import sort_slots
from chanford.kernels.jit import Integers, Matrix
from chanford.kernels.least_squares.scores import add_sums_at
from chanford.sources import require_memory
from chanford.sources.columns.label_identity import joined
from chanford.sources.columns.labels import number_keys

Keys = NDArray[Any]

# merge_at(states, slots, others) merges others[k] into states[slots[k]], which may still be all zeros.
MergeAt = Callable[[Matrix, Integers, Matrix], object]

_MOST_PARTS = 1024


class Runs(NamedTuple):
    """Rows by key: those of `keys[k]` are `order[bounds[k] : bounds[k + 1]]`, in their own order."""

    keys: Keys
    order: Integers
    bounds: Integers


class Keyed(NamedTuple):
    keys: Keys  # sorted, each once
    states: Matrix  # one row for each key


class Pile(NamedTuple):
    """Parts whose merge is put off until the later ones together are as large as the first.

    Merging each part as it came would copy every state each time. This way the work is linear, and
    the result is the same to the bit. A pile never changes its parts.
    """

    parts: tuple[Keyed, ...]
    waiting: int = 0  # the states in all parts but the first

    def plus(self, other: "Pile", merge_at: MergeAt) -> "Pile":
        """These parts followed by those of `other`."""
        ours, theirs = self.parts[0].keys, other.parts[0].keys
        pile = Pile(self.parts + other.parts, self.waiting + len(theirs) + other.waiting)
        # Keys of another kind may have to be refused, and that cannot wait.
        if pile.waiting >= len(ours) or len(pile.parts) > _MOST_PARTS or ours.dtype.kind != theirs.dtype.kind:
            return Pile((pile.merged(merge_at),))
        return pile

    def merged(self, merge_at: MergeAt) -> Keyed:
        """Every key, with its states merged in the order of the parts."""
        parts = [part for part in self.parts if len(part.keys)] or [self.parts[0]]
        if len(parts) == 1:
            return parts[0]
        keys, slots = number_keys(joined([part.keys for part in parts]))
        states, start = new_states(len(keys), parts[0].states.shape[1]), 0
        for part in parts:
            merge_at(states, slots[start : start + len(part.keys)], part.states)
            start += len(part.keys)
        return Keyed(keys, states)


def new_states(count: int, size: int) -> Matrix:
    """Zeros for `count` keys, if they fit in memory."""
    require_memory(
        8 * count * size, f"a state for each of {count:,} keys", "Use fewer columns or fewer keys."
    )
    return np.zeros((count, size))


def add_at(states: Matrix, slots: Integers, others: Matrix) -> None:
    """The `merge_at` of states that are plain sums."""
    add_sums_at(states, slots, np.require(others, float, ["C", "W"]))


def sort_rows(keys: Keys) -> Runs:
    """Bring together the rows of each key."""
    if (
        keys.dtype.kind == "i"
        and len(keys)
        and (high := int(keys.max())) - (low := int(keys.min())) < len(keys)
    ):
        slots, count = (
            np.subtract(keys, low, dtype=np.int64),
            high - low + 1,
        )  # dense integers number themselves
    else:
        distinct, slots = number_keys(keys)
        count = len(distinct)
    order, bounds = np.empty(len(keys), np.int64), np.zeros(count + 1, np.int64)
    bounds = bounds[: sort_slots(slots, bounds, order) + 1]
    return Runs(keys[order[bounds[:-1]]], order, bounds)
