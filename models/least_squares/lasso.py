"""`lasso`: the whole path of the elastic net, and its cross-validation, from one pass."""

from collections.abc import Sequence

import numpy as np

from chanford.accumulators.columns.fitted import FittedColumns
from chanford.accumulators.core.checks import check_intercept, targets_of
from chanford.accumulators.least_squares.design import summarise_design
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.accumulators.regression.lasso_path import (
    Alphas,
    ElasticNet,
    LassoPath,
    check_penalties,
    require_one_target,
)
from chanford.models.least_squares.folds import Folds, merged, squared_errors
from chanford.sources import REGRESSION, Data, Name, NanPolicy, Options, open_source
from chanford.sources.system.threads import map_in_order, thread_count


def lasso(
    X: Data,
    y: Data = None,
    alphas: Alphas = None,
    l1_ratio: float = 1.0,
    folds: Data = None,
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
) -> LassoPath:
    """For each alpha, minimise `mse / 2 + alpha * (l1_ratio * |coef|_1 + (1 - l1_ratio) * |coef|^2 / 2)`.

    That is scikit-learn's objective, and columns are not standardised. By default there are 100 alphas, from
    the least that leaves no coefficient down to a thousandth of it. `folds` and `seed` are as in
    `cross_validate`, and give the result its `mse` and `best`.

    >>> import chanford as cf
    >>> cf.lasso([0, 1, 2, 3], [1, 3, 5, 7], alphas=[1, 0.01], folds=[0, 1, 0, 1]).best
    0.01
    """
    intercept, (penalties, ratio) = check_intercept(intercept), check_penalties(alphas, l1_ratio)
    options = Options(nan_policy, threads, progress, columns, categorical)
    roles = {"y": y, "fweights": fweights, "aweights": aweights}
    tests, trainings = list[Triangle](), list[Triangle]()
    if folds is None:
        if seed:
            raise ValueError("seed= assigns the rows to folds, so it needs folds=")
        whole, source, encoding = summarise_design(open_source(X, options, REGRESSION, **roles), intercept)
        require_one_target(fitted := FittedColumns(source.schema, targets_of(source), encoding))
    else:
        _, tests, fitted = found = Folds.of(X, options, intercept, folds, seed, **roles)
        require_one_target(fitted)
        trainings = found.trainings()
        whole = merged(trainings[0], tests[0])
    problem, *others = problems = [ElasticNet.of(each, intercept, ratio) for each in (whole, *trainings)]
    falling = problem.default_alphas() if penalties is None else penalties
    coef, *paths = map_in_order(
        lambda each: each.path(falling), problems, thread_count(threads) if whole.width > 64 else 1
    )
    errors = [
        squared_errors(test, other.origin, path[:, None])[:, 0] / test.weight
        for test, other, path in zip(tests, others, paths, strict=True)
    ]
    return LassoPath(problem, falling, coef, fitted, nan_policy, np.array(errors) if errors else None)
