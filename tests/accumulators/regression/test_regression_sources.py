"""Files and Dask give the regressions that a frame in memory gives."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import chanford as cf

MODEL = {"columns": ["a", "kind", "b", "size"], "categorical": ["kind", "size"], "aweights": "w"}


@pytest.fixture
def frame(rng):
    a, b, noise = rng.standard_normal((3, 300))
    kind, size = np.repeat(["top", "mid", "low"], 100), rng.choice([4, 6, 10], 300)
    columns = {"a": a + 1e6, "kind": kind, "b": b, "size": size, "y": a + size + b * noise}
    return pd.DataFrame(columns).assign(w=rng.integers(0, 4, 300), site=rng.choice([*"pqrstuv"], 300))


@pytest.fixture(params=["csv", "parquet", "dask"])
def data(request, frame, tmp_path):
    if request.param == "dask":
        return dd.from_pandas(frame, npartitions=3)
    for start in (0, 100, 200):
        write = getattr(frame[start : start + 100], f"to_{request.param}")
        write(tmp_path / f"{start:03}.{request.param}", index=False)
    return tmp_path


@pytest.mark.parametrize(
    "errors", [{}, {"cov_type": "HC3"}, {"cov_type": "HAC", "maxlags": 120}, {"cluster": "site"}]
)
def test_fits(frame, data, errors):
    expected = cf.ols(frame, "y", **MODEL, **errors)
    later = cf.Regression().update(data, "y", **MODEL).fit()
    for fit in (cf.ols(data, "y", **MODEL, **errors), later.with_cov(data, **errors) if errors else later):
        assert fit.names == expected.names
        assert_allclose([fit.params, fit.bse], [expected.params, expected.bse], rtol=1e-9)


def test_results_for_each_row(frame, data, tmp_path_factory):
    fit = cf.ols(frame, "y", **MODEL)
    assert_allclose(np.asarray(fit.predict(data)), fit.predict(frame))
    assert_allclose(np.asarray(fit.predict_interval(data)), fit.predict_interval(frame))
    assert_allclose(fit.score(data), fit.score(frame))
    assert_allclose(np.asarray(cf.leverage(data, **MODEL)), cf.leverage(frame, **MODEL))
    influence, expected = fit.influence(data), fit.influence(frame)
    influence.save(path := tmp_path_factory.mktemp("out") / "influence.parquet")
    assert_allclose([influence.to_frame(), pd.read_parquet(path)], [expected.to_frame()] * 2, atol=1e-12)
    for column in ("row", "site"):
        assert list(influence.top(4, keep=["site"])[column]) == list(expected.top(4, keep=["site"])[column])


@pytest.mark.parametrize("folds", [4, "site"])
def test_cross_validation(frame, data, folds):
    found, expected = (cf.cross_validate(each, "y", folds, [0, 5], **MODEL) for each in (data, frame))
    assert_allclose(found.mse, expected.mse, rtol=1e-9)


def test_penguins(reference):
    path, model = (
        reference / "files/penguins.csv",
        {"columns": ["species", "sex", "year"], "nan_policy": "omit"},
    )
    fit = cf.ols(path, "body_mass_g", categorical=["species", "sex"], **model)
    rows = pd.read_csv(path).dropna(subset=["sex", "body_mass_g"])
    A = np.c_[
        np.ones(333), rows.species == "Chinstrap", rows.species == "Gentoo", rows.sex == "male", rows.year
    ]
    assert fit.names == ["intercept", "species[Chinstrap]", "species[Gentoo]", "sex[male]", "year"]
    assert_allclose(fit.params, np.linalg.lstsq(A, rows.body_mass_g)[0], rtol=1e-8)
