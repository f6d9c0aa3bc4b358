import itertools

import numpy as np
import pandas as pd
import pytest

import chanford as cf
from oracles import covariance_error, exact_moments

NAN = np.nan


def cov(*data, **options):
    return cf.cov(*data, nan_policy="pairwise", **options)


def corr(*data, **options):
    return cf.corr(*data, nan_policy="pairwise", **options)


def punched(rng, X, share):
    return np.where(rng.random(X.shape) < share, NAN, X)


def test_hard_cases():
    x, y = [1, 2, 3, 10, NAN], [2, 4, 9, NAN, 25]
    assert (cov(x, y)[0, 1], cov(x, y, ddof=0)[0, 1]) == pytest.approx((3.5, 7 / 3), rel=1e-15)
    rows = [[0, 0, NAN], [1, 1, NAN], [NAN, 0, 0], [NAN, 1, 1], [0, NAN, 1], [1, NAN, 0]]
    np.testing.assert_allclose(corr(rows), [[1, 1, -1], [1, 1, 1], [-1, 1, 1]], rtol=1e-15)


@pytest.mark.parametrize("shape", [(1, 3), (30, 1), (37, 5), (5000, 7), (70_000, 9), (300, 49), (100, 200)])
@pytest.mark.parametrize("share", [0, 0.05, 0.8])
def test_agrees_with_pandas(rng, shape, share):
    X = punched(rng, rng.normal(size=shape), share)
    np.testing.assert_allclose(cov(X, min_periods=4), pd.DataFrame(X).cov(min_periods=4), atol=1e-13)
    np.testing.assert_allclose(corr(X), pd.DataFrame(X).corr(), atol=1e-12)


@pytest.mark.parametrize("gap", [1, 3, 30, 1e9])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_pair_far_from_its_columns_means(rng, gap, weighted):
    X, both = 1e6 + rng.normal(size=(2600, 3)), rng.random(2600) < 0.1
    X[~both, 0], X[~both, 1] = X[~both, 0] + gap, NAN
    X = punched(rng, X, 0.1)
    f, a = (rng.integers(0, 3, 2600), rng.random(2600)) if weighted else (None, None)
    found, correlations = cov(X, fweights=f, aweights=a), corr(X, fweights=f, aweights=a)
    for i, j in itertools.combinations(range(3), 2):
        rows = ~np.isnan(X[:, [i, j]]).any(axis=1)
        exact = exact_moments(X[rows][:, [i, j]], *((f[rows], a[rows]) if weighted else ()))[1]
        scale = np.sqrt(exact[0, 0] * exact[1, 1])
        assert abs(found[i, j] - exact[0, 1]) < 1e-14 * scale
        assert abs(correlations[i, j] - exact[0, 1] / scale) < 1e-14


@pytest.mark.parametrize("width", [1, 4, 50])
@pytest.mark.parametrize("kind", ["f", "a", "both", "dominant", "tiny", "huge"])
def test_weights(rng, width, kind):
    X = punched(rng, 1e6 + rng.normal(size=(300, width)), 0.2)
    f, a = rng.integers(0, 4, 300) * 1.0, rng.random(300) * {"tiny": 1e-170, "huge": 1e170}.get(kind, 1)
    X[f == 0], X[7:10], f[7:10] = {"a": NAN, "both": np.inf}.get(kind, 1e100), 1e6, 1
    a[7] *= 1e12 if kind == "dominant" else 1
    f[9] = a[9] = NAN
    weights = {"fweights": None if kind == "a" else f, "aweights": None if kind == "f" else a}
    found = cov(X, **weights)
    for i, j in [(0, 0), (0, width - 1), (width // 2, width - 1)]:
        rows = np.isfinite(np.c_[X[:, [i, j]], a]).all(axis=1) & (f > 0)
        exact_f, exact_a = (np.ones(rows.sum()) if w is None else w[rows] for w in weights.values())
        exact = exact_moments(X[rows][:, [i, j]], exact_f, exact_a)[1]
        assert abs(found[i, j] - exact[0, 1]) < 1e-14 * np.sqrt(exact[0, 0] * exact[1, 1])
        assert cov(X, min_periods=int(exact_f.sum()), **weights)[i, j] == found[i, j]
        assert np.isnan(cov(X, min_periods=int(exact_f.sum()) + 1, **weights)[i, j])


def test_one_weighted_row_has_no_covariance():
    found = cov([[1, NAN], [2, 5], [NAN, 3]], aweights=[0.3, 0.1, 0.7])
    np.testing.assert_allclose(found, [[0.5, NAN], [NAN, 2]], rtol=1e-14)


def test_constant_where_a_pair_meets(rng):
    X = np.array([[0.1, 1], [0.1, 2], [0.1, 4], [7.3, NAN]]).repeat(500, axis=0)
    assert cov(X)[0, 1] == 0
    np.testing.assert_array_equal(corr(X), [[1, NAN], [NAN, 1]])


def test_without_gaps_it_is_the_covariance(rng):
    X = rng.normal(size=(40_000, 20)).cumsum(axis=0).astype(np.float32)
    assert covariance_error(cov(X), cf.cov(X)) < 1e-14
    np.testing.assert_array_equal(cov(X, threads=1), cov(X, threads=3))


def test_a_column_with_no_values():
    np.testing.assert_array_equal(cov([[1, NAN], [3, NAN]]), [[2, NAN], [NAN, NAN]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cov([[1, NAN], [NAN, np.inf]]), "infinity at row 1, column 1"),
        (lambda: cov([[1e200, 1], [-1e200, 2]]), "overflow"),
        (lambda: cov([1, 2], fweights=[1, -1]), "negative weight"),
        (lambda: cov([[1, 2], [NAN, NAN]], aweights=[1, -1]), "negative weight"),
        (lambda: cov([[1, 2], [3, 5]], aweights=[1, np.inf]), "aweights has infinity"),
        (lambda: cov([[1, NAN], [3, np.inf]], aweights=[1, NAN]), "infinity at row 1, column 1"),
        (lambda: cov(np.empty((0, 2))), "no rows"),
        (lambda: corr([1, 2], min_periods=-1), "min_periods must"),
        (lambda: cf.cov([1, 2], min_periods=2), "needs nan_policy"),
        (lambda: cf.cov([1, 2], nan_policy="pairs"), '"omit" or "pairwise"'),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
