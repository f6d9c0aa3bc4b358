"""Names of columns, groups and levels whose types JSON lacks, as plain parts and back."""

import datetime
import decimal
import sys
import uuid
import zoneinfo
from collections.abc import Callable
from typing import Any

import numpy as np


def take_apart(name: Any) -> tuple[str, list[Any]]:
    """A name's tag, and the arguments from which that tag's builder makes it again."""
    if pandas := sys.modules.get("pandas"):  # first, since its times are also Python's
        match name:
            case _ if name is pandas.NaT or name is pandas.NA:
                return "pandas.NaT" if name is pandas.NaT else "pandas.NA", []
            case pandas.Timestamp():
                return "pandas.Timestamp", [name.isoformat(), _zone_of(name)]
            case pandas.Timedelta():
                return "pandas.Timedelta", [name.to_timedelta64()]
            case pandas.Period():
                return "pandas.Period", [name.ordinal, name.freqstr]
            case pandas.Interval():
                return "pandas.Interval", [name.left, name.right, name.closed]
    match name:
        case float():
            return "float", [repr(name)]
        case bytes():
            return "bytes", [name.hex()]
        case datetime.datetime():
            return "datetime", [name.isoformat(), _zone_of(name)]
        case datetime.date():
            return "date", [name.isoformat()]
        case datetime.time():
            return "time", [name.isoformat()]
        case datetime.timedelta():
            return "timedelta", [name.days, name.seconds, name.microseconds]
        case decimal.Decimal():
            return "decimal", [str(name)]
        case uuid.UUID():
            return "uuid", [str(name)]
    raise TypeError(f"cannot save the name {name!r:.60}, of type {type(name).__name__}. Use text or numbers.")


def _zone_of(moment: datetime.datetime) -> str | None:
    return getattr(moment.tzinfo, "key", None)


def _in_zone(moment: datetime.datetime, zone: str | None) -> datetime.datetime:
    return moment.astimezone(zoneinfo.ZoneInfo(zone)) if zone else moment


def _pandas() -> Any:
    import pandas

    return pandas


BUILDERS: dict[str, Callable[..., Any]] = {
    "tuple": lambda *items: items,
    "objects": lambda *items: np.fromiter(items, object),
    "float": float,
    "bytes": bytes.fromhex,
    "datetime": lambda text, zone: _in_zone(datetime.datetime.fromisoformat(text), zone),
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "timedelta": datetime.timedelta,
    "decimal": decimal.Decimal,
    "uuid": uuid.UUID,
    "pandas.NaT": lambda: _pandas().NaT,
    "pandas.NA": lambda: _pandas().NA,
    "pandas.Timestamp": lambda text, zone: _in_zone(_pandas().Timestamp(text), zone),
    "pandas.Timedelta": lambda length: _pandas().Timedelta(length),
    "pandas.Period": lambda ordinal, frequency: _pandas().Period(ordinal=ordinal, freq=frequency),
    "pandas.Interval": lambda left, right, closed: _pandas().Interval(left, right, closed),
}
