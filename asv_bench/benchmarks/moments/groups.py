"""`GroupedCovariance` and `GroupedRegression`."""

import numpy as np

import chanford as cf

from ..conventions import COST, EXTRA_MIB, extra_mib, peer, times_faster, times_the_cost, tracks


def grouped_rows(rows, groups):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 8))
    return X, X.sum(axis=1) + rng.standard_normal(rows), rng.integers(groups, size=rows)


class Groups:
    def setup(self):
        self.X, self.y, self.keys = grouped_rows(100_000, 2000)

    def time_regressions(self):
        return cf.GroupedRegression().update(self.X, self.y, by=self.keys).fit().params

    def time_covariances(self):
        cf.GroupedCovariance().update(self.X, by=self.keys).cov()

    @tracks("2,000 regressions in 100,000 x 8 against polars-ols under `group_by`")
    def track_against_polars(self):
        pl, _ = peer("polars"), peer("polars_ols")
        frame = pl.DataFrame(self.X).with_columns(y=self.y, key=self.keys)
        fit = pl.col("y").least_squares.ols(
            *map(pl.col, frame.columns[:-2]), add_intercept=True, mode="coefficients"
        )
        return times_faster(self.time_regressions, lambda: frame.group_by("key").agg(fit))

    @tracks("2,000 covariances in 100,000 x 8 against pandas' `groupby().cov()`")
    def track_against_pandas(self):
        frame = peer("pandas").DataFrame(self.X)
        return times_faster(self.time_covariances, lambda: frame.groupby(self.keys).cov())


class Many:
    @tracks("Memory for a million groups of 8 columns, whose states take 740 MiB", EXTRA_MIB)
    def track_extra(self):
        rng = np.random.default_rng(0)
        X, keys = rng.random((2_000_000, 8)), rng.permutation(2_000_000) // 2
        cf.GroupedCovariance().update(X[:9], by=keys[:9]).update(X[:9], by=keys[:9]).mean()
        return extra_mib(lambda: cf.GroupedCovariance().update(X, by=keys))

    @tracks("100 updates of 1,000 rows into 100,000 groups against 1,000 groups", COST)
    def track_small_updates(self):
        X, _, keys = grouped_rows(100_000, 1000)

        def stream(groups):
            start = cf.GroupedCovariance().update(X[:groups], by=np.arange(groups))
            parts = list(zip(np.split(X, 100), np.split(keys, 100), strict=True))
            return lambda: [start.update(rows, by=by) for rows, by in parts]

        return times_the_cost(stream(100_000), stream(1000))
