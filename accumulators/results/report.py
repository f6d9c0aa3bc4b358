"""The summary of a fit as text, and as HTML for notebooks."""

import html
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))


class Section(NamedTuple):
    title: str
    table: list[list[str]]  # its first row is the header, and its first column holds names
    notes: list[str]


class Report(str):
    """Text that shows as it is at a prompt, and as tables in a notebook."""

    sections: list[Section]

    @classmethod
    def of(cls, sections: list[Section]) -> "Report":
        report = cls("\n\n\n".join(map(_as_text, sections)))
        report.sections = sections
        return report

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return "\n".join(map(_as_html, self.sections))


def aligned(
    rows: Sequence[Sequence[str]], lefts: Sequence[bool], width: Callable[[str], int] = len
) -> list[str]:
    """The lines of a table. `lefts` says which columns are flush left."""
    columns = []
    for cells, left in zip(zip(*rows, strict=True), lefts, strict=True):
        widest = max(map(width, cells))
        gaps = [" " * (widest - width(cell)) for cell in cells]
        columns.append([cell + gap if left else gap + cell for cell, gap in zip(cells, gaps, strict=True)])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]


def _as_text(section: Section) -> str:
    lines = aligned(section.table, [True, *[False] * (len(section.table[0]) - 2), True])
    return "\n".join([section.title, "", *lines, "", *section.notes])


def _as_html(section: Section) -> str:
    def cells(tag: str, texts: list[str]) -> str:
        return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

    header, *body = section.table
    rows = "".join(f"<tr>{cells('th', row[:1])}{cells('td', row[1:])}</tr>" for row in body)
    head = f"{cells('caption', [section.title])}<thead><tr>{cells('th', header)}</tr></thead>"
    table = f"{head}<tbody>{rows}</tbody>"
    return f"<table>{table}</table><p>{'<br>'.join(map(html.escape, section.notes))}</p>"


def coefficient_table(names: list, *columns: np.ndarray, statistic: str = "t") -> list[list[str]]:
    """From the estimates alone, or with their errors, test statistics and p-values."""
    header = ["", "Estimate", "Std. error", f"{statistic} value", f"Pr(>|{statistic}|)"][: 1 + len(columns)]
    table = [[*header, ""]]
    for name, *values in zip(names, *map(np.asarray, columns), strict=True):
        cells = [
            form(value)
            for form, value in zip(
                (format_number, format_number, _fixed, format_p_value), values, strict=False
            )
        ]
        stars = next((mark for level, mark in _STARS if len(values) == 4 and values[3] < level), "")
        table.append([str(name), *cells, stars])
    return table


def format_number(value: float) -> str:
    return "NaN" if math.isnan(value) else f"{value:#.5g}".rstrip(".")


def _fixed(value: float) -> str:
    return f"{value:.2f}" if abs(value) < 1e6 else format_number(value)


def format_p_value(value: float) -> str:
    return "NaN" if math.isnan(value) else "<2e-16" if value < 2e-16 else f"{value:#.3g}"
