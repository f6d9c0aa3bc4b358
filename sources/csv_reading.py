"""Reading the rows of a CSV file.

Threads hand passages of it to PyArrow, which is fast and accepts only tidy text. A passage that it
rejects is read again cell by cell, which either copes or can say what is wrong and on which line.
"""

import contextlib
import functools
import itertools
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from chanford.sources.arrow_frames import open_arrow_column, pa
from chanford.sources.csv_cells import TRUTHS, decimal_marks
from chanford.sources.csv_files import CsvFiles
from chanford.sources.csv_layout import Column, Kind, Layout, detect_layout
from chanford.sources.csv_text import (
    Passage,
    Row,
    halves,
    has_row_per_line,
    read_passages,
    split_rows,
    without_footer,
)
from chanford.sources.files import File, Wanted, place_in
from chanford.sources.frames import FrameTable, Store
from chanford.sources.optional import require
from chanford.sources.streams import Pieces
from chanford.sources.table import NUMBERS, Table
from chanford.sources.threads import map_in_order, thread_count

arrow_csv = require("pyarrow.csv", "files")

_PASSAGE_BYTES, _MOST_PASSAGE_BYTES, _LEAST_LINES = 1 << 22, 1 << 24, 512
_BLOCK_BYTES = 1 << 20  # what PyArrow parses at a time, within the cache
_UNTIDY_BYTES = 1 << 18
_MOST_THREADS = 8  # more would outrun the one that reads the file, and only hold memory
_TYPES = {"integer": pa.int64(), "real": pa.float64(), "truth": pa.bool_(), "text": pa.string()}


class _Unread(Store):
    def __init__(self, column: Column, is_alone: bool) -> None:
        hint = " (if that is several cells, use cf.csv(path, sep=...))" if is_alone else ""
        super().__init__(f"text, such as {column.example!r:.40}{hint}" if column.kind == "text" else NUMBERS)
        self.column = column


