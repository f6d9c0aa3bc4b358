"""What goes to a GPU and what comes back to the host, with NumPy standing in for the device."""

import contextlib
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose

import chanford as cf
from chanford.accumulators.arithmetic import dense, device
from chanford.kernels.cuda.runtime import Declined
from chanford.sources import Chunk, Schema
from chanford.sources.arguments import inputs
from chanford.sources.passes import on_device
from chanford.sources.tables.arrays import ArrayTable


class OnDevice:
    def __init__(self, array):
        self.array = array


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    """Counts the rows that its kernels have `summarised`, and those `copied`. It has `room` for so many."""
    gpu = types.SimpleNamespace(summarised=0, copied=0, room=np.inf)

    class Table(ArrayTable):
        on_device = copies = True

        def read(self, start, stop):
            gpu.copied += stop - start
            return super().read(start, stop)

    def attempt(task, aligned, start, stop, offset):
        rows = aligned.data.array[aligned.data.first :][start:stop]
        shape = on_device._Shape(rows.shape, rows.dtype)
        with contextlib.suppress(Declined):
            return (task(Chunk([shape], aligned.data.schema, offset=offset + start, device=(rows,))),)
        return None

    def kernel(states_of, *usual):
        def run(layout, *given):
            if len(rows := layout[0]) > gpu.room or not np.isfinite(rows).all():
                raise Declined
            gpu.summarised += len(rows)
            return states_of(Chunk([rows.astype(float)], Schema(rows.shape[1:])), *(given or usual))

        return run

    monkeypatch.setattr(inputs, "_open_cuda", lambda data: isinstance(data, OnDevice) and Table(data.array))
    monkeypatch.setattr(on_device, "_attempt", attempt)
    monkeypatch.setattr(device.sums, "column_states", kernel(dense.column_states, True))
    monkeypatch.setattr(device.gram, "scatter_states", kernel(dense.scatter_states))
    return gpu


@pytest.fixture
def X(rng):
    return rng.standard_normal((2_000_000, 4))


def test_sound_rows_never_visit_the_host(gpu, X):
    assert_allclose(cf.var(OnDevice(X)), X.var(axis=0, ddof=1), rtol=1e-12)
    assert_allclose(cf.cov(OnDevice(X)), np.cov(X.T), atol=1e-13)
    assert (gpu.summarised, gpu.copied) == (2 * len(X), 0)


def test_a_few_rows_are_copied_rather_than_launched_for(gpu, X):
    assert_allclose(cf.cov(OnDevice(X[:100])), np.cov(X[:100].T), atol=1e-14)
    assert (gpu.summarised, gpu.copied) == (0, 100)


def test_work_that_has_no_device_kernel_gets_copies(gpu, X):
    found = cf.Covariance(halflife=50).update(OnDevice(X[:50_000])).cov()
    assert_allclose(found, cf.Covariance(halflife=50).update(X[:50_000]).cov(), rtol=1e-12)
    assert (gpu.summarised, gpu.copied) == (0, 50_000)


@pytest.mark.parametrize(("room", "copied"), [(600_000, 0), (0, 2_000_000)])
def test_rows_that_do_not_fit_are_halved_and_at_last_go_to_the_host(gpu, X, room, copied):
    gpu.room = room
    assert_allclose(cf.cov(OnDevice(X)), np.cov(X.T), atol=1e-13)
    assert (gpu.summarised, gpu.copied) == (len(X) - copied, copied)


def test_the_host_names_a_fault_from_a_small_copy(gpu, X):
    X[1_700_000, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 1700000, column 2"):
        cf.cov(OnDevice(X))
    assert gpu.copied == len(X) // 4


def test_long_integers_keep_their_digits_on_the_host(gpu):
    times = 1_700_000_000_000_000_000 + np.arange(100_000)[:, None]
    assert cf.var(OnDevice(times)) == [100_000 * 100_001 / 12]
    assert gpu.copied == len(times)
