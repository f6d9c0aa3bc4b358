"""`GroupedVariance`, `GroupedCovariance` and `GroupedRegression`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from chanford.accumulators.arithmetic.projection import has_many_targets
from chanford.accumulators.core.accumulator import Held, as_counts
from chanford.accumulators.core.checks import check_ddof, check_intercept, require_table
from chanford.accumulators.covariance.accumulators import Covariance, Variance
from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.grouped.by_key import GroupedAccumulator, per_key
from chanford.accumulators.grouped.fits import GroupedFit, require_keys
from chanford.accumulators.grouped.summaries import MomentGroups, key_index
from chanford.accumulators.grouped.triangles import TriangleGroups
from chanford.accumulators.grouped.variances import VarianceGroups
from chanford.accumulators.least_squares.categorical_triangle import CategoricalTriangle
from chanford.accumulators.least_squares.passes import summarise_triangle, weights_of
from chanford.accumulators.least_squares.trapezoid import as_trapezoid
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.accumulators.regression.categorical import CategoricalAccumulator
from chanford.accumulators.regression.regression import Regression
from chanford.accumulators.saving.fields import Fields
from chanford.kernels.grouped.states import read_matrices
from chanford.kernels.states import scatter
from chanford.kernels.states.views import Scatters
from chanford.sources import Axis, Data, Dim, Name, NanPolicy, Options, Schema, Source
from chanford.sources.columns.grid import Grid
from chanford.sources.columns.pandas_results import label_matrices
from chanford.sources.system.threads import check_threads


class GroupedVariance(GroupedAccumulator[VarianceGroups]):
    """The mean and variance of each column for each key, in O(groups x d) memory.

    It takes what `Variance` takes. With `nan_policy="omit"` only the missing cell is dropped, so `count`,
    `weight` and `n_omitted` have a value for each column too.

    >>> import chanford as cf
    >>> g = cf.GroupedVariance().update([[1, 0], [5, 5], [3, 4], [7, 5]], by=["b", "a", "b", "a"])
    >>> g.var()
    array([[2., 0.],
           [2., 8.]])
    """

    _omits_rows = False
    _saved_settings = ("nan_policy",)

    def __init__(self, nan_policy: NanPolicy = "raise") -> None:
        super().__init__(nan_policy)

    def update(
        self,
        X: Data,
        fweights: Data = None,
        aweights: Data = None,
        *,
        by: Data,
        axis: Axis = 0,
        dim: Dim = None,
        columns: Sequence[Name] | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Add the rows of X, shape (n, ...), to the groups `by`: n keys, or a column's name."""
        options = Options(self.nan_policy, threads, progress, columns, None, axis, dim)
        return self._add(self._open(X, options, by=require_keys(by), fweights=fweights, aweights=aweights))

    def update_one(self, row: Any, fweights: Any = None, aweights: Any = None, *, by: Any) -> Self:
        """Add one row, an array or a mapping, to the group `by`: its key, or the entry that holds that."""
        return self._add_row(VarianceGroups, Variance(self.nan_policy), by, row, fweights, aweights)

    def mean(self) -> Any:
        """Each group's means, shape (groups, d)."""
        held = self._read()
        return per_key(held, held.summary.means(), shaped=True)

    def var(self, ddof: float = 1) -> Any:
        """Each group's variances, shape (groups, d). NaN where there are too few rows."""
        held = self._read()
        return per_key(held, held.summary.variances(check_ddof(ddof)), shaped=True)

    def std(self, ddof: float = 1) -> Any:
        """Each group's standard deviations, shape (groups, d)."""
        return self.var(ddof) ** 0.5

    def __getitem__(self, key: Any) -> Variance:
        """One group, as an accumulator of its own."""
        group = Variance(self.nan_policy)
        group._absorb(self._group(key), references=self._references)
        return group

    def _total(self, field: str, whole: bool) -> Any:
        if not (held := self._held):
            return super()._total(field, whole)
        held = held._replace(summary=held.summary.as_declared())
        totals = as_counts(held.summary.totals_of(field), whole)
        if self.nan_policy == "omit" or (totals != totals[:, :1]).any():
            return per_key(held, totals, shaped=True)
        return per_key(held, totals[:, 0])

    def _summarise(self, source: Source) -> VarianceGroups:
        return VarianceGroups.of(source)

    @staticmethod
    def _summary_from(fields: Fields, schema: Schema, width: int) -> VarianceGroups:
        return VarianceGroups.from_fields(fields, Moments.from_fields(fields["blank"], 1, count=width))


