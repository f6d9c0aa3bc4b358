"""`huber` and `quantreg`, on 8 columns with heavy-tailed noise."""

import numpy as np

import chanford as cf

from ..conventions import COST, peer, times_faster, times_the_cost, tracks


def problem(rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 8))
    return X, X @ np.arange(8) + rng.standard_t(2, rows)


class Peers:
    def setup(self):
        self.X, self.y = problem(100_000)

    def time_huber(self):
        cf.huber(self.X, self.y)

    def time_quantreg(self):
        cf.quantreg(self.X, self.y)

    def against(self, ours, model):
        statsmodels = peer("statsmodels.api")
        A = statsmodels.add_constant(self.X)
        return times_faster(
            lambda: ours(self.X, self.y).bse, lambda: getattr(statsmodels, model)(self.y, A).fit().bse
        )

    @tracks("`huber` on 100,000 x 8 against statsmodels' `RLM`")
    def track_huber(self):
        return self.against(cf.huber, "RLM")

    @tracks("`huber` on 100,000 x 8 against scikit-learn's `HuberRegressor`")
    def track_huber_against_sklearn(self):
        model = peer("sklearn.linear_model").HuberRegressor
        return times_faster(lambda: cf.huber(self.X, self.y).bse, lambda: model().fit(self.X, self.y))

    @tracks("`quantreg` on 100,000 x 8 against statsmodels' `QuantReg`")
    def track_quantreg(self):
        return self.against(cf.quantreg, "QuantReg")


class Growth:
    params, param_names = (("huber", "quantreg"),), ("fit",)

    @tracks("A robust fit to 10 million rows, against the same to 1 million", unit=COST)
    def track_ten_times_the_rows(self, name):
        (X, y), fit = problem(10_000_000), getattr(cf, name)
        return times_the_cost(lambda: fit(X, y), lambda: fit(X[:1_000_000], y[:1_000_000]))
