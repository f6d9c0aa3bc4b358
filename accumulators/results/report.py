"""`Fit.summary()`: a fit as text, and as HTML for notebooks."""

import html
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from chanford.accumulators.results.estimates import Estimates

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


def _as_text(section: Section) -> str:
    widths = [max(map(len, column)) for column in zip(*section.table, strict=True)]
    sides = [str.ljust, *[str.rjust] * (len(widths) - 2), str.ljust]
    lines = [
        "  ".join(map(lambda side, *cell: side(*cell), sides, row, widths)).rstrip() for row in section.table
    ]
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
            form(value) for form, value in zip((_number, _number, _fixed, _p_value), values, strict=False)
        ]
        stars = next((mark for level, mark in _STARS if len(values) == 4 and values[3] < level), "")
        table.append([str(name), *cells, stars])
    return table


def report_on(fits: "Sequence[Estimates]") -> Report:
    return Report.of([_describe(fit, k if len(fits) > 1 else None) for k, fit in enumerate(fits)])


def _describe(fit: "Estimates", position: int | None) -> Section:
    solution, names = fit._solution, fit._targets.names
    target = names[0] if names else "y" if position is None else f"y{position}"
    omitted = f" ({fit.n_omitted:,} more omitted for missing values)" if fit.n_omitted else ""
    kind = "Weighted least squares" if solution.triangle.weighted_by else "Least squares"
    kind = f"Ridge regression (penalty {solution.ridge:g})" if solution.ridge else kind
    title = f"{kind} fit of {target} to {fit.nobs:,} rows{omitted}"
    uncentred = "" if solution.intercept else " (uncentred, as there is no intercept)"
    if solution.ridge or solution.forgets:
        notes = [
            f"R-squared{uncentred}: {fit.rsquared:.4f}",
            f"Standard errors do not apply under a {'penalty' if solution.ridge else 'halflife'}.",
        ]
        if solution.ridge:
            notes.insert(1, f"Effective degrees of freedom: {fit.df_model:.4g} of {solution.predictors}")
        return Section(title, coefficient_table(fit.names, fit.params), notes)
    notes = [
        "Significance: *** 0.001, ** 0.01, * 0.05, . 0.1",
        f"Residual standard error: {fit.rmse:.4g} on {fit.df_resid:,} degrees of freedom",
        f"R-squared{uncentred}: {fit.rsquared:.4f}, adjusted: {fit.rsquared_adj:.4f}",
        f"F statistic: {_number(fit.fvalue)} on {fit.df_model} and {fit._df_tests:,} degrees of freedom, "
        f"p-value: {_p_value(fit.f_pvalue)}",
    ]
    if fit._sandwich:
        notes.insert(1, f"Standard errors and tests are {fit._sandwich.description}.")
    if fit.rank < len(fit.names):
        notes.append(
            f"The rank is {fit.rank} of {len(fit.names)}: estimates without errors are not identified."
        )
    return Section(title, coefficient_table(fit.names, fit.params, fit.bse, fit.tvalues, fit.pvalues), notes)


def _number(value: float) -> str:
    return "NaN" if math.isnan(value) else f"{value:#.5g}".rstrip(".")


def _fixed(value: float) -> str:
    return f"{value:.2f}" if abs(value) < 1e6 else _number(value)


def _p_value(value: float) -> str:
    return "NaN" if math.isnan(value) else "<2e-16" if value < 2e-16 else f"{value:#.3g}"
