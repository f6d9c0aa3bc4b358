"""What makes two labels the same, whichever library, dtype or file carried them."""

import bisect
import contextlib
import datetime
import itertools
import re
import zoneinfo
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.sources.system.messages import csv_option
from chanford.sources.system.optional import require

TIME_TYPES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))(?:\.0*)?", re.ASCII)
_SCIENTIFIC = re.compile(
    r"-?\d\.\d+e[-+]\d\d+", re.ASCII | re.IGNORECASE
)  # as `np.savetxt` writes all numbers
_LONGEST_PADDED = 64  # characters. NumPy pads all text to the longest, so longer labels stay Python's.

CSV_ADVICE = "To read codes in a CSV file as text, use " + csv_option("text_columns")


class _Time(NamedTuple):
    """A date, a time in UTC or a duration, in any range and to the nanosecond."""

    kind: str
    nanoseconds: int


def identity(label: Any) -> Any:
    """A value that is equal for equal labels, and sorts as they do."""
    if not isinstance(label, TIME_TYPES):
        return label.item() if isinstance(label, np.generic) else label
    time = as_numpy_time(label)
    seconds = time.astype(f"{time.dtype.kind}8[s]")
    rest = (time - seconds).astype("m8[ns]") if np.datetime_data(time.dtype)[0] not in "YM" else 0
    return _Time(time.dtype.kind, int(seconds.astype(np.int64)) * 10**9 + int(np.int64(rest)))


def loose_identity(label: Any) -> Any:
    """`identity`, with text taken for the number, truth value or time that it spells, as it is in a file."""
    if not isinstance(label, str):
        return identity(label)
    if (number := spelled_number(label)) is not None:
        return number
    if re.fullmatch(r"-?\d{1,7}(\.\d+)?", label, re.ASCII):  # padded, as in 01 and 2.50
        return float(label)
    with contextlib.suppress(ValueError):
        return identity(datetime.datetime.fromisoformat(label))
    return {"true": True, "false": False}.get(label.lower(), label)


def spelled_number(text: str) -> int | float | None:
    """The number that a label is, unless its spelling could tell it from another, as in 007 and 250.10."""
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1]) if len(text) < 38 else None
    with contextlib.suppress(ValueError):
        if np.isfinite(number := float(text)) and (repr(number) == text or _SCIENTIFIC.fullmatch(text)):
            return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return None


def as_level(label: Any, zone: str | None = None) -> Any:
    """A label as it is shown, whatever dtype it came in. With a `zone`, a NumPy time is in UTC."""
    if isinstance(label, datetime.date) and getattr(label, "tzinfo", None) is None:
        label = as_numpy_time(label)
    if isinstance(label, np.datetime64):
        if zone and (moment := label.astype("M8[us]")) == label:
            place = (
                datetime.datetime.strptime(zone, "%z").tzinfo if zone[0] in "+-" else zoneinfo.ZoneInfo(zone)
            )
            return moment.item().replace(tzinfo=datetime.UTC).astimezone(place)
        return np.datetime64(str(np.datetime_as_string(label, "auto")))
    if isinstance(label, TIME_TYPES):
        return label if isinstance(label, datetime.date) else _in_coarsest_unit(as_numpy_time(label))
    label = label.item() if isinstance(label, np.generic) else label
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _in_coarsest_unit(duration: Any) -> Any:
    units = (duration.astype(f"m8[{unit}]") for unit in ("D", "h", "m", "s", "ms", "us"))
    return next((each for each in units if identity(each) == identity(duration)), duration)


def as_numpy_time(label: Any) -> Any:
    if isinstance(label, np.generic):
        return label
    if hasattr(label, "asm8"):  # pandas' own, which may have nanoseconds
        return label.asm8
    if getattr(label, "tzinfo", None):
        label = label.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.timedelta64(label) if isinstance(label, datetime.timedelta) else np.datetime64(label)


def text_array(texts: Sequence[str]) -> NDArray[Any]:
    """Text in an array whose memory follows its length. NumPy's own would also drop a final NUL."""
    if max(map(len, texts), default=0) > _LONGEST_PADDED or "\0" in "".join(texts):
        return np.array(texts, object)
    return np.array(texts, str)


def positions_among(known: Sequence[Any], wanted: Sequence[Any]) -> list[int]:
    """The position of each of `wanted` among the `known` labels, or -1. Text may stand for what it spells."""
    one_is_text = bool(len(known) and len(wanted)) and isinstance(known[0], str) != isinstance(wanted[0], str)
    same = loose_identity if one_is_text else identity
    position = dict[Hashable, int]()
    for k, label in enumerate(map(same, known)):
        position[label] = -1 if label in position else k  # two texts that spell it leave it in doubt
    return [position.get(same(label), -1) for label in wanted]


def joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Arrays of sorted labels one after another, in a dtype that keeps different labels apart."""
    if len({labels.dtype for labels in parts}) == 1 and not parts[0].dtype.hasobject:
        return np.concatenate(parts)
    kinds = {_kind_of(labels) for labels in parts}
    if kinds == {"number"} and not any(labels.dtype.hasobject for labels in parts):
        ends = [int(end) for labels in parts if labels.dtype.kind != "f" for end in labels[[0, -1]]]
        has_floats = any(labels.dtype.kind == "f" for labels in parts)
        ranges = [("f8", -(2**53), 2**53)] if has_floats else [("i8", -(2**63), 2**63), ("u8", 0, 2**64)]
        for dtype, low, high in ranges:
            if low <= min(ends, default=0) and max(ends, default=0) < high:
                return np.concatenate(parts, dtype=dtype, casting="unsafe")
    elif kinds in ({"M"}, {"m"}):
        return _joined_times(parts)
    elif len(kinds) == 1:
        return np.concatenate(parts)
    examples = {labels.dtype.kind: f"{labels[-1:].tolist()[0]!r:.40} ({labels.dtype})" for labels in parts}
    advice = ". " + CSV_ADVICE if kinds == {"number", "text"} else ""
    raise TypeError(f"keys must be of one type, but there are {' and '.join(examples.values())}" + advice)


def _kind_of(labels: NDArray[Any]) -> str:
    first = labels[0]
    if isinstance(first, TIME_TYPES):
        return as_numpy_time(first).dtype.kind
    if labels.dtype.kind in "biuf" or isinstance(first, (int, float)) or hasattr(first, "as_integer_ratio"):
        return "number"
    return "text" if isinstance(first, str) else "bytes" if isinstance(first, bytes) else type(first).__name__


def _joined_times(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """In the finest of their units that holds them all: NumPy would take the finest, and wrap around."""
    if len({type(labels[0]) for labels in parts}) == 1 and parts[0].dtype.hasobject:
        return np.concatenate(parts)
    runs = [run for labels in parts for run in _numpy_runs(labels)]
    for dtype in sorted({run.dtype for run in runs}, reverse=True):
        if all(_fit_in(run, dtype) for run in runs):
            return np.concatenate(runs, dtype=dtype, casting="unsafe")
    pandas = require("pandas", "frames")  # whose times keep a unit each
    convert = pandas.Timestamp if runs[0].dtype.kind == "M" else pandas.Timedelta
    return np.fromiter(map(convert, itertools.chain(*runs)), object)


def _numpy_runs(labels: NDArray[Any]) -> list[NDArray[Any]]:
    if not labels.dtype.hasobject:
        return [labels]
    return [np.array([*run]) for _, run in itertools.groupby(map(as_numpy_time, labels), lambda t: t.dtype)]


def _fit_in(times: NDArray[Any], dtype: np.dtype[Any]) -> bool:
    """Whether these sorted times are the same in that unit."""
    if dtype <= times.dtype:
        return bool((times.astype(dtype) == times).all())
    low, high = np.array([2**50 - 2**63, 2**63 - 2**50]).view(dtype).astype(times.dtype)
    return bool(low < times[0] and times[-1] < high)


def find_keys(keys: NDArray[Any], wanted: NDArray[Any], loosely: bool = True) -> NDArray[np.int64]:
    """The position of each of `wanted` among sorted `keys`, or -1. `loosely` is as in `positions_among`."""
    if not len(keys):
        return np.full(len(wanted), -1)
    if keys.dtype == wanted.dtype != object or keys.dtype.kind == wanted.dtype.kind in "iuUS":
        positions = keys.searchsorted(wanted).clip(max=len(keys) - 1)
        return np.where(keys[positions] == wanted, positions, -1)
    if loosely and len(wanted) and isinstance(keys[0], str) != isinstance(wanted[0], str):
        return np.array(positions_among(list(keys), list(wanted)))
    return np.array([_bisect(keys, label) for label in wanted], np.int64)


def _bisect(keys: NDArray[Any], label: Any) -> int:
    wanted = loose_identity(label) if isinstance(keys[0], TIME_TYPES) else identity(label)
    with contextlib.suppress(TypeError, IndexError):  # a label of another type, or after the last
        if identity(keys[k := bisect.bisect_left(keys, wanted, key=identity)]) == wanted:
            return k
    return -1
