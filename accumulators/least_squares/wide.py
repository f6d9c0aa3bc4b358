"""Least squares with far fewer rows than columns, in O(n^2 d) rather than O(d^3).

If the rows of the factor are Z = L Q, with Q orthonormal, then the fit of least norm is a combination of
Q's rows, and so is every ridge fit. That leaves a problem in the square L. Q depends on the units of
the columns, so without a ridge this serves only where the rank is beyond doubt in any units.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from chanford.accumulators.geometry.roots import is_wide
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.least_squares.cholesky import MOST_INFLATION
from chanford.kernels.least_squares.solve import ROUNDOFF, rounding_noise

_MOST_CONDITION = 1e6


class _Small(NamedTuple):
    """A solution in the coordinates of Q."""

    basis: Matrix  # Q
    inverse: Matrix  # M, with M M' = (L'L + ridge I)^-1
    coef: Matrix  # (rows of Q, targets)
    ssr: Floats


def solve_wide(
    triangle: Triangle, p: int, intercept: bool, ridge: float
) -> tuple[Matrix, Floats, Floats, Matrix] | None:
    """The `params`, `ssr`, `variances` and `whitener` of a `Solution`, or None if this does not serve."""
    if not is_wide(0, p) or not is_wide(int(np.count_nonzero(triangle.factor().diagonal())), p):
        return None
    factor, (mean, remainder), root = triangle.factor(), triangle.mean_pair(), math.sqrt(triangle.weight)
    factor = factor if (used := factor.any(axis=1)).all() else factor[used]
    if not intercept and mean.any():  # undo the centring
        factor = np.vstack([factor, root * mean])
    if not 0 < len(factor) < p:
        return None
    rows, targets = factor[:, :p], factor[:, p:]
    sizes = np.sqrt(np.einsum("ij,ij->j", rows, rows))
    noise = rounding_noise(
        sizes, intercept * root * abs(mean[:p]), triangle.resolution[:p], triangle.weight, p, triangle.chain
    )
    if not (small := _penalised(rows, targets, ridge) if ridge else _exact(rows, targets, noise[sizes > 0])):
        return None

    basis, variances = small.basis, np.full(1 + p, np.nan)
    whitener, coef = basis.T @ small.inverse, small.coef.T @ basis
    unseen = mean[:p] - basis @ mean[:p] @ basis  # the part of the mean that no row points along
    if ridge:
        beyond = 1 - np.einsum("ij,ij->j", basis, basis)
        variances[1:] = np.einsum("ij,ij->i", whitener, whitener) + beyond.clip(0) / ridge
    if intercept and (ridge or (root * (abs(unseen) - 8 * ROUNDOFF * abs(mean[:p])) <= noise).all()):
        variances[0] = root**-2 + np.square(mean[:p] @ whitener).sum() + unseen @ unseen / (ridge or np.inf)
    levels = (mean[p:] - coef @ mean[:p]) + (remainder[p:] - coef @ remainder[:p])
    return (
        np.column_stack([levels if intercept else np.zeros(len(coef)), coef]),
        small.ssr,
        variances,
        whitener,
    )


def _exact(rows: Matrix, targets: Matrix, noise: Floats) -> _Small | None:
    """The fit through every row, if they are independent beyond any column's `noise`."""
    if not (found := _orthonormalise(rows)):
        return None
    _, inverse, basis = found
    identifies_one = np.einsum("ij,ij->j", basis, basis).max() > 1 - 1e-6  # which then needs its variance
    if identifies_one or noise.max() * np.linalg.norm(inverse) >= 1:
        return None
    return _Small(basis, inverse, inverse @ targets, np.zeros(targets.shape[1]))


def _penalised(rows: Matrix, targets: Matrix, ridge: float) -> _Small | None:
    """The ridge fit, for rows of any rank, unless the penalty is lost beside them."""
    if found := _orthonormalise(rows):
        lower, _, basis = found
    else:
        basis, lower = (each.T for each in np.linalg.qr(rows.T))
    count = len(lower)
    penalty = math.sqrt(ridge) * np.eye(count, count + targets.shape[1])
    stack = np.vstack([np.hstack([lower, targets]), penalty])
    heavy_first = np.argsort(-abs(stack[:, :count]).max(axis=1), kind="stable")  # or light rows lose digits
    r = np.asarray(np.linalg.qr(stack[heavy_first], "r"))[:count]
    inverse = np.linalg.inv(r[:, :count])
    coef = inverse @ r[:, count:]
    ssr = np.square(targets - lower @ coef).sum(axis=0)
    return _Small(basis, inverse, coef, ssr) if _is_well_conditioned(lower, inverse) else None


@np.errstate(all="ignore")
def _is_well_conditioned(matrix: Matrix, inverse: Matrix) -> bool:
    return bool(np.linalg.norm(matrix) * np.linalg.norm(inverse) <= _MOST_CONDITION)


@np.errstate(all="ignore")
def _orthonormalise(rows: Matrix) -> tuple[Matrix, Matrix, Matrix] | None:
    """L, its inverse and Q, if L is well conditioned. A second round restores what squaring lost."""
    factors: list[tuple[Any, Any]] = []
    for _ in range(2):
        try:
            root = np.linalg.cholesky(gram := rows @ rows.T)
        except np.linalg.LinAlgError:
            return None
        undo = np.linalg.inv(root)
        factors.append((root, undo))
        rows = undo @ rows
        if (gram.diagonal() * np.einsum("ij,ij->j", undo, undo)).max() <= MOST_INFLATION / 100:
            break
    (lower, inverse), *later = factors
    for root, undo in later:
        lower, inverse = lower @ root, undo @ inverse
    return (lower, inverse, rows) if _is_well_conditioned(lower, inverse) else None
