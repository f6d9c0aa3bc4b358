"""`ols` and `leverage`: least squares in one call."""

import operator
from collections.abc import Sequence
from typing import Any, Literal

from chanford.accumulators.columns.encoding import encode
from chanford.accumulators.columns.fitted import FittedColumns
from chanford.accumulators.core.checks import check_intercept, check_ridge, require_flat_rows, targets_of
from chanford.accumulators.inference.scores import check_cov_type, cluster_roles, estimate_sandwich
from chanford.accumulators.least_squares.design import summarise_design
from chanford.accumulators.least_squares.solution import Solution
from chanford.accumulators.panels.coding import effect_roles
from chanford.accumulators.panels.fit import PanelFit
from chanford.accumulators.regression.leverage import hat_diagonal
from chanford.accumulators.results.fit import Fit
from chanford.models.least_squares.each import fit_own_rows
from chanford.models.least_squares.opening import open_regression
from chanford.models.least_squares.panels import Panel, panel_leverage
from chanford.models.least_squares.refinement import refined
from chanford.sources import Data, Expected, Name, NanPolicy, Options, open_source


def ols(
    X: Data,
    y: Data = None,
    intercept: bool = True,
    ridge: float = 0.0,
    cov_type: str = "nonrobust",
    *,
    maxlags: int | None = None,
    cluster: Data = None,
    absorb: Any = None,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    categorical: Sequence[Name] | None = None,
    nan_policy: NanPolicy | Literal["per_target"] = "raise",
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """Fit y, shape (n,) or (n, targets), to the columns of X, shape (n, d) or (n,), by least squares.

    y may be a formula, such as `"log(wage) ~ age * C(region) | worker + year"`, which is run as code.
    `ridge` adds `ridge * |coef|^2` to the sum of squares. Where rounding could show, and the data can be
    read again, further passes refine the solution. Columns of categorical dtype, and those listed in
    `categorical`, become dummies. As a mapping, `categorical` also gives each its base level.

    Standard errors are classical unless `cov_type` is "HC0" to "HC3" (for unequal variances) or "HAC"
    with `maxlags` (for time series), or `cluster` gives each row a label. Those take one more pass.
    A list of columns as `cluster` gives multiway errors. `absorb` lists fixed effects: names of columns,
    tuples of names for interactions, or arrays of labels. The result is then a `PanelFit`.

    The result is a `Fit`. With `nan_policy="per_target"` each target uses the rows that it has, and the
    result is a `TargetFits`. y may be a stack, such as (time, lat, lon), whose shape the results then have.

    >>> import chanford as cf
    >>> cf.ols([1.7e9, 1.7e9 + 60, 1.7e9 + 120], [1, 3, 5]).coef * 30
    array([1.])
    """
    intercept, ridge = check_intercept(intercept), check_ridge(ridge)
    cov_type = check_cov_type(cov_type, maxlags, cluster is not None, ridge)
    options = Options(
        "omit" if nan_policy == "per_target" else nan_policy, threads, progress, columns, categorical
    )
    roles = {"fweights": fweights, "aweights": aweights, "cluster": cluster}
    source, intercept, formula, groups = open_regression(
        X, y, intercept, options, 1 + (cov_type != "nonrobust"), absorb, **roles
    )
    targets, gaps = targets_of(source, stacked=True), list[bool]()
    if (groups and ridge) or (nan_policy == "per_target" and (groups or formula)):
        raise ValueError(
            'ridge= does not go with fixed effects, nor nan_policy="per_target" with those or a formula'
        )
    if nan_policy == "per_target":
        return fit_own_rows(source, targets, intercept, ridge, cov_type, maxlags)
    if cluster is not None and source.omit:
        source = source.observed(operator.attrgetter("has_gaps_in_roles"), operator.or_, gaps.append)
    if groups:
        source, encoding = encode(source, intercept)
        panel = Panel(source, groups, cov_type, maxlags)
    else:
        triangle, source, encoding = summarise_design(source, intercept)
    omitted_by = tuple(map(source.references.get, cluster_roles(source))) if any(gaps) else ()
    fitted = FittedColumns(source.schema, targets, formula or encoding, omitted_by=omitted_by)
    if groups:
        fit: Fit = PanelFit(*panel.parts_of_fit(panel.rows, list(range(source.width)), fitted))
    else:
        solution, sandwich = (
            refined(Solution.of(triangle, source.schema.width, intercept, ridge), source),
            None,
        )
        if cov_type != "nonrobust":
            sandwich = estimate_sandwich(solution, solution.residuals(), source, cov_type, maxlags)
        fit = Fit(solution, fitted, nan_policy, sandwich)
    fit._solution.warn_if_collinear(fit)
    return fit


def leverage(
    X: Data,
    intercept: bool = True,
    *,
    absorb: Any = None,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    categorical: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    out: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The diagonal of the hat matrix, shape (n,), for X of shape (n, d) or (n,). It takes two passes.

    A row with `fweights` has the leverage of one of its copies. `absorb` is as for `ols`.

    >>> import chanford as cf
    >>> cf.leverage([0, 1, 2, 3])
    array([0.7, 0.3, 0.3, 0.7])
    """
    intercept = check_intercept(intercept)
    options = Options(nan_policy, threads, progress, columns, categorical)
    expected = Expected(categoricals=True, may_be_empty=intercept, passes=2)
    groups, effects = ([], {}) if absorb is None else effect_roles(absorb)
    source = open_source(X, options, expected, fweights=fweights, aweights=aweights, **effects)
    require_flat_rows(source)
    if groups:
        source = encode(source, intercept=True)[0]
        if not (intercept and source.width):
            raise ValueError("absorb= includes the intercept, and leverage needs a column beside it")
        return panel_leverage(source, groups, out)
    triangle, source, _ = summarise_design(source, intercept)
    return hat_diagonal(Solution.of(triangle, triangle.width, intercept), source, out)
