"""Sparse input gives the results of the same rows dense, without making them so."""

import copy
import tracemalloc

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import chanford as cf
from chanford.sources.chunks.sparse_rows import SparseRows
from oracles import covariance_error, exact_moments
from public_calls import CALLS, assert_same_fields, fields_of, run

pytestmark = pytest.mark.filterwarnings("ignore::chanford.CollinearityWarning")


def counts(rng, rows=700, columns=40, density=0.04):
    """Mostly zeros, with one empty column, one full at an offset of 1e12 and one that lacks a few rows."""
    X = rng.standard_normal((rows, columns)) * (rng.random((rows, columns)) < density)
    X[:, 3], X[:, 5], X[:, 9] = 0, 1e12 + rng.standard_normal(rows), (5 + X[:, 9]) * (rng.random(rows) < 0.9)
    return X


def untidy(X):
    """CSR with 64-bit indices that are unsorted and repeated, and with explicit zeros."""
    tidy = sparse.csr_array(X)
    rows = [
        np.r_[tidy.indices[a:b][::-1], tidy.indices[a:b], 3]
        for a, b in zip(tidy.indptr, tidy.indptr[1:], strict=False)
    ]
    values = np.concatenate([X[i, row] / 2 for i, row in enumerate(rows)])
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int64)
    return sparse.csr_array((values, np.concatenate(rows).astype(np.int64), starts), X.shape)


FORMS = {
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
    "untidy": untidy,
    "chunks": lambda X: [
        sparse.csr_array(X[:1]),
        sparse.csc_array(X[1:300]),
        X[300:350],
        sparse.csr_array(X[350:]),
    ],
    "dask": lambda X: da.from_array(X, (250, -1)).map_blocks(sparse.csr_array),
}


@pytest.fixture
def stays_sparse(monkeypatch):
    """Fails if more than a few columns, or a few rows, are made dense."""
    to_dense = SparseRows.to_dense

    def checked(rows):
        assert min(rows.shape) <= 8, f"{rows.shape} were made dense"
        return to_dense(rows)

    monkeypatch.setattr(SparseRows, "to_dense", checked)


@pytest.mark.usefixtures("stays_sparse")
@pytest.mark.parametrize("weights", [(), ("fweights",), ("fweights", "aweights")])
@pytest.mark.parametrize("form", FORMS)
def test_moments_against_exact_arithmetic(rng, form, weights):
    X, given = (
        counts(rng),
        {kind: rng.integers(0, 4, 700) * 10 ** rng.uniform(-2, 2, 700) for kind in weights},
    )
    data, (mean, exact) = FORMS[form](X), exact_moments(X, *given.values())
    assert covariance_error(cf.cov(data, **given), exact) <= 1e-14
    assert_allclose(cf.var(data, **given), exact.diagonal(), rtol=1e-14)
    assert (abs(cf.mean(data, **given) - mean) <= 1e-14 * (abs(mean) + exact.diagonal() ** 0.5)).all()
    cross = cf.cross_cov(data, X[:, [5, 7]], **given)
    assert (
        abs(cross - exact[:, [5, 7]]) <= 1e-14 * np.sqrt(np.outer(exact.diagonal(), exact.diagonal()[[5, 7]]))
    ).all()


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_long_runs_of_equal_terms(form):
    X = np.zeros((400_000, 30))
    X[::2, 0], X[::4, 1], X[::3, 2] = 0.1, 0.7, -1e-3 / 3
    rows, repeats = np.unique(X[:, :3], axis=0, return_counts=True)
    exact = exact_moments(rows, repeats)[1]
    assert covariance_error(cf.cov(FORMS[form](X))[:3, :3], exact) <= 1e-14
    assert_allclose(cf.var(FORMS[form](X))[:3], exact.diagonal(), rtol=1e-14)


