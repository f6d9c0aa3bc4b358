"""Numbers with more digits than float64 has, as pairs: the rounded value, and what rounding drops."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.blocks.layout import BFLOAT16, PAIR
from chanford.kernels.jit import shared
from chanford.kernels.states.chan import two_sum

EXACT = 2.0**-100  # the resolution of integers: only the pair that holds their mean rounds them


@shared
def split_integers(values: Any) -> tuple[Any, Any]:
    """64-bit integers as pairs. Without their last 11 bits they fit in a double."""
    last = values - (values >> np.uint8(11) << np.uint8(11))
    return two_sum((values - last) * 1.0, last * 1.0)


def split(values: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Real numbers of any NumPy dtype as pairs."""
    if values.dtype.kind in "iu" and values.itemsize == 8:
        return split_integers(values)
    with np.errstate(over="ignore", invalid="ignore"):  # what is beyond float64 is reported as infinity
        rounded = values.astype(np.float64)
        return rounded, np.where(np.isfinite(rounded), values - rounded, 0).astype(np.float64)


@functools.cache
def resolution_of_dtype(dtype: np.dtype[Any]) -> float:
    """The spacing of its values, relative to their size."""
    if dtype == BFLOAT16:
        return 2.0**-7
    if dtype == PAIR:
        return 2.0**-63  # that of a long double, which it may have been
    return float(np.finfo(dtype).eps) if dtype.kind == "f" else EXACT
