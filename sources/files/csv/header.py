"""Telling a CSV file's titles, comments and header from its first rows of data."""

import itertools
import re
from collections import Counter
from typing import NamedTuple, NoReturn

from chanford.sources.files.csv.cells import TRUTHS, Spelling, decimal_marks, words_among
from chanford.sources.files.csv.options import CsvFiles, say_which
from chanford.sources.files.csv.text import ENCODING_ADVICE, Row
from chanford.sources.system.messages import csv_option, option


class Split(NamedTuple):
    names: list[str] | None  # for each field; "" for one that has none
    body: list[Row]
    skip: int  # the lines before the body
    fields: int  # in a usual line


class Head:
    """The first rows of a file that are not empty."""

    def __init__(self, path: str, rows: list[Row], sep: str, spelling: Spelling) -> None:
        self.path, self.sep, self.spelling = path, sep, spelling
        self.comments = list(itertools.takewhile(_is_comment, rows))
        self.comments = self.comments if len(self.comments) < len(rows) else []
        self.rows = rows = rows[len(self.comments) :]
        with_numbers = [row for row in rows if any(map(decimal_marks, row.cells))] or rows
        lengths = Counter(len(row.cells) for row in with_numbers)
        self.fields = max(lengths, key=lambda length: (lengths[length], length))
        usual = [row for row in with_numbers if len(row.cells) == self.fields]
        self.width = max(map(filled, usual))
        columns = zip(*(row.cells for row in usual[1:] or usual), strict=True)
        self.numeric = [j for j, cells in enumerate(columns) if mostly_numbers(spelling.present(cells))]

    def split(self, options: CsvFiles) -> Split:
        start = 0 if options.skip is not None else self._start()
        titles, first, rest = self.rows[:start], self.rows[start], self.rows[start + 1 :]
        header, names = None, None
        if options.header is not False:
            if titles and self._names_all_but_index(titles[-1], [first, *rest]) and self._parts(first)[0]:
                header, rest = titles.pop(), [first, *rest]
                names = ["", *header.cells]
            elif self._names_all_but_index(first, rest):
                header, names = first, ["", *first.cells]
            elif not titles and (names := self._commented_names(first)):
                header, rest = self.comments[-1], [first, *rest]
            elif options.header or options.subheaders or self._is_header(first, rest):
                header, names = first, first.cells[: filled(first)]
        self._check_titles(titles, header or first, has_header=header is not None)
        if header is None or names is None:
            return Split(None, [first, *rest], first.line - 1, self.fields)
        if re.search("[\udc80-\udcff]", header.text):
            self._refuse(header, "is not UTF-8" + ENCODING_ADVICE)
        if options.subheaders is None:
            self._check_subheaders(header, rest)
        last, *rest = [header, *rest][min(options.subheaders or 0, len(rest)) :]
        return Split(names, rest, last.line + len(last.text.splitlines()) - 1, self.fields)

    def _parts(self, row: Row) -> tuple[list[str], list[str]]:
        """The numbers and the words that a row has in the numeric columns."""
        cells = self.spelling.present(row.cells[j] for j in self.numeric if j < len(row.cells))
        return list(filter(decimal_marks, cells)), words_among(cells)

    def _start(self) -> int:
        """The first row that is as wide as the table, unless it is a title that stands apart."""
        start = None
        for k, row in enumerate(self.rows):
            numbers, words = self._parts(row)
            if numbers and not words and len(row.cells) >= self.width and not _is_comment(row):
                return k if start is None else start
            if filled(row) >= self.width:
                apart = row.line > self.rows[k - 1].line + 1 and len(words) == len(self.numeric) > 0
                if start is None or apart or (_is_comment(self.rows[start]) and words and not numbers):
                    start = k
        return start or 0

    def _commented_names(self, first: Row) -> list[str] | None:
        """The names in a last comment that has one for each column, as `np.savetxt` writes its header."""
        if not self.comments or not (self._parts(first)[0] and not self._parts(first)[1]):
            return None
        own, *names = self.comments[-1].cells[: filled(self.comments[-1])]
        words = own.lstrip("#").split()
        names = (
            [name.rstrip(",") for name in (*words, *names)]
            if self.sep == " "
            else [words[0] if own[1:2] == " " and len(words) == 1 else own, *names]
        )
        is_phrase = self.width == 1 and len(words) != 1
        return (
            names
            if len(names) == self.width and not is_phrase and not any(map(decimal_marks, names))
            else None
        )

    def _names_all_but_index(self, header: Row, body: list[Row]) -> bool:
        """Whether a row names every column but a first one of row names, as R's `write.table` has it."""
        if (
            not body
            or len(header.cells) != self.fields - 1
            or any(map(decimal_marks, header.cells))
            or not all(header.cells)
        ):
            return False
        labels = [row.cells[0] for row in body]
        counts = labels == [str(k + 1) for k in range(len(labels))] and len(header.cells) > 1
        is_quoted = all(row.text.startswith('"') for row in (header, *body))
        return body[0].line == header.line + 1 and (
            counts or is_quoted or not any(map(decimal_marks, labels))
        )

    def _is_header(self, first: Row, rest: list[Row]) -> bool:
        numbers, words = self._parts(first)
        if not numbers:
            missing = all(map(self.spelling.is_missing, first.cells))
            truths = all(cell.lower() in TRUTHS for cell in first.cells)
            return bool(words) or not (missing or truths or (self.numeric and not all(first.cells[1:])))
        counts = _counts_up(numbers) and not (rest and _counts_up(self._parts(rest[0])[0]))
        counts |= first.cells == ["", "0"]  # pandas' header for a Series with no name
        if counts and (words or (not first.cells[0] and rest and all(row.cells[0] for row in rest))):
            return True
        fractions = [not is_whole(cell) for row in rest for cell in self._parts(row)[0]]
        unlike = _rises(numbers) and 10 * sum(fractions) > 9 * len(fractions) and (counts or len(numbers) > 2)
        if words or unlike or (counts and (len(numbers) > 3 or int(numbers[0]) > 0)):
            found = f"both {words[0]!r} and {numbers[0]}" if words else "whole numbers that rise"
            advice = (
                say_which("header", True, False) + " To pass over it, use " + option("skip", first.line) + "."
            )
            self._refuse(first, f"may be a header or a row of data, since it has {found}" + advice)
        return False

    def _check_titles(self, titles: list[Row], first: Row, has_header: bool) -> None:
        """Refuse to pass over what may be data: numbers, another table, or any line above no header."""
        titles = [row for row in titles if not _is_comment(row)]
        odd = [row for row in titles if not words_among(filter(None, row.cells))]
        for names, *rows in zip(titles, titles[1:], titles[2:], strict=False):
            is_table = all(
                filled(row) == filled(names) > 1 and any(map(decimal_marks, row.cells)) for row in rows
            )
            odd += rows[:1] * (is_table and not any(map(decimal_marks, names.cells)))
        if odd := odd or titles[-1:] * (not has_header):
            count = filled(odd[0])
            self._refuse(
                odd[0],
                f"has {count} cell{'s' * (count != 1)}, and line {first.line} has {filled(first)}. "
                f"If the lines before line {first.line} are not part of the table, use "
                + csv_option("skip", first.line - 1)
                + ". Otherwise the file is ragged, or needs "
                + option("sep")
                + " or "
                + option("decimal")
                + ".",
            )

    def _check_subheaders(self, header: Row, rest: list[Row]) -> None:
        above = list(itertools.takewhile(lambda row: not self._parts(row)[0], rest))
        if above and (words := self._parts(above[0])[1]):
            self._refuse(
                above[0],
                f"has {words[0]!r} and no numbers. If the names are on line {header.line}, "
                "and units or further headings follow, use "
                + csv_option("subheaders", len(above))
                + f". If they are on line {above[0].line}, use "
                + option("skip", above[0].line - 1)
                + ". If it marks a missing value, use "
                + option("na_values", words[:1])
                + ".",
            )

    def _refuse(self, row: Row, complaint: str) -> NoReturn:
        raise ValueError(f"{self.path}, line {row.line} " + complaint)


