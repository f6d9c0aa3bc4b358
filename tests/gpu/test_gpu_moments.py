"""CUDA arrays: the same results and errors as on the CPU, with no copy of the rows to the host."""

import functools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from chanford.kernels.cuda import gram, layout
from chanford.sources.passes import on_device as cuda_passes
from least_squares_oracles import digits, exact_fit
from oracles import covariance_error, exact_moments, small_integer_covariance

TOLERANCE = 1e-14


def correlated(rng, rows=3000):
    return rng.standard_normal((rows, 3)) @ np.array([[1, 0.5, 0], [0, 1, -0.9], [0, 0, 0.1]])


def assert_exact(send, X, **weights):
    (mean, covariance), sent = exact_moments(X, **weights), {kind: send(w) for kind, w in weights.items()}
    assert covariance_error(cf.cov(send(X), **sent), covariance) <= TOLERANCE
    assert_allclose(cf.var(send(X), **sent), covariance.diagonal(), rtol=TOLERANCE)
    halves = cf.Covariance().update(X[:700], **{kind: w[:700] for kind, w in weights.items()})
    halves.update(send(X[700:]), **{kind: w[700:] for kind, w in sent.items()})
    assert covariance_error(halves.cov(), covariance) <= TOLERANCE
    spread = np.sqrt(exact_moments(X, ddof=0, **weights)[1].diagonal())
    for found in (cf.mean(send(X), **sent), halves.mean()):
        assert (abs(found - mean) <= np.spacing(abs(mean)) + TOLERANCE * spread).all()


class TestWithoutADevice:
    def test_the_cpu_imports_no_gpu_code(self):
        script = (
            "import sys, chanford as cf; cf.cov([[1, 2], [3, 5]]); cf.ols, cf.Regression;"
            "print([name for name in sys.modules if name.startswith(('cupy', 'chanford')) and 'cu' in "
            "name.replace('accum', '')])"
        )
        assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"

    def test_columns_are_found_through_any_strides(self):
        whole = np.arange(240.0).reshape(4, 6, 10)
        view = whole[::-1, 1::2, ::-3].transpose(0, 2, 1)
        start = view.ctypes.data - whole.ctypes.data
        columns = layout.from_row(layout.describe(start, view.shape, view.strides, view.dtype), 2)
        assert_array_equal(columns[:, layout.ADDRESS] / 8, view[2].ravel())

    @pytest.mark.parametrize("kibibytes", [99, 163, 227])
    def test_every_width_has_a_plan_that_fits(self, kibibytes):
        for width in range(1, 600):
            plans = gram._plans(width, kibibytes << 10)
            assert all(plan.shared_bytes <= kibibytes << 10 for plan in plans)
            assert width <= plans[0].strip or not plans[-1].diagonal


