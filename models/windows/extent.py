"""Which rows a window holds, and how they fade: from the arguments of a call."""

import operator
from typing import Any, NamedTuple

from chanford.accumulators.core.checks import check_halflife
from chanford.sources import Data, Expected, Options, Source, open_source
from chanford.sources.arguments.options import TABLE
from chanford.sources.columns.times import Duration, is_duration, times_for

_LONGEST = 1 << 60  # no series has more rows


class Extent(NamedTuple):
    window: int | Duration | None  # in rows or in time. None takes every row so far.
    halflife: float | Duration | None
    min_periods: int | None  # None for as many rows as a result needs
    step: int
    on: Data
    by: Data

    @classmethod
    def rolling(
        cls, X: Data, window: Any, min_periods: int | None, step: int, on: Data, by: Data
    ) -> "Extent":
        least = None if min_periods is None else _check_rows(min_periods, "min_periods", 0)
        if window is not None and (on := times_for(X, on, is_duration(window), "window")) is not None:
            if not (window := Duration.of(window, "window")).length:
                raise ValueError("window must be positive; got 0")
        elif window is not None:
            window = _check_rows(window, "window")
            if (least := window if least is None else least) > window:
                raise ValueError(f"min_periods={least} can never be met by a window of {window} rows")
        return cls(window, None, least, _check_rows(step, "step"), on, by)

    @classmethod
    def fading(
        cls, X: Data, halflife: Any, min_periods: int | None, step: int, on: Data, by: Data
    ) -> "Extent":
        least = None if min_periods is None else _check_rows(min_periods, "min_periods", 0)
        if (on := times_for(X, on, is_duration(halflife), "halflife")) is None:
            halflife = check_halflife(halflife)
        elif not (halflife := Duration.of(halflife, "halflife")).length:
            raise ValueError("halflife must be positive; got 0")
        return cls(None, halflife, least, _check_rows(step, "step"), on, by)

    def open(self, X: Data, options: Options, expected: Expected = TABLE, **roles: Data) -> Source:
        return open_source(X, options, expected, on=self.on, by=self.by, **roles)

    def needing(self, rows: int) -> "Extent":
        """With so many rows as the default of `min_periods`."""
        return self if self.min_periods is not None else self._replace(min_periods=rows)


def _check_rows(value: Any, argument: str, least: int = 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{argument} must be a whole number of rows; got {value!r:.60}")
    if value < least:
        raise ValueError(f"{argument} must be {'positive' if least else 'at least 0'}; got {value}")
    return min(operator.index(value), _LONGEST)
