"""Recognising a formula, and taking it apart."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from chanford.sources import Data
from chanford.sources.arguments.inputs import is_dask, is_file_name, open_input
from chanford.sources.chunks.roles import DATA
from chanford.sources.system.optional import require


def is_formula(X: Data, y: Any) -> bool:
    """Whether y holds a ~, and names no column."""
    if not (isinstance(y, str) and "~" in y) or is_file_name(y) or isinstance(X, Iterator):
        return False
    table: Any = None if is_dask(X) else open_input(X, DATA)
    return y not in (
        getattr(table, "sample", table).schema.names or () if table else getattr(X, "columns", ())
    )


class Parsed(NamedTuple):
    """`y ~ exog | effects | endog ~ instruments`, of which the last two parts may be missing."""

    target: Any
    parts: list[Any]  # the exogenous terms, and then any endogenous ones and instruments
    effects: list[Any]

    @classmethod
    def of(cls, text: str) -> "Parsed":
        formulaic = require("formulaic", "formulas")
        outer = re.sub(r"`[^`]*`", lambda quoted: " " * len(quoted[0]), text)
        while brackets := re.search(r"[({][^(){}]*[)}]", outer):
            outer = outer[: brackets.start()] + " " * len(brackets[0]) + outer[brackets.end() :]
        bar = outer.rfind("|") if outer.count("~") == 2 and "|" in outer else len(text)
        main, last = text[:bar], text[bar + 1 :]
        try:
            first, second = formulaic.Formula(main), formulaic.Formula(last) if last else None
            exog, *others = first.rhs if isinstance(first.rhs, tuple) else [first.rhs]
        except (formulaic.errors.FormulaicError, AttributeError, SyntaxError) as error:
            cause = str(error).partition("\n")[0]
            raise ValueError(
                f'cannot read the formula {text!r}: {cause} Write it as in "y ~ x + a:b | firm + region:year"'
            ) from None
        terms = [term.factors for part in others for term in part if str(term) != "1"]
        if len(others) > 1 or any(
            each.eval_method.value != "lookup" for factors in terms for each in factors
        ):
            raise ValueError(f'after the | of {text!r}, list only columns, as in "| firm + region:year"')
        effects = [
            tuple(each.expr for each in factors) if len(factors) > 1 else factors[0].expr for factors in terms
        ]
        return cls(first.lhs, [exog, *([second.lhs, second.rhs] if second else [])], effects)

    @property
    def intercept(self) -> bool:
        return any(str(term) == "1" for term in self.parts[0])
