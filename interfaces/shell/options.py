"""The options that commands share, and what they mean in a call."""

import contextlib
import copy
import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

import chanford as cf
from chanford.shell.tables import Format, note
from chanford.sources import Name, Schema
from chanford.sources.columns.schema import listing
from chanford.sources.files.csv.options import CsvFiles
from chanford.sources.files.file_stream import FileStream
from chanford.sources.files.formats import format_of
from chanford.sources.files.opening import open_files
from chanford.sources.files.paths import refuse_logs
from chanford.sources.streams.stream import Needs, Pieces, Stream
from chanford.sources.tables.table import NUMBERS, Table


def check_folder(path: str | None) -> str | None:
    """A slip in an output's name should show before the work, not after."""
    if path is not None and not os.path.isdir(folder := os.path.dirname(os.path.expanduser(path)) or "."):
        raise BadParameter(f"there is no folder {folder}")
    return path


def _check_state(path: str | None) -> str | None:
    if path is not None and format_of(path) not in (None, "text"):  # as from `--save *.csv`
        raise BadParameter(f"{path} is named like a data file. Use a name such as totals.cf")
    return check_folder(path)


def _csv(meaning: str, metavar: str | None = None) -> Any:
    return Option(
        help=meaning, metavar=metavar, rich_help_panel="CSV options, for what cannot be told from the file"
    )


Formatted = Annotated[Format, Option("--format", help="Tables are rounded; csv and json keep every digit.")]
Save = Annotated[
    str | None,
    Option(metavar="STATE", help="Also save the state, for `chanford merge`.", callback=_check_state),
]
Plot = Annotated[
    str | None, Option(metavar="FILE", help="Also draw a .png, .svg or .pdf file.", callback=check_folder)
]


@dataclasses.dataclass
class Input:
    """The files of a command, and how to read them."""

    files: Annotated[
        list[str],
        Argument(metavar="FILE", help="CSV, Parquet or .npy files, globs or folders, read as one table."),
    ]
    columns: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Names, or positions from 0. By default, the numeric columns."),
    ] = None
    nan: Annotated[Literal["raise", "omit"] | None, Option(help="What a missing value does.")] = None
    fweights: Annotated[str | None, Option(metavar="NAME", help="A column of frequencies.")] = None
    aweights: Annotated[str | None, Option(metavar="NAME", help="A column of precisions.")] = None
    threads: Annotated[int | None, Option(metavar="N", help="By default, every usable CPU.")] = None
    sep: Annotated[str | None, _csv(r"What separates fields; \t for a tab.", "CHAR")] = None
    decimal: Annotated[str | None, _csv("The decimal mark.", "CHAR")] = None
    skip: Annotated[int | None, _csv("Lines before the header.", "N")] = None
    subheaders: Annotated[int | None, _csv("Rows of units or further headings below the header.", "N")] = None
    footer: Annotated[int | None, _csv("Lines of totals or notes at the end.", "N")] = None
    keep_empty_rows: Annotated[bool | None, _csv("Whether an empty row is a row of missing values.")] = None
    text_columns: Annotated[
        list[str] | None, _csv("A column whose labels are text. May be repeated.", "NAME")
    ] = None
    na_values: Annotated[
        list[str] | None, _csv("A further way to write missing. May be repeated.", "TEXT")
    ] = None
    encoding: Annotated[str | None, _csv("Such as utf-8 or cp1252.", "NAME")] = None
    header: Annotated[bool | None, _csv("Whether the first row holds names.")] = None

    @functools.cached_property
    def data(self) -> Stream:
        return self._stream if self._stream.sample.schema.names else _Numbered(self._stream)

    @functools.cached_property
    def _stream(self) -> FileStream:
        given = {field.name: getattr(self, field.name, None) for field in dataclasses.fields(CsvFiles)}
        if self.na_values:
            given["na_values"] = [_as_number(text) for text in self.na_values if text]
        options = {name: value for name, value in given.items() if value is not None}
        if len(self.files) > 1:  # the shell has expanded a glob, so these are not files that a log chose
            refuse_logs({os.path.dirname(path) or "." for path in self.files})
        return open_files(cf.csv(self.files, **options) if options else self.files)

    @property
    def _known(self) -> tuple[Name, ...]:
        return self.data.sample.schema.names or ()

    def name(self, text: str | None) -> Any:
        """The column that `text` means: the one of that name, or else the one at that position."""
        if text and text not in self._known and text.isdecimal() and int(text) < len(self._known):
            return self._known[int(text)]
        return text

    def names(self, lists: list[str] | None) -> list[Name]:
        """The columns in comma-separated lists. A name with a comma is taken whole if it comes alone."""
        parts = [
            part for text in lists or () for part in ([text] if text in self._known else text.split(","))
        ]
        return [self.name(part if part in self._known else part.strip()) for part in parts]

    def reading(self, *others: Name, categoricals: Sequence[Name] = ()) -> dict[str, Any]:
        """The arguments that choose the columns and weights. `others` are columns with another role."""
        common = self.weighting()
        taken = {*others, common["fweights"], common["aweights"]}
        return {"columns": self.names(self.columns) or self._numeric_columns(taken, categoricals), **common}

    def weighting(self) -> dict[str, Any]:
        """The arguments for the weights and the threads."""
        return {
            "fweights": self.name(self.fweights),
            "aweights": self.name(self.aweights),
            "threads": self.threads,
        }

    def _numeric_columns(self, taken: set[Name], categoricals: Sequence[Name]) -> list[Name]:
        first = self._stream.sample
        for sample in self._stream.samples:  # once columns are chosen, the library overlooks any others
            try:
                first.schema.order_in(sample.schema)
            except ValueError as error:
                raise ValueError(f"{sample.origin} is unlike {first.origin}: {error}") from None
        free = {name: first.holds(j) == NUMBERS for j, name in enumerate(self._known) if name not in taken}
        free.update(dict.fromkeys(categoricals, True))
        if not any(free.values()):
            raise ValueError(f"{first.origin} has no numeric column to use. It has {listing(self._known)}")
        if left_out := [name for name, numeric in free.items() if not numeric]:
            note(f"left out, as they are not numeric: {listing(left_out, most=100)}")
        return [name for name, numeric in free.items() if numeric]


class _Numbered(Stream):
    """Columns without names, named by their positions, so that results say which of the file's they mean."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self.rows, self.borrowed = stream, stream.rows, stream.borrowed
        self.sample, self.paths = self._named(stream.sample), stream.paths

    def expect_rereading(self) -> None:
        self._stream.expect_rereading()

    def pieces(self, needs: Needs, threads: int | None) -> Pieces:
        numbers, labels, kept = ([int(str(name)) for name in names] for names in needs[:3])
        with contextlib.closing(
            self._stream.pieces(Needs(numbers, labels, kept, needs.chosen), threads)
        ) as pieces:
            yield from map(self._named, pieces)

    @staticmethod
    def _named(table: Table) -> Table:
        if len(table.schema.shape) > 1:
            raise ValueError(f"{table.origin} is not a table: its rows have shape {table.schema.shape}")
        named, width = copy.copy(table), table.schema.width
        named.schema = Schema((width,), table.schema.names or tuple(map(str, range(width))))
        return named


def _as_number(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text


def with_input(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `Input` in place of a command's first parameter, which then receives them."""
    shared = inspect.signature(Input).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def spread(**arguments: Any) -> None:
        command(Input(**{name: arguments.pop(name) for name in shared}), **arguments)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]
    vars(spread)["__signature__"] = inspect.Signature(parameters)
    spread.__annotations__ = {each.name: each.annotation for each in parameters}
    return spread
