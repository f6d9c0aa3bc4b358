"""The public kernels: the functions that the accumulators run, behind checks of each array's size.

A state here is one of `scatter` or `triangle`, followed by the two fields below.
"""

import numpy as np
from numba.extending import register_jitable

from chanford.kernels.jit import Floats, Matrix, inline, shared
from chanford.kernels.least_squares.solve import PARAMS, RESIDUAL, solution_shape, solve_triangle, work_size
from chanford.kernels.public.type_checks import Frozen, Real, Row, epsilon_of, exposed, pair_of
from chanford.kernels.simd.memory import address, location, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.states.chan import COUNT, MEAN, OMITTED, SPLIT, WEIGHT, WIDTH, all_finite, translate
from chanford.kernels.states.forgetting import RESTING_WEIGHT, age_scatter, age_triangle
from chanford.kernels.states.scatter import (
    divisor_for,
    merge_scatter,
    read_scatter,
    scatter_size,
    step_scatter,
)
from chanford.kernels.states.triangle import merge_triangle, step_triangle, triangle_size

_RESOLUTION, _KIND = -2, -1  # the epsilon of the coarsest rows so far, and one of:
_COVARIANCE, _REGRESSION = 1, 2


@shared
def _state_size(kind: int, width: int) -> int:
    return 2 + (triangle_size(width) if kind == _REGRESSION else scatter_size(width, 0))


@shared
def _workspace_size(width: int) -> int:
    rows, pitch = solution_shape(width)
    return rows * pitch + work_size(width)


@inline
def _width(state: Frozen, kind: int) -> int:
    """The number of columns in a state of this kind, and 0 for any other array."""
    if state.size <= MEAN or state[_KIND] != kind or state[SPLIT] != 0.0 or not 1.0 <= state[WIDTH] <= 1e9:
        return 0
    return int(state[WIDTH]) if state.size == _state_size(kind, int(state[WIDTH])) else 0


@inline
def _any_width(state: Frozen) -> int:
    return _width(state, _COVARIANCE) + _width(state, _REGRESSION)


@inline
def _overlap(a: Frozen, b: Frozen) -> bool:
    return -8 * a.size < location(address(a)) - location(address(b)) < 8 * b.size


@inline
def _is_usable(values: Pointer, width: int, fweight: float, aweight: float) -> bool:
    """A row of weight zero is absent, so its values do not matter."""
    weight = fweight * aweight
    return min(fweight, aweight) >= 0.0 and weight < np.inf and (weight == 0.0 or all_finite(values, width))


@inline
def _load(row: Row, values: Pointer, width: int) -> bool:
    """Copy a row into `width` values and as many remainders. Returns whether any was rounded."""
    rounded = False
    for j in range(row.size):
        values[j], remainder = pair_of(row[j])
        values[width + j], rounded = remainder, rounded | (remainder != 0.0)
    return rounded


@register_jitable
def _new_state(kind: int, width: int) -> Floats:
    state = np.zeros(_state_size(kind, width))
    state[WIDTH], state[_KIND] = width, kind
    return state


@register_jitable
def new_covariance(columns: int) -> Floats:
    """An empty state for the covariance of rows of shape (columns,). Copy it to make more.

    >>> from chanford import kernels
    >>> kernels.read_count(kernels.new_covariance(3))
    0.0
    """
    if columns < 1:
        raise ValueError("a covariance needs at least 1 column")
    return _new_state(_COVARIANCE, columns)


@register_jitable
def new_regression(predictors: int) -> Floats:
    """An empty state for the regression of one target on rows of shape (predictors,).

    >>> from chanford import kernels
    >>> kernels.read_count(kernels.new_regression(3))
    0.0
    """
    if predictors < 0:
        raise ValueError("the number of predictors cannot be negative")
    return _new_state(_REGRESSION, predictors + 1)


@register_jitable
def new_workspace(predictors: int) -> Floats:
    """Room for `solve_regression` on up to this many predictors. Each thread needs its own.

    >>> from chanford import kernels
    >>> kernels.new_workspace(3).ndim
    1
    """
    return np.zeros(_workspace_size(max(predictors, 0) + 1))


