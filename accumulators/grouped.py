"""`GroupedCovariance` and `GroupedRegression`."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.base import Accumulator, Held
from chanford.accumulators.covariance import Covariance, check_ddof, require_table
from chanford.accumulators.fit import Fit
from chanford.accumulators.fits import Fits, fit_settings, table_shape
from chanford.accumulators.groups import Groups, MomentGroups, TriangleGroups
from chanford.accumulators.keyed import Keys, find_keys
from chanford.accumulators.regression import Regression, check_intercept, require_regression
from chanford.kernels import fits, groups, scatter
from chanford.kernels.chan import COUNT, MEAN
from chanford.kernels.jit import Matrix
from chanford.sources import Chunk, Data, Name, NanPolicy, Source, open_source
from chanford.sources.chunk import as_floats
from chanford.sources.source import with_index
from chanford.sources.stacks import label_matrices
from chanford.sources.threads import check_threads, map_in_order, thread_count

G = TypeVar("G", bound=Groups[Any])

_TASK_VALUES = 1 << 17  # in the states that one task solves


class _GroupedAccumulator(Accumulator[G]):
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
        rows, width = held.summary.states[:, COUNT].sum(), held.schema.width
        return f"<{type(self).__name__}: {rows:,.15g} rows x {width:,} columns in {len(self):,} groups>"

    def _open(self, X: Data, y: Data, by: Data, **options: Any) -> Source:
        if by is None:
            raise TypeError("by is required: a key for each row, or the name of a column")
        like = self._held and self._held.schema
        return open_source(X, y, keys=by, like=like, nan_policy=self.nan_policy, **options)

    def _total(self, field: int, whole: bool) -> Any:
        totals = self._held.summary.states[:, field] if self._held else np.empty(0)
        is_whole = whole and (totals % 1 == 0).all() and totals.max(initial=0) < 2**63
        totals = totals.astype(np.int64 if is_whole else np.float64)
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
        source = self._open(
            X,
            None,
            by,
            fweights=fweights,
            aweights=aweights,
            columns=columns,
            threads=threads,
            progress=progress,
        )
        if source.schema.shape:  # with a key for each value, 1-D data is one column
            require_table(source.schema)
        self._absorb(Held(MomentGroups.of(source), source.schema))
        return self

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
        group._absorb(self._group(key))
        return group

    def _matrices(self, ddof: float, correlate: bool) -> Any:
        held = self._read()
        states, width, index = held.summary.states, held.schema.width, _index_of(held)
        matrices = np.empty((len(states), width, width))
        groups.read_matrices(states, ddof, correlate, matrices.reshape(len(states), -1))
        return matrices if index is None else label_matrices(matrices, index, held.schema)


class GroupedRegression(_GroupedAccumulator[TriangleGroups]):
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
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Add rows, as `Regression.update` does, to the groups `by`: n keys, or a column's name."""
        source = self._open(
            X,
            y,
            by,
            fweights=fweights,
            aweights=aweights,
            columns=columns,
            threads=threads,
            progress=progress,
            needs_y=True,
        )
        targets, summary = require_regression(source), TriangleGroups.of(source)
        given = {"fweights": source.has_fweights, "aweights": source.has_aweights}
        summary.blank.weighted_by = {kind: source.references.get(kind) for kind in given if given[kind]}
        self._absorb(Held(summary, source.schema, targets))
        return self

    def fit(self, ridge: float = 0.0, *, threads: int | None = None) -> "GroupedFit":
        """The fit to each group's rows so far. `ridge` adds `ridge * |coef|^2` to each sum of squares."""
        check_threads(threads)
        return GroupedFit(self.copy(), ridge, threads)

    def __getitem__(self, key: Any) -> Regression:
        """One group, as an accumulator of its own."""
        group = Regression(self.intercept, self.nan_policy)
        group._absorb(self._group(key))
        return group

    def _settings(self) -> dict[str, Any]:
        return {"intercept": self.intercept}


