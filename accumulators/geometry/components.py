"""Principal components: the eigenvectors of a covariance, and rows in their coordinates."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.arithmetic.projection import Projection, far_columns
from chanford.accumulators.columns.fitted import FittedColumns
from chanford.kernels.jit import Floats, Matrix
from chanford.sources import Axis, Chunk, Data, Dim, Expected, Name, NanPolicy, Options, Schema, open_source
from chanford.sources.chunks.selection import only_columns
from chanford.sources.columns.grid import Grid


class Spreads(NamedTuple):
    """Of the columns that take part."""

    origin: Matrix  # their means above their remainders
    variances: Floats
    noise: Floats  # how much of each one's spread may be rounding
    kept: NDArray[np.bool_] | None = None  # which they are, unless they are all


class PrincipalComponents:
    """The k directions in which d columns vary most, from `cf.pca` or `Covariance.pca`.

    `components`, shape (k, d), has a unit vector in each row, with its largest entry positive.
    `explained_variance`, shape (k,), is the variance along each, and `explained_variance_ratio` its
    share of the total. `mean`, shape (d,), is the centre.

    >>> import chanford as cf
    >>> pca = cf.Covariance().update([[0, 0], [3, 4], [6, 8]]).pca(1)
    >>> pca.components, pca.explained_variance
    (array([[0.6, 0.8]]), array([25.]))
    """

    def __init__(
        self, variances: Floats, axes: Matrix, columns: Spreads, schema: Schema, nan_policy: NanPolicy
    ) -> None:
        signs = np.sign(axes[np.arange(len(axes)), abs(axes).argmax(axis=1)])
        self._variances, self._axes = variances, axes * signs[:, None] + 0.0
        rounding = np.einsum("ij,ij,j->i", axes, axes, columns.noise**2 * columns.variances)
        self._rank = np.count_nonzero(variances > rounding)
        self._columns, self._schema, self._nan_policy = columns, schema, nan_policy
        self._names: list[Name] = [f"pc{j + 1}" for j in range(len(axes))]
        grid = schema.grid and Grid.line("pc", np.array(self._names))
        labels, loadings = (
            Schema((len(axes),), tuple(self._names), schema.pandas, grid=grid),
            self._padded(self._axes),
        )
        is_table = len(schema.shape) == 1 and not grid
        self.components = (
            labels.matrix(loadings, schema) if is_table else schema.stack(loadings, "pc", self._names)
        )
        self.explained_variance = labels.vector(variances.copy())
        self.explained_variance_ratio = labels.vector(variances / (columns.variances.sum() or np.nan))
        self.mean = schema.vector(self._padded(columns.origin[:1])[0])

    def __repr__(self) -> str:
        (k, width), share = self._axes.shape, np.asarray(self.explained_variance_ratio).sum()
        return f"<PrincipalComponents: {k} of {width}, with {share:.1%} of the variance>"

    def transform(
        self,
        X: Data,
        whiten: bool = False,
        *,
        axis: Axis = 0,
        dim: Dim = None,
        out: Any = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        """The scores of the rows of X, (n, d): shape (n, k). `whiten` scales each to a variance of 1.

        >>> import chanford as cf
        >>> X = [[0, 0], [3, 4], [6, 8]]
        >>> cf.Covariance().update(X).pca(1).transform(X, whiten=True).ravel()
        array([-1.,  0.,  1.])
        """
        matrix, kept = (self._axes / self._units(whiten)).T, self._columns.kept
        scores = Projection(self._columns.origin, matrix=matrix, offsets=np.zeros(len(self._axes)))
        scores = scores._replace(far=far_columns(self._columns.origin[0], self._columns.variances))
        options = Options(self._nan_policy, threads, progress, axis=axis, dim=dim)
        source = FittedColumns(self._schema).open(X, options, Expected(ordered=True))
        fill = scores.products if kept is None else functools.partial(_fill_from, kept, scores)
        values = source.map(fill, (len(self._axes),), out)
        return (
            source.shape_rows(values, self._names, "pc")
            if out is None
            else source.label_rows(values, self._names)
        )

    def inverse_transform(
        self,
        scores: Data,
        whiten: bool = False,
        *,
        out: Any = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        """The rows that have these scores, (n, k), and nothing along other directions: shape (n, d).

        >>> import chanford as cf
        >>> cf.pca([[0, 0], [3, 4], [6, 8]], 1).inverse_transform([[10]])
        array([[ 9., 12.]])
        """
        k, schema, mean = len(self._axes), self._schema, self._padded(self._columns.origin[:1])[0]
        rows = Projection(
            np.zeros((2, k)), matrix=self._padded(self._axes * self._units(whiten)), offsets=mean
        )
        has_grid = schema.grid and "pc" in getattr(scores, "dims", ())
        like = Schema((k,), tuple(self._names), grid=Grid.line("pc") if has_grid else None)
        axis = tuple(range(scores.ndim - 1)) if getattr(scores, "ndim", 2) > 2 and not has_grid else 0
        options = Options(self._nan_policy, threads, progress, axis=axis)
        source = open_source(scores, options, Expected(like=like, ordered=True))
        values = source.map(rows.products, schema.shape, out)
        if out is not None or not (shaped := source.row_schema):
            return source.label_rows(values, list(schema.names) if schema.names else None)
        values = values.reshape(*shaped.shape, *schema.shape)
        return (shaped.grid + schema.grid).label(values) if shaped.grid and schema.grid else values

    def _units(self, whiten: bool) -> Any:
        """Those of the scores, as a column."""
        if whiten and self._rank < len(self._axes):
            raise ValueError(
                f"cannot whiten {len(self._axes)} components, since only {self._rank} have any variance. "
                "Ask for no more than that, or take them from c.shrunk(amount)."
            )
        return np.sqrt(self._variances)[:, None] if whiten else 1.0

    def _padded(self, rows: Matrix) -> Matrix:
        """A copy with NaN in the columns that take no part."""
        kept, padded = self._columns.kept, np.full((len(rows), self._schema.width), np.nan)
        padded[:, slice(None) if kept is None else kept] = rows
        return padded


def _fill_from(kept: NDArray[np.bool_], scores: Projection, chunk: Chunk, out: Matrix) -> None:
    scores.products(only_columns(chunk, kept), out)
