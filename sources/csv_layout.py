"""Telling from a CSV file's first lines where its table is, and what the columns hold."""

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from chanford.sources.csv_cells import TRUTHS, Spelling, could_be_either, decimal_marks, words_among
from chanford.sources.csv_files import CsvFiles
from chanford.sources.csv_text import Passage, Row, detect_encoding, read_passages, split_rows, without_footer
from chanford.sources.optional import require

_SAMPLE_BYTES, _SAMPLE_CELLS, _LEAST_LINES = 1 << 16, 4000, 40
_DIALECT_CHARACTERS = 4000
_CODE = re.compile(r"0\d+|9\d{18}|\d{20,}")  # digits that an int64 might not keep apart from others

Kind = Literal["integer", "real", "truth", "text"]


class Column(NamedTuple):
    field: int  # its position in a line
    name: str | None
    kind: Kind  # of most of its cells
    label_kind: Kind  # one that keeps all of its cells distinct
    example: str


class Layout(NamedTuple):
    encoding: str
    sep: str
    spelling: Spelling
    skip: int  # the lines before the first row of data
    fields: int  # in a usual line
    columns: list[Column]
    blanks: list[int]  # fields with no name and no values
    line_bytes: int
    is_empty: bool


def detect_layout(path: str, options: CsvFiles) -> Layout:
    encoding = options.encoding or detect_encoding(path)
    sample = _read_sample(path, encoding, options.skip or 0, options.footer)
    text = sample.text.decode("utf-8-sig", "replace")
    if "\0" in text.partition("\n")[0]:
        raise ValueError(f"{path} is not {encoding} text. If it is text, use cf.csv(path, encoding=...).")
    if stated := re.match(r'"?sep=(.)"?[\r\n]', text):  # Excel's way to say it
        sample = _read_sample(path, encoding, sample.first_line, options.footer)
    sep = options.sep or (stated[1] if stated else _detect_sep(text, options.decimal))
    rows, gaps, cells = list[Row](), list[int](), 0
    for row in split_rows(path, sample, sep, strict=False):
        if len(row.cells) > 1 and not any(row.cells):  # padding above the header, and missing values below it
            gaps.append(row.line)
            continue
        rows.append(row)
        if (cells := cells + len(row.cells)) > _SAMPLE_CELLS and len(rows) >= _LEAST_LINES:
            break
    if not rows:
        raise ValueError(f"{path} is empty" + (f" after line {options.skip}" if options.skip else ""))

    table = _Table(path, rows, Spelling(options.na_values))
    header, body = table.split(options)
    names = [] if header is None else [_name(path, header, j) for j in range(_filled(header))]
    samples = _by_field(body, max(len(names), table.fields))
    used = {j for j in range(len(samples)) if any(samples[j])}
    if header is None:
        fields = list(range(min(used), max(used) + 1)) if used else [0]
        columns = [table.column(j, None, samples[j]) for j in fields]
    else:  # a first column with no name is the index of the frame that was saved
        fields = [j for j, name in enumerate(names) if name or (j and j in used)]
        columns = [table.column(j, names[j] or f"Unnamed: {j}", samples[j]) for j in fields]
    if not columns:
        raise ValueError(f"{path} has no columns")
    count = max(table.fields, fields[-1] + 1)
    blanks = [j for j in sorted(set(range(count)).difference(fields)) if j or j not in used]
    reals = [samples[column.field] for column in columns if column.kind == "real"]
    decimal = options.decimal or _detect_decimal(path, sep, reals, body)
    spelling = Spelling(options.na_values, decimal, stated=options.decimal is not None)
    skip = min([body[0].line, *(line for line in gaps if header and line > header.line)]) - 1 if body else 0
    return Layout(
        encoding, sep, spelling, skip, count, columns, blanks, len(sample.text) // sample.lines, not body
    )


def _read_sample(path: str, encoding: str, skip: int, footer: int | None) -> Passage:
    text, lines = b"", 0
    with contextlib.closing(read_passages(path, encoding, skip, _SAMPLE_BYTES)) as passages:
        for passage in without_footer(path, passages, footer) if footer else passages:
            text, lines = text + passage.text, lines + passage.lines
            if lines >= _LEAST_LINES and re.search(rb"[^\s,;]", text):
                break
    return Passage(text, skip + 1, max(lines, 1))


def _detect_sep(text: str, decimal: str | None) -> str:
    candidates = [";", "\t", "|"] if decimal == "," and '"' not in text else [",", ";", "\t", "|"]
    if len(found := [sep for sep in candidates if sep in text]) < 2:  # CleverCSV takes 0.15 s to import
        return (found or candidates)[0]
    text = text.replace("\0", "")  # which CleverCSV refuses; reading the cell will name its line
    lines = [line[:_DIALECT_CHARACTERS] for line in text.splitlines()[: 2 * _LEAST_LINES] if line.strip()]
    sizes = itertools.accumulate(map(len, reversed(lines)))  # the last lines, since titles come first
    count = max(2, sum(size < _DIALECT_CHARACTERS for size in sizes))
    dialect = (
        require("clevercsv", "files").Detector().detect("\n".join(lines[-count:]), delimiters=candidates)
    )
    return (dialect and dialect.delimiter) or max(candidates, key=text.count)


def _detect_decimal(path: str, sep: str, reals: list[Sequence[str]], body: list[Row]) -> str | None:
    """`reals` has the cells of `body` in each column of fractions."""
    cells = list(itertools.chain.from_iterable(zip(*reals, strict=True)))
    for marks, _ in Counter(map(decimal_marks, cells)).most_common():
        if len(marks) == 1:
            return marks
    for k, cell in enumerate(cells):
        if could_be_either(cell) and ("," in cell or sep == ";"):
            raise ValueError(
                f"{path}, line {body[k // len(reals)].line}: {cell} may have decimals or thousands. "
                'Say which with cf.csv(path, decimal=",") or decimal=".".'
            )
    return None if sep == ";" else "."


