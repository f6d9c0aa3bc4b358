"""Least squares with far fewer rows than columns, in O(n^2 d) rather than O(d^3).

If the rows of the factor are Z = L Q, with Q orthonormal, then the fit of least norm is a combination of
Q's rows, and so is every ridge fit. That leaves a problem in the square L. Q depends on the units of
the columns, so this serves only where the rank is beyond doubt in any units.
"""

import math

import numpy as np

from chanford.accumulators.triangle import Triangle
from chanford.kernels.cholesky import MOST_INFLATION
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.solve import ROUNDOFF, rounding_noise

_MOST_CONDITION = 1e6


def is_wide(rows: int, columns: int) -> bool:
    return columns >= max(2 * rows, 64)


def solve_wide(
    triangle: Triangle, p: int, intercept: bool, ridge: float
) -> tuple[Matrix, Floats, Floats, Matrix] | None:
    """The `params`, `ssr`, `variances` and `whitener` of a `Solution`, or None if this does not serve."""
    factor, mean, weight = triangle.factor(), triangle.mean_pair(), triangle.weight
    if not is_wide(np.count_nonzero(factor.diagonal()), p):
        return None
    factor = factor if (used := factor.any(axis=1)).all() else factor[used]
    if not intercept and mean[0].any():  # undo the centring
        factor = np.vstack([factor, math.sqrt(weight) * mean[0]])
    if not (0 < len(factor) < p and (found := _orthonormalise(factor[:, :p]))):
        return None
    (lower, inverse, basis), targets = found, factor[:, p:]
    sizes = np.sqrt(np.einsum("ij,ij->j", factor[:, :p], factor[:, :p]))
    epsilon = ROUNDOFF if ridge else triangle.resolution[:p]
    noise = rounding_noise(sizes, intercept * math.sqrt(weight) * abs(mean[0, :p]), epsilon, triangle.chain)
    seen = np.einsum("ij,ij->j", basis, basis)  # 1 where the rows alone identify a coefficient
    if noise[sizes > 0].max() * np.linalg.norm(inverse) >= 1 or seen.max() > 1 - 1e-6:
        return None

    if ridge:
        rows = len(lower)
        penalty = np.eye(rows, factor.shape[1] - p + rows) * math.sqrt(ridge)
        r = np.linalg.qr(np.vstack([np.hstack([lower, targets]), penalty]), "r")
        inverse, projected = np.linalg.inv(r[:rows, :rows]), r[:rows, rows:]
    else:
        projected = targets
    whitener, along = basis.T @ inverse, inverse @ projected
    coef, variances = along.T @ basis, np.full(1 + p, np.nan)
    ssr = np.square(targets - lower @ along).sum(axis=0) if ridge else np.zeros(len(coef))
    unseen = mean[0, :p] - basis @ mean[0, :p] @ basis
    if ridge:
        variances[1:] = np.einsum("ij,ij->i", whitener, whitener) + (1 - seen) / ridge
    if intercept and (ridge or (abs(unseen) * math.sqrt(weight) <= noise).all()):
        variances[0] = (
            1 / weight + np.square(mean[0, :p] @ whitener).sum() + unseen @ unseen / (ridge or np.inf)
        )
    levels = (mean[:, p:] - mean[:, :p] @ coef.T).sum(axis=0) if intercept else np.zeros(len(coef))
    return np.column_stack([levels, coef]), ssr, variances, whitener


@np.errstate(all="ignore")
def _orthonormalise(rows: Matrix) -> tuple[Matrix, Matrix, Matrix] | None:
    """L, its inverse and Q, if L is well conditioned. A second round restores what squaring lost."""
    lower = inverse = np.eye(len(rows))
    for turn in range(2):
        try:
            root = np.linalg.cholesky(gram := rows @ rows.T)
        except np.linalg.LinAlgError:
            return None
        undo = np.linalg.inv(root)
        lower, inverse, rows = (
            (lower @ root, undo @ inverse, undo @ rows) if turn else (root, undo, undo @ rows)
        )
        if (gram.diagonal() * np.einsum("ij,ij->j", undo, undo)).max() <= MOST_INFLATION / 100:
            break
    return (
        (lower, inverse, rows) if np.linalg.norm(lower) * np.linalg.norm(inverse) <= _MOST_CONDITION else None
    )
