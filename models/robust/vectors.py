"""Sums and order statistics of vectors with an entry for each row. Weights of None are all 1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.jit import Floats


def times(values: NDArray[Any], factors: Floats | None) -> Floats:
    return values if factors is None else values * factors


def dot(a: Floats, b: Floats) -> float:
    """a . b, without BLAS, whose threads would go on spinning through the next pass."""
    return float(np.einsum("i,i", a, b))


def typical_size(values: Floats) -> float:
    """About the median absolute value, from a few hundred entries."""
    sizes = np.abs(values[:: len(values) // 512 | 1])
    return float(np.partition(sizes, len(sizes) // 2)[len(sizes) // 2])


def quantile(values: Floats, share: float, weights: Floats | None = None, in_place: bool = False) -> float:
    """The value with `share` of the weight below it, or the midpoint if that falls between two. O(n)."""
    if weights is None:
        position = share * len(values)
        ordered = values if in_place else values.copy()
        ordered.partition(above := min(int(position), len(values) - 1))
        low = ordered[:above].max() if position == above > 0 else ordered[above]
        return float(low / 2 + ordered[above] / 2)
    total = weights.sum()
    wanted, slack = share * total, 1e-13 * total
    while True:
        pivot = np.partition(sample := values[:: len(values) // 64 | 1], len(sample) // 2)[len(sample) // 2]
        below, above_pivot = values < pivot, values > pivot
        under, through = weights.sum(where=below), weights.sum(where=~above_pivot)
        if under > wanted + slack:
            values, weights = values[below], weights[below]
        elif through < wanted - slack and above_pivot.any():
            values, weights, wanted = values[above_pivot], weights[above_pivot], wanted - through
        elif under >= wanted - slack and below.any():
            return float(values[below].max() / 2 + pivot / 2)
        elif through <= wanted + slack and above_pivot.any():
            return float(pivot / 2 + values[above_pivot].min() / 2)
        else:
            return float(pivot)