@exposed
def clear_state(state: Floats) -> bool:
    """Empty a state of either kind.

    >>> from chanford import kernels
    >>> state = kernels.new_covariance(1)
    >>> kernels.update_covariance(state, [5]), kernels.clear_state(state), kernels.read_count(state)
    (True, True, 0.0)
    """
    if not _any_width(state):
        return False
    for k in range(OMITTED, state.size + _KIND):
        state[k] = 0.0
    return True


@exposed
def age_state(state: Floats, factor: float) -> bool:
    """Forget: multiply the `aweight` of every row in a state of either kind by a factor in (0, 1].

    For a halflife of h rows, call it with `0.5 ** (1 / h)` before each row. Ageing stops at a weight of
    1e-120, so a state that gets no rows keeps its statistics.

    >>> from chanford import kernels
    >>> state = kernels.new_covariance(1)
    >>> kernels.update_covariance(state, [5]), kernels.age_state(state, 0.5), kernels.age_state(state, 2.0)
    (True, True, False)
    """
    width = _any_width(state)
    if not (width and 0.0 < factor <= 1.0):
        return False
    if state[WEIGHT] > RESTING_WEIGHT:
        decay = max(float(factor), RESTING_WEIGHT / state[WEIGHT])
        if state[_KIND] == _REGRESSION:
            age_triangle(address(state), width, decay)
        else:
            age_scatter(address(state), width, decay)
    return True


@exposed
def update_covariance(state: Floats, row: Row, fweight: float = 1.0, aweight: float = 1.0) -> bool:
    """Add a row, shape (d,), by Welford's step. False for NaN, infinity or a negative weight.

    >>> from chanford import kernels
    >>> state = kernels.new_covariance(2)
    >>> kernels.update_covariance(state, [1, 2]), kernels.update_covariance(state, [1, 2, 3])
    (True, False)
    """
    width = _width(state, _COVARIANCE)
    if not 0 < width == row.size:
        return False
    values, f, a = scratch(address(state), 2 * width), np.float64(fweight), np.float64(aweight)
    rounded = _load(row, values, width)
    usable = _is_usable(values, width, f, a)
    if usable and f * a > 0.0:
        translate(address(state), width if rounded else 0, values + width, -1.0)
        step_scatter(address(state), values, f, a)
        translate(address(state), width if rounded else 0, values + width)
    return usable


@shared
def update_regression(state: Floats, row: Row, y: float, fweight: float = 1.0, aweight: float = 1.0) -> bool:
    """Add a row, shape (p,), and its target, in O(p^2). False for NaN, infinity or a negative weight.

    >>> from chanford import kernels
    >>> kernels.update_regression(kernels.new_regression(2), [1, 2], 5.0)
    True
    """
    return _update_regression(state, row, y, fweight, aweight, epsilon_of(row))


@exposed
def _update_regression(state: Floats, row: Row, y: Real, f: float, a: float, epsilon: float) -> bool:
    width = _width(state, _REGRESSION)
    if width != row.size + 1:
        return False
    values, frequency, precision = scratch(address(state), 2 * width), np.float64(f), np.float64(a)
    values[width - 1], values[2 * width - 1] = pair_of(y)
    rounded = _load(row, values, width) | (values[2 * width - 1] != 0.0)
    usable = _is_usable(values, width, frequency, precision)
    if usable and frequency * precision > 0.0:
        translate(address(state), width if rounded else 0, values + width, -1.0)
        step_triangle(address(state), values, width, frequency, precision)
        translate(address(state), width if rounded else 0, values + width)
        state[_RESOLUTION] = max(state[_RESOLUTION], epsilon)
    return usable


@exposed
def merge_covariance(state: Floats, other: Frozen) -> bool:
    """Add the rows of `other`, a separate state of as many columns, by Chan's combine.

    >>> from chanford import kernels
    >>> kernels.merge_covariance(kernels.new_covariance(2), kernels.new_covariance(2))
    True
    """
    if not 0 < _width(state, _COVARIANCE) == _width(other, _COVARIANCE) or _overlap(state, other):
        return False
    merge_scatter(address(state), address(other))
    return True


