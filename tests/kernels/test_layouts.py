"""Every dtype, layout and shape reaches the kernels intact, whatever the number of threads."""

import ctypes
import mmap
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from oracles import covariance_error, exact_moments, small_integer_covariance

CODES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "g"]
DTYPES = sorted({np.dtype(order + code) for order in "<>" for code in CODES}, key=str)


def full_range(rng, dtype, shape):
    if dtype.kind == "f":
        values = 100 * rng.standard_normal(shape)
        values[:, 0] *= 1e-8  # subnormal in float16
        return values.astype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype.newbyteorder("="), endpoint=True).astype(dtype)


def unaligned(X):
    shifted = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    shifted[...] = X
    return shifted


def record_field(X):
    records = np.zeros(len(X), [("flag", "u1"), ("values", X.dtype, X.shape[1:])])
    records["values"] = X
    return records["values"]


LAYOUTS = {
    "Fortran": np.asfortranarray,
    "every other row": lambda X: np.repeat(X, 2, axis=0)[::2],
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "left columns": lambda X: np.hstack([X, X])[:, : X.shape[1]],
    "top of Fortran": lambda X: np.asfortranarray(np.vstack([X, X]))[: len(X)],
    "rows backwards": lambda X: X[::-1].copy()[::-1],
    "columns backwards": lambda X: X[:, ::-1].copy()[:, ::-1],
    "Fortran, columns backwards": lambda X: np.asfortranarray(X[:, ::-1])[:, ::-1],
    "unaligned": unaligned,
    "record field": record_field,
    "masked array": np.ma.masked_array,
    "nested list": np.ndarray.tolist,
}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_gives_the_bits_of_float64(rng, dtype):
    for X in (full_range(rng, dtype, (77, 11)), full_range(rng, dtype, (77, 3))):
        expected = cf.cov(X.astype(np.float64))
        for view in (X, np.asfortranarray(X), LAYOUTS["every other column"](X)):
            assert_array_equal(cf.cov(view), expected, strict=True)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("width", [1, 3, 8, 37])
def test_every_layout_gives_the_same_bits(rng, layout, width):
    X = rng.standard_normal((1100, width)) + 1e6
    assert_array_equal(cf.cov(LAYOUTS[layout](X)), cf.cov(X))
    assert_array_equal(cf.var(LAYOUTS[layout](X)), cf.var(X))


def test_weights_of_any_dtype_and_stride(rng):
    X, weights = rng.standard_normal((700, 3)), rng.integers(0, 4, 700)
    expected = cf.cov(X, fweights=weights.astype(float))
    for other in (weights.astype(">i2"), np.repeat(weights, 2)[::2], weights[:, None], weights.tolist()):
        assert_array_equal(cf.cov(X, fweights=other), expected)
    assert_allclose(cf.cov(X, fweights=weights > 1), np.cov(X[weights > 1].T), atol=1e-14)


def test_a_read_only_memmap(tmp_path):
    np.save(tmp_path / "values.npy", np.array([1, 2, 3], ">f8"))
    values = np.load(tmp_path / "values.npy", mmap_mode="r")
    assert (cf.mean(values), cf.var(values)) == (2, 1)


@pytest.mark.parametrize("width", [*range(1, 20), 31, 32, 33, 41, 63, 65, 159, 160, 161, 255, 257])
def test_every_tail_of_rows_and_columns(rng, width):
    for rows in (2, 3, 7, 8, 9, 31, 32, 33, 127, 129, 255, 257, 512, 513, 4097, 8200):
        X = rng.integers(0, 100, (rows, width))
        exact = small_integer_covariance(X)
        assert covariance_error(cf.cov(X + 1e9), exact) <= 1e-14, rows
        assert_allclose(cf.var(X + 1e9), exact.diagonal(), rtol=1e-14)


@pytest.mark.parametrize(("rows", "width"), [(2, 641), (300, 700), (4500, 643), (70, 1300)])
def test_wide_data(rng, rows, width):
    X = rng.integers(0, 100, (rows, width))
    exact = small_integer_covariance(X)
    assert covariance_error(cf.cov(X + 1e9), exact) <= 1e-14
    assert_allclose(cf.var(X + 1e9), exact.diagonal(), rtol=1e-14)


