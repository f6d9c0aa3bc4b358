"""Reading the rows of a CSV file, whose passages threads parse side by side."""

import contextlib
import functools
import itertools
import os

from chanford.sources.columns.schema import Name, listing
from chanford.sources.files.csv.footer import without_footer
from chanford.sources.files.csv.labels import typed_labels
from chanford.sources.files.csv.layout import Column, detect_layout
from chanford.sources.files.csv.options import CsvFiles
from chanford.sources.files.csv.parser import BLOCK_BYTES, LEAST_LINES, Parsed, Parser
from chanford.sources.files.csv.text import Passage, read_passages
from chanford.sources.files.file_stream import File
from chanford.sources.streams.stream import Needs, Pieces
from chanford.sources.system.messages import csv_option
from chanford.sources.system.threads import map_in_order, thread_count
from chanford.sources.tables.arrow_frames import open_arrow_column, pa
from chanford.sources.tables.frames import FrameTable, Store
from chanford.sources.tables.table import NUMBERS, Table

_PASSAGE_BYTES, _MOST_PASSAGE_BYTES = 1 << 22, 1 << 24
_MOST_THREADS = 8  # more would outrun the one that reads the file, and only hold memory


def open_csv_files(files: list[tuple[str, CsvFiles]]) -> list[File]:
    text_columns = set[Name]()
    opened = [CsvFile(path, options, text_columns) for path, options in files]
    opened[-1].is_last = True
    return [*opened]


class CsvFile(File):
    sample: FrameTable
    is_last = False

    def __init__(self, path: str, options: CsvFiles, text_columns: set[Name]) -> None:
        """Files that are read together share `text_columns`, which grows as labels turn out to be text."""
        self._path, self._layout, self._options = path, (layout := detect_layout(path, options)), options
        self._columns: dict[Name, Column] = {
            j if c.name is None else c.name: c for j, c in enumerate(layout.columns)
        }
        if unknown := [name for name in options.text_columns if name not in self._columns]:
            raise ValueError(
                f"text_columns: {path} has no column {unknown[0]!r}. It has {listing([*self._columns])}"
            )
        self._text_columns, self.is_empty = text_columns, layout.is_empty
        text_columns.update(
            options.text_columns, (name for name, c in self._columns.items() if c.kind == "text")
        )
        hint = (
            " (if that is several cells, use " + csv_option("sep") + ")" if len(layout.columns) == 1 else ""
        )
        self._stores = {c: Store(NUMBERS) for c in layout.columns}
        for name, column in self._columns.items():
            if column.kind == "text" or name in options.text_columns:
                self._stores[column].holds = f"text, such as {column.example!r:.40}" + hint
        names = None if layout.columns[0].name is None else [column.name for column in layout.columns]
        self.sample = FrameTable(names, [(store, 0) for store in self._stores.values()], 0)
        self.sample.origin, self.sample.locate = path, functools.partial(_anywhere_in, path)

    @property
    def revision(self) -> int:  # type: ignore[override]
        return len(self._text_columns)

    def pieces(self, needs: Needs, threads: int | None) -> Pieces:
        layout, options, numbers = self._layout, self._options, set(needs.numbers)
        wanted = {name: column for name, column in self._columns.items() if name in needs.columns}
        numbers |= {name for name in needs.kept if name in wanted and wanted[name].has_fractions}
        labels = {name for name, column in wanted.items() if name not in numbers and column.kind != "truth"}
        parser = Parser(
            self._path, layout, options, [(column, name in labels) for name, column in wanted.items()]
        )

        def as_piece(passage: Passage, parsed: Parsed) -> Table:
            stores = {}
            for (name, column), array in zip(wanted.items(), parsed.arrays, strict=True):
                if name in labels and column.kind != "text" and name not in options.text_columns:
                    array = typed_labels(array, layout.spelling, column.decimals, name in self._text_columns)
                    self._text_columns.update([name] * (array.type == pa.string()))
                stores[self._stores[column]] = open_arrow_column(array)
            piece = self.sample.refilled(stores, parsed.rows)
            piece.decoded_bytes = sum(array.get_total_buffer_size() for array in parsed.arrays)
            piece.skipped_row = parsed.skipped and f"{self._path}, line {parsed.skipped}"
            piece.locate = functools.partial(parser.locate, passage.first_line, len(passage.text))
            return piece

        def read(passage: Passage) -> list[Table]:
            return list(itertools.starmap(as_piece, parser.parse(passage)))

        with contextlib.closing(
            read_passages(self._path, layout.encoding, layout.skip, self._passage_bytes())
        ) as passages:
            # Empty rows at the end may be nulls, as Polars writes them, and other files' rows may follow.
            ends_in_rows = not self.is_last if options.keep_empty_rows is None else options.keep_empty_rows
            body = without_footer(
                self._path, passages, layout.sep, parser.width, options.footer, ends_in_rows
            )
            with contextlib.closing(
                map_in_order(read, body, min(thread_count(threads), _MOST_THREADS))
            ) as lists:
                yield from itertools.chain.from_iterable(lists)

    def _passage_bytes(self) -> int:
        """Less for a short file, so that several threads have a share, and more for long lines."""
        size = min(max(os.path.getsize(self._path) // 4, BLOCK_BYTES), _PASSAGE_BYTES)
        return min(max(size, LEAST_LINES * self._layout.line_bytes), _MOST_PASSAGE_BYTES)


def _anywhere_in(path: str, row: int) -> str:
    return path
