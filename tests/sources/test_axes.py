"""`axis=` and `dim=`, against NumPy and xarray."""

import itertools
import pickle
import tracemalloc

import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import chanford as cf
from chanford.sources.tables.axes import AxesTable

CUBE = np.random.default_rng(1).normal(5, 2, (6, 3, 5, 4))
AXES = [axes for count in (1, 2, 3, 4) for axes in itertools.combinations(range(4), count)]


@pytest.mark.parametrize("axis", [*AXES, -1, (3, 0), None])
@pytest.mark.parametrize("order", ["C", "F"])
def test_any_axes(axis, order, rng):
    X = np.asarray(CUBE, order=order)
    assert_allclose(cf.var(X, axis=axis), X.var(axis, ddof=1), rtol=1e-13, strict=True)
    assert_allclose(cf.skew(X, axis=axis), stats.skew(X, axis), atol=1e-12)
    w = rng.random(X.shape if axis is None else np.take(X.shape, np.atleast_1d(axis)))
    assert_allclose(cf.mean(X, axis=axis, aweights=w), np.average(X, axis, w), rtol=1e-14)


def test_every_run_of_rows():
    turned = CUBE.transpose(0, 2, 3, 1)
    for array in (turned, np.ma.masked_greater(turned, 7)):
        table, rows = AxesTable(array, 3), np.ma.filled(array, np.nan).reshape(-1, 3)
        for start, stop in itertools.combinations_with_replacement(range(0, 121, 3), 2):
            assert_array_equal(table.read(start, stop)[0], rows[start:stop])


@pytest.mark.parametrize("axis", [(0, 2, 3), (1,), (1, 3), (0, 1)])
@pytest.mark.parametrize("route", ["dask", "npy", "hdf5", "list", "iterator", "function"])
def test_any_kind_of_array(route, axis, tmp_path, rng):
    parts = np.split(CUBE, [2], axis[0])
    np.save(tmp_path / "cube.npy", CUBE)
    with h5py.File(tmp_path / "cube.h5", "w") as file:
        data = {
            "dask": da.from_array(CUBE, (4, 2, 3, 3)),
            "npy": tmp_path / "cube.npy",
            "hdf5": file.create_dataset("x", data=CUBE, chunks=(2, 2, 2, 2)),
            "list": parts,
            "iterator": iter(parts),
            "function": lambda: iter(parts),
        }[route]
        w = None if callable(data) or route == "iterator" else rng.random(np.take(CUBE.shape, axis))
        assert_allclose(cf.mean(data, axis=axis, aweights=w), np.average(CUBE, axis, w), rtol=1e-14)


def test_tables_turn_too(rng):
    X = rng.normal(size=(4, 30))
    for data in (X, X.tolist(), pd.DataFrame(X), sparse.csr_array(X)):
        assert_allclose(cf.cov(data, axis=1), np.cov(X), atol=1e-14)


def test_activations_with_a_mask(rng):
    X, mask = rng.normal(size=(5, 7, 3)), rng.random((5, 7)) < 0.7
    X[~mask] = np.nan
    total = cf.Covariance().update(X[:2], mask[:2], axis=(0, 1)).update(X[2:], mask[2:], axis=(0, 1))
    assert_allclose(total.cov(), np.cov(X[mask].T), atol=1e-14)


def test_a_halflife_takes_the_rows_in_c_order():
    expected = cf.Variance(halflife=9).update(CUBE.transpose(0, 2, 3, 1).reshape(-1, 3)).var()
    for data in (CUBE, da.from_array(CUBE, 2)):
        assert_allclose(cf.Variance(halflife=9).update(data, axis=(0, 2, 3)).var(), expected, rtol=1e-13)