def mostly_numbers(cells: list[str]) -> bool:
    return bool(cells) and 2 * len(words_among(cells)) <= len(cells)


def is_whole(cell: str) -> bool:
    return cell.lstrip("+-").isdecimal()


def filled(row: Row) -> int:
    """The number of cells, less the empty ones at the end."""
    return next((k for k in range(len(row.cells), 0, -1) if row.cells[k - 1]), 0)


def _counts_up(cells: list[str]) -> bool:
    """Whether these are 0, 1, 2 and so on, which pandas gives to unnamed columns, or a run of years."""
    if len(cells) < 2 or not cells[0].isdecimal() or len(cells[0]) > 4:
        return False
    start = int(cells[0])
    return (start == 0 or 1800 <= start <= 2200) and cells == [str(start + k) for k in range(len(cells))]


def _rises(cells: list[str]) -> bool:
    return all(map(is_whole, cells)) and all(a < b for a, b in itertools.pairwise(map(float, cells)))


def _is_comment(row: Row) -> bool:
    """Not Excel's #N/A, nor a row whose first value starts with #, as #1 and #ff0000 do."""
    return bool(re.match(r"#(?!N[/A]|\w+$)", row.cells[0])) or (
        row.cells[0][:1] == "#"
        and not any(map(decimal_marks, row.cells))
        and not row.cells[0].startswith("#N")
    )
