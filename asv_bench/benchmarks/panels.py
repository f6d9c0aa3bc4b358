"""Regressions with fixed effects: 2,000,000 rows of 4 columns in a frame, clustered by worker."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from asv_runner.benchmarks.mark import SkipNotImplemented

import chanford as cf

from .conventions import best_seconds, peer, times_faster, tracks

ROWS, COLUMNS = 2_000_000, list("abcd")
FIRMS = 8695  # with a multiple of ten, the chains would fall apart into small groups
EFFECTS = {"one": "worker", "two": "worker + year"}
_FIXEST = """
d <- as.data.frame(matrix(readBin("{path}", "double", {values}), ncol = {width}, byrow = TRUE))
names(d) <- c({names})
fit <- function() fixest::feols({formula}, d, cluster = ~worker, nthreads = {threads}, notes = FALSE)
first <- system.time(fit())[[3]]
cat(if (first > 3) first else min(replicate(3, system.time(fit())[[3]])))
"""


def panel(kind):
    rng, rows = np.random.default_rng(0), np.arange(ROWS)
    firm = rows % FIRMS if kind == "chains" else rng.integers(0, FIRMS, ROWS)
    if kind == "few moves":
        firm = firm[np.maximum.accumulate(np.where((rng.random(ROWS) < 0.15) | (rows % 10 == 0), rows, 0))]
    frame = peer("pandas").DataFrame(rng.standard_normal((ROWS, 4)), columns=COLUMNS)
    return frame.assign(
        y=frame.sum(axis=1) + rng.standard_normal(ROWS), worker=rows // 10, year=rows % 10, firm=firm
    )


class Effects:
    params, param_names = (("one", "two", "mixed", "few moves", "chains"),), ("effects",)
    timeout = 600

    def setup(self, kind):
        self.frame, self.effects = panel(kind), EFFECTS.get(kind, "worker + firm + year")
        self.formula = f"y ~ {' + '.join(COLUMNS)} | {self.effects}"

    def ours(self):
        return cf.ols(
            self.frame, "y", columns=COLUMNS, absorb=self.effects.split(" + "), cluster="worker"
        ).bse

    @tracks("`ols` with absorbed effects against pyfixest")
    def track_against_pyfixest(self, kind):
        feols = peer("pyfixest").feols
        return times_faster(self.ours, lambda: feols(self.formula, self.frame, vcov={"CRV1": "worker"}))

    @tracks("`ols` with absorbed effects against R's fixest")
    def track_against_fixest(self, kind):
        if not shutil.which("Rscript") or subprocess.run(["Rscript", "-e", "library(fixest)"]).returncode:
            raise SkipNotImplemented("R's fixest is not installed")
        with tempfile.TemporaryDirectory() as folder:
            self.frame.to_numpy(float).tofile(path := Path(folder, "panel"))
            script = _FIXEST.format(
                path=path.as_posix(),
                values=self.frame.size,
                width=self.frame.shape[1],
                names=", ".join(map(repr, self.frame.columns)),
                formula=self.formula,
                threads=peer("joblib").cpu_count(),
            )
            theirs = float(subprocess.check_output(["Rscript", "-"], input=script, text=True))
        self.ours()
        return theirs / best_seconds(self.ours)[0]
