from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from chanford.kernels.cuda import runtime
from chanford.sources.passes import on_device as cuda_passes
from chanford.sources.tables import cuda_arrays as cuda_tables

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


@pytest.fixture
def cupy(monkeypatch):
    """CuPy, with even the smallest input sent to the device's kernels."""
    module = pytest.importorskip("cupy", reason="the GPU tests need CuPy and a CUDA device")
    if not module.cuda.is_available() or runtime.limits_of(0) is None:
        pytest.skip("there is no CUDA device of compute capability 8.0 or more")
    monkeypatch.setattr(cuda_passes, "FEW_VALUES", 0)
    return module


@pytest.fixture
def torch(cupy):
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return module


@pytest.fixture
def copied(monkeypatch):
    """The number of rows in each copy to the host."""
    counts, stored = [], cuda_tables.CudaTable._stored
    monkeypatch.setattr(
        cuda_tables.CudaTable, "_stored", lambda t, a, b: counts.append(b - a) or stored(t, a, b)
    )
    return counts


@pytest.fixture
def send(cupy, copied):
    """Moves an array to the device, from which no row may come back."""
    yield cupy.asarray
    assert not any(copied)


@pytest.fixture
def saved(tmp_path):
    """Writes text or bytes to a file in a new folder, and returns its path."""

    def save(content, name="data.csv"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
