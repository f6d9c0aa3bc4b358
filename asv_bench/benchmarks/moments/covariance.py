"""`cov` and `Covariance`."""

from fractions import Fraction

import numpy as np

import chanford as cf

from ..conventions import (
    COST,
    DIGITS,
    EXTRA_MIB,
    digits,
    extra_mib,
    peer,
    sample,
    times_faster,
    times_the_cost,
    tracks,
)

WIDTHS = (2, 8, 32, 128, 512, 2048)


class Width:
    params, param_names = (WIDTHS,), ("columns",)

    def setup(self, columns):
        self.X = sample(columns)
        cf.cov(self.X[:64])

    def time_cov(self, columns):
        cf.cov(self.X)

    def time_numpy(self, columns):
        np.cov(self.X, rowvar=False)

    def peakmem_cov(self, columns):
        cf.cov(self.X)

    def peakmem_numpy(self, columns):
        np.cov(self.X, rowvar=False)

    @tracks("`cov` of 256 MiB against `np.cov`")
    def track_against_numpy(self, columns):
        return times_faster(lambda: cf.cov(self.X), lambda: np.cov(self.X, rowvar=False))

    @tracks("`cov` of 256 MiB against the uncentred `X.T @ X`")
    def track_against_gram(self, columns):
        return times_faster(lambda: cf.cov(self.X), lambda: self.X.T @ self.X)


class Float32:
    @tracks("`cov` of 32,768 x 1,024 float32 against the uncentred float32 `X.T @ X`")
    def track_against_gram(self):
        X = sample(1024, dtype="float32")
        return times_faster(lambda: cf.cov(X), lambda: X.T @ X)


class Variant:
    params, param_names = (("Fortran order", "float32", "weights"), (8, 128)), ("input", "columns")

    def setup(self, variant, columns):
        dtype, order = "float32" if variant == "float32" else "float64", "F" if "order" in variant else "C"
        self.X = sample(columns, dtype=dtype, order=order)
        self.weights = np.random.default_rng(1).random(len(self.X)) if variant == "weights" else None
        self.time_cov(variant, columns)

    def time_cov(self, variant, columns):
        cf.cov(self.X, aweights=self.weights)

    @tracks("`cov` of other input against C-ordered float64 of the same shape", COST)
    def track_against_plain(self, variant, columns):
        plain = sample(columns)
        return times_the_cost(lambda: self.time_cov(variant, columns), lambda: cf.cov(plain))


class OddWidth:
    params, param_names = ((3, 7, 33, 129, 641),), ("columns",)

    @tracks("`cov` of 128 MiB against one column fewer", COST)
    def track_against_even(self, columns):
        odd, even = sample(columns, mib=128), sample(columns - 1, mib=128)
        return times_the_cost(lambda: cf.cov(odd), lambda: cf.cov(even))


class Threads:
    params, param_names = ((1, 2, 4, 8), (32, 512)), ("threads", "columns")

    def setup(self, threads, columns):
        self.X = sample(columns)
        cf.cov(self.X[:64])

    def time_cov(self, threads, columns):
        cf.cov(self.X, threads=threads)


class Small:
    def setup(self):
        self.X = np.random.default_rng(0).random((100, 8))
        self.accumulator = cf.Covariance().update(self.X).update_one(self.X[0])
        cf.cov(self.X)

    def time_cov(self):
        cf.cov(self.X)

    def time_update_one(self):
        self.accumulator.update_one(self.X[0])

    def time_merge(self):
        self.accumulator + self.accumulator

    @tracks("`cov` of 100 x 8 against `np.cov`")
    def track_against_numpy(self):
        return times_faster(lambda: cf.cov(self.X), lambda: np.cov(self.X, rowvar=False))

    @tracks("`update_one` on 8 columns against river's `EmpiricalCovariance`")
    def track_against_river(self):
        theirs = peer("river.covariance").EmpiricalCovariance()
        rows, records = list(self.X), [dict(enumerate(row)) for row in self.X.tolist()]
        return times_faster(
            lambda: [self.accumulator.update_one(row) for row in rows],
            lambda: [theirs.update(record) for record in records],
        )


class Memory:
    params, param_names = ((8, 512), (64, 1024)), ("columns", "MiB of input")

    @tracks("Memory that `cov` takes beyond its input", EXTRA_MIB)
    def track_extra(self, columns, mib):
        X = sample(columns, mib)
        cf.cov(X[:64])
        return extra_mib(lambda: cf.cov(X))


class Accuracy:
    params, param_names = (("cf.cov", "np.cov"), (1e6, 1e12)), ("function", "offset / spread")

    @tracks("Covariance far from the origin, against exact arithmetic", DIGITS)
    def track_digits(self, function, offset):
        X = offset + np.random.default_rng(0).standard_normal((20_000, 2))
        values = np.vectorize(Fraction)(X)
        sums = values.sum(axis=0)
        exact = ((values.T @ values - np.outer(sums, sums) / len(X)) / (len(X) - 1)).astype(float)
        found = cf.cov(X) if function == "cf.cov" else np.cov(X, rowvar=False)
        return digits((abs(found - exact) / np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))).max())
