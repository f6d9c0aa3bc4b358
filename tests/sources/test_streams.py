"""Iterators, arrays that are read in slices, and the passes over any of them."""

import collections
import io
import threading

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from chanford.sources.system import progress
from collecting import cells, collect, open_source, row_numbers, values_of


@pytest.fixture
def X(rng):
    return rng.normal(size=(400_000, 3))


def pieces(X, size):
    return (X[start : start + size] for start in range(0, len(X), size))


def running_total(total, chunk, part):
    sums = total + np.cumsum(cells(chunk), axis=0)
    part[:] = sums[-chunk.offset % 7 :: 7]
    return sums[-1] if len(sums) else total


@pytest.mark.parametrize("size", [50, 20_000, 200_000])
def test_an_iterator_may_refill_its_buffer(X, size):
    threads = set()

    def refill():
        buffer = np.empty((size, 3))
        for piece in pieces(X, size):
            threads.add(threading.get_ident())
            buffer[:] = piece
            yield buffer

    assert_array_equal(values_of(refill(), threads=3), X)
    assert threads == {threading.get_ident()}
    assert_array_equal(cf.cov(refill, threads=1), cf.cov(refill, threads=3))


def test_tiny_chunks_are_joined(X):
    assert len(collect(open_source(pieces(X[:10_000], 5)), lambda chunk: [chunk.rows])) == 1


def test_joining_keeps_every_row_of_uneven_chunks_and_pairs(X, rng):
    cuts = np.sort(rng.integers(len(X), size=300))  # y is the wider, so it fills up first
    pairs = zip(np.split(X[:, 0], cuts), np.split(X, cuts), strict=True)
    assert_array_equal(values_of(pairs, needs_y=True), np.c_[X[:, 0], X])
    chunks = [X[:4].astype(int), X[4:8], X[:0], X[8:9].astype(">f4"), X[9:20_000], X[-3:], X[-6:-3]]
    assert_array_equal(values_of(iter(chunks)), np.concatenate(chunks))


def test_two_passes_refuse_an_iterator_unread(X):
    chunks = pieces(X, 10)
    with pytest.raises(ValueError, match="more than one pass"):
        open_source(chunks, passes=2)
    with pytest.raises(ValueError, match="more than one pass over y"):
        open_source(X, chunks, passes=2)
    assert_array_equal(next(chunks), X[:10])
    source = open_source(pieces(X[:20], 10))
    collect(source)
    with pytest.raises(ValueError, match="more than one pass"):
        collect(source)


def test_re_iterables_give_any_number_of_passes(X):
    X = X[:100]
    for data in (list(pieces(X, 30)), collections.deque(pieces(X, 30)), lambda: pieces(pd.DataFrame(X), 30)):
        source = open_source(data, passes=2)
        assert_array_equal(collect(source), X)
        assert_array_equal(collect(source), X)
        assert source.rows == 100
    once = pieces(X, 30)
    source = open_source(lambda: once, passes=2)
    collect(source)
    with pytest.raises(ValueError, match="had 100 rows, but now gave 0"):
        collect(source)


def test_the_chunks_of_read_csv():
    with pd.read_csv(io.StringIO("a,b\n1,2\n3,4\n8,9\n"), chunksize=2) as chunks:
        assert cf.mean(chunks).to_dict() == {"a": 4, "b": 5}


def test_pairs_and_arguments_beside_chunks(X):
    X, y = X[:100, :2], X[:100, 2]
    pairs = list(zip(pieces(X, 30), pieces(y, 30), strict=True))
    for data in (
        pairs,
        iter(pairs),
        [list(pair) for pair in pairs],
        [(pd.DataFrame(a), b) for a, b in pairs],
    ):
        assert_array_equal(values_of(data, needs_y=True), np.c_[X, y])
    assert_array_equal(values_of(pairs), X)
    for beside in (y, pieces(y, 7), list(pieces(y, 30))):
        assert_array_equal(values_of(list(pieces(X, 30)), beside), np.c_[X, y])
    with pytest.raises(TypeError, match="y is missing"):
        open_source(pieces(X, 30), needs_y=True)
    with pytest.raises(ValueError, match="in chunk 1, y has length 29"):
        values_of([pairs[0], (X[:30], y[:29]), (X[:29], y[:30])], needs_y=True)
    with pytest.raises(ValueError, match="the data has length 100, but y has more"):
        values_of(pieces(X, 30), np.ones(101))


def test_bad_chunks(X):
    with pytest.raises(ValueError, match="gave no chunks"):
        cf.cov(iter([]))
    with pytest.raises(ValueError, match="no rows"):
        cf.cov(iter([X[:0]]))
    with pytest.raises(ValueError, match="chunk 2 of the data: expected 3 columns, but got 2"):
        cf.cov(iter([X[:5], X[:5], X[:5, :2]]))
    with pytest.raises(ValueError, match="some has none"):
        cf.cov([pd.DataFrame(X[:5], columns=list("abc")), X[:5]], columns=list("cba"))
    X[300_001, 2] = np.nan
    with pytest.raises(ValueError, match="row 300001, column 2"):
        cf.cov(pieces(X, 1000))
    with pytest.raises(TypeError, match="single row"):
        cf.mean(zip([1, 2], [3, 4], strict=True))
    for odd in ({"a": [1]}, object(), None):
        with pytest.raises(TypeError, match="must be an array"):
            cf.cov(odd)


