"""Values that belong to one row stay together, across arguments and across passes."""

import itertools

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf

ROBUST = pytest.mark.parametrize("fit", [cf.huber, cf.quantreg])


@pytest.fixture
def frame(rng):
    x = rng.normal(size=3001)
    return pd.DataFrame({"k": np.arange(3001), "x": x, "y": 1 + 2 * x + rng.standard_t(2, 3001)})


def merged(frame):
    left, right = frame[["k", "x"]], frame[["k", "y"]].sample(frac=1, random_state=0).reset_index(drop=True)
    return dd.from_pandas(left, 6).merge(dd.from_pandas(right, 6), on="k")


def shuffling(frame):
    seeds = itertools.count()

    def chunks():
        rows = frame.sample(frac=1, random_state=next(seeds))
        return (rows[k : k + 700] for k in range(0, len(rows), 700))

    return chunks


def shuffling_partitions(frame):
    return dd.from_pandas(frame, 3).map_partitions(lambda part: part.sample(frac=1), meta=frame[:0])


def test_columns_of_one_merged_dask_frame_stay_paired(frame):
    m = merged(frame.assign(y=1 + 2 * frame.x))
    assert_allclose(cf.ols(m[["x"]], m.y).params, [1, 2])
    assert_allclose(cf.corr(m.x, m.y), np.ones((2, 2)))
    kept = m[m.x > 0]
    assert_allclose(cf.ols(kept[["x"]], kept.y, aweights=kept.x).params, [1, 2])


def test_arrays_from_separate_shuffles_are_refused_until_the_frame_is_persisted(frame):
    m = merged(frame.assign(y=1 + 2 * frame.x))
    for X, y in [(m[["x"]].values, m.y.values), (m[["x"]], m.y.compute()), (m[["x"]].compute(), m.y)]:
        with pytest.raises(ValueError, match=r"do not come from one shuffle.*persist"):
            cf.ols(X, y)
    m = m.persist()
    assert_allclose(cf.ols(m[["x"]].values, m.y.values).params, [1, 2])


@ROBUST
@pytest.mark.parametrize("source", [merged, shuffling, shuffling_partitions])
def test_robust_fits_of_rows_that_change_their_order(frame, fit, source):
    frame.loc[::50, "y"] = np.nan
    found, expected = (fit(data, "y", columns=["x"], nan_policy="omit") for data in (source(frame), frame))
    assert_allclose([found.params, found.bse], [expected.params, expected.bse], rtol=1e-7)


@ROBUST
def test_robust_fits_of_a_group_by_whose_sums_round_anew_each_time(rng, fit):
    x, k = rng.normal(size=300_000), rng.integers(2001, size=300_000)
    rows = pl.LazyFrame({"k": k, "x": x, "y": 2 * x + rng.standard_t(2, 300_000)})
    query = rows.group_by("k").agg(pl.col("x", "y").mean())
    found, expected = (fit(data, "y", columns=["x"]) for data in (query.collect_batches, query.collect()))
    assert_allclose(found.params, expected.params, rtol=1e-7)


@pytest.mark.parametrize("source", [shuffling, shuffling_partitions])
@pytest.mark.parametrize(
    "job",
    [
        lambda data: np.asarray(cf.leverage(data, columns=["x"])),
        lambda data: cf.ols(data, "y", cov_type="HAC", maxlags=2),
        lambda data: cf.ols(data, "y").with_cov(data, cov_type="HAC", maxlags=2),
        lambda data: np.asarray(cf.ols(data, "y").influence(data).cooks_distance),
        lambda data: cf.ols(data, "y").influence(data).top(3, keep=["k"]),
    ],
)
def test_what_depends_on_the_order_refuses_one_that_changes(frame, source, job):
    with pytest.raises(ValueError, match=r"another order.*a list of its chunks.*persist"):
        job(data := source(frame))
    job(list(data()) if callable(data) else data.persist())


@pytest.mark.parametrize("job", [cf.ols, cf.huber, cf.quantreg])
@pytest.mark.parametrize("change", ["one value", "pairing"])
def test_values_that_change_between_passes_are_refused(rng, job, change):
    X, y = rng.normal(size=(2, 500))

    def pairs():
        yield X[:, None], rng.permutation(y) if change == "pairing" else y
        X[7] += 1e-3 * (change == "one value")

    with pytest.raises(ValueError, match="changed between them"):
        job(pairs)


