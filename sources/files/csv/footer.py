"""Where the table in a CSV file ends."""

import io
import itertools
import re
from collections.abc import Iterator

from chanford.sources.files.csv.cells import decimal_marks
from chanford.sources.files.csv.text import Passage, Row, cut_passages, is_empty, passage_of, split_rows
from chanford.sources.system.messages import csv_option, option

_EMPTY = b" \t\r\n,;|"  # what empty rows are made of
_MOST_NOTES = 32  # lines at the end that are searched for notes, beyond those of a stated footer
_TOTALS = r'[ \t",;]*(grand )?(totals?|sum|summe|average|mean):? *"?[\t,;|]'


def without_footer(
    path: str,
    passages: Iterator[Passage],
    sep: str,
    width: int,
    footer: int | None,
    ends_in_rows: bool = False,
) -> Iterator[Passage]:
    """All but the `footer`, and the empty rows that a spreadsheet leaves, unless the file `ends_in_rows`.

    A row of the table has `width` cells. Notes or totals that are left at the end are refused.
    """
    held, wanted = list[Passage](), (footer or 0) + _MOST_NOTES
    for passage in passages:
        held.append(passage)
        if sum(each.lines for each in held[1:]) > wanted and re.search(b"[^%b]" % _EMPTY, passage.text):
            yield held.pop(0)
    if not held or not (end := len((text := b"".join(each.text for each in held)).rstrip(_EMPTY))):
        return
    whole = passage_of(text[: text.find(b"\n", end) + 1 or None], held[0].first_line)
    tail = _last_lines(whole, wanted)
    rows = [row for row in split_rows(path, tail, sep, strict=False) if not is_empty(row)]
    earlier = re.search(b"(?im)^" + _TOTALS.encode(), whole.text[: -len(tail.text)][-1 << 16 :])
    totals = [row for row in rows if re.match(_TOTALS, row.text, re.IGNORECASE)]
    totals = (
        [] if earlier or len(totals) > 3 or len(totals) == len(rows) > 1 else totals
    )  # such rows are data here

    def is_note(row: Row) -> bool:
        return row in totals or len(row.cells) < width or not any(map(decimal_marks, row.cells))

    last, blank_lines = (
        whole.first_line + whole.lines - 1,
        len(re.findall(rb"(?m)^[ \t\r]*\n", text[len(whole.text) :])),
    )
    kept, has_notes = list(rows), False
    for _ in range(min(footer or 0, len(rows))):  # empty lines may or may not have been counted
        if not is_note(kept[-1]) and last - kept[-1].line + blank_lines * has_notes >= (footer or 0):
            break
        has_notes |= is_note(kept.pop())
    notes = list(itertools.takewhile(is_note, reversed(kept)))
    if footer != 0 and (odd := [row for row in notes if row in totals or len(row.cells) < width]):
        _refuse(path, odd[-1], width, last - notes[-1].line + 1)
    if len(kept) < len(rows):
        whole = passage_of(
            b"".join(whole.text.splitlines(True)[: rows[len(kept)].line - whole.first_line]).rstrip(b" \r\n")
            + b"\n",
            whole.first_line,
        )
    elif ends_in_rows:
        whole = passage_of(text, whole.first_line)
    yield from cut_passages(io.BytesIO(whole.text), whole.first_line, len(held[0].text))


def _last_lines(passage: Passage, count: int) -> Passage:
    """About so many lines, or more if those begin within quotes."""
    text, start = passage.text, len(passage.text)
    while start and (count > 0 or (text.count(b'"', start) % 2 and count > -1000)):
        start, count = text.rfind(b"\n", 0, start - 1) + 1, count - 1
    tail = passage_of(text[start:], 0)
    return tail._replace(first_line=passage.first_line + passage.lines - tail.lines)


def _refuse(path: str, row: Row, width: int, lines: int) -> None:
    remedy = csv_option("footer", lines)
    if len(row.cells) >= width:
        advice = "Leave it out with " + remedy + ", or keep it with " + option("footer", 0)
        raise ValueError(f"{path}, line {row.line} looks like a row of totals. " + advice + ".")
    advice = f"To leave out the last {lines} line{'s' * (lines != 1)} as notes, use " + remedy
    raise ValueError(misfit(path, row, width) + " " + advice + ".")


def misfit(path: str, row: Row, width: int) -> str:
    count = len(row.cells)
    cells = f"{count} cell{'s' * (count != 1)}"
    return f"{path}, line {row.line} has {cells}, but the table has {width}: the file is ragged or cut short."
