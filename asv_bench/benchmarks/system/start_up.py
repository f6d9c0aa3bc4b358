"""From a new process to its first result."""

import tempfile
from pathlib import Path

from ..conventions import COST, best_seconds, run_python, tracks

FIRST_COV = "import numpy, chanford; chanford.cov(numpy.ones((100, 8)))"
LEAST_NUMBA = "import numba\n@numba.njit(cache=True)\ndef add(a, b):\n    return a + b\nadd(1.0, 2.0)"


def timeraw_import():
    return "import chanford"


def timeraw_first_cov():
    return FIRST_COV


def timeraw_warmup_of_a_full_cache():
    return "import chanford; chanford.warmup()"


timeraw_warmup_of_a_full_cache.timeout = 900  # its first run may have to fill the cache


class Cache:
    params, param_names = (("warm", "empty"),), ("cache",)

    @tracks("Import and first `cov` against a process that calls one trivial cached Numba function", COST)
    def track_against_numba(self, cache):
        with tempfile.TemporaryDirectory() as folder:
            script = Path(folder, "least.py")  # Numba caches only functions that have a file
            script.write_text(LEAST_NUMBA)

            def ours():
                empty = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)} if cache == "empty" else {}
                run_python("-c", FIRST_COV, **empty)

            def theirs():
                run_python(script, NUMBA_CACHE_DIR=folder)

            theirs()
            if cache == "warm":
                ours()
            our_time, their_time = best_seconds(ours, theirs)
        return our_time / their_time
