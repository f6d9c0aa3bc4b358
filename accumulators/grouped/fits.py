"""The fits of a `GroupedRegression`."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.columns.fitted import FittedColumns
from chanford.accumulators.core.keyed import Keys
from chanford.accumulators.grouped.summaries import key_index
from chanford.accumulators.least_squares.solution import fit_settings
from chanford.accumulators.results.fit import Fit
from chanford.accumulators.results.many_fits import Fits, table_shape
from chanford.kernels.jit import Matrix
from chanford.kernels.least_squares import many_fits
from chanford.sources import Chunk, Data, Options
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.long_numbers import has_long_numbers, pair_of
from chanford.sources.columns.label_identity import find_keys
from chanford.sources.columns.labels import number_keys
from chanford.sources.system.threads import map_in_order, thread_count

_TASK_VALUES = 1 << 17  # in the states that one task solves


class GroupedFit(Fits):
    """The fits of a `GroupedRegression`, in the order of `keys`. `fits[key]` is that group's whole `Fit`.

    >>> import chanford as cf
    >>> fits = cf.GroupedRegression().update([0, 0, 1, 1], [1, 4, 3, 3], by=[7, 2, 7, 2]).fit()
    >>> fits[7].params.round(6)
    array([1., 2.])
    """

    def __init__(self, regression: Any, ridge: float, threads: int | None) -> None:
        """`regression` is a `GroupedRegression` that nobody else updates."""
        summary, schema, targets = held = regression._read()
        assert targets is not None
        intercept = regression.intercept
        summary, encoding = summary.design(schema, intercept)
        states, schema = summary.states, encoding.schema() if encoding else schema
        settings = fit_settings(schema.width, intercept, ridge, summary.blank.resolution)
        table = np.empty((len(states), *table_shape(schema, targets, intercept, ridge)))
        rows, share = table.reshape(len(states), -1), max(1, _TASK_VALUES // states.shape[1])

        def solve(start: int) -> None:
            many_fits.fit_stack(states[start : start + share], settings, rows[start : start + share])

        starts = range(0, len(states), share)
        list(map_in_order(solve, starts, thread_count(threads) if len(starts) > 1 else 1))
        table.flags.writeable = False
        super().__init__(table, schema, targets, intercept, key_index(held))
        self.keys = regression.keys
        """The key of each fit."""
        self._regression, self._ridge = regression, ridge
        self._design, self._columns = summary, FittedColumns(schema, targets, encoding)

    def predict(
        self, X: Data, *, by: Data, out: Any = None, threads: int | None = None, progress: bool | None = None
    ) -> Any:
        """Each row's fitted value under its own group's fit: shape (n,), or (n, targets)."""
        summary, schema = self._design, self._columns.schema
        source = self._columns.open(
            X, Options(self._regression.nan_policy, threads, progress), by=require_keys(by)
        )
        coef = self._params[:, self._first :].reshape(len(self._table), schema.width, self._targets.width)
        keys, ranks = number_keys(summary.keys)  # which a declared order leaves unsorted
        order = np.argsort(ranks)
        fill = functools.partial(
            _predict, keys, coef[order], summary.mean_pairs()[order] if self._first else None
        )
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


def require_keys(by: Data) -> Data:
    if by is None:
        raise TypeError("by is required: a key for each row, or the name of a column")
    return by


def _predict(keys: Keys, coef: NDArray[Any], origins: NDArray[Any] | None, chunk: Chunk, out: Matrix) -> None:
    """mean(y) + (x - mean(x)) coef, with means that are pairs. Without an intercept they are zero."""
    slots, p = find_keys(keys, given := chunk.roles["by"]), chunk.width
    if (slots < 0).any():
        row = int(slots.argmin())
        raise ValueError(f"by has the key {given.tolist()[row]!r} at {chunk.place(row)}, which has no fit")
    x, out = np.hstack([as_floats(array) for array in chunk.arrays]), out.reshape(len(slots), coef.shape[2])
    remainders = np.hstack([pair_of(array)[1] for array in chunk.arrays]) if has_long_numbers(chunk) else 0.0
    if not np.isfinite(x).all():
        chunk.check()
    if chunk.fweights is not None:  # NaN where a missing level omits the row
        x = x * as_floats(chunk.fweights)
    if origins is not None:
        x = (x - origins[slots, 0, :p]) + (remainders - origins[slots, 1, :p])
    for t in range(out.shape[1]):
        out[:, t] = np.einsum("ij,ij->i", x, coef[slots, :, t]) + (
            0.0 if origins is None else origins[slots, 0, p + t]
        )
