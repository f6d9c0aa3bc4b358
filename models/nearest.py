"""`nearest_psd`: the nearest correlation matrix, by Newton's method on its dual (Qi and Sun, 2006)."""

from typing import Any

import numpy as np

from chanford.accumulators.core.checks import ConvergenceError
from chanford.kernels.jit import Floats, Matrix
from chanford.sources.tables.arrays import as_real_array

_MOST_STEPS = 100


def nearest_psd(matrix: Any) -> Any:
    """The nearest positive semi-definite matrix with the same diagonal, for a pairwise covariance.

    Distance is the Frobenius norm between the correlation matrices, so units do not matter. A matrix that
    needs no repair comes back as it is, and a frame keeps its labels.

    >>> import chanford as cf
    >>> cf.nearest_psd([[1, 1, 0], [1, 1, 1], [0, 1, 1]])[0].round(4)
    array([1.    , 0.7607, 0.1573])
    """
    values = as_real_array(matrix, "matrix").astype(float)
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        raise ValueError(f"matrix must be square; got shape {values.shape}")
    if (
        hasattr(matrix, "iloc")
        and set(matrix.index) == set(matrix.columns)
        and not matrix.index.equals(matrix.columns)
    ):
        raise ValueError("matrix has its rows and columns in different orders")
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise ValueError(
            f"matrix has {values[row, column]} in row {row}, column {column}. If those have too few rows in "
            "common, drop one of them, or fill in a value such as 0."
        )
    if ((variances := values.diagonal().copy()) < 0).any():
        raise ValueError(f"matrix has a negative variance in column {variances.argmin()}")
    units = np.outer(np.sqrt(variances), np.sqrt(variances))
    if (abs(values - values.T) > 1e-5 * np.maximum(units, abs(values))).any():
        raise ValueError("matrix is not symmetric")
    varies, values = np.ix_(variances > 0, variances > 0), np.where(units > 0, (values + values.T) / 2, 0.0)
    correlations = values[varies] / units[varies]
    if len(correlations) and np.linalg.eigvalsh(correlations)[0] < -1e-15 * len(correlations):
        values[varies] = _nearest_correlation(correlations) * units[varies]
        np.fill_diagonal(values, variances)
    return (
        type(matrix)(values, index=matrix.index, columns=matrix.columns)
        if hasattr(matrix, "iloc")
        else values
    )


def _nearest_correlation(target: Matrix) -> Matrix:
    """The answer is (target + diag y)+, for the y that minimises |(target + diag y)+|^2 / 2 - sum y."""

    def at(shifts: Floats) -> tuple[float, Floats, Matrix]:
        roots, axes = np.linalg.eigh(target + np.diag(shifts))
        return np.square(roots.clip(0)).sum() / 2 - shifts.sum(), roots, axes

    loss, roots, axes = at(shifts := np.zeros(len(target)))
    for _ in range(_MOST_STEPS):
        gradient = np.square(axes) @ roots.clip(0) - 1
        if abs(gradient).max() <= 1e-12 * max(abs(roots).max(), 10):
            factor = axes * np.sqrt(roots.clip(0))
            factor /= np.linalg.norm(factor, axis=1, keepdims=True)
            return factor @ factor.T
        step, before = _newton_step(roots, axes, gradient), loss + 1e-13 * np.square(roots).sum()
        while (trial := at(shifts + step))[0] > before + 1e-4 * gradient @ step:
            step /= 2
        shifts, (loss, roots, axes) = shifts + step, trial
    raise ConvergenceError("nearest_psd did not converge. Are some correlations far beyond 1?")


def _newton_step(roots: Floats, axes: Matrix, gradient: Floats) -> Floats:
    """The Hessian times h is diag(P (slopes * (P' diag(h) P)) P'), for the slopes of max(x, 0)."""
    from scipy.sparse.linalg import LinearOperator, cg

    sizes, norm = abs(roots) + 1e-300, float(np.linalg.norm(gradient))
    slopes, damping = (
        np.add.outer(roots.clip(0), roots.clip(0)) / np.add.outer(sizes, sizes),
        min(norm, 1e-6) * 1e-2,
    )

    def product(h: Floats) -> Floats:
        return np.einsum("ij,ij->i", axes @ (slopes * ((axes.T * h) @ axes)), axes) + damping * h

    diagonal = np.einsum("ij,ij->i", np.square(axes) @ slopes, np.square(axes)) + damping
    hessian, scaling = (
        LinearOperator(axes.shape, each, dtype=float) for each in (product, lambda h: h / diagonal)
    )
    return cg(hessian, -gradient, rtol=min(norm, 0.01), maxiter=200, M=scaling)[0]
