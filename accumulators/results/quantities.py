"""The counts and arrays that a least squares fit's statistics are made from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.inference.sandwich import Sandwich
from chanford.accumulators.least_squares.solution import Solution
from chanford.accumulators.results.estimates import Estimates, statistic
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.least_squares.statistics import effective_parameters, error_variance


class Quantities(Estimates):
    """Arrays cover every target at once, without labels: shape (targets,) or (targets, p)."""

    _solution: Solution
    _sandwich: Sandwich | None  # the covariance, unless it is the classical one

    @property
    def nobs(self) -> float:
        """The number of rows, each counted `fweights` times."""
        return as_count(self._solution.triangle.count)

    @property
    def n_omitted(self) -> float:
        """The number of rows that `nan_policy="omit"` dropped."""
        return as_count(self._solution.triangle.omitted[0])

    @property
    def rank(self) -> int:
        """The number of independent columns, the intercept's included."""
        return self._unpenalised.rank

    @property
    def df_model(self) -> float:
        """`rank`, less one for an intercept. With `ridge`, the trace of the hat matrix takes its place."""
        solution = self._solution
        return self._hat_trace if solution.ridge else solution.rank - solution.intercept

    @property
    def df_resid(self) -> float:
        """`nobs - df_model`, less one for an intercept. Under a halflife, both count as they have faded."""
        return self._faded_rows - self._df_fit

    @statistic
    def _unpenalised(self) -> Solution:
        solution = self._solution
        return (
            Solution.of(solution.triangle, solution.predictors, solution.intercept)
            if solution.ridge
            else solution
        )

    @statistic
    def _hat_trace(self) -> float:
        whitener, ridge = self._solution.whitener, self._solution.ridge
        return max(float(effective_parameters(whitener.shape[1], ridge, np.square(whitener).sum())), 0.0)

    @property
    def _faded_rows(self) -> float:
        """`nobs`, with each row counted by the factor d by which it has faded."""
        return faded.rows if (faded := self._solution.faded) else self.nobs

    @property
    def _parameter_cost(self) -> float:
        """How many of those a parameter uses up: sum d^2 / sum d, as leverage is in proportion to d."""
        return faded.squares / faded.rows if (faded := self._solution.faded) and faded.squares else 1

    @property
    def _df_fit(self) -> float:
        return (self.df_model + self._solution.intercept) * self._parameter_cost + self._solution.absorbed

    @property
    def _scales(self) -> Floats:
        return error_variance(self._solution.ssr, self.df_resid)

    @property
    def _classical_scales(self) -> Floats:
        """What turns (X'WX)^-1 into a covariance. No such number exists under a penalty."""
        return self._scales * np.nan if self._solution.ridge else self._scales

    @np.errstate(all="ignore")
    def _faded_sandwich(self) -> Sandwich:
        """Fading says nothing about a row's noise: the covariance is scale (X'WDX)^-1 X'WD^2X (X'WDX)^-1."""
        solution = self._solution
        assert solution.twin is not None
        root = solution.whitened(solution.moments_of(solution.twin, solution.origin))
        roots: Any = np.sqrt(self._scales)[:, None, None] * root
        return Sandwich("those of rows that fade", self.df_resid / self._parameter_cost, roots, "nonrobust")

    @statistic
    def _errors(self) -> Matrix:
        first = 1 - self._solution.intercept
        spreads = np.sqrt(self._solution.variances[first:])
        if self._sandwich:
            return (
                np.sqrt(self._sandwich.variances(self._solution.root()[first:] / spreads[:, None])) * spreads
            )
        return np.sqrt(self._classical_scales)[:, None] * spreads

    def _covariance_roots(self) -> NDArray[np.float64]:
        if self._sandwich:
            return self._solution.root() @ np.transpose(self._sandwich.roots, (0, 2, 1))
        return np.sqrt(self._classical_scales)[:, None, None] * self._solution.root()

    @property
    def _df_tests(self) -> float:
        return as_count(self._sandwich.df) if self._sandwich else self.df_resid

    @statistic
    def _totals(self) -> Floats:
        return self._solution.squares()[self._solution.predictors :]

    @statistic
    def _f_statistics(self) -> Floats:
        solution = self._solution
        if self._sandwich:
            gaps = solution.whiten(solution.params)[:, 1:]
            return self._f_along(np.eye(1 + gaps.shape[1])[1:], gaps)
        # |R b|^2 is the explained sum of squares, without a subtraction.
        fitted = solution.params[:, 1:] @ solution.predictor_factor().T
        return (fitted**2).sum(axis=1) / (self.df_model or np.nan) / self._classical_scales

    @np.errstate(all="ignore")
    def _f_along(self, basis: Matrix, gaps: Matrix) -> Floats:
        """F for the `gaps` from a hypothesis, which lie along orthonormal whitened directions."""
        if not len(basis):
            return np.full(len(gaps), np.nan)
        wald = (
            self._sandwich.wald(basis, gaps)
            if self._sandwich
            else (gaps**2).sum(axis=1) / self._classical_scales
        )
        return wald / len(basis)

    @statistic
    def _likelihoods(self) -> Floats:
        solution, rows = self._solution, self._faded_rows
        spread = np.log(2 * np.pi * solution.ssr / rows)
        return ((solution.faded or solution.triangle).log_precision - rows * (spread + 1)) / 2


def as_count(value: float) -> float:
    return int(value) if float(value).is_integer() else float(value)