def test_images_are_not_copied(rng):
    images = rng.integers(0, 256, (256, 3, 224, 224), np.uint8)
    cf.std(images[:4], axis=(0, 2, 3))
    tracemalloc.start()
    found, peak = cf.std(images, axis=(0, 2, 3), threads=2), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < images.nbytes / 8
    assert_allclose(found, [images[:, k].std(ddof=1) for k in range(3)], rtol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ({"axis": 4}, r"its axes are \(0, 1, 2, 3\)"),
        ({"axis": (0, -4)}, r"write axis=\(0,\)"),
        ({"axis": "time"}, "use dim="),
        ({"dim": "time"}, "use axis="),
        ({"axis": (0, 2), "aweights": np.ones(6)}, r"which is \(6, 5\)"),
    ],
)
def test_mistakes_say_what_to_write(arguments, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        cf.mean(CUBE, **arguments)


@pytest.fixture
def field(rng):
    coords = {"time": pd.date_range("2000", periods=12), "lat": [-30.0, 0, 40], "lon": [5, 6, 7, 8]}
    array = xr.DataArray(rng.normal(size=(12, 3, 4)), coords)
    return array.assign_coords(area=(("lat", "lon"), rng.random((3, 4)))).transpose("lat", "time", "lon")


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("dim", ["time", "lat", ["lon", "lat"]])
def test_results_keep_their_coordinates(field, dim, lazy):
    data, weights = field.chunk(time=5, lon=3) if lazy else field, np.cos(np.deg2rad(field.lat))
    xr.testing.assert_allclose(cf.std(data, dim=dim), field.std(dim, ddof=1))
    if "lat" in dim:
        xr.testing.assert_allclose(
            cf.mean(data, dim=dim, aweights=weights), field.weighted(weights).mean(dim)
        )


def test_each_chunk_is_loaded_once(field):
    loads = []
    lazy = da.from_array(field.values, (2, 5, 4)).map_blocks(
        lambda x: loads.append(1) or x, meta=field.values
    )
    cf.kurtosis(field.copy(data=lazy), dim="time")
    assert len(loads) == lazy.npartitions


def test_labels_survive_updates_and_saving(field, tmp_path):
    cf.Variance().update(field[:, :5], dim="time").save(tmp_path / "state.cf")
    total = pickle.loads(pickle.dumps(cf.load(tmp_path / "state.cf")))
    total.update(field[::-1, 5:].transpose("lon", "time", "lat"))
    xr.testing.assert_allclose(total.var(), field.var("time", ddof=1))


def test_matrices_groups_and_trends_have_coordinates(field):
    matrix = cf.corr(field, dim=["time", "lon"])
    assert matrix.dims == ("lat", "lat_2")
    assert_allclose(matrix, np.corrcoef(field.values.reshape(3, -1)))
    days = field.time.dt.dayofweek
    expected = field.groupby(days.rename("group")).mean().transpose("group", ...)
    xr.testing.assert_allclose(cf.mean(field, dim="time", by=days), expected)
    series = field.transpose("time", ...)
    slopes = cf.ols(np.arange(12), series).coef.sel(term="x0", drop=True)
    expected = series.assign_coords(time=np.arange(12)).polyfit("time", 1).polyfit_coefficients[0]
    assert_allclose(slopes, expected, atol=1e-14)
    assert_array_equal(slopes.lat, field.lat)


def test_labels_that_differ_are_refused(field):
    with pytest.raises(ValueError, match="different indexes"):
        cf.mean(field, dim=["lat", "lon"], aweights=field.area[::-1])
    with pytest.raises(ValueError, match="may vary only along 'time'"):
        cf.mean(field, dim="time", aweights=field.area)
    with pytest.raises(ValueError, match="'lat', 'time', 'lon'"):
        cf.mean(field, dim="year")


def test_any_mix_of_arrays_pairs_the_same_cells(rng, tmp_path):
    A, B, w = rng.random((3, 4, 4))
    np.save(tmp_path / "a.npy", A)
    kinds = [np.asarray, xr.DataArray, lambda x: da.from_array(x, 2), lambda x: xr.DataArray(x).chunk(3)]
    for first, second in itertools.product(kinds, kinds):
        assert_allclose(cf.corr(first(A), second(B), axis=(0, 1)), np.corrcoef(A.ravel(), B.ravel()))
        assert_allclose(cf.cov(first(A), second(B[:2]), axis=1), np.cov(A, B[:2]))
        assert_allclose(cf.mean(first(A), axis=(0, 1), aweights=second(w)), np.average(A, weights=w))
    for data, weights in (
        (tmp_path / "a.npy", w.T),
        ([A[:1], A[1:]], w.T),
        ([A[:, :1], A[:, 1:]], [w.T[:1], w.T[1:]]),
    ):
        assert_allclose(cf.mean(data, axis=(1, 0), aweights=weights), np.average(A, weights=w))
    for data in ([A[:, :1], A[:, 1:]], iter([A])):
        with pytest.raises((TypeError, ValueError), match="list"):
            cf.mean(data, axis=(0, 1), aweights=w)
    masked = np.ma.array(w[:, :1], mask=[0, 0, 0, 1])
    assert_allclose(
        cf.mean(A, axis=(0, 1), aweights=masked, nan_policy="omit"),
        np.average(A[:3].mean(1), weights=w[:3, 0]),
    )
    frame = pd.DataFrame(A, columns=list("abcd"))
    assert_allclose(cf.mean(frame, axis=1, aweights=pd.Series(w[0], frame.columns)), np.average(A, 1, w[0]))
    assert_allclose(cf.mean(xr.DataArray(A), aweights=xr.DataArray(w[:, :1])), np.average(A, 0, w[:, 0]))


@pytest.mark.filterwarnings("ignore:Duplicate dimension")
def test_dimensions_that_share_a_name_go_by_position():
    assert_allclose(cf.mean(xr.DataArray(np.eye(3), dims=("a", "a"))), [1 / 3] * 3)


def test_single_rows_and_chunks_are_matched_by_their_coordinates(field):
    total = cf.Variance().update(field[:, :-1], dim="time").update_one(field[::-1, -1].T)
    xr.testing.assert_allclose(total.mean(), field.mean("time"))
    assert_allclose(cf.mean([field[:, :5], field[::-1, 5:]], axis=(1, 2)), field.mean(["time", "lon"]))
