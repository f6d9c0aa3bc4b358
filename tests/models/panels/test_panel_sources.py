"""Panels from queries, clusters and the shell, and their results in files."""

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset
import pytest
from dask.distributed import Client
from numpy.testing import assert_allclose

import chanford as cf
from chanford.shell.commands import run
from panel_rows import AB, FIXEST, PANEL, with_dummies


@pytest.mark.parametrize("route", ["lazy", "duckdb", "dataset", "dask", "path"])
def test_queries_stream(route, tmp_path):
    frame = PANEL.assign(firm="f" + PANEL.firm.astype(str), note="unused")
    frame.to_parquet(tmp_path / "panel", partition_cols=["year"])
    data = {
        "lazy": lambda: pl.scan_parquet(tmp_path / "panel", hive_partitioning=True).filter(pl.col("w") > 0),
        "duckdb": lambda: duckdb.connect().from_parquet(
            f"{tmp_path}/panel/*/*.parquet", hive_partitioning=True
        ),
        "dataset": lambda: pyarrow.dataset.dataset(tmp_path / "panel", partitioning="hive"),
        "dask": lambda: dd.from_pandas(frame, 4),
        "path": lambda: tmp_path / "panel",
    }[route]()
    fit = cf.ols(data, "y ~ a + b | worker + firm + year", cluster=["worker", "region"])
    assert_allclose([fit.nobs, np.asarray(fit.coef)[0], np.asarray(fit.bse)[0]], FIXEST[4][1][:3], rtol=1e-9)


def test_the_shell(tmp_path, capsys):
    PANEL.to_csv(path := str(tmp_path / "panel.csv"), index=False)
    for model in (
        ["--y", "y", "--columns", "a,b", "--absorb", "worker,firm,year"],
        ["--formula", "y ~ a + b | worker + firm + year"],
    ):
        assert run(["ols", path, *model, "--cluster", "worker", "--cluster", "region"]) == 0
        assert "0.092295" in capsys.readouterr().out


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_saved_influence_keeps_keys(suffix, tmp_path):
    frame = PANEL.assign(name="=" + PANEL.worker.astype(str))
    for data in (frame, dd.from_pandas(frame, 3)):
        influence = cf.ols(data, "y", **AB, absorb="firm").influence(data)
        influence.save(path := tmp_path / f"rows.{suffix}", keep=["name", "year"])
        saved = getattr(pd, f"read_{suffix}")(path)
        assert saved.name.tolist() == ("'" * (suffix == "csv") + frame.name).tolist()
        assert_allclose(saved[["year", "leverage"]], np.c_[frame.year, with_dummies(frame, ["firm"])[2]])


def test_a_query_is_asked_only_for_the_columns_that_are_used():
    relation = duckdb.connect().from_df(PANEL).project("a, y, firm, error('was read')::double + a as unused")
    lazy = (
        pl.from_pandas(PANEL).lazy().with_columns(unused=pl.col("a").cast(pl.String).add("x").cast(pl.Int8))
    )
    for query in (relation, lazy):
        assert_allclose(cf.ols(query, "y ~ a | firm").coef, cf.ols(PANEL, "y ~ a | firm").coef)


def test_keys_of_any_type_are_kept(tmp_path):
    frame = PANEL.assign(
        name=[None] * 450 + ["n"] * 450, month=pd.period_range("2000", periods=900, freq="M")
    )
    parts = [frame[:450], frame[450:]]
    cf.ols(parts, "y", **AB).influence(parts).save(tmp_path / "rows.parquet", keep=["name", "month"])
    saved = pd.read_parquet(tmp_path / "rows.parquet")
    assert (saved.name.count(), str(saved.month[1])) == (450, "2000-02")


def test_on_a_cluster(tmp_path):
    PANEL.to_parquet(tmp_path / "panel", partition_cols=["year"])
    options = {"cluster": ["worker", "region"]}
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        rows = dd.read_parquet(tmp_path / "panel")
        fit = cf.ols(rows, "y ~ a + b | worker + firm + year", **options)
        leverage = cf.leverage(rows, **AB, absorb=["worker", "firm"]).compute()
        counts = cf.glm(rows, "region ~ a | worker + year", "poisson", cluster="firm")
    assert_allclose([fit.nobs, fit.coef.a, fit.bse.a], FIXEST[4][1][:3], rtol=1e-9)
    assert_allclose(np.sort(leverage), np.sort(with_dummies(PANEL, ["worker", "firm"])[2]), atol=1e-10)
    assert_allclose(counts.bse, cf.glm(PANEL, "region ~ a | worker + year", "poisson", cluster="firm").bse)
