"""`TargetFits`: least squares in which each target has its own rows."""

import contextlib
import functools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.arithmetic.projection import LinearFunction, Projection
from chanford.accumulators.columns.fitted import FittedColumns
from chanford.accumulators.core.accumulator import as_counts
from chanford.accumulators.core.hints import stack_level
from chanford.accumulators.inference.one_target import only_target
from chanford.accumulators.inference.sandwich import Sandwich
from chanford.accumulators.inference.scores import OneCluster, estimate_sandwich
from chanford.accumulators.least_squares.own_rows import OwnRows
from chanford.accumulators.least_squares.solution import CollinearityWarning, Solution
from chanford.accumulators.results.estimates import Estimates, statistic
from chanford.accumulators.results.fit import Fit
from chanford.accumulators.results.report import Section
from chanford.kernels.jit import Matrix
from chanford.kernels.least_squares.many_fits import DF_RESID, NOBS, RANK, RSQUARED, SCALE
from chanford.kernels.states.chan import two_sum
from chanford.sources import Name, Source
from chanford.sources.columns.schema import listing


class TargetFits(Estimates):
    """The result of `cf.ols` with `nan_policy="per_target"`.

    Names mean what they do in a `Fit` of several targets, but `nobs`, `rank` and `df_resid` have a value for
    each target too. A target with no rows has NaN.

    >>> import numpy as np
    >>> import chanford as cf
    >>> Y = [[1, np.nan], [3, 2], [5, 1], [np.nan, 0]]
    >>> fits = cf.ols([0, 1, 2, 3], Y, nan_policy="per_target")
    >>> fits.coef.round(6), fits.nobs
    (array([[ 2., -1.]]), array([3, 3]))
    """

    _summary: OwnRows
    _ridge: float
    _table: Matrix  # a column for each target, with the rows of `many_fits`
    _sandwiches: dict[int, Sandwich]

    def __init__(
        self, summary: OwnRows, columns: FittedColumns, intercept: bool, ridge: float, threads: int | None
    ) -> None:
        p, (table, means) = summary.shared.predictors, summary.solved(intercept, ridge, threads)
        params, origin = np.zeros((len(means), 1 + p)), np.zeros((2, p + len(means)))
        params[:, 1 - intercept :] = table[: p + intercept].T
        if intercept:  # each fit's value at the point that all share
            origin[:, :p] = summary.shared.mean_pair()[:, :p]
            rises = np.einsum("tj,tj->t", (origin[:, :p] - means[:, :, :p]).sum(axis=1), params[:, 1:])
            origin[:, p:] = two_sum(means[:, 0, p], means[:, 1, p] + rises)
        super().__init__(LinearFunction(params, origin, intercept), columns, "omit")
        vars(self).update(_summary=summary, _ridge=ridge, _table=table, _sandwiches={})

    def __repr__(self) -> str:
        return f"<TargetFits: {len(self._params):,} targets, {len(self.names)} parameters>"

    def target(self, which: Name) -> Fit:
        """The whole `Fit` of one target, by name or position."""
        k, schema = self._find_target(which)
        return Fit(self._solution(k), self._columns._replace(targets=schema), "omit", self._sandwiches.get(k))

    @statistic
    def nobs(self) -> Any:
        """The number of rows that each target has, each counted `fweights` times."""
        return self._per_target(as_counts(self._after[NOBS], whole=True))

    @statistic
    def rank(self) -> Any:
        """The number of independent columns in each target's rows, the intercept's included."""
        return self._per_target(self._after[RANK])

    @statistic
    def df_resid(self) -> Any:
        """`nobs - rank`. With `ridge`, the trace of the hat matrix takes the place of the rank."""
        return self._per_target(
            self._after[DF_RESID] if self._ridge else self._after[NOBS] - self._after[RANK]
        )

    @statistic
    def scale(self) -> Any:
        """The variance of each target's errors."""
        return self._per_target(self._after[SCALE])

    @statistic
    def rmse(self) -> Any:
        """The residual standard error, `sqrt(scale)`."""
        return self._per_target(np.sqrt(self._after[SCALE]))

    @statistic
    def rsquared(self) -> Any:
        """The share of each target's sum of squares that its fit explains."""
        return self._per_target(self._after[RSQUARED])

    def _warn_if_collinear(self) -> None:
        names = self._targets.names or range(self._targets.width)
        short = [names[k] for k in np.flatnonzero(self._after[RANK] < len(self.names)).tolist()]
        if short and not self._ridge:
            warnings.warn(
                f"columns depend on each other in the rows of these targets: {listing(short)}. Their "
                "coefficients have the least norm, and those standard errors are NaN.",
                CollinearityWarning,
                stacklevel=stack_level(),
            )

    def _estimate_sandwiches(self, source: Source, cov_type: str, maxlags: int | None) -> None:
        """One pass for each target that has rows to spare, before the result is handed over."""
        self._errors[:], names = np.nan, self._targets.names or range(self._targets.width)
        for k in np.flatnonzero(self._after[NOBS] > np.maximum(self._after[RANK], maxlags or 0)).tolist():
            one = self._solution(k)
            with contextlib.suppress(OneCluster):
                self._sandwiches[k] = estimate_sandwich(
                    one, one.residuals(), only_target(source, k), cov_type, maxlags
                )
                self._errors[k] = self.target(names[k])._errors[0]

    def _solution(self, k: int) -> Solution:
        triangle = self._summary.triangle(k).require_rows()
        return Solution.of(triangle, triangle.width - 1, self._function.intercept, self._ridge)

    def _each_target(self) -> Iterator[tuple[int, Estimates]]:
        names = self._targets.names or range(self._targets.width)
        return ((k, self.target(names[k])) for k in np.flatnonzero(self._after[NOBS]).tolist())

    @property
    def _after(self) -> Matrix:
        return self._table[2 * len(self.names) :]

    @property
    def _errors(self) -> Matrix:
        return self._table[len(self.names) : 2 * len(self.names)].T

    @property
    def _df_tests(self) -> Any:
        df = self._after[NOBS] - self._after[RANK]
        df[list(self._sandwiches)] = [sandwich.df for sandwich in self._sandwiches.values()]
        return df[:, None]

    def _covariance_roots(self) -> NDArray[np.float64]:
        size = self._function.params.shape[1]
        roots = np.zeros((len(self._params), size, size))
        for k, fit in self._each_target():
            root = fit._covariance_roots()[0]
            roots[k, :, : root.shape[1]] = root
        return roots

    def _section(self, target: Name) -> Section:
        return self.target(0)._section(target)

    @functools.cached_property
    def _residuals(self) -> Projection:
        return self._function.residuals(by_cell=True)
