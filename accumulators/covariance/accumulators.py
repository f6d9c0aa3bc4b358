"""`Variance` and `Covariance`."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np

from chanford.accumulators.arithmetic.choice import Arithmetic
from chanford.accumulators.core.accumulator import Held
from chanford.accumulators.core.buffered import Buffered
from chanford.accumulators.core.checks import as_number, check_ddof, require_table
from chanford.accumulators.covariance.matrix_methods import Geometry
from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.covariance.pair_state import Pairwise
from chanford.accumulators.covariance.passes import (
    check_arithmetic,
    summarise_covariance,
    summarise_variances,
)
from chanford.accumulators.covariance.removal import without
from chanford.accumulators.covariance.updates import ColumnAccumulator, MomentAccumulator
from chanford.accumulators.saving.fields import Fields
from chanford.kernels.jit import Matrix
from chanford.sources import Axis, Data, Dim, Name, NanPolicy, Options, Schema, Source, check_nan_policy
from chanford.sources.columns.schema import as_names
from chanford.sources.columns.times import Length
from chanford.sources.tables.arrays import as_real_array


class _Removable(MomentAccumulator):
    """Second moments, which can also be given as a summary, or taken back."""

    def remove(
        self,
        X: Data,
        fweights: Data = None,
        aweights: Data = None,
        *,
        axis: Axis = 0,
        dim: Dim = None,
        columns: Sequence[Name] | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Take back rows that were added with these weights. Returns this accumulator.

        Raises `PrecisionError`, and changes nothing, if under 8 digits would be left.
        """
        self._check_removable()
        options = Options(self.nan_policy, threads, progress, columns, None, axis, dim)
        source = self._open(X, options, fweights=fweights, aweights=aweights)
        return self._subtract(Held(self._summarise(source), source.schema))

    def __isub__(self, other: Self) -> Self:
        self._check_alike(other)
        self._check_removable()
        return self._subtract(other._held) if other._held else self

    def __sub__(self, other: Self) -> Self:
        return self.copy().__isub__(other)

    def _read(self) -> Held[Moments]:
        held = super()._read()
        held.summary.check_precision()
        return held

    def _check_removable(self) -> None:
        if self.halflife:
            raise ValueError(
                "cannot remove rows under a halflife, since their weights have changed. Use cf.Window."
            )

    def _subtract(self, removed: Held[Moments]) -> Self:
        if self._held is not None:
            self._absorb(removed, without)
        elif not removed.summary.is_empty():
            raise ValueError("cannot remove more rows than were added")
        return self

    def _hold_group(
        self, count: Any, means: Matrix, covariances: np.ndarray, ddof: float, schema: Schema
    ) -> Self:
        """Start from each state's count, mean (k, d) and covariance (k, d, d)."""
        counts = np.broadcast_to(as_real_array(count, "count").astype(float).ravel(), len(means))
        if not (np.isfinite(counts) & (counts >= 0)).all():
            raise ValueError(f"count must be a finite number, at least 0; got {count}")
        divisors = counts - check_ddof(ddof)
        if ((counts > 1) & (divisors <= 0)).any():
            raise ValueError(f"a variance with ddof={ddof} says nothing about {count} rows")
        means = np.where(counts[:, None] > 0, means, 0.0)
        with np.errstate(over="ignore", invalid="ignore"):  # one row has no variance, so NaN is fine there
            scatters = np.where(divisors[:, None, None] > 0, covariances * divisors[:, None, None], 0.0)
        if not (np.isfinite(means).all() and np.isfinite(scatters).all()):
            raise ValueError("a summary's mean and variances must be finite, and not overflow when summed")
        if (np.diagonal(scatters, axis1=1, axis2=2) < 0).any():
            raise ValueError("a summary's variances cannot be negative")
        self._held = Held(Moments.from_scatter(counts, means, scatters), schema)
        return self


class Variance(_Removable, ColumnAccumulator):
    """The mean and variance of each column, in O(d) memory.

    Takes a 1-D array as one variable, and stacks of shape (n, ...) such as images. With
    `nan_policy="omit"` only the missing cell is dropped, so `count`, `weight` and `n_omitted` have
    one value for each column. With a `halflife`, a row's weight halves over that many later rows.

    >>> import chanford as cf
    >>> v = cf.Variance().update([1.0, 2.0]).update([3.0])
    >>> v.count, v.mean(), v.var()
    (3, 2.0, 1.0)
    """

    @classmethod
    def from_summary(
        cls, count: Any, mean: Any, var: Any, ddof: float = 1, *, nan_policy: NanPolicy = "raise"
    ) -> Self:
        """A group known only by its count, and by a mean and variance of the same shape.

        >>> import chanford as cf
        >>> cf.Variance.from_summary(2, mean=1.5, var=0.5).update([3.0]).var()
        1.0
        """
        schema, means = _open_mean(mean)
        variances = as_real_array(_in_order(var, schema), "var").astype(float)
        if variances.shape != schema.shape:
            raise ValueError(f"var has shape {variances.shape}, but mean has shape {schema.shape}")
        counts = _in_order(count, schema)
        return cls(nan_policy)._hold_group(counts, means[:, None], variances.reshape(-1, 1, 1), ddof, schema)

    @staticmethod
    def _summarise(source: Source) -> Moments:
        return summarise_variances(source)

    @staticmethod
    def _summary_from(fields: Fields, schema: Schema, width: int) -> Moments:
        return Moments.from_fields(fields, 1, count=width)


