"""Rolling and exponentially weighted statistics, and `Window`."""

import numpy as np

import chanford as cf

from ..conventions import COST, DIGITS, digits, peer, times_faster, times_the_cost, tracks


def series(rows=100_000, columns=8):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    return X, X.sum(axis=1) + rng.standard_normal(rows)


class Rolling:
    def setup(self):
        self.X, self.y = series()
        cf.rolling_cov(self.X[:1000], 250)

    def time_rolling_cov(self):
        cf.rolling_cov(self.X, 250)

    def time_ewm_cov(self):
        cf.ewm_cov(self.X, halflife=50)

    @tracks("`rolling_cov` of 100,000 x 8, window 250, against numbagg's `move_covmatrix`")
    def track_cov_against_numbagg(self):
        theirs = peer("numbagg").move_covmatrix
        theirs(self.X[:1000], window=250)
        return times_faster(self.time_rolling_cov, lambda: theirs(self.X, window=250))

    @tracks("`ewm_cov` of 100,000 x 8 against numbagg's `move_exp_nancovmatrix`")
    def track_ewm_against_numbagg(self):
        theirs, alpha = peer("numbagg").move_exp_nancovmatrix, 1 - 0.5 ** (1 / 50)
        theirs(self.X[:1000], alpha=alpha)
        return times_faster(self.time_ewm_cov, lambda: theirs(self.X, alpha=alpha))

    @tracks("`rolling_ols` of 100,000 x 8, window 250, against polars-ols")
    def track_ols_against_polars(self):
        pl, _ = peer("polars"), peer("polars_ols")
        frame = pl.DataFrame(self.X).with_columns(y=self.y)
        fit = pl.col("y").least_squares.rolling_ols(
            *map(pl.col, frame.columns[:-1]), window_size=250, add_intercept=True, mode="coefficients"
        )
        return times_faster(lambda: cf.rolling_ols(self.X, self.y, 250).params, lambda: frame.select(fit))

    @tracks("`rolling_cov` of one column of a million rows against pandas' `rolling().var()`")
    def track_one_column_against_pandas(self):
        x = series(1_000_000, 1)[1]
        return times_faster(lambda: cf.rolling_cov(x, 250), peer("pandas").Series(x).rolling(250).var)


class Length:
    params, param_names = ((10, 5003, 50_000),), ("window",)

    @tracks("`rolling_cov` of 100,000 x 8 against a window of 250", COST)
    def track_against_250(self, window):
        X = series()[0]
        return times_the_cost(lambda: cf.rolling_cov(X, window), lambda: cf.rolling_cov(X, 250))


class Forgetting:
    def setup(self):
        self.X = series(1_000_000)[0]
        self.window = cf.Window(cf.Covariance(), updates=20).update(self.X[:100])

    def time_window_update(self):
        self.window.update(self.X[:100])

    @tracks("`Covariance(halflife=250)` of 1,000,000 x 8 against no halflife", COST)
    def track_against_plain(self):
        return times_the_cost(
            lambda: cf.Covariance(halflife=250).update(self.X), lambda: cf.Covariance().update(self.X)
        )


class Accuracy:
    params, param_names = (("chanford", "numbagg"),), ("library",)

    @tracks("Rolling variance after a value of 1e8 has left the window", DIGITS)
    def track_digits(self, library):
        X = series(1000, 1)[0]
        X[10] = 1e8
        rolling = cf.rolling_cov if library == "chanford" else peer("numbagg").move_covmatrix
        return digits(abs(rolling(X, window=250)[-1, 0, 0] / X[-250:].var(ddof=1) - 1))
