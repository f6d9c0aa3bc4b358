"""`cross_validate`: one pass builds a triangle for each fold, and the rest is merges."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.core.checks import check_intercept, check_ridge
from chanford.accumulators.least_squares.solution import Solution
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.least_squares.statistics import r_squared
from chanford.models.least_squares.folds import Folds, squared_errors
from chanford.sources import Data, Name, NanPolicy, Options
from chanford.sources.system.threads import map_in_order, thread_count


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
    intercept = check_intercept(intercept)
    penalties = np.array([check_ridge(each) for each in (ridge if np.iterable(ridge) else [ridge])])
    if not len(penalties):
        raise ValueError("ridge must hold at least one penalty")
    options = Options(nan_policy, threads, progress, columns, categorical)
    found = Folds.of(X, options, intercept, folds, seed, y=y, fweights=fweights, aweights=aweights)
    tests, p, targets = found.tests, found.columns.schema.width, found.columns.targets
    assert targets is not None
    score = functools.partial(_score, p, intercept, penalties)
    pairs = zip(found.trainings(), tests, strict=True)
    scores = list(map_in_order(score, pairs, thread_count(threads) if tests[0].width > 64 else 1))
    mse, rsquared = np.stack(scores, axis=1).reshape(2, len(tests), len(penalties), *targets.shape)
    best = penalties[mse.reshape(len(tests), len(penalties), -1).mean(axis=(0, 2)).argmin()]
    return CrossValidation(rsquared, mse, float(best), penalties, found.labels)


@np.errstate(all="ignore")
def _score(p: int, intercept: bool, penalties: Floats, pair: tuple[Triangle, Triangle]) -> Matrix:
    """The mean squared error above R^2, shape (2, penalties, targets), of one triangle's fit on another."""
    train, test = pair
    solutions = [Solution.of(train, p, intercept, penalty) for penalty in penalties.tolist()]
    coef = np.array([solution.params[:, 1:] for solution in solutions])
    squares = squared_errors(test, solutions[0].origin, coef)
    totals = (test.factor()[:, p:] ** 2).sum(axis=0)
    return np.array([squares / test.weight, r_squared(squares, totals)])
