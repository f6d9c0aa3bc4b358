"""States of one column whose body is sum w (x - mean)^k, for k = 2, 3 and 4: each a pair.

They begin as a scatter state of one column does.
"""

from chanford.kernels.jit import Matrix, entry, inline, inner
from chanford.kernels.simd.memory import address, scratch
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.states.chan import MEAN, WEIGHT, add_to_pair, all_finite, combine

SQUARES, CUBES, FOURTHS, POWERS_SIZE = range(MEAN + 2, MEAN + 9, 2)


@inline
def _moved(weight: float, squares: float, cubes: float, gap: float) -> tuple[float, float, float]:
    """What a group's sums gain when they are taken about a point that lies `gap` short of its mean."""
    second = weight * gap * gap
    return second, gap * (3.0 * squares + second), gap * (4.0 * cubes + gap * (6.0 * squares + second))


@inner
def add_powers(state: Pointer, weight: float, sums: Pointer, other_weight: float, delta: float) -> None:
    """Finish `combine` with the other side's body, `sums`, by moving both to the new mean (Pebay, 2008).

    The weights are those from before it.
    """
    if other_weight == 0.0:
        return
    total, body = weight + other_weight, state + SQUARES
    ours = _moved(weight, body[0], body[2], -delta * (other_weight / total) if weight else 0.0)
    theirs = _moved(other_weight, sums[0], sums[2], delta * (weight / total))
    for k in range(3):
        high, low = add_to_pair(body[2 * k], body[2 * k + 1] + sums[2 * k + 1], sums[2 * k])
        body[2 * k], body[2 * k + 1] = add_to_pair(high, low, ours[k] + theirs[k])


@entry
def merge_powers(states: Matrix, others: Matrix) -> bool:
    """Merge `others` into `states`. Returns whether the result is finite."""
    delta = scratch(address(states), 1)
    for k in range(len(states)):
        state, other = address(states) + k * POWERS_SIZE, address(others) + k * POWERS_SIZE
        weight = state[WEIGHT]
        combine(state, other, 1, delta)
        add_powers(state, weight, other + SQUARES, other[WEIGHT], delta[0])
    return all_finite(address(states), states.size)
