"""How good a least squares fit is, under statsmodels' names."""

import math
from typing import Any

import numpy as np

from chanford.accumulators.results.estimates import read_only, statistic
from chanford.accumulators.results.quantities import Quantities
from chanford.accumulators.results.report import Section, coefficient_table, format_number, format_p_value
from chanford.kernels.least_squares.statistics import r_squared
from chanford.sources import Name


class Quality(Quantities):
    @property
    def cov_type(self) -> str:
        """The kind of standard errors, which tests and intervals follow."""
        return self._sandwich.cov_type if self._sandwich else "nonrobust"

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
        return self._labels(len(factors)).vector(read_only(factors))

    def _section(self, target: Name) -> Section:
        solution = self._solution
        kind = "Weighted least squares" if solution.triangle.weighted_by else "Least squares"
        kind = f"Ridge regression (penalty {solution.ridge:g})" if solution.ridge else kind
        omitted = f" ({self.n_omitted:,} more omitted for missing values)" if self.n_omitted else ""
        title = f"{kind} fit of {target} to {self.nobs:,} rows{omitted}"
        if solution.ridge:
            notes = [
                self._rsquared_note(),
                f"Effective degrees of freedom: {self.df_model:.4g} of {solution.predictors}",
                "Standard errors do not apply under a penalty.",
            ]
            return Section(title, coefficient_table(self.names, self.params), notes)
        notes = [
            "Significance: *** 0.001, ** 0.01, * 0.05, . 0.1",
            f"Residual standard error: {self.rmse:.4g} on {_rounded(self.df_resid):,} degrees of freedom",
            *self._fit_notes(),
            f"F statistic: {format_number(self.fvalue)} on {self.df_model} and {_rounded(self._df_tests):,} "
            f"degrees of freedom, p-value: {format_p_value(self.f_pvalue)}",
        ]
        if self._sandwich:
            notes.insert(1, f"Standard errors and tests are {self._sandwich.description}.")
        if self.rank < len(self.names):
            notes.append(
                f"The rank is {self.rank} of {len(self.names)}: estimates without errors are not identified."
            )
        return Section(title, self._table_of_tests(), notes)

    def _fit_notes(self) -> list[str]:
        return [f"{self._rsquared_note()}, adjusted: {self.rsquared_adj:.4f}"]

    def _rsquared_note(self) -> str:
        is_centred = self._solution.intercept or self._solution.absorbed
        return (
            f"R-squared{'' if is_centred else ' (uncentred, as there is no intercept)'}: {self.rsquared:.4f}"
        )


def _rounded(count: float) -> float:
    return count if isinstance(count, int) else round(count, 2)
