"""Sparse matrices."""

import numpy as np

import chanford as cf

from ..conventions import peer, times_faster, tracks


def counts(rows, columns, density, form="csr"):
    """Small whole numbers at random places. SciPy's own generator is slow at this size."""
    rng = np.random.default_rng(0)
    places = np.cumsum(rng.geometric(density, int(1.02 * rows * columns * density)))
    places = places[places < rows * columns]
    starts = places.searchsorted(np.arange(rows + 1) * columns).astype(np.int32)
    entries = 1.0 + rng.poisson(1, len(places)), (places % columns).astype(np.int32), starts
    return peer("scipy.sparse").csr_matrix(entries, (rows, columns)).asformat(form)


class Variance:
    params, param_names = (("csr", "csc"),), ("format",)

    @tracks("`var` of 100,000 x 20,000 at 1% against scikit-learn's `mean_variance_axis`")
    def track_against_sklearn(self, form):
        S, theirs = counts(100_000, 20_000, 0.01, form), peer("sklearn.utils.sparsefuncs").mean_variance_axis
        return times_faster(lambda: cf.var(S), lambda: theirs(S, 0))


SHAPES = {
    "200,000 x 2,000 at 0.5%": (200_000, 2000, 0.005),
    "100,000 x 2,000 at 5%": (100_000, 2000, 0.05),
    "1,000,000 x 150 at 3%": (1_000_000, 150, 0.03),
    "30,000 x 700 at 30%": (30_000, 700, 0.3),
}


class Products:
    params, param_names = (tuple(SHAPES),), ("shape",)

    def setup(self, shape):
        self.S = counts(*SHAPES[shape])
        self.y = self.S @ np.linspace(-1, 1, self.S.shape[1]) + np.random.default_rng(1).normal(
            size=self.S.shape[0]
        )

    @tracks("`cov` of a sparse matrix against the uncentred `S.T @ S`")
    def track_cov(self, shape):
        return times_faster(lambda: cf.cov(self.S), lambda: self.S.T @ self.S)

    @tracks("`ols` of a sparse matrix against `S.T @ S` and a Cholesky solve")
    def track_ols(self, shape):
        S, linalg = self.S, peer("scipy.linalg")
        return times_faster(
            lambda: cf.ols(S, self.y),
            lambda: linalg.cho_solve(linalg.cho_factor((S.T @ S).toarray()), S.T @ self.y),
        )

    @tracks("`predict` of a sparse matrix against `S @ coef`")
    def track_predict(self, shape):
        fit = cf.ols(self.S, self.y)
        return times_faster(lambda: fit.predict(self.S), lambda: self.S @ fit.coef + fit.intercept)
