"""Regressions with fixed effects: 2,000,000 rows of 4 columns in a frame, clustered by worker."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from asv_runner.benchmarks.mark import SkipNotImplemented

import chanford as cf

from ..conventions import best_seconds, peer, times_faster, tracks

ROWS, COLUMNS = 2_000_000, list("abcd")
FIRMS = 8695  # with a multiple of ten, the chains would fall apart into small groups
EFFECTS = {"one": "worker", "two": "worker + year"}
_FIXEST = """
d <- as.data.frame(matrix(readBin("{path}", "double", {values}), ncol = {width}, byrow = TRUE))
names(d) <- c({names})
fit <- function() fixest::{call}, data = d, nthreads = {threads}, notes = FALSE)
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


def fixest_seconds(call, frame):
    """The least time of a call in R, which lacks its data and its closing bracket."""
    if not shutil.which("Rscript") or subprocess.run(["Rscript", "-e", "library(fixest)"]).returncode:
        raise SkipNotImplemented("R's fixest is not installed")
    with tempfile.TemporaryDirectory() as folder:
        frame.to_numpy(float).tofile(path := Path(folder, "panel"))
        script = _FIXEST.format(
            path=path.as_posix(),
            values=frame.size,
            width=frame.shape[1],
            names=", ".join(map(repr, frame.columns)),
            call=call,
            threads=peer("joblib").cpu_count(),
        )
        return float(subprocess.check_output(["Rscript", "-"], input=script, text=True))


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
        theirs = fixest_seconds(f"feols({self.formula}, cluster = ~worker", self.frame)
        self.ours()
        return theirs / best_seconds(self.ours)[0]


class Counts:
    timeout = 600

    @tracks("Poisson `glm` with effects of 200,000 and 10 levels, against fixest's `fepois`")
    def track_against_fixest(self):
        frame = panel("two")
        frame["y"] = np.random.default_rng(1).poisson(
            np.exp(frame[COLUMNS].sum(axis=1) / 4 + np.sin(frame.worker) / 2 + frame.year / 10)
        )
        theirs = fixest_seconds(f"fepois(y ~ {' + '.join(COLUMNS)} | worker + year", frame)

        def ours():
            return cf.glm(frame, "y", "poisson", columns=COLUMNS, absorb=["worker", "year"]).bse

        ours()
        return theirs / best_seconds(ours)[0]
