"""Exact products of 8-bit integers, and `arithmetic="float32"`."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from oracles import covariance_error, exact_moments, small_integer_covariance


def any_values(rng, dtype, shape):
    return rng.random(shape) < 0.3 if dtype is bool else rng.integers(0, 256, shape, np.uint8).view(dtype)


class TestEightBits:
    @pytest.mark.parametrize("dtype", [np.int8, np.uint8, bool])
    @pytest.mark.parametrize("shape", [(257, 32), (2049, 49), (1001, 145), (2100, 700)])
    @pytest.mark.parametrize("order", ["C", "F"])
    def test_one_chunk_is_exact(self, rng, dtype, shape, order):
        X = np.asarray(any_values(rng, dtype, shape), order=order)
        total, expected = cf.Covariance().update(X), small_integer_covariance(X)
        assert_allclose(total.cov(), expected, rtol=1e-15)  # in each entry, however near zero
        assert_array_equal(total.mean(), X.sum(axis=0) / len(X))
        assert total.count == total.weight == len(X)

    @pytest.mark.parametrize("dtype", [np.int8, np.uint8, bool])
    def test_chunks_round_only_in_their_merges(self, rng, dtype):
        X = any_values(rng, dtype, (45_000, 145))
        assert covariance_error(cf.cov(X), small_integer_covariance(X)) < 1e-15

    def test_the_largest_values_never_overflow(self):
        rows = 5_000_001
        X = np.broadcast_to(np.uint8(255) - (np.arange(rows) == 7).astype(np.uint8)[:, None], (rows, 32))
        assert_allclose(cf.cov(X), 1 / rows, rtol=1e-14)
        assert not cf.cov(np.broadcast_to(np.int8(-128), (rows, 32))).any()

    def test_mixed_dtypes_strides_and_routes(self, rng):
        X = np.c_[any_values(rng, np.int8, (9000, 40)), any_values(rng, np.uint8, (9000, 31))]
        left, right = X[:, :40].astype(np.int8), X[:, 40:].astype(np.uint8)
        expected = small_integer_covariance(X)
        for found in (
            cf.cov(left[::-1], right[::-1]),
            cf.cov(pd.concat([pd.DataFrame(left), pd.DataFrame(right)], axis=1, ignore_index=True)),
            cf.cov(da.from_array(left, (2000, 40)), da.from_array(right, (2000, 31))),
            cf.cov(left, right, nan_policy="omit"),
        ):
            assert covariance_error(found, expected) < 1e-15
        assert_allclose(cf.cross_cov(left, right), expected[:40, 40:], rtol=0, atol=1e-11)

    def test_it_merges_with_other_rows(self, rng):
        X, f = any_values(rng, np.uint8, (1000, 40)), np.r_[np.ones(600), rng.integers(0, 3, 400)]
        total = cf.Covariance().update(X[:600]).update(X[600:], fweights=f[600:])
        assert covariance_error(total.cov(), exact_moments(X, f)[1]) < 1e-14

    def test_least_squares(self, rng):
        X, y = any_values(rng, np.int8, (3000, 40)), any_values(rng, bool, 3000)
        expected = np.linalg.lstsq(np.c_[np.ones(3000), X], y)[0]
        assert_allclose(cf.Regression().update(X, y).fit().params, expected, rtol=0, atol=1e-14)

    @pytest.mark.parametrize("dtype", [np.int8, np.uint8, bool])
    @pytest.mark.parametrize("shape", [(300, 33), (17_000, 50), (700, 200)])
    def test_pairs_with_gaps(self, rng, dtype, shape):
        X, mask = any_values(rng, dtype, shape), rng.random(shape) < 0.2
        mask[:, 3], mask[1:, 4], mask[::2, 5], mask[1::2, 6], X[:, 7] = True, True, True, True, 1
        frame = pd.DataFrame(np.where(mask, np.nan, X))
        for data in (np.ma.array(X, mask=mask), frame):
            assert_allclose(cf.corr(data, nan_policy="pairwise"), frame.corr(), rtol=0, atol=1e-13)
            assert_allclose(cf.cov(data, nan_policy="pairwise"), frame.cov(), rtol=1e-13, atol=1e-10)

    @pytest.mark.parametrize("odd", [0.5, 1e-20, 300, -129])
    def test_pairs_with_one_value_that_does_not_fit(self, rng, odd):
        X = rng.integers(0, 3, (20_000, 33)) * (np.arange(33) < 32) * 1.0
        X[-1, -1], X[5, 0] = odd, np.nan
        found = cf.corr(X, nan_policy="pairwise")
        assert_allclose(found, pd.DataFrame(X).corr(), rtol=0, atol=1e-13)

    def test_pairs_refuse_infinity(self):
        (X := np.ones((300, 40)))[200, 9] = np.inf
        with pytest.raises(ValueError, match="infinity at row 200, column 9"):
            cf.cov(X, nan_policy="pairwise")


def error_of(found, X, **weights):
    return covariance_error(found, np.cov(X - X[0], rowvar=False, **weights))


class TestFloat32:
    @pytest.mark.parametrize(
        ("dtype", "offset", "scale"),
        [
            ("f4", 0, 1),
            ("f4", 1e7, 1),
            ("f4", 0, 1e37),
            ("f4", 0, 1e-38),
            ("f8", 1e12, 1),
            ("f8", 0, 1e100),
            ("f8", 0, 1e-100),
            ("f2", 100, 1),
            ("i8", 0, 1e6),
        ],
    )
    @pytest.mark.parametrize("shape", [(300, 97), (9000, 130), (1100, 700)])
    def test_any_offset_and_scale(self, rng, dtype, offset, scale, shape):
        X = (offset + scale * (rng.normal(size=shape) + rng.normal(size=(shape[0], 1)))).astype(dtype)
        assert 1e-12 < error_of(cf.cov(X, arithmetic="float32"), X.astype(float)) < 1e-6

    @pytest.mark.parametrize("rows", [512, 4096])
    def test_equal_terms_which_all_round_one_way(self, rng, rows):
        X = np.resize([1.0, -1.0], rows)[:, None] * rng.uniform(1, 2, 600)
        assert error_of(cf.cov(X, arithmetic="float32"), X) < 1e-6

    def test_length_drift_outliers_and_constants(self, rng):
        X = rng.standard_normal((200_000, 96), np.float32)
        X[:, 0], X[:, 1], X[77, 2] = np.arange(len(X)), 0.1, 1e15
        assert error_of(cf.cov(X, arithmetic="float32"), X.astype(float)) < 1e-6

    def test_long_integers(self, rng):
        X = rng.integers(0, 9, (400, 100))
        assert error_of(cf.cov(X + 2**62, arithmetic="float32"), X) < 1e-6

    def test_weights_and_gaps(self, rng):
        X, f, a = rng.normal(size=(900, 100)), rng.integers(0, 3, 900), 10 ** rng.uniform(-60, -50, 900)
        X[5::50, 7], f[5::50] = np.nan, 1
        kept = ~np.isnan(X[:, 7])
        total = cf.Covariance("omit", arithmetic="float32").update(X, f, a)
        assert error_of(total.cov(), X[kept], fweights=f[kept], aweights=a[kept]) < 1e-6
        assert (total.count, total.n_omitted) == (f[kept].sum(), 18)
        assert_allclose(total.mean(), np.average(X[kept], 0, (f * a)[kept]), rtol=0, atol=1e-14)
        with pytest.raises(ValueError, match="NaN at row 5, column 7"):
            cf.cov(X, arithmetic="float32")

    def test_corr_and_cross_cov(self, rng):
        X = rng.standard_normal((1000, 170), np.float32)
        assert_allclose(cf.corr(X, arithmetic="float32"), np.corrcoef(X.T), rtol=0, atol=1e-6)
        found = cf.cross_cov(X[:, :100], X[:, 100:], arithmetic="float32")
        assert_allclose(found, np.cov(X.T)[:100, 100:], rtol=0, atol=1e-6)

    @pytest.mark.parametrize(
        "call",
        [
            cf.cov,
            cf.corr,
            lambda X, **given: cf.cross_cov(X, X, **given),
            lambda X, **given: cf.Covariance(**given).update(X).cov(),
        ],
    )
    def test_every_call_uses_the_argument(self, rng, call):
        X = rng.normal(size=(300, 100))
        assert 1e-10 < abs(call(X, arithmetic="float32") - call(X)).max() < 1e-6

    def test_a_state_never_inverts_noise(self, rng, tmp_path):
        X = rng.normal(size=(2000, 100))
        assert_allclose(
            cf.Covariance(arithmetic="float32").update(X).precision(), np.linalg.inv(np.cov(X.T)), atol=1e-5
        )
        for seed in range(8):
            X[:, 0] = X[:, 1:] @ np.random.default_rng(seed).normal(size=99)
            coarse = cf.Covariance(arithmetic="float32").update(X)
            coarse.save(tmp_path / "state")
            merged = cf.Covariance().update(X[:500]).merge(coarse)
            for total in (coarse, cf.load(tmp_path / "state"), pickle.loads(pickle.dumps(merged))):
                with pytest.raises(ValueError, match="singular"):
                    total.precision()
                with pytest.raises(cf.PrecisionError, match="float32"):
                    total.remove(X[:5])
        assert cf.load(tmp_path / "state").arithmetic == "float32"
        assert np.isfinite(coarse.shrunk(0.01).precision()).all()

    def test_bad_arguments(self):
        for call in (lambda: cf.Covariance(arithmetic="fast"), lambda: cf.cov(np.eye(3), arithmetic=None)):
            with pytest.raises(ValueError, match="arithmetic must be"):
                call()
        with pytest.raises(ValueError, match="pairwise"):
            cf.corr(np.eye(3), nan_policy="pairwise", arithmetic="float32")


@pytest.mark.parametrize("width", [100, 600, 700])
def test_the_threads_change_no_bit(rng, width):
    X = any_values(rng, np.int8, (5000, width))
    for data, options in ((X, {}), (X, {"nan_policy": "pairwise"}), (X / 3, {"arithmetic": "float32"})):
        assert_array_equal(*(cf.cov(data, threads=threads, **options) for threads in (1, 5)))


@pytest.mark.parametrize("rows", [300, 4100, 8000, 23_000])
@pytest.mark.parametrize(("level", "noise"), [(0, 0), (3.3, 0), (0, 1e-4), (0, 2.4e-4)])
def test_a_spike_keeps_six_digits_in_float32(rows, level, noise, rng):
    X = level + noise * rng.normal(size=(rows, 96))
    X[0] += np.linspace(1, 2, 96)
    np.testing.assert_allclose(cf.cov(X, arithmetic="float32"), np.cov(X.T), rtol=1e-6)
