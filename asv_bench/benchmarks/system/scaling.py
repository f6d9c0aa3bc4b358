"""How time and memory grow with the rows and with the threads."""

import numpy as np

import chanford as cf

from ..conventions import COST, EXTRA_MIB, best_seconds, extra_mib, sample, times_the_cost, tracks

JOBS = {
    "cov": lambda X, **options: cf.cov(X, **options),
    "ols": lambda X, **options: cf.ols(X[:, 1:], X[:, 0], **options).bse,
    "leverage": lambda X, **options: cf.leverage(X, **options),
}


def speed_up(job, columns):
    """The time on one thread over that on two."""
    X = sample(columns, mib=256 if columns < 1000 else 128)
    JOBS[job](X[:9000])
    one, two = best_seconds(lambda: JOBS[job](X, threads=1), lambda: JOBS[job](X, threads=2))
    return one / two


class Threads:
    params, param_names = (("cov", "ols"), (128, 1000)), ("job", "columns")

    @tracks("Two threads against one. A speed-up s means a serial fraction of 2 / s - 1")
    def track_two_threads(self, job, columns):
        return speed_up(job, columns)


class ManyThreads:
    params, param_names = ((32, 250, 1000),), ("columns",)

    @tracks("Memory that `cov` of 1 GiB takes at `threads=64`", EXTRA_MIB)
    def track_memory(self, columns):
        X = sample(columns, mib=1024)
        cf.cov(X[:64])
        cf.cov(X[: (1 << 20) // columns], threads=1)
        return extra_mib(lambda: cf.cov(X, threads=64))


class Rows:
    params, param_names = (tuple(JOBS),), ("job",)

    @tracks("20 million rows of 13 columns against 2 million", COST)
    def track_ten_times_the_rows(self, job):
        X = np.random.default_rng(0).random((20_000_000, 13))
        return times_the_cost(lambda: JOBS[job](X), lambda: JOBS[job](X[:2_000_000]))
