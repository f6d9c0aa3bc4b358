"""Logistic regression and the lasso. The peers keep their default tolerances, which are far looser."""

import numpy as np

import chanford as cf

from ..conventions import against_fastest, peer, times_faster, tracks


class Logit:
    params, param_names = (("independent", "correlated"),), ("columns",)
    timeout = 300

    def setup(self, columns):
        rng = np.random.default_rng(0)
        self.X = rng.standard_normal((1_000_000, 32))
        self.y = 1.0 * (self.X @ rng.standard_normal(32) / 4 > rng.logistic(size=len(self.X)))
        if columns == "correlated":
            self.X = self.X.cumsum(axis=1)

    @tracks("Logistic `glm` of 1M x 32 with errors, against the fastest of scikit-learn's solvers and glum")
    def track_against_fastest(self, columns):
        logistic, glum = (
            peer("sklearn.linear_model").LogisticRegression,
            peer("glum").GeneralizedLinearRegressor,
        )
        models = [logistic(alpha=0, solver=solver) for solver in ("lbfgs", "newton-cholesky")]
        return against_fastest(
            lambda: cf.glm(self.X, self.y, "binomial").bse,
            *(lambda model=model: model.fit(self.X, self.y) for model in (*models, glum(family="binomial"))),
        )


class Lasso:
    params, param_names = (("1M x 32", "20,000 x 1,000"),), ("shape",)
    timeout = 300

    @tracks("`lasso` with 5 folds, against `LassoCV`")
    def track_against_sklearn(self, shape):
        rng = np.random.default_rng(0)
        X = rng.standard_normal((1_000_000, 32) if shape == "1M x 32" else (20_000, 1000))
        y, theirs = (
            X[:, :20].sum(axis=1) + 3 * rng.standard_normal(len(X)),
            peer("sklearn.linear_model").LassoCV(),
        )
        return times_faster(lambda: cf.lasso(X, y, folds=5), lambda: theirs.fit(X, y))
