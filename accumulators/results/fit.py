"""`Fit`: the result of a regression, and the passes that apply it to rows."""

import functools
import warnings
from typing import Any, NoReturn, Self

import numpy as np

from chanford.accumulators.arithmetic.projection import Projection
from chanford.accumulators.columns.encoding import Encoding
from chanford.accumulators.columns.fitted import Matching
from chanford.accumulators.core.accumulator import NO_ROWS
from chanford.accumulators.core.hints import Hinted, stack_level
from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.inference.hypotheses import FTest, restriction_matrix, whiten_restrictions
from chanford.accumulators.inference.influence import Influence
from chanford.accumulators.inference.predictions import Limits, product_moments
from chanford.accumulators.inference.same_rows import expecting_rows_of
from chanford.accumulators.inference.sandwich import Sandwich
from chanford.accumulators.inference.scores import check_cov_type, estimate_sandwich
from chanford.accumulators.least_squares.solution import CollinearityWarning, Solution
from chanford.accumulators.least_squares.triangle import require_room
from chanford.accumulators.results.estimates import Estimates
from chanford.accumulators.results.report import Report, report_on
from chanford.kernels.least_squares.statistics import r_squared
from chanford.sources import Data, Name, NanPolicy, Schema, Source
from chanford.sources.columns.schema import listing