class TestAccuracy:
    @pytest.mark.parametrize("scale", [1e-100, 1.0, 1e100])
    @pytest.mark.parametrize("offset", [0, 1e4, -1e8, 1e12])
    def test_offsets_cost_no_digits(self, send, rng, offset, scale):
        assert_exact(send, (correlated(rng) + offset) * scale)

    @pytest.mark.parametrize(
        "shape",
        [
            lambda X, t: X + 1e9 + 1e3 * t,
            lambda X, t: np.sort(X, axis=0) + 1e10,
            lambda X, t: X * np.exp(20 * t),
            lambda X, t: X * np.exp(-20 * t),
            lambda X, t: X + 1e12 * (t > 0.5),
            lambda X, t: X * [1e-80, 1, 1e80],
        ],
        ids=["drifting", "sorted", "growing", "shrinking", "jumping", "unlike units"],
    )
    def test_data_that_changes_along_the_way(self, send, rng, shape):
        assert_exact(send, shape(correlated(rng, 20_000), np.linspace(0, 1, 20_000)[:, None]))

    @pytest.mark.parametrize("row", [0, 1, 1500, 2999])
    @pytest.mark.parametrize("size", [1e8, 1e15])
    def test_a_huge_outlier_anywhere(self, send, rng, row, size):
        X = correlated(rng) + 1e6
        X[row, :2] = size, -size
        assert_exact(send, X)

    @pytest.mark.parametrize("kinds", [["fweights"], ["aweights"], ["fweights", "aweights"]], ids="+".join)
    @pytest.mark.parametrize("order", [np.asarray, np.sort], ids=["any", "up"])
    def test_weights_over_24_orders_of_magnitude(self, send, rng, kinds, order):
        weights = {kind: order(10 ** rng.uniform(-12, 12, 3000)) for kind in kinds}
        assert_exact(send, correlated(rng) + 1e9, **weights)

    @pytest.mark.parametrize("row", [0, 5, 2999])
    def test_one_weight_that_dwarfs_the_rest(self, send, rng, row):
        aweights = np.full(3000, 1e-12)
        aweights[row] = 1e12
        assert_exact(send, correlated(rng) + 1e3, aweights=aweights)

    @pytest.mark.parametrize("first", [0.0, 1.0])
    def test_a_constant_has_exactly_no_variance(self, send, rng, first):
        X, aweights = correlated(rng), np.r_[first, rng.random(2999)]
        X[:, 1] = 0.1
        assert_exact(send, X, aweights=aweights)
        assert_array_equal(np.isnan(cf.corr(send(X))), [[0, 1, 0], [1, 1, 1], [0, 1, 0]])

    @pytest.mark.parametrize("width", [3, 16, 32, 60, 128, 300])
    def test_millions_of_equal_terms(self, cupy, send, rng, width):
        """They round the same way, so a long plain sum, as in cuBLAS, would lose two digits."""
        X = np.array([[1.0], [-1.0]]) * rng.uniform(1, 2, width)
        exact, many = exact_moments(X, ddof=0)[1], cupy.tile(send(X), ((1 << 26) // width, 1))
        assert covariance_error(cf.cov(many, ddof=0), exact) <= TOLERANCE
        assert_allclose(cf.var(many, ddof=0), exact.diagonal(), rtol=TOLERANCE)

    @pytest.mark.parametrize("dtype", ["i8", "u8"])
    def test_integers_beyond_float64_keep_their_digits(self, cupy, dtype):
        X = 1_700_000_000_000_000_000 + cupy.arange(100_000, dtype=dtype)
        exact, table = 100_000 * 100_001 / 12, cupy.tile(X[:, None], 60)
        assert (cf.var(X), cf.cov(X).item()) == (exact, exact)
        assert_array_equal(cf.cov(table), exact)
        batches = functools.reduce(cf.Covariance.update, cupy.split(table, 10), cf.Covariance())
        assert_allclose(batches.cov(), exact, rtol=TOLERANCE)
        assert_allclose(cf.leverage(X[:, None]), cf.leverage(np.arange(100_000)[:, None]), rtol=1e-12)

    def test_known_pitfalls(self, cupy, send):
        assert cf.var(send([4_000_000_000, 4_000_000_002, 4_000_000_004])) == 4
        assert cf.mean(send([16777216, 1, 1, 1, 1], "f4")) == 3355444
        assert (cf.mean(send([32768] * 3, "f2")), cf.var(send([32768] * 3, "f2"))) == (32768, 0)
        huge = cf.Covariance().update(send([[1e308], [1e308]]))
        assert (huge.mean(), huge.var(), cf.mean(send([1e308, 1e308]))) == (1e308, 0, 1e308)
        assert_allclose(cf.corr(send([[1, 1], [2, 1 + 2**-52]])), 1, rtol=1e-15)
        assert np.isnan(cf.var(send([1, 2, 4]), fweights=[0.1, 0.2, 0.2]))
        many = cf.Variance().update(cupy.broadcast_to(send(0.001, "f4"), (2**31 + 5,)))
        assert (many.count, many.mean(), many.var()) == (2**31 + 5, float(np.float32(0.001)), 0)


class TestLayouts:
    @pytest.mark.parametrize("width", [1, 2, 8, 9, 16, 17, 32, 33, 64, 65, 96, 97, 128, 129, 257, 768, 4500])
    def test_every_tile(self, send, rng, width):
        for rows in (2, 131, 3_000_001 // width):
            X = rng.integers(-3, 4, (rows, width)).astype(float)
            exact = small_integer_covariance(X) if rows < 1e6 else np.atleast_2d(np.cov(X.T))
            assert_allclose(cf.cov(send(X)), exact, atol=1e-12)
            assert_allclose(cf.var(send(X)), exact.diagonal(), atol=1e-12)

    @pytest.mark.parametrize("dtype", ["f4", "f2", "i1", "u2", "i4", "i8", "u8", "?"])
    def test_every_dtype(self, send, rng, dtype):
        X = rng.integers(0 if dtype == "u8" else -100, 100, (500, 5)).astype(dtype)
        assert covariance_error(cf.cov(send(X)), exact_moments(X)[1]) <= TOLERANCE

    @pytest.mark.parametrize(
        "view",
        [lambda X: X.T, lambda X: X[::-2, ::-3], lambda X: X[5:, 7], lambda X: X.reshape(50, 8, -1)[:, ::2]],
        ids=["by column", "backwards", "one column", "images"],
    )
    def test_any_strides(self, send, rng, view):
        X = rng.standard_normal((400, 150))
        assert_allclose(cf.var(view(send(X))), view(X).var(axis=0, ddof=1), rtol=1e-13)
        if view(X).ndim == 2:
            assert_allclose(cf.cov(view(send(X))), np.cov(view(X).T), atol=1e-14)

    @pytest.mark.parametrize("dtype", ["f4", "f2"])
    def test_subnormal_values(self, send, dtype):
        least = float(np.finfo(dtype).smallest_subnormal)
        assert cf.mean(send(np.array([least, 3 * least], dtype))) == 2 * least

    def test_mixed_dtypes_from_either_side(self, send, rng):
        X, Y = rng.standard_normal((5000, 140)).astype("f4"), rng.integers(-9, 9, (5000, 2), "i2")
        f, a, columns = rng.integers(0, 3, 5000, "u1"), rng.random(5000), [*range(139, 0, -1)]
        exact = np.cov(np.c_[X[:, columns], Y].T, fweights=f, aweights=a, dtype=float)
        for left, right in ((send, np.asarray), (np.asarray, send)):
            options = {"fweights": left(f), "aweights": right(a), "columns": columns}
            assert_allclose(cf.cov(send(X), left(Y), **options), exact, atol=1e-12)
            assert_allclose(cf.cross_cov(send(X), left(Y), **options), exact[:139, 139:], atol=1e-13)

    def test_chunks_from_an_iterator(self, send, rng):
        X, y = rng.standard_normal((3000, 4)), rng.standard_normal(3000)
        pairs = [(send(X[:1000]), send(y[:1000])), (X[1000:2000], y[1000:2000]), (send(X[2000:]), y[2000:])]
        assert covariance_error(cf.cov(iter(pairs)), exact_moments(X)[1]) <= TOLERANCE
        assert digits(cf.ols(iter(pairs)).params, exact_fit(X, y)[0]) >= 12
        assert_allclose(cf.leverage([X for X, _ in pairs]), cf.leverage(X), rtol=1e-12)

    def test_several_chunks(self, send, rng, monkeypatch, tmp_path):
        monkeypatch.setattr(cuda_passes, "_MOST_VALUES", 1000)
        X = correlated(rng) + 1e9
        assert_exact(send, X, aweights=rng.random(3000))
        assert_allclose(cf.leverage(send(X), out=tmp_path / "h.npy"), cf.leverage(X), rtol=1e-11)

    def test_any_cuda_array_interface(self, send, rng):
        class Foreign:
            def __init__(self, array):
                self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__

        X = correlated(rng)
        assert covariance_error(cf.cov(Foreign(send(X))), exact_moments(X)[1]) <= TOLERANCE

    def test_calls_from_several_threads(self, send, rng):
        X = send(rng.standard_normal((100_000, 40)))
        with ThreadPoolExecutor(4) as pool:
            for found in pool.map(cf.cov, [X] * 8):
                assert_array_equal(found, cf.cov(X))


class TestMissingAndBad:
    @pytest.fixture
    def gaps(self, rng):
        X, f, a = rng.standard_normal((4000, 11)) + 1e6, rng.integers(0, 3, 4000) * 1.0, rng.random(4000)
        X[rng.random(X.shape) < 0.02], f[::50], a[::70], a[::90] = np.nan, np.nan, np.nan, 0
        X[f == 0, 3], X[0] = np.inf, np.nan
        return X, {"fweights": f, "aweights": a}

    @pytest.mark.parametrize("kind", [cf.Variance, cf.Covariance])
    def test_omitted_rows_and_cells(self, send, gaps, kind):
        X, weights = gaps
        ours, theirs = (kind(nan_policy="omit").update(each, **weights) for each in (send(X), X))
        assert_array_equal([ours.count, ours.n_omitted], [theirs.count, theirs.n_omitted])
        assert_allclose([ours.var(), ours.mean()], [theirs.var(), theirs.mean()], rtol=TOLERANCE)

    def test_omitted_rows_in_least_squares(self, send, gaps):
        X, options = gaps[0], {"nan_policy": "omit", **gaps[1]}
        ours, theirs = (cf.ols(each[:, 1:], each[:, 0], **options) for each in (send(X), X))
        for name in ("params", "bse", "nobs", "llf"):
            assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-11)
        assert_allclose(cf.leverage(send(X), **options), cf.leverage(X, **options), rtol=1e-12)
        X[np.isinf(X)] = np.nan
        assert_allclose(ours.predict(send(X[:, 1:])), ours.predict(X[:, 1:]), rtol=1e-14)

    def test_a_column_with_no_values(self, send):
        assert_array_equal(cf.var(send([[np.nan, 1], [np.nan, 3]]), nan_policy="omit"), [np.nan, 2])

    @pytest.mark.parametrize("policy", ["raise", "omit"])
    @pytest.mark.parametrize("call", [cf.var, cf.cov, cf.leverage, lambda X, **k: cf.ols(X, X[:, 0], **k)])
    def test_errors_are_those_of_the_cpu(self, cupy, rng, call, policy):
        def fault(cell=0.0, weight=1.0, other=0.0):
            X, weights = correlated(rng), np.ones(3000)
            X[1234, 1:], weights[1234] = (cell, other), weight
            return X, weights

        cases = [fault(np.inf), fault(np.inf, other=np.nan), fault(1e200), fault(weight=-1.0)]
        cases += [fault(weight=np.inf), (correlated(rng), np.zeros(3000)), (correlated(rng), np.ones(5))]
        cases += [(np.ones((9, 2), complex), np.ones(9)), (np.ones((0, 2)), np.ones(0))]
        for X, weights in cases + [fault(np.nan), fault(weight=np.nan)] * (policy == "raise"):
            errors = []
            for side in (np.asarray, cupy.asarray):
                with pytest.raises((TypeError, ValueError)) as caught:
                    call(side(X), aweights=side(weights), nan_policy=policy)
                errors.append((caught.type, str(caught.value)))
            assert errors[0] == errors[1]

    def test_a_bad_row_is_found_without_copying_the_others(self, cupy, copied):
        X, accumulator = cupy.ones((20_000_000, 4)), cf.Covariance()
        X[[15_000_001, 19_000_000], [2, 0]] = np.nan
        with pytest.raises(ValueError, match="NaN at row 15000001, column 2"):
            accumulator.update(X)
        assert (accumulator.count, len(copied)) == (0, 1)
        assert copied[0] < 1_000_000

    def test_a_bad_row_to_predict(self, cupy):
        with pytest.raises(ValueError, match="NaN at row 1, column 0"):
            cf.ols([0, 1, 2], [1, 3, 4]).predict(cupy.asarray([1, np.nan]))

    @pytest.mark.parametrize("scale", [1e-200, 1e200])
    def test_weights_whose_squares_leave_float64(self, cupy, rng, scale):
        assert_exact(cupy.asarray, correlated(rng), aweights=scale * rng.random(3000))
