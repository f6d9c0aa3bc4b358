"""A short run of each stress script. Run a script itself for more cases, or to repeat a seed."""

import platform
import signal
import subprocess
import sys
from pathlib import Path

import exact_cases
import fuzz_csv
import fuzz_states
import pytest
from llvmlite import binding

HERE = Path(__file__).parents[1] / "support"
needs_mprotect = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")


def test_random_problems_agree_with_exact_arithmetic():
    assert {"moments", "groups", "windows", "clocks", "effects", "regression"} <= set(
        map(exact_cases.check, range(300))
    )


def test_altered_state_files():
    assert set(map(fuzz_states.check, range(1000))) == {"loaded", "refused"}


def test_random_csv_files():
    outcomes = list(map(fuzz_csv.check, range(300)))
    assert outcomes.count("read") > 10 * outcomes.count("refused")


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=HERE)


@needs_mprotect
@pytest.mark.parametrize(
    ("name", "features", "lanes"), [(None, None, ""), ("haswell", "+avx2,+fma", 4), ("generic", "", 2)]
)
def test_every_kernel_stays_within_its_arrays(monkeypatch, name, features, lanes):
    if features and not (platform.machine() == "x86_64" and binding.get_host_cpu_features()["avx2"]):
        pytest.skip("this processor cannot run AVX2")
    if name:
        monkeypatch.setenv("NUMBA_CPU_NAME", name)
        monkeypatch.setenv("NUMBA_CPU_FEATURES", features)
    done = python("fenced_kernels.py", "32")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith(f"{lanes} lanes; kernels not reached: []\n")


READ_ONE_VALUE = """
import sys, numpy as np, fences
(fence := fences.Fences()).install()
from chanford.kernels.jit import Floats, entry
from chanford.kernels.simd.memory import allocate

@entry
def read(argument: Floats, in_argument: int, in_work_space: int) -> float:
    return argument[in_argument] + allocate(16)[in_work_space]

read(np.zeros(5), *map(int, sys.argv[1:]))
"""


@needs_mprotect
@pytest.mark.parametrize(
    ("places", "faults"), [(("4", "15"), False), (("5", "15"), True), (("4", "16"), True)]
)
def test_the_fences_catch_a_read_one_past_the_end(places, faults):
    done = python("-c", READ_ONE_VALUE, *places)
    assert -done.returncode in ((signal.SIGSEGV, signal.SIGBUS) if faults else (0,)), done.stderr
