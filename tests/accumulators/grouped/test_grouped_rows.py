"""`update_one` on the grouped accumulators."""

import datetime

import numpy as np
import pandas as pd
import pytest

import chanford as cf


def test_rows_match_numpy(rng):
    X, keys, w = rng.normal(size=(40, 2)), rng.choice(["b", "aa", "c"], 40), rng.uniform(1, 2, 40)
    covariance, regression = cf.GroupedCovariance(), cf.GroupedRegression()
    for row, key, weight in zip(X, keys, w, strict=True):
        covariance.update_one(row, aweights=weight, by=key)
        regression.update_one(row[0], row[1], aweights=weight, by=key)
    assert list(covariance) == list(regression) == ["aa", "b", "c"]
    for k, key in enumerate(covariance):
        rows, weights = X[keys == key], w[keys == key]
        np.testing.assert_allclose(covariance.cov()[k], np.cov(rows.T, aweights=weights))
        np.testing.assert_allclose(regression.fit().params[k], np.polyfit(*rows.T, 1, w=weights**0.5)[::-1])


def test_by_names_an_entry_unless_that_is_a_column():
    groups = cf.GroupedCovariance().update_one({"shop": "n", "a": 1, "b": 2}, by="shop")
    groups.update_one(pd.Series({"b": 4, "a": 3, "shop": "n"}), by="shop").update_one(
        {"b": 0, "a": 9}, by="a"
    )
    assert list(groups) == ["a", "n"]
    np.testing.assert_array_equal(groups.mean(), [[9, 0], [2, 3]])


def test_times_join_their_group():
    groups = cf.GroupedCovariance().update([[1.0]], by=pd.to_datetime(["2020-01-01"]))
    for day in (pd.Timestamp("2020-01-01"), datetime.date(2020, 1, 1), np.datetime64("2020-01-01")):
        groups.update_one([2.0], by=day)
    assert np.asarray(groups.count).tolist() == [4]


def test_absent_and_omitted_rows():
    groups = cf.GroupedCovariance("omit").update_one([1], fweights=0, by=1).update_one([np.nan], by=2)
    assert (list(groups), groups.n_omitted.tolist()) == ([2], [1])


@pytest.mark.parametrize(
    ("row", "key", "message"),
    [
        ([1, 2], None, "missing"),
        ([1, 2], [1, 2], "one key"),
        ([1, 2], "a", "one type"),
        ([1], 1, "2 columns"),
    ],
)
def test_a_bad_row_changes_nothing(row, key, message):
    groups = cf.GroupedCovariance().update_one([0, 0], by=1)
    with pytest.raises((TypeError, ValueError), match=message):
        groups.update_one(row, by=key)
    assert groups.count.tolist() == [1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("zone", [None, "CET"])
def test_pandas_times_match_whichever_comes_first(zone):
    days = pd.date_range("2020", periods=2, tz=zone)
    groups = cf.GroupedCovariance().update_one([0], by=days[1]).update([[1], [2]], by=days)
    assert np.asarray(groups.update_one([3], by=days[1]).count).tolist() == [1, 3]


@pytest.mark.parametrize("columns", [[2, 0, 1], [2, 0]])
def test_single_rows_follow_columns_picked_by_position(rng, columns):
    X, by = rng.normal(size=(6, 3)), {"by": 0}
    expected = X.mean(axis=0)[columns]
    for accumulator, rest, one in [
        (cf.Variance(), {}, {}),
        (cf.Covariance(), {}, {}),
        (cf.Leverage(), {}, {}),
        (cf.Regression(), {"y": [0, 0]}, {"y": 0}),
        (cf.GroupedCovariance(), {"by": [0, 0]}, by),
        (cf.GroupedRegression(), {"y": [0, 0], "by": [0, 0]}, {"y": 0, **by}),
    ]:
        accumulator.update(X[:2], columns=columns, **rest).update_one(X[2], **one).update_one(X[3], **one)
        accumulator.update(X[4:], **rest)
        np.testing.assert_allclose(np.ravel(accumulator.mean()), expected)
