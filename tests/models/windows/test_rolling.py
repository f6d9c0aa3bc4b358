import numpy as np
import pandas as pd
import pytest

import chanford as cf
from oracles import covariance_error, exact_moments


def fresh(X, window, rows):
    """Two passes over each window, in long double."""
    for t in rows:
        part = X[max(0, int(t) + 1 - (window or len(X))) : t + 1].astype(np.longdouble)
        part = part - part[0]
        part -= part.mean(axis=0)
        yield (part.T @ part / (len(part) - 1)).astype(float)


def assert_fresh(X, window, step=1, sample=150):
    found = cf.rolling_cov(X, window, min_periods=2, step=step)
    assert found.shape == (len(X[::step]), X.shape[1], X.shape[1])
    assert np.isnan(found[0]).all()
    chosen = np.random.default_rng(0).permutation(np.arange(1, len(found)))[:sample]
    for k, expected in zip(chosen, fresh(X, window, chosen * step), strict=True):
        assert covariance_error(found[k], expected) < 1e-14, k


def stacked(frame, width):
    return frame.to_numpy().reshape(-1, width, width)


def with_gaps(rng, rows, width):
    X = rng.normal(size=(rows, width))
    X[rng.random(rows) < 0.1] = np.nan
    return X


@pytest.mark.parametrize(
    ("values", "window", "last"),
    [([1e10, 1, 2, 3], 3, 1), ([7, 0.1, 0, 0, 0], 3, 0), ([5, np.nan, np.nan, 1, 3], 2, 2)],
)
def test_hard_cases(values, window, last):
    assert cf.rolling_cov(values, window, nan_policy="omit")[-1, 0, 0] == last


@pytest.mark.parametrize("window", [2, 3, 64, 65, 127, 250, 331, 1201, 5000, 10**30, None])
@pytest.mark.parametrize("step", [1, 7, 300])
def test_equals_a_fresh_computation(rng, window, step):
    X = 1e9 + rng.normal(size=(2500, 3))
    X[::400] *= 1e6
    assert_fresh(X, window, step)


@pytest.mark.parametrize("width", [1, 2, 3, 4, 9, 47, 50])
def test_any_width(rng, width):
    assert_fresh(rng.normal(size=(400, width)), 150, sample=30)


