"""`glm`: logistic and Poisson regression in one call."""

import operator
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from chanford.accumulators.columns.encoding import encode
from chanford.accumulators.columns.fitted import FittedColumns
from chanford.accumulators.core.checks import check_intercept, check_ridge, targets_of
from chanford.accumulators.core.omissions import Omissions
from chanford.accumulators.inference.scores import check_cov_type, cluster_roles, estimate_sandwich
from chanford.accumulators.least_squares.passes import weights_of
from chanford.accumulators.panels.coding import Coding
from chanford.accumulators.panels.fit import Absorbed
from chanford.kernels.models.links import COUNT
from chanford.models.glm.fit import GLMFit, Outcome, WorkingFit, WorkingPanelFit
from chanford.models.glm.levels import informative_levels, only_levels
from chanford.models.glm.newton import Problem
from chanford.models.glm.working import FAMILIES, Point, Working
from chanford.models.least_squares.opening import open_regression
from chanford.sources import Data, Name, NanPolicy, Options


def glm(
    X: Data,
    y: Data,
    family: Literal["binomial", "poisson"],
    offset: Data = None,
    *,
    intercept: bool = True,
    ridge: float = 0.0,
    cov_type: str = "nonrobust",
    maxlags: int | None = None,
    cluster: Data = None,
    absorb: Any = None,
    max_iter: int = 100,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    categorical: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    threads: int | None = None,
    progress: bool | None = None,
) -> GLMFit:
    """Logistic ("binomial") or Poisson regression of y, shape (n,), by maximum likelihood.

    A binomial y is 0 or 1, or a proportion of `aweights` trials. `offset` is added to the linear predictor,
    such as the log of an exposure. `ridge` adds `ridge * |coef|^2` to the deviance. The other arguments, and
    formulas, are those of `ols`. Columns that predict some outcomes perfectly raise `SeparationError`.

    >>> import chanford as cf
    >>> cf.glm([0, 0, 1, 1, 1, 1], [0, 1, 0, 1, 1, 1], "binomial").predict([0, 1]).round(6)
    array([0.5 , 0.75])
    """
    if not (isinstance(family, str) and family in FAMILIES):
        raise ValueError(f'family must be "binomial" or "poisson"; got {family!r:.60}')
    if operator.index(max_iter) < 1:
        raise ValueError(f"max_iter must be at least 1; got {max_iter}")
    intercept, ridge, code = check_intercept(intercept), check_ridge(ridge), FAMILIES[family]
    cov_type = check_cov_type(cov_type, maxlags, cluster is not None, ridge)
    options = Options(nan_policy, threads, progress, columns, categorical)
    roles = {"fweights": fweights, "aweights": aweights, "cluster": cluster, "offset": offset}
    source, intercept, formula, groups = open_regression(X, y, intercept, options, 2, absorb, **roles)
    if (targets := targets_of(source)).width != 1 or (
        offset is not None and source.schema_of("offset").width != 1
    ):
        raise ValueError("glm takes one column as y, and one as offset. If y is text, code it as 0 and 1.")
    if groups and ridge:
        raise ValueError("ridge= does not go with fixed effects")
    source, encoding = encode(source, intercept)
    if not (intercept or source.schema.width):
        raise ValueError("there is nothing to fit, with no columns and no intercept")

    rows, coding, kept, dropped = source, None, None, 0.0
    if groups:
        rows = source.transformed((coding := Coding.of(source, groups, cluster_roles(source))).coded)
        if cov_type in ("HC2", "HC3"):
            coding.require_leverage()
        kept, dropped = informative_levels(rows, coding, code)
        rows = only_levels(rows, coding, kept)
    point, solution, effects, totals, n_iter = Problem(rows, code, intercept, ridge, coding).solve(max_iter)
    solution.triangle.counts[:], solution.triangle.weighted_by = totals[COUNT], weights_of(source)
    Omissions(source).warn_if_most(solution.triangle)

    final, rows, nested = Point.of(solution, effects, point), Working(code, point).apply(rows), 0
    if effects and kept is not None:
        levels, nested = effects.counted(kept)
        solution = solution._replace(absorbed=1 + sum(levels) - len(levels))
        rows = effects.absorbed(
            rows, leverages=effects.leverages(threads) if cov_type in ("HC2", "HC3") else None
        )
    sandwich, gaps = None, list[bool]()
    if cov_type != "nonrobust":
        rows = rows.observed(operator.attrgetter("has_gaps_in_roles"), operator.or_, gaps.append)
        counted = solution._replace(absorbed=solution.absorbed - nested)
        sandwich = estimate_sandwich(counted, solution.residuals(), rows, cov_type, maxlags)
    omitted_by = tuple(map(source.references.get, cluster_roles(source))) if any(gaps) else ()
    parts = (
        solution,
        FittedColumns(source.schema, targets, formula or encoding, omitted_by=omitted_by),
        nan_policy,
        sandwich,
    )
    if effects and kept is not None:
        final = final._replace(values=np.where(kept, final.values, np.nan))
        effects = effects._replace(
            coding=effects.coding.without_clusters(), values=np.where(kept[:, None], effects.values, np.nan)
        )
        references = {role: name for role, name in source.references.items() if role.startswith("absorb")}
        working: WorkingFit = WorkingPanelFit(
            *parts, Absorbed(effects, references, levels, dropped, np.ones(1))
        )
    else:
        working = WorkingFit(*parts)
    known = {} if offset is None else {"offset": source.references.get("offset")}
    fit = GLMFit(working, Outcome(code, final, totals, n_iter, known, kept))
    solution.warn_if_collinear(fit)
    return fit
