"""The leading eigenvectors of a covariance."""

import numbers
from typing import Any

import numpy as np

from chanford.accumulators.geometry.roots import is_wide, root_of
from chanford.kernels.jit import Floats, Matrix


def leading_axes(covariance: Matrix, k: float | None, rows: float) -> tuple[Floats, Matrix]:
    """The largest eigenvalues and, in rows, their eigenvectors: `k` of them, or that share of the trace."""
    from scipy.linalg import eigh

    width = len(covariance)
    count = most_components(k, width)

    def kept(variances: Floats) -> int:
        return count_kept(k, count, variances, covariance.trace())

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
    return variances[: len(axes)].copy(), axes


def most_components(k: Any, width: int) -> int:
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


def count_kept(k: float | None, most: int, variances: Floats, total: float) -> int:
    """How many of these falling variances `k` asks for."""
    return (
        most if k is None or k >= 1 else min(len(variances), 1 + int((variances.cumsum() <= k * total).sum()))
    )
