"""Every procedure gives, on every kind of input, what it gives on NumPy arrays."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import chanford as cf

X = ["a", "b"]
KINDS = ["pandas", "polars", "chunks", "parquet", "csv", "dask"]


def influence(data, y, w, g, **x):
    result = cf.ols(data, y, **x).influence(data, y)
    return np.r_[np.asarray(result.cooks_distance), result.top(3)["row"]]


PROCEDURES = {
    "var": lambda data, y, w, g, **x: cf.var(data, fweights=w, **x),
    "corr": lambda data, y, w, g, **x: cf.corr(data, y, aweights=w, **x),
    "pairwise": lambda data, y, w, g, **x: cf.cov(data, nan_policy="pairwise", **x),
    "forgetting": lambda data, y, w, g, **x: cf.Covariance(halflife=9).update(data, **x).cov(),
    "mahalanobis": lambda data, y, w, g, **x: cf.Covariance().update(data, **x).mahalanobis(data),
    "grouped": lambda data, y, w, g, **x: cf.GroupedCovariance().update(data, by=g, **x).cov(),
    "grouped fit": lambda data, y, w, g, **x: cf.GroupedRegression().update(data, y, by=g, **x).fit().params,
    "ols": lambda data, y, w, g, **x: cf.ols(data, y, aweights=w, **x).bse,
    "predict": lambda data, y, w, g, **x: cf.ols(data, y, **x).predict(data),
    "leverage": lambda data, y, w, g, **x: cf.leverage(data, **x),
    "influence": influence,
    "huber": lambda data, y, w, g, **x: cf.huber(data, y, **x).params,
    "quantreg": lambda data, y, w, g, **x: cf.quantreg(data, y, **x).params,
    "rolling": lambda data, y, w, g, **x: cf.rolling_cov(data, 30, step=4, **x),
    "rolling fit": lambda data, y, w, g, **x: cf.rolling_ols(data, y, 30, **x).params,
    "ewm": lambda data, y, w, g, **x: cf.ewm_cov(data, halflife=5, **x),
}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(101, 3)), columns=["b", "y", "a"])
    return numbers.assign(g=rng.choice(list("uvwxz"), 101), w=rng.integers(1, 4, 101))


@pytest.fixture(scope="module")
def inputs(frame, tmp_path_factory):
    chunks = [frame[start:stop] for start, stop in [(0, 1), (1, 1), (1, 20), (20, 101)]]
    parquet, csv = tmp_path_factory.mktemp("parquet"), tmp_path_factory.mktemp("csv")
    for k, chunk in enumerate(chunks):
        chunk.to_parquet(parquet / f"{k}.parquet")
        chunk.to_csv(csv / f"{k}.csv", sep=";", decimal=",")
    dask = dd.from_map(lambda k: chunks[k], range(len(chunks)), meta=frame[:0])
    return dict(zip(KINDS, [frame, pl.from_pandas(frame), chunks, parquet, csv, dask], strict=True))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("procedure", PROCEDURES)
def test_the_kind_of_input_changes_nothing(frame, inputs, procedure, kind):
    expected = PROCEDURES[procedure](*(frame[names].to_numpy() for names in (X, "y", "w", "g")))
    found = PROCEDURES[procedure](inputs[kind], "y", "w", "g", columns=X)
    assert_allclose(np.asarray(found).reshape(expected.shape), expected, rtol=1e-9, atol=1e-12)
