"""The protocol that every accumulator shares."""

import datetime
import math
import numbers
import os
import threading
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.hints import Hinted
from chanford.accumulators.summary import Summary
from chanford.kernels.chan import COUNT, OMITTED, WEIGHT
from chanford.kernels.jit import Floats
from chanford.sources import Name, NanPolicy, Schema, Source, check_nan_policy
from chanford.sources.arrays import as_real_array

S = TypeVar("S", bound=Summary)

NO_ROWS = "no rows to compute from: the data is empty, or every row is omitted or has weight zero"

_NO_TIME, _ONE_ROW = np.zeros(1), np.ones(1)


class Held(NamedTuple, Generic[S]):
    summary: S
    schema: Schema
    targets: Schema | None = None  # the summary's last columns, in a regression


class Mergeable(Hinted):
    """Copying, saving and `+`, for a class that has `merge` and never changes in place what it holds."""

    def merge(self, other: Self) -> Self:
        raise NotImplementedError

    def copy(self) -> Self:
        """An independent copy with the same rows."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _lock=threading.RLock())
        return twin

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state to `path`, atomically, for `cf.load` to read back bit for bit."""
        from chanford.accumulators.saving import save  # which imports every accumulator

        save(self, path)

    def __iadd__(self, other: Self) -> Self:
        return self.merge(other)

    def __add__(self, other: Self) -> Self:
        return self.copy().merge(other)

    def __radd__(self, zero: int) -> Self:
        return self.copy() if isinstance(zero, int) and zero == 0 else NotImplemented  # for sum()


class Accumulator(Mergeable, Generic[S]):
    """A statistic that takes rows in any number of updates, and merges with others of its kind.

    Each change builds a new summary and then stores it in one assignment. So a call that fails or is
    interrupted changes nothing, copies are free, and threads may share an accumulator.
    """

    def __init__(self, nan_policy: NanPolicy = "raise", *, halflife: float | None = None) -> None:
        check_nan_policy(nan_policy)
        self.nan_policy = nan_policy
        self.halflife = None if halflife is None else check_halflife(halflife)
        self._held: Held[S] | None = None
        self._span = _NO_TIME  # with a halflife, the time that the updates cover: for all states, or for each
        self._lock = threading.RLock()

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
        held, span = other._held, other._span
        if held:
            self._absorb(held, span=span)
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())
        self._span = np.array(self._span)
        if self._held and not self._held.summary.states.flags.carray:  # as from a read-only buffer
            self._held = self._held._replace(summary=self._held.summary.copy())

    def __repr__(self) -> str:
        details = [f"{name}={value!r}" for name, value in self._settings().items()]
        details += [f"halflife={self.halflife:g}"] if self.halflife else []
        if held := self._held:
            rows, width = held.summary.states[:, COUNT].max(), held.schema.width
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
        total = float(self._held.summary.states[0, field]) if self._held else 0.0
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
            twin._held, twin._span = held._replace(summary=held.summary.emptied()), _NO_TIME
        return twin

    def _summarise_in_time(
        self, summarise: Callable[[Source], S], source: Source, elapsed: float | None
    ) -> tuple[S, Floats]:
        """The summary of an update and its span. Rows are one unit apart, or all come after `elapsed`."""
        if elapsed is not None:
            span = self._check_elapsed(elapsed)
            return summarise(source), span
        if self.halflife is None:
            return summarise(source), _NO_TIME
        from chanford.accumulators.forgetting import Fading

        fading = Fading(source, self.halflife)
        return summarise(cast(Source, fading)), fading.span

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
        span: Floats = _NO_TIME,
    ) -> None:
        """Combine our summary with another, whose columns are matched to ours by name."""
        with self._lock:
            if (old := self._held) is None:
                self._held, self._span = new, span
                return
            order, width = old.schema.order_in(new.schema), old.schema.width
            if old.targets and new.targets and (order or old.targets != new.targets):
                targets = old.targets.order_in(new.targets) or range(old.targets.width)
                order = [*(order or range(width)), *(width + k for k in targets)]
            ours, theirs = old.summary, new.summary.take(order) if order else new.summary
            if self.halflife:
                ours, span = ours.copy(), span[order] if order and len(span) > 1 else span
                span = self._span + ours.make_way(theirs, span, self.halflife)
            schema, y = _named(old.schema, new.schema), old.targets
            y = _named(y, new.targets) if y and new.targets else y
            self._held, self._span = Held(combine(ours, theirs), schema, y), span

    def _step(
        self,
        row: Floats,
        shape: tuple[int, ...],
        fweight: float,
        aweight: float,
        elapsed: float | None = None,
    ) -> bool:
        """Try Welford's step. If it returns False, the general update has to take or refuse the row."""
        span = _ONE_ROW if elapsed is None else self._check_elapsed(elapsed)
        with self._lock:
            if (
                (held := self._held) is None
                or shape != held.schema.shape
                or (held.schema.positions and held.schema.among == held.schema.width)  # to be reordered
                or not 0 < fweight * aweight < math.inf
            ):
                return False
            summary = held.summary.copy()
            if self.halflife:
                summary.age(span, self.halflife)
                span = self._span + span
            if fweight < 0 or not summary.step(row, fweight, aweight):
                return False
            held = tuple.__new__(Held, (summary, held.schema, held.targets))  # twice as fast as Held(...)
            self._held, self._span = held, span if self.halflife else _NO_TIME
            return True

    def _by_name(self, row: Any) -> Any:
        """A named tuple as a mapping, if its fields include our columns. If not, it goes by position."""
        if hasattr(row, "_fields") and (columns := self.columns) and set(columns) <= set(row._fields):
            return row._asdict()
        return row

    def _open_row(self, row: Any) -> tuple[Any, tuple[Name, ...] | None]:
        """A row's values, and its names if it is a mapping or a pandas Series. Known names set the order."""
        if type(row) is np.ndarray and row.dtype.kind == "f":
            return row, None
        if not hasattr(row := self._by_name(row), "keys"):
            values = as_real_array(row, "the row")
            return values if type(values) is np.ndarray else np.ma.filled(values.astype(float), np.nan), None
        names = tuple(row.keys())
        if (held := self._held) and held.schema.names and held.schema.names != names:
            if not (held.schema.chosen and set(held.schema.names) <= set(names)):
                held.schema.order_in(Schema((len(names),), names))
            names = held.schema.names
        return as_real_array([row[name] for name in names], "the row"), names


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
