import mpmath
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import ledoit_wolf, shrunk_covariance
from sklearn.decomposition import PCA

import chanford as cf
from oracles import exact_moments


def correlated(rng, rows=300, columns=5):
    return rng.standard_normal((rows, columns)) @ rng.standard_normal((columns, columns)) + 10


def of(X, **options):
    return cf.Covariance(**options).update(X)


@pytest.mark.parametrize("columns", [1, 2, 7, 40])
@pytest.mark.parametrize("ddof", [0, 1])
def test_precision_and_distances_match_the_definition(rng, columns, ddof):
    X, new = correlated(rng, columns=columns), correlated(rng, 50, columns)
    mean, covariance = exact_moments(X, ddof=ddof)
    squares = np.einsum("ij,ji->i", new - mean, np.linalg.solve(covariance, (new - mean).T))
    precision = of(X).precision(ddof)
    assert_allclose(precision @ covariance, np.eye(columns), atol=1e-8)
    assert_array_equal(precision, precision.T)
    assert_allclose(of(X).mahalanobis(new, squared=True, ddof=ddof), squares, rtol=1e-8)
    assert_allclose(of(X).mahalanobis(new, ddof=ddof), np.sqrt(squares), rtol=1e-8)


def test_distances_ignore_units_and_offsets(rng):
    X = np.round(100 * correlated(rng))
    moved = (X + 2.0**50) * 2.0 ** np.array([-200, -30, 0, 30, 200])
    assert_allclose(of(moved).mahalanobis(moved), of(X).mahalanobis(X), rtol=1e-11)


def test_names_labels_missing_rows_and_out(rng, tmp_path):
    frame = pd.DataFrame(correlated(rng, 30, 3), columns=list("abc"), index=range(100, 130))
    frame.iloc[4, 1] = np.nan
    c, clean = of(frame, nan_policy="omit"), frame.dropna().to_numpy()
    distances = c.mahalanobis(frame[list("cab")].assign(other=1))
    assert distances.index.equals(frame.index)
    assert_allclose(distances.dropna(), of(clean).mahalanobis(clean), rtol=1e-12)
    assert list(c.precision().columns) == list(c.pca(2).components.columns) == list("abc")
    scores = c.pca(2).transform(frame[list("cab")])
    assert list(scores.columns) == ["pc1", "pc2"]
    assert_allclose(scores.dropna(), of(clean).pca(2).transform(clean), atol=1e-12)
    c.mahalanobis(frame, out=tmp_path / "d.npy")
    assert_array_equal(np.load(tmp_path / "d.npy"), distances)
    with pytest.raises(ValueError, match="NaN at row 4"):
        of(clean).mahalanobis(frame.to_numpy())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda X: np.c_[X, np.full(len(X), 0.1)], "constant: 5"),
        (lambda X: np.c_[X, 1e9 * X[:, 0] - 3e8 * X[:, 1]], "depend on the others"),
        (lambda X: np.c_[X, X[:, 0] + X[:, 1]].astype(np.float32) - np.float32(10), "depend on the others"),
        (lambda X: X[:5], "5 rows are too few for 5 columns"),
    ],
)
def test_singular_covariance_names_the_cause_and_the_fix(rng, change, cause):
    X = change(correlated(rng))
    for call in (of(X).precision, lambda: of(X).mahalanobis(X)):
        with pytest.raises(ValueError, match=rf"singular.*{cause}.*c\.shrunk\(amount\)"):
            call()
    assert np.isfinite(of(X).shrunk(0.01).mahalanobis(X)).all()


@pytest.mark.parametrize("amount", [0, 0.3, 1])
def test_shrunk_is_a_copy_with_the_same_mean(rng, amount):
    X = correlated(rng)
    c = of(X)
    before, shrunk = c.cov(), c.shrunk(amount)
    assert_allclose(shrunk.cov(), shrunk_covariance(np.cov(X.T), amount), rtol=1e-12, atol=1e-14)
    assert shrunk.count == c.count
    assert_array_equal(shrunk.mean(), c.mean())
    assert_array_equal(c.cov(), before)


@pytest.mark.parametrize(("columns", "k"), [(5, None), (5, 2), (40, 3), (12, 0.9), (1, 1)])
@pytest.mark.parametrize("whiten", [False, True])
def test_pca_matches_scikit_learn(rng, columns, k, whiten):
    X = correlated(rng, columns=columns)
    ours, theirs = of(X).pca(k), PCA(k, whiten=whiten, svd_solver="full").fit(X)
    assert_allclose(ours.components, theirs.components_, atol=1e-10)
    assert_allclose(ours.explained_variance, theirs.explained_variance_, rtol=1e-10)
    assert_allclose(ours.explained_variance_ratio, theirs.explained_variance_ratio_, rtol=1e-10)
    assert_allclose(ours.transform(X, whiten), theirs.transform(X), atol=1e-9)


def test_whitening_survives_units_that_differ_widely(rng):
    X = correlated(rng) * [1e-4, 1e-2, 1, 1e2, 1e4]
    assert_allclose(np.cov(of(X).pca().transform(X, whiten=True).T), np.eye(5), atol=1e-7)


