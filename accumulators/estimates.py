"""What a fit says about its coefficients and about itself."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.base import as_number
from chanford.accumulators.sandwich import Sandwich
from chanford.accumulators.solution import Solution
from chanford.kernels.chan import COUNT, OMITTED
from chanford.kernels.jit import Floats, Matrix
from chanford.sources import Name, Schema


def statistic(compute: Any) -> Any:
    """A property that is computed when first read. What the data cannot define comes out as NaN, quietly."""
    return functools.cached_property(np.errstate(all="ignore")(compute))


class Estimates:
    """The statistics of a least squares fit, under statsmodels' names.

    With several targets, a scalar becomes shape (targets,) and a vector (p, targets).
    """

    _solution: Solution
    _schema: Schema  # of the predictors
    _targets: Schema
    _sandwich: Sandwich | None = None  # the covariance, unless it is the classical one

    @property
    def cov_type(self) -> str:
        """The kind of standard errors, which tests and intervals follow."""
        return self._sandwich.cov_type if self._sandwich else "nonrobust"

    @statistic
    def names(self) -> list[Name]:
        """The name of each of `params`. Columns without names are "x0", "x1" and so on."""
        names = self._schema.names or [f"x{j}" for j in range(self._schema.width)]
        return ["intercept"] * self._solution.intercept + list(names)

    @statistic
    def params(self) -> Any:
        """The intercept, if there is one, and then the coefficients: shape (p,)."""
        return self._per_parameter(self._params)

    @statistic
    def intercept(self) -> Any:
        """The intercept, or 0 without one."""
        return self._per_target(self._solution.params[:, 0])

    @statistic
    def coef(self) -> Any:
        """The coefficient of each predictor: shape (d,)."""
        return self._per_parameter(self._solution.params[:, 1:])

    @statistic
    def bse(self) -> Any:
        """The standard error of each of `params`; NaN for one that is not identified."""
        return self._per_parameter(self._errors)

    @statistic
    def tvalues(self) -> Any:
        """`params / bse`."""
        return self._per_parameter(self._params / self._errors)

    @statistic
    def pvalues(self) -> Any:
        """The two-sided p-value of each of `params` being zero, from Student's t."""
        from scipy.special import stdtr

        return self._per_parameter(2 * stdtr(self._df_tests, -np.abs(self._params / self._errors)))

    def conf_int(self, alpha: float = 0.05) -> Any:
        """The lower and upper confidence limits of `params`: shape (p, 2), or (p, targets, 2)."""
        margins = self._critical_value(alpha) * self._errors
        limits = np.stack([(self._params - margins).T, (self._params + margins).T], axis=-1)
        if self._targets.shape:
            return limits
        return self._parameters.matrix(limits[:, 0], Schema((2,), ("lower", "upper")))

    def cov_params(self) -> Any:
        """The covariance of `params`: shape (p, p), or (targets, p, p)."""
        first = 1 - self._solution.intercept
        roots = self._covariance_roots()[:, first:]
        known = np.where(np.isnan(self._errors), np.nan, 1.0)
        matrices = roots @ roots.transpose(0, 2, 1) * known[:, :, None] * known[:, None, :]
        return matrices if self._targets.shape else self._parameters.matrix(matrices[0])

    @property
    def nobs(self) -> float:
        """The number of rows, each counted `fweights` times."""
        return _whole(self._solution.triangle.states[0, COUNT])

    @property
    def n_omitted(self) -> float:
        """The number of rows that `nan_policy="omit"` dropped."""
        return _whole(self._solution.triangle.states[0, OMITTED])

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
        """`nobs - df_model`, less one for an intercept."""
        return self.nobs - self._df_fit

    @statistic
    def ssr(self) -> Any:
        """The weighted sum of squared residuals."""
        return self._per_target(self._solution.ssr)

    @statistic
    def scale(self) -> Any:
        """The variance of the errors, `ssr / df_resid`."""
        return self._per_target(self._scales)

    @statistic
    def rmse(self) -> Any:
        """The residual standard error, `sqrt(scale)`."""
        return self._per_target(np.sqrt(self._scales))

    @statistic
    def rsquared(self) -> Any:
        """The share of y's sum of squares that the fit explains. It is uncentred without an intercept."""
        return self._per_target(1 - self._solution.ssr / self._totals)

    @statistic
    def rsquared_adj(self) -> Any:
        """`rsquared`, with each sum of squares divided by its degrees of freedom."""
        return self._per_target(1 - self._scales * (self.nobs - self._solution.intercept) / self._totals)

    @statistic
    def fvalue(self) -> Any:
        """The F statistic for all coefficients being zero, by `cov_type`."""
        return self._per_target(self._f_statistics)

    @statistic
    def f_pvalue(self) -> Any:
        """The p-value of `fvalue`."""
        from scipy.special import fdtrc

        return self._per_target(fdtrc(self.df_model, self._df_tests, self._f_statistics))

    @statistic
    def llf(self) -> Any:
        """The Gaussian log-likelihood."""
        return self._per_target(self._likelihoods)

    @statistic
    def aic(self) -> Any:
        """Akaike's criterion, with `nobs - df_resid` parameters as in statsmodels. R counts one more."""
        return self._per_target(2 * self._df_fit - 2 * self._likelihoods)

    @statistic
    def bic(self) -> Any:
        """Schwarz's criterion, counting as `aic` does."""
        return self._per_target(math.log(self.nobs) * self._df_fit - 2 * self._likelihoods)

    @statistic
    def condition_number(self) -> float:
        """The ratio of the extreme singular values of the weighted [1 X], so it depends on the units."""
        solution = self._unpenalised
        if solution.rank < len(self.names):
            return math.inf
        design = solution.triangle.factor(centred=False)[:, : solution.predictors]
        if solution.intercept:
            design = np.column_stack(
                [design, np.r_[np.zeros(len(design) - 1), solution.triangle.weight**0.5]]
            )
        if not design.size:
            return math.nan
        # The least singular value comes from the inverse, which is accurate even if units differ widely.
        return float(np.linalg.norm(design, 2) * np.linalg.norm(solution.root(), 2))

    @statistic
    def vif(self) -> Any:
        """Each predictor's variance inflation factor, shape (d,): infinite if it depends on others."""
        plain = self._unpenalised
        varies = plain.squares()[: plain.predictors] > 0
        factors = np.where(np.isnan(plain.variances[1:]), np.where(varies, np.inf, np.nan), plain.inflation())
        return self._labels(len(factors)).vector(_frozen(factors))

    # The same for every target at once, without labels: arrays of shape (targets,) or (targets, p).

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
        return float(((self._solution.predictor_factor() @ self._solution.whitener) ** 2).sum())

    @property
    def _df_fit(self) -> float:
        return self.df_model + self._solution.intercept

    @property
    def _params(self) -> Matrix:
        return self._solution.params[:, 1 - self._solution.intercept :]

    @property
    def _scales(self) -> Floats:
        return self._solution.ssr / (df if (df := self.df_resid) > 0 else np.nan)

    @property
    def _classical_scales(self) -> Floats:
        """What turns (X'WX)^-1 into a covariance. No such number exists under a penalty or a halflife."""
        return self._scales * np.nan if self._solution.ridge or self._solution.forgets else self._scales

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
        """For each target, L with L L' = the covariance of the intercept's slot and the coefficients."""
        if self._sandwich:
            return self._solution.root() @ np.transpose(self._sandwich.roots, (0, 2, 1))
        return np.sqrt(self._classical_scales)[:, None, None] * self._solution.root()

    @property
    def _df_tests(self) -> float:
        return _whole(self._sandwich.df) if self._sandwich else self.df_resid

    @statistic
    def _totals(self) -> Floats:
        totals = self._solution.squares()[self._solution.predictors :]
        return np.where(totals > 0, totals, np.nan)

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
        spread = np.log(2 * np.pi * self._solution.ssr / self.nobs)
        return (self._solution.triangle.log_precision - self.nobs * (spread + 1)) / 2

    def _critical_value(self, alpha: float) -> float:
        from scipy.special import stdtrit

        if not 0 < as_number(alpha, "alpha") < 1:
            raise ValueError(f"alpha must lie between 0 and 1, as 0.05 does for 95% limits; got {alpha}")
        return -float(stdtrit(self._df_tests, alpha / 2))

    def _labels(self, count: int) -> Schema:
        """The schema of the last `count` parameters."""
        pandas = self._schema.pandas or self._targets.pandas
        return Schema((count,), tuple(self.names[len(self.names) - count :]) if pandas else None, pandas)

    @property
    def _parameters(self) -> Schema:
        return self._labels(len(self.names))

    def _per_parameter(self, values: Matrix) -> Any:
        labels, values = self._labels(values.shape[1]), _frozen(values)
        return labels.matrix(values.T, self._targets) if self._targets.shape else labels.vector(values[0])

    def _per_target(self, values: Floats) -> Any:
        return self._targets.vector(_frozen(values))


def _frozen(values: NDArray[np.float64]) -> NDArray[np.float64]:
    values = values.copy()
    values.flags.writeable = False
    return values


def _whole(value: float) -> float:
    return int(value) if float(value).is_integer() else float(value)
