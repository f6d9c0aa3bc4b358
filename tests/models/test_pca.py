import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import sparse

import chanford as cf


def by_svd(X, k):
    _, spreads, axes = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    signs = np.sign(axes[np.arange(len(axes)), abs(axes).argmax(axis=1)])
    return spreads[:k] ** 2 / (len(X) - 1), (axes * signs[:, None])[:k]


@pytest.mark.parametrize("shape", [(30, 5000), (90, 70), (200, 6)])
@pytest.mark.parametrize("route", ["array", "iterator", "dask", "sparse"])
def test_both_sides_agree_with_the_svd(shape, route, rng):
    X = np.round(rng.normal(size=shape) * 64) / 64
    far = X + 1e12 * (route != "sparse")
    routes = {
        "iterator": lambda X: iter(np.array_split(X, 3)),
        "dask": lambda X: da.from_array(X, 13),
        "sparse": sparse.csr_array,
    }
    found, (variances, axes) = cf.pca(routes.get(route, np.asarray)(far), 4), by_svd(X, 4)
    assert_allclose(found.explained_variance, variances, rtol=1e-13)
    assert_allclose(found.explained_variance_ratio, variances / X.var(axis=0, ddof=1).sum(), rtol=1e-13)
    assert_allclose(found.components, axes, atol=1e-11)
    assert_allclose(found.transform(far), (X - X.mean(axis=0)) @ axes.T, atol=1e-9)


def test_small_components_of_wide_data_keep_their_digits(rng):
    X = (rng.normal(size=(20, 3)) * [1, 1e-4, 1e-8]) @ rng.normal(size=(3, 200))
    assert_allclose(cf.pca(X, 3).explained_variance, by_svd(X, 3)[0], rtol=1e-6)


def test_weights_repeat_rows_and_a_share_chooses_k(rng):
    X, f = rng.normal(size=(40, 300)), rng.integers(0, 3, 40)
    found, (variances, _) = cf.pca(X, 0.5, fweights=f), by_svd(X.repeat(f, axis=0), 40)
    assert_allclose(
        found.explained_variance, variances[: 1 + (variances.cumsum() <= variances.sum() / 2).sum()]
    )


@pytest.mark.parametrize("whiten", [False, True])
def test_inverse_transform_restores_the_rows(whiten, rng):
    X = rng.normal(size=(12, 100))
    found = cf.pca(X, 11)
    assert_allclose(found.inverse_transform(found.transform(X, whiten), whiten), X, atol=1e-13)
    assert len(cf.pca(X).components) == 12


@pytest.mark.parametrize("rows", [30, 300])
def test_an_empty_column_costs_no_rows(rows, rng):
    X = rng.normal(size=(rows, 80))
    X[:, [3, 50]] = X[:5, 7] = np.nan
    kept = ~np.isnan(X).all(axis=0)
    variances, axes = by_svd(X[5:, kept], 2)
    for data in (X, [np.ma.array(X[:5]), np.ma.array(X[5:])]):
        found = cf.pca(data, 2, nan_policy="omit")
        assert np.isnan(found.components[:, ~kept]).all()
        assert_allclose(found.components[:, kept], axes, atol=1e-12)
        assert_allclose(found.transform(X)[5:].var(axis=0, ddof=1), variances)


def test_maps_keep_their_coordinates(rng):
    field = xr.DataArray(rng.normal(size=(9, 10, 12)), {"lat": range(9), "time": range(10), "lon": range(12)})
    field[2, :, 3] = np.nan
    found = cf.pca(field, 9, dim="time", nan_policy="omit")
    assert found.components.dims == ("pc", "lat", "lon")
    xr.testing.assert_allclose(found.inverse_transform(found.transform(field)), field.transpose("time", ...))


def test_scores_have_the_shape_of_the_observations(rng):
    X = rng.normal(size=(4, 5, 3))
    found = cf.pca(X, axis=(0, 1))
    assert_allclose(found.inverse_transform(found.transform(X, axis=(0, 1))), X, atol=1e-14)
