"""`cov` with `nan_policy="pairwise"`."""

import numpy as np

import chanford as cf

from ..conventions import peer, times_faster, tracks


class Pairwise:
    params, param_names = ((0.05, 0.9),), ("share missing",)

    def setup(self, share):
        rng = np.random.default_rng(0)
        self.X = rng.standard_normal((200_000, 32))
        self.X[rng.random(self.X.shape) < share] = np.nan
        cf.cov(self.X[:64], nan_policy="pairwise")

    def time_cov(self, share):
        cf.cov(self.X, nan_policy="pairwise")

    @tracks("Pairwise `cov` of 200,000 x 32 against numbagg's `nancovmatrix`")
    def track_against_numbagg(self, share):
        theirs, by_variable = peer("numbagg").nancovmatrix, np.ascontiguousarray(self.X.T)
        theirs(by_variable[:, :64])
        return times_faster(lambda: self.time_cov(share), lambda: theirs(by_variable))
