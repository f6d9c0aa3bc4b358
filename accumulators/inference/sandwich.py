"""A covariance of the parameters other than the classical one.

It is held in whitened coordinates, in which X'WX is the identity. There it is well conditioned however
the columns are scaled, offset or correlated, and `Solution.root` leads back to the parameters.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chanford.kernels.jit import Matrix

_NEGLIGIBLE = 1e-8  # of a unit direction, along a blind one
_SINGULAR = 1e-10  # of the largest standard deviation


class Sandwich(NamedTuple):
    description: str
    df: float  # of t, and of F's denominator
    roots: Sequence[Matrix]  # for each target, F with F'F = the covariance; 1 + r columns
    cov_type: str
    blind: Matrix | None = None  # directions, as rows, in which the data says nothing about the variance
    floors: Sequence[float] = ()  # for each target, the deviation below which the scores are only rounding

    def variances(self, directions: Matrix) -> Matrix:
        """The variance along each row of `directions`, for each target: shape (targets, rows)."""
        variances = np.array([_row_squares(directions @ root.T) for root in self.roots])
        variances[:, self._is_blind(directions)] = np.nan
        if self.floors:  # such scores are zero by construction, and not for want of noise
            variances[variances < np.outer(np.square(self.floors), _row_squares(directions))] = np.nan
        return variances

    def wald(self, basis: Matrix, gaps: Matrix) -> Matrix:
        """Wald's statistic for each target's row of `gaps`, which lie along the orthonormal rows of `basis`.

        It is NaN if their covariance is singular. The scores of G clusters sum to zero, so they span G - 1.
        """
        statistics = np.full(len(gaps), np.nan)
        if self._is_blind(basis).any() or (self.cov_type == "cluster" and len(basis) > self.df):
            return statistics
        for k, root in enumerate(self.roots):
            if np.isfinite(root).all() and len(root) >= len(basis):
                _, spreads, axes = np.linalg.svd(root @ basis.T, full_matrices=False)
                if spreads[-1] > max([_SINGULAR * np.abs(root).max(), *self.floors[k : k + 1]]):
                    statistics[k] = ((axes @ gaps[k] / spreads) ** 2).sum()
        return statistics

    def _is_blind(self, directions: Matrix) -> np.ndarray:
        if self.blind is None:
            return np.zeros(len(directions), bool)
        return _row_squares(directions @ self.blind.T) > _NEGLIGIBLE**2 * _row_squares(directions)


def _row_squares(matrix: Matrix) -> np.ndarray:
    return np.einsum("ij,ij->i", matrix, matrix)
