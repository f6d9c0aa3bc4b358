"""The numbers of a least squares fit, without names or labels."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from chanford.accumulators.arithmetic.projection import LinearFunction, Projection, far_columns
from chanford.accumulators.core.checks import check_ridge
from chanford.accumulators.core.clock import Faded
from chanford.accumulators.core.hints import stack_level
from chanford.accumulators.least_squares.trapezoid import Trapezoid
from chanford.accumulators.least_squares.triangle import Inverted, Triangle
from chanford.accumulators.least_squares.wide import solve_wide
from chanford.kernels.jit import Floats, Integers, Matrix
from chanford.kernels.least_squares import solve
from chanford.kernels.least_squares.solve import PARAMS, RESIDUAL, VARIANCES
from chanford.kernels.least_squares.targets import solve_targets
from chanford.sources.columns.schema import listing


class CollinearityWarning(UserWarning):
    """Some columns depend on others, so the fit is the one whose coefficients have the least norm."""


def fit_settings(predictors: int, intercept: bool, ridge: float, resolution: Floats) -> Floats:
    return np.concatenate(([predictors, intercept, check_ridge(ridge)], resolution))


class Solution(NamedTuple):
    """A fit of p predictors to k targets. Slot 0 is the intercept's, and holds 0 if there is none."""

    triangle: Triangle
    intercept: bool
    ridge: float
    params: Matrix  # (k, 1 + p)
    ssr: Floats  # (k,)
    variances: Floats  # (1 + p,): the diagonal of (X'WX)^-1, with NaN where it is not identified
    whitener: Matrix  # (p, r): M, such that M M' inverts the scatter of X on its r independent columns
    faded: Faded | None = None  # if the weights come from a halflife
    twin: Triangle | None = None  # then the triangle with the fading squared
    absorbed: int = 0  # the parameters of fixed effects, which the columns have had taken out

    @classmethod
    def of(cls, triangle: Triangle, predictors: int, intercept: bool, ridge: float = 0.0) -> "Solution":
        if wide := solve_wide(triangle, predictors, intercept, ridge := check_ridge(ridge)):
            return cls(triangle, intercept, ridge, *wide)
        return cls.by_columns(triangle, predictors, intercept, ridge)

    @classmethod
    def by_columns(cls, triangle: Triangle, p: int, intercept: bool, ridge: float = 0.0) -> "Solution":
        """`of` for any shape, in O(p^3). Its whitener ignores the columns that depend on others."""
        targets = triangle.width - p
        if isinstance(triangle, Trapezoid):
            solve_targets(
                triangle.states,
                triangle.resolution[:p].copy(),
                intercept,
                ridge,
                out := np.empty((targets, p + 2)),
            )
            first = cls.by_columns(triangle.take([*range(p + 1)]), p, intercept, ridge)
            return first._replace(triangle=triangle, params=out[:, :-1].copy(), ssr=out[:, -1].copy())
        states, out = triangle.squared().states, np.empty(solve.solution_shape(triangle.width))
        is_inverted = False
        if isinstance(triangle, Inverted) and intercept and not ridge:
            out[PARAMS + targets :, :p], out[PARAMS + targets :, p:] = triangle.inverse[:p, :p], 0.0
            is_inverted = True
        rank = solve.solve_state(states, triangle.resolution[:p].copy(), intercept, ridge, out, is_inverted)
        params, ssr = out[PARAMS : PARAMS + targets, : 1 + p].copy(), out[RESIDUAL, :targets].copy()
        variances, whitener = out[VARIANCES, : 1 + p].copy(), out[PARAMS + targets :, :rank].copy()
        return cls(triangle, intercept, ridge, params, ssr, variances, whitener)

    @property
    def forgets(self) -> bool:
        return self.faded is not None

    @property
    def predictors(self) -> int:
        return len(self.whitener)

    @property
    def rank(self) -> int:
        return self.whitener.shape[1] + self.intercept

    @property
    def origin(self) -> Matrix:
        """The point of [X y] that the fit passes through, as a pair."""
        return self.triangle.mean_pair() if self.intercept else np.zeros((2, self.triangle.width))

    @property
    def base(self) -> float:
        """The leverage of a row at the origin."""
        return 1 / self.triangle.weight if self.intercept else 0.0

    def target(self, k: int) -> "Solution":
        triangle = self.triangle.take([*range(self.predictors), self.predictors + k])
        return self._replace(triangle=triangle, params=self.params[k : k + 1], ssr=self.ssr[k : k + 1])

    def squares(self) -> Floats:
        """The sum of squares about the origin of each column of [X y]."""
        return self.triangle.squares(self.intercept)

    def far(self) -> Integers:
        return far_columns(self.origin[0], self.triangle.squares() / self.triangle.weight)

    def predictor_factor(self) -> Matrix:
        """F, with F'F = the scatter of X about the origin."""
        return self.triangle.factor(self.intercept)[:, : self.predictors]

    def inflation(self) -> Floats:
        """Each predictor's variance inflation factor among the independent ones; 0 for the others."""
        return self.squares()[: self.predictors] * np.einsum("ij,ij->i", self.whitener, self.whitener)

    def root(self) -> Matrix:
        """L, shape (1 + p, 1 + r), with L L' = (X'WX)^-1, the intercept's column included in X."""
        root = np.zeros((1 + self.predictors, 1 + self.whitener.shape[1]))
        root[0, 0], root[1:, 1:] = math.sqrt(self.base), self.whitener
        root[0, 1:] = -self.origin[0, : self.predictors] @ self.whitener
        return root

    def whiten(self, params: Matrix) -> Matrix:
        """For each row b of parameters, the row t such that L t gives the same fitted values."""
        factor, coef = self.predictor_factor(), params[:, 1:]
        level = (
            (params[:, 0] + coef @ self.origin[0, : self.predictors]) * self.base**0.5 * self.triangle.weight
        )
        return np.column_stack([level, coef @ factor.T @ (factor @ self.whitener)])

    def moments_of(self, other: Triangle, origin: Matrix) -> Matrix:
        """F, with F'F = sum w [1, x - origin]' [1, x - origin] over the rows of another triangle."""
        p = self.predictors
        root = np.zeros((p + 1, 1 + p))
        root[:p, 1:], root[p, 0] = other.factor()[:p, :p], other.weight**0.5
        root[p, 1:] = root[p, 0] * (other.mean_pair() - origin)[:, :p].sum(axis=0)
        return root

    def whitened(self, rows: Matrix) -> Matrix:
        """Rows of [1, x - origin], times L."""
        return np.column_stack([rows[:, 0] * self.base**0.5, rows[:, 1:] @ self.whitener])

    def whitening(self) -> Projection:
        """A row's products are [1 x] L."""
        offsets = np.zeros(1 + self.whitener.shape[1])
        offsets[0] = math.sqrt(self.base)
        return Projection(
            self.origin, matrix=np.insert(self.whitener, 0, 0.0, axis=1), offsets=offsets, far=self.far()
        )

    def leverages(self) -> Projection:
        """The leverage of a row: a (1 / W + |(x - mean) M|^2), where M is R^-1 at full rank."""
        return Projection(self.origin, self.whitener, self.base, far=self.far())

    @property
    def function(self) -> LinearFunction:
        return LinearFunction(self.params, self.origin, self.intercept, self.far)

    def with_leverages(self, projection: Projection) -> Projection:
        """Predictions or residuals whose squares are the leverages."""
        return projection._replace(whitener=self.whitener, base=self.base)

    def residuals(self) -> Projection:
        return self.with_leverages(self.function.residuals())

    def warn_if_collinear(self, estimates: Any) -> None:
        """Name those of the `estimates` that the data does not identify."""
        if self.rank < self.predictors + self.intercept:
            names, unknown = estimates.names, np.flatnonzero(np.isnan(self.variances[1 - self.intercept :]))
            if listed := listing([names[j] for j in unknown], most=20):
                warnings.warn(
                    f"the rank is {estimates.rank} of {len(names)}, because these depend on each other: "
                    f"{listed}. The coefficients have the least norm, and those standard errors are NaN.",
                    CollinearityWarning,
                    stacklevel=stack_level(),
                )
