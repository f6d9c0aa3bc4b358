"""Run every kernel beside protected pages, against NumPy: `python tests/support/fenced_kernels.py CASES`.

A stray read or write ends the process. 32 * len(WIDTHS) cases pair every tail length with every width.
"""

from unittest import mock

import numpy as np
import seeded
from fences import Fences
from numpy.testing import assert_allclose
from scipy import sparse

import chanford as cf
from chanford.kernels.target import LANES
from oracles import covariance_error

WIDTHS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 25, 33, 65, 170)
FENCES = Fences()


def agree(found, expected):
    assert_allclose(found, expected, rtol=1e-7, atol=1e-9)


def cov(X, w=None):
    return np.atleast_2d(np.cov(X, rowvar=False, aweights=w))


def lstsq(A, y, w):
    return np.linalg.lstsq(A * np.sqrt(w)[:, None], (y.T * np.sqrt(w)).T)[0]


def output(*shape):
    return FENCES.copy(np.zeros(shape))


def moments(X, A, y, w, weights, rng):
    expected = cov(X, w)
    total = cf.Covariance().update(X[1:], aweights=w[1:]).update_one(X[0], aweights=w[0])
    agree((total + cf.Covariance().update(X, aweights=w)).cov(ddof=0), total.cov(ddof=0))
    agree(total.cov(), expected)
    agree(total.corr().diagonal(), 1)
    agree(cf.var(X, **weights), expected.diagonal())
    agree(cf.mean(X), X.mean(axis=0))
    agree(cf.cross_cov(X, y[:, None], **weights), cov(np.c_[X, y], w)[:-1, -1:])
    centred = X - np.average(X, axis=0, weights=w)
    distances = total.mahalanobis(X, squared=True, out=output(len(X)))
    agree(distances, (centred * np.linalg.solve(expected, centred.T).T).sum(axis=1))
    agree(np.trace(cf.ledoit_wolf(X)[0]), X.var(axis=0).sum())


def gaps(X, A, y, w, weights, rng):
    holed = X.copy()
    holed[[2, -1], 0] = np.nan
    holed, kept, expected = FENCES.copy(holed), ~np.isnan(holed[:, 0]), cov(X)
    expected[0] = expected[:, 0] = cov(X[kept])[0]
    agree(cf.cov(holed, nan_policy="pairwise"), expected)
    agree(cf.cov(holed, nan_policy="omit"), cov(X[kept]))
    agree(cf.ols(holed, y, nan_policy="omit", **weights).params, lstsq(A[kept], y[kept], w[kept]))
    assert (cf.leverage(holed, nan_policy="omit") > 0).tolist() == kept.tolist()


def regression(X, A, y, w, weights, rng):
    params, fit = lstsq(A, y, w), cf.ols(X, y, **weights)
    agree(fit.params, params)
    agree(fit.predict(X, out=output(len(X))), A @ params)
    agree(fit.predict(FENCES.copy(X > 0)), (A > 0) @ params)
    agree(fit.residuals(X, y, out=output(len(X))), y - A @ params)
    leverage = fit.influence(X, y, **weights).compute("leverage", out=output(len(X)))
    agree(leverage, (np.linalg.qr(A * np.sqrt(w)[:, None])[0] ** 2).sum(axis=1))
    Y = FENCES.copy(rng.normal(size=(len(X), rng.integers(2, 11))))
    agree(cf.ols(X, Y, **weights).params, lstsq(A, Y, w))
    parts = cf.Regression().update(X[1:5], y[1:5]) + cf.Regression().update(X[5:], y[5:])
    agree(parts.update_one(X[0], y[0]).fit(columns=[0]).params, np.linalg.lstsq(A[:, :2], y)[0])
    twins = FENCES.copy(np.c_[X, X[:, 0] + 1e-5 * rng.normal(size=len(X))])  # too close for Cholesky
    agree(cf.ols(twins, y).ssr, np.linalg.lstsq(np.c_[A[:, 0], twins], y)[1][0])


