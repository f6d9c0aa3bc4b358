"""The protocol that every accumulator shares."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.core.checks import as_number, check_halflife, targets_of
from chanford.accumulators.core.clock import STOPPED, Clock, Faded, follow
from chanford.accumulators.core.forgetting import Fading
from chanford.accumulators.core.mergeable import Mergeable
from chanford.accumulators.core.omissions import Omissions
from chanford.accumulators.core.saved_clock import clock_from_fields, clock_to_fields
from chanford.accumulators.core.summary import NO_ROWS, Summary
from chanford.accumulators.saving.fields import Fields, require_that, schema_from_fields, schema_to_fields
from chanford.kernels.jit import Floats
from chanford.sources import (
    Data,
    Expected,
    Name,
    NanPolicy,
    Options,
    Schema,
    Source,
    check_nan_policy,
    open_source,
)
from chanford.sources.chunks.roles import ROLES
from chanford.sources.columns.times import Duration, Length, is_duration, times_for

_ONE_ROW = np.ones(1)
_MIXED_CLOCKS = "some rows have times and some have none: give on= to every update, or to none"


class Held[S: Summary](NamedTuple):
    summary: S
    schema: Schema
    targets: Schema | None = None  # the summary's last columns, in a regression


class Accumulator[S: Summary](Mergeable):
    """A statistic that takes rows in any number of updates, and merges with others of its kind.

    Each change builds a new summary and then stores it in one assignment. So a call that fails or is
    interrupted changes nothing, copies are free, and threads may share an accumulator.
    """

    _omits_rows = True  # rather than cells
    _expected = Expected()
    _saved_settings: tuple[str, ...] = ("nan_policy", "halflife")  # arguments of the constructor

    def __init__(self, nan_policy: NanPolicy = "raise", *, halflife: Length | None = None) -> None:
        check_nan_policy(nan_policy)
        self.nan_policy: Any = nan_policy
        self._has_unit = is_duration(halflife)  # then `halflife` is in seconds
        halflife = float(Duration.of(halflife, "halflife").length) if self._has_unit else halflife
        self.halflife = None if halflife is None else check_halflife(halflife)
        self._held: Held[S] | None = None
        self._clock = STOPPED
        self._references: dict[str, Any] = {}  # the columns that were named as y and as the weights
        self._has_warned, self._locks = False, {}

    @property
    def count(self) -> Any:
        """The number of rows, each counted `fweights` times."""
        return self._total("counts", whole=True)

    @property
    def weight(self) -> Any:
        """The sum of `fweights * aweights`."""
        return self._total("weights", whole=False)

    @property
    def n_omitted(self) -> Any:
        """The number of rows that `nan_policy="omit"` dropped."""
        return self._total("omitted", whole=True)

    @property
    def columns(self) -> list[Name] | None:
        """The names of the columns, or None if they have none."""
        held = self._peek()
        return None if held is None or held.schema.names is None else list(held.schema.names)

    def mean(self) -> Any:
        """The weighted mean of each column, in the shape of one row."""
        summary, schema, _ = self._read()
        return schema.vector(summary.means()[: schema.width])

    def merge(self, other: Self) -> Self:
        """Add the rows of `other`, which is left as it is, by Chan's combine. Returns this accumulator.

        With a halflife, the rows of `other` come after ours, unless all have times.
        """
        self._check_alike(other)
        with other._lock:
            held, clock, references = other._held, other._clock, other._references
        if held:
            self._absorb(held, clock=clock, references=references)
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_locks"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _locks={})
        self._clock = self._clock.copy()._replace(span=np.array(self._clock.span))
        if self._held and not self._held.summary.states.flags.carray:  # as from a read-only buffer
            self._held = self._held._replace(summary=self._held.summary.copy())

    def __repr__(self) -> str:
        details = [f"{name}={value!r}" for name, value in self._settings().items()]
        details += [f"halflife={self._shown_halflife}"] if self.halflife else []
        if held := self._held:
            rows, width = held.summary.counts.max(), held.schema.width
            details.insert(
                0, f"{rows:,.15g} row{'s' * int(rows != 1)} x {width:,} column{'s' * (width != 1)}"
            )
        return f"<{type(self).__name__}: {', '.join(details if held else ['empty', *details])}>"

    @property
    def _shown_halflife(self) -> str:
        return f"{self.halflife:.15g}{'s' * self._has_unit}" if self.halflife else "None"

    def _settings(self) -> dict[str, Any]:
        """What must be equal for two accumulators to merge."""
        return {}

    def _check_alike(self, other: Self) -> None:
        if type(other) is not type(self):
            raise TypeError(f"cannot combine a {type(self).__name__} with a {type(other).__name__}")
        if (other.halflife, other._has_unit) != (self.halflife, self._has_unit):
            raise ValueError(
                f"cannot combine halflife={self._shown_halflife} with halflife={other._shown_halflife}"
            )
        for name, value in self._settings().items():
            if (theirs := other._settings()[name]) != value:
                raise ValueError(f"cannot combine {name}={value!r} with {name}={theirs!r}")

    def _total(self, field: str, whole: bool) -> Any:
        total = float(getattr(self._held.summary, field)[0]) if self._held else 0.0
        return int(total) if whole and total.is_integer() else total

    def _peek(self) -> Held[S] | None:
        """What is held, for the sake of its columns. It may lack the latest rows."""
        return self._held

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

    def _times(self, X: Data, on: Data, elapsed: Length | None) -> Data:
        """What to open as `on`."""
        if on is not None and (self.halflife is None or elapsed is not None):
            raise ValueError("on= needs a halflife, and takes the place of elapsed=")
        return times_for(
            X, on, self._has_unit and elapsed is None and "on" not in self._references, "halflife"
        )

    def _open(self, X: Data, options: Options, **roles: Data) -> Source:
        """New rows, with the columns and the named roles of the earlier ones."""
        expected = self._expected._replace(ordered=True) if self.halflife else self._expected
        if held := self._peek():
            expected = expected._replace(like=held.schema, remembered=self._references)
        return open_source(X, options, expected, **roles)

    def _add(self, source: Source, elapsed: Length | None = None) -> Self:
        """Rows have times, or are one unit of time apart, or all come after `elapsed`."""
        if elapsed is not None and "on" in source.roles:
            raise ValueError(_MIXED_CLOCKS)
        omissions, targets = (
            Omissions(source),
            targets_of(source, "by" not in source.roles) if self._expected.y else None,
        )
        if elapsed is not None:
            span, summary = self._check_elapsed(elapsed), self._summarise(omissions.source)
            clock = Clock(span, Faded.of_fresh(summary), summary.copy()) if targets else Clock(span)
        elif self.halflife is None:
            clock, summary = STOPPED, self._summarise(omissions.source)
        else:
            latest = times[1] if (times := self._clock.times) else None
            fading = Fading(Duration(Fraction(self.halflife), self._has_unit), targets is not None, latest)
            summary, clock = self._summarise(fading.apply(omissions.source)), fading.clock
            if clock.twin:  # a pass labels only its result
                (twin := summary.copy()).states = clock.twin.states
                clock = clock._replace(twin=twin)
        if self._omits_rows and not self._has_warned:  # first, since a warning may be set to raise
            self._has_warned = omissions.warn_if_most(summary)
        references = {role: name for role, name in source.references.items() if ROLES[role].is_remembered}
        self._absorb(Held(summary, source.schema, targets), clock=clock, references=references)
        return self

    def _summarise(self, source: Source) -> S:
        raise NotImplementedError

    def _to_fields(self) -> Fields:
        twin = self.copy()  # which no other thread updates meanwhile
        held = twin._held
        return {
            **super()._to_fields(),
            **{setting: getattr(twin, setting) for setting in self._saved_settings},
            "dated": twin._has_unit,
            **clock_to_fields(twin._clock),
            "references": twin._references,
            "columns": held and schema_to_fields(held.schema),
            "targets": held and schema_to_fields(held.targets),
            "summary": held and held.summary.to_fields(),
        }

    @classmethod
    def _from_fields(cls, fields: Fields) -> Self:
        self = cls(**{setting: fields[setting] for setting in cls._saved_settings})
        self._has_unit = bool(fields["dated"] and self.halflife)
        if fields["summary"] is None:
            return self
        schema = schema_from_fields(fields["columns"])
        targets = schema_from_fields(fields["targets"]) if cls._expected.y else None
        require_that(not cls._omits_rows or len(schema.shape) <= 1, "only a Variance takes stacks")
        require_that(targets is None or targets.width, "there are no targets")
        summary = cls._summary_from(
            fields["summary"], schema, schema.width + (targets.width if targets else 0)
        )
        clock = clock_from_fields(fields, summary, is_fit=bool(targets and self.halflife))
        require_that(
            all(ROLES[role].is_remembered for role, _ in fields["references"].items()), "a role is unknown"
        )
        self._held, self._clock = Held(summary, schema, targets), clock
        self._references = fields["references"]
        return self

    @staticmethod
    def _summary_from(fields: Fields, schema: Schema, width: int) -> S:
        """`width` counts the targets too."""
        raise NotImplementedError

    def _check_elapsed(self, elapsed: Length) -> Floats:
        if self.halflife is None:
            raise ValueError(f"elapsed= needs a halflife, as in {type(self).__name__}(halflife=250)")
        if is_duration(elapsed) != self._has_unit:
            raise TypeError(
                f"elapsed must be {'a duration' if self._has_unit else 'a plain number'}, as the halflife is"
            )
        if self._has_unit:
            return np.array([float(Duration.of(elapsed, "elapsed").length)])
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
                if (
                    bool(clock.times) != bool(self._clock.times)
                    and (ours if clock.times else theirs).counts.any()
                ):
                    raise ValueError(_MIXED_CLOCKS)
                if order:
                    clock = clock.for_states(lambda each: each[order])
                    clock = clock._replace(twin=clock.twin and clock.twin.take(order))
                earlier = ours.copy(), self._clock.copy()
                summary, clock = follow(lambda a, b: a.absorb(b), self.halflife, earlier, (theirs, clock))
            else:
                summary = combine(ours, theirs)
            schema, y = _named(old.schema, new.schema), old.targets
            y = _named(y, new.targets) if y and new.targets else y
            references = self._references | references if references else self._references
            held = Held(summary, schema, y)
            self._held, self._clock, self._references = held, clock, references

    def _step(
        self, held: Held[S], row: Floats, fweight: float, aweight: float, elapsed: Length | None
    ) -> bool:
        """Try Welford's step on `held`. If it returns False, `update` has to take or refuse the row."""
        span = _ONE_ROW if elapsed is None else self._check_elapsed(elapsed)
        with self._lock:
            if held is not self._held or not (fweight > 0 and 0 < fweight * aweight < math.inf):
                return False
            summary, clock = held.summary.copy(), self._clock
            if self.halflife:
                if clock.times or (self._has_unit and elapsed is None):
                    return False
                summary.age(span, self.halflife)
                clock = clock.copy().aged(span, self.halflife).with_row(row, fweight, aweight)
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
    return new if (new.names and not old.names) or (new.grid and not (old.grid or old.names)) else old
