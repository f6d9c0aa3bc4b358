"""Kernels that separate processes have cached must work side by side."""

import os
import subprocess
import sys

# The closure is too long to be inlined, so it is called by its symbol.
KERNELS = f"""
from math import sin
from chanford.kernels.jit import entry, inner

def multiplier(factor):
    @inner
    def multiply(x):
        return factor * x + {" + ".join(f"sin({k}.5 * (x - 1))" for k in range(100))}
    return multiply

doubled, tripled = multiplier(2.0), multiplier(3.0)

@entry
def double(x: float) -> float:
    return doubled(x)

@entry
def triple(x: float) -> float:
    return tripled(x)
"""


def test_closures_cached_by_different_processes_stay_apart(tmp_path):
    (tmp_path / "twins.py").write_text(KERNELS)
    settings = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run(calls):
        command = [sys.executable, "-c", f"from twins import *; print({calls})"]
        return subprocess.check_output(command, cwd=tmp_path, env=settings, text=True).split()

    assert run("double(1.0)") + run("triple(1.0)") == ["2.0", "3.0"]
    assert run("double(1.0), triple(1.0)") == ["2.0", "3.0"]
