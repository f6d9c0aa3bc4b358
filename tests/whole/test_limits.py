"""Input past a limit is refused before its memory is asked for."""

import subprocess
import sys

import pytest

REFUSALS = """
import resource, numpy as np, pandas as pd, chanford as cf
wide, levels, y = np.ones((3, 400_000)), np.arange(80_000), np.arange(80_000.0) % 7
named = pd.DataFrame(wide).add_prefix("c")
calls = [
    lambda: cf.Covariance("pairwise").update(wide),
    lambda: cf.Covariance("pairwise").update(named.iloc[:, :2]).update(named),
    lambda: cf.ewm_cov(wide, 5, nan_policy="pairwise"),
    lambda: cf.rolling_cov(wide, 2, on=[1, 2, 3]),
    lambda: cf.ewm_ols(wide, [1, 2, 3], 5),
    lambda: cf.rolling_var(np.broadcast_to(1.0, (10**11, 100)), 5),
    lambda: cf.lasso(wide, [1, 2, 3], folds=3),
    lambda: cf.glm(np.broadcast_to(1.0, (10**6, 10**6)), np.ones(10**6), "poisson"),
    lambda: cf.leverage(y, absorb=[levels // 2, levels % 20_001]),
    lambda: cf.ols(y, y**2, absorb=[levels // 2, levels % 20_001], cov_type="HC3"),
    lambda: cf.glm(y, y**2, "poisson", absorb=[levels // 2, levels % 20_001], cov_type="HC3"),
]
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
for call in calls:
    try:
        call()
    except ValueError as error:
        print("machine has" in str(error) or "exact leverage allows" in str(error))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
def test_refusals_under_a_cap_on_memory():
    assert subprocess.check_output([sys.executable, "-c", REFUSALS], text=True).split() == ["True"] * 11
