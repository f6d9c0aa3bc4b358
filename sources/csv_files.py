"""`cf.csv`: what cannot be told from a CSV file itself."""

import codecs
import numbers
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from chanford.sources.atomic import Path


@dataclass(frozen=True)
class CsvFiles:
    """CSV files with their options, as `csv` returns them. Nothing is read until they are used as data."""

    path: Path | Sequence[Path]
    sep: str | None = None
    decimal: str | None = None
    skip: int | None = None
    na_values: tuple[str | float, ...] = ()
    encoding: str | None = None
    header: bool | None = None
    footer: int | None = None
    keep_empty_rows: bool = False


def csv(
    path: Path | Sequence[Path],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    skip: int | None = None,
    na_values: str | float | Iterable[str | float] | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    footer: int | None = None,
    keep_empty_rows: bool = False,
) -> CsvFiles:
    r"""CSV files, by path, glob or folder and with any extension, as data of shape (rows, columns).

    A plain path is usually enough. Each option that is left out is told from the file's first lines.

    - `sep`: the character between cells. `" "` means any run of spaces.
    - `decimal`: `"."` or `","`. The other one may then group thousands.
    - `skip`: the number of lines before the header, or before the data if there is no header.
    - `na_values`: more marks for a missing value. Numbers compare as numbers: -999 matches `-999.0`.
    - `encoding`: any that Python knows.
    - `header`: whether the first row holds the names of the columns.
    - `footer`: the number of lines of totals or notes at the end, empty ones aside.
    - `keep_empty_rows`: read a row of nothing but separators, within the table, as missing values.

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
    for name, lines in (("skip", skip), ("footer", footer)):
        if lines is not None and operator.index(lines) < 0:
            raise ValueError(f"{name} must be a number of lines, at least 0; got {lines}")
    if header is not None and not isinstance(header, bool):
        raise TypeError(f"header must be True or False; got {header!r}. To pass over lines, use skip=.")
    if encoding is not None:
        try:
            encoding = codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(f"encoding {encoding!r} is unknown") from None
    several = isinstance(na_values, Iterable) and not isinstance(na_values, (str, Mapping))
    marks = () if na_values is None else tuple(na_values) if several else (na_values,)  # type: ignore[arg-type]
    if not all(isinstance(mark, (str, numbers.Real)) for mark in marks):
        raise TypeError(f"na_values must be a list of words and numbers; got {na_values!r:.60}")
    return CsvFiles(path, sep, decimal, skip, marks, encoding, header, footer, bool(keep_empty_rows))  # type: ignore[arg-type]
