"""Plain times, to catch regressions in calls that share their kernels with a tracked one."""

import chanford as cf

from ..conventions import sample

CALLS = {
    "corr": lambda s: cf.corr(s.X),
    "cross_cov": lambda s: cf.cross_cov(s.X, s.y),
    "remove": lambda s: s.covariance.copy().remove(s.X[:1000]),
    "precision": lambda s: s.covariance.precision(),
    "shrunk": lambda s: s.covariance.shrunk(0.1),
    "Regression.update": lambda s: cf.Regression().update(s.X, s.y),
    "Regression.update_one": lambda s: s.regression.update_one(s.X[0], s.y[0]),
    "hat_diagonal": lambda s: s.leverage.hat_diagonal(s.X),
    "predict": lambda s: s.fit.predict(s.X),
    "with_cov": lambda s: s.fit.with_cov(s.X, s.y, cov_type="HC3").bse,
    "f_test": lambda s: s.fit.f_test(["x0", "x1"]),
    "rolling_corr": lambda s: cf.rolling_corr(s.X, 250, step=10),
    "ewm_corr": lambda s: cf.ewm_corr(s.X, halflife=250, step=10),
}


class Relatives:
    params, param_names = (tuple(CALLS),), ("call",)

    def setup(self, call):
        self.X, self.y = sample(8, mib=32), sample(1, mib=4, seed=1).ravel()
        self.covariance, self.leverage = cf.Covariance().update(self.X), cf.Leverage().update(self.X)
        self.regression = cf.Regression().update(self.X, self.y)
        self.fit = self.regression.fit()
        self.time_call(call)

    def time_call(self, call):
        CALLS[call](self)
