"""The scikit-learn adapters against their namesakes."""

import numpy as np

from ..conventions import peer, times_faster, tracks

HOMES = {
    "LinearRegression": "linear_model",
    "Ridge": "linear_model",
    "EmpiricalCovariance": "covariance",
    "PCA": "decomposition",
}


class Sklearn:
    params, param_names = (tuple(HOMES),), ("estimator",)

    def setup(self, name):
        self.theirs = getattr(peer(f"sklearn.{HOMES[name]}"), name)()
        self.ours = getattr(peer("chanford.sklearn"), name)()
        if name == "PCA":
            self.theirs.set_params(svd_solver="covariance_eigh")
        rng = np.random.default_rng(0)
        self.X = rng.random((1_000_000, 32))
        self.y = self.X.sum(axis=1) + rng.standard_normal(len(self.X))
        self.ours.fit(self.X[:1000], self.y[:1000])

    def time_fit(self, name):
        self.ours.fit(self.X, self.y)

    @tracks("`fit` on 1,000,000 x 32 against scikit-learn's estimator (for `PCA`, its fastest solver)")
    def track_fit(self, name):
        return times_faster(lambda: self.time_fit(name), lambda: self.theirs.fit(self.X, self.y))
