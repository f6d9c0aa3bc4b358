"""What a halflife adds to a summary, and how two such summaries merge."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chanford.kernels.jit import Floats
from chanford.kernels.states.forgetting import MOST_HALVINGS, RESTING_WEIGHT
from chanford.sources.columns.times import between, common_dtype, going_backwards


class Faded(NamedTuple):
    """Sums over rows of frequency f and precision a, whose weights have faded by the factors d."""

    rows: float = 0.0  # sum f d
    squares: float = 0.0  # sum f d^2
    log_precision: float = 0.0  # sum f d log a

    @classmethod
    def of_fresh(cls, triangle: Any) -> "Faded":
        """Those of a triangle whose rows are all of one moment."""
        return cls(triangle.count, triangle.count, triangle.log_precision)


class Clock(NamedTuple):
    """What a halflife adds to a summary. Only a fit needs `faded` and `twin`."""

    span: Floats  # the time that the rows cover: for all states, or for each
    faded: Faded = Faded()
    twin: Any = None  # the same summary with the factors d squared, for standard errors
    times: tuple[Any, Any] | None = None  # of the first row and the last, if rows have them
    rested: Floats = np.zeros(1)  # with times: how long each state has gone without ageing, for lack of rows

    def copy(self) -> "Clock":
        return self if self.twin is None else self._replace(twin=self.twin.copy())

    def aged(self, passed: Floats, halflife: float) -> "Clock":
        """The clock after so much time with no rows. The twin ages in place."""
        if self.twin is None:
            return self._replace(span=self.span + passed)
        self.twin.age(passed, halflife / 2)
        decay, (rows, squares, logs) = 0.5 ** (float(passed[0]) / halflife), self.faded
        faded = Faded(decay * rows, decay**2 * squares, decay * logs)
        return self._replace(span=self.span + passed, faded=faded)

    def for_states(self, choose: Callable[[Floats], Floats]) -> "Clock":
        """The clock of a summary whose states were chosen or reordered."""
        span, rested = (each if len(each) == 1 else choose(each) for each in (self.span, self.rested))
        return self._replace(span=span, rested=rested)

    def with_row(self, row: Floats, frequency: float, precision: float) -> "Clock":
        """The twin takes it in place."""
        if self.twin is None:
            return self
        self.twin.step(row, frequency, precision)
        rows, squares, logs = self.faded
        faded = Faded(rows + frequency, squares + frequency, logs + frequency * math.log(precision))
        return Clock(self.span, faded, self.twin)


STOPPED = Clock(np.zeros(1))

type Stretch = tuple[Any, Clock]  # a summary as of its last row


def follow(merge: Callable[[Any, Any], Any], halflife: float, earlier: Stretch, later: Stretch) -> Stretch:
    """The stretch of both, which uses up the first. If they have times, those may overlap."""
    (ours, clock), (theirs, after) = earlier, later
    if not (clock.times and after.times):
        clock = clock.aged(ours.age_before(theirs, after.span, halflife), halflife)
        clock = clock if clock.times else clock._replace(times=after.times, rested=after.rested)
        return _merged(merge, (ours, clock), later)
    common_dtype(clock.times[1].dtype, after.times[0].dtype)
    times = min(clock.times[0], after.times[0]), max(clock.times[1], after.times[1])
    if (gap := between(clock.times[1], after.times[0])) < 0:
        return _interleaved(merge, halflife, times, earlier, (theirs.copy(), after.copy()))
    passed = ours.age_before(theirs, after.span + min(gap, MOST_HALVINGS * halflife), halflife)
    rested = after.rested
    if (is_idle := theirs.weights == 0).any():
        rested = np.where(is_idle, clock.rested + between(clock.times[1], times[1]) - passed, rested)
    return _merged(merge, (ours, clock.aged(passed, halflife)._replace(times=times, rested=rested)), later)


def _interleaved(
    merge: Callable[[Any, Any], Any], halflife: float, times: tuple[Any, Any], *both: Any
) -> Stretch:
    """The stretch of two whose times overlap, which uses both up. They age to one moment for each state."""
    weights = np.array([summary.weights for summary, _ in both])
    lags = np.zeros_like(weights)  # behind the last row of all
    lags[0], lags[1] = (between(clock.times[1], times[1]) + clock.rested for _, clock in both)
    heaviest = np.max(np.log2(weights, where=weights > 0, out=weights - np.inf) - lags / halflife, axis=0)
    least = np.min(lags, axis=0, where=weights > 0, initial=lags.max())
    rested = np.clip(halflife * (np.log2(RESTING_WEIGHT) - heaviest), 0, least)
    aged = []
    for (summary, clock), passed in zip(both, np.maximum(lags - rested, 0), strict=True):
        summary.age(passed, halflife)
        aged.append((summary, clock.aged(passed, halflife)))
    summary, clock = _merged(merge, *aged)
    return summary, clock._replace(span=np.maximum(between(*times) - rested, 0), times=times, rested=rested)


def _merged(merge: Callable[[Any, Any], Any], first: Stretch, second: Stretch) -> Stretch:
    """Two stretches as of the same moment, on the clock of the first."""
    (ours, clock), (theirs, after) = first, second
    twin = clock.twin
    if after.twin is not None:
        twin = after.twin.copy() if twin is None else merge(twin, after.twin)
    faded = Faded(*map(operator.add, clock.faded, after.faded))
    return merge(ours, theirs), clock._replace(faded=faded, twin=twin)


def check_order(latest: Any, clock: Clock, place: str) -> None:
    """Refuse rows that start, at this place, before the `latest` time."""
    if latest is not None and (times := clock.times):
        common_dtype(latest.dtype, times[0].dtype)
        if times[0] < latest:
            raise going_backwards(place, times[0], latest)
