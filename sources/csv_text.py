"""From a CSV file's bytes to passages of whole lines, and from those to rows of cells."""

import bz2
import contextlib
import csv
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from chanford.sources.files import naming
from chanford.sources.optional import require

_SAMPLE_BYTES = 1 << 16
_EMPTY, _MOST_EMPTY_LINES = b" \t\r\n,;|", 16  # what empty rows are made of, and how many may follow a footer
_TOTALS = re.compile(rb'^[ \t",;]*(grand )?(totals?|sum|summe|average|mean):? *"?[\t,;|]', re.I | re.M)
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # by preference; UTF-16 and UTF-32 need their BOM


class Passage(NamedTuple):
    text: bytes  # UTF-8
    first_line: int  # counted from 1
    lines: int


class Row(NamedTuple):
    line: int
    cells: list[str]


def detect_encoding(path: str) -> str:
    with _open(path) as file:
        sample = file.read(_SAMPLE_BYTES)
    if sample.isascii() and b"\0" not in sample:
        return "utf-8"
    if len(sample) == _SAMPLE_BYTES and b"\0" not in sample:
        sample = sample[: sample.rfind(b"\n") + 1 or None]  # so as not to end within a character
    detect = require("charset_normalizer", "files").from_bytes
    # Numbers are too little text to judge by language, so accept whatever decodes and go by preference.
    matches = detect(
        sample, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False, enable_fallback=False
    )
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None:
        raise ValueError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Use cf.csv(path, encoding=...)."
        )
    return "utf-8" if match.encoding == "utf_8" else str(match.encoding)


def read_passages(path: str, encoding: str, skip: int, size: int) -> Generator[Passage, None, None]:
    """The file after `skip` lines, about `size` bytes at a time, never cut within a row."""
    with _open(path) as file:
        decoded = None if encoding == "utf-8" else io.TextIOWrapper(file, encoding, newline="")
        rest, line, more = b"", 1, b" "
        while more:
            amount = max(size if line > skip else min(size, _SAMPLE_BYTES), len(rest))
            try:
                more = decoded.read(amount).encode() if decoded else _read_lines(file, amount)
            except UnicodeError as error:
                raise ValueError(
                    f"{path} is not all {encoding} text ({error}). Use cf.csv(path, encoding=...)."
                ) from None
            if line <= skip:  # before any quotes are counted, since a title may have a lone one
                lines = (rest + more).splitlines(keepends=True)
                skipped = min(skip - line + 1, len(lines) - bool(more))  # the last may be unfinished
                rest, line = b"".join(lines[skipped:]), line + skipped
                continue
            if not (end := _end_of_rows(more, rest)) and more:
                rest += more
                continue
            text, rest = b"".join([rest, memoryview(more)[:end]]) if rest else more[:end], more[end:]
            if text:
                yield (passage := _passage(text, line))
                line += passage.lines


def _read_lines(file: Any, amount: int) -> bytes:
    """Up to `amount` bytes. Looking ahead for the last line end spares a copy to cut them there."""
    if type(file) is io.BufferedReader and amount > _SAMPLE_BYTES:  # decompressors seek slowly
        start = file.tell()
        file.seek(start + amount - _SAMPLE_BYTES)
        amount -= _SAMPLE_BYTES - (file.read(_SAMPLE_BYTES).rfind(b"\n") + 1 or _SAMPLE_BYTES)
        file.seek(start)
    return file.read(amount)


