"""Sandwich errors, categorical columns and cross-validation."""

import numpy as np

import chanford as cf

from ..conventions import COST, peer, times_faster, times_the_cost, tracks
from .least_squares import problem, with_ones

ROWS = 1_000_000


def million_rows(columns):
    return tuple(values[:ROWS] for values in problem(columns, 8 * columns))


def labels(count):
    return np.random.default_rng(2).integers(0, count, ROWS)


class Sandwich:
    """Both sides fit and give standard errors. statsmodels gets its column of ones ready made."""

    params, param_names = (("HC3", "HAC", "1,000 clusters", "50,000 clusters"),), ("errors",)

    def setup(self, errors):
        self.X, self.y = million_rows(32)
        if errors.endswith("clusters"):
            groups = labels(int(errors.split()[0].replace(",", "")))
            self.ours, self.theirs = (
                {"cluster": groups},
                {"cov_type": "cluster", "cov_kwds": {"groups": groups}},
            )
        else:
            lags = {"maxlags": 10} if errors == "HAC" else {}
            self.ours, self.theirs = {"cov_type": errors, **lags}, {"cov_type": errors, "cov_kwds": lags}

    def ols(self):
        return cf.ols(self.X, self.y, **self.ours).bse

    def time_ols(self, errors):
        self.ols()

    @tracks("Sandwich errors on 1,000,000 x 32 against statsmodels")
    def track_against_statsmodels(self, errors):
        model, A = peer("statsmodels.api").OLS, with_ones(self.X)
        return times_faster(self.ols, lambda: model(self.y, A).fit(**self.theirs).bse)


class Folds:
    def setup(self):
        self.X, self.y = million_rows(32)

    def cross_validate(self):
        return cf.cross_validate(self.X, self.y, 5, np.logspace(-2, 4, 20))

    def time_cross_validate(self):
        self.cross_validate()

    @tracks("Five folds by twenty penalties on 1,000,000 x 32, against one `ols`", unit=COST)
    def track_against_one_fit(self):
        return times_the_cost(self.cross_validate, lambda: cf.ols(self.X, self.y).bse)


class Categorical:
    @tracks("`ols` on 1,000,000 rows of 4 numbers and 20 levels, against a statsmodels formula")
    def track_against_formula(self):
        (X, y), pandas, model = million_rows(4), peer("pandas"), peer("statsmodels.formula.api").ols
        frame = pandas.DataFrame(X, columns=list("abcd")).assign(kind=pandas.Categorical(labels(20)), y=y)
        return times_faster(
            lambda: cf.ols(frame, "y").bse, lambda: model("y ~ a + b + c + d + kind", frame).fit().bse
        )
