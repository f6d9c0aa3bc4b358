import subprocess
import sys

import pytest

import chanford as cf

WORK = """
import numpy as np
from numba.core.event import install_recorder
import chanford as cf

X = np.random.default_rng(0).standard_normal((2000, 9))
with install_recorder("numba:compile") as compiled:
    for data in (X[:, :8], X[:, :3].copy(), np.asfortranarray(X[:, :8]), X[:, :8:2]):
        y = X[:, 8]
        cf.var(data), cf.corr(data), cf.ledoit_wolf(data), cf.rolling_cov(data, 20), cf.huber(data, y)
        cf.ols(data, y).influence(data, y).top(3), cf.rolling_ols(data, y, 20).params
        cf.GroupedRegression().update(data, y, by=np.arange(2000) % 7).fit().params
    cf.kernels.update_covariance(cf.kernels.new_covariance(2), [1, 2])
print(sorted({event.data["dispatcher"].py_func.__name__ for _, event in compiled.buffer}))
"""


def test_a_new_process_compiles_nothing():
    cf.warmup("float64")
    assert subprocess.check_output([sys.executable, "-c", WORK], text=True).strip() == "[]"


def test_refuses_a_dtype_that_kernels_do_not_read():
    with pytest.raises(TypeError, match="complex128"):
        cf.warmup([complex])
