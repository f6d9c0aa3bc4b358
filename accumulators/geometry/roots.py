"""Square roots of a covariance matrix. They come from its correlations, so units never change the rank."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.jit import Floats, Matrix

_LEAST_COLUMNS = 64  # with fewer, the d x d way takes no longer


def _pivoted(covariance: Matrix) -> tuple[Matrix, NDArray[Any], Floats]:
    """Cholesky's factor of the correlations, with pivoting and cut off at the rank, and its columns' order.

    It is not cleared below the diagonal. The standard deviations come third.
    """
    from scipy.linalg.lapack import dpstrf

    spreads = np.sqrt(covariance.diagonal())
    units = spreads + (spreads == 0)
    noise = 1e-15 * (100 + len(covariance))  # the share of a column's variance that rounding can leave
    correlations = covariance / units
    correlations /= units[:, None]
    factor, pivots, rank, _ = dpstrf(correlations.T, tol=noise, overwrite_a=True)
    return factor[:rank], pivots - 1, spreads


def root_of(covariance: Matrix) -> Matrix:
    """F, shape (rank, d), with F'F = covariance."""
    factor, order, spreads = _pivoted(covariance)
    return np.triu(factor)[:, np.argsort(order)] * spreads


def dependent_columns(covariance: Matrix, noise: Floats) -> list[int]:
    """The columns that add nothing to the others but their `noise`, which is relative to their spreads."""
    from scipy.linalg.lapack import dtrtri

    factor, order, _ = _pivoted(covariance)
    if rank := len(factor):  # a column of the inverse is a combination of columns whose variance is 1
        shares = np.square(noise[order[:rank], None] * np.triu(dtrtri(factor[:, :rank])[0])).sum(axis=0)
        rank = int(np.append(shares >= 1, True).argmax())
    return sorted(order[rank:].tolist())


def whitener_of(covariance: Matrix, noise: Floats) -> Matrix | None:
    """The upper triangle M with M M' = the inverse of a covariance, or None if that is singular."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    factor, failed = dpotrf(covariance)
    return None if failed or dependent_columns(covariance, noise) else dtrtri(factor, overwrite_c=True)[0]


def squared_bures_distance(first: Matrix, second: Matrix) -> float:
    """tr(A + B - 2 (A B)^(1/2)). For A = F'F and B = G'G, the root's trace is the nuclear norm of F G'."""
    from scipy.linalg import blas, svdvals  # not NumPy's, whose threads would compete with SciPy's

    f, g = root_of(first), root_of(second)
    traces = first.trace() + second.trace()
    distance = traces - 2 * (svdvals(blas.dgemm(1.0, f, g, trans_b=True)).sum() if len(f) * len(g) else 0.0)
    if distance < 1e-4 * traces:  # digits have cancelled. It is also |F - Q G|^2 for the best rotation Q.
        rank = max(len(f), len(g))
        f, g = (np.pad(root, ((0, rank - len(root)), (0, 0))) for root in (f, g))
        left, _, right = np.linalg.svd(f @ g.T)
        distance = np.square(f - left @ (right @ g)).sum()
    return float(distance)


def is_wide(rows: int, columns: int) -> bool:
    """Whether to work in the space of the rows, whose rank is low, rather than in that of the columns."""
    return columns >= max(2 * rows, _LEAST_COLUMNS)