@pytest.mark.parametrize(("window", "step"), [(250, 1), (40_000, 3), (150_001, 1000), (None, 1)])
def test_across_chunks_and_threads(rng, window, step):
    X = rng.normal(size=(330_000, 2)).cumsum(axis=0)
    assert_fresh(X, window, step, sample=12)
    one, three = (cf.rolling_cov(X, window, step=step, threads=threads) for threads in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_a_constant_window_is_exactly_zero(rng):
    X = np.vstack([1e12 * rng.normal(size=(333, 2)), np.full((900, 2), 0.1)])
    assert not cf.rolling_cov(X, 250)[333 + 249 :].any()
    assert np.isnan(cf.rolling_corr(X, 250)[333 + 249 :]).all()


@pytest.mark.parametrize("min_periods", [None, 2, 15])
def test_rolling_agrees_with_pandas(rng, min_periods):
    X = with_gaps(rng, 300, 3)
    theirs = pd.DataFrame(X).rolling(20, min_periods)
    for ours, expected in [(cf.rolling_cov, theirs.cov()), (cf.rolling_corr, theirs.corr())]:
        np.testing.assert_allclose(
            ours(X, 20, min_periods, nan_policy="omit"), stacked(expected, 3), atol=1e-10
        )


@pytest.mark.parametrize("halflife", [0.7, 10, 1e4])
@pytest.mark.parametrize("step", [1, 5])
def test_ewm_agrees_with_pandas(rng, halflife, step):
    X = with_gaps(rng, 700, 3)
    theirs, options = (
        pd.DataFrame(X).ewm(halflife=halflife, min_periods=4),
        {"min_periods": 4, "nan_policy": "omit"},
    )
    for found, expected in [
        (cf.ewm_cov(X, halflife, step, **options), theirs.cov()),
        (cf.ewm_cov(X, halflife, step, ddof=0, **options), theirs.cov(bias=True)),
        (cf.ewm_corr(X, halflife, step, **options), theirs.corr()),
    ]:
        np.testing.assert_allclose(found, stacked(expected, 3)[::step], atol=1e-12)


@pytest.mark.parametrize("halflife", [0.2, 30])
def test_ewm_is_exact_far_from_the_origin(rng, halflife):
    X = 1e12 + rng.normal(size=(150, 2))
    expected = exact_moments(X, None, 0.5 ** (np.arange(150)[::-1] / halflife))[1]
    assert covariance_error(cf.ewm_cov(X, halflife)[-1], expected) < 1e-14


@pytest.mark.parametrize("halflife", [1e-4, 0.1, 10])
def test_ewm_through_gaps_and_idle_input(rng, halflife):
    X = rng.normal(size=(50, 2))
    found = cf.ewm_cov(
        np.vstack([X, np.full((20_000, 2), np.nan), np.zeros((20_000, 2)), X]), halflife, nan_policy="omit"
    )
    assert covariance_error(found[20_049], found[49]) < 1e-13
    assert not found[40_049].any()
    assert covariance_error(found[-1], cf.ewm_cov(np.vstack([np.zeros((900, 2)), X]), halflife)[-1]) < 1e-14


def test_pandas_in_gives_the_frame_that_pandas_gives(rng):
    frame = pd.DataFrame(rng.normal(size=(30, 2)), pd.date_range("2020", periods=30, name="day"), ["b", "a"])
    pd.testing.assert_frame_equal(cf.rolling_cov(frame, 5), frame.rolling(5).cov())
    pd.testing.assert_frame_equal(cf.ewm_corr(frame, 5), frame.ewm(halflife=5).corr())


@pytest.mark.parametrize("window", [3, 100, 400, None])
def test_chunks_of_any_length_change_no_bit(rng, window):
    X = rng.normal(size=(1500, 2))
    chunks = np.split(X, np.sort(np.r_[0, 1, 2, 2, rng.integers(1500, size=60)]))
    np.testing.assert_array_equal(
        cf.rolling_cov(iter(chunks), window, step=2), cf.rolling_cov(X, window, step=2)
    )
    np.testing.assert_array_equal(cf.ewm_cov(iter(chunks), window or 0.1), cf.ewm_cov(X, window or 0.1))


def test_dask(rng):
    X = rng.normal(size=(900, 2))
    lazy = pytest.importorskip("dask.array").from_array(X, 130)
    np.testing.assert_array_equal(cf.rolling_cov(lazy, 250, step=3), cf.rolling_cov(X, 250, step=3))
    np.testing.assert_array_equal(cf.rolling_ols(*lazy.T, 250).params, cf.rolling_ols(*X.T, 250).params)
    for call in (
        lambda X: cf.cov(X, nan_policy="pairwise"),
        lambda X: cf.Covariance(halflife=99).update(X).cov(),
    ):
        assert covariance_error(call(lazy), call(X)) < 1e-14


def test_dask_partitions_longer_than_they_claim(rng):
    X = rng.normal(size=(90, 2))
    lazy = pytest.importorskip("dask.array").from_array(X, -1).map_blocks(lambda x: x.repeat(50, axis=0))
    np.testing.assert_array_equal(
        cf.rolling_cov(lazy, 70).compute(), cf.rolling_cov(X.repeat(50, axis=0), 70)
    )


def test_weights(rng):
    X, f, a = rng.normal(size=(200, 2)), rng.integers(0, 3, 200), rng.random(200)
    found = cf.rolling_cov(np.where(f[:, None] > 0, X, np.inf), 150, 2, fweights=f, aweights=a)
    assert covariance_error(found[-1], exact_moments(X[-150:], f[-150:], a[-150:])[1]) < 1e-14


@pytest.mark.parametrize("width", [1, 2, 3, 4])
@pytest.mark.parametrize("window", [40, 700])
def test_weights_of_one_change_nothing(rng, width, window):
    X, options = 1e9 + with_gaps(rng, 1500, width), {"min_periods": 2, "nan_policy": "omit"}
    for call in (cf.rolling_cov, cf.rolling_corr, cf.ewm_cov):
        np.testing.assert_array_equal(
            call(X, window, aweights=np.ones(1500), **options), call(X, window, **options)
        )


@pytest.mark.parametrize("width", [1, 3, 4, 50])
def test_overflow_in_any_column(width):
    X = np.full((9, width), 1e200)
    assert not cf.rolling_cov(X, 3)[2:].any()
    X[5, -1] = 0
    for call in (cf.rolling_corr, cf.ewm_cov):
        with pytest.raises(ValueError, match="overflow"):
            call(X, 3)
        with pytest.raises(ValueError, match="overflow"):
            call(X[:5], 3, fweights=np.full(5, 1e308))


def test_out(rng, tmp_path):
    X = rng.normal(size=(3000, 40)).astype(np.float32)
    expected = cf.rolling_cov(X, 300, step=2)
    np.testing.assert_array_equal(cf.rolling_cov(X, 300, step=2, out=tmp_path / "out.npy"), expected)
    out = np.empty_like(expected)
    assert cf.rolling_cov(X, 300, step=2, out=out) is out
    np.testing.assert_array_equal(out, expected)


def test_no_rows():
    assert cf.rolling_cov(np.empty((0, 2)), 3).shape == (0, 2, 2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda X: cf.rolling_cov(X, 0), ValueError, "window must be positive"),
        (lambda X: cf.rolling_corr(X, 2.5), TypeError, "window must be a whole number"),
        (lambda X: cf.rolling_cov(X, 2, min_periods=3), ValueError, "can never be met"),
        (lambda X: cf.rolling_cov(X, 2, step=-1), ValueError, "step must be positive"),
        (lambda X: cf.ewm_cov(X, halflife=0), ValueError, "halflife must be a positive"),
        (lambda X: cf.ewm_corr(X * [1, np.nan], 1), ValueError, "NaN at row 0, column 1"),
        (lambda X: cf.rolling_cov(X + np.inf, 2, nan_policy="omit"), ValueError, "infinity at row 0"),
        (lambda X: cf.rolling_cov(X, 2, aweights=[1, -1, 1]), ValueError, "negative weight"),
        (lambda X: cf.rolling_cov(X * 1e200, 2), ValueError, "overflow"),
        (lambda X: cf.ewm_cov(np.broadcast_to(1.0, (10**9, 999)), 2), MemoryError, "step=.*out="),
        (lambda X: cf.rolling_ols(np.ones((3, 10**6)), X[:, 0], 2), MemoryError, "transposed"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(np.arange(6.0).reshape(3, 2))
