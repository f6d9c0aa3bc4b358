"""NumPy and Parquet files, folders and globs, and writing per-row results."""

import errno
import os
import pickle
import tracemalloc
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from chanford.sources.files import file_stream as files
from chanford.sources.files import parquet as parquet_files
from chanford.sources.files.opening import open_files
from collecting import cells, collect, list_columns, open_source, row_numbers, values_of

SAVERS = {
    "npy": lambda frame, path: np.save(path, frame.to_numpy()),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "csv": lambda frame, path: frame.to_csv(path, index=False),
}


@pytest.fixture
def frame(rng):
    return pd.DataFrame(rng.normal(size=(120, 3)), columns=["a", "b.c", "y"], index=rng.permutation(120))


def copy_cells(chunk, part):
    part[:] = cells(chunk)


@pytest.mark.parametrize("shape", [(300_000,), (200_000, 3), (50, 2, 3), (0, 2)])
@pytest.mark.parametrize(("dtype", "order"), [("<f8", "C"), (">i4", "F"), ("?", "C")])
def test_npy_layouts(tmp_path, rng, shape, dtype, order):
    X = (9 * rng.random(shape) - 1).astype(int).astype(dtype, order=order)
    np.save(tmp_path / "x.npy", X)
    source = open_source(str(tmp_path / "x.npy"))
    assert (source.rows, source.schema.shape) == (len(X), shape[1:])
    assert_array_equal(collect(source), X.reshape(len(X), source.schema.width))


@pytest.mark.parametrize("kind", SAVERS)
def test_folders_globs_and_lists(tmp_path, frame, kind):
    (tmp_path / "part[1]").mkdir()
    paths = [tmp_path / "part[1]" / f"part-{k}.{kind}" for k in (0, 1, 2, 10)]
    for path, rows in zip(paths, (slice(0), slice(50), slice(50, 51), slice(51, None)), strict=True):
        SAVERS[kind](frame[rows], path)
    (tmp_path / "part[1]" / "_SUCCESS").touch()
    (tmp_path / "part[1]" / f"._part-0.{kind}").touch()
    for data in (tmp_path, tmp_path / "part[1]", f"{tmp_path}/*/*", f"{tmp_path}/**/*.{kind}", paths):
        assert_array_equal(values_of(data), frame)
    assert_array_equal(open_source(tmp_path).map(row_numbers), np.arange(120))
    assert_array_equal(values_of(tmp_path, frame.y, columns=[1]), frame[["b.c", "y"]])
    with pytest.raises(ValueError, match="y has length 119"):
        values_of(tmp_path, np.ones(119))
    frame.iloc[60, 1] = np.nan
    SAVERS[kind](frame[51:], paths[3])
    with pytest.raises(ValueError, match=rf"row 60, column .* \((row 9|line 11) of .*part-10.{kind}\)"):
        cf.cov(tmp_path)


def test_arguments_from_different_files(tmp_path, frame):
    frame.to_parquet(tmp_path / "x.parquet")
    np.save(tmp_path / "y.npy", np.arange(120))
    np.save(tmp_path / "g.npy", np.array(["u", "v"] * 60))
    source = open_source(tmp_path / "x.parquet", str(tmp_path / "y.npy"), by=tmp_path / "g.npy", aweights="y")
    assert_array_equal(collect(source), np.c_[frame[["a", "b.c"]], np.arange(120)])
    assert collect(source, lambda chunk: chunk.roles["by"]).tolist() == ["u", "v"] * 60


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_files_are_matched_by_name(tmp_path, frame, kind):
    SAVERS[kind](frame[:50], tmp_path / f"1.{kind}")
    SAVERS[kind](frame[50:][["y", "a", "b.c"]], tmp_path / f"2.{kind}")
    assert_array_equal(values_of(tmp_path, "a"), frame[["b.c", "y", "a"]])
    SAVERS[kind](frame.assign(note="x"), tmp_path / f"3.{kind}")
    with pytest.raises(ValueError, match=rf"3.{kind}: the columns differ: unexpected 'note'"):
        cf.cov(tmp_path)
    assert len(values_of(tmp_path, columns=["a"])) == 240
    SAVERS[kind](frame[["y"]], tmp_path / f"4.{kind}")
    with pytest.raises(ValueError, match=rf"4.{kind}: the columns differ: missing 'a'"):
        cf.cov(tmp_path, columns=["a"])


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize(
    ("few", "most", "passes", "decodings"),
    [(10**6, 10**6, 1, 1), (0, 10**6, 2, 1), (0, 10**6, 1, 2), (0, 2000, 2, 4)],
    ids=["tiny", "told", "seen", "too large"],
)
def test_decoded_rows_are_kept_if_few(tmp_path, frame, monkeypatch, kind, few, most, passes, decodings):
    monkeypatch.setattr(files, "_FEW_BYTES", few)
    monkeypatch.setattr(files, "_KEPT_BYTES", most)
    for k in (0, 60):
        SAVERS[kind](frame[k : k + 60], tmp_path / f"{k}.{kind}")
    stream = open_files(tmp_path)
    stream.files[0].pieces = decode = Mock(wraps=stream.files[0].pieces)
    source = open_source(stream, passes=passes)
    for _ in range(4):
        assert_array_equal(collect(source), frame)
    assert decode.call_count == decodings


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_kept_rows_serve_only_whole_and_for_the_same_columns(tmp_path, frame, kind):
    for k in (0, 60):
        SAVERS[kind](frame[k : k + 60], tmp_path / f"{k}.{kind}")
    stream = open_files(tmp_path)
    with pytest.raises(ZeroDivisionError):
        collect(open_source(stream, threads=1), lambda chunk: 1 / 0)
    for columns in (None, ["a"], ["y"], None):
        assert_array_equal(values_of(stream, columns=columns), frame[columns or frame.columns])


