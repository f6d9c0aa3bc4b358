"""The statistics of a fit, for NumPy's arrays and for kernels' Vectors alike."""

from typing import Any

import numpy as np
from numba.extending import overload

from chanford.kernels.jit import OPTIONS, shared
from chanford.kernels.simd.vectors import where


def if_positive(value: Any) -> Any:
    """The value, or NaN if it is not positive: a divisor that leaves undefined what it must."""
    return np.where(value > 0.0, value, np.nan)


@overload(if_positive, jit_options=OPTIONS)
def _if_positive(value):  # type: ignore[no-untyped-def]
    return lambda value: where(value > 0.0, value, np.nan)


@shared
def effective_parameters(rank: Any, ridge: float, whitener_squares: Any) -> Any:
    """The trace of the hat matrix, tr S (S + ridge I)^-1, from the penalised rank and whitener."""
    return rank - ridge * whitener_squares


@shared
def error_variance(ssr: Any, df_resid: Any) -> Any:
    return ssr / if_positive(df_resid)


@shared
def r_squared(ssr: Any, total: Any) -> Any:
    return 1.0 - ssr / if_positive(total)