class _Table:
    """The first rows of a file, of which some may be titles."""

    def __init__(self, path: str, rows: list[Row], spelling: Spelling) -> None:
        self.path, self.rows, self.spelling = path, rows, spelling
        with_numbers = [
            row for row in rows if any(map(decimal_marks, row.cells)) and not _is_comment(row)
        ] or rows
        lengths = Counter(len(row.cells) for row in with_numbers)
        self.fields = max(lengths, key=lambda length: (lengths[length], length))
        usual = [row for row in with_numbers if len(row.cells) == self.fields]
        self.width = max(map(_filled, usual))
        samples = map(spelling.present, _by_field(usual[1:] or usual, self.fields))
        self.numeric = [j for j, cells in enumerate(samples) if _mostly_numbers(cells)]

    def split(self, options: CsvFiles) -> tuple[Row | None, list[Row]]:
        """The header, and the rows of data."""
        start = 0 if options.skip is not None else self._start()
        first, rest = self.rows[start], self.rows[start + 1 :]
        if self._is_header(first, rest) if options.header is None else options.header:
            return first, rest
        if start and not all(map(_is_comment, self.rows[:start])):
            above = self.rows[start - 1]
            raise ValueError(
                f"{self.path}: line {above.line} has {_cells(_filled(above))}, and line {first.line} has "
                f"{_filled(first)}. If the lines before line {first.line} are titles and there is no header, "
                f"use cf.csv(path, skip={first.line - 1}). Otherwise the file is ragged, or needs sep= or "
                "decimal=."
            )
        return None, [first, *rest]

    def column(self, field: int, name: str | None, sample: Sequence[str]) -> Column:
        words = words_among(cells := self.spelling.present(sample))
        if cells and all(cell.lower() in TRUTHS for cell in cells):
            return Column(field, name, "truth", "truth", "")
        if words and not _mostly_numbers(cells):
            return Column(field, name, "text", "text", words[0])
        kind: Kind = "integer" if all(map(_is_whole, cells)) else "real"
        codes = words or not cells or any(map(_CODE.fullmatch, filter(str.isdecimal, cells)))
        return Column(field, name, kind, "text" if codes else kind, "")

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
            if _filled(row) >= self.width:
                apart = (
                    row.line > self.rows[k - 1].line + 1 and self.numeric and len(words) == len(self.numeric)
                )
                if start is None or apart or (_is_comment(self.rows[start]) and words and not numbers):
                    start = k
        return start or 0

    def _is_header(self, first: Row, rest: list[Row]) -> bool:
        numbers, words = self._parts(first)
        if not numbers:
            missing = all(map(self.spelling.is_missing, first.cells))
            truths = all(cell.lower() in TRUTHS for cell in first.cells)
            return bool(words) or not (missing or truths or (self.numeric and not all(first.cells[1:])))
        counts = _counts_up(numbers) and not (rest and _counts_up(self._parts(rest[0])[0]))
        if counts and (words or (not first.cells[0] and rest and all(row.cells[0] for row in rest))):
            return True
        fractions = [not _is_whole(cell) for row in rest for cell in self._parts(row)[0]]
        unlike = _rises(numbers) and 10 * sum(fractions) > 9 * len(fractions) and (counts or len(numbers) > 2)
        if words or unlike or (counts and (len(numbers) > 3 or int(numbers[0]) > 0)):
            found = f"both {words[0]!r} and {numbers[0]}" if words else "whole numbers that rise"
            raise ValueError(
                f"{self.path}, line {first.line} may be a header or a row of data, since it has {found}. "
                "Say which with cf.csv(path, header=True) or header=False, or pass over it with skip=."
            )
        return False


def _mostly_numbers(cells: list[str]) -> bool:
    return bool(cells) and 2 * len(words_among(cells)) <= len(cells)


def _counts_up(cells: list[str]) -> bool:
    """Whether these are 0, 1, 2 and so on, which pandas gives to unnamed columns, or a run of years."""
    if len(cells) < 2 or not cells[0].isdecimal() or len(cells[0]) > 4:
        return False
    start = int(cells[0])
    return (start == 0 or 1800 <= start <= 2200) and cells == [str(start + k) for k in range(len(cells))]


def _rises(cells: list[str]) -> bool:
    return all(map(_is_whole, cells)) and all(a < b for a, b in itertools.pairwise(map(float, cells)))


def _is_whole(cell: str) -> bool:
    return cell.lstrip("+-").isdecimal()


def _name(path: str, header: Row, field: int) -> str:
    name = header.cells[field]
    if re.search("[\udc80-\udcff]", name):
        raise ValueError(f"{path}, line {header.line}: this is not UTF-8. Use cf.csv(path, encoding=...).")
    return name[2:].strip() if not field and name.startswith("# ") and len(name.split()) == 2 else name


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith("#") and not row.cells[0].startswith("#N")  # not Excel's #N/A


def _by_field(rows: list[Row], fields: int) -> list[Sequence[str]]:
    """The cells at each of the first positions in a line, with empty ones where a row is short."""
    found = list(itertools.zip_longest(*(row.cells for row in rows), fillvalue=""))
    return [*found[:fields], *[("",) * len(rows)] * (fields - len(found))]


def _filled(row: Row) -> int:
    """The number of cells, less the empty ones at the end."""
    count = len(row.cells)
    while count and not row.cells[count - 1]:
        count -= 1
    return count


def _cells(count: int) -> str:
    return f"{count} cell{'s' * (count != 1)}"