def halves(passage: Passage) -> tuple[Passage, Passage] | None:
    """The passage cut between two rows, if one ends before its middle."""
    if not (end := _end_of_rows(passage.text[: len(passage.text) // 2], b"")):
        return None
    first = _passage(passage.text[:end], passage.first_line)
    return first, _passage(passage.text[end:], first.first_line + first.lines)


def has_row_per_line(passage: Passage, rows: int) -> bool:
    if rows != passage.lines or b"\r" not in passage.text or b"\n" not in passage.text:
        return rows == passage.lines
    codes = np.frombuffer(passage.text, np.uint8)  # among LFs, a lone CR ends a line that was not counted
    return bool((codes[1:][codes[:-1] == ord("\r")] == ord("\n")).all())


def _end_of_rows(text: bytes, before: bytes) -> int:
    """Just past the last line end in `text` that is outside quotes, or 0 if it has no line end."""
    last = end = _line_start(text, len(text) - text.endswith(b"\r"))  # a final CR may be half a CRLF
    if b'"' in text or b'"' in before:
        quotes = _count(before, b'"') + _count(memoryview(text)[:end], b'"')
        while end and quotes % 2:
            start = _line_start(text, max(text.rfind(b'"', 0, end), 0))
            quotes, end = quotes - text.count(b'"', start, end), start
    return end or last  # a lone quote, as in 5" nail, opens nothing


def _count(text: bytes | memoryview, byte: bytes) -> int:
    """As `bytes.count`, but many times as fast, in steps that stay in cache."""
    codes, step = np.frombuffer(text, np.uint8), 1 << 19
    return sum(int(np.count_nonzero(codes[k : k + step] == byte[0])) for k in range(0, len(codes), step))


def without_footer(path: str, passages: Iterator[Passage], footer: int | None) -> Iterator[Passage]:
    """All but the last `footer` lines with text, and the empty rows that a spreadsheet leaves at the end.

    If `footer` is None, the last row must not hold totals.
    """
    held: list[Passage] = []
    for passage in passages:
        held.append(passage)
        enough = sum(each.lines for each in held[1:]) > (footer or 0) + _MOST_EMPTY_LINES
        if enough and re.search(b"[^%b]" % _EMPTY, passage.text):
            yield held.pop(0)
    while held:
        text, first_line, _ = held.pop()
        end = len(text.rstrip(_EMPTY))
        while end and footer:
            text, footer = text[: _line_start(text, end)], footer - 1
            end = len(text.rstrip(_EMPTY))
        if end:
            start = _line_start(text, end)
            if footer is None and _TOTALS.match(text, start) and not _TOTALS.search(text, 0, start):
                line = first_line + len(text[:start].splitlines())
                raise ValueError(
                    f"{path}, line {line} looks like a row of totals. Leave it out with "
                    "cf.csv(path, footer=1), or keep it with footer=0."
                )
            yield from held
            end += sum(map(len, text[end:].splitlines(keepends=True)[:1]))  # the rest of that line
            yield _passage(text[:end], first_line)
            return


def _line_start(text: bytes, end: int) -> int:
    return max(text.rfind(b"\n", 0, end), text.rfind(b"\r", max(0, text.rfind(b"\n", 0, end)), end)) + 1


def _passage(text: bytes, first_line: int) -> Passage:
    if text.endswith(b"\r"):  # where rows end in CR, the lines within a cell may still end in LF
        return Passage(text, first_line, len(text.splitlines()))
    ends = _count(text, b"\n") or _count(text, b"\r")
    return Passage(text, first_line, ends + (not text.endswith(b"\n")))


def split_rows(path: str, passage: Passage, sep: str, width: int = 2, strict: bool = True) -> Iterator[Row]:
    """The rows, without their padding. Bytes that are not UTF-8 become surrogates.

    A line with no text is a row only if it has `width` cells, or is `""`: so pandas writes missing values.
    """
    text = passage.text.decode("utf-8-sig", "surrogateescape")
    if sep != " " and '"' in text:  # the csv module allows padding before a quoted cell, but not after it
        text = re.sub(rf'" +(?=[{re.escape(sep)}\r\n]|$)', '"', text)
    lines = [line.strip() + "\n" if sep == " " else line for line in io.StringIO(text, newline="")]
    if max(map(len, lines), default=0) > csv.field_size_limit():  # a setting of the whole process
        csv.field_size_limit(len(text))
    reader, done = csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=strict), 0
    try:
        for cells in reader:
            cells = list(map(str.strip, cells))
            if any(cells) or len(cells) >= max(width, 2) or lines[done].strip() == '""':
                yield Row(passage.first_line + done, cells)
            done = reader.line_num
    except csv.Error as error:
        line = passage.first_line + done
        raise ValueError(
            f"{path}, line {line}: a quote is out of place, or is never closed ({error})"
        ) from None


@contextlib.contextmanager
def _open(path: str) -> Iterator[Any]:
    extension = os.path.splitext(path.lower())[1]
    errors = (lzma.LZMAError, zlib.error, zipfile.BadZipFile)
    with naming(path, f"a {extension} file", *errors), contextlib.ExitStack() as opened:
        file: Any
        if extension == ".zip":
            archive = opened.enter_context(zipfile.ZipFile(path))
            names = [
                name for name in archive.namelist() if not (name.endswith("/") or name.startswith("__MACOSX"))
            ]
            if len(names) != 1:
                raise ValueError(f"{path} must hold one file, but holds {len(names)}")
            file = archive.open(names[0])
        elif extension in (".zst", ".lz4"):
            file = require("pyarrow", "files").input_stream(path, {".zst": "zstd", ".lz4": "lz4"}[extension])
        else:
            openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
            file = openers.get(extension, open)(path, "rb")
        yield opened.enter_context(file)
