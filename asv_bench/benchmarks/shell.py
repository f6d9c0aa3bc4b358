"""The `chanford` command, from the start of its process."""

import tempfile
from pathlib import Path

from .conventions import peer, run_python, sample, times_faster, tracks

WITH_PANDAS = "import sys, pandas; print(pandas.read_csv(sys.argv[1]).agg(['count', 'mean', 'std']))"


class Describe:
    params, param_names = ((1000, 4_000_000),), ("rows",)

    @tracks("`chanford describe` on a CSV file of 8 columns against a pandas script, start-up included")
    def track_against_pandas(self, rows):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            peer("polars").DataFrame(sample(8)[:rows], orient="row").write_csv(path)
            ours, theirs = ("-m", "chanford", "describe", path), ("-c", WITH_PANDAS, path)
            return times_faster(lambda: run_python(*ours), lambda: run_python(*theirs))
