"""Linear hypotheses about a fit's parameters, in the whitened coordinates of `Solution.root`."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from chanford.accumulators.least_squares.solution import Solution
from chanford.kernels.jit import Floats, Matrix
from chanford.sources import Name
from chanford.sources.columns.schema import as_name, listing
from chanford.sources.system.optional import require


class FTest(NamedTuple):
    """The result of `Fit.f_test`. With several targets, `fvalue` and `pvalue` have shape (targets,).

    >>> import chanford as cf
    >>> test = cf.ols([0, 1, 2, 3], [1, 3, 2, 5]).f_test("x0")
    >>> round(test.fvalue, 3), test.df_num
    (4.481, 1)
    """

    fvalue: Any
    """The F statistic."""
    pvalue: Any
    """Its p-value."""
    df_num: int
    """The number of restrictions."""
    df_denom: float
    """`df_resid`, or G - 1 with G clusters."""


def restriction_matrix(given: Any, names: list[Name], dummies: Mapping[Name, Sequence[Name]]) -> Matrix:
    """C, with a column for each parameter, from a matrix or from names. A column stands for its `dummies`."""
    given = [given] if isinstance(given, str) or _is_labelled(given) else given
    if hasattr(given, "columns") and not _is_numbered(given.columns, names):
        given = [row for _, row in given.iterrows()]
    if not hasattr(given, "__len__"):
        raise TypeError(f"f_test takes names of parameters, or a matrix; got {given!r:.60}")
    if any(isinstance(each, str) for each in given) and not hasattr(given, "columns"):
        given = [
            {name: 1} for name in dict.fromkeys(name for each in given for name in dummies.get(each, [each]))
        ]
    if isinstance(given, (list, tuple)):
        given = [_in_order(row, names) if _is_labelled(row) else row for row in given]
    matrix = np.array(given, float, ndmin=2)
    if matrix.ndim > 2 or matrix.shape[1] != len(names) or not matrix.size or not np.isfinite(matrix).all():
        raise ValueError(
            f"f_test needs at least one restriction, each a finite number for every one of {listing(names)}; "
            f"got shape {matrix.shape}"
        )
    if np.linalg.matrix_rank(_unit_rows(_unit_rows(matrix.T).T)) < len(matrix):
        raise ValueError("the restrictions depend on each other: leave out those that the others imply")
    return matrix


def restriction_values(values: Any, given: Any, matrix: Matrix, names: list[Name]) -> Floats:
    """What each row of C should equal. Labels are those of the rows, or of the parameters that they pick."""
    if _is_labelled(values) and not (
        hasattr(values, "iloc") and list(values.index) == list(range(len(matrix)))
    ):
        picks_one = (((matrix != 0).sum(axis=1) == 1) & (matrix.sum(axis=1) == 1)).all()
        labels = (
            list(given.index)
            if hasattr(given, "columns")
            else [names[j] for j in matrix.argmax(axis=1)] * picks_one.item()
        )
        if not labels or set(labels) != set(values.keys()):
            raise ValueError(
                f"values has the labels {listing(list(values.keys()))}, which the restrictions do not"
            )
        values = [values[label] for label in labels]
    elif isinstance(given, (set, frozenset)) and np.ndim(values):
        raise TypeError(
            "a set of names has no order for the values to follow: pass a list, or values as a dict"
        )
    values = np.asarray(values, float)
    if values.shape not in ((), (len(matrix),)) or not np.isfinite(values).all():
        raise ValueError(f"values must be a finite number, or one for each of {len(matrix)} restrictions")
    return values


def _is_labelled(row: Any) -> bool:
    """Whether this is one restriction, as a mapping or a Series from names to their multipliers."""
    return hasattr(row, "keys") and not hasattr(row, "columns")


def _is_numbered(labels: Any, names: list[Name]) -> bool:
    """Whether pandas' labels are only the 0, 1, 2 that it gives by default."""
    return list(labels) == list(range(len(names))) and not set(labels) <= set(names)


def _in_order(row: Any, names: list[Name]) -> list[Any]:
    if hasattr(row, "iloc") and _is_numbered(row.index, names):
        return list(row)
    multipliers = {as_name(name): multiplier for name, multiplier in row.items()}
    if unknown := [name for name in multipliers if name not in names]:
        raise ValueError(f"no parameter {unknown[0]!r}: the parameters are {listing(names)}")
    return [multipliers.get(name, 0) for name in names]


def whiten_restrictions(solution: Solution, matrix: Matrix, values: Floats) -> tuple[Matrix, Matrix]:
    """Orthonormal rows that span C L, and for each target the gaps C b - values along them.

    The gaps are NaN if the data does not identify C b, which is when C leaves the row space of X.
    """
    matrix = matrix if solution.intercept else np.column_stack([np.zeros(len(matrix)), matrix])
    directions, gaps = matrix @ solution.root(), solution.params @ matrix.T - values
    if solution.rank < solution.predictors + solution.intercept:
        columns = solution.whiten(np.eye(matrix.shape[1]))  # C L L' X'WX is C within the row space
        slack = 1e-7 * np.outer(np.linalg.norm(directions, axis=1), np.linalg.norm(columns, axis=1))
        if (np.abs(directions @ columns.T - matrix) > slack).any():
            return directions, gaps * np.nan
    basis, triangle = np.linalg.qr(directions.T)
    return basis.T, np.linalg.solve(triangle.T, gaps.T).T


def _unit_rows(matrix: Matrix) -> Matrix:
    sizes = np.abs(matrix).max(axis=1, keepdims=True)
    return matrix / np.where(sizes > 0, sizes, 1)


def parse_restrictions(text: str, names: list[Name]) -> tuple[Matrix, Floats]:
    """C and its values, from equations such as "a = b = 0, 2 * c = -1"."""
    constraints, errors = (
        require(f"formulaic.{module}", "formulas") for module in ("utils.constraints", "errors")
    )
    aliases = {str(name): f"_{k}" for k, name in enumerate(names)}  # a name may hold any sign
    known = "|".join(map(re.escape, sorted(aliases, key=len, reverse=True)))
    plain = re.sub(rf"`?(?<![\w.])({known})(?![\w.])`?", lambda name: aliases[name[1]], text)
    sides = (part.split("=") if "=" in part else [part, "0"] for part in plain.split(","))
    equations = [f"({left}) = ({right})" for chain in sides for left, right in itertools.pairwise(chain)]
    try:
        found = constraints.LinearConstraints.from_spec(equations, list(aliases.values()))
    except (errors.FormulaicError, KeyError, RuntimeError):
        raise ValueError(f"cannot read {text!r} as linear equations in {listing(names)}") from None
    return found.constraint_matrix, found.constraint_values
