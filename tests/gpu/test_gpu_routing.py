"""What goes to a GPU and what comes back, with NumPy standing in for the device."""

import contextlib
import pickle
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from chanford.accumulators.covariance import cuda_backlog, cuda_moments
from chanford.kernels.cuda import shelf
from chanford.kernels.cuda.runtime import Declined
from chanford.sources.arguments import inputs
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.output import cuda_destination as cuda_output
from chanford.sources.tables import cuda_arrays as cuda_tables
from oracles import covariance_error, exact_moments


class OnDevice:
    __cuda_array_interface__ = None

    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __len__(self):
        return len(self.array)

    def __getitem__(self, rows):
        return OnDevice(self.array[rows])

    def get(self):
        return self.array.copy()


@pytest.fixture(autouse=True)
def device(monkeypatch):
    """Counts its `shelves`, has room for `most_shelves`, and makes no sums if it `declines`."""
    device, known = types.SimpleNamespace(shelves=0, most_shelves=np.inf, declines=False), {}

    def ready_array(data):
        known[address := data.array.ctypes.data] = array = data.array
        return cuda_tables.CudaArray(data, 0, address, array.shape, array.strides, array.dtype)

    class Shelf(shelf.Shelf):
        def __init__(self, like, size):
            if device.shelves >= device.most_shelves:
                raise Declined
            device.shelves += 1
            self.device, self.stride, self._kind = 0, like.size // like.rows, like[:3]
            self._capacity, self._rows = size // self.stride, 0
            self._array = np.empty((self._capacity, like.width), like.dtype)

        def put(self, batch, row):
            self._array[row : row + batch.rows] = rows = known[batch.address]
            self._rows += batch.rows * (is_sound := (abs(rows) < shelf.LARGEST).all())
            return is_sound

        def to_host(self, rows):
            return self._array[:rows]

        layout = to_host

    def states(kind, rows):
        if device.declines:
            raise Declined
        return kind().update(rows)._held.summary.states

    def scattering(rows, spare):
        return types.SimpleNamespace(finish=lambda: states(cf.Covariance, rows))

    for module, name, value in (
        (inputs, "_open_cuda", lambda data: None),
        (cuda_tables, "ready_array", ready_array),
        (cuda_tables, "limits_of", lambda device: ()),
        (cuda_backlog, "Shelf", Shelf),
        (cuda_backlog, "Working", contextlib.nullcontext),
        (cuda_backlog, "Scattering", scattering),
        (cuda_backlog, "column_states", lambda rows: states(cf.Variance, rows)),
        (cuda_output, "as_cupy", lambda data: data),
        (cuda_output, "ready_array", ready_array),
        (cuda_output, "_store", lambda part, target: np.copyto(target.array, part)),
    ):
        monkeypatch.setattr(module, name, value)
    return device


def fill(accumulator, X):
    for start in range(0, len(X), 10):
        accumulator.update(OnDevice(X[start : start + 10]))
    return accumulator


def assert_holds(accumulator, X):
    covariance = exact_moments(X)[1]
    if isinstance(accumulator, cf.Covariance):
        assert covariance_error(accumulator.cov(), covariance) <= 1e-14
    assert_allclose(accumulator.var(), covariance.diagonal(), rtol=1e-14)
    assert accumulator.count == len(X)


@pytest.mark.parametrize("kind", [cf.Variance, cf.Covariance])
class TestBacklog:
    @pytest.fixture
    def X(self, rng):
        return rng.standard_normal((1000, 3)) + 1e9

    @pytest.mark.parametrize("declines", [False, True])
    @pytest.mark.parametrize("most_shelves", [0, 2, 99])
    def test_the_host_takes_what_the_device_cannot(self, device, X, kind, declines, most_shelves):
        device.declines, device.most_shelves = declines, most_shelves
        assert_holds(fill(kind(), X), X)
        assert device.shelves == min(most_shelves, 4)

    def test_a_bad_batch_raises_at_once_and_changes_nothing(self, X, kind):
        ours, bad = kind(), np.full((10, 3), np.nan)
        for batch in np.split(X, 100):
            with pytest.raises(ValueError, match="NaN at row 0, column 0"):
                fill(ours, np.r_[batch, bad])
        assert_array_equal(ours._held.summary.states, fill(kind(), X)._held.summary.states)

    def test_an_overflow_is_not_put_off(self, X, kind):
        with pytest.raises(ValueError, match="overflow"):
            fill(kind().update(np.full((5, 3), 1e160)), X[:10])

    def test_copies_merges_and_pickles(self, X, kind):
        first = fill(kind(), X[:300])
        second, third = first.copy(), first.copy()
        fill(first, X[300:600]), fill(second, X[600:])
        assert b"cuda" not in pickle.dumps(third)
        assert_holds(pickle.loads(pickle.dumps(third)), X[:300])
        assert_holds(first + second - third, X)
        assert_holds(first.update_one(X[600]), X[:601])

    def test_what_is_no_plain_batch(self, device, monkeypatch, X, kind):
        fill(kind(), np.asfortranarray(X)), fill(kind(), X.astype(int)), fill(kind(halflife=5), X)
        kind().update(X, columns=[2, 1, 0]).update(OnDevice(X))
        kind().update(X).update(OnDevice(X), aweights=X[:, 0])
        monkeypatch.setattr(cuda_moments, "SHELF_BYTES", 500)
        fill(kind(), X)
        assert not device.shelves


@pytest.mark.parametrize("dtype", shelf.REFUSED, ids=str)
def test_the_bits_that_a_shelf_refuses(rng, dtype):
    words, (signs, gap) = rng.integers(0, 2**64, 100_000, np.uint64), shelf._limits(dtype)
    with np.errstate(invalid="ignore"):
        is_sound = abs(as_floats(words.view(dtype))).reshape(len(words), -1) < shelf.LARGEST
    assert_array_equal(((words & ~signs) + gap) & signs == 0, is_sound.all(axis=1))


class TestOut:
    def test_parts_are_stored_in_order(self, rng):
        X, out = rng.standard_normal((1_200_000, 2)), OnDevice(np.zeros(1_200_000))
        assert cf.leverage(X, out=out) is out
        assert_allclose(out.array, cf.leverage(X), rtol=1e-14)

    def test_an_input_is_replaced_only_once_it_has_all_been_read(self, rng):
        x, fit = rng.standard_normal((600_000, 1)), cf.ols([0, 1, 2], [1, 3, 4])
        expected = fit.predict(x)
        fit.predict([OnDevice(x[:300_000]), OnDevice(x[300_000:])], out=OnDevice(x[::-1, 0]))
        assert_allclose(x[::-1, 0], expected, atol=1e-14)

    def test_an_out_that_cannot_serve(self):
        with pytest.raises(ValueError, match=r"out has shape \(2,\), but the result has shape \(3,\)"):
            cf.leverage([[0], [1], [3]], out=OnDevice(np.zeros(2)))
        with pytest.raises(TypeError, match="floats"):
            cf.leverage([[0], [1], [3]], out=OnDevice(np.zeros(3, int)))
