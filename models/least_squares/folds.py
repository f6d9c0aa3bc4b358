"""A triangle for each fold, in one pass, and for all the others by merges."""

import functools
import itertools
import numbers
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.arithmetic.projection import has_many_targets
from chanford.accumulators.columns.encoding import encode
from chanford.accumulators.columns.fitted import FittedColumns
from chanford.accumulators.core.checks import targets_of
from chanford.accumulators.core.omissions import Omissions
from chanford.accumulators.core.summary import NO_ROWS
from chanford.accumulators.grouped.trapezoids import TrapezoidGroups
from chanford.accumulators.grouped.triangles import TriangleGroups
from chanford.accumulators.least_squares.passes import worth_cholesky
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.kernels.grouped.folds import add_to_folds, assign_folds
from chanford.kernels.jit import Integers, Matrix
from chanford.kernels.least_squares.cholesky import factors_of
from chanford.kernels.states.scatter import new_stack
from chanford.kernels.states.triangle import new_triangles
from chanford.sources import REGRESSION, Chunk, Data, Options, open_source, require_memory
from chanford.sources.chunks.long_numbers import has_long_numbers, resolution_of
from chanford.sources.chunks.selection import pieces
from chanford.sources.columns.labels import number_keys

_FEW_FOLDS = 32  # beyond this, sorting rows is cheaper than holding a block for each fold


class Folds(NamedTuple):
    labels: NDArray[Any]  # sorted, of those that hold rows
    tests: list[Triangle]
    columns: FittedColumns

    @classmethod
    def of(cls, X: Data, options: Options, intercept: bool, folds: Data, seed: int, **roles: Data) -> "Folds":
        by_number = isinstance(folds, numbers.Number)
        if folds is None or (by_number and not isinstance(folds, numbers.Integral)):
            raise TypeError(
                f"folds must be an integer, a label for each row or a column's name; got {folds!r}"
            )
        if operator.index(seed) < 0:
            raise ValueError(f"seed cannot be negative; got {seed}")
        if seed and not by_number:
            raise ValueError(
                "seed= assigns the rows to a number of folds, so it cannot go with labels for them"
            )
        count, state = int(folds) if by_number else 0, np.random.SeedSequence(seed).generate_state(1)
        source = open_source(X, options, REGRESSION, folds=None if by_number else folds, **roles)
        targets = targets_of(source)
        if by_number:
            _check_count(count, source.rows)
        source, encoding = encode((omissions := Omissions(source)).source, intercept)
        p, width = source.schema.width, source.schema.width + targets.width
        is_many = has_many_targets(p, targets.width)
        require_memory(
            32 * max(count, 2) * width * (p + 1 if is_many else width),
            f"{count or 'each of the'} folds of {width:,} columns",
            "Use fewer.",
        )
        summarise = functools.partial(_folds_of_many if is_many else _summarise_folds, count, int(state[0]))
        merge: Any = TrapezoidGroups.absorb if is_many else TriangleGroups.absorb
        groups: Any = source.reduce(
            summarise, merge, max(1 << 17, 256 * width), "columns" if is_many else "rows", by_number
        )
        if by_number:
            _check_count(count, source.rows)
        omissions.warn_if_most(groups)
        filled = np.flatnonzero(groups.counts)
        if len(filled) < 2:
            raise ValueError(
                "cross-validation needs at least two folds, but all rows are in one"
                if len(filled)
                else NO_ROWS
            )
        tests = [groups.group(k) for k in filled.tolist()]
        return cls(groups.keys[filled], tests, FittedColumns(source.schema, targets, encoding))

    def trainings(self) -> list[Triangle]:
        """For each fold, the merge of those before it with those after. Nothing is subtracted."""
        before = list(itertools.accumulate(self.tests[:-1], merged))
        after = list(itertools.accumulate(self.tests[:0:-1], merged))[::-1]
        return [after[0], *map(merged, before[:-1], after[1:]), before[-1]]


def merged(a: Triangle, b: Triangle) -> Triangle:
    return a.copy().absorb(b)


def squared_errors(test: Triangle, origin: Matrix, coef: NDArray[np.float64]) -> Matrix:
    """On a fold, for fits through `origin` with coefficients of shape (fits, targets, p): (fits, targets).

    With v = [-coef, 1], the residuals have the scatter |R v|^2, about the mean (mean - origin) . v.
    """
    p, bias = coef.shape[2], (test.mean_pair() - origin).sum(axis=0) * test.weight**0.5
    rows = np.vstack([test.factor(), bias])
    return ((rows[:, p:].T - np.tensordot(coef, rows[:, :p], (2, 1))) ** 2).sum(axis=2)


def _check_count(folds: int, rows: int | None) -> None:
    if folds < 2:
        raise ValueError(f"folds must be at least 2; got {folds}")
    if rows is not None and folds > rows:
        raise ValueError(f"there are more folds than rows: {folds:,} for {rows:,}")


def _summarise_folds(count: int, seed: int, chunk: Chunk) -> TriangleGroups:
    if count:
        assign_folds(chunk.offset, count, seed, slots := np.empty(chunk.rows, np.int64))
        keys, labels = np.arange(min(count, _FEW_FOLDS + 1)), slots
    else:
        keys, slots = number_keys(labels := chunk.roles["folds"])
    folds = _by_scatters(chunk, keys, slots) or TriangleGroups.of_chunk(
        chunk.with_roles(by=labels, folds=None)
    )
    # If all rows were omitted there are no folds, since rows that lack a label were given one of any type.
    return folds.emptied() if folds.is_empty() else folds


def _folds_of_many(count: int, seed: int, chunk: Chunk) -> TrapezoidGroups:
    labels = np.empty(chunk.rows, np.int64) if count else chunk.roles["folds"]
    if count:
        assign_folds(chunk.offset, count, seed, labels)
    keyed = pieces(chunk.with_roles(by=labels, folds=None), max((1 << 23) // chunk.width, 64))
    folds = functools.reduce(TrapezoidGroups.absorb, (TrapezoidGroups.of_chunk(piece) for _, piece in keyed))
    return folds.emptied() if folds.is_empty() else folds


def _by_scatters(chunk: Chunk, keys: NDArray[Any], slots: Integers) -> TriangleGroups | None:
    """A few folds without sorting the rows, if Cholesky's factors of their scatters are accurate."""
    count, width = len(keys), chunk.width
    if not (0 < count <= _FEW_FOLDS and worth_cholesky(chunk.rows // count, width)) or has_long_numbers(
        chunk
    ):
        return None
    if not add_to_folds(moments := new_stack(count, width), chunk.layout(), slots):
        chunk.refuse()
    states, blank = factors_of(moments), Triangle(new_triangles(1, width), resolution_of(chunk))
    return None if states is None else TriangleGroups(keys, states, blank)
