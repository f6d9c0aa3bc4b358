"""`GroupedCovariance` and `GroupedRegression`."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.core.accumulator import Accumulator, Held, as_counts
from chanford.accumulators.core.checks import check_ddof, check_intercept, require_table
from chanford.accumulators.core.keyed import Keys
from chanford.accumulators.core.single_rows import by_name
from chanford.accumulators.covariance.accumulators import Covariance
from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.grouped.fits import GroupedFit, require_keys
from chanford.accumulators.grouped.summaries import Groups, MomentGroups, TriangleGroups, key_index
from chanford.accumulators.least_squares.categorical_triangle import CategoricalTriangle
from chanford.accumulators.least_squares.passes import weights_of
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.accumulators.regression.categorical import CategoricalAccumulator
from chanford.accumulators.regression.regression import Regression
from chanford.accumulators.saving.fields import Fields
from chanford.kernels.grouped.states import read_matrices
from chanford.kernels.states import scatter
from chanford.sources import Data, Name, NanPolicy, Options, Schema, Source
from chanford.sources.columns.label_identity import find_keys, text_array
from chanford.sources.columns.labels import checked_keys, is_null
from chanford.sources.columns.pandas_results import label_matrices, with_index
from chanford.sources.system.threads import check_threads


class _GroupedAccumulator[G: Groups[Any]](Accumulator[G]):
    """`count`, `weight`, `n_omitted` and every statistic have a first axis that follows `keys`."""

    @property
    def keys(self) -> Keys:
        """The key of every group, sorted."""
        return self._held.summary.keys.copy() if self._held else np.empty(0, np.int64)

    def mean(self) -> Any:
        """The weighted mean of each group's columns, shape (groups, d)."""
        held = self._read()
        return _per_column(held, held.summary.means().reshape(-1, held.summary.width)[:, : held.schema.width])

    def __len__(self) -> int:
        return len(self._held.summary.keys) if self._held else 0

    def __iter__(self) -> Iterator[Any]:
        keys = self.keys
        return iter(keys if keys.dtype.kind in "mM" else keys.tolist())

    def __contains__(self, key: Any) -> bool:
        return self._held is not None and _position(self._held, key) >= 0

    def __repr__(self) -> str:
        if not (held := self._held):
            return super().__repr__()
        rows, width = held.summary.counts.sum(), held.schema.width
        return f"<{type(self).__name__}: {rows:,.15g} rows x {width:,} columns in {len(self):,} groups>"

    def _add_row(self, kind: type[G], group: Any, by: Any, row: Any, *more: Any, **options: Any) -> Self:
        """Give the row to `group`, an empty accumulator of one group, and merge that under its key."""
        if held := self._held:
            group._held, group._references = (
                Held(held.summary.blank, held.schema, held.targets),
                self._references,
            )
        row = by_name(row, self.columns) if hasattr(row, "_fields") else row
        if isinstance(by, str) and hasattr(row, "keys") and by in row and by not in (self.columns or ()):
            row, by = row.drop(by) if hasattr(row, "iloc") else {n: row[n] for n in row if n != by}, row[by]
        key = _one_key(by, held)
        new = group.update_one(row, *more, **options)._held
        self._absorb(new._replace(summary=kind.of_group(key, new.summary)), references=group._references)
        return self

    def _total(self, field: str, whole: bool) -> Any:
        totals = as_counts(getattr(self._held.summary, field) if self._held else np.empty(0), whole)
        return _per_column(self._held, totals) if self._held else totals

    def _group(self, key: Any) -> Held[Any]:
        if not (held := self._held) or (position := _position(held, key)) < 0:
            raise KeyError(key)
        return Held(held.summary.group(position), held.schema, held.targets)


class GroupedCovariance(_GroupedAccumulator[MomentGroups]):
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
        columns: Sequence[Name] | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Add the rows of X, shape (n, d), to the groups `by`: n keys, or a column's name."""
        options = Options(self.nan_policy, threads, progress, columns)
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
        return _per_column(held, variances)

    def std(self, ddof: float = 1) -> Any:
        """Each group's standard deviations, shape (groups, d)."""
        return self.var(ddof) ** 0.5

    def cov(self, ddof: float = 1) -> Any:
        """Each group's covariance matrix, shape (groups, d, d). NaN for a group with too few rows."""
        return self._matrices(check_ddof(ddof), correlate=False)

    def corr(self) -> Any:
        """Each group's correlation matrix, shape (groups, d, d). NaN where a column is constant."""
        return self._matrices(0.0, correlate=True)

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
        return matrices if index is None else label_matrices(matrices, index, held.schema)


class GroupedRegression(_GroupedAccumulator[TriangleGroups], CategoricalAccumulator[TriangleGroups]):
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
        group = Regression(self.intercept, self.nan_policy)
        return self._add_row(TriangleGroups, group, by, row, y, fweights, aweights, categorical=categorical)

    def fit(self, ridge: float = 0.0, *, threads: int | None = None) -> GroupedFit:
        """The fit to each group's rows so far. `ridge` adds `ridge * |coef|^2` to each sum of squares."""
        check_threads(threads)
        return GroupedFit(self.copy(), ridge, threads)

    def __getitem__(self, key: Any) -> Regression:
        """One group, as an accumulator of its own."""
        group = Regression(self.intercept, self.nan_policy)
        group._absorb(self._group(key), references=self._references)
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


def _one_key(by: Any, held: Held[Any] | None) -> Keys:
    """The key of one row, in the dtype that a column of such keys has."""
    if np.ndim(by):
        raise TypeError(f"update_one takes one key as by; got {by!r:.60}")
    if is_null(by):
        raise ValueError("by is a missing label. Give the row a label, or leave it out")
    if (
        hasattr(by, "asm8")
        and getattr(by, "tz", None) is None
        and not (held and held.summary.key_kind == "O")
    ):
        by = by.asm8  # pandas' time as NumPy's
    return checked_keys(text_array([by]) if isinstance(by, str) else np.array([by]))


def _position(held: Held[Any], key: Any) -> int:
    wanted = np.array([key]) if np.isscalar(key) and not isinstance(key, str) else np.fromiter([key], object)
    return int(find_keys(held.summary.keys, wanted, loosely=False)[0])


def _per_column(held: Held[Any], values: NDArray[Any]) -> Any:
    index, names = key_index(held), held.schema.names
    return values if index is None else with_index(values, index, list(names) if names else None, None)