class _ByPolicy:
    """Apart from `Covariance`, so that its signature is that of its `__init__`."""

    def __new__(cls, nan_policy: Any = "raise", *more: Any, **options: Any) -> Self:
        kind: Any = PairwiseCovariance if cls is Covariance and nan_policy == "pairwise" else cls
        return super().__new__(kind)


class Covariance(_ByPolicy, _Removable, Geometry, Buffered[Moments]):
    """The mean and covariance matrix of d columns, in O(d^2) memory.

    With a `halflife`, a row's weight halves over that many later rows. `arithmetic` is as for `cov`.

    With `nan_policy="pairwise"`, each pair of columns uses the rows that have both, and named columns may
    come and go. `count` then has a value for each column, and `cov` and `corr` take `min_periods`.

    >>> import chanford as cf
    >>> a = cf.Covariance().update([[1, 3], [2, 1]])
    >>> b = cf.Covariance().update([[3, 2]])
    >>> (a + b).cov()
    array([[ 1. , -0.5],
           [-0.5,  1. ]])
    """

    _saved_settings = ("nan_policy", "halflife", "arithmetic")

    def __init__(
        self,
        nan_policy: NanPolicy | Literal["pairwise"] = "raise",
        *,
        halflife: Length | None = None,
        arithmetic: Arithmetic = "float64",
    ) -> None:
        super().__init__("omit", halflife=halflife)
        if check_nan_policy(nan_policy, "pairwise") != isinstance(self, Pairwise):
            raise ValueError('nan_policy="pairwise" is for Covariance itself, and not for a subclass')
        if nan_policy == "pairwise" and arithmetic != "float64":
            raise ValueError(f'nan_policy="pairwise" takes only arithmetic="float64"; got {arithmetic!r}')
        self.nan_policy, self.arithmetic = nan_policy, check_arithmetic(arithmetic)

    @classmethod
    def from_summary(
        cls, count: float, mean: Any, cov: Any, ddof: float = 1, *, nan_policy: NanPolicy = "raise"
    ) -> Self:
        """A group known only by its count, its mean (d,) and its covariance (d, d).

        >>> import chanford as cf
        >>> cf.Covariance.from_summary(3, [0, 0], [[4, 1], [1, 1]]).corr()
        array([[1. , 0.5],
               [0.5, 1. ]])
        """
        check_nan_policy(nan_policy)
        schema, means = _open_mean(mean)
        matrix = as_real_array(_in_order(cov, schema), "cov").astype(float)
        if len(schema.shape) != 1 or matrix.shape != schema.shape * 2:
            raise ValueError(
                f"mean and cov must have shapes (d,) and (d, d); got {schema.shape} and {matrix.shape}"
            )
        self = cls(nan_policy)._hold_group(as_number(count, "count"), means[None], matrix[None], ddof, schema)
        with np.errstate(invalid="ignore"):
            spread = np.sqrt(matrix.diagonal())
            bound = np.outer(spread, spread)  # the slack allows for float32, or for printed digits
            if (abs(matrix - matrix.T) > 1e-5 * bound).any() or (abs(matrix) > 1.001 * bound).any():
                raise ValueError("cov is not a covariance: it is not symmetric, or has a correlation above 1")
        return self

    def cov(self, ddof: float = 1) -> Any:
        """The covariance matrix, shape (d, d). NaN if there are too few rows."""
        summary, schema, _ = self._read()
        return schema.matrix(summary.covariance(check_ddof(ddof)))

    def corr(self) -> Any:
        """The correlation matrix, shape (d, d). NaN in the row and column of a constant."""
        summary, schema, _ = self._read()
        return schema.matrix(summary.correlation())

    def _summarise(self, source: Source) -> Moments:
        require_table(source.schema)
        return summarise_covariance(source, resolved=True, arithmetic=self.arithmetic)

    @staticmethod
    def _summary_from(fields: Fields, schema: Schema, width: int) -> Moments:
        return Moments.from_fields(fields, width)


class PairwiseCovariance(Pairwise, Covariance):
    """`Covariance(nan_policy="pairwise")`."""


def _open_mean(mean: Any) -> tuple[Schema, np.ndarray]:
    values = as_real_array(mean, "mean").astype(float)
    if not values.size:
        raise ValueError("mean has no columns")
    names = as_names(mean.index) if hasattr(mean, "iloc") else None
    return Schema(values.shape, names, pandas=names is not None), values.ravel()


def _in_order(values: Any, schema: Schema) -> Any:
    """pandas values in the order of the schema's names."""
    if schema.names is None or not hasattr(values, "iloc"):
        return values
    for labels in values.axes:
        schema.order_in(Schema((len(labels),), as_names(labels)))
    return values.loc[(list(schema.names),) * values.ndim]