class CsvFile(File):
    def __init__(self, path: str, options: CsvFiles) -> None:
        self._path, self._layout, self._options = path, detect_layout(path, options), options
        self._bytes = os.path.getsize(path)
        names, self.is_empty = [column.name for column in self._layout.columns], self._layout.is_empty
        self._stores = [_Unread(column, len(names) == 1) for column in self._layout.columns]
        self._table = FrameTable(
            None if names[0] is None else names, [(store, 0) for store in self._stores], 0
        )
        self.sample, self._table.origin, self._table.locate = self._table, path, lambda row: path

    def pieces(self, wanted: list[Wanted], model: Table, threads: int | None) -> Pieces:
        assert isinstance(model, FrameTable)
        layout, columns = self._layout, dict[Store, Column]()
        for each in wanted:
            store, like = self._stores[each.position], model.places[each.model][0]
            assert isinstance(like, _Unread)
            kind: Kind = like.column.label_kind if each.label else "real"
            if each.number:  # whole numbers are kept whole only where they also serve as labels
                kind = "truth" if store.column.kind == "truth" else "integer" if kind == "integer" else "real"
            columns[store] = store.column._replace(kind=kind)
        parser = _Parser(self._path, layout, list(columns.values()), self._options.keep_empty_rows)

        def as_piece(passage: Passage, rows: int, arrays: list[Any]) -> Table:
            stores = dict(zip(columns, map(open_arrow_column, arrays), strict=True))
            piece = self._table.refilled(stores, rows)
            piece.decoded_bytes = sum(array.get_total_buffer_size() for array in arrays)
            if has_row_per_line(passage, rows):  # then an error can name its line without the text
                piece.locate = place_in(self._path, "line", passage.first_line)
            else:
                piece.locate = functools.partial(parser.locate, passage)
                piece.decoded_bytes += len(passage.text)
            return piece

        def read(passage: Passage) -> list[Table]:
            return list(itertools.starmap(as_piece, parser.parse(passage)))

        size = self._passage_bytes()
        with contextlib.closing(read_passages(self._path, layout.encoding, layout.skip, size)) as passages:
            body = without_footer(self._path, passages, self._options.footer)
            with contextlib.closing(
                map_in_order(read, body, min(thread_count(threads), _MOST_THREADS))
            ) as lists:
                yield from itertools.chain.from_iterable(lists)

    def _passage_bytes(self) -> int:
        """Less for a short file, so that several threads have a share, and more for long lines."""
        size = min(max(self._bytes // 4, _BLOCK_BYTES), _PASSAGE_BYTES)
        return min(max(size, _LEAST_LINES * self._layout.line_bytes), _MOST_PASSAGE_BYTES)


class _Parser:
    """Reads some of the columns of a passage, each as its `kind`."""

    def __init__(self, path: str, layout: Layout, columns: list[Column], keep_empty_rows: bool) -> None:
        self.path, self.layout, self.columns, self.spelling = path, layout, columns, layout.spelling
        types = {str(column.field): _TYPES[column.kind] for column in columns}
        types |= {str(field): pa.null() for field in layout.blanks}
        self._block_bytes = min(max(_BLOCK_BYTES, _LEAST_LINES * layout.line_bytes), 1 << 30)
        self._names = [str(field) for field in range(layout.fields)]
        self._conversion = arrow_csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=[pad + word for word in self.spelling.missing_numbers for pad in ("", " ")],
            decimal_point=self.spelling.decimal or "\a",  # if it is unknown, only whole numbers are tidy
        )
        self._width = layout.columns[-1].field + 1
        self._kept_width = self._width if keep_empty_rows else sys.maxsize  # of a line with no text
        fill = b"" if keep_empty_rows else re.escape(layout.sep).encode()
        self._empty_line = re.compile(rb'[\r\n][ \t"%b]+(?:[\r\n]|\Z)' % fill)

    def parse(self, passage: Passage) -> Iterator[tuple[Passage, int, list[Any]]]:
        """Parts of the passage, each with its number of rows and an Arrow array for each column."""
        parsed = self._parse_tidy(passage)
        if parsed is None and len(passage.text) > _UNTIDY_BYTES and (parts := halves(passage)):
            for part in parts:  # so that one odd line slows only its neighbours
                yield from self.parse(part)
            return
        rows, arrays = parsed or self._parse_cells(passage)
        yield passage, rows, [self._without_marks(array) for array in arrays]

    def locate(self, passage: Passage, row: int) -> str:
        rows = split_rows(self.path, passage, self.layout.sep, self._kept_width, strict=False)
        found = next(itertools.islice(rows, row, None))
        return f"line {found.line} of {self.path}"

    def _parse_tidy(self, passage: Passage) -> tuple[int, list[Any]] | None:
        text, sep, quoted = passage.text, self.layout.sep, b'"' in passage.text
        if sep == " " or (quoted and (text.startswith(b' "') or f'{sep} "'.encode() in text)):
            return None
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(text),
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=self._block_bytes, column_names=self._names
                ),
                arrow_csv.ParseOptions(delimiter=sep),
                self._conversion,
            )
        except pa.ArrowInvalid:
            return None
        if quoted and table.num_rows != passage.lines:  # a stray quote may have swallowed rows
            return None
        arrays = table.combine_chunks().columns[: len(self.columns)]
        may_be_empty = all(array.null_count or array.type == pa.string() for array in arrays)
        if may_be_empty and self._empty_line.search(b"\n" + text):  # PyArrow takes it for missing values
            return None
        return table.num_rows, arrays

    def _parse_cells(self, passage: Passage) -> tuple[int, list[Any]]:
        layout, columns = self.layout, [list[Any]() for _ in self.columns]
        least, count = self._width, 0
        for row in split_rows(self.path, passage, layout.sep, self._kept_width):
            cells, count = row.cells, count + 1
            spare = [cells[field] for field in layout.blanks if field < len(cells)] + cells[least:]
            if len(cells) < least or any(spare):
                raise ValueError(f"{self.path}, line {row.line} has {self._misfit(len(cells), least)}.")
            for values, column in zip(columns, self.columns, strict=True):
                values.append(self._value(row, column))
        kinds = [c.kind for c in self.columns]
        return count, [
            pa.array(values, _TYPES["real" if kind == "integer" and float in map(type, values) else kind])
            for kind, values in zip(kinds, columns, strict=True)
        ]

    def _misfit(self, cells: int, least: int) -> str:
        if cells == self.layout.fields:
            return "a value in a column that has no name and began empty"
        return (
            f"{cells} cell{'s' * (cells != 1)}, but the table has {least}: the file is ragged or cut short. "
            "To leave out notes at its end, use cf.csv(path, footer=...)"
        )

    def _value(self, row: Row, column: Column) -> Any:
        cell = row.cells[column.field]
        if column.kind == "text":
            if cell.isascii() or not re.search("[\udc80-\udcff]", cell):
                return cell
            problem = 'is not UTF-8. Name the encoding, as in cf.csv(path, encoding="cp1252")'
        elif self.spelling.is_missing(cell):
            return None
        elif column.kind == "truth":
            if (truth := {**TRUTHS, "1": True, "0": False}.get(cell.lower())) is not None:
                return truth
            problem = "is neither true nor false"
        elif (plain := self.spelling.plain(cell)) is None:
            problem = (
                f"is not a number. If it marks a missing value, use cf.csv(path, na_values=[{cell!r:.40}])"
            )
            if decimal_marks(cell):
                problem = 'leaves the decimal mark in doubt. Use cf.csv(path, decimal=",") or decimal="."'
            elif row.line == self.layout.skip + 1:
                problem += ". If the header is not the line above, use skip="
        elif column.kind == "real" or not plain.lstrip("+-").isdecimal():
            return float(plain)
        elif len(plain) < 21 and abs(int(plain)) < 2**63:
            return int(plain)
        else:
            problem = "has too many digits for a label that began as a column of integers"
        name = column.field - self.layout.columns[0].field if column.name is None else column.name
        raise ValueError(f"{self.path}, line {row.line}, column {name!r}: {cell!r:.40} {problem}.")

    def _without_marks(self, array: Any) -> Any:
        """Nulls for the marks that PyArrow's reader cannot match: padded words, and numbers."""
        is_text = array.type == pa.string()
        if not is_text and (array.type == pa.bool_() or not self.spelling.missing_values):
            return array
        compute = require("pyarrow.compute", "files")  # slow to import
        if is_text:
            array = compute.utf8_trim_whitespace(array)
            marked = compute.is_in(array, pa.array(sorted(self.spelling.missing_labels)))
        else:
            numbers = compute.add(array.cast(pa.float64(), safe=False), 0.0)  # which makes -0.0 match 0
            marked = compute.is_in(numbers, pa.array(self.spelling.missing_values))
        return compute.if_else(marked, pa.scalar(None, array.type), array)
