"""Least squares and leverage with absorbed effects. The defaults are those of R's fixest."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.arithmetic.projection import Projection
from chanford.accumulators.columns.fitted import FittedColumns
from chanford.accumulators.core.omissions import Omissions
from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.covariance.passes import column_moments, reduce_columns
from chanford.accumulators.inference.scores import cluster_roles, estimate_sandwich
from chanford.accumulators.least_squares.passes import summarise_triangle
from chanford.accumulators.least_squares.solution import Solution
from chanford.accumulators.panels.coding import Coding
from chanford.accumulators.panels.effects import Effects, without_levels
from chanford.accumulators.panels.fit import Absorbed
from chanford.kernels.jit import Floats
from chanford.sources import Chunk, Source


class Panel:
    """The effects of all the columns of a source, for fits to some of them."""

    def __init__(
        self, source: Source, groups: list[tuple[str, ...]], cov_type: str, maxlags: int | None
    ) -> None:
        """`source` has its categoricals as dummies, and the roles in `groups`."""
        self._omissions, self._errors = Omissions(source), (cov_type, maxlags)
        coding = Coding.of(source, groups, cluster_roles(source))
        if cov_type in ("HC2", "HC3"):
            coding.require_leverage()
        self._effects = effects = Effects.of(source.transformed(coding.coded), coding)
        coding = coding.without_clusters()
        counts = effects.cells.counts_without_singletons(coding.effects, np.ones(len(effects.values), bool))
        if not (kept := counts > 0).any():
            raise ValueError(
                "no rows are left: each is alone in a level of the effects, which fit it perfectly"
            )
        levels, self._nested = effects.counted(kept)
        coded, moments = self._omissions.source.transformed(coding.coded), effects.moments
        leverages = effects.leverages(source.options.threads) if cov_type in ("HC2", "HC3") else None
        self.rows = effects.absorbed(coded, None if kept.all() else kept, leverages)
        singletons = 0.0
        if not kept.all():
            singletons = float(round(effects.cells.counts.sum() - counts[: coding.sizes[0]].sum()))
            moments = reduce_columns(
                coded, functools.partial(_kept_moments, kept, coding.effects), Moments.absorb
            )
        references = {role: name for role, name in source.references.items() if role.startswith("absorb")}
        effects = effects._replace(coding=coding)
        self._absorbed = Absorbed(effects, references, levels, singletons, moments.squares())

    def solve(self, rows: Source, columns: list[int]) -> Solution:
        """The fit to some form of `self.rows`, whose columns stand for these of the source."""
        triangle, levels = (
            self._effects.take(columns).with_resolution(summarise_triangle(rows), rows.schema.width),
            self._absorbed.levels,
        )
        self._omissions.warn_if_most(triangle)
        return Solution.of(triangle, rows.schema.width, False)._replace(
            absorbed=1 + sum(levels) - len(levels)
        )

    def parts_of_fit(self, rows: Source, columns: list[int], fitted: FittedColumns) -> tuple[Any, ...]:
        """The arguments of a `PanelFit`. Its errors do not count effects that are nested in clusters."""
        solution, sandwich, absorbed = self.solve(rows, columns), None, self._absorbed
        if self._errors[0] != "nonrobust":
            counted = solution._replace(absorbed=solution.absorbed - self._nested)
            sandwich = estimate_sandwich(counted, solution.residuals(), rows, *self._errors)
        squares = absorbed.squares[columns[solution.predictors :]]
        absorbed = absorbed._replace(effects=absorbed.effects.take(columns), squares=squares)
        return solution, fitted, rows.options.nan_policy, sandwich, absorbed


def _kept_moments(kept: NDArray[np.bool_], effects: int, chunk: Chunk) -> Moments:
    return column_moments(without_levels(kept, effects, chunk))


def panel_leverage(source: Source, groups: list[tuple[str, ...]], out: Any) -> Any:
    coded = source.transformed((coding := Coding.of(source, groups)).coded)
    coding.require_leverage()
    leverages = (effects := Effects.of(coded, coding)).leverages(source.options.threads)
    triangle = effects.with_resolution(summarise_triangle(effects.absorbed(coded)), source.width)
    fill = functools.partial(
        _fill_leverages, Solution.of(triangle, triangle.width, intercept=False).leverages()
    )
    return source.label_rows(effects.absorbed(coded, leverages=leverages).map(fill, out=out), name="leverage")


def _fill_leverages(projection: Projection, chunk: Chunk, out: Floats) -> None:
    projection.squares(chunk, out)
    out += chunk.roles["leverage"]
