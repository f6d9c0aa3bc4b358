"""Telling from a CSV file's first lines where its table is, and what the columns hold."""

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from chanford.sources.files.csv.cells import TRUTHS, Spelling, could_be_either, decimal_marks, words_among
from chanford.sources.files.csv.footer import without_footer
from chanford.sources.files.csv.header import Head, filled, is_whole, mostly_numbers
from chanford.sources.files.csv.options import CsvFiles, say_which
from chanford.sources.files.csv.text import (
    ENCODING_ADVICE,
    SAMPLE_BYTES,
    Passage,
    Row,
    detect_encoding,
    is_empty,
    passage_of,
    read_passages,
    split_rows,
)

_SAMPLE_CELLS, _LEAST_LINES = 4000, 40

Kind = Literal["real", "long", "truth", "text"]  # "long" is integers that may have more digits than a float


class Column(NamedTuple):
    field: int  # its position in a line
    name: str | None
    kind: Kind  # of most of its cells
    example: str = ""
    has_fractions: bool = False
    decimals: int = 0  # if zeros pad every value to the same number of them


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
    sample, is_whole_file = _read_sample(path, encoding, options.skip or 0, options.footer or 0)
    if b"\0" in sample.text.partition(b"\n")[0]:
        raise ValueError(f"{path} is not {encoding} text" + ENCODING_ADVICE)
    if stated := re.match(rb'(?:\xef\xbb\xbf)?"?sep=([ -~\t])"?\r?\n', sample.text):  # Excel's way to say it
        sample = passage_of(sample.text[stated.end() :], sample.first_line + 1)
    sep = options.sep or (stated[1].decode() if stated else _detect_sep(path, sample, options.decimal))
    if options.footer and is_whole_file:
        width = max(_longest_run(_rows_of(path, sample, sep))[1], 1)
        table = without_footer(path, iter([sample]), sep, width, options.footer)
        sample = passage_of(b"".join(passage.text for passage in table), sample.first_line)
    if not (rows := _rows_of(path, sample, sep)):
        raise ValueError(f"{path} is empty" + (f" after line {options.skip}" if options.skip else ""))

    spelling = Spelling(options.na_values)
    names, body, skip, fields = Head(path, rows, sep, spelling).split(options)
    cells = _by_field(body, fields := max(len(names or ()), fields))
    columns = [_column(j, None, spelling.present(cells[j])) for j in range(fields)]
    used = {j for j in range(fields) if any(cells[j])}
    if names is None:
        columns = columns[min(used, default=0) : max(used, default=0) + 1]
    # The first columns with no name are the index of the frame that was saved, unless they are fractions.
    else:
        index = list(
            itertools.takewhile(
                lambda j: not names[j] and all(map(is_whole, filter(decimal_marks, cells[j]))),
                range(len(names)),
            )
        )
        named = [j for j, name in enumerate(names) if name or (j in used and j not in index)]
        columns = [columns[j]._replace(name=names[j] or f"Unnamed: {j}") for j in named]
    if not columns:
        raise ValueError(f"{path} has no columns")
    blanks = sorted(set(range(fields)) - used - {column.field for column in columns})
    reals = [cells[column.field] for column in columns if column.kind == "real"]
    decimal = options.decimal or _detect_decimal(path, sep, reals, body)
    spelling = Spelling(options.na_values, decimal, stated=options.decimal is not None)
    return Layout(
        encoding, sep, spelling, skip, fields, columns, blanks, len(sample.text) // sample.lines, not body
    )


def _read_sample(path: str, encoding: str, skip: int, footer: int) -> tuple[Passage, bool]:
    """The first lines, and whether they are all. If not, they stop short of the footer."""
    held, lines = list[Passage](), 0
    with contextlib.closing(read_passages(path, encoding, skip, SAMPLE_BYTES)) as passages:
        for passage in passages:
            held.append(passage)
            if lines < _LEAST_LINES:
                count, lines = (
                    len(held),
                    lines + passage.lines * bool(lines or re.search(rb"[^\s,;]", passage.text)),
                )
            elif sum(each.lines for each in held[count:]) > 2 * footer:
                return passage_of(b"".join(each.text for each in held[:count]), skip + 1), False
    return passage_of(b"".join(each.text for each in held), skip + 1), True


