"""What is computed from a covariance."""

import numpy as np

import chanford as cf

from ..conventions import peer, sample, times_faster, tracks


def numpy_distances(X, mean, covariance):
    whitened = (X - mean) @ np.linalg.inv(np.linalg.cholesky(covariance)).T
    return np.sqrt(np.einsum("ij,ij->i", whitened, whitened))


class Width:
    params, param_names = ((8, 128),), ("columns",)

    def setup(self, columns):
        self.X = sample(columns, mib=128)
        self.c = cf.Covariance().update(self.X)
        self.c.mahalanobis(self.X[:64])

    def time_mahalanobis(self, columns):
        self.c.mahalanobis(self.X)

    @tracks("`mahalanobis` of 128 MiB against Cholesky, product and row norms in NumPy")
    def track_mahalanobis(self, columns):
        mean, covariance = self.c.mean(), self.c.cov()
        return times_faster(
            lambda: self.c.mahalanobis(self.X), lambda: numpy_distances(self.X, mean, covariance)
        )

    @tracks("`pca(4).transform` of 128 MiB against scikit-learn's `PCA.transform`")
    def track_transform(self, columns):
        ours, theirs = self.c.pca(4), peer("sklearn.decomposition").PCA(4).fit(self.X[:1000])
        return times_faster(lambda: ours.transform(self.X), lambda: theirs.transform(self.X))

    @tracks("`ledoit_wolf` of 128 MiB against scikit-learn's")
    def track_ledoit_wolf(self, columns):
        theirs = peer("sklearn.covariance").ledoit_wolf
        return times_faster(lambda: cf.ledoit_wolf(self.X), lambda: theirs(self.X))


class Frechet:
    @tracks("`frechet_distance` on 768 columns against the formula with SciPy's `sqrtm`")
    def track_against_sqrtm(self):
        a, b = (cf.Covariance().update(sample(768, mib=16, seed=seed)) for seed in (0, 1))
        A, B, sqrtm = a.cov(), b.cov(), peer("scipy.linalg").sqrtm
        return times_faster(lambda: a.frechet_distance(b), lambda: np.trace(A + B - 2 * sqrtm(A @ B)))