@pytest.mark.parametrize("width", [300, 700])
def test_wide_data_with_weights_and_omitted_rows(rng, width):
    X, repeats = rng.integers(0, 100, (600, width)), rng.integers(0, 3, 600)
    holed = X + 1e9
    holed[[0, 300, 599], [width - 1, 0, 280]] = np.nan
    repeats[[0, 300, 599]] = 1, 2, 0
    accumulator = cf.Covariance(nan_policy="omit").update(holed, fweights=repeats, threads=64)
    repeats[[0, 300]] = 0
    assert (accumulator.count, accumulator.n_omitted) == (repeats.sum(), 2)
    assert covariance_error(accumulator.cov(), small_integer_covariance(X.repeat(repeats, axis=0))) <= 1e-14


@pytest.mark.parametrize(
    ("rows", "width"), [(600_001, 2), (30_000, 33), (9000, 257), (4500, 640), (1000, 700)]
)
@pytest.mark.parametrize("kind", ["plain", "weighted", "holed"])
def test_threads_change_no_bit(rng, rows, width, kind):
    """With 64 threads, 257 to 640 columns take the path of wide data."""
    X, options = rng.random((rows, width)) + 1e3, {}
    if kind == "weighted":
        options = {"fweights": rng.integers(0, 3, rows), "aweights": rng.random(rows)}
    elif kind == "holed":
        X[rng.integers(0, rows, 50), rng.integers(0, width, 50)], options = np.nan, {"nan_policy": "omit"}
    for function in (cf.cov, cf.var):
        alone = function(X, threads=1, **options)
        assert np.isfinite(alone).all()
        for threads in (3, 64):
            assert_array_equal(function(X, threads=threads, **options), alone)


@pytest.mark.parametrize(
    ("left", "right"), [(1, 1), (1, 9), (9, 1), (5, 7), (170, 33), (3, 300), (3, 1100), (700, 2), (400, 400)]
)
def test_cross_cov_is_the_off_diagonal_block(rng, left, right):
    both = rng.integers(0, 100, (700, left + right))
    exact = small_integer_covariance(both)
    X, Y = both[:, :left] + 1e9, np.asfortranarray(both[:, left:], np.float32)
    assert_allclose(cf.cross_cov(X, Y), exact[:left, left:], rtol=0, atol=1e-14 * exact.diagonal().min())
    assert_array_equal(cf.cross_cov(X, Y, threads=64), cf.cross_cov(X, Y, threads=1))


def test_cross_cov_with_more_columns_than_the_stack_could_hold():
    x = np.arange(4.0)
    chunks = [np.broadcast_to(part[:, None], (2, 1_100_000)) for part in np.split(x, 2)]
    assert_allclose(cf.cross_cov(x, chunks), 5 / 3, rtol=1e-14)


def test_cross_cov_merges_weighted_chunks(rng):
    part, weights = rng.standard_normal((500, 5)) + 1e9, rng.random(500)
    both = np.tile(part, (300, 1))
    found = cf.cross_cov(both[:, :2], both[:, 2:], aweights=np.tile(weights, 300), ddof=0)
    assert_allclose(found, exact_moments(part, aweights=weights, ddof=0)[1][:2, 2:], rtol=0, atol=1e-14)


@pytest.fixture(scope="module")
def fenced_bytes():
    """Writable memory between two pages that fault when touched."""
    if sys.platform == "win32":
        pytest.skip("needs mprotect")
    page, pages = mmap.PAGESIZE, (1 << 21) // mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * page), np.uint8)
    for fence in (memory[:page], memory[-page:]):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), ctypes.c_size_t(page), 0) == 0
    return [memory[page:-page]]  # in a list, which pytest can print after a failure without reading far


@pytest.mark.parametrize("end", ["start", "end"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "u1"])
def test_nothing_is_read_outside_the_array(fenced_bytes, rng, dtype, order, end):
    (room,) = fenced_bytes
    for width in (1, 3, 8, 11, 641) if dtype != "f8" else (*range(1, 10), 17, 33, 641):
        for rows in (2, 8, 31, 32, 65, 257):
            values = rng.integers(1, 100, (rows, width)).astype(dtype)
            place = room[: values.nbytes] if end == "start" else room[-values.nbytes :]
            X = place.view(dtype).reshape((rows, width), order=order)
            X[...] = values
            weights = X[:, 0 if end == "start" else -1]
            assert_array_equal(cf.cov(X, fweights=weights), cf.cov(values, fweights=weights.copy()))
            assert_array_equal(cf.var(X), cf.var(values))
