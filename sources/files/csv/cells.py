"""How numbers, truth values and missing values are spelled in a CSV file."""

import functools
import itertools
import re
from collections.abc import Iterable, Sequence

_NO_LABEL = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "#NA", "<NA>", "\\N"]
_NO_NUMBER = [*_NO_LABEL, "None", "n.a.", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN", "#N/A N/A", "."]
TRUTHS = {"true": True, "false": False}

_DIGITS = r"(?:\d+(?:{mark}\d*)?|{mark}\d+)(?:e[-+]?\d+)?|inf|infinity"
_GROUPED = r"[1-9]\d{{0,2}}(?:[{group} '\u2019\u00a0\u202f]\d{{3}})+(?:{mark}\d*)?"
_NUMBER = {
    mark: re.compile(
        rf"[-+\u2212]?(?:{_DIGITS}|({_GROUPED}))".format(mark=re.escape(mark), group=group),
        re.ASCII | re.IGNORECASE,
    )
    for mark, group in (".,", ",.")
}
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_EITHER = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: a little over one, or over a thousand?


@functools.lru_cache(maxsize=1 << 13)  # each cell of a sample is asked about several times
def decimal_marks(cell: str) -> str:
    """The decimal marks with which this is a number: none, one or both."""
    return ("." if _NUMBER["."].fullmatch(cell) else "") + ("," if _NUMBER[","].fullmatch(cell) else "")


def words_among(cells: Iterable[str]) -> list[str]:
    """The cells that are not numbers with either decimal mark."""
    return list(itertools.filterfalse(decimal_marks, cells))


def could_be_either(cell: str) -> bool:
    return bool(_EITHER.fullmatch(cell))


class Spelling:
    def __init__(
        self, na_values: Sequence[str | float] | None, decimal: str | None = ".", stated: bool = False
    ) -> None:
        """A `decimal` of None allows either mark, in numbers that leave no doubt about it."""
        self.decimal, self._stated = decimal, stated
        words = [mark.strip() for mark in na_values or () if isinstance(mark, str)]
        marks = [
            mark for mark in na_values or () if not isinstance(mark, str) or _PLAIN.fullmatch(mark.strip())
        ]
        self.missing_values = list(map(float, marks))
        self.missing_numbers = frozenset([*_NO_NUMBER, *words])
        self._lowered = frozenset(word.lower() for word in self.missing_numbers)
        self._own_marks = {"", *words, *(f"{value:.17g}" for value in self.missing_values)}
        self._has_defaults = na_values is None or bool(na_values)

    def missing_labels(self, among_numbers: bool) -> tuple[set[str], set[str]]:
        """The marks for a missing label: those that always are, and those that are unless they are quoted."""
        defaults = (_NO_NUMBER if among_numbers else _NO_LABEL) if self._has_defaults else ()
        return self._own_marks, set(defaults) - self._own_marks

    def is_missing(self, cell: str) -> bool:
        return cell.lower() in self._lowered

    def present(self, cells: Iterable[str]) -> list[str]:
        return [cell for cell in cells if cell.lower() not in self._lowered]

    def plain(self, cell: str) -> str | None:
        """A number as Python spells it, or None if this is not surely one."""
        mark = self.decimal or decimal_marks(cell)[:1] or "."
        if not (match := _NUMBER[mark].fullmatch(cell)):
            return None
        if (not self.decimal or (match[1] and not self._stated)) and could_be_either(cell):
            return None
        if match[1]:
            cell = re.sub(rf"[^-+\u22120-9{mark}]", "", cell)
        return cell.replace(",", ".").replace("\u2212", "-")
