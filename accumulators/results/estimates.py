"""What a fit says about its coefficients and about itself."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.least_squares.triangle import require_room
from chanford.accumulators.results.quantities import Quantities, statistic
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.least_squares.statistics import r_squared
from chanford.sources import Name, Schema


class Estimates(Quantities):
    """The statistics of a least squares fit, under statsmodels' names.

    With several targets, a scalar becomes shape (targets,) and a vector (p, targets).
    """

    _schema: Schema  # of the predictors
    _targets: Schema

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
        require_room(self._solution.triangle.width)
        first = 1 - self._solution.intercept
        roots = self._covariance_roots()[:, first:]
        known = np.where(np.isnan(self._errors), np.nan, 1.0)
        matrices = roots @ roots.transpose(0, 2, 1) * known[:, :, None] * known[:, None, :]
        return matrices if self._targets.shape else self._parameters.matrix(matrices[0])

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
        return self._per_target(r_squared(self._solution.ssr, self._totals))

    @statistic
    def rsquared_adj(self) -> Any:
        """`rsquared`, with each sum of squares divided by its degrees of freedom."""
        df_total = self._faded_rows - self._solution.intercept * self._parameter_cost
        return self._per_target(r_squared(self._scales * df_total, self._totals))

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
        return self._per_target(
            math.log(self._faded_rows / self._parameter_cost) * self._df_fit - 2 * self._likelihoods
        )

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