@exposed
def merge_regression(state: Floats, other: Frozen) -> bool:
    """Add the rows of `other`, a separate state of as many predictors, in O(p^3).

    >>> from chanford import kernels
    >>> kernels.merge_regression(kernels.new_regression(2), kernels.new_regression(3))
    False
    """
    width = _width(state, _REGRESSION)
    if not 0 < width == _width(other, _REGRESSION) or _overlap(state, other):
        return False
    merge_triangle(address(state), address(other), width)
    state[_RESOLUTION] = max(state[_RESOLUTION], other[_RESOLUTION])
    return True


@exposed
def read_count(state: Frozen) -> float:
    """The number of rows in a state of either kind, each counted `fweight` times.

    >>> from chanford import kernels
    >>> state = kernels.new_covariance(1)
    >>> kernels.update_covariance(state, [5], fweight=3), kernels.read_count(state)
    (True, 3.0)
    """
    return state[COUNT] if _any_width(state) else np.nan


@exposed
def read_mean(state: Frozen, out: Floats) -> bool:
    """Write the means into `out`: shape (d,), or (p + 1,) with the target's last. NaN without rows.

    >>> import numpy as np
    >>> from chanford import kernels
    >>> state, mean = kernels.new_covariance(2), np.empty(2)
    >>> kernels.update_covariance(state, [1, 2]), kernels.read_mean(state, mean), mean
    (True, True, array([1., 2.]))
    """
    if not 0 < _any_width(state) == out.size or _overlap(state, out):
        return False
    for j in range(out.size):
        out[j] = state[MEAN + j] if state[COUNT] > 0.0 else np.nan
    return True


@exposed
def read_covariance(state: Frozen, out: Matrix, ddof: float = 1.0) -> bool:
    """Write the covariance into `out`, shape (d, d). NaN if there are too few rows.

    >>> import numpy as np
    >>> from chanford import kernels
    >>> state, out = kernels.new_covariance(1), np.empty((1, 1))
    >>> all(kernels.update_covariance(state, [x]) for x in (1, 3)), kernels.read_covariance(state, out), out
    (True, True, array([[2.]]))
    """
    if not 0 < _width(state, _COVARIANCE) == out.shape[0] == out.shape[1] or _overlap(state, out):
        return False
    read_scatter(address(state), divisor_for(address(state), np.float64(ddof)), address(out))
    return True


@exposed
def solve_regression(
    state: Frozen, params: Floats, workspace: Floats, intercept: bool = True, ridge: float = 0.0
) -> float:
    """Write the fit of least norm into `params`, and return its sum of squared residuals, in O(p^3).

    `params` has shape (1 + p,), the intercept first, or (p,) without one. Without rows the result is NaN.

    >>> import numpy as np
    >>> from chanford import kernels
    >>> state, params = kernels.new_regression(1), np.empty(2)
    >>> all(kernels.update_regression(state, [x], y) for x, y in enumerate([1, 3, 2, 5]))
    True
    >>> round(kernels.solve_regression(state, params, kernels.new_workspace(1)), 9), params
    (2.7, array([1.1, 1.1]))
    """
    width, first = _width(state, _REGRESSION), 0 if intercept else 1
    if not (0 < width == first + params.size and workspace.size >= _workspace_size(width)):
        return np.nan
    if _overlap(state, workspace) or _overlap(state, params) or _overlap(params, workspace):
        return np.nan
    if not (state[COUNT] > 0.0 and 0.0 <= ridge < np.inf and all_finite(address(state), state.size)):
        return np.nan
    (rows, pitch), solution = solution_shape(width), address(workspace)
    resolution, work = scratch(solution, width), solution + rows * pitch
    for j in range(width):
        resolution[j] = state[_RESOLUTION]
    solve_triangle(address(state), width - 1, not first, np.float64(ridge), resolution, solution, work)
    for j in range(params.size):
        params[j] = solution[PARAMS * pitch + first + j]
    return solution[RESIDUAL * pitch]
