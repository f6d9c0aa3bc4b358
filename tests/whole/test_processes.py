"""Threads, forks, interrupts, other processors and the compilation cache."""

import gc
import multiprocessing
import os
import platform
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf


def python(script, *arguments, **variables):
    """What a fresh interpreter prints. A variable set to None is left out of its environment."""
    environment = {k: str(v) for k, v in (os.environ | variables).items() if v is not None}
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, cwd=Path(__file__).parents[1] / "support"
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def summarise(X):
    return cf.Covariance().update(X, threads=2)


@pytest.fixture
def parts(rng):
    """Arrays large enough to reach the thread pool."""
    return list(rng.random((8, 100_000, 6)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_child_processes_work_after_the_parent_has_used_its_pool(parts, method):
    expected = sum(map(summarise, parts[:2]))
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        assert_array_equal(sum(pool.map(summarise, parts[:2], timeout=120)).cov(), expected.cov())


def test_eight_callers_at_once(parts):
    with ThreadPoolExecutor(8) as pool:
        for k, found in enumerate(pool.map(summarise, parts * 3)):
            assert_array_equal(found.cov(), summarise(parts[k % 8]).cov())


def test_threads_that_share_an_accumulator_lose_no_row(parts):
    shared = cf.Covariance()

    def add(X):
        shared.update(X[200:])
        for row in X[:200]:
            shared.update_one(row)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, parts))
    assert shared.count == 800_000
    assert_allclose(shared.cov(), cf.cov(np.vstack(parts)), rtol=0, atol=1e-15)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize(("width", "threads"), [(4, 1), (4, 3), (700, 3)])
def test_ctrl_c_stops_an_update_and_changes_nothing(rng, width, threads):
    X = rng.random((10, width))
    accumulator, long = cf.Covariance().update(X), np.broadcast_to(X[0], (2**33 // width, width))
    accumulator.copy().update(long[: (1 << 22) // width], threads=threads)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    gc.disable()  # Hypothesis has a callback there, and Python drops what a callback raises
    try:
        threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            accumulator.update(long, threads=threads)
    finally:
        gc.enable()
        signal.signal(signal.SIGINT, earlier)
    assert accumulator.count == 10
    assert_array_equal(accumulator.cov(), cf.cov(X))


ON_ANOTHER_PROCESSOR = """
import numpy as np
import chanford as cf
from chanford.kernels.target import LANES
from oracles import covariance_error, small_integer_covariance

rng = np.random.default_rng(0)
for width in (1, 2, 3, 4, 5, 9, 33, 161, 300, 641):
    for rows in (5, 8, 67, 1100):
        X, repeats = rng.integers(0, 100, (rows, width)), 1 + np.arange(rows) % 2
        exact = small_integer_covariance(X.repeat(repeats, axis=0))
        for data in (X + 1e9, np.asfortranarray(X, np.float16)):
            assert covariance_error(cf.cov(data, fweights=repeats), exact) <= 1e-14, (rows, width)
            np.testing.assert_allclose(cf.var(data, fweights=repeats), exact.diagonal(), rtol=1e-14)
        assert np.array_equal(cf.cov(X + 0.1, threads=1), cf.cov(X + 0.1, threads=64))
print(LANES)
"""


@pytest.mark.parametrize(
    ("name", "features", "lanes"), [("haswell", "+avx2,+fma", "4"), ("generic", "", "2")]
)
def test_other_vector_widths(name, features, lanes):
    from llvmlite import binding

    if features and not (platform.machine() == "x86_64" and binding.get_host_cpu_features()["avx2"]):
        pytest.skip("this processor cannot run AVX2")
    assert python(ON_ANOTHER_PROCESSOR, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features) == lanes


def test_import_loads_no_optional_library():
    script = "import sys, chanford; chanford.cov([[1.0, 2.0], [3.0, 5.0]]); print(*sys.modules)"
    assert not {"pandas", "polars", "pyarrow", "dask", "sklearn", "matplotlib"} & set(python(script).split())


class TestCompilationCache:
    """These compile from nothing, so they use the smallest kernels that show the point."""

    ONE_STEP = """
import numpy as np
from chanford.kernels.states import chan, scatter
states = scatter.new_stack(1, 1)
scatter.step_stack(states, np.array([3.0]), 1.0, 1.0)
print(states[0, chan.MEAN])
"""

    @pytest.fixture
    def package(self, tmp_path):
        """A copy of the package that a test may edit."""
        ignore = shutil.ignore_patterns("__pycache__")
        return shutil.copytree(Path(cf.__file__).parent, tmp_path / "chanford", ignore=ignore)

    def test_eight_processes_fill_one_empty_cache(self, tmp_path):
        script = (
            "import sys, numpy as np, chanford as cf\n"
            "print(*(cf.mean(np.arange(101).astype(dtype)) for dtype in sys.argv[1:]))"
        )
        dtypes = ["f8", "f4", "i8", "i4", ">f8", ">i4", "u1", "f2"]
        with ThreadPoolExecutor(8) as pool:
            means = pool.map(lambda dtype: python(script, dtype, NUMBA_CACHE_DIR=tmp_path), dtypes)
            assert list(means) == ["50.0"] * 8
        written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.kernel")}
        assert written
        assert python(script, *dtypes, NUMBA_CACHE_DIR=tmp_path).split() == ["50.0"] * 8
        assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.kernel")} == written

    def test_no_folder_is_writable(self, package, tmp_path):
        blocked = package / "kernels" / "__pycache__"
        blocked.touch()  # a file in the way stops even root, as permissions would not
        places = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], blocked / "cache")
        assert python(self.ONE_STEP, PYTHONPATH=tmp_path, **places) == "3.0"
        assert not list(tmp_path.rglob("*.kernel"))

    def test_an_edit_to_a_function_that_a_kernel_calls_is_never_stale(self, package, tmp_path):
        places = {"PYTHONPATH": tmp_path, "NUMBA_CACHE_DIR": tmp_path / "cache"}
        assert python(self.ONE_STEP, **places) == "3.0"
        with open(package / "kernels" / "states" / "chan.py", "a") as source:
            source.write("\n@inline\ndef add_to_pair(high, low, term):\n    return 7.0, 0.0\n")
        assert python(self.ONE_STEP, **places) == "7.0"