@pytest.mark.parametrize(
    "errors", [{"cov_type": "HC1"}, {"cov_type": "HAC", "maxlags": 1}, {"cluster": [0, 1, 2] * 50}]
)
def test_with_cov_refuses_other_rows_than_those_of_the_fit(rng, errors):
    X = rng.normal(size=(150, 2))
    fit = cf.ols(X, y := X @ [1, 2] + rng.normal(size=150))
    for rows in [(X[:, ::-1], y), (X, y[::-1]), (X + 0.01, y), (X, y + 0.01)]:
        with pytest.raises(ValueError, match="exactly the rows of the fit"):
            fit.with_cov(*rows, **errors)
    assert_allclose(fit.with_cov(X, y, **errors).bse, cf.ols(X, y, **errors).bse)


@pytest.mark.parametrize("kind", ["file", "array"])
def test_an_influence_refuses_rows_that_changed_after_it_was_made(tmp_path, rng, kind):
    X, y, path = rng.normal(size=(50, 2)), rng.normal(size=50), tmp_path / "x.npy"
    np.save(path, X)
    influence = cf.ols(X, y).influence(path if kind == "file" else X, y)
    X[31, 1] += 1
    np.save(path, X)
    for read in (lambda: influence.residuals, influence.top):
        with pytest.raises(ValueError, match="changed"):
            read()


def test_xarray_coordinates_count_as_an_index_and_columns(rng):
    a = xr.DataArray(rng.normal(size=(20, 2)), {"t": range(20), "v": ["p", "q"]})
    with pytest.raises(ValueError, match="different indexes"):
        cf.corr(a, a[::-1])
    both = cf.Covariance().update(a[:9]).update(a[9:, ::-1])
    assert_allclose(both.cov(), np.cov(a.T))
    assert type(cf.leverage(a)) is np.ndarray
    grid = xr.DataArray(rng.normal(size=(8, 3, 2)), {"t": range(8), "lat": [1, 2, 3], "lon": [5, 6]})
    assert_allclose(cf.Variance().update(grid[:4]).update(grid[4:, ::-1]).mean(), grid.mean("t"))


def test_dask_partitions_that_are_not_as_long_as_they_claim_are_refused(rng):
    lazy = da.from_array(rng.normal(size=(90, 2)), 30).map_blocks(lambda x: x[:20])
    with pytest.raises(ValueError, match="should have 30 rows, but gave 20"):
        cf.rolling_cov(lazy, 5).compute()


def test_blank_lines_of_a_single_column_keep_their_place_on_request(saved):
    x, y = saved("x\n1\n\n3\n4\n", "X.csv"), saved("y\n2\n4\n6\n\n", "Y.csv")
    assert cf.mean(x) == pytest.approx(8 / 3)
    with pytest.raises(ValueError, match=r"X.csv, line 3 is empty.*keep_empty_rows=True"):
        cf.ols(x, y)
    fit = cf.ols(cf.csv(x, keep_empty_rows=True), cf.csv(y, keep_empty_rows=True), nan_policy="omit")
    assert (fit.nobs, fit.n_omitted) == (2, 2)
    assert_allclose(fit.params.ravel(), [0, 2], atol=1e-14)


def test_a_row_of_separators_is_refused_only_where_places_matter(saved):
    path = saved("x,y\n1,2\n,\n2,5\n3,6\n4,9\n")
    fit = cf.ols(path, "y", nan_policy="omit")
    assert (fit.nobs, fit.n_omitted) == (4, 0)
    jobs = [
        fit.predict,
        lambda data: fit.influence(data).residuals,
        lambda data: cf.rolling_cov(data, 2, nan_policy="omit"),
    ]
    for job in [*jobs, cf.Variance(halflife=2).update]:
        with pytest.raises(ValueError, match="line 3 is empty"):
            job(path)
    for job in jobs:
        assert [len(job(cf.csv(path, keep_empty_rows=keep))) for keep in (True, False)] == [5, 4]
    assert_array_equal(np.isnan(fit.predict(cf.csv(path, keep_empty_rows=True))), [0, 1, 0, 0, 0])