class GroupedFit(Fits):
    """The fits of a `GroupedRegression`, in the order of `keys`. `fits[key]` is that group's whole `Fit`."""

    def __init__(self, regression: GroupedRegression, ridge: float, threads: int | None) -> None:
        summary, schema, targets = held = regression._read()
        assert targets is not None
        states, intercept = summary.states, regression.intercept
        settings = fit_settings(schema.width, intercept, ridge, summary.blank.resolution)
        table = np.empty((len(states), *table_shape(schema, targets, intercept)))
        rows, share = table.reshape(len(states), -1), max(1, _TASK_VALUES // states.shape[1])

        def solve(start: int) -> None:
            fits.fit_stack(states[start : start + share], settings, rows[start : start + share])

        starts = range(0, len(states), share)
        list(map_in_order(solve, starts, thread_count(threads) if len(starts) > 1 else 1))
        table.flags.writeable = False
        super().__init__(table, schema, targets, intercept, _index_of(held))
        self.keys, self._regression, self._ridge = regression.keys, regression, ridge

    def predict(
        self, X: Data, *, by: Data, out: Any = None, threads: int | None = None, progress: bool | None = None
    ) -> Any:
        """Each row's fitted value under its own group's fit: shape (n,), or (n, targets)."""
        summary, schema, _ = self._regression._read()
        source = open_source(
            X,
            keys=by,
            like=schema._replace(chosen=True),
            nan_policy=self._regression.nan_policy,
            threads=threads,
            progress=progress,
        )
        coef = self._params[:, self._first :].reshape(len(self._table), schema.width, -1)
        origins = summary.states[:, MEAN : MEAN + 2 * summary.width].reshape(len(coef), 2, -1)
        fill = functools.partial(_predict, summary.keys, coef, origins if self._first else None)
        values, names = source.map(fill, self._targets.shape, out), self._targets.names
        return source.label_rows(values, list(names) if names else None, names and names[0])

    def __getitem__(self, key: Any) -> Fit:
        return self._regression[key].fit(self._ridge)

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._regression)

    def __contains__(self, key: Any) -> bool:
        return key in self._regression


def _predict(keys: Keys, coef: NDArray[Any], origins: NDArray[Any] | None, chunk: Chunk, out: Matrix) -> None:
    """mean(y) + (x - mean(x)) coef, with means that are pairs. Without an intercept they are zero."""
    assert chunk.keys is not None
    slots, p = find_keys(keys, chunk.keys), chunk.width
    if (slots < 0).any():
        row = int(slots.argmin())
        raise ValueError(
            f"by has the key {chunk.keys.tolist()[row]!r} at {chunk.place(row)}, which has no fit"
        )
    x, out = np.hstack([as_floats(array) for array in chunk.arrays]), out.reshape(len(slots), coef.shape[2])
    if not np.isfinite(x).all():
        chunk.check()
    if origins is not None:
        x = (x - origins[slots, 0, :p]) - origins[slots, 1, :p]
    for t in range(out.shape[1]):
        out[:, t] = np.einsum("ij,ij->i", x, coef[slots, :, t]) + (
            0.0 if origins is None else origins[slots, 0, p + t]
        )


def _position(held: Held[Any], key: Any) -> int:
    wanted = np.array([key]) if np.isscalar(key) else np.fromiter([key], object)
    return int(find_keys(held.summary.keys, wanted)[0])


def _index_of(held: Held[Any]) -> Any:
    """The keys as a pandas index, if the data came from pandas."""
    if not (held.schema.pandas or (held.targets and held.targets.pandas)):
        return None
    import pandas

    return pandas.Index(held.summary.keys, copy=True)


def _per_column(held: Held[Any], values: NDArray[Any]) -> Any:
    index, names = _index_of(held), held.schema.names
    return values if index is None else with_index(values, index, list(names) if names else None, None)
