"""Huber's loss along a vector of residuals. Arrays of weights are empty if all are 1."""

from chanford.kernels.jit import Floats, entry, inline


@inline
def _slope(residual: float, bound: float) -> float:
    return min(max(residual, -bound), bound)


@entry
def newton_rows(
    residuals: Floats,
    roots: Floats,
    f: Floats,
    bound: float,
    damping: float,
    farthest: float,
    weights: Floats,
    targets: Floats,
) -> None:
    """The least squares problem of one step. `roots` are those of the precisions.

    The loss has curvature 1 within the bound and none beyond. There, a share of the weight that plain
    reweighting would give keeps the step finite, as in Levenberg's method.
    """
    for i in range(len(residuals)):
        size, root = abs(residuals[i]), roots[i] if len(roots) else 1.0
        curvature = 1.0 if size <= bound else damping * bound / min(size, farthest)
        targets[i] = _slope(residuals[i], bound) / (curvature * root)
        weights[i] = curvature * (f[i] if len(f) else 1.0) * root * root


@entry
def rate_of_fall(residuals: Floats, change: Floats, f: Floats, bound: float, length: float) -> float:
    """How fast the loss at residuals - t * change falls with t, at t = `length`."""
    total = 0.0
    for first in range(0, len(residuals), 1024):  # in runs, which round less
        run = 0.0
        for i in range(first, min(first + 1024, len(residuals))):
            run += _slope(residuals[i] - length * change[i], bound) * change[i] * (f[i] if len(f) else 1.0)
        total += run
    return total
