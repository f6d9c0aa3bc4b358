"""Forgetting: multiplying the precision of every row in a state by one factor.

The count and the mean stay as they are. Like Chan's combine, this also runs on states of Vectors.
"""

from chanford.kernels.jit import Floats, Matrix, entry, inline, inner
from chanford.kernels.simd.memory import address
from chanford.kernels.simd.primitive import Number, Pointer
from chanford.kernels.simd.vectors import fused_multiply_add, magnitude, sqrt, where
from chanford.kernels.states.chan import DIVISOR, MEAN, WEIGHT, WIDTH
from chanford.kernels.states.powers import CUBES, FOURTHS, POWERS_SIZE
from chanford.kernels.states.scatter import entry_count
from chanford.kernels.states.triangle import CHAIN, triangle_start

# Constant input shrinks these for ever. They stop at zero, short of the slow and inexact subnormals.
_LEAST_SQUARE, _LEAST_VALUE = 1e-290, 1e-145
# A state that gets no rows ages no further, and so keeps its statistics. Even its square is far from
# underflow.
RESTING_WEIGHT = 1e-120
MOST_HALVINGS = 300  # within rows that are summarised together, so that they stay far above that
LEAST_DECAY = 0.5**MOST_HALVINGS


@inline
def _scale_pair(high: Number, low: Number, factor: Number) -> tuple[Number, Number]:
    product = high * factor
    error = fused_multiply_add(high, factor, 0.0 - product) + low * factor
    spent = magnitude(product) < _LEAST_SQUARE
    return where(spent, 0.0, product), where(spent, 0.0, error)


@inline
def _flushed(value: Number) -> Number:
    return where(magnitude(value) < _LEAST_VALUE, 0.0, value)


@inline
def _age_totals(state: Pointer, width: int, decay: Number) -> None:
    for k in (WEIGHT, DIVISOR):
        state[k], state[k + 1] = _scale_pair(state[k], state[k + 1], decay)
    for k in range(MEAN, MEAN + 2 * width):
        state[k] = _flushed(state[k])


@inline
def age_scatter(state: Pointer, width: int, decay: Number) -> None:
    _age_totals(state, width, decay)
    high, entries = state + (MEAN + 2 * width), entry_count(width, 0)
    low = high + entries
    for k in range(entries):
        high[k], low[k] = _scale_pair(high[k], low[k], decay)


@inline
def age_plainly(state: Pointer, width: int, decay: Number) -> None:
    """`age_scatter` for plain sums, whose remainders are not kept."""
    state[WEIGHT], state[DIVISOR] = state[WEIGHT] * decay, state[DIVISOR] * decay
    for k in range(MEAN + 2 * width, MEAN + 2 * width + entry_count(width, 0)):
        state[k] *= decay


@inline
def drop_spent(state: Pointer, width: int) -> None:
    """What `age_plainly` leaves out, which is needed only every few rows."""
    for k in range(MEAN, MEAN + 2 * width):
        state[k] = _flushed(state[k])
    for k in range(MEAN + 2 * width, MEAN + 2 * width + entry_count(width, 0)):
        state[k] = where(magnitude(state[k]) < _LEAST_SQUARE, 0.0, state[k])


@inner
def age_triangle(state: Pointer, width: int, decay: Number) -> None:
    _age_factor(state, width, width * width, decay)


@inline
def _age_factor(state: Pointer, width: int, entries: int, decay: Number) -> None:
    _age_totals(state, width, decay)
    r, root = state + triangle_start(width), sqrt(decay)
    r[CHAIN] = _flushed(r[CHAIN] * root)  # the errors of old merges fade with their rows
    for k in range(entries):
        r[k] = _flushed(r[k] * root)


@entry
def age_scatters(states: Matrix, spans: Floats, halflife: float) -> None:
    """Age each state by its own span of time, or all by the only one."""
    for k in range(len(states)):
        decay = 0.5 ** (spans[k % len(spans)] / halflife)
        if decay < 1.0:
            age_scatter(address(states) + k * states.shape[1], int(states[k, WIDTH]), decay)


@entry
def age_triangles(states: Matrix, spans: Floats, halflife: float) -> None:
    """Like `age_scatters`, for a stack of one state."""
    decay = 0.5 ** (spans[0] / halflife)
    if decay < 1.0:
        width = int(states[0, WIDTH])
        _age_factor(address(states), width, states.shape[1] - triangle_start(width), decay)


@entry
def age_powers(states: Matrix, spans: Floats, halflife: float) -> None:
    """Like `age_scatters`, for states of powers."""
    for k in range(len(states)):
        state, decay = address(states) + k * POWERS_SIZE, 0.5 ** (spans[k % len(spans)] / halflife)
        if decay < 1.0:
            age_scatter(state, 1, decay)
            for high in (CUBES, FOURTHS):
                state[high], state[high + 1] = _scale_pair(state[high], state[high + 1], decay)
