"""Chan's combine, and the part of a state that every statistic shares.

A state is a flat float64 array: the fields below, the mean, and then a body (a scatter matrix or a
triangular factor). Running sums are pairs of doubles, the rounded sum and what rounding dropped.
The mean is such a pair too, since one double would cost log10(mean / spread) digits.

These functions do not branch on the data, so a state of Vectors merges LANES states at once. They are
inlined, so where the width is a constant a small state can stay in registers.
"""

from chanford.kernels.jit import inline, inner, shared
from chanford.kernels.simd.lanes import in_lanes
from chanford.kernels.simd.memory import scratch
from chanford.kernels.simd.primitive import Number, Pointer
from chanford.kernels.simd.vectors import multiply_add, where

# A row has a frequency f, a precision a, and the weight w = f a.
WIDTH = 0  # the number of columns
SPLIT = 1  # if not 0, the scatter pairs only the columns before this one with those from it on
OMITTED = 2  # rows dropped for a missing value
COUNT = 3  # sum f, a pair
WEIGHT = 5  # W = sum w, a pair
DIVISOR = 7  # W - sum(w a) / W, which divides the scatter when ddof is 1; a pair
MEAN = 9  # `width` rounded values, then `width` remainders


@shared
def two_sum(a: Number, b: Number) -> tuple[Number, Number]:
    """a + b rounded, and the exact error of that rounding (Knuth)."""
    rounded = a + b
    b_part = rounded - a
    return rounded, (a - (rounded - b_part)) + (b - b_part)


@shared
def add_to_pair(high: Number, low: Number, term: Number) -> tuple[Number, Number]:
    """The pair high + low + term."""
    high, error = two_sum(high, term)
    low += error
    rounded = high + low
    return rounded, low - (rounded - high)


@inline
def add_term(high: Number, low: Number, term: Number, plain: bool) -> tuple[Number, Number]:
    """`add_to_pair`, or the plain sum."""
    if plain:
        return high + term, low
    return add_to_pair(high, low, term)


@inline
def combine(
    state: Pointer, other: Pointer, width: int, delta: Pointer, counted: bool = False, plain: bool = False
) -> Number:
    """Chan's combine: merge the totals and mean of `other` into `state`.

    Sets delta = mean2 - mean1 and returns factor = W1 W2 / (W1 + W2), for the body to finish with

        scatter = scatter1 + scatter2 + factor * outer(delta, delta).

    (Chan, Golub and LeVeque, 1979.) Updates start from the heavier side, so the step is the small one.
    `counted` promises that every row in both has f = a = 1. `plain` is for runs of a few hundred
    steps: sums are plain, and the mean moves only in its remainder, until `settle` rounds it again.
    """
    swap = state[WEIGHT] < other[WEIGHT]
    heavy, light = where(swap, other[WEIGHT], state[WEIGHT]), where(swap, state[WEIGHT], other[WEIGHT])
    state[OMITTED] += other[OMITTED]
    if counted:  # whole numbers add exactly
        state[COUNT] = state[WEIGHT] = state[WEIGHT] + other[WEIGHT]
    else:
        for k in (COUNT, WEIGHT):
            state[k], state[k + 1] = add_term(state[k], state[k + 1] + other[k + 1], other[k], plain)
    weight = where(state[WEIGHT] == 0.0, 1.0, state[WEIGHT])

    share = light / weight
    if counted:
        state[DIVISOR] = weight - 1.0
    else:
        # W * divisor sums w_i w_j over pairs of rows, so it gains 2 W1 W2. Nothing cancels in this form.
        gap = where(swap, -1.0, 1.0) * (other[DIVISOR] - state[DIVISOR])
        state[DIVISOR], state[DIVISOR + 1] = add_term(
            where(swap, other[DIVISOR], state[DIVISOR]),
            where(swap, other[DIVISOR + 1], state[DIVISOR + 1]),
            multiply_add(share, gap + (heavy - light), light),
            plain,
        )

    step = where(swap, -1.0, 1.0) * share
    for high in range(MEAN, MEAN + width):
        low = high + width
        difference = (other[high] - state[high]) + (other[low] - state[low])
        rounded, remainder = where(swap, other[high], state[high]), where(swap, other[low], state[low])
        if plain:
            state[high], state[low] = rounded, multiply_add(step, difference, remainder)
        else:
            state[high], state[low] = add_to_pair(rounded, remainder, step * difference)
        delta[high - MEAN] = difference
    return heavy * share


@inline
def welford_step(
    state: Pointer,
    row: Pointer,
    width: int,
    frequency: Number,
    precision: Number,
    delta: Pointer,
    counted: bool = False,
    plain: bool = False,
) -> Number:
    """Welford's step: Chan's combine with a group of one row, which has no scatter of its own."""
    group = scratch(state, MEAN + 2 * width)
    weight = frequency * precision
    for k in range(MEAN + 2 * width):
        group[k] = in_lanes(state, -0.0)  # the compiler may drop x + -0.0, but not x + 0.0
    group[COUNT], group[WEIGHT], group[DIVISOR] = frequency, weight, weight - precision
    for j in range(width):
        group[MEAN + j] = row[j]
    return combine(state, group, width, delta, counted, plain)


@inline
def settle(state: Pointer, width: int) -> None:
    """Make the mean's remainders as small as they can be."""
    for high in range(MEAN, MEAN + width):
        state[high], state[high + width] = two_sum(state[high], state[high + width])


@inline
def translate(state: Pointer, width: int, shift: Pointer, sign: float = 1.0) -> None:
    """Add `shift` to every row that is in the state. Only the mean changes.

    To add a row of pairs, translate by minus their remainders, add their rounded values, and translate back.
    """
    for j in range(width):
        high, low = MEAN + j, MEAN + width + j
        state[high], state[low] = add_to_pair(state[high], state[low], sign * shift[j])


@inner
def all_finite(values: Pointer, count: int) -> bool:
    finite = True
    for k in range(count):
        finite &= values[k] - values[k] == 0.0
    return finite


@inner
def clear(matrix: Pointer, size: int) -> None:
    for k in range(size):
        matrix[k] = 0.0
