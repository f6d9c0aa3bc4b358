"""Resident memory while working through files.

The files take 0.8 GiB each. For other sizes set CHANFORD_BENCH_GIB, to "0.8,8" for example; they are
written to the temporary folder, one at a time.
"""

import os
import tempfile
from pathlib import Path

import numpy as np

from ..conventions import EXTRA_MIB, peer, run_python, tracks

COLUMNS, ROWS_IN_PART = 32, 1 << 20

# Linux hands a parent's ru_maxrss down to its child, so the peak is read from /proc where there is one.
WORK = """
import pathlib, re, resource, sys
import chanford as cf

path = sys.argv[1]
y = 31 if path.endswith(".npy") else "x31"
cf.cov(path)
assert len(cf.ols(path, y).influence(path, y).top(10)["row"]) == 10
if (status := pathlib.Path("/proc/self/status")).exists():
    print(int(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1]) / 2**10)
else:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)
"""


def write(folder, kind, gib):
    rows, rng = int(gib * 2**30) // (8 * COLUMNS), np.random.default_rng(0)
    parts = (rng.random((min(ROWS_IN_PART, rows - k), COLUMNS)) for k in range(0, rows, ROWS_IN_PART))
    if kind == "npy":
        with open(path := Path(folder, "data.npy"), "wb") as file:
            header = {"descr": "<f8", "fortran_order": False, "shape": (rows, COLUMNS)}
            np.lib.format.write_array_header_1_0(file, header)
            for part in parts:
                part.tofile(file)
        return str(path)
    (path := Path(folder, "parts")).mkdir(exist_ok=True)
    for k, part in enumerate(parts):
        table = peer("pyarrow").table({f"x{j}": values for j, values in enumerate(part.reshape(COLUMNS, -1))})
        peer("pyarrow.parquet").write_table(table, path / f"part-{k}.parquet")
    return str(path)


class LargeFiles:
    params = (
        ["npy", "parquet"],
        [float(gib) for gib in os.environ.get("CHANFORD_BENCH_GIB", "0.8").split(",")],
    )
    param_names, timeout = ("format", "GiB"), 1800

    @tracks(
        "Peak memory of a whole process that runs `cov`, `ols` and `influence.top(10)` on files",
        unit=EXTRA_MIB,
    )
    def track_peak(self, kind, gib):
        with tempfile.TemporaryDirectory() as folder:
            run_python("-c", WORK, write(folder, kind, 0.02))  # so that the compiler's memory is not counted
            return float(run_python("-c", WORK, write(folder, kind, gib)))
