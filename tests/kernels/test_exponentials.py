import numpy as np
from numba import njit
from numpy.testing import assert_array_max_ulp

from chanford.kernels.simd.exponentials import exp, log
from chanford.kernels.simd.memory import address
from chanford.kernels.simd.vectors import load, store
from chanford.kernels.target import LANES


@njit
def apply(function, values):
    out = np.empty(len(values))
    for i in range(0, len(values), LANES):
        store(address(out) + i, function(load(address(values) + i)))
    return out


def test_against_long_double(rng):
    x = np.r_[rng.uniform(-690, 690, 8000), rng.normal(size=8000) * 10.0 ** rng.integers(-15, 1, 8000)]
    assert_array_max_ulp(y := apply(exp, x), np.exp(x.astype(np.longdouble)).astype(float), 2)
    assert_array_max_ulp(apply(log, y), np.log(y.astype(np.longdouble)).astype(float), 3)
