"""Fits side by side, for a paper."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from chanford.accumulators.results.estimates import Estimates
from chanford.sources import Name
from chanford.sources.system.optional import require


def table(fits: Sequence[Estimates] | Mapping[str, Estimates], digits: int = 3) -> Any:
    """A pandas frame of text with a column for each fit: estimates above their standard errors.

    Stars mark p-values under 0.05, 0.01 and 0.001. A mapping names the columns. For LaTeX, call
    `to_latex(escape=True)` on the result.

    >>> import chanford as cf
    >>> cf.table([cf.ols([0, 1, 2, 3], [1, 3, 2, 5])]).loc["x0"].item()
    '1.100'
    """
    pandas = require("pandas", "frames")
    named = dict(fits) if isinstance(fits, Mapping) else {f"({k})": fit for k, fit in enumerate(fits, 1)}
    if not named or not all(isinstance(fit, Estimates) and len(fit._params) == 1 for fit in named.values()):
        raise TypeError(
            "table takes a list of fits to one target each. For several targets, use fit.target(name)"
        )
    columns = [_cells(fit, operator.index(digits)) for fit in named.values()]
    rows = sorted(dict.fromkeys(row for column in columns for row in column), key=lambda row: row[0])
    cells = [[column.get(row, "") for column in columns] for row in rows]
    return pandas.DataFrame(cells, ["" if is_error else str(name) for _, name, is_error in rows], list(named))


def _cells(fit: Estimates, digits: int) -> dict[tuple[int, Name, bool], str]:
    """By section, name and whether it is a standard error."""
    cells = {}
    for name, (estimate, error, _, p, *_) in zip(fit.names, fit.to_frame().to_numpy(), strict=True):
        cells[0, name, False] = f"{estimate:.{digits}f}" + "*" * int(
            sum(p < level for level in (0.05, 0.01, 0.001))
        )
        cells[0, name, True] = f"({error:.{digits}f})"
    cells |= {(1, f"{name} effects", False): "yes" for name in fit._effect_names()}
    cells[2, "Rows", False] = f"{np.ravel(getattr(fit, 'nobs', np.nan))[0]:,}"
    for label, field in (
        ("R-squared", "rsquared"),
        ("Within R-squared", "rsquared_within"),
        ("Deviance", "deviance"),
    ):
        if hasattr(fit, field):
            cells[2, label, False] = f"{np.ravel(getattr(fit, field))[0]:.{digits}f}"
    return cells
