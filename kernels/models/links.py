"""One step of reweighted least squares, for each row: the logit and the log, which are canonical links."""

import math

import numpy as np

from chanford.kernels.jit import Floats, GivenFloats, entry, inline
from chanford.kernels.simd.exponentials import exp, log
from chanford.kernels.simd.memory import address, scratch
from chanford.kernels.simd.primitive import Vector
from chanford.kernels.simd.vectors import all_true, load, magnitude, multiply_add, splat, store, total, where
from chanford.kernels.target import LANES

BINOMIAL, POISSON = range(2)

# The totals: sums, and then the most that a step moved a row towards its y, and in any other way.
DEVIANCE, SATURATED, COUNT, WEIGHT, OUTCOMES, TOWARDS, ASTRAY, TOTALS = range(8)

# A weight is at least this much of its row's error, so that a far outlier's working residual stays moderate.
_LEAST_WEIGHT = 1e-10
_KNOWN_COUNTS = 64
RANGE = 1e100  # of weights, beyond which squares could overflow or rows vanish


@inline
def _y_log_y(y: Vector) -> Vector:
    return y * log(where(y > 1e-300, y, 1.0))


@inline
def _moments(family: int, y: Vector, eta: Vector) -> tuple[Vector, Vector, Vector]:
    """y less its mean, its variance, and half its deviance."""
    if family == POISSON:
        mean = exp(eta)
        return y - mean, mean, (_y_log_y(y) - y * eta) - (y - mean)
    odds = exp(0.0 - magnitude(eta))  # of the less likely outcome, which cannot overflow
    likely, other = 1.0 / (1.0 + odds), where(eta > 0.0, 1.0 - y, y)  # and that outcome's share
    loss = multiply_add(other, magnitude(eta), log(1.0 + odds))
    if not all_true(y * (1.0 - y) == 0.0):
        loss += _y_log_y(y) + _y_log_y(1.0 - y)
    return where(eta > 0.0, -1.0, 1.0) * (other - odds * likely), odds * likely * likely, loss


@inline
def _read(values: GivenFloats, i: int, default: float) -> Vector:
    """LANES values from i on, with a default for those past the end."""
    if i + LANES <= len(values):
        return load(address(values) + i)
    if not len(values):
        return splat(default)
    padded = scratch(address(values), LANES)
    for m in range(LANES):
        padded[m] = values[i + m] if i + m < len(values) else default
    return load(padded)


@entry
def reweigh(
    family: int,
    is_start: bool,
    y: GivenFloats,
    offsets: GivenFloats,
    f: GivenFloats,
    a: GivenFloats,
    eta: Floats,
    weights: Floats,
    totals: Floats,
) -> bool:
    """Turn `eta`, which lacks the offsets, into the working response, and fill in the precisions.

    Both have room for whole vectors. The three arrays after y may be empty. At the start, each mean is near
    its y. A row with a NaN gets one as its precision. Returns whether the others are sound.
    """
    deviance = count = weight = outcomes = faults = splat(0.0)
    top = 1.0 if family == BINOMIAL else RANGE
    for i in range(0, len(y), LANES):
        frequency, precision, offset = _read(f, i, 1.0), _read(a, i, 1.0), _read(offsets, i, 0.0)
        outcome, own, prior = _read(y, i, np.nan), load(address(eta) + i), frequency * precision
        is_absent, probe = (frequency == 0.0) | (precision == 0.0), prior + outcome + own
        is_idle = is_absent | (probe != probe)
        is_bad = (outcome < 0.0) | (outcome > top) | (frequency < 0.0) | (precision < 0.0)
        faults += where(is_idle, 0.0, where(is_bad, 1.0, 0.0 * (prior + offset)))
        outcome, prior = where(is_idle, 0.0, outcome), where(is_idle, 0.0, prior)
        if is_start:
            own = log(outcome + 0.1 if family == POISSON else (outcome + 0.5) / (1.5 - outcome)) - offset
        error, variance, loss = _moments(family, outcome, where(is_idle, 0.0, own + offset))
        least = multiply_add(magnitude(error), _LEAST_WEIGHT, 1.0 / RANGE)
        variance = where(variance < least, least, variance)
        store(address(eta) + i, where(is_idle, where(is_absent, 0.0, np.nan), own + error / variance))
        variance = precision * where(variance < RANGE, variance, RANGE)
        store(address(weights) + i, where(is_idle, where(is_absent, 0.0, np.nan), variance))
        deviance, count = multiply_add(prior, loss, deviance), count + where(is_idle, 0.0, frequency)
        weight, outcomes = weight + prior, multiply_add(prior, outcome, outcomes)
    totals[DEVIANCE], totals[COUNT] = 2.0 * total(deviance), total(count)
    totals[WEIGHT], totals[OUTCOMES] = total(weight), total(outcomes)
    return all_true(faults == 0.0)


@entry
def measure_moves(family: int, y: GivenFloats, weights: Floats, moves: Floats, totals: Floats) -> None:
    towards = astray = 0.0
    for i in range(len(y)):
        side = int(family == BINOMIAL and y[i] == 1.0) - int(y[i] == 0.0)
        move = moves[i] if weights[i] > 0.0 else 0.0
        towards, astray = max(towards, side * move), max(astray, -side * move, abs(move) * (side == 0))
    totals[TOWARDS], totals[ASTRAY] = towards, astray


@inline
def _poisson_peak(y: float) -> float:
    return y * math.log(y) - y - math.lgamma(y + 1.0) if y else 0.0


@entry
def saturated_likelihood(
    family: int, y: GivenFloats, f: GivenFloats, a: GivenFloats, weights: Floats
) -> float:
    """The log-likelihood of means that are y itself. A proportion has `a` trials."""
    result, known = 0.0, scratch(address(weights), _KNOWN_COUNTS)
    for k in range(_KNOWN_COUNTS):
        known[k] = _poisson_peak(float(k))
    for i in range(len(y)):
        if weights[i] > 0.0 and (family == POISSON or y[i] * (1.0 - y[i])):
            frequency, precision = f[i] if len(f) else 1.0, a[i] if len(a) else 1.0
            if family == POISSON:
                is_known = y[i] < _KNOWN_COUNTS and y[i] == int(y[i])
                result += frequency * precision * (known[int(y[i])] if is_known else _poisson_peak(y[i]))
            else:  # two Poisson counts, given their sum
                both = _poisson_peak(precision * y[i]) + _poisson_peak(precision * (1.0 - y[i]))
                result += frequency * (both - _poisson_peak(precision))
    return result
