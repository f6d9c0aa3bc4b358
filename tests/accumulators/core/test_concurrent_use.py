"""Shared accumulators and Ctrl-C, beyond the moments that test_processes.py covers."""

import contextlib
import gc
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf


@pytest.fixture
def parts(rng):
    return rng.random((8, 40_000, 5))


def on_eight_threads(add, parts):
    """Each thread adds one large piece and 50 small ones, and Python switches threads as often as it can."""

    def add_all(part):
        for piece in np.split(part, range(4, 204, 4)):
            add(piece[:, 1:], piece[:, 0])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(add_all, parts))
    finally:
        sys.setswitchinterval(interval)
    rows = np.vstack(parts)
    return rows[:, 1:], rows[:, 0]


def lstsq(X, y):
    return np.linalg.lstsq(np.c_[np.ones(len(X)), X], y)[0]


@pytest.mark.parametrize("windowed", [False, True])
def test_threads_that_share_a_regression_lose_no_row(parts, windowed):
    shared = cf.Window(cf.Regression(), updates=8 * 51 * 2) if windowed else cf.Regression()

    def add(X, y):
        shared.update(X[1:], y[1:]).update_one(X[0], y[0])
        assert (shared.current if windowed else shared).count >= len(X)

    X, y = on_eight_threads(add, parts)
    fit = (shared.current if windowed else shared).fit()
    assert fit.nobs == len(X)
    assert_allclose(fit.params, lstsq(X, y), rtol=0, atol=1e-13)


def test_a_shared_window_drops_only_whole_updates(parts):
    shared = cf.Window(cf.Covariance(), updates=5)

    def add(X, y):
        assert shared.update(X[:4]).current.count in (4, 8, 12, 16, 20)

    on_eight_threads(add, parts)
    assert shared.current.count == 20


def test_threads_that_share_groups_lose_no_row(parts):
    covariances, regressions = cf.GroupedCovariance(), cf.GroupedRegression()

    def add(X, y):
        covariances.update(X, by=(y * 50).astype(int))
        regressions.update(X, y, by=(y * 50).astype(int))

    X, y = on_eight_threads(add, parts)
    groups = [(y * 50).astype(int) == key for key in range(50)]
    assert_array_equal(covariances.count, np.sum(groups, axis=1))
    assert_allclose(covariances.cov(), [np.cov(X[rows].T) for rows in groups], rtol=0, atol=1e-14)
    assert_allclose(
        regressions.fit().params, [lstsq(X[rows], y[rows]) for rows in groups], rtol=0, atol=1e-13
    )


@contextlib.contextmanager
def interrupted():
    """Press Ctrl-C during a long job. The limit is in processor time, so that a busy machine meets it."""
    if not hasattr(signal, "pthread_kill"):
        pytest.skip("needs POSIX signals")
    main, pressed = threading.get_ident(), []

    def press():
        pressed.append(time.process_time())
        signal.pthread_kill(main, signal.SIGINT)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    timer = threading.Timer(0.2, press)
    gc.disable()  # Hypothesis has a callback there, and Python drops what a callback raises
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            yield
        assert time.process_time() - pressed[0] < 0.5
    finally:
        timer.cancel()
        gc.enable()
        signal.signal(signal.SIGINT, earlier)


@pytest.mark.filterwarnings("ignore::chanford.CollinearityWarning")
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("width", [4, 200])
def test_ctrl_c_stops_ols(rng, width, threads):
    cf.ols(np.repeat(rng.random((300, width)), 2, axis=1)[:, ::2], rng.random(600)[::2])
    X = np.broadcast_to(rng.random(width), (2**32 // width, width))
    rows = (1 << 22) // width  # several chunks, so that the merge is compiled too
    cf.ols(X[:rows], X[:rows, 0], threads=threads)
    with interrupted():
        cf.ols(X, X[:, 0], threads=threads)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("window", "step"), [(100, 1000), (10**6, 10**5)])
def test_ctrl_c_stops_rolling_cov(rng, window, step, threads):
    X = np.broadcast_to(rng.random(4), (2**29, 4))
    cf.rolling_cov(X[:3_000_000], window, step=step, threads=threads)  # compiles every kernel of the job
    with interrupted():
        cf.rolling_cov(X, window, step=step, threads=threads)


@pytest.mark.parametrize("kind", ["npy", "csv", "parquet"])
def test_ctrl_c_stops_a_file_read_and_changes_nothing(rng, tmp_path, kind):
    X, path = rng.random((100_000, 4)), tmp_path / f"rows.{kind}"
    if kind == "npy":
        np.save(path, X)
    else:
        frame = pytest.importorskip("polars").DataFrame(X)
        getattr(frame, f"write_{kind}")(path)
    accumulator = cf.Covariance().update(path)
    accumulator.copy().update([path, path], threads=2)
    before = accumulator.cov()
    for number in range(3000):
        (tmp_path / f"{number}.{kind}").hardlink_to(path)
    with interrupted():
        accumulator.update(tmp_path, threads=2)
    assert accumulator.count == len(X)
    assert_array_equal(accumulator.cov(), before)
