"""Times of rows, and lengths of time. Dates are in UTC, so a day has 24 hours in every zone."""

import contextlib
import datetime
import math
import numbers
import re
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.sources.columns.label_identity import TIME_TYPES, as_numpy_time
from chanford.sources.columns.labels import BadRow, is_null
from chanford.sources.system.optional import require

Times = NDArray[Any]  # int64, float64, datetime64 or timedelta64
Length = float | str | datetime.timedelta | np.timedelta64  # of a window or a halflife

_SPELLINGS = {
    "ns": "ns nanosecond", "us": "us microsecond", "ms": "ms millisecond", "s": "s sec second",
    "m": "m min minute", "h": "h hour", "D": "D d day", "W": "W w week",
}  # fmt: skip
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_PART = r"\s*(\d+(?:\.\d*)?)\s*([a-zA-Z]+)"


def as_times(labels: NDArray[Any]) -> Times:
    """Numbers, dates or durations, or text that spells numbers or ISO 8601 dates."""
    if labels.dtype.kind in "OUT":
        labels = _converted(labels)
    if labels.dtype.kind not in "iufmM":
        raise BadRow(0, f"values of type {labels.dtype}", "Times are dates or numbers", TypeError)
    if labels.dtype.kind in "fmM" and not (is_sound := np.isfinite(labels)).all():
        raise _no_time(int(is_sound.argmin()))
    if labels.dtype == np.uint64 and labels.max() >> 63:
        raise BadRow(int(labels.argmax()), "a time of 2^63 or more", "Take an origin off the times")
    if labels.dtype.kind in "mM":
        is_uneven = np.datetime_data(labels.dtype)[0] in "YM"
        return labels.astype("M8[D]" if is_uneven else labels.dtype.newbyteorder("="), copy=False)
    return labels.astype(np.float64 if labels.dtype.kind == "f" else np.int64, copy=False)


def _no_time(row: int) -> BadRow:
    return BadRow(row, "no time", "Give those rows a time, or leave them out")


def _converted(labels: NDArray[Any]) -> NDArray[Any]:
    if labels.dtype.hasobject:
        if any(missing := list(map(is_null, labels.tolist()))):
            raise _no_time(missing.index(True))
        if isinstance(labels[0], TIME_TYPES):  # PyArrow would drop their nanoseconds
            return np.array(list(map(as_numpy_time, labels)))
    pa = require("pyarrow", "frames")
    array = pa.array(labels.tolist() if labels.dtype.hasobject else labels)
    if not pa.types.is_string(array.type):
        return (array.cast(pa.float64()) if pa.types.is_decimal(array.type) else array).to_numpy(
            zero_copy_only=False
        )
    dates = [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]
    for kind in (pa.int64(), pa.float64(), *dates):
        with contextlib.suppress(pa.ArrowInvalid):
            array[:1].cast(kind)  # a cast that fails is slow
            return array.cast(kind).to_numpy(zero_copy_only=False)
    advice = "Times as text must all be numbers, or ISO 8601 dates that all have a zone or all lack one"
    raise BadRow(0, f"text that is not all times, starting with {str(labels[0])!r:.40}", advice)


def common_dtype(earlier: np.dtype[Any], later: np.dtype[Any]) -> np.dtype[Any]:
    if earlier.kind != later.kind and {earlier.kind, later.kind} != set("if"):
        raise TypeError(f"on held times of type {earlier}, but now holds {later}")
    return np.promote_types(earlier, later)


def going_backwards(place: str, time: Any, before: Any, keyed: bool = False) -> ValueError:
    return ValueError(
        f"times go backwards at {place}: {time} comes after {before}{' with the same key' * keyed}. "
        "Sort the rows by time."
    )


class Duration(NamedTuple):
    """A length of time, in seconds if it `has_unit`, and otherwise in the unit of times that are numbers."""

    length: Fraction
    has_unit: bool

    @classmethod
    def of(cls, value: Any, argument: str) -> "Duration":
        if not is_duration(value):
            if isinstance(value, bool) or not isinstance(value, numbers.Real):
                raise TypeError(f"{argument} must be a number or a duration; got {value!r:.60}")
            number = int(value) if isinstance(value, numbers.Integral) else float(value)
            if not 0 <= number < math.inf:
                raise ValueError(f"{argument} must be a positive, finite number; got {value}")
            return cls(Fraction(number), False)
        if isinstance(value, str):
            parts = re.findall(_PART, value) if re.fullmatch(f"(?:{_PART})+", value) else [("", "")]
            units = [
                _UNITS.get(word) or (len(word) > 3 and _UNITS.get(word.removesuffix("s")))
                for _, word in parts
            ]
            if not all(units):
                raise ValueError(
                    f'{argument} must be a duration such as "90s", "5min", "1h", "30D" or "2W"; got '
                    f"{value!r:.60}. "
                    "Months and years have no fixed length."
                )
            return cls(
                sum(
                    (Fraction(n) * _seconds(unit) for (n, _), unit in zip(parts, units, strict=True)),
                    Fraction(),
                ),
                True,
            )
        value = np.timedelta64(getattr(value, "asm8", value))
        if np.datetime_data(value.dtype)[0] in "YM":
            raise ValueError(f"{argument} is {value}, but months and years have no fixed length")
        if not value >= np.timedelta64(0, "s"):
            raise ValueError(f"{argument} must be a positive duration; got {value}")
        return cls(int(value.astype(np.int64)) * _seconds(*np.datetime_data(value.dtype)), True)

    def in_unit_of(self, times: np.dtype[Any], argument: str) -> Fraction:
        if self.has_unit != (times.kind in "mM"):
            wanted = "a number in their unit" if self.has_unit else 'a duration, such as "30D"'
            raise TypeError(
                f"on holds {'numbers' if self.has_unit else 'dates'}, so {argument} must be {wanted}"
            )
        return self.length / _seconds(*np.datetime_data(times)) if self.has_unit else self.length


def is_duration(value: Any) -> bool:
    return isinstance(value, (str, datetime.timedelta, np.timedelta64))


def between(earlier: Any, later: Any) -> Any:
    """The time that passed, as floats: in seconds for dates."""
    if (dtype := np.result_type(earlier, later)).kind == "f":
        return np.asarray(later - earlier)
    first, last = (np.asarray(each, dtype).view(np.int64) for each in (earlier, later))
    passed = np.subtract(last, first)
    if (wrapped := (passed < 0) != (last < first)).any():  # as nanoseconds do after 292 years
        passed = passed - np.copysign(2.0**64, passed) * wrapped
    return np.asarray(passed * (1.0 if dtype.kind == "i" else float(_seconds(*np.datetime_data(dtype)))))


def _seconds(unit: Any, count: int = 1) -> Fraction:
    return Fraction(count * int(np.timedelta64(1, unit) // np.timedelta64(1, "ns")), 10**9)


def times_for(X: Any, on: Any, has_unit: bool, argument: str) -> Any:
    """`on` or, if the argument `has_unit`, the index of a pandas object that has dates there."""
    if on is not None or not has_unit:
        return on
    if type(index := getattr(X, "index", None)).__name__ in (
        "DatetimeIndex",
        "TimedeltaIndex",
        "PeriodIndex",
    ):
        return index
    raise TypeError(f"{argument} is a duration, so it needs each row's time: pass on=")
