"""Square roots of a covariance matrix. They come from its correlations, so units never change the rank."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.jit import Matrix


def _pivoted(covariance: Matrix) -> tuple[Matrix, NDArray[Any]]:
    """Cholesky's factor with pivoting, cut off at the rank, and the order of its columns."""
    from scipy.linalg.lapack import dpstrf

    spreads = np.sqrt(covariance.diagonal())
    units = np.where(spreads > 0, spreads, 1.0)
    noise = 1e-15 * (100 + len(covariance))  # the share of a column's variance that rounding can leave
    factor, pivots, rank, _ = dpstrf((covariance / units / units[:, None]).T, tol=noise, overwrite_a=True)
    return np.triu(factor[:rank]) * spreads[pivots - 1], pivots - 1


def root_of(covariance: Matrix) -> Matrix:
    """F, shape (rank, d), with F'F = covariance."""
    factor, order = _pivoted(covariance)
    return factor[:, np.argsort(order)]


def dependent_columns(covariance: Matrix) -> list[int]:
    """The columns that add nothing to the others, and so make the covariance singular."""
    factor, order = _pivoted(covariance)
    return sorted(order[len(factor) :].tolist())


def whitener_of(covariance: Matrix) -> Matrix:
    """The upper triangle M with M M' = the inverse of a covariance that is not singular."""
    from scipy.linalg import cholesky
    from scipy.linalg.lapack import dtrtri

    return dtrtri(cholesky(covariance, check_finite=False), overwrite_c=True)[0]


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
