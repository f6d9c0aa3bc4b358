"""Every public function beside its peers, for the surveys in `unusual_inputs` and `input_formats`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import chanford as cf

from ..conventions import peer

WINDOW, PENALTIES = 40, [0.01, 1.0, 100.0]


class Extras:
    """What some jobs need beside X. It is in memory, whatever the format of X."""

    def __init__(self, X):
        rng, (rows, columns) = np.random.default_rng(1), X.shape
        self.y = X[:, 0] + rng.standard_t(3, rows)
        self.weights, self.keys = rng.random(rows) + 0.5, rng.integers(rows // 200 + 2, size=rows)
        self.Y = np.column_stack([self.y, self.weights])
        self.coef = rng.random(columns)


class Job(NamedTuple):
    """`ours` and each of `peers` take X and its `Extras`. The peers get X as an array."""

    ours: Callable
    peers: list[Callable]
    most: float = np.inf  # rows x columns^2, beyond which the peers take too long or too much memory
    tall: bool = True  # whether it needs more rows than columns
    gaps: bool = False  # whether X has missing values


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def centred(X):
    return X - X.mean(axis=0, dtype=float)


def complete(X):
    return ~np.isnan(X).any(axis=1)


def frame(X):
    return peer("pandas").DataFrame(X, copy=False)


def doubles(X):
    return np.asarray(X, float)


def lstsq(X, y, weights=None):
    if weights is None:
        return np.linalg.lstsq(with_ones(X), y)
    roots = np.sqrt(weights)
    return np.linalg.lstsq(with_ones(X) * roots[:, None], y * roots)


def orthonormal(X):
    return peer("scipy.linalg").qr(with_ones(X), mode="economic", check_finite=False, overwrite_a=True)[0]


def leverage_by_qr(X, e):
    return np.einsum("ij,ij->i", Q := orthonormal(X), Q)


def cooks_by_qr(X, e):
    Q = orthonormal(X)
    h, residuals = np.einsum("ij,ij->i", Q, Q), e.y - Q @ (e.y @ Q)
    return residuals**2 * h / (1 - h) ** 2 / (Q.shape[1] * residuals.var(ddof=Q.shape[1]))


def mahalanobis_by_cholesky(X, e):
    Z = centred(X)
    Z = Z @ np.linalg.inv(np.linalg.cholesky(Z.T @ Z / (len(Z) - 1))).T
    return np.sqrt(np.einsum("ij,ij->i", Z, Z))


def statsmodels(model, X, y, **options):
    return getattr(peer("statsmodels.api"), model)(y, with_ones(X)).fit(**options).bse


def sklearn(module, name, *arguments, **options):
    return getattr(peer(f"sklearn.{module}"), name)(*arguments, **options)


def polars_ols(X, e, method, **options):
    """A frame of the rows, and the expression for their coefficients."""
    pl, _ = peer("polars"), peer("polars_ols")
    rows = pl.DataFrame(doubles(X), orient="row").with_columns(y=e.y, key=e.keys)
    fit = getattr(pl.col("y").least_squares, method)
    return rows, fit(*map(pl.col, rows.columns[:-2]), add_intercept=True, mode="coefficients", **options)


def rolling_by_polars(X, e):
    rows, fit = polars_ols(X, e, "rolling_ols", window_size=WINDOW)
    return rows.select(fit)


def groups_by_polars(X, e):
    rows, fit = polars_ols(X, e, "ols")
    return rows.group_by("key").agg(fit)


def fitted(X, e):
    """A fit, made once, so that only applying it is timed."""
    if not hasattr(e, "fit"):
        e.fit = cf.ols(X, e.y)
    return e.fit


def moving(name, **options):
    return lambda X, e: getattr(peer("numbagg"), name)(doubles(X), **options)


def pandas_if_narrow(run):
    """pandas loops over pairs of columns, which only one column can afford."""
    return lambda X, e: run(frame(X)) if X.shape[1] == 1 else NotImplemented


ALPHA = 1 - 0.5 ** (1 / WINDOW)

JOBS = {
    "mean": Job(lambda X, e: cf.mean(X), [lambda X, e: X.mean(axis=0, dtype=float)], tall=False),
    "var": Job(lambda X, e: cf.var(X), [lambda X, e: X.var(axis=0, dtype=float)], tall=False),
    "std, omitting": Job(
        lambda X, e: cf.std(X, nan_policy="omit"),
        [lambda X, e: np.nanstd(X, axis=0, dtype=float)],
        tall=False,
        gaps=True,
    ),
    "cov": Job(lambda X, e: cf.cov(X), [lambda X, e: np.cov(X, rowvar=False)], tall=False),
    "corr": Job(lambda X, e: cf.corr(X), [lambda X, e: np.corrcoef(X, rowvar=False)], tall=False),
    "cov, weighted": Job(
        lambda X, e: cf.cov(X, aweights=e.weights),
        [lambda X, e: np.cov(X, rowvar=False, aweights=e.weights)],
        tall=False,
    ),
    "cov, omitting": Job(
        lambda X, e: cf.cov(X, nan_policy="omit"), [lambda X, e: np.cov(X[complete(X)].T)], gaps=True
    ),
    "cov, pairwise": Job(
        lambda X, e: cf.cov(X, nan_policy="pairwise"),
        [lambda X, e: peer("numbagg").nancovmatrix(doubles(X).T)],
        2e9,
        gaps=True,
    ),
    "cross_cov": Job(
        lambda X, e: cf.cross_cov(X, e.Y), [lambda X, e: centred(X).T @ centred(e.Y) / len(X)], tall=False
    ),
    "ledoit_wolf": Job(
        lambda X, e: cf.ledoit_wolf(X), [lambda X, e: sklearn("covariance", "ledoit_wolf", doubles(X))]
    ),
    "mahalanobis": Job(lambda X, e: cf.Covariance().update(X).mahalanobis(X), [mahalanobis_by_cholesky]),
    "pca": Job(
        lambda X, e: cf.Covariance().update(X).pca(1).transform(X),
        [lambda X, e: sklearn("decomposition", "PCA", 1).fit_transform(doubles(X))],
    ),
    "ols": Job(lambda X, e: cf.ols(X, e.y).bse, [lambda X, e: lstsq(X, e.y)], tall=False),
    "ols, weighted": Job(
        lambda X, e: cf.ols(X, e.y, aweights=e.weights).bse, [lambda X, e: lstsq(X, e.y, e.weights)]
    ),
    "ols, omitting": Job(
        lambda X, e: cf.ols(X, e.y, nan_policy="omit").bse,
        [lambda X, e: lstsq(X[rows := complete(X)], e.y[rows])],
        gaps=True,
    ),
    "ols, ridge": Job(
        lambda X, e: cf.ols(X, e.y, ridge=1.0).params,
        [lambda X, e: sklearn("linear_model", "Ridge").fit(doubles(X), e.y)],
        tall=False,
    ),
    "ols, HC3": Job(
        lambda X, e: cf.ols(X, e.y, cov_type="HC3").bse,
        [lambda X, e: statsmodels("OLS", X, e.y, cov_type="HC3")],
        2e9,
    ),
    "predict": Job(lambda X, e: fitted(X, e).predict(X), [lambda X, e: X @ e.coef + 1.0]),
    "leverage": Job(lambda X, e: cf.leverage(X), [leverage_by_qr], tall=False),
    "influence": Job(lambda X, e: cf.ols(X, e.y).influence(X, e.y).cooks_distance, [cooks_by_qr]),
    "cross_validate": Job(
        lambda X, e: cf.cross_validate(X, e.y, ridge=PENALTIES),
        [lambda X, e: sklearn("linear_model", "RidgeCV", PENALTIES, cv=5).fit(doubles(X), e.y)],
        2e9,
    ),
    "huber": Job(lambda X, e: cf.huber(X, e.y).bse, [lambda X, e: statsmodels("RLM", X, e.y)], 1.2e8),
    "quantreg": Job(
        lambda X, e: cf.quantreg(X, e.y).bse, [lambda X, e: statsmodels("QuantReg", X, e.y)], 5e7
    ),
    "rolling_cov": Job(
        lambda X, e: cf.rolling_cov(X, WINDOW),
        [moving("move_covmatrix", window=WINDOW), pandas_if_narrow(lambda f: f.rolling(WINDOW).var())],
        5e7,
    ),
    "rolling_corr": Job(
        lambda X, e: cf.rolling_corr(X, WINDOW), [moving("move_corrmatrix", window=WINDOW)], 5e7
    ),
    "ewm_cov": Job(
        lambda X, e: cf.ewm_cov(X, WINDOW),
        [
            moving("move_exp_nancovmatrix", alpha=ALPHA),
            pandas_if_narrow(lambda f: f.ewm(halflife=WINDOW).var()),
        ],
        5e7,
    ),
    "ewm_corr": Job(
        lambda X, e: cf.ewm_corr(X, WINDOW), [moving("move_exp_nancorrmatrix", alpha=ALPHA)], 5e7
    ),
    "rolling_ols": Job(lambda X, e: cf.rolling_ols(X, e.y, WINDOW).params, [rolling_by_polars], 5e7),
    "GroupedCovariance": Job(
        lambda X, e: cf.GroupedCovariance().update(X, by=e.keys).cov(),
        [lambda X, e: getattr(frame(X).groupby(e.keys), "var" if X.shape[1] == 1 else "cov")()],
        2e9,
    ),
    "GroupedRegression": Job(
        lambda X, e: cf.GroupedRegression().update(X, e.y, by=e.keys).fit().params, [groups_by_polars], 3e8
    ),
}


def rows_for(job, X):
    """X as the job takes it, or None if it cannot."""
    rows, columns = X.shape
    if rows * columns**2 > job.most or (job.tall and rows <= columns):
        return None
    if job.gaps:
        if X.dtype.kind != "f":
            return None
        X = X.copy(order="K")
        X[::19, 0] = np.nan
    return X
