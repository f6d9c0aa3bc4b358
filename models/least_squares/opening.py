"""From the arguments of a regression to its source, whether they are columns or a formula."""

from typing import Any, NamedTuple

from chanford.accumulators.columns.formula_text import Parsed, is_formula
from chanford.accumulators.columns.formulas import Formula
from chanford.accumulators.panels.coding import effect_roles
from chanford.sources import REGRESSION, Data, Options, Source, open_source


class Opened(NamedTuple):
    source: Source
    intercept: bool
    formula: Formula | None
    effects: list[tuple[str, ...]]  # the roles that make up each


def open_regression(
    X: Data, y: Data, intercept: bool, options: Options, passes: int, absorb: Any = None, **roles: Data
) -> Opened:
    parsed = Parsed.of(y) if is_formula(X, y) else None
    if parsed:
        given = {
            "columns": options.columns,
            "categorical": options.categorical,
            "absorb": absorb if parsed.effects else None,
        }
        if clashes := [
            name
            for name, value in (given | {k: roles.get(k) for k in ("endog", "instruments")}).items()
            if value is not None
        ]:
            raise ValueError(f"the formula says what {clashes[0]}= would: leave that out")
        if (len(parsed.parts) > 1) != ("endog" in roles):
            raise ValueError('a formula that ends in "| endog ~ instruments" is for cf.iv, which needs one')
        intercept, absorb = intercept and parsed.intercept, parsed.effects or absorb
        if not intercept and parsed.intercept:
            raise ValueError('with a formula, leave the intercept out by "0 +", as in "y ~ 0 + x"')
    groups, effects = ([], {}) if absorb is None else effect_roles(absorb)
    if groups and not intercept:
        raise ValueError("fixed effects include the intercept, so it cannot be left out")
    expected = REGRESSION._replace(passes=2) if passes > 1 or groups or parsed else REGRESSION
    if not parsed:
        return Opened(open_source(X, options, expected, y=y, **roles, **effects), intercept, None, groups)
    formula = Formula.of(parsed, X, options, **roles, **effects)
    return Opened(formula.open(X, options, expected, **roles, **effects), intercept, formula, groups)