class Fit(Estimates, Matching, Hinted):
    """A least squares fit, from `cf.ols` or `Regression.fit`. It is immutable, and holds no rows.

    >>> import chanford as cf
    >>> fit = cf.ols([0, 1, 2, 3], [1, 3, 2, 5])
    >>> fit.params, fit.bse.round(3), round(fit.rsquared, 3)
    (array([1.1, 1.1]), array([0.972, 0.52 ]), 0.691)
    >>> fit.predict([10])
    array([12.1])
    """

    def __init__(
        self,
        solution: Solution,
        inputs: Schema,
        targets: Schema,
        nan_policy: NanPolicy,
        kept: list[int] | None = None,
        encoding: Encoding | None = None,
    ) -> None:
        schema = inputs
        if kept is not None:
            names = tuple(inputs.names[j] if inputs.names else f"x{j}" for j in kept)
            schema = Schema((len(kept),), names, inputs.pandas, inputs.chosen)
        vars(self).update(
            _solution=solution,
            _schema=schema,
            _targets=targets,
            _nan_policy=nan_policy,
            _inputs=inputs,
            _kept=kept,
            _encoding=encoding,
        )

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a Fit cannot be changed")

    def __repr__(self) -> str:
        quality = f"{len(self._params)} targets" if self._targets.shape else f"R^2 = {self.rsquared:.4g}"
        return f"<Fit: {self.nobs:,} rows, {len(self.names)} parameters, {quality}>"

    def target(self, which: Name) -> "Fit":
        """The fit to one of several targets, by name or position."""
        solution, targets = self._solution, self._targets
        names = list(targets.names or ())
        if which not in names and which not in range(targets.width):
            raise ValueError(f"no target {which!r}: the targets are {names or list(range(targets.width))}")
        k = names.index(which) if which in names else range(targets.width).index(which)  # type: ignore[arg-type]
        triangle = solution.triangle.take([*range(solution.predictors), solution.predictors + k])
        one = solution._replace(
            triangle=triangle, params=solution.params[k : k + 1], ssr=solution.ssr[k : k + 1]
        )
        schema = Schema((), tuple(names[k : k + 1]) or None, targets.pandas, targets.chosen)
        sandwich = self._sandwich and self._sandwich._replace(
            roots=self._sandwich.roots[k : k + 1], floors=self._sandwich.floors[k : k + 1]
        )
        return Fit(one, self._inputs, schema, self._nan_policy, self._kept, self._encoding)._with_sandwich(
            sandwich
        )

    def f_test(self, restrictions: Any, values: Any = 0.0) -> FTest:
        """Test that some parameters are all zero, or that `C @ params == values`, by `cov_type`.

        `restrictions` is names, where that of a categorical column stands for all its dummies, or the
        matrix C, shape (q, p). A row of C may be a mapping, such as `{"a": 1, "b": -1}`. The statistic is NaN
        if the data does not identify what is tested.

        >>> import chanford as cf
        >>> test = cf.ols([0, 1, 2, 3], [1, 3, 2, 5]).f_test(["x0"])
        >>> round(test.fvalue, 3), round(test.pvalue, 3)
        (4.481, 0.168)
        """
        from scipy.special import fdtrc

        require_room(self._solution.triangle.width)
        matrix = restriction_matrix(
            restrictions, self.names, self._encoding.predictors() if self._encoding else {}
        )
        count, values = len(matrix), np.asarray(values, float)
        if values.shape not in ((), (count,)) or not np.isfinite(values).all():
            raise ValueError(f"values must be a finite number, or one for each of {count} restrictions")
        statistics = self._f_along(*whiten_restrictions(self._solution, matrix, values))
        pvalues = fdtrc(count, self._df_tests, statistics)
        return FTest(self._per_target(statistics), self._per_target(pvalues), count, self._df_tests)

    def with_cov(
        self,
        X: Data,
        y: Data = None,
        cov_type: str | None = None,
        *,
        maxlags: int | None = None,
        cluster: Data = None,
        fweights: Data = None,
        aweights: Data = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> "Fit":
        """This fit with other standard errors, by a pass over all its rows, with the weights that they had.

        The arguments are those of `cf.ols`, but `cov_type` is "HC3" unless `cluster` is given.

        >>> import chanford as cf
        >>> x, y = [0, 1, 2, 3], [1, 3, 2, 5]
        >>> cf.Regression().update(x, y).fit().with_cov(x, y, "HC0").bse.round(3)
        array([0.372, 0.238])
        """
        cov_type = cov_type or ("HC3" if cluster is None else "cluster")
        cov_type = check_cov_type(cov_type, maxlags, cluster is not None, self._solution.ridge)
        if cov_type == "nonrobust":
            return self._with_sandwich(None)
        options = self._weights_again("with_cov", fweights, aweights)
        options.update(
            keys=cluster,
            keys_argument="cluster",
            passes=len(self._params),
            threads=threads,
            progress=progress,
        )
        source = self._open_with_targets(X, y, **options)
        if cov_type == "HAC" and source.may_change:  # one pass could not show that the order is chance
            source.pin()
        residuals = self._residuals_in(source)
        source = expecting_rows_of(self._solution, residuals, source)
        return self._with_sandwich(estimate_sandwich(self._solution, residuals, source, cov_type, maxlags))

    def _with_sandwich(self, sandwich: Sandwich | None) -> "Fit":
        fit = Fit(self._solution, self._inputs, self._targets, self._nan_policy, self._kept, self._encoding)
        vars(fit)["_sandwich"] = sandwich
        return fit

    def summary(self) -> Report:
        """The coefficients and the quality of the fit: text, or tables in a notebook."""
        fits = (
            [self.target(k) for k in self._targets.names or range(len(self._params))]
            if self._targets.shape
            else [self]
        )
        return report_on(fits)

    def predict(
        self, X: Data, *, out: Any = None, threads: int | None = None, progress: bool | None = None
    ) -> Any:
        """The fitted value of each row of X: shape (n,), or (n, targets)."""
        source = self._open(X, threads=threads, progress=progress)
        return self._map_targets(source, self._predictions, out)

    def predict_interval(
        self,
        X: Data,
        alpha: float = 0.05,
        *,
        of: str = "observation",
        aweights: Data = None,
        out: Any = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        """Lower and upper limits for each row of X: shape (n, 2), or (n, targets, 2).

        They are limits `of` a new "observation", or of its "mean". If the fit has `aweights`, an
        observation needs its own, on the same scale: from the same column, unless they are given.
        """
        if of not in ("observation", "mean"):
            raise ValueError(f'of must be "observation" or "mean"; got {of!r}')
        solution, critical = self._solution, self._critical_value(alpha)
        known = solution.triangle.weighted_by
        if aweights is None and of == "observation" and "aweights" in known and not solution.forgets:
            aweights = known["aweights"]
            if aweights is None:
                raise ValueError(
                    "this fit has aweights, so the limits of an observation depend on its own: "
                    'pass aweights=, or of="mean"'
                )
        source = self._open(X, aweights=aweights, threads=threads, progress=progress)
        fill = Limits(
            self._predictions,
            solution.whitening(),
            self._sandwich,
            self._classical_scales,
            critical,
            of == "observation",
        ).fill
        limits = source.map(fill, (*self._targets.shape, 2), out)
        return limits if self._targets.shape else source.label_rows(limits, ["lower", "upper"])

    def residuals(
        self,
        X: Data,
        y: Data = None,
        *,
        out: Any = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        """y less its fitted value, for each row: shape (n,), or (n, targets)."""
        source = self._open_with_targets(X, y, threads=threads, progress=progress)
        return self._map_targets(source, self._residuals_in(source), out)

    def score(
        self,
        X: Data,
        y: Data = None,
        fweights: Data = None,
        aweights: Data = None,
        *,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        """R^2 on these rows, always about their own mean, and weighted only by the weights given here."""
        source = self._open_with_targets(
            X, y, fweights=fweights, aweights=aweights, threads=threads, progress=progress
        )
        residuals, k = self._residuals_in(source), len(self._params)
        both = np.hstack([residuals.matrix, residuals.matrix])
        both[: self._solution.predictors, k:] = 0  # which leaves y itself
        origin = residuals.origin
        summarise = functools.partial(
            product_moments, Projection(origin, matrix=both, offsets=np.zeros(2 * k))
        )
        moments = source.reduce(summarise, Moments.absorb)
        if moments.is_empty():
            raise ValueError(NO_ROWS)
        variances, bias = moments.variances(ddof=0), moments.means()[:k]
        return self._per_target(r_squared(variances[:k] + bias**2, variances[k:]))

    def influence(
        self,
        X: Data,
        y: Data = None,
        fweights: Data = None,
        aweights: Data = None,
        *,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Influence:
        """Leverage and deletion diagnostics for any rows of the fit, which need the weights that they had."""
        if len(self._params) > 1:
            raise ValueError(
                "influence is for one target at a time: use fit.target(name or position).influence(X, y)"
            )
        weights = self._weights_again("influence", fweights, aweights)
        reopen = functools.partial(
            self._open_with_targets, X, y, **weights, threads=threads, progress=progress
        )
        return Influence(self._solution, self.names, float(self._classical_scales[0]), self.df_resid, reopen)

    def _warn_if_collinear(self) -> Self:
        solution = self._solution
        if solution.rank < solution.predictors + solution.intercept and (
            unknown := np.flatnonzero(np.isnan(solution.variances[1 - solution.intercept :])).tolist()
        ):
            listed = listing([self.names[j] for j in unknown], most=20)
            warnings.warn(
                f"the rank is {self.rank} of {len(self.names)}, because these depend on each other: "
                f"{listed}. The coefficients have the least norm, and those standard errors are NaN.",
                CollinearityWarning,
                stacklevel=stack_level(),
            )
        return self

    @functools.cached_property
    def _predictions(self) -> Projection:
        return self._solution.predictions()

    def _map_targets(self, source: Source, projection: Projection, out: Any) -> Any:
        values, names = source.map(projection.products, self._targets.shape, out), self._targets.names
        return source.label_rows(values, list(names) if names else None, names[0] if names else None)
