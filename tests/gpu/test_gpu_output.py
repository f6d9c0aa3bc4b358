"""Per-row results that stay on a GPU, through `out=`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from chanford.sources.output import cuda_destination as cuda_output
from chanford.sources.passes import on_device as cuda_passes
from chanford.sources.tables.other_arrays import to_host


@pytest.fixture
def rows(rng):
    X = rng.standard_normal((3000, 4))
    return X, X @ [1, 2, 3, 4] + rng.standard_normal(3000)


@pytest.fixture
def uploaded(monkeypatch):
    """For each part that is stored, whether it came from the host."""
    sides, store = [], cuda_output._store
    monkeypatch.setattr(
        cuda_output,
        "_store",
        lambda part, out: sides.append(isinstance(part, np.ndarray)) or store(part, out),
    )
    return sides


ON_THE_DEVICE = {
    "leverage": lambda X, y, out: cf.leverage(X, out=out),
    "hat_diagonal": lambda X, y, out: cf.Leverage().update(X).hat_diagonal(X, out=out),
    "predict": lambda X, y, out: cf.ols(X, y).predict(X, out=out),
    "residuals": lambda X, y, out: cf.ols(X, y).residuals(X, y, out=out),
    "mahalanobis": lambda X, y, out: cf.Covariance().update(X).mahalanobis(X, out=out),
    "transform": lambda X, y, out: cf.Covariance().update(X).pca(2).transform(X, out=out),
}
ON_THE_HOST = {
    "rolling_cov": lambda X, y, out: cf.rolling_cov(X, 50, step=7, out=out),
    "influence": lambda X, y, out: cf.ols(X, y).influence(X, y).compute("dfbetas", out),
    "host rows": lambda X, y, out: cf.leverage(to_host(X), out=out),
}


@pytest.mark.parametrize("name", ON_THE_DEVICE)
def test_results_never_leave_the_device(cupy, send, uploaded, monkeypatch, rows, name):
    monkeypatch.setattr(cuda_passes, "_MOST_VALUES", 5000)
    expected = ON_THE_DEVICE[name](*rows, None)
    out = cupy.full(expected.shape, np.nan)
    assert ON_THE_DEVICE[name](*map(send, rows), out) is out
    assert_allclose(out.get(), expected, rtol=1e-12, atol=1e-13)
    assert uploaded == [False] * 3


@pytest.mark.parametrize("name", ON_THE_HOST)
def test_results_of_the_host_are_sent(cupy, rows, name):
    expected = ON_THE_HOST[name](*rows, None)
    out = cupy.zeros(expected.shape)
    assert ON_THE_HOST[name](*map(cupy.asarray, rows), out) is out
    assert_allclose(out.get(), expected, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize("step", [1, 2])
def test_any_floats_and_strides(cupy, torch, rows, dtype, step):
    for X in (rows[0], cupy.asarray(rows[0]), torch.from_numpy(rows[0]).cuda()):
        expected = torch.from_numpy(cf.leverage(X)).to(getattr(torch, dtype))
        whole = torch.zeros((3000, step), dtype=expected.dtype, device="cuda")
        for view in [whole[:, 0]] + ([] if dtype == "bfloat16" else [cupy.asarray(whole)[:, 0]]):
            whole.zero_(), torch.cuda.synchronize()
            assert cf.leverage(X, out=view) is view
            torch.testing.assert_close(whole[:, 0].cpu(), expected, atol=0, rtol=torch.finfo(whole.dtype).eps)
            assert not whole[:, 1:].any()


def test_work_queued_for_out_comes_first(cupy, torch, rows):
    X, out = cupy.asarray(rows[0]), torch.zeros(3000, dtype=torch.float64, device="cuda")
    expected = cf.leverage(X, out=out).cpu()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        cf.leverage(X, out=out.zero_())
    assert_array_equal(out.cpu(), expected)


def test_results_may_replace_an_input(cupy, monkeypatch, rows):
    monkeypatch.setattr(cuda_passes, "_MOST_VALUES", 5000)
    fit, (X, y) = cf.ols(*rows), map(cupy.asarray, rows)
    X[2999, 0] = np.nan
    with pytest.raises(ValueError, match="NaN at row 2999"):
        fit.residuals(X, y, out=y)
    assert_array_equal(y.get(), rows[1])
    fit.residuals(cupy.asarray(rows[0]), y, out=y[::-1])
    assert_allclose(y.get()[::-1], fit.residuals(*rows), atol=1e-13)


def test_chunks_from_either_side(cupy, rows):
    X, fit, out = rows[0], cf.ols(*rows), cupy.zeros(3000)
    fit.predict(iter([cupy.asarray(X[:1000]), X[1000:2000], cupy.asarray(X[2000:])]), out=out)
    assert_allclose(out.get(), fit.predict(X), atol=1e-13)
    with pytest.raises(ValueError, match=r"out has shape \(3000,\), but the result has shape \(1000,\)"):
        fit.predict(iter([cupy.asarray(X[:1000])]), out=out)
    assert fit.predict(X[:0], out=out[:0]).shape == (0,)


def test_an_out_that_cannot_serve(cupy, torch, rows):
    class Foreign:
        def __init__(self, array, read_only):
            self.__cuda_array_interface__ = array.__cuda_array_interface__ | {
                "data": (array.data.ptr, read_only)
            }

    (X, y), room = map(cupy.asarray, rows), cupy.zeros(3000)
    for out, kind, message in (
        (room[1:], ValueError, r"out has shape \(2999,\), but the result has shape \(3000,\)"),
        (room.astype(int), TypeError, "floats"),
        (torch.zeros(3000, device="cuda", requires_grad=True), ValueError, "requires grad"),
        (Foreign(room, True), ValueError, "read-only"),
    ):
        with pytest.raises(kind, match=message):
            cf.leverage(X, out=out)
    with pytest.raises(TypeError, match="on the host"):
        cf.rolling_ols(X, y, 50, out=room)
    cf.leverage(X, out=Foreign(room, False))
    assert_array_equal(room.get(), cf.leverage(X))
