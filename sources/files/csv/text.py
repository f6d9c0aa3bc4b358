"""From a CSV file's bytes to passages of whole rows, and from those to cells."""

import bz2
import contextlib
import csv
import gzip
import io
import itertools
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from chanford.sources.files.file_stream import naming
from chanford.sources.system.messages import csv_option
from chanford.sources.system.optional import require

ENCODING_ADVICE = ". Name its encoding, as in " + csv_option("encoding", "cp1252") + "."
SAMPLE_BYTES = 1 << 16
_MOST_CELL_LINES = 1000  # after which a quote is taken to open nothing, as in 5" nail


class Passage(NamedTuple):
    text: bytes  # UTF-8
    first_line: int  # counted from 1
    lines: int


class Row(NamedTuple):
    line: int
    cells: list[str]  # without their padding. Bytes that are not UTF-8 are surrogates.
    text: str


def detect_encoding(path: str) -> str:
    with _open(path) as file:
        sample = file.read(SAMPLE_BYTES)
    if len(sample) == SAMPLE_BYTES and b"\0" not in sample:
        sample = sample.rstrip(bytes(range(128, 256)))  # so as not to end within a character
    # Numbers are too little text to judge by language, so whatever decodes will do.
    encodings = ["utf_8", "utf_16", "utf_32", "cp1252"]
    detect = require("charset_normalizer", "files").from_bytes
    if (
        best := detect(sample, cp_isolation=encodings, threshold=100, preemptive_behaviour=False).best()
    ) is None:
        raise ValueError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252" + ENCODING_ADVICE)
    return str(best.encoding).replace("_", "-")


def read_passages(path: str, encoding: str, skip: int, size: int) -> Generator[Passage, None, None]:
    """The file after `skip` lines, about `size` bytes at a time."""
    with _open(path) as file:
        has_lone_returns = re.search(rb"\r[^\n]", file.read(SAMPLE_BYTES))
    with _open(path) as file:
        errors = "surrogateescape" if encoding == "utf-8" else "strict"  # its bad bytes matter only in use
        text = (
            file if encoding == "utf-8" and not has_lone_returns else io.TextIOWrapper(file, encoding, errors)
        )
        try:
            for _ in itertools.takewhile(bool, (text.readline() for _ in range(skip))):
                pass
            yield from cut_passages(text, skip + 1, size)
        except UnicodeError as error:
            raise ValueError(f"{path} is not all {encoding} text ({error})" + ENCODING_ADVICE) from None


def cut_passages(file: Any, line: int, size: int) -> Iterator[Passage]:
    """The rest of a file of text or bytes, cut at line ends outside quotes."""

    def as_bytes(text: Any) -> bytes:
        return text if isinstance(text, bytes) else text.encode("utf-8", "surrogateescape")

    while start := as_bytes(file.read(size)):
        parts, quotes = [start], _count(start, b'"') if b'"' in start else 0
        while (
            (len(parts) == 1 or quotes % 2)
            and len(parts) < _MOST_CELL_LINES
            and (more := as_bytes(file.readline()))
        ):
            parts.append(more)
            quotes += more.count(b'"')
        yield (passage := passage_of(b"".join(parts), line))
        line += passage.lines


def passage_of(text: bytes, first_line: int) -> Passage:
    return Passage(text, first_line, _count(text, b"\n") + (not text.endswith(b"\n")))


def _count(text: bytes, byte: bytes) -> int:
    """As `bytes.count`, but many times as fast, in steps that stay in cache."""
    codes, step = np.frombuffer(text, np.uint8), 1 << 19
    return sum(int(np.count_nonzero(codes[k : k + step] == byte[0])) for k in range(0, len(codes), step))


def single_spaced(text: bytes) -> bytes:
    """Each run of spaces and tabs outside quotes as one space, or as none at either end of a line."""
    pieces = text.split(b'"')
    pieces[::2] = (re.sub(rb"  +", b" ", piece.replace(b"\t", b" ")) for piece in pieces[::2])
    text = b'"'.join(pieces).replace(b"\r", b"").replace(b" \n", b"\n").replace(b"\n ", b"\n")
    return text.strip(b" ")


def split_rows(path: str, passage: Passage, sep: str, strict: bool = True) -> Iterator[Row]:
    """Every row, even one that is an empty line."""
    text = (single_spaced(passage.text) if sep == " " else passage.text).decode(
        "utf-8-sig", "surrogateescape"
    )
    if sep != " " and '"' in text:  # the csv module allows padding before a quoted cell, but not after it
        text = re.sub(rf'" +(?=[{re.escape(sep)}\r\n]|$)', '"', text)
    lines = io.StringIO(text, newline="").readlines()
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # a setting of the whole process
    reader, done = csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=strict), 0
    try:
        for cells in reader:
            yield Row(
                passage.first_line + done, list(map(str.strip, cells)), "".join(lines[done : reader.line_num])
            )
            done = reader.line_num
    except csv.Error as error:
        line = passage.first_line + done
        raise ValueError(
            f"{path}, line {line}: a quote is out of place, or is never closed ({error})"
        ) from None


def is_empty(row: Row) -> bool:
    """Whether a row has nothing but separators. A lone `""` is how pandas writes a missing value."""
    return not any(row.cells) and row.text.strip() != '""'


@contextlib.contextmanager
def _open(path: str) -> Iterator[Any]:
    extension = os.path.splitext(path.lower())[1]
    errors = (lzma.LZMAError, zlib.error, zipfile.BadZipFile)
    with naming(path, f"a {extension} file", *errors), contextlib.ExitStack() as opened:
        file: Any
        if extension == ".zip":
            archive = opened.enter_context(zipfile.ZipFile(path))
            names = [name for name in archive.namelist() if not re.search("^__MACOSX|/$", name)]
            if len(names) != 1:
                raise ValueError(f"{path} must hold one file, but holds {len(names)}")
            file = archive.open(names[0])
        elif codec := {".zst": "zstd", ".lz4": "lz4"}.get(extension):
            file = io.BufferedReader(require("pyarrow", "files").input_stream(path, codec))
        else:
            openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
            file = openers.get(extension, open)(path, "rb")
        yield opened.enter_context(file)