class GroupedCovariance(GroupedAccumulator[MomentGroups]):
    """A mean and covariance matrix for each key. Keys may come in any order, and new ones in any update.

    >>> import chanford as cf
    >>> g = cf.GroupedCovariance().update([[1, 0], [5, 5], [3, 4], [7, 5]], by=["b", "a", "b", "a"])
    >>> g.keys, g.count
    (array(['a', 'b'], dtype='<U1'), array([2, 2]))
    >>> g["b"].cov()
    array([[2., 4.],
           [4., 8.]])
    """

    _saved_settings = ("nan_policy",)

    def __init__(self, nan_policy: NanPolicy = "raise") -> None:
        super().__init__(nan_policy)

    def update(
        self,
        X: Data,
        fweights: Data = None,
        aweights: Data = None,
        *,
        by: Data,
        axis: Axis = 0,
        dim: Dim = None,
        columns: Sequence[Name] | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Add the rows of X, shape (n, d), to the groups `by`: n keys, or a column's name."""
        options = Options(self.nan_policy, threads, progress, columns, None, axis, dim)
        source = self._open(X, options, by=require_keys(by), fweights=fweights, aweights=aweights)
        if source.schema.shape:  # with a key for each value, 1-D data is one column
            require_table(source.schema)
        return self._add(source)

    def update_one(self, row: Any, fweights: Any = None, aweights: Any = None, *, by: Any) -> Self:
        """Add one row, shape (d,) or a mapping, to the group `by`: its key, or the entry that holds that."""
        return self._add_row(MomentGroups, Covariance(self.nan_policy), by, row, fweights, aweights)

    def var(self, ddof: float = 1) -> Any:
        """Each group's variances, shape (groups, d). NaN for a group with too few rows."""
        held = self._read()
        variances = np.empty((len(held.summary.keys), held.schema.width))
        scatter.read_variances(held.summary.states, check_ddof(ddof), variances.reshape(-1))
        return per_key(held, variances)

    def std(self, ddof: float = 1) -> Any:
        """Each group's standard deviations, shape (groups, d)."""
        return self.var(ddof) ** 0.5

    def cov(self, ddof: float = 1) -> Any:
        """Each group's covariance matrix, shape (groups, d, d). NaN for a group with too few rows."""
        return self._matrices(check_ddof(ddof), correlate=False)

    def corr(self) -> Any:
        """Each group's correlation matrix, shape (groups, d, d). NaN where a column is constant."""
        return self._matrices(0.0, correlate=True)

    def pooled(self) -> Covariance:
        """The covariance within the groups: `cov()` divides by n - groups. The mean is that of all rows."""
        held, pooled = self._read(), Covariance(self.nan_policy)
        (moments := held.summary.blank.copy()).states = Scatters(held.summary.states).pooled()
        pooled._absorb(Held(moments, held.schema), references=self._references)
        return pooled

    def __getitem__(self, key: Any) -> Covariance:
        """One group, as an accumulator of its own."""
        group = Covariance(self.nan_policy)
        group._absorb(self._group(key), references=self._references)
        return group

    def _summarise(self, source: Source) -> MomentGroups:
        return MomentGroups.of(source)

    @staticmethod
    def _summary_from(fields: Fields, schema: Schema, width: int) -> MomentGroups:
        return MomentGroups.from_fields(fields, Moments.from_fields(fields["blank"], width))

    def _matrices(self, ddof: float, correlate: bool) -> Any:
        held = self._read()
        states, width, index = held.summary.states, held.schema.width, key_index(held)
        matrices = np.empty((len(states), width, width))
        read_matrices(states, ddof, correlate, matrices.reshape(len(states), -1))
        if grid := held.schema.grid:
            return (Grid.line("group", held.summary.keys.copy()) + grid + grid).label(matrices)
        return matrices if index is None else label_matrices(matrices, index, held.schema)


class GroupedRegression(GroupedAccumulator[TriangleGroups], CategoricalAccumulator[TriangleGroups]):
    """A least squares fit for each key. A tiny, constant or collinear group gets its fit of least norm.

    >>> import chanford as cf
    >>> r = cf.GroupedRegression().update([0, 0, 1, 1, 5], [1, 4, 3, 3, 8], by=[7, 2, 7, 2, 9])
    >>> fits = r.fit()
    >>> fits.keys
    array([2, 7, 9])
    >>> fits.params.round(12)
    array([[ 4., -1.],
           [ 1.,  2.],
           [ 8.,  0.]])
    """

    _saved_settings = ("intercept", "nan_policy")

    def __init__(self, intercept: bool = True, nan_policy: NanPolicy = "raise") -> None:
        super().__init__(nan_policy)
        self.intercept = check_intercept(intercept)

    def update(
        self,
        X: Data,
        y: Data = None,
        fweights: Data = None,
        aweights: Data = None,
        *,
        by: Data,
        columns: Sequence[Name] | None = None,
        categorical: Sequence[Name] | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Add rows, as `Regression.update` does, to the groups `by`: n keys, or a column's name."""
        options = Options(self.nan_policy, threads, progress, columns, categorical)
        return self._add(
            self._open(X, options, y=y, by=require_keys(by), fweights=fweights, aweights=aweights)
        )

    def update_one(
        self,
        row: Any,
        y: Any,
        fweights: Any = None,
        aweights: Any = None,
        *,
        by: Any,
        categorical: Sequence[Name] | None = None,
    ) -> Self:
        """Add one row, as `Regression.update_one` does, to the group `by`: its key, or the entry for it."""
        group = _WholeRegression(self.intercept, self.nan_policy)
        return self._add_row(TriangleGroups, group, by, row, y, fweights, aweights, categorical=categorical)

    def fit(self, ridge: float = 0.0, *, threads: int | None = None) -> GroupedFit:
        """The fit to each group's rows so far. `ridge` adds `ridge * |coef|^2` to each sum of squares."""
        check_threads(threads)
        return GroupedFit(self.copy(), ridge, threads)

    def __getitem__(self, key: Any) -> Regression:
        """One group, as an accumulator of its own."""
        group = Regression(self.intercept, self.nan_policy)
        triangle, schema, targets = self._group(key)
        if type(triangle) is Triangle and has_many_targets(schema.width, triangle.width - schema.width):
            triangle = as_trapezoid(triangle, schema.width)
        group._absorb(Held(triangle, schema, targets), references=self._references)
        return group

    def _summarise(self, source: Source) -> TriangleGroups:
        summary = TriangleGroups.of(source)
        summary.blank.weighted_by = weights_of(source)
        if isinstance(summary.blank, CategoricalTriangle):
            summary.blank.order = source.column_order
        return summary

    @staticmethod
    def _summary_from(fields: Fields, schema: Schema, width: int) -> TriangleGroups:
        return TriangleGroups.from_fields(
            fields, CategoricalTriangle.from_any_fields(fields["blank"], schema, width)
        )

    def _settings(self) -> dict[str, Any]:
        return {"intercept": self.intercept}

    def _triangle_of(self, summary: TriangleGroups) -> Triangle:
        return summary.blank


class _WholeRegression(Regression):
    """One group. Its triangle is whole, however many targets it has."""

    def _summarise(self, source: Source) -> Triangle:
        return summarise_triangle(source).squared()
