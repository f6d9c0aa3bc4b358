"""The protocol that every accumulator shares."""

import datetime
import math
import numbers
import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.core.forgetting import STOPPED, Clock, Faded, Fading
from chanford.accumulators.core.hints import Hinted
from chanford.accumulators.core.omissions import Omissions
from chanford.accumulators.core.summary import Summary
from chanford.kernels.jit import Floats
from chanford.kernels.states.chan import COUNT, OMITTED, WEIGHT
from chanford.sources import Data, Name, NanPolicy, Schema, Source, check_nan_policy, open_source

NO_ROWS = "no rows to compute from: the data is empty, or every row is omitted or has weight zero"

_ONE_ROW = np.ones(1)
_forks = 0  # between the first process and this one


def _count_fork() -> None:
    global _forks
    _forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_count_fork)


class Held[S: Summary](NamedTuple):
    summary: S
    schema: Schema
    targets: Schema | None = None  # the summary's last columns, in a regression


class Mergeable(Hinted):
    """Copying, saving and `+`, for a class that has `merge` and never changes in place what it holds."""

    _locks: dict[int, Any]

    @property
    def _lock(self) -> Any:
        """One for each process. A forked child would otherwise wait for ever for a thread that it lacks."""
        return self._locks.get(_forks) or self._locks.setdefault(_forks, threading.RLock())

    def merge(self, other: Self) -> Self:
        raise NotImplementedError

    def copy(self) -> Self:
        """An independent copy with the same rows."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _locks={})
        return twin

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state to `path`, atomically, for `cf.load` to read back bit for bit."""
        from chanford.accumulators.loading import save

        save(self, path)

    def __iadd__(self, other: Self) -> Self:
        return self.merge(other)

    def __add__(self, other: Self) -> Self:
        return self.copy().merge(other)

    def __radd__(self, zero: int) -> Self:
        return self.copy() if isinstance(zero, int) and zero == 0 else NotImplemented  # for sum()