def test_components_beyond_the_rank_have_no_variance(rng):
    X = correlated(rng, 3)
    pca = of(X).pca()
    assert (pca.explained_variance[2:] == 0).all()
    assert_allclose(pca.components @ pca.components.T, np.eye(5), atol=1e-14)
    with pytest.raises(ValueError, match="only 2 have any variance"):
        pca.transform(X, whiten=True)
    assert_array_equal(of(np.ones((4, 2))).pca().explained_variance, [0, 0])


def test_frechet_distance_matches_the_formula(rng):
    X, Y = correlated(rng), 2 * correlated(rng)
    A, B = np.cov(X.T), np.cov(Y.T)
    expected = ((X.mean(0) - Y.mean(0)) ** 2).sum() + np.trace(A + B - 2 * scipy.linalg.sqrtm(A @ B))
    assert_allclose([of(X).frechet_distance(of(Y)), of(Y).frechet_distance(of(X))], expected, rtol=1e-10)
    ours, theirs = (pd.DataFrame(values, columns=list("abcde")) for values in (X, Y))
    assert_allclose(of(ours).frechet_distance(of(theirs[list("edcab")])), expected, rtol=1e-10)


def test_frechet_distance_of_singular_covariances(rng):
    """With fewer rows than columns, the cross term is the nuclear norm of the centred rows' products."""
    X, Y = correlated(rng, 6, 20), correlated(rng, 9, 20)
    F, G = ((Z - Z.mean(0)) / np.sqrt(len(Z) - 1) for Z in (X, Y))
    cross = float(sum(mpmath.svd_r(mpmath.matrix(F @ G.T), compute_uv=False)))
    expected = ((X.mean(0) - Y.mean(0)) ** 2).sum() + (F**2).sum() + (G**2).sum() - 2 * cross
    assert_allclose(of(X).frechet_distance(of(Y)), expected, rtol=1e-12)
    assert of(np.ones((3, 2))).frechet_distance(of(np.zeros((3, 2)))) == 2
    assert_allclose(of(X).frechet_distance(of(np.tile(X.mean(0), (2, 1)))), (F**2).sum())


@pytest.mark.parametrize("rows", [4, 300])
def test_frechet_distance_of_close_groups_does_not_cancel(rng, rows):
    X = correlated(rng, rows)
    X -= X.mean(0)
    assert 0 <= of(X).frechet_distance(of(X)) < 1e-25
    assert_allclose(of(X).frechet_distance(of(X * (1 + 1e-7))), 1e-14 * X.var(0, ddof=1).sum(), rtol=1e-6)


@pytest.mark.parametrize("shape", [(300, 5), (10, 40), (5000, 33), (50, 1), (2, 3), (40, 700)])
def test_ledoit_wolf_matches_scikit_learn(rng, shape):
    X = correlated(rng, *shape)
    (covariance, amount), (expected, expected_amount) = cf.ledoit_wolf(X), ledoit_wolf(X)
    assert_allclose(amount, expected_amount, rtol=1e-10, atol=1e-14)
    assert_allclose(covariance, expected, rtol=1e-9, atol=1e-11)


def test_ledoit_wolf_with_scale_weights_gaps_and_chunks(rng):
    X, repeats = np.round(100 * correlated(rng, 60)), rng.integers(0, 4, 60)
    amount = ledoit_wolf(X)[1]
    for same in (X + 1e15, X * 1e100, X * 1e-100, [X[:7], X[7:]]):
        assert_allclose(cf.ledoit_wolf(same)[1], amount, rtol=1e-12)
    assert_allclose(cf.ledoit_wolf(np.r_[X, [[np.nan] * 5]], nan_policy="omit")[1], amount, rtol=1e-12)
    assert_allclose(cf.ledoit_wolf(X, fweights=repeats)[0], ledoit_wolf(X.repeat(repeats, 0))[0], rtol=1e-12)
    assert cf.ledoit_wolf(np.ones((5, 2)))[1] == 0


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda c: c.shrunk(1.5), ValueError, "between 0 and 1"),
        (lambda c: c.pca(6), ValueError, "from 1 to 5"),
        (lambda c: c.pca(0), ValueError, "from 1 to 5"),
        (lambda c: c.pca("mle"), TypeError, "number of components"),
        (lambda c: c.mahalanobis(np.ones((2, 4))), ValueError, "expected 5 columns"),
        (lambda c: c.mahalanobis(np.ones(5)), ValueError, "for one row"),
        (lambda c: c.pca().transform([1, 2, 3, 4, 5]), ValueError, "for one row"),
        (lambda c: c.frechet_distance(np.ones((9, 5))), TypeError, r"Covariance\(\).update"),
        (lambda c: c.frechet_distance(of(np.eye(3))), ValueError, "expected 5 columns"),
        (lambda c: of([[1, 2]]).precision(), ValueError, "1 row"),
        (lambda c: cf.Covariance().pca(), ValueError, "no rows"),
        (lambda c: cf.ledoit_wolf(iter([np.eye(3)])), ValueError, "pass"),
        (lambda c: cf.ledoit_wolf([1, 2, 3]), ValueError, "2-D"),
    ],
)
def test_bad_input(rng, call, error, message):
    with pytest.raises(error, match=message):
        call(of(correlated(rng)))
