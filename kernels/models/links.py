"""One step of reweighted least squares, for each row: the logit and the log, which are canonical links."""

import math

import numpy as np

from chanford.kernels.jit import Floats, GivenFloats, entry, inline

BINOMIAL, POISSON = range(2)

# The totals: sums, and then the most that a step moved a row towards its y, and in any other way.
DEVIANCE, SATURATED, COUNT, WEIGHT, OUTCOMES, TOWARDS, ASTRAY, TOTALS = range(8)

# A weight is at least this much of its row's error, so that a far outlier's working residual stays moderate.
_LEAST_WEIGHT = 1e-10
_RANGE = 1e100  # of weights, beyond which squares could overflow or rows vanish


@inline
def _log_ratio(y: float, log_mean: float) -> float:
    return y * (math.log(y) - log_mean) if y > 0.0 and y != 1.0 else -y * log_mean if y else 0.0


@inline
def _moments(family: int, y: float, eta: float) -> tuple[float, float, float]:
    """y less its mean, its variance, and half its deviance."""
    if family == POISSON:
        mean = math.exp(eta)
        return y - mean, mean, _log_ratio(y, eta) - (y - mean)
    odds = math.exp(-abs(eta))  # of the less likely outcome, which cannot overflow
    likely, is_up = 1.0 / (1.0 + odds), 1.0 if eta > 0.0 else 0.0
    other = abs(is_up - y)  # the share of that outcome
    loss = math.log1p(odds) + other * abs(eta)
    if y * (1.0 - y):
        loss += _log_ratio(y, 0.0) + _log_ratio(1.0 - y, 0.0)
    return (1.0 - 2.0 * is_up) * (other - odds * likely), odds * likely * likely, loss


@inline
def _saturated(family: int, y: float, a: float) -> float:
    """The log-likelihood of a mean that is y itself. A proportion has `a` trials."""
    if family == POISSON:
        return a * (_log_ratio(y, 0.0) - y - (math.lgamma(y + 1.0) if y * (y - 1.0) else 0.0))
    if y * (1.0 - y) == 0.0:
        return 0.0
    ways = math.lgamma(a + 1.0) - math.lgamma(a * y + 1.0) - math.lgamma(a * (1.0 - y) + 1.0)
    return ways + a * (_log_ratio(y, 0.0) + _log_ratio(1.0 - y, 0.0))


@entry
def reweigh(
    family: int,
    is_start: bool,
    y: GivenFloats,
    offsets: GivenFloats,
    f: GivenFloats,
    a: GivenFloats,
    moves: GivenFloats,
    eta: Floats,
    weights: Floats,
    totals: Floats,
) -> int:
    """Turn `eta`, which lacks the offsets, into the working response, and fill in the precisions.

    The arrays after y may be empty. At the start, each mean is near its y. `moves` are those of the last
    step, and also ask for the saturated likelihood. A row with a NaN gets one as its weight. Returns the
    first row that is not sound, apart from those, or -1.
    """
    deviance = count = total = outcomes = 0.0
    for i in range(len(y)):
        frequency, precision = f[i] if len(f) else 1.0, a[i] if len(a) else 1.0
        offset, weight = offsets[i] if len(offsets) else 0.0, frequency * precision
        if frequency == 0.0 or precision == 0.0 or math.isnan(weight + y[i] + eta[i]):
            weights[i], eta[i] = (
                precision if frequency == 0.0 or precision == 0.0 else np.nan,
                np.nan if weight else 0.0,
            )
            continue
        top = 1.0 if family == BINOMIAL else _RANGE
        if not (0.0 <= y[i] <= top and min(frequency, precision) > 0.0 and weight + abs(offset) < np.inf):
            return i
        if is_start:
            eta[i] = (
                math.log(y[i] + 0.1) if family == POISSON else math.log((y[i] + 0.5) / (1.5 - y[i]))
            ) - offset
        error, variance, loss = _moments(family, y[i], eta[i] + offset)
        variance = max(variance, _LEAST_WEIGHT * abs(error), 1.0 / _RANGE)
        eta[i] += error / variance if variance < _RANGE else 0.0
        weights[i] = precision * min(variance, _RANGE)
        deviance, count = deviance + 2.0 * weight * loss, count + frequency
        total, outcomes = total + weight, outcomes + weight * y[i]
        if len(moves):
            side = int(family == BINOMIAL and y[i] == 1.0) - int(y[i] == 0.0)
            totals[TOWARDS] = max(totals[TOWARDS], side * moves[i])
            totals[ASTRAY] = max(totals[ASTRAY], -side * moves[i] if side else abs(moves[i]))
            totals[SATURATED] += frequency * _saturated(family, y[i], precision)
    totals[DEVIANCE], totals[COUNT], totals[WEIGHT], totals[OUTCOMES] = deviance, count, total, outcomes
    return -1