@pytest.mark.parametrize("setting", ["plain", "weights and gaps"])
@pytest.mark.parametrize("form", ["csr", "csc", "chunks", "dask"])
@pytest.mark.parametrize("name", CALLS)
def test_every_call_gives_the_fields_of_dense_rows(rng, name, form, setting):
    X = counts(rng, columns=28)
    X[:, 3], X[:, 5] = X[:, 0] * (rng.random(700) < 0.5), X[:, 5] - 1e12 + 50
    y = X[:, :9].sum(axis=1) + rng.standard_normal(700)
    given = {
        "y": y,
        "Y": y,
        "by": np.arange(700) % 2,
        "window": 600,
        "family": "poisson",
        "step": 300,
        "restrictions": ["x1"],
        "measure": "dffits",
        "endog": (endog := y + rng.standard_normal(700)),
        "instruments": endog[:, None] + rng.standard_normal((700, 2)),
    }
    if setting != "plain":
        X[[0, 5, 699], [2, 5, 2]] = y[7] = np.nan
        given |= {
            "fweights": rng.integers(0, 9, 700),
            "aweights": rng.uniform(1, 2, 700),
            "nan_policy": "omit",
        }
    found, expected = (
        fields_of(run(name, arguments), arguments)
        for arguments in (given | {"X": FORMS[form](X)}, given | {"X": X})
    )
    numbers = [path for path, value in expected.items() if value.dtype.kind == "f"]
    assert_same_fields(*({path: fields[path] for path in numbers} for fields in (found, expected)), 1e-7)


@pytest.mark.usefixtures("stays_sparse")
def test_fits_and_their_rows_at_an_offset(rng):
    X = np.delete(counts(rng, 5000, 60, 0.02), 3, axis=1)
    y, S = (X[:, 4] - 1e12) + X[:, 0] + rng.standard_normal(5000), sparse.csr_array(X)
    fit, expected = cf.Regression().update(S, y).fit(), cf.Regression().update(X, y).fit()
    assert_allclose(fit.coef, expected.coef, atol=1e-12)
    assert_allclose(fit.predict(S), expected.predict(X), atol=1e-11)
    assert_allclose(cf.leverage(S), cf.leverage(X), rtol=1e-11)
    assert_allclose(fit.influence(S, y).cooks_distance, expected.influence(X, y).cooks_distance, atol=1e-12)
    pca = cf.Covariance().update(S).pca(3)
    assert_allclose(pca.transform(S), pca.transform(X), atol=1e-12)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f4"])
def test_dtypes_and_threads(rng, dtype):
    X = (rng.integers(0, 100, (3000, 50)) * (rng.random((3000, 50)) < 0.05)).astype(dtype)
    found = cf.cov(sparse.csr_array(X), threads=1)
    assert_allclose(found, np.cov(X.T, dtype=float), rtol=0, atol=1e-12 * found.max())
    assert_array_equal(cf.cov(sparse.csr_array(X), threads=3), found)
    assert_array_equal(cf.var(sparse.csr_array(X), columns=[7, 2]), cf.var(sparse.csr_array(X[:, [7, 2]])))


def test_long_integers_keep_their_digits():
    X = np.zeros((100, 30), np.int64)
    X[:, 4] = 1_700_000_000_000_000_000 + np.arange(100)
    assert_allclose(
        [cf.var(sparse.csr_array(X))[4], cf.cov(sparse.csr_array(X))[4, 4]], 100 * 101 / 12, rtol=1e-14
    )


def test_the_input_is_not_changed(rng):
    before = copy.deepcopy(data := untidy(counts(rng)))
    cf.ols(data, rng.standard_normal(700)).predict(data)
    for part in ("data", "indices", "indptr"):
        assert_array_equal(getattr(data, part), getattr(before, part))


