"""Windows of single columns, windows by the clock, and online regression."""

import numpy as np

import chanford as cf

from ..conventions import against_fastest, peer, times_faster, tracks

HALFLIFE = 70
ALPHA = 1 - 0.5 ** (1 / HALFLIFE)


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


class Columns:
    params, param_names = (("5,000 x 2,000", "10M x 1"),), ("shape",)

    def setup(self, shape):
        self.X = normal(10_000_000) if shape == "10M x 1" else normal(5000, 2000)

    def time_rolling_var(self, shape):
        cf.rolling_var(self.X, 250)

    @tracks("`rolling_var`, window 250, against bottleneck, which subtracts")
    def track_rolling_var(self, shape):
        theirs = peer("bottleneck").move_var
        return times_faster(lambda: cf.rolling_var(self.X, 250), lambda: theirs(self.X, 250, axis=0, ddof=1))

    @tracks("`ewm_var` against numbagg")
    def track_ewm_var(self, shape):
        theirs = peer("numbagg").move_exp_nanvar
        return against_fastest(
            lambda: cf.ewm_var(self.X, HALFLIFE), lambda: theirs(self.X, alpha=ALPHA, axis=0)
        )


class Clock:
    def setup(self):
        self.X, rng = normal(1_000_000, 4), np.random.default_rng(1)
        self.times, self.keys = (
            rng.integers(1, 2000, len(self.X)).cumsum().astype("M8[ms]"),
            rng.integers(0, 3000, len(self.X)),
        )

    @tracks("`rolling_var` of 1M x 4 by time, against Polars")
    def track_var(self):
        pl = peer("polars")
        frame, theirs = (
            pl.DataFrame(self.X).with_columns(t=self.times),
            pl.exclude("t").rolling_var_by("t", "5m"),
        )
        return times_faster(lambda: cf.rolling_var(frame, "5m", on="t"), lambda: frame.select(theirs))

    @tracks("`rolling_cov` of 1M x 4 by time, against pandas")
    def track_cov(self):
        frame = peer("pandas").DataFrame(self.X, self.times)
        return times_faster(lambda: cf.rolling_cov(frame, "5min"), lambda: frame.rolling("5min").cov())

    @tracks("`rolling_var` of 1M x 4 with 3,000 keys, against Polars")
    def track_keys(self):
        pl = peer("polars")
        frame, theirs = (
            pl.DataFrame(self.X).with_columns(key=self.keys),
            pl.exclude("key").rolling_var(20).over("key"),
        )
        return times_faster(lambda: cf.rolling_var(frame, 20, by="key"), lambda: frame.select(theirs))


class Listings:
    def setup(self):
        self.X, days = normal(2500, 200), np.arange(2500)[:, None]
        first = np.random.default_rng(1).integers(-1500, 1500, 200)
        self.X[(days < first) | (days > first + 3000)] = np.nan

    @tracks("Pairwise `ewm_cov` of 2,500 x 200 with listings, against numbagg")
    def track_ewm_cov(self):
        theirs = peer("numbagg").move_exp_nancovmatrix
        return against_fastest(
            lambda: cf.ewm_cov(self.X, HALFLIFE, nan_policy="pairwise"), lambda: theirs(self.X, alpha=ALPHA)
        )

    @tracks("`nearest_psd` of 50 columns, against statsmodels' `corr_nearest`")
    def track_nearest_psd(self):
        matrix = np.nan_to_num(cf.ewm_corr(self.X[:, :50], 20, 2499, nan_policy="pairwise")[-1])
        np.fill_diagonal(matrix, 1.0)
        theirs = peer("statsmodels.stats.correlation_tools").corr_nearest
        return times_faster(lambda: cf.nearest_psd(matrix), lambda: theirs(matrix))


class FadingFits:
    params, param_names = ((6, 16),), ("columns",)
    timeout = 300

    def setup(self, columns):
        self.frame = peer("polars").DataFrame(normal(500_000, columns + 1))
        *self.names, self.y = self.frame.columns

    def ours(self):
        return cf.ewm_ols(self.frame, self.y, 250).params

    @tracks("`ewm_ols` of 500,000 rows, with errors, against polars-ols' `rls`")
    def track_against_polars_ols(self, columns):
        pl, _ = peer("polars"), peer("polars_ols")
        theirs = pl.col(self.y).least_squares.rls(
            *self.names, half_life=250.0, mode="coefficients", add_intercept=True
        )
        return times_faster(self.ours, lambda: self.frame.select(theirs))

    @tracks("The same against polars-online's `rls`")
    def track_against_polars_online(self, columns):
        rls = peer("polars_online").spec.rls
        spec = rls("fit", targets=[self.y], features=self.names, half_life=250.0, max_rows_between_coefs=1)
        return times_faster(self.ours, lambda: self.frame.online.fit_predict([spec]))


class OneRow:
    @tracks("`predict_one` and `update_one` of 8 columns, against river's Bayesian regression")
    def track_against_river(self):
        rows = [(dict(zip("abcdefgh", row[1:], strict=True)), row[0]) for row in normal(2000, 9).tolist()]
        river = peer("river.linear_model").BayesianLinearRegression

        def run(model, method):
            learn = getattr(model, method)
            for row, y in rows:
                model.predict_one(row)
                learn(row, y)

        return times_faster(lambda: run(cf.Regression(), "update_one"), lambda: run(river(), "learn_one"))
