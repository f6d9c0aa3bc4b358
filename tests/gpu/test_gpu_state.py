"""Accumulators whose state stays on a GPU behave as any other."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from chanford.accumulators.covariance import cuda_backlog, cuda_moments
from chanford.kernels.cuda import gram, scatter
from oracles import covariance_error, exact_moments

TOLERANCE = 1e-14
KINDS = pytest.mark.parametrize("kind", [cf.Variance, cf.Covariance])


@pytest.fixture
def fetched(monkeypatch):
    """The width of each scatter that has come to the host."""
    widths, on_host = [], scatter.on_host

    def counting(states):
        widths.extend([states.width] if isinstance(states, scatter.DeviceState) else [])
        return on_host(states)

    monkeypatch.setattr(scatter, "on_host", counting)
    return widths


@pytest.fixture
def small(monkeypatch):
    """Shelves of 64 KiB, and scatters that stay on the device however narrow they are."""
    for module in (cuda_backlog, cuda_moments):
        monkeypatch.setattr(module, "SHELF_BYTES", 1 << 16)
    monkeypatch.setattr(gram, "_FEW_COLUMNS", 0)


def fill(accumulator, X, size=100):
    for start in range(0, len(X), size):
        accumulator.update(X[start : start + size])
    return accumulator


def is_waiting(accumulator):
    return isinstance(getattr(accumulator._held.summary, "_content", None), cuda_backlog.Backlog)


def assert_holds(accumulator, X, **weights):
    mean, covariance = exact_moments(X, **weights)
    if isinstance(accumulator, cf.Covariance):
        assert covariance_error(accumulator.cov(), covariance) <= TOLERANCE
    spread = np.sqrt(covariance.diagonal())
    assert (abs(accumulator.mean() - mean) <= np.spacing(abs(mean)) + TOLERANCE * spread).all()
    assert_allclose(accumulator.var(), covariance.diagonal(), rtol=TOLERANCE)
    assert accumulator.count == len(X)


@pytest.mark.usefixtures("small")
class TestBatches:
    @KINDS
    @pytest.mark.parametrize("drift", [0, 1e3])
    def test_offsets_cost_no_digits(self, send, rng, kind, drift):
        X = rng.standard_normal((9000, 5)) + 1e12 + drift * np.arange(9000)[:, None]
        accumulator = fill(kind(), send(X))
        assert is_waiting(accumulator)
        assert_holds(accumulator, X)

    @pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64"])
    @pytest.mark.parametrize(
        "columns", [slice(8), slice(4), slice(2, 8), slice(1, 4), slice(0, 8, 2)], ids=str
    )
    def test_any_floats_and_strides(self, torch, send, dtype, columns):
        X = (torch.randn(6000, 8, device="cuda") + 3).to(getattr(torch, dtype))[::2, columns]
        accumulator = fill(cf.Covariance(), X)
        assert is_waiting(accumulator) == (columns.step is None)
        assert_holds(accumulator, X.double().cpu().numpy())

    def test_rows_backwards_repeated_and_as_images(self, cupy, send, rng):
        X = rng.standard_normal((900, 6))
        assert_holds(fill(cf.Covariance(), send(X)[::-1]), X)
        repeated = cf.Covariance().update(send(X)).update(cupy.broadcast_to(send(X[0]), (50, 6)))
        assert_holds(repeated, X[np.r_[:900, [0] * 50]])
        images = fill(cf.Variance(), send(X).reshape(-1, 2, 3))
        assert is_waiting(images)
        assert_allclose(images.var(), X.var(axis=0, ddof=1).reshape(2, 3), rtol=TOLERANCE)

    def test_the_scatter_stays_until_it_is_read(self, send, fetched, rng):
        X, aweights = rng.standard_normal((6000, 4)), np.r_[np.ones(5000), rng.random(1000)]
        accumulator = fill(cf.Covariance(), send(X[:5000]))
        accumulator.update(send(X[5000:]), aweights=send(aweights[5000:]))
        accumulator.mean(), accumulator.cov(), accumulator.corr()
        assert not fetched
        assert_holds(accumulator, X, aweights=aweights)
        assert fetched == [4]

    def test_a_batch_may_be_overwritten_at_once_on_any_stream(self, torch, send):
        X, accumulator = torch.randn(40, 200, 4, device="cuda"), cf.Covariance()
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            batch = torch.empty_like(X[0])
            for rows in X:
                torch.cuda._sleep(2_000_000)
                accumulator.update(batch.copy_(rows))
                batch.fill_(torch.nan)
        assert_holds(accumulator, X.reshape(-1, 4).double().cpu().numpy())

    @KINDS
    def test_every_kind_of_update_in_turn(self, send, rng, kind):
        X, accumulator = rng.integers(-99, 99, (2400, 3)).astype(float), kind()
        for part in np.split(X, 2):
            fill(accumulator, send(part[:300])).update(part[300:400]).update_one(part[400])
            fill(accumulator, send(part[401:700], "f4")).update(send(part[700:800], "i8"))
            fill(fill(accumulator, send(part[800:1000], "f2")), send(part[1000:])).mean()
        assert_holds(accumulator, X)
        assert_holds(fill(accumulator, send(X[:500])).remove(send(X[:500])), X)

    def test_windows_and_halflives(self, cupy, rng):
        X = rng.standard_normal((1000, 3))
        assert_holds(fill(cf.Window(cf.Covariance(), 3), cupy.asarray(X)).current, X[700:])
        ours, theirs = (fill(cf.Covariance(halflife=50), side(X)) for side in (cupy.asarray, np.asarray))
        ours.update(cupy.asarray(X), elapsed=9), theirs.update(X, elapsed=9)
        assert covariance_error(ours.cov(), theirs.cov()) <= TOLERANCE


@pytest.mark.usefixtures("small")
class TestFailures:
    @KINDS
    @pytest.mark.parametrize(
        ("dtype", "value"),
        [("f8", 1e200), *((t, v) for t in ("f8", "f4", "f2") for v in (np.nan, np.inf, -np.inf))],
    )
    def test_a_bad_batch_raises_at_once_and_changes_nothing(self, cupy, rng, kind, dtype, value):
        X, ours, clean = rng.standard_normal((40, 100, 4)).astype(dtype), kind(), kind()
        for k, batch in enumerate(X):
            ours.update(cupy.asarray(batch)), clean.update(cupy.asarray(batch))
            batch[99 - k, k % 4], errors = value, []
            for accumulator, side in ((ours, cupy.asarray), (kind(), np.asarray)):
                with pytest.raises(ValueError, match=r"row|overflow") as caught:
                    accumulator.update(side(batch))
                errors.append(str(caught.value))
            assert errors[0] == errors[1]
        assert_array_equal(ours._held.summary.states, clean._held.summary.states)

    def test_bfloat16_at_its_limits(self, torch):
        X = torch.full((10, 4), torch.finfo(torch.bfloat16).min, dtype=torch.bfloat16, device="cuda")
        accumulator = cf.Covariance().update(X).update(X)
        assert is_waiting(accumulator)
        X[7, 3] = torch.inf
        with pytest.raises(ValueError, match="infinity at row 7, column 3"):
            accumulator.update(X)
        assert accumulator.count == 20

    def test_other_columns_and_bad_options(self, cupy):
        accumulator = fill(cf.Covariance(), cupy.ones((300, 4)))
        with pytest.raises(ValueError, match="expected 4 columns, but got 3"):
            accumulator.update(cupy.ones((10, 3)))
        with pytest.raises(ValueError, match="threads"):
            accumulator.update(cupy.ones((10, 4)), threads=0)
        assert accumulator.count == 300

    @KINDS
    def test_a_merge_that_overflows(self, cupy, kind):
        accumulator = kind().update(cupy.full((10, 2), 1e160))
        with pytest.raises(ValueError, match="overflow: weighted squares"):
            accumulator.update(cupy.zeros((10, 2)))
        assert (accumulator.count, accumulator.var().max()) == (10, 0)

    @KINDS
    def test_gaps_are_omitted(self, send, rng, kind):
        X = rng.standard_normal((3000, 4))
        X[::700] = np.nan
        assert_array_equal((accumulator := fill(kind("omit"), send(X))).n_omitted, 5)
        assert_allclose(accumulator.var(), np.nanvar(X, axis=0, ddof=1), rtol=TOLERANCE)

    @KINDS
    @pytest.mark.parametrize("rows", [100, 300, 2500, 3000])
    def test_memory_that_runs_out_on_the_way(self, cupy, rng, kind, rows):
        def refuse(size):
            raise cupy.cuda.memory.OutOfMemoryError(size, 0)

        X = rng.standard_normal((3000, 4))
        accumulator = fill(kind(), (sent := cupy.asarray(X))[:rows])
        with cupy.cuda.using_allocator(refuse):
            assert_holds(fill(accumulator, sent[rows:]), X)


@pytest.mark.usefixtures("small")
class TestSharing:
    @KINDS
    def test_copies_go_their_own_ways(self, send, rng, kind):
        X = rng.standard_normal((6000, 3))
        first = fill(kind(), (sent := send(X))[:2000])
        second, third = first.copy(), first.copy()
        for start in range(2000, 4000, 100):
            first.update(sent[start : start + 100]), second.update(sent[start + 2000 : start + 2100])
        assert_holds(first, X[:4000])
        assert_holds(second, X[np.r_[:2000, 4000:6000]])
        assert_holds(third, X[:2000])

    def test_each_read_gives_a_matrix_of_its_own(self, send, rng, monkeypatch):
        monkeypatch.setattr(gram, "_LONG_WAIT", 0)
        accumulator = cf.Covariance().update(send(X := rng.standard_normal((200, 3))))
        first, second = accumulator.cov(), accumulator.copy().corr()
        assert_allclose([first, second], [np.cov(X.T), np.corrcoef(X.T)], atol=1e-15)

    def test_a_merge_has_the_same_bits_on_either_side(self, send, fetched, rng):
        X = rng.standard_normal((2000, 70)) + 1e6
        parts = [fill(cf.Covariance(), send(part), 20) for part in np.split(X, 2)]
        there = parts[0] + parts[1] + parts[0]
        matrices = there.cov(), there.cov(ddof=0), there.corr()
        assert not fetched
        parts = pickle.loads(pickle.dumps(parts))
        here = parts[0] + parts[1] + parts[0]
        assert_array_equal(matrices, (here.cov(), here.cov(ddof=0), here.corr()))
        assert_array_equal(there._held.summary.states, here._held.summary.states)

    @KINDS
    def test_pickling_and_saving(self, send, rng, kind, tmp_path):
        def reload(accumulator):
            accumulator.save(tmp_path / "state")
            return cf.load(tmp_path / "state")

        X = rng.standard_normal((2000, 3))
        for restore in (lambda each: pickle.loads(pickle.dumps(each)), copy.deepcopy, reload):
            twin = restore(accumulator := fill(kind(), send(X[:1000])))
            assert b"cuda" not in pickle.dumps(accumulator)
            assert_array_equal(twin._held.summary.states, accumulator._held.summary.states)
            assert_holds(fill(twin, send(X[1000:])), X)

    @KINDS
    def test_threads_update_copy_and_read(self, cupy, send, rng, kind):
        X, accumulator = rng.standard_normal((200, 50, 3)), kind()

        def work(k):
            with cupy.cuda.Stream(non_blocking=True):
                accumulator.update(batch := send(X[k]))
                return k % 7 or accumulator.copy().update(batch).var(), k % 31 or accumulator.var()

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(200)))
        assert_holds(accumulator, X.reshape(-1, 3))


def test_a_long_loop_of_activations(torch, cupy, send, fetched):
    X, pool = torch.randn(60 * 4096, 768, device="cuda").relu().bfloat16(), cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        found = fill(cf.Covariance(), X, 4096).cov()
    assert not fetched
    assert pool.total_bytes() < 448 << 20
    assert covariance_error(found, cf.cov(X.cpu())) <= TOLERANCE
