"""8-bit integers, and products in float32."""

import numpy as np

import chanford as cf

from ..conventions import sample, times_faster, tracks

COLUMNS = (40, 128, 300, 768, 2048)


def gram(X):
    X = X.astype(np.float32, copy=False)
    return X.T @ X


def genotypes(rows, columns):
    return np.random.default_rng(0).integers(0, 3, (rows, columns), np.int8)


class EightBits:
    params, param_names = (("int8", "uint8", "bool"), COLUMNS), ("dtype", "columns")

    @tracks("`cov` of 8-bit values against a cast to float32 and `X.T @ X`")
    def track_cov(self, dtype, columns):
        X = genotypes((1 << 25) // columns, columns).astype(dtype)
        return times_faster(lambda: cf.cov(X), lambda: gram(X))


class Masked:
    params, param_names = ((300, 2000),), ("columns",)

    @tracks("pairwise `corr` of masked int8 against the same sums as float32 products")
    def track_pairwise(self, columns):
        X = genotypes((1 << 25) // columns, columns)
        X = np.ma.array(X, mask=np.random.default_rng(1).random(X.shape, np.float32) < 0.05)

        def by_products():
            values, present = X.filled(0).astype(np.float32), (~X.mask).astype(np.float32)
            counts, sums = gram(present), values.T @ present
            spreads = counts * (np.square(values).T @ present) - sums**2
            return (counts * gram(values) - sums * sums.T) / np.sqrt(spreads * spreads.T)

        return times_faster(lambda: cf.corr(X, nan_policy="pairwise"), by_products)


class Float32:
    params, param_names = (COLUMNS,), ("columns",)

    @tracks('`cov` with `arithmetic="float32"` against the uncentred float32 `X.T @ X`')
    def track_against_gram(self, columns):
        X = sample(columns, dtype="float32")
        return times_faster(lambda: cf.cov(X, arithmetic="float32"), lambda: gram(X))

    @tracks('`cov` with `arithmetic="float32"` against the default')
    def track_against_default(self, columns):
        X = sample(columns, dtype="float32")
        return times_faster(lambda: cf.cov(X, arithmetic="float32"), lambda: cf.cov(X))
