"""The results of many regressions, as arrays with a row for each."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.core.checks import check_ridge
from chanford.accumulators.core.hints import Hinted
from chanford.accumulators.results.estimates import critical_value
from chanford.kernels.least_squares.many_fits import DF_RESID, NOBS, RANK, RSQUARED, SCALE, result_rows
from chanford.sources import Name, Schema
from chanford.sources.arguments.inputs import is_dask
from chanford.sources.columns.pandas_results import label_matrices, with_index


def table_shape(schema: Schema, targets: Schema, intercept: bool, ridge: float) -> tuple[int, ...]:
    """The shape of one fit's results."""
    return result_rows(schema.width + intercept, check_ridge(ridge)), *targets.shape


@np.errstate(all="ignore")
def _divide(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    return a / b


class Fits(Hinted):
    """Many fits, m of them. Names mean what they do in `Fit`.

    With several targets, each but `nobs`, `rank` and `df_resid` has a last axis for them.

    >>> import chanford as cf
    >>> cf.rolling_ols([0, 1, 2, 3], [1, 3, 5, 4], window=3).params[-1].round(6)
    array([3. , 0.5])
    """

    def __init__(
        self, table: NDArray[Any], schema: Schema, targets: Schema, intercept: bool, index: Any
    ) -> None:
        self._table, self._targets, self._index = table, targets, index
        self._first, self._count = int(intercept), schema.width + intercept
        self._after = table[:, 2 * self._count :]
        predictors = schema.names or [f"x{j}" for j in range(schema.width)]
        self.names: list[Name] = [*["intercept"] * intercept, *predictors]
        """The name of each parameter."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self._table):,} fits of {self._count} parameters>"

    @functools.cached_property
    def params(self) -> Any:
        """The intercept, if there is one, and then the coefficients: shape (m, p)."""
        return self._per_parameter(self._params)

    @functools.cached_property
    def intercept(self) -> Any:
        """The intercept, or 0 without one: shape (m,)."""
        return self._per_target(self._params[:, 0] if self._first else np.zeros_like(self._params[:, 0]))

    @functools.cached_property
    def coef(self) -> Any:
        """The coefficient of each predictor: shape (m, d)."""
        return self._per_parameter(self._params[:, self._first :])

    @functools.cached_property
    def bse(self) -> Any:
        """The standard errors of `params`, shape (m, p); NaN for one that is not identified."""
        return self._per_parameter(self._errors)

    @functools.cached_property
    def tvalues(self) -> Any:
        """`params / bse`."""
        return self._per_parameter(self._ratios)

    @functools.cached_property
    def pvalues(self) -> Any:
        """The two-sided p-value of each of `params` being zero, from Student's t."""
        from scipy.special import stdtr

        return self._per_parameter(2 * stdtr(self._df_tests, -abs(self._ratios)))

    def conf_int(self, alpha: float = 0.05) -> NDArray[Any]:
        """The lower and upper confidence limits of `params`, along a last axis: shape (m, p, 2)."""
        margins = critical_value(np.asarray(self._df_tests), alpha) * self._errors
        return np.stack([self._params - margins, self._params + margins], axis=-1)

    @functools.cached_property
    def rsquared(self) -> Any:
        """The share of y's sum of squares that is explained, shape (m,); uncentred without an intercept."""
        return self._per_target(self._after[:, RSQUARED])

    @functools.cached_property
    def scale(self) -> Any:
        """The variance of the errors, shape (m,)."""
        return self._per_target(self._after[:, SCALE])

    @functools.cached_property
    def nobs(self) -> Any:
        """The number of rows, each counted `fweights` times: shape (m,)."""
        return self._per_fit(self._after[:, NOBS])

    @functools.cached_property
    def rank(self) -> Any:
        """The number of independent columns, the intercept's included. Below p, a fit has the least norm."""
        return self._per_fit(self._after[:, RANK])

    @functools.cached_property
    def df_resid(self) -> Any:
        """`nobs - rank`. With `ridge`, the trace of the hat matrix takes the place of the rank."""
        if self._after.shape[1] > DF_RESID:
            return self._per_fit(self._after[:, DF_RESID])
        return self.nobs - self.rank

    @property
    def _ratios(self) -> NDArray[Any]:
        """Dask divides later, beyond the reach of an `errstate` here."""
        params: Any = self._params
        return (
            params.map_blocks(_divide, self._errors, dtype=float)
            if is_dask(params)
            else _divide(params, self._errors)
        )

    @property
    def _params(self) -> NDArray[Any]:
        return self._table[:, : self._count]

    @property
    def _errors(self) -> NDArray[Any]:
        return self._table[:, self._count : 2 * self._count]

    @property
    def _df_tests(self) -> NDArray[Any]:
        after = self._after[:, NOBS : RANK + 1]
        return after[:, :1] - after[:, 1:]

    def _per_parameter(self, values: NDArray[Any]) -> Any:
        names = self.names[self._count - values.shape[1] :]
        if self._index is not None and self._targets.shape:
            return label_matrices(values, self._index, Schema((len(names),), tuple(names)), self._targets)
        return self._labelled(values, names)

    def _per_target(self, values: NDArray[Any]) -> Any:
        return self._labelled(values, list(self._targets.names or range(self._targets.width)))

    def _per_fit(self, values: NDArray[Any]) -> Any:
        return self._labelled(values[:, 0] if self._targets.shape else values, None)

    def _labelled(self, values: NDArray[Any], columns: list[Name] | None) -> Any:
        return values if self._index is None else with_index(values, self._index, columns, None)


class WindowFits(Fits):
    """The fits of `cf.rolling_ols` and `cf.ewm_ols`, one for each row.

    Under `nan_policy="per_target"`, `nobs`, `rank` and `df_resid` also have an axis for the targets.

    >>> import chanford as cf
    >>> cf.rolling_ols([0, 1, 2, 3], [1, 3, 5, 4], window=2).forecast.round(6)
    array([nan, nan,  5.,  7.])
    """

    def __init__(
        self,
        table: NDArray[Any],
        last: NDArray[Any],
        schema: Schema,
        targets: Schema,
        intercept: bool,
        index: Any,
        per_target: bool,
    ) -> None:
        """`last` has the rows that `out=` has no room for: any degrees of freedom, and the forecasts."""
        super().__init__(table, schema, targets, intercept, index)
        self._last, self._is_per_target = last, per_target

    @functools.cached_property
    def forecast(self) -> Any:
        """Each row's prediction by the fit of the row before it, which never saw its target: shape (m,)."""
        return self._per_target(self._last[:, -1])

    @functools.cached_property
    def df_resid(self) -> Any:
        """`nobs - rank`, but as in `Fit` with a `ridge` or a halflife."""
        return self._per_fit(self._last[:, 0]) if self._last.shape[1] > 1 else self.nobs - self.rank

    @property
    def _df_tests(self) -> NDArray[Any]:
        return self._last[:, 1:2] if self._last.shape[1] > 1 else super()._df_tests

    def _per_fit(self, values: NDArray[Any]) -> Any:
        return self._per_target(values) if self._is_per_target else super()._per_fit(values)