def sandwiches(X, A, y, w, weights, rng):
    rows, spread = np.arange(len(X)), np.linalg.pinv(A)
    scores = spread * (y - A @ (spread @ y))
    agree(cf.ols(X, y, cov_type="HC0").cov_params(), scores @ scores.T)
    bartlett = np.maximum(1 - abs(rows[:, None] - rows) / 4, 0)
    agree(cf.ols(X, y, cov_type="HAC", maxlags=3).cov_params(), scores @ bartlett @ scores.T)
    sums, factor = scores @ np.eye(7)[rows % 7], 7 / 6 * (len(X) - 1) / (len(X) - A.shape[1])
    agree(cf.ols([X[:9], X[9:]], y, cluster=FENCES.copy(rows % 7)).cov_params(), factor * sums @ sums.T)


def groups(X, A, y, w, weights, rng):
    keys = FENCES.copy(rng.permutation(len(X)) % 3)
    covariances, fits = cf.GroupedCovariance(), cf.GroupedRegression()
    for part in (slice(7), slice(7, None)):
        covariances.update(X[part], by=keys[part], aweights=w[part])
        fits.update(X[part], y[part], by=keys[part], aweights=w[part])
    agree(covariances.cov(), [cov(X[keys == k], w[keys == k]) for k in range(3)])
    agree(fits.fit().params, [lstsq(A[keys == k], y[keys == k], w[keys == k]) for k in range(3)])
    errors = [(y - A @ np.linalg.lstsq(A[keys != k], y[keys != k])[0])[keys == k] for k in range(3)]
    agree(cf.cross_validate(X, y, folds=keys).mse[:, 0], [np.mean(each**2) for each in errors])
    assert (cf.cross_validate(X, y, folds=3).mse > 0).all()


