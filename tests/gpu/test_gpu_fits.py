"""CUDA arrays in least squares, from other libraries, and in passes that copy them to the host."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from least_squares_oracles import design, digits, exact_fit
from oracles import covariance_error, exact_moments

TOLERANCE = 1e-14


def correlated(rng, rows=3000):
    return rng.standard_normal((rows, 3)) @ np.array([[1, 0.5, 0], [0, 1, -0.9], [0, 0, 0.1]])


class TestLeastSquares:
    @pytest.mark.parametrize("gap", [1.0, 0.02, 1e-6, 1e-10])
    def test_ill_conditioned_columns(self, cupy, send, rng, gap):
        X = rng.standard_normal((400, 3))
        X[:, 2] = X[:, 1] + gap * X[:, 2]
        y = X @ [1, 2, 3] + 4 + rng.standard_normal(400)
        params, ssr, variances = exact_fit(X, y)
        fit = cf.ols(cupy.tile(send(X), (12_000, 1)), cupy.tile(send(y), 12_000))
        assert digits(fit.params, params) >= 11
        assert_allclose(fit.bse, np.sqrt(variances * ssr / (fit.nobs - 4)), rtol=1e-13 / gap)

    @pytest.mark.parametrize("intercept", [True, False])
    def test_weights_and_several_targets(self, send, rng, intercept):
        X, weights = rng.standard_normal((700, 6)) + 1e6, 2.0 ** rng.integers(-9, 9, 700)
        Y = X @ rng.standard_normal((6, 2)) + rng.standard_normal((700, 2))
        fit = cf.ols(send(X), send(Y), intercept, aweights=send(weights))
        for k in range(2):
            params, ssr, _ = exact_fit(X, Y[:, k], weights, intercept)
            assert digits(fit.params[:, k], params) >= 12
            assert_allclose(fit.ssr[k], ssr, rtol=1e-12)
        assert_allclose(fit.residuals(send(X), send(Y)), fit.residuals(X, Y), atol=1e-12)

    def test_polynomials_in_one_pass(self, send):
        X = np.linspace(0, 1, 50)[:, None] ** np.arange(1, 11)
        regression = cf.Regression().update(send(X[::2]), send(1 + X[::2].sum(axis=1)))
        assert_allclose(regression.update(X[1::2], 1 + X[1::2].sum(axis=1)).fit().params, 1, atol=1e-8)

    @pytest.mark.parametrize("rows", [40, 5_000_000])
    def test_dependent_columns_are_found(self, send, rng, rows):
        group, X = rng.integers(0, 3, rows), rng.standard_normal((rows, 2)).astype("f4")
        with pytest.warns(cf.CollinearityWarning):
            assert cf.ols(send(np.eye(3)[group]), send(X[:, 0])).rank == 3
        with pytest.warns(cf.CollinearityWarning):
            assert cf.ols(send(np.c_[X, X.sum(axis=1), X[:, 0] * 0]), group).rank == 3

    @pytest.mark.parametrize("gap", [1.0, 1e-4])
    @pytest.mark.parametrize(("rows", "width"), [(1_500_000, 3), (40_000, 130), (12_000, 400)])
    def test_leverage(self, send, rng, rows, width, gap):
        X = rng.standard_normal((rows, width))
        X[:, 1] = X[:, 0] + gap * X[:, 1]
        found = cf.leverage(send(X))
        assert type(found) is np.ndarray
        assert_allclose(found, (np.linalg.qr(design(X))[0] ** 2).sum(axis=1), rtol=1e-12 / gap)


class TestOtherLibrariesAndPasses:
    @pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
    def test_pytorch(self, torch, send, dtype):
        X = torch.randn(6, 3000, device="cuda").to(getattr(torch, dtype)).requires_grad_().T[1:, ::2]
        assert covariance_error(cf.cov(X), exact_moments(X.detach().double().cpu().numpy())[1]) <= TOLERANCE

    def test_work_queued_on_a_side_stream_is_waited_for(self, torch, cupy, send):
        X = torch.zeros(200_000, 2, device="cuda")
        assert not cf.mean(X).any()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(200_000_000)
            assert_array_equal(cf.mean(X.add_(1)), 1)
        with cupy.cuda.Stream(non_blocking=True) as stream:
            with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
                view = cupy.asarray(X)
                torch.cuda._sleep(200_000_000)
            view += 1
            assert_array_equal(cf.mean(view), 2)

    def test_pytorch_without_cupy(self, torch):
        script = (
            "import sys; sys.modules['cupy'] = None; import torch, chanford as cf;"
            "print(cf.var((torch.arange(200_000, device='cuda') % 2).bfloat16(), ddof=0))"
        )
        assert float(subprocess.check_output([sys.executable, "-c", script])) == pytest.approx(0.25, 1e-14)

    def test_tensors_that_cannot_be_read_in_place(self, torch):
        X = torch.randn(100, 3, device="cuda")
        for tensor in (X.to(torch.float8_e4m3fn), torch.complex(X, X).conj().imag):
            assert_allclose(cf.mean(tensor), tensor.double().mean(0).cpu(), atol=1e-15)

    def test_other_passes_get_copies(self, cupy, rng):
        X, y, keys = correlated(rng, 300_000), rng.standard_normal(300_000), rng.integers(0, 4, 300_000)
        for call in (
            lambda side: cf.rolling_cov(side(X), 50, step=1000),
            lambda side: cf.GroupedCovariance().update(side(X), by=side(keys)).cov(),
            lambda side: cf.Covariance(halflife=100).update(side(X)).cov(),
            lambda side: cf.ols(side(X), side(y)).influence(side(X), side(y)).cooks_distance,
            lambda side: cf.huber(side(X), side(y)).params,
            lambda side: cf.ols(X, side(y)).params,
            lambda side: cf.Variance().update_one(side(X[0])).mean(),
        ):
            assert_allclose(call(cupy.asarray), call(np.asarray), rtol=1e-8, atol=1e-14)

    @pytest.mark.parametrize("width", [4, 768])
    def test_extra_memory(self, cupy, send, width):
        X = cupy.random.default_rng(0).random(((1 << 27) // width, width))
        X[:, 1] = X[:, 0] + 1e-6 * X[:, 1]
        y, pool = cupy.asnumpy(X[:, 2] ** 2), cupy.cuda.MemoryPool()
        with cupy.cuda.using_allocator(pool.malloc):
            cf.ols(X, y, aweights=y, nan_policy="omit")
            cf.leverage(X)
        assert pool.total_bytes() < 256 << 20

    def test_a_full_device_still_gives_a_result(self, cupy, rng):
        X, pool = correlated(rng), cupy.cuda.MemoryPool()
        sent = cupy.asarray(X)
        pool.set_limit(size=512)
        with cupy.cuda.using_allocator(pool.malloc):
            assert covariance_error(cf.cov(sent), exact_moments(X)[1]) <= TOLERANCE
