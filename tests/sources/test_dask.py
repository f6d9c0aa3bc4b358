"""Dask collections, on threads and on a cluster of two processes."""

import multiprocessing
import operator
import os
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from collecting import cells, collect, open_source, row_numbers, values_of


@pytest.fixture
def X(rng):
    return rng.normal(size=(200, 4))


@pytest.fixture
def frame(X):
    return pd.DataFrame(X, columns=list("abcy"), index=np.arange(200) * 2).assign(g=list("uv") * 100)


def running_total(total, chunk, part):
    sums = total + np.cumsum(cells(chunk), axis=0)
    part[:] = sums[-chunk.offset % 7 :: 7][: len(part)]
    total += cells(chunk).sum(axis=0)  # in place, as real steps do
    return total


@pytest.mark.parametrize("chunks", [-1, (5, 3), ((0, 150, 0, 50), (1, 3))])
def test_any_chunking(X, chunks):
    data = da.from_array(X, chunks)
    assert_allclose(cf.cov(data), np.cov(X.T), rtol=1e-12)
    for y in (X[:, 0], X[:, 0].tolist(), da.from_array(X[:, 0], 33)):
        assert_array_equal(values_of(data, y, columns=[3]), X[:, [3, 0]])
    assert_array_equal(values_of(X, data), np.c_[X, X])
    assert_allclose(cf.var(data.reshape(200, 2, 2)), X.var(0, ddof=1).reshape(2, 2))


def test_unknown_lengths(X):
    X[150, 2], kept = np.nan, X[:, 0] > -1
    kept[[150, 199]], X[199, 0] = True, np.inf
    data = da.from_array(X, (30, 4))[da.from_array(kept, 30)]
    assert open_source(data).rows is None
    with pytest.raises(ValueError, match=f"NaN at row {kept[:150].sum()}, column 2"):
        cf.cov(data)
    offsets = open_source(data).reduce(lambda chunk: [chunk.offset], operator.add, numbered=True)
    assert offsets == [kept[:start].sum() for start in range(0, 200, 30)]
    assert_array_equal(open_source(data).map(row_numbers), np.arange(kept.sum()))
    with pytest.raises(ValueError, match="y has length 200"):
        values_of(data, X[:, 0])


def test_a_reduction_reads_each_partition_once(frame):
    reads = []
    data = dd.from_pandas(frame, 4).map_partitions(lambda part: reads.append(1) or part, meta=frame[:0])
    pd.testing.assert_frame_equal(cf.cov(data, columns=["b", "a"]), frame[["b", "a"]].cov())
    assert len(reads) == 4
    source = open_source(data, columns=["a"])
    collect(source)
    assert (source.rows, source.map(row_numbers).shape, len(reads)) == (200, (200,), 8)


def test_lists_in_a_frame(X):
    frame = pa.table({"e": X.tolist()}).to_pandas(types_mapper=pd.ArrowDtype)
    assert_array_equal(values_of(dd.from_pandas(frame, 3)), X)


def test_frames(frame, tmp_path):
    data = dd.from_pandas(frame, 5)
    source = open_source(data, "y", by="g")
    assert_array_equal(collect(source), frame[list("abcy")])
    assert collect(source, lambda chunk: chunk.roles["by"]).tolist() == frame.g.tolist()
    with pytest.raises(TypeError, match="'g' holds text"):
        cf.cov(data)
    with pytest.raises(ValueError, match="different indexes"):
        values_of(data[["a"]], frame.y[::-1])
    data.to_parquet(tmp_path)
    stored, uneven = dd.read_parquet(tmp_path), dd.from_pandas(frame, chunksize=45)
    for X, y in [
        (stored[list("abc")], stored.y),
        (data[list("abc")], uneven.y),
        (data[list("abc")], frame.y),
    ]:
        assert_array_equal(values_of(X, y), frame[list("abcy")])


def test_results_for_each_row_stay_lazy(frame, tmp_path):
    source = open_source(dd.from_pandas(frame, 5), columns=["a"])
    numbers = source.map(row_numbers)
    assert isinstance(numbers, da.Array)
    labelled = source.label_rows(numbers, name="row")
    assert isinstance(labelled, dd.Series)
    pd.testing.assert_series_equal(labelled.compute(), pd.Series(np.arange(200.0), frame.index, name="row"))
    for options in ({"lazy": False}, {"out": np.empty(200)}, {"out": tmp_path / "out.npy"}):
        result = source.map(row_numbers, **options)
        assert isinstance(result, np.ndarray)
        assert_array_equal(result, np.arange(200))


def test_scans_are_chains(X):
    source, expected = open_source(da.from_array(X, ((3, 2, 95, 100), 2))), X.cumsum(axis=0)[::7]
    totals = source.scan(running_total, np.zeros(4), (4,), every=7)
    assert_allclose(totals.compute(), expected)
    assert_allclose(totals.compute(), expected)
    assert_allclose(source.scan(running_total, np.zeros(4), (4,), np.empty((29, 4)), 7), expected)


def test_the_bar(X, capsys):
    cf.mean(da.from_array(X, 50), progress=True)
    assert "4/4" in capsys.readouterr().err


def summarise(rows):
    return cf.Covariance().update(rows)


def test_multiprocessing(X):
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        assert_allclose(sum(pool.map(summarise, np.array_split(X, 5))).cov(), np.cov(X.T), rtol=1e-12)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


def test_on_a_cluster_only_summaries_travel(client, frame, capsys):
    data = da.random.default_rng(0).normal(size=(400_000, 8), chunks=(50_000, 8)).persist()
    here = da.random.default_rng(0).normal(size=data.shape, chunks=data.chunks).compute(scheduler="sync")
    expected = np.cov(here.T)
    assert_allclose(cf.cov(data, progress=True), expected, atol=1e-14)
    processes = collect(open_source(data), lambda chunk: [os.getpid()])
    assert "8/8" in capsys.readouterr().err
    assert os.getpid() not in processes
    sent = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
    assert sum(sent.values()) < 0.01 * data.nbytes
    pd.testing.assert_frame_equal(
        cf.corr(dd.from_pandas(frame, 5), columns=["a", "y"]), frame[["a", "y"]].corr()
    )


def test_losing_a_worker_changes_no_bit(client, X, tmp_path):
    def die_once(block, marker, block_id=None):
        time.sleep(0.01)
        if block_id[0] == 25 and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    data = da.from_array(X, (5, 4))
    survived = cf.cov(data.map_blocks(die_once, tmp_path / "died", meta=X[:0]))
    assert (tmp_path / "died").exists()
    with dask.config.set(scheduler="sync"):
        assert_array_equal(survived, cf.cov(data))


def test_a_panel_fit_survives_the_loss_of_a_worker(client, frame, tmp_path):
    def die_in_a_later_pass(part, folder, partition_info=None):
        if partition_info["number"] == 3:
            (folder / str(reads := len(list(folder.iterdir())))).touch()
            if reads == 2:
                os._exit(1)
        return part

    frame = frame.assign(worker=np.arange(200) // 4, firm=np.arange(200) % 7)
    options = {"columns": ["a", "b"], "absorb": ["worker", "firm"], "cluster": "worker"}
    survived = cf.ols(
        dd.from_pandas(frame, 5).map_partitions(die_in_a_later_pass, tmp_path, meta=frame), "y", **options
    )
    assert (tmp_path / "3").exists()
    assert_allclose(
        [survived.coef, survived.bse], [(fit := cf.ols(frame, "y", **options)).coef, fit.bse], rtol=1e-12
    )
