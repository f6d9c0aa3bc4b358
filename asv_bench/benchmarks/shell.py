"""The `chanford` command, from the start of its process."""

import tempfile
from pathlib import Path

from .conventions import peer, run_python, sample, times_faster, tracks


@tracks("`chanford describe` on a CSV file of 500,000 x 8 against a pandas script")
def track_against_pandas():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        peer("polars").DataFrame(sample(8)[:500_000], orient="row").write_csv(path)
        script = "import sys, pandas; print(pandas.read_csv(sys.argv[1]).agg(['count', 'mean', 'std']))"
        return times_faster(
            lambda: run_python("-m", "chanford", "describe", path), lambda: run_python("-c", script, path)
        )
