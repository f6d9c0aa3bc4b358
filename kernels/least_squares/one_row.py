"""The prediction for one row, straight from a triangle."""

from chanford.kernels.jit import Floats, Matrix, entry
from chanford.kernels.simd.memory import address, allocate, release
from chanford.kernels.states.chan import MEAN, WEIGHT, WIDTH, all_finite
from chanford.kernels.states.triangle import rotate, triangle_start


@entry
def predict_row(states: Matrix, resolution: Floats, intercept: bool, row: Floats, out: Floats) -> bool:
    """With R'u = x - origin, the fitted values are those of the origin plus u'(Q'y). That takes O(d^2).

    Returns False if a column may depend on others, or a value is not finite. A constant gets no weight.
    """
    state, width, p = address(states), int(states[0, WIDTH]), len(row)
    mean, r = state + MEAN, state + triangle_start(width)
    u = allocate(2 * width + (0 if intercept else p * width))
    squares, is_clear = u + width, True
    if not intercept:  # undo the centring, in the rows of the predictors
        for k in range(p * width):
            squares[width + k] = r[k]
        for j in range(width):
            u[j] = state[WEIGHT] ** 0.5 * mean[j]
        r = squares + width
        for j in range(p):
            rotate(r + j * width, u, j, width)
    for j in range(width):
        u[j] = (row[j] - intercept * mean[j] if j < p else 0.0) - intercept * mean[width + j]
    for i in range(p):
        line = r + i * width
        for j in range(i, p):
            squares[j] += line[j] * line[j]
        noise = 1e-14 * squares[i] + (1e3 * resolution[i]) ** 2 * (squares[i] + state[WEIGHT] * mean[i] ** 2)
        is_clear &= line[i] * line[i] > noise or squares[i] == 0.0
        u[i] = u[i] / line[i] if line[i] else 0.0 * u[i]
        for j in range(i + 1, width):
            u[j] -= u[i] * line[j]
    for t in range(len(out)):
        out[t] = intercept * mean[p + t] - u[p + t]
    release(u)
    return is_clear and all_finite(address(out), len(out))
