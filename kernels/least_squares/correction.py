"""One correction of a least squares solution, from the sums that `residual_sums` gathers."""

from chanford.kernels.jit import Floats, Matrix, entry
from chanford.kernels.least_squares.small_matrices import dot
from chanford.kernels.simd.memory import address, scratch
from chanford.kernels.simd.vectors import sqrt
from chanford.kernels.states.chan import clear


@entry
def correct(
    pairs: Matrix, whitener: Matrix, mean: Floats, base: float, ridge: float, params: Matrix, out: Matrix
) -> float:
    """Add M M' (X'W r - ridge coef) to each target's coefficients, and make the residuals sum to zero.

    `base` is 1 / W, or 0 without an intercept. out[0] gets the sums of squared residuals, and out[1] how
    far the fitted values moved: NaN if anything overflowed. Returns the largest relative change.
    """
    (p, rank), change = whitener.shape, 0.0
    whitened = scratch(address(params), rank)
    for t in range(len(params)):
        sums, coef = address(pairs) + t * pairs.shape[1], address(params) + (t * (p + 1) + 1)
        clear(whitened, rank)
        for i in range(p):
            gradient = (sums[4 + 2 * i] + sums[5 + 2 * i]) - ridge * coef[i]
            for j in range(rank):
                whitened[j] += gradient * whitener[i, j]
        total, moved = sums[2] + sums[3], dot(whitened, whitened, rank)
        squares, shift = (sums[0] + sums[1]) - total * (total * base) - moved, total * base
        for i in range(p):
            step = dot(address(whitener) + i * rank, whitened, rank)
            squares -= ridge * step * (2.0 * coef[i] + step)
            shift -= step * mean[i]
            coef[i] += step
            change = max(change, abs(step / coef[i]) if step else 0.0)
        coef[-1] += shift
        change = max(change, abs(shift / coef[-1]) if shift else 0.0)
        out[0, t], out[1, t] = max(squares, 0.0), sqrt(moved) + 0.0 * squares
    return change