class Accumulator[S: Summary](Mergeable):
    """A statistic that takes rows in any number of updates, and merges with others of its kind.

    Each change builds a new summary and then stores it in one assignment. So a call that fails or is
    interrupted changes nothing, copies are free, and threads may share an accumulator.
    """

    _omits_rows = True  # rather than cells

    def __init__(self, nan_policy: NanPolicy = "raise", *, halflife: float | None = None) -> None:
        check_nan_policy(nan_policy)
        self.nan_policy = nan_policy
        self.halflife = None if halflife is None else check_halflife(halflife)
        self._held: Held[S] | None = None
        self._clock = STOPPED
        self._references: dict[str, Any] = {}  # the columns that were named as y and as the weights
        self._has_warned, self._locks = False, {}

    @property
    def count(self) -> Any:
        """The number of rows, each counted `fweights` times."""
        return self._total(COUNT, whole=True)

    @property
    def weight(self) -> Any:
        """The sum of `fweights * aweights`."""
        return self._total(WEIGHT, whole=False)

    @property
    def n_omitted(self) -> Any:
        """The number of rows that `nan_policy="omit"` dropped."""
        return self._total(OMITTED, whole=True)

    @property
    def columns(self) -> list[Name] | None:
        """The names of the columns, or None if they have none."""
        held = self._held
        return None if held is None or held.schema.names is None else list(held.schema.names)

    def mean(self) -> Any:
        """The weighted mean of each column, in the shape of one row."""
        summary, schema, _ = self._read()
        return schema.vector(summary.means()[: schema.width])

    def merge(self, other: Self) -> Self:
        """Add the rows of `other`, which is left as it is, by Chan's combine. Returns this accumulator.

        With a halflife, the rows of `other` come after ours.
        """
        self._check_alike(other)
        held, clock, references = other._held, other._clock, other._references
        if held:
            self._absorb(held, clock=clock, references=references)
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_locks"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _locks={})
        self._clock = self._clock._replace(span=np.array(self._clock.span))
        if self._held and not self._held.summary.states.flags.carray:  # as from a read-only buffer
            self._held = self._held._replace(summary=self._held.summary.copy())

    def __repr__(self) -> str:
        details = [f"{name}={value!r}" for name, value in self._settings().items()]
        details += [f"halflife={self.halflife:g}"] if self.halflife else []
        if held := self._held:
            rows, width = held.summary.heads[:, COUNT].max(), held.schema.width
            details.insert(
                0, f"{rows:,.15g} row{'s' * int(rows != 1)} x {width:,} column{'s' * (width != 1)}"
            )
        return f"<{type(self).__name__}: {', '.join(details if held else ['empty', *details])}>"

    def _settings(self) -> dict[str, Any]:
        """What must be equal for two accumulators to merge."""
        return {}

    def _check_alike(self, other: Self) -> None:
        if type(other) is not type(self):
            raise TypeError(f"cannot combine a {type(self).__name__} with a {type(other).__name__}")
        if other.halflife != self.halflife:
            raise ValueError(f"cannot combine halflife={self.halflife} with halflife={other.halflife}")
        for name, value in self._settings().items():
            if (theirs := other._settings()[name]) != value:
                raise ValueError(f"cannot combine {name}={value!r} with {name}={theirs!r}")

    def _total(self, field: int, whole: bool) -> Any:
        total = float(self._held.summary.heads[0, field]) if self._held else 0.0
        return int(total) if whole and total.is_integer() else total

    def _read(self) -> Held[S]:
        held = self._held
        if held is None or held.summary.is_empty():
            raise ValueError(NO_ROWS)
        return held

    def _emptied(self) -> Self:
        """An accumulator with no rows that expects these columns."""
        twin = self.copy()
        if held := twin._held:
            twin._held, twin._clock = held._replace(summary=held.summary.emptied()), STOPPED
        return twin

    def _open(self, X: Data, y: Data = None, **options: Any) -> Source:
        """New rows, with the columns and the named weights of the earlier ones."""
        like, known = self._held and self._held.schema, self._references
        return open_source(X, y, like=like, remembered=known, nan_policy=self.nan_policy, **options)

    def _add(self, source: Source, elapsed: float | None, targets: Schema | None = None) -> Self:
        """Rows are one unit of time apart, or all come after `elapsed`."""
        omissions, counts = Omissions(source), targets is not None
        if elapsed is not None:
            clock, summary = Clock(self._check_elapsed(elapsed)), self._summarise(omissions.source)
            if counts:
                rows = float(summary.states[0, COUNT])
                clock = clock._replace(faded=Faded(rows, rows, cast(Any, summary).log_precision))
        elif self.halflife is None:
            clock, summary = STOPPED, self._summarise(omissions.source)
        else:
            fading = Fading(omissions.source, self.halflife, counts)
            summary, clock = self._summarise(cast(Source, fading)), fading.clock
        if self._omits_rows and not self._has_warned:  # first, since a warning may be set to raise
            self._has_warned = omissions.warn_if_most(summary)
        references = {role: name for role, name in source.references.items() if role != "keys"}
        self._absorb(Held(summary, source.schema, targets), clock=clock, references=references)
        return self

    def _summarise(self, source: Source) -> S:
        raise NotImplementedError

    def _check_elapsed(self, elapsed: float) -> Floats:
        if self.halflife is None:
            raise ValueError(f"elapsed= needs a halflife, as in {type(self).__name__}(halflife=250)")
        if not 0 <= (span := as_number(elapsed, "elapsed")) < math.inf:
            raise ValueError(f"elapsed must be a finite number, at least 0; got {elapsed}")
        return np.array([span])

    def _absorb(
        self,
        new: Held[S],
        combine: Callable[[S, S], S] = lambda a, b: a.copy().absorb(b),
        clock: Clock = STOPPED,
        references: dict[str, Any] | None = None,
    ) -> None:
        """Combine our summary with another, whose columns are matched to ours by name."""
        with self._lock:
            if (old := self._held) is None:
                self._held, self._clock, self._references = new, clock, references or {}
                return
            order, width = old.schema.order_in(new.schema), old.schema.width
            if old.targets and new.targets and (order or old.targets != new.targets):
                targets = old.targets.order_in(new.targets) or range(old.targets.width)
                order = [*(order or range(width)), *(width + k for k in targets)]
            ours, theirs = old.summary, new.summary.take(order) if order else new.summary
            if self.halflife:
                ours, span = ours.copy(), clock.span[order] if order and len(clock.span) > 1 else clock.span
                clock = self._clock.followed_by(
                    clock, ours.make_way(theirs, span, self.halflife), self.halflife
                )
            schema, y = _named(old.schema, new.schema), old.targets
            y = _named(y, new.targets) if y and new.targets else y
            references = self._references | references if references else self._references
            self._held, self._clock, self._references = (
                Held(combine(ours, theirs), schema, y),
                clock,
                references,
            )

    def _step(
        self, held: Held[S], row: Floats, fweight: float, aweight: float, elapsed: float | None
    ) -> bool:
        """Try Welford's step on `held`. If it returns False, `update` has to take or refuse the row."""
        span = _ONE_ROW if elapsed is None else self._check_elapsed(elapsed)
        with self._lock:
            if held is not self._held or not (fweight > 0 and 0 < fweight * aweight < math.inf):
                return False
            summary, clock = held.summary.copy(), self._clock
            if self.halflife:
                summary.age(span, self.halflife)
                own = Faded(fweight, fweight, fweight * math.log(aweight)) if held.targets else Faded()
                clock = clock.followed_by(Clock(span, own), span, self.halflife)
            if not summary.step(row, fweight, aweight):
                return False
            held = tuple.__new__(Held, (summary, held.schema, held.targets))  # twice as fast as Held(...)
            self._held, self._clock = held, clock
            return True


def as_counts(totals: Floats, whole: bool) -> NDArray[Any]:
    """A copy of some totals: as integers, if they may be `whole` and all are."""
    is_whole = whole and (totals % 1 == 0).all() and totals.max(initial=0) < 2**63
    return totals.astype(np.int64 if is_whole else np.float64)


def _named(old: Schema, new: Schema) -> Schema:
    """Names are kept from the first data that has any."""
    return new if new.names and not old.names else old


def check_halflife(halflife: float) -> float:
    if not 0 < (value := as_number(halflife, "halflife")) < math.inf:
        raise ValueError(f"halflife must be a positive, finite number; got {halflife}")
    return value


def as_number(value: Any, argument: str) -> float:
    if type(value) not in (int, float):
        if isinstance(value, (datetime.timedelta, np.timedelta64)):  # the latter counts as an integer
            raise TypeError(f"{argument} must be a plain number, such as of seconds; got {value!r:.60}")
        if not isinstance(value, (numbers.Real, np.bool_)):
            raise TypeError(f"{argument} must be a real number; got {value!r:.60}")
    return float(value)
