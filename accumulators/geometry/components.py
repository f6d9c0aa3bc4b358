"""Principal components: the eigenvectors of a covariance, and rows in their coordinates."""

import numbers
from typing import Any

import numpy as np

from chanford.accumulators.arithmetic.projection import Projection
from chanford.accumulators.columns.fitted import FittedColumns
from chanford.accumulators.geometry.roots import is_wide, root_of
from chanford.kernels.jit import Floats, Matrix
from chanford.sources import Data, Name, NanPolicy, Options, Schema


class PrincipalComponents:
    """The k directions in which d columns vary most, from `Covariance.pca`.

    `components`, shape (k, d), has a unit vector in each row, with its largest entry positive.
    `explained_variance`, shape (k,), is the variance along each, and `explained_variance_ratio` its
    share of the total. `mean`, shape (d,), is the centre.

    >>> import chanford as cf
    >>> pca = cf.Covariance().update([[0, 0], [3, 4], [6, 8]]).pca(1)
    >>> pca.components, pca.explained_variance
    (array([[0.6, 0.8]]), array([25.]))
    """

    def __init__(
        self,
        covariance: Matrix,
        noise: Floats,
        k: float | None,
        rows: float,
        origin: Matrix,
        schema: Schema,
        nan_policy: NanPolicy,
    ) -> None:
        self._variances, self._axes = _leading_axes(covariance, k, rows)
        rounding = np.einsum("ij,ij,j->i", self._axes, self._axes, noise**2 * covariance.diagonal())
        self._rank = np.count_nonzero(self._variances > rounding)
        self._origin, self._schema, self._nan_policy = origin, schema, nan_policy
        self._names: list[Name] = [f"pc{j + 1}" for j in range(len(self._axes))]
        labels = Schema((len(self._axes),), tuple(self._names), schema.pandas)
        self.components = labels.matrix(self._axes.copy(), schema)
        self.explained_variance = labels.vector(self._variances.copy())
        self.explained_variance_ratio = labels.vector(self._variances / (covariance.trace() or np.nan))
        self.mean = schema.vector(origin[0].copy())

    def __repr__(self) -> str:
        (k, width), share = self._axes.shape, np.asarray(self.explained_variance_ratio).sum()
        return f"<PrincipalComponents: {k} of {width}, with {share:.1%} of the variance>"

    def transform(
        self,
        X: Data,
        whiten: bool = False,
        *,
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
        k, rank = len(self._axes), self._rank
        if whiten and rank < k:
            raise ValueError(
                f"cannot whiten {k} components, since only {rank} have any variance. "
                "Ask for no more than that, or take them from c.shrunk(amount)."
            )
        matrix = self._axes.T / np.sqrt(self._variances) if whiten else self._axes.T
        scores = Projection(self._origin, matrix=matrix, offsets=np.zeros(k))
        source = FittedColumns(self._schema).open(X, Options(self._nan_policy, threads, progress))
        return source.label_rows(source.map(scores.products, (k,), out), self._names)


def _leading_axes(covariance: Matrix, k: float | None, rows: float) -> tuple[Floats, Matrix]:
    """The largest eigenvalues and, in rows, their eigenvectors: `k` of them, or that share of the trace."""
    from scipy.linalg import eigh

    width = len(covariance)
    count = _check_count(k, width)

    def kept(variances: Floats) -> int:
        if k is None or k >= 1:
            return count
        return min(len(variances), 1 + int((variances.cumsum() <= k * covariance.trace()).sum()))

    if by_root := is_wide(int(rows), width):  # the rank is low, so a root is thin
        least = 1 if k is not None and k < 1 else count
    else:
        few = (width - count, width - 1) if count <= width // 8 else None
        variances, vectors = eigh(covariance, subset_by_index=few, driver="evr" if few else "evd")
        variances, axes = variances[::-1], vectors.T[::-1]
        # An eigenvalue is only as exact as the largest one allows. A root spans half as many digits.
        least = kept(variances)
        by_root = bool(variances[least - 1] < 1e-6 * variances[0])
    if by_root:
        root = root_of(covariance)
        padded = np.pad(root, ((0, max(least - len(root), 0)), (0, 0)))  # for axes that have no variance
        _, spreads, axes = np.linalg.svd(padded, full_matrices=False)
        variances = np.where(np.arange(len(spreads)) < len(root), spreads**2, 0.0)
    axes = axes[: kept(variances)]
    signs = np.sign(axes[np.arange(len(axes)), abs(axes).argmax(axis=1)])
    return variances[: len(axes)].copy(), axes * signs[:, None] + 0.0


def _check_count(k: Any, width: int) -> int:
    """The most components that `k` can ask for."""
    if k is not None and (isinstance(k, bool) or not isinstance(k, numbers.Real)):
        raise TypeError(f"the number of components must be a number or None; got {k!r:.60}")
    if k is None or 0 < float(k) < 1:
        return width
    if not (isinstance(k, numbers.Integral) and 1 <= int(k) <= width):
        raise ValueError(
            f"the number of components must be an integer from 1 to {width}, "
            f"or a share of the variance between 0 and 1; got {k}"
        )
    return int(k)
