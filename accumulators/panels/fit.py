"""`PanelFit`: a `Fit` with absorbed effects."""

import functools
from typing import Any, NamedTuple, NoReturn

import numpy as np

from chanford.accumulators.arithmetic.projection import LinearFunction, Projection
from chanford.accumulators.columns.fitted import FittedColumns
from chanford.accumulators.inference.influence import Influence
from chanford.accumulators.inference.sandwich import Sandwich
from chanford.accumulators.least_squares.solution import Solution
from chanford.accumulators.panels.coding import effect_roles
from chanford.accumulators.panels.effects import Effects
from chanford.accumulators.results.estimates import statistic
from chanford.accumulators.results.fit import Fit
from chanford.accumulators.results.quantities import as_count
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.least_squares.statistics import r_squared
from chanford.sources import Chunk, Data, Expected, Name, Source
from chanford.sources.arguments.options import TABLE


class Absorbed(NamedTuple):
    """What a fit keeps of its effects."""

    effects: Effects
    references: dict[str, Any]  # the columns that held them, if they were given by name
    levels: list[int]  # of each effect, without the singletons
    singletons: float
    squares: Floats  # of each target about its mean


class PanelFit(Fit):
    """The result of `cf.ols` with `absorb=`. It has no intercept, as the effects include one.

    Methods find the effects in the columns that held them. If they were arrays, pass `absorb=` again.

    >>> import chanford as cf
    >>> fit = cf.ols([0, 1, 0, 2], [1, 3, 10, 14], absorb=[["a", "a", "b", "b"]])
    >>> fit.coef.round(6), {level: round(value, 6) for level, value in fit.effects[0].items()}
    (array([2.]), {'a': 1.0, 'b': 10.0})
    """

    _absorbed: Absorbed

    def __init__(
        self,
        solution: Solution,
        columns: FittedColumns,
        nan_policy: str,
        sandwich: Sandwich | None,
        absorbed: Absorbed,
    ) -> None:
        super().__init__(solution, columns, nan_policy, sandwich)
        vars(self).update(_absorbed=absorbed)

    @property
    def n_singletons(self) -> float:
        """The number of rows that were dropped for being alone in a level, and so fitted perfectly."""
        return as_count(self._absorbed.singletons)

    @statistic
    def rsquared(self) -> Any:
        """The share of y's sum of squares that the effects and the columns explain together."""
        return self._per_target(r_squared(self._solution.ssr, self._absorbed.squares))

    @statistic
    def rsquared_adj(self) -> Any:
        """`rsquared`, with each sum of squares divided by its degrees of freedom."""
        return self._per_target(r_squared(self._scales * (self.nobs - 1), self._absorbed.squares))

    @statistic
    def rsquared_within(self) -> Any:
        """The share that the columns explain of what the effects leave."""
        return self._per_target(r_squared(self._solution.ssr, self._totals))

    @statistic
    def effects(self) -> dict[Name, dict[Any, Any]]:
        """For each effect, by its name or else its position, the value of each level.

        Only their sum in a row is identified. The largest effect includes the constant.
        """
        effects, found, start = self._absorbed.effects, {}, 0
        origin, p = effects.origin.sum(axis=0), self._solution.predictors
        constant = origin[p:] - self._params @ origin[:p]
        for numbering in effects.coding.numberings:
            values = self._level_values[start : start + numbering.size] + (0 if start else constant)
            values = values if self._targets.shape else values[:, 0]
            found[numbering.roles] = dict(zip(numbering.levels(), values.tolist(), strict=True))
            start += numbering.size
        return {self._name_of(roles): found[roles] for roles in sorted(found)}

    def predict(
        self,
        X: Data,
        *,
        absorb: Any = None,
        out: Any = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        """The fitted value of each row of X, with its effects: shape (n,), or (n, targets)."""
        source = self._columns.open(X, self._options(threads, progress), **self._roles(absorb))
        return self._map_with_effects(source, self._raw.predictions(), 1.0, out)

    def residuals(
        self,
        X: Data,
        y: Data = None,
        *,
        absorb: Any = None,
        out: Any = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        """y less its fitted value, for each row: shape (n,), or (n, targets)."""
        source = self._columns.open_with_targets(
            X, y, self._options(threads, progress), **self._roles(absorb)
        )
        return self._map_with_effects(source, self._residuals_in(source), -1.0, out)

    def influence(
        self,
        X: Data,
        y: Data = None,
        fweights: Data = None,
        aweights: Data = None,
        *,
        absorb: Any = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Influence:
        """Leverage and deletion diagnostics, which are those of a fit with a dummy for each level."""
        roles = self._influence_roles(fweights, aweights) | self._roles(absorb)
        effects, options = self._absorbed.effects, self._options(threads, progress)
        leverages = effects.leverages(threads)

        def reopen(expected: Expected = TABLE) -> Source:
            source = self._columns.open_with_targets(X, y, options, expected, **roles)
            return effects.absorbed(source.transformed(effects.coding.coded), leverages=leverages)

        return Influence(self._solution, self.names, float(self._classical_scales[0]), self.df_resid, reopen)

    def target(self, which: Name) -> Fit:
        """The fit to one of several targets, by name or position."""
        one, k, p = super().target(which), self._find_target(which)[0], self._solution.predictors
        effects = self._absorbed.effects.take([*range(p), p + k])
        absorbed = self._absorbed._replace(effects=effects, squares=self._absorbed.squares[k : k + 1])
        return PanelFit(one._solution, one._columns, self._nan_policy, one._sandwich, absorbed)

    def with_cov(self, *data: Any, **options: Any) -> NoReturn:
        """Not with effects, whose count depends on the clusters: give `cf.ols` the kind of errors."""
        raise TypeError("with absorbed effects, pass cov_type= or cluster= to cf.ols itself")

    def predict_interval(self, *data: Any, **options: Any) -> NoReturn:
        """Not with absorbed effects, which have no standard errors."""
        raise TypeError("absorbed effects have no standard errors. For intervals, use categorical= instead")

    def score(self, *data: Any, **options: Any) -> NoReturn:
        """Not with absorbed effects: use `residuals`."""
        raise TypeError("with absorbed effects, take fit.residuals(X, y) and their variance")

    @property
    def _raw(self) -> LinearFunction:
        """The fit of the columns as they came, but for the effects."""
        return LinearFunction(self._solution.params, self._absorbed.effects.origin, True)

    @functools.cached_property
    def _residuals(self) -> Projection:
        return self._raw.residuals()

    @functools.cached_property
    def _level_values(self) -> Matrix:
        values, p = self._absorbed.effects.values, self._solution.predictors
        return values[:, p:] - np.einsum("lj,tj->lt", values[:, :p], self._params)

    def _map_with_effects(self, source: Source, projection: Projection, sign: float, out: Any) -> Any:
        fill = functools.partial(_fill, projection, sign * self._level_values)
        return self._fill_targets(source.transformed(self._absorbed.effects.coding.coded), fill, out)

    def _roles(self, absorb: Any) -> dict[str, Any]:
        wanted = sorted(role for each in self._absorbed.effects.coding.numberings for role in each.roles)
        roles = self._absorbed.references if absorb is None else effect_roles(absorb)[1]
        if sorted(roles) != wanted:
            raise ValueError(
                "this needs each row's levels: pass absorb=, with the effects in the order of the fit"
            )
        return roles

    def _effect_names(self) -> list[Name]:
        return list(
            map(self._name_of, sorted(each.roles for each in self._absorbed.effects.coding.numberings))
        )

    def _name_of(self, roles: tuple[str, ...]) -> Name:
        names = tuple(self._absorbed.references.get(role) for role in roles)
        if None in names:
            return int(roles[0].removeprefix("absorb[").partition("]")[0])
        return names if len(names) > 1 else names[0]

    def _effect_list(self) -> str:
        sizes = zip(self._absorbed.effects.coding.numberings, self._absorbed.levels, strict=True)
        return ", ".join(f"{self._name_of(each.roles)} ({size:,} levels)" for each, size in sizes)

    def _fit_notes(self) -> list[str]:
        return [
            f"Absorbed: {self._effect_list()}; {self.n_singletons:,} singletons dropped",
            f"R-squared: {self.rsquared:.4f}, adjusted: {self.rsquared_adj:.4f}, within: "
            f"{self.rsquared_within:.4f}",
        ]


def _fill(projection: Projection, values: Matrix, chunk: Chunk, out: Any) -> None:
    projection.products(chunk, out)
    for codes in chunk.roles["levels"].T:
        out += values[codes].reshape(out.shape)
