"""Every function on shapes, dtypes and layouts that nothing was tuned for, against its fastest peer."""

import functools

import numpy as np

import chanford as cf

from ..conventions import against_fastest, peer, sample, survey, times_faster, tracks
from .jobs import JOBS, Extras, rows_for

INPUTS = {
    "50 x 3": lambda rng: rng.random((50, 3)),
    "1,000 x 7": lambda rng: rng.random((1000, 7)),
    "10,000 x 1": lambda rng: rng.random((10_000, 1)),
    "10,000 x 13": lambda rng: rng.random((10_000, 13)),
    "1,000,000 x 1": lambda rng: rng.random((1_000_000, 1)),
    "100,000 x 19 float16": lambda rng: rng.random((100_000, 19)).astype(np.float16),
    "200,000 x 37 float32": lambda rng: rng.random((200_000, 37), np.float32),
    "500,000 x 5 int32": lambda rng: rng.integers(1000, size=(500_000, 5), dtype=np.int32),
    "200,000 x 11 bool": lambda rng: rng.random((200_000, 11)) < 0.5,
    "100,000 x 21 Fortran": lambda rng: rng.random((21, 100_000)).T,
    "100,000 x 21 sliced": lambda rng: rng.random((100_000, 42))[:, ::2],
    "20,000 x 301": lambda rng: rng.random((20_000, 301)),
    "5,000 x 1,000": lambda rng: rng.random((5000, 1000)),
    "50 x 4,096": lambda rng: rng.random((50, 4096)),
}


def ratio(name, case):
    job = JOBS[name]
    if (X := rows_for(job, INPUTS[case](np.random.default_rng(0)))) is None:
        return None
    extras = Extras(np.nan_to_num(X))
    return against_fastest(*(functools.partial(run, X, extras) for run in (job.ours, *job.peers)))


class Inputs:
    params, param_names = (tuple(JOBS), tuple(INPUTS)), ("function", "input")
    timeout = 1800

    def setup_cache(self):
        return survey(ratio, self.params)

    @tracks("Each function on arrays, against its fastest peer")
    def track_against_peers(self, figures, *case):
        return figures[case]


class HundredMillionRows:
    params, param_names = (("var", "cov", "ols"),), ("function",)

    @tracks("100,000,000 x 2 float32 against NumPy")
    def track_against_numpy(self, name):
        X = np.random.default_rng(0).random((100_000_000, 2), np.float32)
        job, extras = JOBS[name], Extras(X)
        return times_faster(lambda: job.ours(X, extras), lambda: job.peers[0](X, extras))


class OptionalPeers:
    params, param_names = ((32, 512),), ("columns",)

    @tracks("`cov` of 256 MiB against `torch.cov`")
    def track_torch(self, columns):
        torch, X = peer("torch"), sample(columns)
        return times_faster(lambda: cf.cov(X), lambda: torch.cov(torch.from_numpy(X).T))

    @tracks("`ols` of 256 MiB against scikit-learn-intelex's `LinearRegression.fit`")
    def track_intelex(self, columns):
        model, X = peer("sklearnex.linear_model").LinearRegression, sample(columns)
        y = np.random.default_rng(1).random(len(X))
        return times_faster(lambda: cf.ols(X, y).bse, lambda: model().fit(X, y))
