"""Taking rows out of `Moments`: Chan's combine with negative weights."""

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.covariance.removal_error import PrecisionError, Rounding
from chanford.kernels.jit import Floats


def without(whole: Moments, part: Moments) -> Moments:
    """The moments of the rows that are not in `part`."""
    if whole.is_coarse or part.is_coarse:
        raise PrecisionError(
            'cannot remove rows after arithmetic="float32", which keeps under 8 digits. Use cf.Window.'
        )
    width, unweighted = whole.width, _lacks_precisions(whole) & _lacks_precisions(part)
    negative = part.copy()
    negative.negate()
    rest = whole.copy().absorb(negative)
    rounding = Rounding.of_removal(
        np.repeat(part.weights, width),
        np.repeat(np.where(unweighted, 0, whole.weights), width),
        whole.squares() - rest.squares(),
        whole.means(),
        rest.means(),
    ).plus(rest.rounding)

    # The count tells when no row or one row is left, however much was rounded on the way.
    slack = _count_slack(whole)
    if (rest.counts < -slack).any():
        raise ValueError("cannot remove more rows than were added")
    none_left = (rest.counts <= slack) & _match(whole, part)
    # Fractional frequencies can also add up to 1, but they leave a scatter.
    one_left = (rest.counts == 1) & rounding.explains(rest.squares(), rest.means()).reshape(-1, width).all(
        axis=1
    )
    rest.settle(unweighted, one_left, none_left)
    rest.rounding = rounding.cleared(np.repeat(none_left, width), np.repeat(one_left, width), rest.means())
    rest.check_precision()
    if not _is_possible(rest) and _is_possible(whole):
        raise ValueError("cannot remove these rows: they were never added, since no data has what is left")
    return rest


def _is_possible(moments: Moments) -> bool:
    """Whether the scatter is positive semidefinite, to the digits that removal keeps."""
    if (width := moments.width) == 1:
        return True
    spreads, (rows, columns) = np.sqrt(np.maximum(moments.squares(), 0)), np.triu_indices(width)
    scales = 1 / np.where(spreads > 0, spreads, np.inf)
    correlations = np.zeros((width, width))  # not `Moments.correlation`, which clips them to 1
    correlations[columns, rows] = moments.entries(rows, columns)[0] * scales[rows] * scales[columns]
    np.fill_diagonal(correlations, 1 + 1e-7 * width)
    try:
        np.linalg.cholesky(correlations)
    except np.linalg.LinAlgError:
        return False
    return True


def _match(first: Moments, second: Moments) -> NDArray[np.bool_]:
    """Whether each state has the weight and spread of the other's, to the digits that removal keeps."""
    ours, theirs = (np.c_[each.weights, each.squares().reshape(-1, each.width)] for each in (first, second))
    return np.isclose(ours, theirs, rtol=1e-7, atol=0).all(axis=1)


def _lacks_precisions(moments: Moments) -> NDArray[np.bool_]:
    """Whether each state's aweights were all 1, so that its divisor is its weight less 1."""
    weights = moments.weights
    return (weights == moments.counts) & (abs(weights - 1 - moments.divisors) <= 1e-15 * (weights + 1))


def _count_slack(moments: Moments) -> Floats:
    """How far from 0 each state's count may end when all its rows go. Whole counts are exact."""
    weights, rounding = moments.weights, moments.rounding
    earlier = rounding.weights[:: moments.width] / np.where(weights > 0, weights, 1) if rounding else 0
    return np.minimum((1e-14 + earlier) * moments.counts, 0.5)