@pytest.mark.usefixtures("stays_sparse")
@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize(("value", "named"), [(np.nan, "NaN"), (np.inf, "infinity"), (1e200, "overflow")])
def test_faults_are_named(rng, form, value, named):
    X = counts(rng)
    fit = cf.Regression().update(X, X[:, 0]).fit()
    X[640, 7] = X[650, 5] = value
    for call in (cf.var, cf.cov) if named == "overflow" else (cf.var, cf.cov, fit.predict):
        with pytest.raises(ValueError, match=named + " at row 640, column 7" * (named != "overflow")):
            call(FORMS[form](X))
    with pytest.raises(ValueError, match="aweights has a negative weight, -1.0, at row 2"):  # noqa: RUF043
        cf.cov(FORMS[form](X), aweights=np.where(np.arange(700) == 2, -1, 1))


def test_no_rows_no_entries_and_indices_out_of_range():
    assert_array_equal(cf.cov(sparse.csr_array((5, 3))), np.zeros((3, 3)))
    with pytest.raises(ValueError, match="no rows"):
        cf.cov(sparse.csr_array((0, 3)))
    with pytest.raises(ValueError, match="beyond its shape"):
        cf.var(sparse.csr_array(([1.0], [7], [0, 1, 1]), (2, 3)))


def test_memory_follows_the_entries(rng):
    """Dense, these rows would take 16 GB."""
    S = sparse.random_array((100_000, 20_000), density=1e-4, format="csr", rng=rng)
    cf.var(S[:9])
    tracemalloc.start()
    variances = cf.var(S)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 << 20
    assert_allclose(variances, (S.power(2).mean(axis=0) - S.mean(axis=0) ** 2) / (1 - 1e-5), rtol=1e-12)


@pytest.mark.usefixtures("stays_sparse")
def test_anndata_on_disk(rng, tmp_path):
    anndata = pytest.importorskip("anndata")
    X = counts(rng, 3000)
    anndata.AnnData(sparse.csr_matrix(X)).write_h5ad(tmp_path / "cells.h5ad")
    stored = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    assert covariance_error(cf.cov(stored.X), exact_moments(X)[1]) <= 1e-14
    assert_allclose(cf.leverage(stored.X), cf.leverage(X), rtol=1e-10)
    stored.file.close()


def test_a_row_keeps_its_digits_whatever_the_other_rows_store(rng):
    w, X = (np.arange(3000) < 1200) * 1.0, (rng.random((3000, 100)) < 0.02) * 1.0
    X[:, 0] = w * (1e12 + rng.normal(size=3000))
    S, near = sparse.csr_array(X), X[:1200] - np.eye(100)[0] * 1e12
    y, A = X[:, 0] - 1e12 * w + rng.normal(size=3000), np.c_[np.ones(1200), near]
    expected = A @ np.linalg.lstsq(A, y[:1200])[0]
    np.testing.assert_allclose(cf.ols(S, y, fweights=w).predict(S)[:1200], expected, atol=1e-12)
    np.testing.assert_allclose(
        cf.leverage(S, fweights=w)[:1200], (np.linalg.qr(A)[0] ** 2).sum(axis=1), 1e-11
    )


def test_a_halflife_is_a_weight(rng):
    X = rng.normal(size=(900, 80)) * (rng.random((900, 80)) < 0.02)
    expected = np.cov(X.T, aweights=0.5 ** (-np.arange(900) / 300))
    np.testing.assert_allclose(
        cf.Covariance(halflife=300).update(sparse.csc_array(X)).cov(), expected, atol=1e-15
    )


@pytest.mark.parametrize("name", ["PCA", "EmpiricalCovariance"])
def test_estimators_score_sparse_rows_in_pieces(name, rng, tmp_path):
    import anndata

    S = sparse.random_array((40_000, 300), density=0.003, format="csr", rng=rng)
    anndata.AnnData(sparse.csr_matrix(S)).write_h5ad(tmp_path / "counts.h5ad")
    estimator = getattr(cf.sklearn, name)().fit(anndata.read_h5ad(tmp_path / "counts.h5ad", backed="r").X)
    assert_allclose(estimator.score(S[:500]), estimator.score(S[:500].toarray()))
    tracemalloc.start()
    estimator.score(S)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 40_000 * 300 / 2
