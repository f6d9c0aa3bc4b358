"""Shapes, dtypes and peers that nothing was tuned for, the worst known cases among them."""

import warnings

import numpy as np

import chanford as cf

from .conventions import peer, sample, times_faster, tracks

CASES = {
    "50 x 3": lambda rng: rng.random((50, 3)),
    "10,000 x 1": lambda rng: rng.random((10_000, 1)),
    "10,000 x 13": lambda rng: rng.random((10_000, 13)),
    "300,000 x 19 float16": lambda rng: rng.random((300_000, 19)).astype(np.float16),
    "100,000 x 21 strided": lambda rng: rng.random((100_000, 42))[:, ::2],
    "5,000 x 1,000": lambda rng: rng.random((5000, 1000)),
    "50 x 4,096": lambda rng: rng.random((50, 4096)),
}


class Shapes:
    params, param_names = (tuple(CASES),), ("input",)

    def setup(self, case):
        rng = np.random.default_rng(0)
        self.X = CASES[case](rng)
        self.y = rng.random(len(self.X))
        warnings.simplefilter("ignore", cf.CollinearityWarning)

    @tracks("`var` against `np.var`")
    def track_var(self, case):
        return times_faster(lambda: cf.var(self.X), lambda: self.X.var(axis=0, dtype=float))

    @tracks("`cov` against `np.cov`")
    def track_cov(self, case):
        return times_faster(lambda: cf.cov(self.X), lambda: np.cov(self.X, rowvar=False))

    @tracks("`ols`, with standard errors, against `np.linalg.lstsq`")
    def track_ols(self, case):
        A = np.column_stack([np.ones(len(self.X)), self.X])
        return times_faster(lambda: cf.ols(self.X, self.y).bse, lambda: np.linalg.lstsq(A, self.y))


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
