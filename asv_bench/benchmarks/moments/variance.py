"""`var` and `Variance`."""

import numpy as np

import chanford as cf

from ..conventions import peer, sample, times_faster, tracks


class Vector:
    def setup(self):
        self.x = sample(1).ravel()
        cf.var(self.x[:64])

    def time_var(self):
        cf.var(self.x)

    def peakmem_var(self):
        cf.var(self.x)

    @tracks("`var` of a vector of 256 MiB against Polars")
    def track_against_polars(self):
        return times_faster(self.time_var, peer("polars").Series(self.x).var)


class Columns:
    params, param_names = ((32, 2048),), ("columns",)

    def setup(self, columns):
        self.X = sample(columns)
        cf.var(self.X[:64])

    def time_var(self, columns):
        cf.var(self.X)

    def time_numpy(self, columns):
        np.var(self.X, axis=0)

    @tracks("`var` of each column of 256 MiB against `np.var`")
    def track_against_numpy(self, columns):
        return times_faster(lambda: cf.var(self.X), lambda: np.var(self.X, axis=0))
