"""Results as aligned text, CSV or JSON. Text from a user's file stays text in each."""

import csv
import io
import json
import math
import re
import sys
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from rich.cells import cell_len

from chanford.accumulators.results.report import aligned
from chanford.sources.output.writers import as_text

Format = Literal["table", "csv", "json"]

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Result(NamedTuple):
    header: list[str]
    rows: Sequence[Sequence[Any]]
    document: Any = None  # for JSON, in place of one object for each row
    text: str | None = None  # for people, in place of the table

    @classmethod
    def of_columns(cls, columns: dict[str, Any]) -> "Result":
        return cls(list(columns), list(zip(*map(_as_list, columns.values()), strict=True)))

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.header, row, strict=True)) for row in self.rows]


def _as_list(column: Any) -> list[Any]:
    if isinstance(column, np.ndarray):  # tolist would turn nanoseconds into integers
        return (column.astype(str) if column.dtype.kind in "Mm" else column).ravel().tolist()
    return list(column)


def show(result: Result, form: Format) -> None:
    if form == "csv":
        print(*map(_csv_line, (result.header, *result.rows)), sep="\n")
    elif form == "json":
        print(json.dumps(_for_json(result.document or result.records()), default=str, allow_nan=False))
    else:
        lines = result.text.split("\n") if result.text else _aligned(result)
        print(*map(_printable, lines), sep="\n")
    sys.stdout.flush()


def note(message: object) -> None:
    """One line on standard error."""
    print("chanford:", _printable(" ".join(str(message).splitlines())), file=sys.stderr)


def _printable(text: str) -> str:
    """A terminal would obey control characters, so they are spelled out."""
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], text)


def _aligned(result: Result) -> list[str]:
    rows = [[_printable(_for_people(value)) for value in row] for row in (result.header, *result.rows)]
    is_text = [any(isinstance(row[j], str) for row in result.rows) for j in range(len(result.header))]
    return aligned(rows, is_text, cell_len)


def _for_people(value: Any) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    return "NaN" if math.isnan(value) else f"{value:.0f}" if 1e5 <= abs(value) < 1e16 else f"{value:.6g}"


def _csv_line(row: Sequence[Any]) -> str:
    """The writer quotes only those line breaks that are in its own line ending, so that has to hold both."""
    line = io.StringIO()
    csv.writer(line, lineterminator="\r\n").writerow(map(_for_csv, row))
    return line.getvalue().removesuffix("\r\n")


def _for_csv(value: Any) -> Any:
    if isinstance(value, str):
        return as_text(value)
    return "" if isinstance(value, float) and math.isnan(value) else value


def _for_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _for_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_for_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
