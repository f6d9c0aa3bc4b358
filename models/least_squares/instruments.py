"""`iv`: two-stage least squares.

With the endogenous columns split into fitted values and residuals V, the second stage regresses y - V b on
the fitted values. That has the coefficients b and the residuals y - X b, so every kind of error follows as
usual.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from chanford.accumulators.arithmetic.dense import with_gaps_marked
from chanford.accumulators.arithmetic.projection import Projection
from chanford.accumulators.columns.encoding import encode
from chanford.accumulators.columns.fitted import FittedColumns
from chanford.accumulators.columns.formulas import Formula
from chanford.accumulators.core.checks import check_intercept, targets_of
from chanford.accumulators.inference.scores import check_cov_type, estimate_sandwich
from chanford.accumulators.least_squares.passes import summarise_triangle
from chanford.accumulators.least_squares.solution import Solution
from chanford.accumulators.panels.fit import PanelFit
from chanford.accumulators.panels.instrumented import IVFit, PanelIVFit, Sargan
from chanford.accumulators.results.fit import Fit
from chanford.kernels.jit import Floats
from chanford.models.least_squares.opening import open_regression
from chanford.models.least_squares.panels import Panel
from chanford.sources import Chunk, Data, Name, NanPolicy, Options, Schema, Source
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.selection import select_columns, with_arrays
from chanford.sources.columns.schema import listing
from chanford.sources.tables.arrays import adjacent_runs


def iv(
    X: Data,
    y: Data,
    endog: Data = None,
    instruments: Data = None,
    *,
    intercept: bool = True,
    cov_type: str = "nonrobust",
    maxlags: int | None = None,
    cluster: Data = None,
    absorb: Any = None,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    categorical: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    threads: int | None = None,
    progress: bool | None = None,
) -> IVFit:
    """Fit y, shape (n,), to the exogenous columns of X and to `endog`, by two-stage least squares.

    `endog` and `instruments` are arrays, or names of columns. Or y is a formula, such as
    `"wage ~ age | year | schooling ~ distance"`. The other arguments are those of `ols`.

    >>> import chanford as cf
    >>> cf.iv([0, 0, 1, 1], [1, 5, 2, 8], endog=[0, 2, 0, 3], instruments=[0, 1, 0, 1]).params.round(6)
    array([1., 1., 2.])
    """
    cov_type = check_cov_type(cov_type, maxlags, cluster is not None, 0.0)
    options = Options(nan_policy, threads, progress, columns, categorical)
    roles = {
        "endog": endog,
        "instruments": instruments,
        "fweights": fweights,
        "aweights": aweights,
        "cluster": cluster,
    }
    source, intercept, formula, groups = open_regression(
        X, y, check_intercept(intercept), options, 2, absorb, **roles
    )
    if (targets := targets_of(source)).width != 1:
        raise ValueError(f"iv takes one target, but y has {targets.width}")
    source, (p, e, q), second, first = _with_all_columns(source, intercept, formula)
    exog, ends, tools, last = (
        list(range(*each)) for each in itertools.pairwise([0, p, p + e, p + e + q, source.width])
    )
    panel = Panel(source, groups, cov_type, maxlags) if groups else None
    rows = panel.rows if panel else source

    def solve(own: Source, columns: list[int]) -> Solution:
        return (
            panel.solve(own, columns)
            if panel
            else Solution.of(summarise_triangle(own).require_rows(), own.schema.width, intercept)
        )

    def parts_of_fit(own: Source, columns: list[int], fitted: FittedColumns) -> tuple[Any, ...]:
        if panel:
            return panel.parts_of_fit(own, columns, fitted)
        solution = solve(own, columns)
        is_classical = cov_type == "nonrobust"
        return (
            solution,
            fitted,
            nan_policy,
            None
            if is_classical
            else estimate_sandwich(solution, solution.residuals(), own, cov_type, maxlags),
        )

    stage = solve(_picked(rows, exog + tools, ends + last), exog + tools + ends + last)
    names, stages = source.schema.names or (), {}
    for j in ends:
        fitted = first._replace(targets=Schema((), names[j : j + 1], targets.pandas, chosen=True))
        stages[names[j]] = (PanelFit if panel else Fit)(
            *parts_of_fit(_picked(rows, exog + tools, [j]), exog + tools + [j], fitted)
        )
    stage_rows = functools.partial(_second_stage, rows, stage, exog, ends, tools)
    reduced = solve(stage_rows(np.zeros(e)), exog + ends + last)
    if np.isnan(reduced.variances[1 + p :]).any():
        raise ValueError(
            f"the instruments do not identify {listing(names[p : p + e])}: it takes one for each, beyond "
            "what the other columns explain"
        )
    parts = parts_of_fit(
        stage_rows(reduced.params[0, 1 + p :]), exog + ends + last, second._replace(targets=targets)
    )
    fit = (PanelIVFit if panel else IVFit)(*parts)
    vars(fit).update(
        _stages=stages,
        _strengths={name: _strength(each, p) for name, each in stages.items()},
        _sargan=_sargan(stage, fit._solution, p),
        _totals=reduced.squares()[-1:],
    )
    fit._solution.warn_if_collinear(fit)
    return fit


def _with_all_columns(
    source: Source, intercept: bool, formula: Formula | None
) -> tuple[Source, list[int], FittedColumns, FittedColumns]:
    """A source whose X is [exog endog instruments], their widths, and the columns of each stage."""
    encodings: list[Any]
    if formula:
        exog, endog, tools = formula.parts
        widths, encodings = (
            formula.widths(),
            [formula._replace(parts=[exog, each]) for each in (endog, tools)],
        )
    elif not {"endog", "instruments"} <= set(source.roles):
        raise TypeError('iv needs endog= and instruments=, or a formula such as "y ~ x | endog ~ instrument"')
    else:
        source, encoding = encode(source, intercept)
        schemas = [source.schema, source.schema_of("endog"), source.schema_of("instruments")]
        widths, given = (
            [each.width for each in schemas],
            [name for each in schemas for name in each.names or [None] * each.width],
        )
        labels = tuple(f"x{j}" if name is None else name for j, name in enumerate(given))
        if len(set(labels)) < len(labels):
            raise ValueError(
                f"a column can be only one of exogenous, endogenous and an instrument: {listing(labels)}"
            )
        source = source.transformed(
            _with_roles_as_columns, Schema((len(labels),), labels, source.schema.pandas)
        )
        encodings = [
            encoding and encoding._replace(order=encoding.order + (each.names or ())) for each in schemas[1:]
        ]
    (p, e, _), names, fitted = widths, source.schema.names or (), []
    for own, encoding in zip((names[p : p + e], names[p + e :]), encodings, strict=True):
        fitted.append(
            FittedColumns(
                Schema((p + len(own),), names[:p] + own, source.schema.pandas, chosen=True), None, encoding
            )
        )
    return source, widths, fitted[0], fitted[1]


def _with_roles_as_columns(chunk: Chunk) -> Iterator[Chunk]:
    p, added = chunk.schema.width, [chunk.roles["endog"], chunk.roles["instruments"]]
    if not chunk.omit and not all(
        np.isfinite(array).all() for array in chunk.arrays if array.dtype.kind == "f"
    ):
        chunk.check()  # while the columns have their names
    arrays = select_columns(chunk.arrays, 0, p) + added
    yield dataclasses.replace(
        with_arrays(chunk, arrays),
        arrays=arrays + select_columns(chunk.arrays, p, p + 1),
        targets=chunk.targets,
    )


def _picked(source: Source, predictors: list[int], targets: list[int]) -> Source:
    schemas = Schema((len(predictors),)), Schema((len(targets),))
    (
        source := source.transformed(functools.partial(_pick, predictors + targets, *schemas), schemas[0])
    ).targets = schemas[1]
    return source


def _pick(columns: list[int], schema: Schema, targets: Schema, chunk: Chunk) -> Iterator[Chunk]:
    arrays = [
        each for run in adjacent_runs(columns) for each in select_columns(chunk.arrays, run.start, run.stop)
    ]
    yield dataclasses.replace(with_gaps_marked(chunk), arrays=arrays, schema=schema, targets=targets)


def _second_stage(
    rows: Source, stage: Solution, exog: list[int], ends: list[int], tools: list[int], coef: Floats
) -> Source:
    source = _picked(rows, exog + tools, [*ends, rows.width - 1])
    schema = Schema((len(exog) + len(ends),))
    (
        source := source.transformed(
            functools.partial(_project, stage.function.residuals(), schema, coef), schema
        )
    ).targets = Schema(())
    return source


def _project(residuals: Projection, schema: Schema, coef: Floats, chunk: Chunk) -> Iterator[Chunk]:
    """From [exog instruments | endog y] to [exog fitted | y - V coef]."""
    residuals.products(chunk, errors := np.empty((chunk.rows, len(coef) + 1)))
    values = np.hstack(
        [as_floats(array) for array in select_columns(chunk.arrays, chunk.schema.width, chunk.width)]
    )
    errors[:, -1] = np.einsum("ij,j->i", errors[:, :-1], coef)
    arrays = [*select_columns(chunk.arrays, 0, schema.width - len(coef)), values - errors]
    yield dataclasses.replace(chunk, arrays=arrays, schema=schema, targets=Schema(()))


def _strength(fit: Fit, p: int) -> float:
    """F for all that the instruments add to the first p columns. Some of either may be redundant."""
    solution = fit._solution
    known = solution.whiten(np.eye(1 + solution.predictors)[: 1 + p])
    known[0, 0] = 1  # the intercept's direction, even where there is none
    lengths = np.linalg.norm(known, axis=1, keepdims=True)
    _, spreads, axes = np.linalg.svd(known / np.where(lengths > 0, lengths, 1))
    basis = axes[np.count_nonzero(spreads > 1e-9) :]
    return float(fit._f_along(basis, solution.whiten(solution.params) @ basis.T)[0])


def _sargan(stage: Solution, solution: Solution, p: int) -> Sargan:
    """n R^2 of the residuals on the exogenous columns and the instruments."""
    from scipy.special import chdtrc

    coef, factor = solution.params[0, 1:], stage.triangle.factor(stage.intercept)
    residuals = factor[:, stage.predictors :] @ np.append(-coef[p:], 1) - factor[:, :p] @ coef[:p]
    explained = residuals @ stage.predictor_factor() @ stage.whitener
    df = stage.rank - solution.rank
    statistic = (
        float(stage.triangle.count * (explained @ explained) / (residuals @ residuals)) if df > 0 else np.nan
    )
    return Sargan(statistic, float(chdtrc(df, statistic)), df)
