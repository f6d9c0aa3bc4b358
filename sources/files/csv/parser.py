"""From a passage of a CSV file to its columns.

PyArrow is fast, and accepts only tidy text. A passage that it rejects is read again cell by cell, which
either copes or can say what is wrong and on which line.
"""

import contextlib
import io
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

from chanford.sources.files.csv.cells import TRUTHS, decimal_marks
from chanford.sources.files.csv.footer import misfit
from chanford.sources.files.csv.labels import number_array
from chanford.sources.files.csv.layout import Column, Layout
from chanford.sources.files.csv.options import CsvFiles, say_which
from chanford.sources.files.csv.text import (
    ENCODING_ADVICE,
    Passage,
    Row,
    cut_passages,
    is_empty,
    read_passages,
    single_spaced,
    split_rows,
)
from chanford.sources.system.messages import csv_option
from chanford.sources.system.optional import require
from chanford.sources.tables.arrow_frames import pa

LEAST_LINES = 512

arrow_csv = require("pyarrow.csv", "files")


BLOCK_BYTES = 1 << 20  # what PyArrow parses at a time, within the cache


_UNTIDY_BYTES = 1 << 18


_TYPES = {"long": pa.int64(), "real": pa.float64(), "truth": pa.bool_(), "text": pa.string()}


class Parsed(NamedTuple):
    rows: int
    arrays: list[Any]  # Arrow's, one for each column
    skipped: Any = None  # the first line that was left out, and yet may be a row of missing values