def _rows_of(path: str, sample: Passage, sep: str) -> list[Row]:
    rows, cells = list[Row](), 0
    for row in itertools.filterfalse(is_empty, split_rows(path, sample, sep, strict=False)):
        rows.append(row)
        cells += 0 if row.text.startswith("#") else len(row.cells)
        if cells > _SAMPLE_CELLS and len(rows) >= _LEAST_LINES:
            break
    return rows


def _detect_sep(path: str, sample: Passage, decimal: str | None) -> str:
    """The separator that gives the longest run of rows of one width, and then the most digits in numbers."""
    text = b"".join(itertools.islice(re.findall(rb"(?m)^(?!#).*\n?", sample.text), 2 * _LEAST_LINES))
    marks = ";\t|" if decimal == "," and b'"' not in text else ",;\t|"
    found = [sep for sep in marks if sep.encode() in text]
    if len(found) == 1 and found != ["\t"]:
        return found[0]
    runs = {sep: _longest_run(_rows_of(path, passage_of(text, 1), sep)) for sep in [*found, " "]}
    spaced, _ = runs.pop(" ")
    sep = max(
        runs, key=lambda sep: (runs[sep][1] > 1, len(runs[sep][0]), _digits(runs[sep][0])), default=marks[0]
    )
    rows, _ = runs.get(sep) or _longest_run(_rows_of(path, passage_of(text, 1), sep))
    cells = [cell for row in rows for cell in row.cells]
    has_runs = any(
        " " in cell and not words_among(cell.split()) and not decimal_marks(cell) for cell in cells
    )
    is_ragged = len(spaced) > len(rows) or (sep not in found and _digits(spaced) > _digits(rows))
    if (
        spaced
        and len(spaced[0].cells) > 1
        and _digits(spaced)
        and len(spaced) >= len(rows) - 1
        and (has_runs or is_ragged)
    ):
        return " "
    if sep not in found and cells[1:] and all(" " in cell and decimal_marks(cell) for cell in cells[1:]):
        raise ValueError(f"{path}: {cells[1]} may be two numbers or one" + say_which("sep", " ", ";"))
    return sep


def _longest_run(rows: list[Row]) -> tuple[list[Row], int]:
    """The most rows in succession that have one number of cells, and that number."""
    runs = [list(run) for _, run in itertools.groupby(rows, lambda row: len(row.cells))]
    run = max(runs, key=lambda run: (len(run), len(run[0].cells)), default=[])
    return run, max(map(filled, run), default=0)


def _digits(rows: list[Row]) -> int:
    return sum(len(cell) for row in rows for cell in row.cells if decimal_marks(cell))


def _detect_decimal(path: str, sep: str, reals: list[Sequence[str]], body: list[Row]) -> str | None:
    """`reals` has the cells of `body` in each column of numbers."""
    cells = list(itertools.chain.from_iterable(zip(*reals, strict=True)))
    for marks, _ in Counter(map(decimal_marks, cells)).most_common():
        if len(marks) == 1:
            return marks
    for k, cell in enumerate(cells):
        if could_be_either(cell) and ("," in cell or sep == ";"):
            raise ValueError(
                f"{path}, line {body[k // len(reals)].line}: {cell} may have decimals or thousands"
                + say_which("decimal", ",", ".")
            )
    return None if sep == ";" else "."


def _column(field: int, name: str | None, cells: list[str]) -> Column:
    if cells and all(cell.lower() in TRUTHS for cell in cells):
        return Column(field, name, "truth")
    if cells and not mostly_numbers(cells):
        return Column(field, name, "text", words_among(cells)[0])
    if not all(map(is_whole, cells)):
        lengths = {len(re.split("[.,]", cell)[-1]) * (not is_whole(cell)) for cell in cells}
        is_padded = len(lengths) == 1 and any(re.search(r"[.,]\d+0$", cell) for cell in cells)
        return Column(field, name, "real", cells[0], True, lengths.pop() if is_padded else 0)
    return Column(
        field, name, "long" if max(map(len, cells), default=99) > 13 else "real", "".join(cells[:1])
    )


def _by_field(rows: list[Row], fields: int) -> list[Sequence[str]]:
    """The cells at each of the first positions in a line, with empty ones where a row is short."""
    found = list(itertools.zip_longest(*(row.cells for row in rows), fillvalue=""))
    return [*found[:fields], *[("",) * len(rows)] * (fields - len(found))]
