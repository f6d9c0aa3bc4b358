"""What the result of every linear model offers."""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.arithmetic.projection import LinearFunction, Projection
from chanford.accumulators.columns.fitted import FittedColumns
from chanford.accumulators.core.checks import as_number
from chanford.accumulators.core.hints import Hinted
from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.inference.predictions import product_moments
from chanford.accumulators.least_squares.triangle import require_room
from chanford.accumulators.results.report import Report, Section, coefficient_table
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.least_squares.statistics import r_squared
from chanford.sources import Chunk, Data, Name, Options, Schema, Source
from chanford.sources.chunks.chunk import reads_sparse
from chanford.sources.columns.schema import listing


def statistic(compute: Any) -> Any:
    """A property that is computed when first read. What the data cannot define comes out as NaN, quietly."""
    return functools.cached_property(np.errstate(all="ignore")(compute))


class Estimates(Hinted):
    """Coefficients with their uncertainty, and what they predict. A model supplies the abstract members.

    It is immutable. With several targets, a scalar becomes shape (targets,) and a vector (p, targets).
    """

    _function: LinearFunction
    _columns: FittedColumns
    _targets: Schema
    _nan_policy: str

    def __init__(self, function: LinearFunction, columns: FittedColumns, nan_policy: str) -> None:
        vars(self).update(
            _function=function, _columns=columns, _targets=columns.targets, _nan_policy=nan_policy
        )

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed")

    @property
    @abstractmethod
    def _errors(self) -> Matrix:
        """The standard errors, shape (targets, p)."""

    @property
    @abstractmethod
    def _df_tests(self) -> float:
        """The degrees of freedom of t. If they are infinite, tests are normal."""

    @abstractmethod
    def _covariance_roots(self) -> NDArray[np.float64]:
        """For each target, L with L L' = the covariance of the intercept's slot and the coefficients."""

    @abstractmethod
    def _section(self, target: Name) -> Section:
        """The summary of a fit to one target."""

    @statistic
    def names(self) -> list[Name]:
        """The name of each of `params`. Columns without names are "x0", "x1" and so on."""
        names = self._columns.schema.names or [f"x{j}" for j in range(self._columns.schema.width)]
        return ["intercept"] * self._function.intercept + list(names)

    @statistic
    def params(self) -> Any:
        """The intercept, if there is one, and then the coefficients: shape (p,)."""
        return self._per_parameter(self._params)

    @statistic
    def intercept(self) -> Any:
        """The intercept, or 0 without one."""
        return self._per_target(self._function.params[:, 0])

    @statistic
    def coef(self) -> Any:
        """The coefficient of each predictor: shape (d,)."""
        return self._per_parameter(self._function.params[:, 1:])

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
        margins = critical_value(self._df_tests, alpha) * self._errors
        limits = np.stack([(self._params - margins).T, (self._params + margins).T], axis=-1)
        if self._targets.shape:
            return limits.reshape(len(limits), *self._targets.shape, 2)
        return self._parameters.matrix(limits[:, 0], Schema((2,), ("lower", "upper")))

    def cov_params(self) -> Any:
        """The covariance of `params`: shape (p, p), or (targets, p, p)."""
        require_room(len(self.names))
        first = 1 - self._function.intercept
        roots = self._covariance_roots()[:, first:]
        known = np.where(np.isnan(self._errors), np.nan, 1.0)
        matrices = roots @ roots.transpose(0, 2, 1) * known[:, :, None] * known[:, None, :]
        return matrices if self._targets.shape else self._parameters.matrix(matrices[0])

    def summary(self) -> Report:
        """The coefficients and the quality of the fit: text, or tables in a notebook."""
        count, names = len(self._params), self._targets.names
        if not self._targets.shape:
            return Report.of([self._section((names or ["y"])[0])])
        titles = names or [f"y{k}" if count > 1 else "y" for k in range(count)]
        return Report.of([fit._section(titles[k]) for k, fit in self._each_target()])

    def to_frame(self, alpha: float = 0.05) -> Any:
        """A pandas frame with a row for each term, and for each target if there are several."""
        import pandas

        margins = critical_value(self._df_tests, alpha) * self._errors
        tests = (np.asarray(each).reshape(len(self.names), -1).T for each in (self.tvalues, self.pvalues))
        fields = self._params, self._errors, *tests, self._params - margins, self._params + margins
        index = pandas.Index(self.names, name="term", tupleize_cols=False)
        if self._targets.shape:
            targets = pandas.Index(self._targets.names or range(self._targets.width), tupleize_cols=False)
            index = pandas.MultiIndex.from_product([targets, index], names=["target", "term"])
        names = "estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"
        return pandas.DataFrame({name: each.ravel() for name, each in zip(names, fields, strict=True)}, index)

    def _effect_names(self) -> list[Name]:
        """Those of any absorbed effects."""
        return []

    def _each_target(self) -> Iterator[tuple[int, "Estimates"]]:
        """The position of each target that has a fit, and that fit."""
        yield 0, self

    def _find_target(self, which: Name) -> tuple[int, Schema]:
        """The position and the schema of a target, given its name or position."""
        targets = self._targets
        names = targets.names or ()
        if which not in names and which not in range(targets.width):
            raise ValueError(
                f"no target {which!r}: the targets are [{listing(names or range(targets.width))}]"
            )
        k = names.index(which) if which in names else range(targets.width).index(which)  # type: ignore[arg-type]
        return k, Schema((), names[k : k + 1] or None, targets.pandas, targets.chosen)

    def predict(
        self, X: Data, *, out: Any = None, threads: int | None = None, progress: bool | None = None
    ) -> Any:
        """The fitted value of each row of X: shape (n,), or (n, targets)."""
        source = self._columns.open(X, self._options(threads, progress))
        return self._map_targets(source, self._predictions, out)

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
        source = self._columns.open_with_targets(X, y, self._options(threads, progress))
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
        options = self._options(threads, progress)
        source = self._columns.open_with_targets(X, y, options, fweights=fweights, aweights=aweights)
        residuals, k = self._residuals_in(source), len(self._params)
        alone = residuals.matrix.copy()
        alone[: self._columns.schema.width] = 0  # which leaves y itself
        summarise = functools.partial(_moments_of_both, residuals, residuals._replace(matrix=alone))
        moments = source.reduce(summarise, Moments.absorb).require_rows()
        variances, bias = moments.variances(ddof=0), moments.means()[:k]
        return self._per_target(r_squared(variances[:k] + bias**2, variances[k:]))

    def _map_targets(self, source: Source, projection: Projection, out: Any) -> Any:
        return self._fill_targets(source, projection.products, out)

    def _fill_targets(self, source: Source, fill: Callable[[Chunk, Any], object], out: Any) -> Any:
        values, names = source.map(fill, self._targets.shape, out), self._targets.names
        return source.label_rows(values, list(names) if names else None, names[0] if names else None)

    def _options(self, threads: int | None, progress: bool | None) -> Options:
        return Options(self._nan_policy, threads, progress)

    @functools.cached_property
    def _predictions(self) -> Projection:
        return self._function.predictions()

    @functools.cached_property
    def _residuals(self) -> Projection:
        return self._function.residuals()

    def _residuals_in(self, source: Source) -> Projection:
        """The residuals of the source's rows, whose named targets may come in another order."""
        residuals, p = self._residuals, self._columns.schema.width
        if source.targets and source.targets.width > 1 and (order := source.targets.order_in(self._targets)):
            if residuals.targets is not None:
                return residuals._replace(targets=np.argsort(order))
            rows = [*range(p), *(p + k for k in order)]
            return residuals._replace(origin=residuals.origin[:, rows], matrix=residuals.matrix[rows])
        return residuals

    def _table_of_tests(self) -> list[list[str]]:
        columns = self.params, self.bse, self.tvalues, self.pvalues
        return coefficient_table(self.names, *columns, statistic="z" if self._df_tests == math.inf else "t")

    @property
    def _params(self) -> Matrix:
        return self._function.params[:, 1 - self._function.intercept :]

    def _labels(self, count: int) -> Schema:
        """The schema of the last `count` parameters."""
        pandas = self._columns.schema.pandas or self._targets.pandas
        return Schema((count,), tuple(self.names[len(self.names) - count :]) if pandas else None, pandas)

    @property
    def _parameters(self) -> Schema:
        return self._labels(len(self.names))

    def _per_parameter(self, values: Matrix) -> Any:
        labels, values = self._labels(values.shape[1]), read_only(values)
        if len(self._targets.shape) > 1 or self._targets.grid:
            return self._targets.stack(values.T, "term", self.names[len(self.names) - values.shape[1] :])
        return labels.matrix(values.T, self._targets) if self._targets.shape else labels.vector(values[0])

    def _per_target(self, values: Floats) -> Any:
        return self._targets.vector(read_only(values))


@reads_sparse
def _moments_of_both(first: Projection, second: Projection, chunk: Chunk) -> Moments:
    return Moments(np.vstack([product_moments(each, chunk).states for each in (first, second)]))


def read_only(values: NDArray[np.float64]) -> NDArray[np.float64]:
    values = values.copy()
    values.flags.writeable = False
    return values


def critical_value(df: Any, alpha: float) -> Any:
    """Student's t for two-sided limits."""
    from scipy.special import stdtrit

    if not 0 < as_number(alpha, "alpha") < 1:
        raise ValueError(f"alpha must lie between 0 and 1, as 0.05 does for 95% limits; got {alpha}")
    distinct, positions = np.unique(df, return_inverse=True)  # each takes microseconds
    return -stdtrit(distinct, alpha / 2)[positions].reshape(np.shape(df))