class Parser:
    """Reads some of the columns of a passage, each as numbers or as the text of labels."""

    def __init__(
        self, path: str, layout: Layout, options: CsvFiles, columns: list[tuple[Column, bool]]
    ) -> None:
        self.path, self.layout, self.spelling, self._keeps = (
            path,
            layout,
            layout.spelling,
            options.keep_empty_rows,
        )
        self.width = layout.columns[-1].field + 1
        self.columns = [
            c._replace(kind="text" if is_label else "real" if c.kind == "text" else c.kind)
            for c, is_label in columns
        ]
        self._marks = {
            c.field: self.spelling.missing_labels(c.kind != "text") for c, is_label in columns if is_label
        }
        self._types = {str(column.field): _TYPES[column.kind] for column in self.columns}
        self._types |= {str(field): pa.null() for field in layout.blanks}

    def parse(self, passage: Passage) -> Iterator[tuple[Passage, Parsed]]:
        """Parts of the passage, each with its columns."""
        if not (parsed := self._parse_tidy(passage)) and len(passage.text) > _UNTIDY_BYTES:
            parts = list(cut_passages(io.BytesIO(passage.text), passage.first_line, len(passage.text) // 2))
            if len(parts) > 1:  # so that one odd line slows only its neighbours
                yield from itertools.chain.from_iterable(map(self.parse, parts))
                return
        parsed = parsed or self._parse_cells(passage)
        yield passage, parsed._replace(arrays=list(map(self._without_numeric_marks, parsed.arrays)))

    def locate(self, first_line: int, size: int, row: int) -> str:
        """Where a row of a passage is. That is read again, as only an error asks."""
        with contextlib.closing(
            read_passages(self.path, self.layout.encoding, first_line - 1, size)
        ) as passages:
            rows = filter(self._counts, split_rows(self.path, next(passages), self.layout.sep, strict=False))
            return f"line {next(itertools.islice(rows, row, None)).line} of {self.path}"

    def _may_count(self, row: Row) -> bool:
        return not is_empty(row) or max(len(row.cells), 1) >= self.width

    def _counts(self, row: Row) -> bool:
        return self._may_count(row) if self._keeps else not is_empty(row)

    def _parse_tidy(self, passage: Passage) -> Parsed | None:
        sep, layout = self.layout.sep, self.layout
        text = single_spaced(passage.text) if sep == " " else passage.text
        quoted = b'"' in text
        if quoted and sep != " " and (text.startswith(b' "') or f'{sep} "'.encode() in text):
            return None
        if quoted and any(
            f'"{mark}"'.encode() in text for _, marks in self._marks.values() for mark in marks
        ):
            return None
        block_bytes = min(max(BLOCK_BYTES, LEAST_LINES * layout.line_bytes), 1 << 30)
        names, types = list(map(str, range(layout.fields))), self._types or {"0": pa.string()}
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(text),
                arrow_csv.ReadOptions(use_threads=False, block_size=block_bytes, column_names=names),
                arrow_csv.ParseOptions(delimiter=sep),
                arrow_csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=[pad + word for word in self.spelling.missing_numbers for pad in ("", " ")],
                    decimal_point=self.spelling.decimal
                    or "\a",  # if it is unknown, only whole numbers are tidy
                ),
            )
        except pa.ArrowInvalid:
            return None
        if (quoted or self.width == 1) and table.num_rows != passage.lines:  # a stray quote, or a blank line
            return None
        arrays = table.combine_chunks().columns[: len(self.columns)]
        if all(array.null_count or array.type == pa.string() for array in arrays):  # PyArrow keeps empty rows
            filler = b"" if self._keeps and self.width > 1 else re.escape(sep).encode()
            if re.search(rb'[\r\n][ \t"%b]+(?:[\r\n]|\Z)' % filler, b"\n" + text):
                return None
        return Parsed(table.num_rows, list(map(self._without_marks, self.columns, arrays)))

    def _parse_cells(self, passage: Passage) -> Parsed:
        layout, columns, count, skipped = self.layout, [list[Any]() for _ in self.columns], 0, None
        for row in split_rows(self.path, passage, layout.sep):
            if not self._counts(row):
                skipped = skipped or (self._keeps is None and self._may_count(row) and row.line)
                continue
            row, count = row if row.cells else row._replace(cells=[""]), count + 1
            spare = [row.cells[field] for field in layout.blanks if field < len(row.cells)] + row.cells[
                self.width :
            ]
            if len(row.cells) == layout.fields and any(spare):
                raise ValueError(
                    f"{self.path}, line {row.line} has a value in a column that has no name and began empty."
                )
            if len(row.cells) < self.width or any(spare):
                raise ValueError(misfit(self.path, row, self.width))
            for values, column in zip(columns, self.columns, strict=True):
                values.append(
                    self._label(row, column) if column.kind == "text" else self._number(row, column)
                )
        return Parsed(count, list(map(_as_array, self.columns, columns)), skipped)

    def _label(self, row: Row, column: Column) -> str | None:
        cell, (always, unless_quoted) = row.cells[column.field], self._marks[column.field]
        if cell in unless_quoted:
            sep = re.escape(self.layout.sep)
            quotes = re.findall(rf'(?:^|{sep})\s*("?){re.escape(cell)}\1 *(?={sep}|\r?$)', row.text)
            return cell if any(quotes[row.cells[: column.field].count(cell) :][:1]) else None
        if not cell.isascii() and re.search("[\udc80-\udcff]", cell):
            self._refuse(row, column, "is not UTF-8" + ENCODING_ADVICE)
        return None if cell in always else cell

    def _number(self, row: Row, column: Column) -> Any:
        if self.spelling.is_missing(cell := row.cells[column.field]):
            return None
        if column.kind == "truth":
            if (truth := {**TRUTHS, "1": True, "0": False}.get(cell.lower())) is None:
                self._refuse(row, column, "is neither true nor false")
            return truth
        if (plain := self.spelling.plain(cell)) is not None:
            return (
                int(plain)
                if column.kind == "long" and plain.lstrip("+-").isdecimal() and len(plain) < 38
                else float(plain)
            )
        if decimal_marks(cell):
            self._refuse(row, column, "leaves the decimal mark in doubt" + say_which("decimal", ",", "."))
        advice = "If it marks a missing value, use " + csv_option("na_values", [cell[:40]])
        self._refuse(row, column, "is not a number. " + advice + ".")

    def _refuse(self, row: Row, column: Column, problem: str) -> NoReturn:
        name = column.field - self.layout.columns[0].field if column.name is None else column.name
        raise ValueError(
            f"{self.path}, line {row.line}, column {name!r}: {row.cells[column.field]!r:.40} " + problem
        )

    def _without_marks(self, column: Column, array: Any) -> Any:
        """Labels without their padding, and with nulls for the missing ones."""
        if column.kind != "text":
            return array
        compute = require("pyarrow.compute", "files")  # slow to import
        array, marks = compute.utf8_trim_whitespace(array), set.union(*self._marks[column.field])
        return compute.if_else(
            compute.is_in(array, pa.array(sorted(marks))), pa.scalar(None, array.type), array
        )

    def _without_numeric_marks(self, array: Any) -> Any:
        if not self.spelling.missing_values or array.type in (pa.string(), pa.bool_()):
            return array
        compute = require("pyarrow.compute", "files")
        numbers = compute.add(array.cast(pa.float64(), safe=False), 0.0)  # which makes -0.0 match 0
        marked = compute.is_in(numbers, pa.array(self.spelling.missing_values))
        return compute.if_else(marked, pa.scalar(None, array.type), array)


def _as_array(column: Column, values: list[Any]) -> Any:
    return number_array(values) if column.kind == "long" else pa.array(values, _TYPES[column.kind])
