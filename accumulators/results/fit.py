"""`Fit`: the result of least squares, with its tests, other standard errors and influence."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from chanford.accumulators.columns.fitted import FittedColumns
from chanford.accumulators.inference.hypotheses import (
    FTest,
    parse_restrictions,
    restriction_matrix,
    restriction_values,
    whiten_restrictions,
)
from chanford.accumulators.inference.influence import Influence
from chanford.accumulators.inference.predictions import Limits
from chanford.accumulators.inference.same_rows import expecting_rows_of
from chanford.accumulators.inference.sandwich import Sandwich
from chanford.accumulators.inference.scores import check_cov_type, estimate_sandwich
from chanford.accumulators.least_squares.solution import Solution
from chanford.accumulators.least_squares.triangle import require_room
from chanford.accumulators.results.estimates import Estimates, critical_value
from chanford.accumulators.results.quality import Quality
from chanford.sources import Data, Expected, Name
from chanford.sources.passes.source import nothing


class Fit(Quality):
    """A least squares fit, from `cf.ols` or `Regression.fit`. It is immutable, and holds no rows.

    >>> import chanford as cf
    >>> fit = cf.ols([0, 1, 2, 3], [1, 3, 2, 5])
    >>> fit.params, fit.bse.round(3), round(fit.rsquared, 3)
    (array([1.1, 1.1]), array([0.972, 0.52 ]), 0.691)
    >>> fit.predict([10])
    array([12.1])
    """

    def __init__(
        self, solution: Solution, columns: FittedColumns, nan_policy: str, sandwich: Sandwich | None = None
    ) -> None:
        super().__init__(solution.function, columns, nan_policy)
        vars(self).update(_solution=solution, _sandwich=sandwich)
        if solution.twin and not solution.ridge:
            vars(self).update(_sandwich=self._faded_sandwich())

    def __repr__(self) -> str:
        quality = f"{len(self._params)} targets" if self._targets.shape else f"R^2 = {self.rsquared:.4g}"
        return f"<Fit: {self.nobs:,} rows, {len(self.names)} parameters, {quality}>"

    def target(self, which: Name) -> "Fit":
        """The fit to one of several targets, by name or position."""
        k, schema = self._find_target(which)
        sandwich = self._sandwich and self._sandwich._replace(
            roots=self._sandwich.roots[k : k + 1], floors=self._sandwich.floors[k : k + 1]
        )
        return Fit(
            self._solution.target(k), self._columns._replace(targets=schema), self._nan_policy, sandwich
        )

    def _each_target(self) -> Iterator[tuple[int, Estimates]]:
        return enumerate(map(self.target, self._targets.names or range(self._targets.width)))

    def f_test(self, restrictions: Any, values: Any = 0.0) -> FTest:
        """Test that some parameters are all zero, or that `C @ params == values`, by `cov_type`.

        `restrictions` is names, where that of a categorical column stands for all its dummies, or the
        matrix C, shape (q, p). A row of C may be a mapping, such as `{"a": 1, "b": -1}`. Or it is text, such
        as `"a = b, c = 1"`. The statistic is NaN if the data does not identify what is tested.

        >>> import chanford as cf
        >>> test = cf.ols([0, 1, 2, 3], [1, 3, 2, 5]).f_test(["x0"])
        >>> round(test.fvalue, 3), round(test.pvalue, 3)
        (4.481, 0.168)
        """
        from scipy.special import chdtrc, fdtrc

        require_room(self._solution.predictors)
        encoding = self._columns.encoding
        if isinstance(restrictions, str) and "=" in restrictions and restrictions not in self.names:
            if np.any(values):
                raise ValueError("restrictions that are text have their own values: leave values= out")
            restrictions, values = parse_restrictions(restrictions, self.names)
        matrix = restriction_matrix(restrictions, self.names, encoding.predictors() if encoding else {})
        count, values = len(matrix), restriction_values(values, restrictions, matrix, self.names)
        statistics = self._f_along(*whiten_restrictions(self._solution, matrix, values))
        is_normal = self._df_tests == np.inf
        pvalues = chdtrc(count, count * statistics) if is_normal else fdtrc(count, self._df_tests, statistics)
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
        solution, sandwich = self._solution, None
        if cov_type != "nonrobust":
            weights = self._roles_again("with_cov", fweights, aweights, cluster)
            options, expected = self._options(threads, progress), Expected(passes=len(self._params))
            source = self._columns.open_with_targets(X, y, options, expected, **weights)
            if cov_type == "HAC" and source.may_change:  # one pass could not show that the order is chance
                source.pin()
            residuals = solution.with_leverages(self._residuals_in(source))
            if residuals.targets is None:
                source = expecting_rows_of(solution, residuals, source)
            else:  # each later pass has only one of the many targets
                expecting_rows_of(solution, residuals, source).reduce(nothing, nothing)
            sandwich = estimate_sandwich(solution, residuals, source, cov_type, maxlags)
        return Fit(solution, self._columns, self._nan_policy, sandwich)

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
        solution, critical = self._solution, float(critical_value(self._df_tests, alpha))
        known = solution.triangle.weighted_by
        is_unweighted = solution.faded and not (solution.faded.log_precision or known.get("aweights"))
        if aweights is None and of == "observation" and "aweights" in known and not is_unweighted:
            aweights = known["aweights"]
            if aweights is None:
                raise ValueError(
                    "this fit has aweights, so the limits of an observation depend on its own: "
                    'pass aweights=, or of="mean"'
                )
        source = self._columns.open(X, self._options(threads, progress), aweights=aweights)
        fill = Limits(
            solution.with_leverages(self._predictions),
            solution.whitening(),
            self._sandwich,
            self._classical_scales,
            critical,
            of == "observation",
        ).fill
        limits = source.map(fill, (*self._targets.shape, 2), out)
        return limits if self._targets.shape else source.label_rows(limits, ["lower", "upper"])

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
        weights = self._influence_roles(fweights, aweights)
        reopen = functools.partial(
            self._columns.open_with_targets, X, y, self._options(threads, progress), **weights
        )
        return Influence(self._solution, self.names, float(self._classical_scales[0]), self.df_resid, reopen)

    def _influence_roles(self, fweights: Data, aweights: Data) -> dict[str, Data]:
        if len(self._params) > 1:
            raise ValueError(
                "influence is for one target at a time: use fit.target(name or position).influence(X, y)"
            )
        return self._roles_again("influence", fweights, aweights)

    def _roles_again(
        self, method: str, fweights: Data, aweights: Data, cluster: Data = None
    ) -> dict[str, Data]:
        """The weights given, or else the columns that held the fit's, and what omitted its rows."""
        if self._solution.forgets:
            raise ValueError(f"{method} needs each row's weight, which a fit with a halflife does not know")
        weights, known = {"fweights": fweights, "aweights": aweights}, self._solution.triangle.weighted_by
        for kind, given in weights.items():
            if given is None and kind in known:
                if known[kind] is None:
                    raise ValueError(f"this fit has {kind}, so {method} needs them too: pass {kind}=")
                weights[kind] = known[kind]
            elif given is not None and kind not in known:
                raise ValueError(f"this fit has no {kind}, so {method} cannot take any")
        for k, name in enumerate(self._columns.omitted_by):
            if name is None and cluster is None:
                raise ValueError(
                    f"this fit omitted the rows that lack a cluster label, and {method} cannot tell which. "
                    "Leave them out before fitting, or give cluster= as a column's name."
                )
            weights[f"omitted_by[{k}]"] = name
        return weights | {"cluster": cluster}
