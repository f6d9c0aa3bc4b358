"""Lists, tuples and scalars that NumPy alone would take in a silently different way."""

import datetime

import numpy as np
import pandas as pd
import pytest

import chanford as cf

FRAME = pd.DataFrame({"a": [1.0, 3.0], "b": [100.0, 300.0]})


def test_named_tuples_are_matched_by_name():
    row = next(FRAME[["b", "a"]][1:].itertuples(index=False))
    for accumulator in (cf.Variance(), cf.Covariance()):
        assert accumulator.update(FRAME[:1]).update_one(row).mean().tolist() == [2, 200]
    assert cf.Regression().update(FRAME[:1], [0]).update_one(row, 0).mean().tolist() == [2, 200]
    groups = cf.GroupedCovariance().update(FRAME[:1], by=[0]).update_one(row, by=0)
    assert groups[0].mean().tolist() == [2, 200]


def test_named_tuples_with_made_up_fields_go_by_position():
    frame = pd.DataFrame(FRAME.to_numpy())
    row = next(frame[1:].itertuples(index=False))
    assert cf.Covariance().update(frame[:1]).update_one(row).mean().tolist() == [2, 200]


def test_listed_series_must_share_their_index():
    np.testing.assert_array_equal(cf.mean([FRAME.iloc[0], FRAME.iloc[1]]), [2, 200])
    with pytest.raises(ValueError, match="items 0 and 1 of the data have different indexes"):
        cf.mean([FRAME.iloc[0], FRAME.iloc[1][::-1]])
    with pytest.raises(ValueError, match="different indexes"):
        cf.cov([FRAME.a, FRAME.b[::-1]], rowvar=True)


def test_pandas_null_is_missing_in_rows_and_object_arrays():
    frame = pd.DataFrame({"a": [1, None, 3], "b": [0.5, 1.5, 2.5]}).convert_dtypes()
    covariance = cf.Covariance(nan_policy="omit")
    for _, row in frame.iterrows():
        covariance.update_one(row)
    assert (covariance.n_omitted, covariance.mean().tolist()) == (1, [2, 1.5])
    np.testing.assert_array_equal(cf.mean(frame.to_numpy(), nan_policy="omit"), [2, 1.5])


@pytest.mark.parametrize("span", [np.timedelta64(60 * 10**9, "ns"), datetime.timedelta(60), pd.Timedelta(60)])
def test_durations_are_not_taken_as_counts_of_their_unit(span):
    with pytest.raises(TypeError, match="halflife is a duration"):
        cf.Variance(halflife=span).update([1])
    with pytest.raises(TypeError, match="elapsed must be a plain number"):
        cf.Variance(halflife=60).update([1], elapsed=span)


@pytest.mark.parametrize("keys", [[1, 2**63, 2**63 + 1], [-1, 2**63, 2**63 + 1], [0.5, 2**60, 2**60 + 1]])
def test_large_keys_stay_apart(keys):
    for by in (keys, np.array(keys, object), pd.Series(keys, dtype=object)):
        assert list(cf.GroupedCovariance().update([1, 2, 3], by=by)) == keys


def test_a_list_of_key_columns_is_refused_by_name():
    with pytest.raises(TypeError, match="by takes the name of one column"):
        cf.GroupedCovariance().update(FRAME, by=["a"])
