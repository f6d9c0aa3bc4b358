from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

# No deadline, since a first example may compile a kernel. `--hypothesis-profile=thorough` searches afresh.
_PATIENT = {"deadline": None, "suppress_health_check": [HealthCheck.too_slow], "database": None}
settings.register_profile("quick", max_examples=30, derandomize=True, **_PATIENT)
settings.register_profile("thorough", max_examples=1000, derandomize=False, **_PATIENT)
settings.load_profile("quick")

pytest.register_assert_rewrite("laws")


@pytest.fixture(scope="session")
def reference():
    """The folder of published reference data, which lies beside the checkout if it is there at all."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "reference"
    if not folder.is_dir():
        pytest.skip("the reference data is not at ../shared/reference")
    return folder


@pytest.fixture
def rng():
    return np.random.default_rng(0)