def test_arrays_that_are_read_in_slices(tmp_path, X):
    stored = zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(150_000, 2))
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", data=X, chunks=(1000, 3))
        file["y"] = X[:, 0].astype(">f4")
        assert_array_equal(values_of(file["x"], file["y"], columns=[2]), np.c_[X[:, 2], file["y"]])
        assert_array_equal(values_of(stored, file["x"]), np.c_[X, X])
    assert_array_equal(values_of(scipy.sparse.coo_matrix(np.eye(3))), np.eye(3))
    assert_array_equal(values_of(pa.table({"a": [1, 2]}).to_reader(1)), [[1], [2]])


def test_an_array_on_a_device_is_copied_in_pieces(X):
    class OnDevice:
        __cuda_array_interface__ = None

        def __init__(self, array):
            self.array, self.shape = array, array.shape

        def __getitem__(self, rows):
            return OnDevice(self.array[rows])

        def __array__(self, *args, **kwargs):
            raise TypeError("implicit conversion is not allowed")

        def get(self):
            assert len(self.array) < len(X)
            return self.array.copy()

    assert_array_equal(values_of(OnDevice(X)), X)


def test_pytorch(rng):
    torch = pytest.importorskip("torch")
    X, y = torch.tensor(rng.normal(size=(100, 3))), torch.arange(100)
    for dtype in (torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.float32):
        tensor = X.to(dtype)
        assert_allclose(
            cf.cov(tensor.requires_grad_(dtype.itemsize > 1)), torch.cov(tensor.detach().double().T)
        )
        assert_array_equal(values_of(tensor.T, columns=[5]), tensor.detach().double().T[:, [5]])
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(X.bfloat16(), y), batch_size=8)
    assert_array_equal(values_of(loader, needs_y=True, passes=2), np.c_[X.bfloat16().double(), y])
    assert_array_equal(values_of(torch.utils.data.DataLoader(torch.utils.data.TensorDataset(X), 8)), X)


@pytest.mark.parametrize("form", [lambda X: X, lambda X: pieces(X, 90_001)], ids=["array", "iterator"])
def test_scans_and_outputs(tmp_path, X, form):
    X = X.round()
    expected = X.cumsum(axis=0)[::7]
    for out in (
        None,
        tmp_path / "out.npy",
        np.empty(expected.shape),
        np.empty(expected.shape, "f4", order="F"),
    ):
        assert_array_equal(open_source(form(X)).scan(running_total, 0, (3,), out, every=7), expected)
    assert_array_equal(np.load(tmp_path / "out.npy"), expected)
    assert_array_equal(open_source(form(X)).map(row_numbers), np.arange(len(X)))
    for length in (5, len(X) + 1):
        with pytest.raises(ValueError, match="out has shape"):
            open_source(form(X)).map(row_numbers, out=np.empty(length))


def test_an_output_too_large_is_refused_at_once(tmp_path, X):
    with pytest.raises(MemoryError, match="Try less"):
        open_source(X).scan(None, None, (10**4, 10**4), advice="Try less.")
    with pytest.raises(ValueError, match="its disk has"):
        open_source(X).map(None, (10**5, 10**5), out=tmp_path / "out.npy")


def test_keys():
    def keys_of(keys):
        return collect(open_source(np.ones(2), by=keys), lambda chunk: chunk.roles["by"]).tolist()

    assert keys_of(["a.csv", "b.csv"]) == ["a.csv", "b.csv"]
    assert keys_of(np.array([7, 2**60], object)) == keys_of(pd.array([7, 2**60])) == [7, 2**60]
    for keys in (["a", None], ["a", np.nan], [1, np.nan], np.ma.masked_equal([1, 2], 2), pd.array([1, None])):
        with pytest.raises(ValueError, match="by has a missing label at row 1"):
            keys_of(keys)
    with pytest.raises(ValueError, match="by has length 3, but the data has 2 rows"):
        keys_of([1, 2, 3])
    with pytest.raises(TypeError, match="mix text"):
        keys_of(["a", 1])


def test_factors_of_an_array():
    source = open_source([[1.5, "u", 7], [2.5, "v", None]], categorical=[1, 2])
    assert (source.categorical_names, source.column_order) == ((1, 2), (0, 1, 2))
    assert_array_equal(collect(source), [[1.5], [2.5]])
    assert collect(source, lambda chunk: chunk.categoricals[2].values()).tolist() == [7, None]


def test_a_list_of_masked_rows_keeps_its_masks():
    rows = [np.ma.masked_equal([1, -99.0], -99), np.ma.masked_equal([1, 2.0], -99)]
    assert_array_equal(cf.mean(rows, nan_policy="omit"), [1, 2])


def test_the_bar_shows_on_request_or_for_long_work_that_is_watched(X, capsys, monkeypatch):
    def shown(**options):
        cf.mean(X, **options)
        return "rows" in capsys.readouterr().err

    assert shown(progress=True)
    monkeypatch.setattr(progress, "DELAY", 0)
    assert not shown()
    monkeypatch.setattr(progress, "is_watched", lambda: True)
    assert shown()
    assert not shown(progress=False)
    monkeypatch.setattr(progress, "DELAY", 60)
    assert not shown()