def windows(X, A, y, w, weights, rng):
    (rows, width), window = X.shape, X.shape[1] + int(rng.integers(4, 12))
    step = int(rng.choice([1, 1, 3]) if width < 30 else 50)
    count, stop = -(-rows // step), (rows - 1) // step * step + 1
    last, decay = slice(stop - window, stop), 0.5 ** (np.arange(rows)[::-1] / 40)
    found = cf.rolling_cov(X, window, step=step, out=output(count, width, width), **weights)
    agree(found[-1], cov(X[last], w[last]))
    found = cf.ewm_cov(X, 40, step=step, out=output(count, width, width), **weights)
    agree(found[-1], cov(X[:stop], (decay * w)[:stop]))
    agree(cf.rolling_corr(X, window, step=step)[-1], np.corrcoef(X[last], rowvar=False))
    agree(cf.rolling_ols(X, y, window, step=step, **weights).params[-1], lstsq(A[last], y[last], w[last]))
    agree(cf.rolling_ols(X, y, None, step=step).params[-1], np.linalg.lstsq(A[:stop], y[:stop])[0])
    agree(cf.Covariance(halflife=40).update(X[:9]).update(X[9:]).cov(), cov(X, decay))
    agree(
        cf.Regression(halflife=40).update(X[:9], y[:9]).update(X[9:], y[9:]).fit().params, lstsq(A, y, decay)
    )


def clocks_and_keys(X, A, y, w, weights, rng):
    rows, few = len(X), FENCES.copy(X[:, :13])
    times, keys = FENCES.copy(rng.integers(0, 3, rows).cumsum()), FENCES.copy(rng.permutation(rows) % 2)
    ages, own = times[-1] - times, keys == keys[-1]
    last, decay = own & (ages < 25), own * w * 0.5 ** (ages / 40)
    options = {"on": times, "by": keys, **weights}
    agree(cf.rolling_var(X, 25, out=output(*X.shape), **options)[-1], cov(X[last], w[last]).diagonal())
    agree(cf.ewm_cov(few, 40, nan_policy="pairwise", **options)[-1], cov(few, decay))
    agree(cf.ewm_ols(few, y, 40, on=times, **weights).params[-1], lstsq(A[:, :14], y, w * 0.5 ** (ages / 40)))
    agree(cf.Regression().update(X, y, **weights).predict_one(X[0]), A[0] @ lstsq(A, y, w))


def other_models(X, A, y, w, weights, rng):
    few, counts, groups = FENCES.copy(X[:, :3]), FENCES.copy(abs(y) + 1), FENCES.copy(np.arange(len(X)) % 3)
    errors = cf.glm(few, counts, "poisson", absorb=groups, **weights).residuals(few, counts, absorb=groups)
    agree((w * errors) @ few, 0)
    agree(cf.huber(few, y, scale=1e9, **weights).params, lstsq(A[:, :4], y, w))
    agree(cf.lasso(X, y, [0.1, 0.0], **weights).coef[1], lstsq(A, y, w)[1:])


def large_shapes(X, A, y, w, weights, rng):
    """Tall data goes through Cholesky, and wide data through panels."""
    tall = FENCES.copy(rng.normal(size=(len(X) + 32 * (40 + X.shape[1] // 2), X.shape[1])))
    A, y, keys = (
        np.c_[np.ones(len(tall)), tall],
        FENCES.copy(rng.normal(size=len(tall))),
        np.arange(len(tall)) % 2,
    )
    agree(cf.ols(tall, y).params, np.linalg.lstsq(A, y)[0])
    errors = y[::2] - A[::2] @ np.linalg.lstsq(A[1::2], y[1::2])[0]
    agree(cf.cross_validate(tall, y, folds=keys).mse[0, 0], np.mean(errors**2))
    wide = FENCES.copy(rng.normal(size=(len(X) % 32 + 2, 640 + X.shape[1])))
    agree(cf.cov(wide), cov(wide))
    agree(cf.var(FENCES.copy(tall > 0)), (tall > 0).var(axis=0, ddof=1))
    agree(cf.GroupedCovariance().update(y, by=keys * 1e9).var()[0], y[::2].var(ddof=1))
    agree(cf.ols([np.ma.array(wide[:1]), wide[1:]], y[: len(wide)], ridge=1e-9).predict(wide), y[: len(wide)])


def narrow_products(X, A, y, w, weights, rng):
    shape = 256 + len(X), 96 + X.shape[1] % 100
    small, w = FENCES.copy(rng.integers(-128, 128, shape, np.int8)), np.resize(w, shape[0])
    agree(cf.cov(small), expected := cov(small))
    agree(cf.cross_cov(small[:, :50], small[:, 50:]), expected[:50, 50:])
    agree(cf.cov(small, nan_policy="pairwise"), expected)
    for dtype in (np.float32, np.float64):
        found = cf.cov(FENCES.copy(small.astype(dtype)), aweights=w, arithmetic="float32")
        assert covariance_error(found, cov(small, w)) < 1e-6


def sparse_rows(X, A, y, w, weights, rng):
    dense = rng.normal(size=(len(X), 70)) * (rng.random((len(X), 70)) < 0.03)
    for form in (sparse.csr_array, sparse.csc_array):
        agree(cf.var(form(dense), **weights), cov(dense, w).diagonal())
    agree(cf.cov(sparse.csr_array(dense), **weights), cov(dense, w))
    fit = cf.ols(dense, y, ridge=1.0)
    agree(fit.predict(sparse.csr_array(dense)), dense @ fit.coef + fit.intercept)


def columns_and_targets(X, A, y, w, weights, rng):
    keys, z = FENCES.copy(rng.permutation(len(X)) % 3), X - np.average(X, 0, w)
    agree(cf.skew(X, **weights), np.average(z**3, 0, w) / np.average(z**2, 0, w) ** 1.5)
    agree(cf.HigherMoments(halflife=1e12).update(X[:9]).update(X[9:]).var(), X.var(axis=0, ddof=1))
    parts = (
        cf.GroupedVariance().update(X[rows], by=keys[rows], aweights=w[rows] if weights else None)
        for rows in (slice(7), slice(7, None))
    )
    agree(sum(parts).var(), [cov(X[keys == k], w[keys == k]).diagonal() for k in range(3)])
    singles = FENCES.copy(rng.random((1025 + len(X), 2 + X.shape[1] % 9), np.float32))
    agree(cf.var(singles), singles.var(axis=0, ddof=1, dtype=float))
    Y = rng.normal(size=(len(X), X.shape[1] + rng.integers(17, 50)))
    expected, Y[:, 0] = lstsq(A, Y, w), X[:, 0]
    agree(cf.ols(X, FENCES.copy(Y), **weights).params[:, 1:], expected[:, 1:])
    Y[0, -1] = np.nan
    fits = cf.ols(X, FENCES.copy(Y), nan_policy="per_target", **weights)
    agree(fits.params[:, -1], lstsq(A[1:], Y[1:, -1], w[1:]))


def halves(self, *arguments):
    return [(0, self.data.rows // 2), (self.data.rows // 2, self.data.rows)]


def panels(X, A, y, w, weights, rng):
    first, second = FENCES.copy(rng.permutation(len(X)) % 4), FENCES.copy(rng.permutation(len(X)) % 3)
    dummies = np.c_[X, np.eye(4)[first], np.eye(3)[second][:, 1:]]
    agree(cf.ols(X, y, absorb=[first, second], **weights).coef, lstsq(dummies, y, w)[: X.shape[1]])
    with (
        mock.patch("chanford.accumulators.panels.links._MOST_STEPS", 0),
        mock.patch("chanford.accumulators.panels.cells._LOOSE_ROWS", 0),
        mock.patch("chanford.sources.arguments.aligned.Aligned.bounds", halves),
    ):
        fit = cf.ols(X, y, absorb=[first, second], cluster=first % 2, **weights)
    agree(fit.coef, lstsq(dummies, y, w)[: X.shape[1]])
    agree(cf.leverage(X, absorb=[first, second]), (np.linalg.qr(dummies)[0] ** 2).sum(axis=1))


def wide_triangles(rng):
    """Threads share Cholesky's factor, and reflections merge it."""
    X = FENCES.copy(rng.normal(size=(1800 + rng.integers(32), 256 + rng.integers(32))))
    halves = (cf.Regression().update(X[rows, 1:], X[rows, 0]) for rows in (slice(900), slice(900, None)))
    agree(sum(halves).fit().coef, np.linalg.lstsq(np.c_[X[:, 1:], np.ones(len(X))], X[:, 0])[0][:-1])


def check(seed):
    """Every feature agrees with NumPy, and touches nothing beyond its arrays."""
    rng, width = np.random.default_rng(seed), WIDTHS[seed % len(WIDTHS)]
    rows = 32 * (width // 8 + rng.choice([1, 1, 2, 9])) + seed % 32
    FENCES.at_end, weighted = rng.random() < 0.7, rng.random() < 0.5
    X = FENCES.copy(rng.normal(size=(rows, width)), order=rng.choice(["C", "F"]))
    y, w = FENCES.copy(rng.normal(size=rows)), FENCES.copy(1 + weighted * rng.random(rows))
    for feature in (
        moments,
        gaps,
        regression,
        sandwiches,
        groups,
        windows,
        clocks_and_keys,
        other_models,
        large_shapes,
        narrow_products,
        sparse_rows,
        columns_and_targets,
        panels,
    ):
        feature(X, np.c_[np.ones(rows), X], y, w, {"aweights": w} if weighted else {}, rng)
    if seed % 8 == 0:
        wide_triangles(rng)
    assert not FENCES.leaks
    return "passed"


if __name__ == "__main__":
    FENCES.install()
    try:
        seeded.run(check)
    finally:
        print(LANES, "lanes; kernels not reached:", sorted(FENCES.unreached))
