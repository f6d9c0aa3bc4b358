"""Arrays as scientists hold them: any axis, groups, and thousands of targets."""

import re

import numpy as np

import chanford as cf

from ..conventions import EXTRA_MIB, against_fastest, extra_mib, peer, times_faster, tracks


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def sizes(shape):
    return [int(size.replace(",", "")) for size in re.split(" x |, ", shape)]


class Images:
    params, param_names = (("512 x 3 x 224 x 224", "20,000 x 16 x 12 x 12"),), ("shape",)

    @tracks("`std` of uint8 images over (0, 2, 3) against numbagg")
    def track_std(self, shape):
        X, nanstd = np.random.default_rng(0).integers(0, 256, sizes(shape), np.uint8), peer("numbagg").nanstd
        nanstd(X[:2], axis=(0, 2, 3))
        return times_faster(lambda: cf.std(X, axis=(0, 2, 3)), lambda: nanstd(X, axis=(0, 2, 3)))


class Kurtosis:
    params, param_names = (("1,000,000 x 32", "3,000 x 5,000", "10,000 x 3"),), ("shape",)

    @tracks("`kurtosis` against SciPy")
    def track_against_scipy(self, shape):
        X, stats = normal(*sizes(shape)), peer("scipy.stats")
        return times_faster(lambda: cf.kurtosis(X), lambda: stats.kurtosis(X))


class GroupedVariance:
    params, param_names = (("C", "F"), (10, 1000, 100_000)), ("order", "groups")

    @tracks("`var(by=)` of 2,000,000 x 16 against the faster of pandas and numbagg")
    def track_against_fastest(self, order, groups):
        X = np.asarray(normal(2_000_000, 16), order=order)
        keys, frame = (
            np.random.default_rng(1).integers(0, groups, len(X)),
            peer("pandas").DataFrame(X, copy=False),
        )
        return against_fastest(
            lambda: cf.var(X, by=keys),
            lambda: frame.groupby(keys).var(),
            lambda: peer("numbagg").group_nanvar(X.T, keys, axis=-1),
        )


class ManyTargets:
    params, param_names = (
        (("20,000 x 10, 2,000", "3,000 x 60, 5,000", "500,000 x 3, 50"),),
        ("rows, columns, targets",),
    )

    def setup(self, shape):
        rows, columns, targets = sizes(shape)
        self.X = normal(rows, columns)
        self.A = np.c_[np.ones(rows), self.X]
        self.Y = self.X @ normal(columns, targets, seed=1) / columns**0.5 + normal(rows, targets, seed=2)

    def ours(self):
        return cf.ols(self.X, self.Y).bse

    @tracks("`ols` of many targets, with errors, against the normal equations' coefficients alone")
    def track_against_normal_equations(self, shape):
        return times_faster(self.ours, lambda: np.linalg.solve(self.A.T @ self.A, self.A.T @ self.Y))

    @tracks("`ols` of many targets, with errors, against `lstsq`")
    def track_against_lstsq(self, shape):
        return times_faster(self.ours, lambda: np.linalg.lstsq(self.A, self.Y))


class Grid:
    def setup(self):
        self.t, self.Y = np.arange(480.0), normal(480, 45_000)

    @tracks("a trend for each of 480 x 45,000 against `np.polyfit`")
    def track_trend(self):
        return times_faster(lambda: cf.ols(self.t, self.Y), lambda: np.polyfit(self.t, self.Y, 1))

    @tracks("a trend for each of 480 x 45,000: memory beyond the data", EXTRA_MIB)
    def track_trend_memory(self):
        cf.ols(self.t, self.Y[:, :20])
        return extra_mib(lambda: cf.ols(self.t, self.Y).bse)

    @tracks("the same trends, with a third of the cells empty, against `np.polyfit` of the others")
    def track_trend_with_land(self):
        self.Y[:, ::3] = np.nan
        return times_faster(
            lambda: cf.ols(self.t, self.Y, nan_policy="per_target"),
            lambda: np.polyfit(self.t, self.Y[:, np.isfinite(self.Y).all(axis=0)], 1),
        )

    @tracks("exact `pca` of 480 x 45,000, k = 10, against scikit-learn's approximate default")
    def track_pca(self):
        theirs = peer("sklearn.decomposition").PCA(10)
        return times_faster(lambda: cf.pca(self.Y, 10), lambda: theirs.fit(self.Y))


class Scan:
    params, param_names = (("10,000 x 10,000, 10", "200,000 x 300, 2"),), ("rows, columns, covariates",)

    @tracks("`ols_each` of int8 against NumPy, projecting the covariates out")
    def track_against_numpy(self, shape):
        rows, columns, covariates = sizes(shape)
        G = np.random.default_rng(0).integers(0, 3, (rows, columns), np.int8)
        C, y = normal(rows, covariates), normal(rows, seed=1)

        def by_projection():
            Q, X = np.linalg.qr(np.c_[np.ones(rows), C])[0], G.astype(float)
            rest, inside = y - Q @ (Q.T @ y), Q.T @ X
            squares = np.einsum("ij,ij->j", X, X) - np.einsum("ij,ij->j", inside, inside)
            coef = rest @ X / squares
            return coef, np.sqrt((rest @ rest / squares - coef**2) / (rows - covariates - 2))

        return times_faster(lambda: cf.ols_each(G, y, C), by_projection)


class Related:
    params, param_names = (("skew", "HigherMoments", "pooled", "inverse_transform"),), ("call",)

    @tracks("calls on 500,000 x 20 float32 against SciPy, pandas and scikit-learn")
    def track_against_peer(self, call):
        X, stats = normal(500_000, 20).astype(np.float32), peer("scipy.stats")
        if call == "skew":
            return times_faster(lambda: cf.skew(X), lambda: stats.skew(X))
        if call == "HigherMoments":
            return times_faster(lambda: cf.HigherMoments().update(X).kurtosis(), lambda: stats.kurtosis(X))
        if call == "pooled":
            keys, frame = np.arange(len(X)) % 50, peer("pandas").DataFrame(X)
            return times_faster(
                lambda: cf.GroupedCovariance().update(X, by=keys).pooled().cov(),
                lambda: (frame - frame.groupby(keys).transform("mean")).cov(ddof=50),
            )
        ours, theirs = cf.pca(X, 5), peer("sklearn.decomposition").PCA(5).fit(X)
        scores = theirs.transform(X)
        return times_faster(lambda: ours.inverse_transform(scores), lambda: theirs.inverse_transform(scores))
