"""`cf.csv`: what cannot be detected from a CSV file itself."""

import codecs
import numbers
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from chanford.sources.system.atomic_write import Path
from chanford.sources.system.messages import csv_option, option


@dataclass(frozen=True)
class CsvFiles:
    """CSV files with their options, as `csv` returns them. Nothing is read until they are used as data."""

    path: Path | Sequence[Path]
    sep: str | None = None
    decimal: str | None = None
    skip: int | None = None
    na_values: tuple[str | float, ...] | None = None
    encoding: str | None = None
    header: bool | None = None
    subheaders: int | None = None
    footer: int | None = None
    keep_empty_rows: bool | None = None
    text_columns: tuple[str | int, ...] = ()


def csv(
    path: Path | Sequence[Path],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    skip: int | None = None,
    na_values: str | float | Iterable[str | float] | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    subheaders: int | None = None,
    footer: int | None = None,
    keep_empty_rows: bool | None = None,
    text_columns: str | Iterable[str | int] = (),
) -> CsvFiles:
    r"""CSV files, by path, glob or folder and with any extension, as data of shape (rows, columns).

    A plain path is usually enough. Each option that is left out is detected from the file's first lines.

    - `sep`: the character between cells. `" "` means any run of spaces and tabs.
    - `decimal`: `"."` or `","`. The other one may then group thousands.
    - `skip`: the number of lines before the header, or before the data if there is no header.
    - `na_values`: more marks for a missing value. Numbers compare as numbers: -999 matches `-999.0`.
      With `[]`, only an empty cell is a missing label, so that `NA` can be Namibia.
    - `encoding`: any that Python knows.
    - `header`: whether the first row holds the names of the columns.
    - `subheaders`: the number of rows of units or further headings below the header.
    - `footer`: the number of lines at the end, from the first of the totals or notes to the last.
    - `keep_empty_rows`: whether an empty row within the table is a row of missing values.
    - `text_columns`: columns whose labels are text, even where they look like numbers.

    >>> import pathlib, tempfile
    >>> import chanford as cf
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "gauge.txt")
    ...     _ = path.write_text("depth;flow\n1,5;-999\n2,5;4\n")
    ...     cf.mean(cf.csv(path, na_values=[-999]), nan_policy="omit")
    array([2., 4.])
    """
    sep = "\t" if sep == "\\t" else sep  # as typed in a shell
    if sep is not None and (len(sep) != 1 or not sep.isascii() or sep in '"\r\n'):
        raise ValueError(f'sep must be one ASCII character, such as ";" or "\\t"; got {sep!r}')
    if decimal not in (None, ".", ","):
        raise ValueError(f'decimal must be "." or ","; got {decimal!r}')
    for name, lines in (("skip", skip), ("subheaders", subheaders), ("footer", footer)):
        if lines is not None and operator.index(lines) < 0:
            raise ValueError(f"{name} must be a number of lines, at least 0; got {lines}")
    if header is not None and not isinstance(header, bool):
        raise TypeError(
            f"header must be True or False; got {header!r}. To pass over lines, use " + option("skip")
        )
    if subheaders and header is False:
        raise ValueError("subheaders lie below a header, so they cannot go with " + option("header", False))
    try:
        encoding = encoding and codecs.lookup(encoding).name
    except LookupError:
        raise ValueError(f"encoding {encoding!r} is unknown") from None
    marks = None if na_values is None else _listed(na_values, "na_values")
    codes = _listed(text_columns, "text_columns")
    return CsvFiles(
        path, sep, decimal, skip, marks, encoding, header, subheaders, footer, keep_empty_rows, codes
    )


def _listed(given: Any, argument: str) -> tuple[Any, ...]:
    items = (
        tuple(given) if isinstance(given, Iterable) and not isinstance(given, (str, Mapping)) else (given,)
    )
    if not all(isinstance(item, (str, numbers.Real)) for item in items):
        raise TypeError(f"{argument} must be a list of words and numbers; got {given!r:.60}")
    return items


def say_which(name: str, first: Any, second: Any) -> str:
    """The end of a message about what could be read in two ways."""
    return ". Say which with " + csv_option(name, first) + " or " + option(name, second) + "."
