"""`GLMFit`: its errors, tests and influence are those of its last least squares step."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.inference.hypotheses import FTest
from chanford.accumulators.inference.influence import Influence
from chanford.accumulators.panels.fit import PanelFit
from chanford.accumulators.results.estimates import Estimates
from chanford.accumulators.results.fit import Fit
from chanford.accumulators.results.quantities import as_count
from chanford.accumulators.results.report import Section, coefficient_table
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.models.links import BINOMIAL, DEVIANCE, OUTCOMES, SATURATED, WEIGHT
from chanford.models.glm.levels import only_levels
from chanford.models.glm.working import Point, Working, means_at
from chanford.sources import Chunk, Data, Expected, Name, Source
from chanford.sources.arguments.options import TABLE
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.selection import select_columns
from chanford.sources.passes.source import nothing


class WorkingFit(Fit):
    """Least squares whose error variance is known."""

    _df_tests = math.inf

    @property
    def _scales(self) -> Floats:
        solution = self._solution  # fixest's small-sample factor, with effects
        return np.array([(self.nobs - 1) / (self.df_resid or math.nan) if solution.absorbed else 1.0])


class WorkingPanelFit(WorkingFit, PanelFit):
    pass


class Outcome(NamedTuple):
    family: int
    point: Point
    totals: Floats
    n_iter: int
    offset: dict[str, Name | None]  # if there was one: its column, or None for an array
    kept: NDArray[np.bool_] | None  # the levels of the effects


def _from_working(name: str, meaning: str) -> Any:
    return property(lambda self: getattr(self._working, name), doc=meaning)


class GLMFit(Estimates):
    """A fit from `cf.glm`. What it shares with `Fit` has the same shape and meaning, and tests are normal.

    Methods find the offset and any effects in the columns that held them. If they were arrays, pass them
    again.

    >>> import chanford as cf
    >>> fit = cf.glm([0, 0, 1, 1], [1, 3, 5, 7], "poisson")
    >>> fit.predict([0, 1]).round(6), round(fit.deviance, 3)
    (array([2., 6.]), 1.381)
    """

    _working: Any
    _outcome: Outcome
    _df_tests = math.inf

    nobs = _from_working("nobs", "The number of rows that were used, each counted `fweights` times.")
    n_omitted = _from_working("n_omitted", 'The number of rows that `nan_policy="omit"` dropped.')
    rank = _from_working("rank", "The number of independent columns, the intercept's included.")
    df_model = _from_working("df_model", "`rank`, less one for an intercept.")
    df_resid = _from_working("df_resid", "`nobs`, less the number of parameters.")
    cov_type = _from_working("cov_type", "The kind of standard errors.")

    def __init__(self, working: WorkingFit, outcome: Outcome) -> None:
        super().__init__(working._function, working._columns, working._nan_policy)
        vars(self).update(_working=working, _outcome=outcome)

    def __repr__(self) -> str:
        return f"<{self._title}: {self.nobs:,} rows, {len(self.names)} parameters>"

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood that a mean for each row would gain."""
        return float(self._outcome.totals[DEVIANCE])

    @property
    def llf(self) -> float:
        """The log-likelihood."""
        return float(self._outcome.totals[SATURATED]) - self.deviance / 2

    @property
    def aic(self) -> float:
        """Akaike's criterion."""
        return 2 * (self.nobs - self.df_resid) - 2 * self.llf

    @property
    def bic(self) -> float:
        """Schwarz's criterion, from the log-likelihood."""
        return math.log(self.nobs) * (self.nobs - self.df_resid) - 2 * self.llf

    @property
    def n_iter(self) -> int:
        """The number of steps over all the rows, halved ones included."""
        return self._outcome.n_iter

    @property
    def n_dropped(self) -> float:
        """The number of rows in levels that the effects fit perfectly, singletons included."""
        return as_count(self._working.n_singletons) if self._outcome.kept is not None else 0

    @functools.cached_property
    def effects(self) -> dict[Name, dict[Any, Any]]:
        """As in `PanelFit`, on the scale of the linear predictor. A level that was dropped has NaN."""
        return self._working.effects if self._outcome.kept is not None else {}

    def f_test(self, restrictions: Any, values: Any = 0.0) -> FTest:
        """Wald's test, as in `Fit.f_test`. `fvalue` is chi-squared over its degrees of freedom."""
        return self._working.f_test(restrictions, values)

    def predict(
        self,
        X: Data,
        *,
        offset: Data = None,
        absorb: Any = None,
        out: Any = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        """Each row's mean, a probability or a count: shape (n,). NaN in a level that was dropped."""
        source = self._columns.open(X, self._options(threads, progress), **self._roles(offset, absorb))
        return self._fill_targets(
            self._coded(source), functools.partial(_fill_means, *self._outcome[:2]), out
        )

    def residuals(
        self,
        X: Data,
        y: Data = None,
        *,
        offset: Data = None,
        absorb: Any = None,
        out: Any = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        """y less its mean, for each row: shape (n,)."""
        source = self._columns.open_with_targets(
            X, y, self._options(threads, progress), **self._roles(offset, absorb)
        )
        return self._fill_targets(
            self._coded(source), functools.partial(_fill_residuals, *self._outcome[:2]), out
        )

    def score(
        self,
        X: Data,
        y: Data = None,
        fweights: Data = None,
        aweights: Data = None,
        *,
        offset: Data = None,
        absorb: Any = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> float:
        """The share that the fit explains of these rows' deviance about their own mean."""
        roles, (family, point, *_) = self._roles(offset, absorb), self._outcome
        options = self._options(threads, progress)
        source = self._columns.open_with_targets(
            X, y, options, Expected(passes=2), fweights=fweights, aweights=aweights, **roles
        )
        totals, rows = list[Floats](), self._kept(source)
        Working(family, point).apply(rows, totals.append).reduce(nothing, nothing)
        with np.errstate(all="ignore"):
            mean = totals[0][OUTCOMES] / totals[0][WEIGHT]
            level = np.log(mean / (1 - mean) if family == BINOMIAL else mean)
        if not np.isfinite(level):
            return math.nan
        null = Point(point.origin, level, 0 * point.coef)
        Working(family, null).apply(rows.transformed(_without_offset), totals.append).reduce(nothing, nothing)
        return float(1 - totals[0][DEVIANCE] / (totals[1][DEVIANCE] or math.nan))

    def influence(
        self,
        X: Data,
        y: Data = None,
        fweights: Data = None,
        aweights: Data = None,
        *,
        offset: Data = None,
        absorb: Any = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Influence:
        """Leverage, Cook's distance and the rest, from the last weighted step (Pregibon, 1981).

        `residuals` are then on the scale of the linear predictor, and `standardized` are Pearson's.
        """
        working, options = self._working, self._options(threads, progress)
        roles = working._influence_roles(fweights, aweights) | self._roles(offset, absorb)
        effects = None if self._outcome.kept is None else working._absorbed.effects
        leverages = effects and effects.leverages(threads)

        def reopen(expected: Expected = TABLE) -> Source:
            rows = Working(*self._outcome[:2]).apply(
                self._kept(self._columns.open_with_targets(X, y, options, expected, **roles))
            )
            return effects.absorbed(rows, leverages=leverages) if effects else rows

        return Influence(
            working._solution, self.names, math.nan if working._solution.ridge else 1.0, math.inf, reopen
        )

    @property
    def _errors(self) -> Matrix:
        return self._working._errors

    def _covariance_roots(self) -> NDArray[np.float64]:
        return self._working._covariance_roots()

    @property
    def _title(self) -> str:
        return "Logistic regression" if self._outcome.family == BINOMIAL else "Poisson regression"

    def _section(self, target: Name) -> Section:
        working, ridge = self._working, self._working._solution.ridge
        notes = [f"Deviance: {self.deviance:.6g}, log-likelihood: {self.llf:.6g}, iterations: {self.n_iter}"]
        notes += (
            [f"Standard errors and tests are {working._sandwich.description}."] if working._sandwich else []
        )
        notes += [f"Standard errors do not apply under a penalty, here {ridge:g}."] * bool(ridge)
        if self._outcome.kept is not None:
            notes.append(
                f"Absorbed: {working._effect_list()}; {self.n_dropped:,} rows dropped that they fit perfectly"
            )
        table = coefficient_table(self.names, self.params) if ridge else self._table_of_tests()
        return Section(f"{self._title} of {target} on {self.nobs:,} rows", table, notes)

    def _effect_names(self) -> list[Name]:
        return self._working._effect_names()

    def _roles(self, offset: Data, absorb: Any) -> dict[str, Data]:
        known, has_effects = self._outcome.offset, self._outcome.kept is not None
        if offset is None and known and (offset := known["offset"]) is None:
            raise ValueError("this fit has an offset, so each row needs its own: pass offset=")
        if absorb is not None and not has_effects:
            raise ValueError("this fit has no effects, so it cannot take absorb=")
        return {"offset": offset} | (self._working._roles(absorb) if has_effects else {})

    def _coded(self, source: Source) -> Source:
        return (
            source
            if self._outcome.kept is None
            else source.transformed(self._working._absorbed.effects.coding.coded)
        )

    def _kept(self, source: Source) -> Source:
        if self._outcome.kept is None:
            return source
        return only_levels(self._coded(source), self._working._absorbed.effects.coding, self._outcome.kept)


def _without_offset(chunk: Chunk) -> Iterator[Chunk]:
    yield chunk.with_roles(offset=None)


def _fill_means(family: int, point: Point, chunk: Chunk, out: Floats) -> None:
    out.reshape(-1)[:] = means_at(family, point, chunk)


def _fill_residuals(family: int, point: Point, chunk: Chunk, out: Floats) -> None:
    y = as_floats(select_columns(chunk.arrays, chunk.width - 1, chunk.width)[0])[:, 0]
    if not np.isfinite(y).all():
        chunk.check()
    out.reshape(-1)[:] = y - means_at(family, point, chunk)