def test_kept_rows_are_not_pickled(tmp_path, frame):
    frame.to_parquet(tmp_path / "x.parquet")
    influence = cf.ols(tmp_path, "y").influence(tmp_path, "y")
    expected = influence.compute("leverage")
    saved = pickle.dumps(influence)
    assert frame.a.to_numpy().tobytes() not in saved
    assert_array_equal(pickle.loads(saved).leverage, expected)


def test_parquet_types(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_files, "_BATCH_VALUES", 1)
    lists = [None] * 300 + [[1.0, 2.0]] * 300
    table = pa.table({"e": lists, "n": [1, None] * 300, "g": pa.array(["u", "v"] * 300).dictionary_encode()})
    pq.write_table(
        table.append_column("tags", pa.array([["x"]] * 600)), tmp_path / "t.parquet", row_group_size=200
    )
    assert list_columns(tmp_path) == (["e[0]", "e[1]", "n"], ["g", "tags"])
    source = open_source(tmp_path, columns=["e", "n", "g"], categorical=[])
    assert_array_equal(collect(source)[299:301], [[np.nan] * 3, [1, 2, 1]])
    assert collect(source, lambda chunk: chunk.categoricals["g"].values()).tolist() == ["u", "v"] * 300


@pytest.mark.parametrize("kind", ["npy", "parquet"])
def test_missing_and_damaged_files(tmp_path, frame, kind):
    path = tmp_path / f"x.{kind}"
    with pytest.raises(FileNotFoundError, match=f"x.{kind}"):
        cf.cov(path)
    with pytest.raises(ValueError, match=r"holds no \.npy"):
        cf.cov(tmp_path)
    SAVERS[kind](frame, path)
    whole = path.read_bytes()
    for content in (b"", whole[:40], whole[:-9], b"\xff" * 200 + whole[200:]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"x.{kind} is truncated, damaged"):
            cf.cov(path)
    (tmp_path / "y.csv").touch()
    with pytest.raises(ValueError, match="several formats"):
        cf.cov(tmp_path)


def test_a_link_to_a_folder_repeats_no_rows(tmp_path):
    np.save(tmp_path / "x.npy", np.eye(2))
    (tmp_path / "latest").symlink_to(tmp_path)
    assert open_source(tmp_path).rows == 2


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "x.npy", np.array([1.0, None]), allow_pickle=True)
    with pytest.raises(ValueError, match=r"not a \.npy file of numbers"):
        cf.mean(tmp_path / "x.npy")


def test_memory_does_not_follow_the_size_of_a_file(tmp_path):
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float64, (2_000_000, 4)).flush()
    source = open_source(tmp_path / "x.npy", threads=1)
    tracemalloc.start()
    out = source.map(copy_cells, (4,), out=tmp_path / "out.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert out.shape == (2_000_000, 4)
    assert peak < out.nbytes / 2


@pytest.mark.parametrize("kind", SAVERS)
def test_writing_results(tmp_path, frame, kind):
    chunks = (frame[k : k + 50] for k in range(0, 120, 50))
    open_source(chunks).write(copy_cells, ["a", "=1+1", 'say "b", c'], path := tmp_path / f"out.{kind}")
    assert_array_equal(values_of(path), frame)
    names = {"npy": None, "parquet": ("a", "=1+1", 'say "b", c'), "csv": ("a", "'=1+1", 'say "b", c')}
    assert open_source(path).schema.names == names[kind]


@pytest.mark.parametrize("kind", SAVERS)
def test_a_failed_write_leaves_the_earlier_file(tmp_path, frame, monkeypatch, kind):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / f"out.{kind}").write_text("earlier")
    with pytest.raises(ValueError, match="columns differ"):
        open_source([frame, frame[["a"]]]).write(copy_cells, list("abc"), path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=f"No space left.*out.{kind}"):
        open_source(frame).write(copy_cells, list("abc"), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("earlier", [path])


def test_statistics_of_a_folder(tmp_path, frame):
    frame.to_parquet(tmp_path / "x.parquet", row_group_size=7)
    assert_allclose(cf.cov(tmp_path), frame.cov(), rtol=1e-13)
    assert cf.Covariance().update(tmp_path).columns == ["a", "b.c", "y"]


def test_results_never_replace_the_file_that_they_come_from(tmp_path):
    X, path = np.random.default_rng(0).random((9, 2)), tmp_path / "rows.npy"
    np.save(path, X)
    (link := tmp_path / "link.npy").symlink_to(path)
    calls = [
        lambda: cf.leverage(tmp_path / "r*.npy", out=link),
        lambda: cf.rolling_cov(path, 3, out=str(path)),
        lambda: cf.ols(path, 0).influence(path, 0).save(path),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="would overwrite one of the inputs"):
            call()
    assert (np.load(path) == X).all()


def test_a_lone_carriage_return_counts_as_a_line(tmp_path):
    (path := tmp_path / "mixed.csv").write_bytes(b"a,b\n1,2\r5,6\n\n3,\n7,8\n")
    with pytest.raises(ValueError, match="line 5 of"):
        cf.mean(path)
