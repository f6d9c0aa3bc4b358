"""No output destroys an input, no fork hangs, and a bad cache costs only time."""

import csv
import io
import os
import subprocess
import sys

import duckdb
import h5py
import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import chanford as cf
from chanford.shell.commands import run
from chanford.sklearn import PCA, EmpiricalCovariance

ONE_STEP = """
import numpy as np
from chanford.kernels.states import chan, scatter
scatter.step_stack(states := scatter.new_stack(1, 1), np.array([3.0]), 1.0, 1.0)
print(states[0, chan.MEAN])
"""
POSIX = pytest.mark.skipif(os.name != "posix", reason="needs fork, FIFOs or resource limits")


def python(script, **variables):
    settings = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    done = subprocess.run(
        [sys.executable, "-c", script], env=settings, capture_output=True, text=True, timeout=120
    )
    return done.stdout.strip() or done.stderr


def test_no_result_replaces_the_file_that_its_input_is_mapped_from(tmp_path, rng):
    np.save(path := tmp_path / "x.npy", x := rng.normal(size=9))
    with h5py.File(other := tmp_path / "hdf.npy", "w") as file:
        file["x"] = x
    with h5py.File(other) as file:
        for data, out in [
            (np.load(path, mmap_mode="r"), path),
            (np.asarray(np.load(path, mmap_mode="r"))[:, None], str(path)),
            ([np.load(path, mmap_mode="r")[:, None]], path),
            (path, np.load(path, mmap_mode="r+")),
            (file["x"], other),
        ]:
            with pytest.raises(ValueError, match="would overwrite one of the inputs"):
                cf.leverage(data, out=out)
    with pytest.raises(ValueError, match="would overwrite a data file"):
        cf.Variance().update(path).save(path)
    assert_array_equal(np.load(path), x)


def test_results_replace_an_input_only_once_all_are_right(rng):
    X = rng.normal(size=(400_000, 2))
    fit, before = cf.ols(X, X[:, 0]), X.copy()
    X[-1, 1] = before[-1, 1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        fit.predict(X, out=X[:, 0])
    assert_array_equal(X, before)
    assert_allclose(fit.predict(X[:-1], out=X.ravel()[:399_999:][::-1]), before[:-1, 0], atol=1e-12)


@POSIX
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with pytest.raises(ValueError, match="is a pipe or a device"):
        cf.Variance().save(path)
    assert path.is_fifo()


def test_a_file_that_is_in_use_is_kept_and_named(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Access is denied")

    earlier = cf.leverage([0, 1, 5], out=tmp_path / "h.npy").copy()
    monkeypatch.setattr(os, "replace", refuse)
    with pytest.raises(PermissionError, match=r"cannot replace .*h.npy.*open or mapped"):
        cf.leverage([0, 1, 2], out=tmp_path / "h.npy")
    assert_array_equal([np.load(path) for path in tmp_path.iterdir()], [earlier])


def test_a_carriage_return_in_a_name_starts_no_formula(tmp_path, capsys):
    pd.DataFrame({"a\r=1+1": [1.0, 2.0]}).to_parquet(path := tmp_path / "rows.parquet")
    assert run(["describe", str(path), "--format", "csv"]) == 0
    rows = list(csv.reader(io.StringIO(capsys.readouterr().out, newline="")))
    assert [row[0] for row in rows] == ["column", "a\r=1+1"]


@POSIX
def test_a_child_can_update_what_another_thread_held_at_the_fork():
    script = """
import os, signal, threading, chanford as cf
window = cf.Window(variance := cf.Variance().update([1, 2]).update_one(0), 2)
held, done = threading.Event(), threading.Event()
def hold():
    with variance._lock, window._lock:
        held.set(), done.wait()
threading.Thread(target=hold).start(), held.wait()
if not os.fork():
    signal.alarm(60)
    print(variance.update([3]).count, window.update([3]).current.count, flush=True), os._exit(0)
os.wait(), done.set()
"""
    assert python(script) == "4 4"


@POSIX
def test_a_damaged_or_full_cache_costs_only_time_and_a_read_only_one_serves(tmp_path):
    full = "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_IGN)\n"
    full += "resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))\n"
    assert python(full + ONE_STEP, NUMBA_CACHE_DIR=tmp_path, PYTHONDONTWRITEBYTECODE=1) == "3.0"
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    assert python(ONE_STEP, NUMBA_CACHE_DIR=tmp_path) == "3.0"
    (kernel,) = tmp_path.rglob("*.kernel")
    kernel.write_bytes(kernel.read_bytes()[:5000])
    assert python(ONE_STEP, NUMBA_CACHE_DIR=tmp_path) == "3.0"
    read_only = """
import sys, numba.core.compiler
numba.core.compiler.compile_extra = None
def refuse(event, arguments):
    if event == "os.mkdir" or (event == "open" and arguments[2] & 3):
        raise PermissionError
sys.addaudithook(refuse)
"""
    assert python(read_only + ONE_STEP, NUMBA_CACHE_DIR=tmp_path, PYTHONDONTWRITEBYTECODE=1) == "3.0"


def test_running_without_the_compiler_is_refused_by_name():
    assert "unset NUMBA_DISABLE_JIT" in python("import chanford as cf; cf.cov([[1, 2]])", NUMBA_DISABLE_JIT=1)


def test_a_kernel_that_gets_no_memory_raises():
    from chanford.kernels.blocks.fingerprint import hash_rows
    from chanford.kernels.blocks.layout import COLUMNS, describe

    layout = describe([np.zeros((1, 1))])
    layout[COLUMNS] = 1 << 50
    with pytest.raises(MemoryError):
        hash_rows(layout, 0)


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn, ml_dtypes.int4])
def test_the_shortest_dtypes_are_read(rng, dtype):
    X = rng.uniform(-4, 4, size=(50, 3)).astype(dtype)
    for data in (X, iter([X[:9], X[9:]])):
        assert_allclose(cf.cov(data), np.cov(X.astype(float).T))


def test_sparse_rows_in_every_form(rng):
    X = rng.normal(size=(20, 3)).clip(0)
    assert_allclose(cf.cov(sparse.dok_array(X)), np.cov(X.T))
    for model in (PCA(2).fit(X), EmpiricalCovariance().fit(X)):
        assert model.score(sparse.csr_array(X)) == pytest.approx(model.score(X))


def test_two_queries_are_refused_and_one_works():
    rows = duckdb.connect().sql("select range as x, 1 + 2 * range as y from range(9)")
    with pytest.raises(TypeError, match=r"y cannot be a query of its own.*same query"):
        cf.ols(rows.select("x"), rows.select("y"))
    assert_allclose(cf.ols(rows, "y").params, [1, 2])
