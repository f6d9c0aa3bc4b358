"""`Window`: an accumulator of the last few updates."""

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self

from chanford.accumulators.core.accumulator import Accumulator
from chanford.accumulators.core.clock import check_order
from chanford.accumulators.core.mergeable import Mergeable
from chanford.accumulators.saving.fields import Fields, require_that


class _Stack(NamedTuple):
    update: Any  # an accumulator of one update
    total: Any  # that merged with every update below it, in order of time
    below: "_Stack | None"
    depth: int


class _Queue(NamedTuple):
    """Two stacks, so that the oldest update can leave without being subtracted. It never changes."""

    blank: Any  # an empty accumulator that knows the columns
    whole: Any  # every update merged
    old: _Stack | None = None  # the oldest update is on top
    new: _Stack | None = None  # the newest is on top

    def pushed(self, update: Any, most: int) -> "_Queue":
        old, new = self.old, self.new
        if _depth(old) + _depth(new) == most:
            if old is None:
                old, new = _stack_old(_updates(new)), None
            old = old.below if old else None
        total = (new.total if new else self.blank) + update
        whole = old.total + total if old else total  # now, so that an update that cannot merge is refused
        return _Queue(total._emptied(), whole, old, _Stack(update, total, new, _depth(new) + 1))


def _depth(stack: _Stack | None) -> int:
    return stack.depth if stack else 0


def _updates(stack: _Stack | None) -> Iterator[Any]:
    while stack:
        yield stack.update
        stack = stack.below


def _stack_old(newest_first: Iterable[Any]) -> _Stack | None:
    stack = None
    for update in newest_first:
        stack = _Stack(update, update + stack.total if stack else update, stack, _depth(stack) + 1)
    return stack


class Window[A: Accumulator[Any]](Mergeable):
    """The last `updates` updates to an accumulator, whatever their numbers of rows.

    Nothing is subtracted, so an update that has left leaves no trace. An update costs a few merges on
    average, for any length of window. Rows that `accumulator` already holds count as a first update.

    >>> import chanford as cf
    >>> window = cf.Window(cf.Variance(), updates=2)
    >>> window.update([1e10]).update([1, 2]).update([3]).current.var()
    1.0
    """

    def __init__(self, accumulator: A, updates: int) -> None:
        if not isinstance(accumulator, Accumulator):
            raise TypeError(f"Window needs an accumulator, such as cf.Covariance(); got {accumulator!r:.60}")
        if isinstance(updates, bool) or not hasattr(updates, "__index__"):
            raise TypeError(f"updates must be a whole number; got {updates!r:.60}")
        if updates < 1:
            raise ValueError(f"updates must be positive; got {updates}")
        self.updates = operator.index(updates)
        self._queue, self._locks = _Queue(blank := accumulator._emptied(), blank), {}
        if accumulator._held:
            self._push([accumulator.copy()])

    @property
    def current(self) -> A:
        """A new accumulator of the rows in the window."""
        return self._queue.whole.copy()

    def update(self, *data: Any, **options: Any) -> Self:
        """Add one update, with the arguments of the accumulator's `update`. Returns this window."""
        return self._push_later(self._queue.blank.copy().update(*data, **options))

    def update_one(self, *data: Any, **options: Any) -> Self:
        """Add one row as one update, with the arguments of the accumulator's `update_one`."""
        return self._push_later(self._queue.blank.copy().update_one(*data, **options))

    def merge(self, other: Self) -> Self:
        """Add the updates of `other`, which is left as it is, after ours. Returns this window."""
        if not isinstance(other, Window):
            raise TypeError(f"cannot combine a Window with a {type(other).__name__}")
        if other.updates != self.updates:
            raise ValueError(f"cannot combine updates={self.updates} with updates={other.updates}")
        theirs = other.__getstate__()
        self._queue.blank._check_alike(theirs["blank"])
        return self._push(theirs["old"] + theirs["new"])

    def __getstate__(self) -> dict[str, Any]:
        """The updates in order of time, in two lists. Where they divide sets the order of merging."""
        blank, _, old, new = self._queue
        return {
            "updates": self.updates,
            "blank": blank,
            "old": [*_updates(old)],
            "new": [*_updates(new)][::-1],
            "metadata": self.metadata,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.updates, self._locks, self.metadata = state["updates"], {}, state.get("metadata", {})
        self._queue = _Queue(state["blank"], state["blank"], _stack_old(state["old"][::-1]))
        self._push(state["new"])

    def _to_fields(self) -> Fields:
        state = self.__getstate__()
        stacks = {name: [update._to_fields() for update in state[name]] for name in ("old", "new")}
        return {
            **super()._to_fields(),
            "updates": self.updates,
            "blank": state["blank"]._to_fields(),
            **stacks,
        }

    @classmethod
    def _from_fields(cls, fields: Fields, read: Callable[[Fields], A]) -> Self:
        blank, stacks = (
            read(fields["blank"]),
            {name: list(map(read, fields[name])) for name in ("old", "new")},
        )
        window = cls(blank, fields["updates"])
        require_that(sum(map(len, stacks.values())) <= window.updates, "a window holds too many updates")
        for update in stacks["old"]:
            blank._check_alike(update)
        window.__setstate__({"updates": window.updates, "blank": blank, **stacks})
        return window

    def __repr__(self) -> str:
        *_, old, new = self._queue
        return f"<Window: {_depth(old) + _depth(new):,} of {self.updates:,} updates, {self.current!r}>"

    def _push_later(self, update: A) -> Self:
        if times := self._queue.whole._clock.times:
            check_order(times[1], update._clock, "the first row of the update")
        return self._push([update])

    def _push(self, updates: list[A]) -> Self:
        with self._lock:
            queue = self._queue
            for update in updates:
                queue = queue.pushed(update, self.updates)
            self._queue = queue
        return self
