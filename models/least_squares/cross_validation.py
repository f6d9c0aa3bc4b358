"""`cross_validate`: one pass builds a triangle for each fold, and the rest is merges."""

import functools
import itertools
import numbers
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.arithmetic.projection import has_many_targets
from chanford.accumulators.columns.encoding import encode
from chanford.accumulators.core.checks import check_intercept, check_ridge, targets_of
from chanford.accumulators.core.omissions import Omissions
from chanford.accumulators.core.summary import NO_ROWS
from chanford.accumulators.grouped.summaries import TriangleGroups
from chanford.accumulators.grouped.trapezoids import TrapezoidGroups
from chanford.accumulators.least_squares.passes import worth_cholesky
from chanford.accumulators.least_squares.solution import Solution
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.kernels.grouped.folds import add_to_folds, assign_folds
from chanford.kernels.jit import Floats, Integers, Matrix
from chanford.kernels.least_squares.cholesky import factors_of
from chanford.kernels.least_squares.statistics import r_squared
from chanford.kernels.states.scatter import new_stack
from chanford.kernels.states.triangle import new_triangles
from chanford.sources import REGRESSION, Chunk, Data, Name, NanPolicy, Options, open_source, require_memory
from chanford.sources.chunks.long_numbers import has_long_numbers, resolution_of
from chanford.sources.chunks.selection import pieces
from chanford.sources.columns.labels import number_keys
from chanford.sources.system.threads import map_in_order, thread_count

_FEW_FOLDS = 32  # beyond this, sorting rows is cheaper than holding a block for each fold


class CrossValidation(NamedTuple):
    """The result of `cf.cross_validate`. With several targets, the scores have one more axis, the last.

    >>> import chanford as cf
    >>> result = cf.cross_validate([0, 1, 2, 3], [1, 3, 5, 7], folds=[0, 1, 0, 1], ridge=[0, 10])
    >>> result.mse.shape, result.best
    ((2, 2), 0.0)
    """

    rsquared: NDArray[np.float64]
    """R^2 on each fold's rows, about their own mean: shape (folds, penalties)."""
    mse: NDArray[np.float64]
    """Their weighted mean squared error: shape (folds, penalties)."""
    best: float
    """The penalty whose `mse` has the least mean."""
    ridge: Floats
    """The penalties."""
    folds: NDArray[Any]
    """The sorted labels of the folds that hold rows."""


def cross_validate(
    X: Data,
    y: Data = None,
    folds: Data = 5,
    ridge: float | Sequence[float] = (0.0,),
    seed: int = 0,
    *,
    intercept: bool = True,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    categorical: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    threads: int | None = None,
    progress: bool | None = None,
) -> CrossValidation:
    """Score each penalty on each fold, by the fit to all other folds. X is (n, d) or (n,).

    `folds` is a label for each row, a column's name, or a number: rows are then spread evenly over that many
    folds, pseudo-randomly by row number and `seed`. All copies of a row with `fweights` share its fold.

    >>> import chanford as cf
    >>> scores = cf.cross_validate([0, 1, 2, 3], [1, 3, 2, 5], folds=[0, 1, 0, 1], ridge=[0, 2])
    >>> scores.mse.round(3), scores.best
    (array([[2.5  , 4.   ],
           [4.25 , 5.625]]), 0.0)
    """
    intercept, by_number = check_intercept(intercept), isinstance(folds, numbers.Number)
    penalties = np.array([check_ridge(each) for each in (ridge if np.iterable(ridge) else [ridge])])
    if not len(penalties):
        raise ValueError("ridge must hold at least one penalty")
    if folds is None or (by_number and not isinstance(folds, numbers.Integral)):
        raise TypeError(f"folds must be an integer, a label for each row or a column's name; got {folds!r}")
    if operator.index(seed) < 0:
        raise ValueError(f"seed cannot be negative; got {seed}")
    if seed and not by_number:
        raise ValueError("seed= assigns the rows to a number of folds, so it cannot go with labels for them")
    count, state = int(folds) if by_number else 0, np.random.SeedSequence(seed).generate_state(1)
    options = Options(nan_policy, threads, progress, columns, categorical)
    labels = None if by_number else folds
    source = open_source(X, options, REGRESSION, y=y, fweights=fweights, aweights=aweights, folds=labels)
    targets = targets_of(source)
    if by_number:
        _check_count(count, source.rows)
    source, _ = encode((omissions := Omissions(source)).source, intercept)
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
            "cross-validation needs at least two folds, but all rows are in one" if len(filled) else NO_ROWS
        )

    tests = [groups.group(k) for k in filled.tolist()]
    score = functools.partial(_score, p, intercept, penalties)
    pairs = zip(_all_but_one(tests), tests, strict=True)
    scores = list(map_in_order(score, pairs, thread_count(threads) if width > 64 else 1))
    mse, rsquared = np.stack(scores, axis=1).reshape(2, len(tests), len(penalties), *targets.shape)
    best = penalties[mse.reshape(len(tests), len(penalties), -1).mean(axis=(0, 2)).argmin()]
    return CrossValidation(rsquared, mse, float(best), penalties, groups.keys[filled])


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


def _all_but_one(parts: list[Triangle]) -> list[Triangle]:
    """For each part, the merge of all the others: those before it with those after. Nothing is subtracted."""

    def merged(a: Triangle, b: Triangle) -> Triangle:
        return a.copy().absorb(b)

    before = list(itertools.accumulate(parts[:-1], merged))
    after = list(itertools.accumulate(parts[:0:-1], merged))[::-1]
    return [after[0], *map(merged, before[:-1], after[1:]), before[-1]]


@np.errstate(all="ignore")
def _score(p: int, intercept: bool, penalties: Floats, pair: tuple[Triangle, Triangle]) -> Matrix:
    """The mean squared error above R^2, shape (2, penalties, targets), of the fit to one triangle on another.

    With v = [-coef, 1], the residuals have the scatter |R v|^2, about the mean (mean - origin) . v.
    """
    train, test = pair
    solutions = [Solution.of(train, p, intercept, penalty) for penalty in penalties.tolist()]
    coef = np.array([solution.params[:, 1:] for solution in solutions])
    bias = (test.mean_pair() - solutions[0].origin).sum(axis=0) * test.weight**0.5
    rows = np.vstack([test.factor(), bias])
    squares = ((rows[:, p:].T - np.einsum("ktp,ip->kti", coef, rows[:, :p])) ** 2).sum(axis=2)
    totals = (test.factor()[:, p:] ** 2).sum(axis=0)
    return np.array([squares / test.weight, r_squared(squares, totals)])
