"""Labels that differ stay apart, and equal labels match whichever library or file carried them."""

import datetime
import decimal
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import chanford as cf


def groups_in(data):
    groups = cf.GroupedCovariance().update(data, by="code")
    return dict(zip(groups, np.asarray(groups.count).tolist(), strict=True))


@pytest.mark.parametrize("before", [0, 300_000], ids=["at once", "far into the file"])
@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        (["250.1", "250.10", "250.1"], {"250.1": 2, "250.10": 1}),
        (["7", "7.0", "2.5"], {7: 2, 2.5: 1}),
        (["7", "007", "7.0"], {"7": 2, "007": 1}),
        (["1000", "1E3", "V45"], {"1000": 1, "1E3": 1, "V45": 1}),
    ],
)
def test_csv_codes_are_one_label_only_if_they_are_one_whole_number(saved, before, codes, expected):
    path = saved("code,y\n" + "1,0.5\n" * before + "".join(f"{code},{k}\n" for k, code in enumerate(codes)))
    expected = expected | ({"1" if isinstance(next(iter(expected)), str) else 1: before} if before else {})
    assert groups_in(path) == expected
    assert len(cf.ols(path, "y", categorical=["code"]).params) == len(expected)
    assert cf.ols(path, "y", columns=[], cluster="code").f_test("intercept").df_denom == len(expected) - 1


def test_files_with_codes_of_other_types_merge_when_told_that_they_are_text(saved):
    monday, tuesday = (
        saved("code,y\nV45,1\nV46,1\n25,2\n", "monday.csv"),
        saved("code,y\n25,3\n", "tuesday.csv"),
    )
    assert groups_in([tuesday, monday]) == {"25": 2, "V45": 1, "V46": 1}
    groups = cf.GroupedCovariance().update(monday, by="code")
    with pytest.raises(TypeError, match="text_columns="):
        groups.update(tuesday, by="code")
    assert groups.update(cf.csv(tuesday, text_columns=["code"]), by="code")["25"].count == 2


def test_na_can_be_a_label(saved):
    assert groups_in(saved('code,y\n"NA",1\n"DE",NA\n"NA",2\n'.replace(",NA", ",3"))) == {"DE": 1, "NA": 2}
    plain = saved("code,y\nNA,1\nDE,3\nFR,2\n")
    with pytest.raises(ValueError, match="missing label"):
        groups_in(plain)
    assert groups_in(cf.csv(plain, na_values=[])) == {"DE": 1, "FR": 1, "NA": 1}
    mixed = saved('code,y\n"NA",1\nNA,2\n"DE",3\n"NA",NA\n"DE",5\n')
    fit = cf.ols(mixed, "y", categorical=["code"], nan_policy="omit")
    assert (fit.names, fit.n_omitted) == (["intercept", "code[NA]"], 2)


@pytest.mark.parametrize("later", ["2020-01-01", "2020-01-01T00:00:00.000000001"])
def test_times_in_other_units_do_not_wrap_around(tmp_path, later):
    end, near = np.array(["9999-12-31"], "M8[us]"), np.array([later], "M8[ns]")
    groups = cf.GroupedCovariance().update([1.0], by=end).update([2.0], by=near).update([3.0], by=end)
    groups.save(tmp_path / "state.cf")
    for each in (groups, cf.load(tmp_path / "state.cf")):
        assert str(each.keys[1]).startswith("9999-12-31")
        assert (each[end[0]].count, each[near[0]].count) == (2, 1)


TIMES = pd.to_datetime(["2020-10-25 00:30", "2020-10-25 01:30", "2021-01-01 00:00"])
LEVELS = {
    "dates": [datetime.date(2020, month, 1) for month in (1, 2, 3)],
    "times": TIMES,
    "zoned times across a change of the clocks": TIMES.tz_localize("UTC").tz_convert("Europe/Berlin"),
    "durations": pd.to_timedelta([1, 2, 36], unit="h"),
    "truths": [True, False, True],
    "fractions": [0.1, 2.0, 2.5],
    "long text": ["a" * 99, "b", "c"],
}


@pytest.mark.parametrize("levels", LEVELS.values(), ids=LEVELS)
def test_levels_match_between_libraries_and_files(rng, tmp_path, levels):
    frame = pd.DataFrame({"g": pd.Series(levels).repeat(3).reset_index(drop=True), "y": rng.normal(size=9)})
    frame.to_parquet(tmp_path / "rows.parquet"), frame.to_csv(tmp_path / "rows.csv", index=False)
    typed = [frame, tmp_path / "rows.parquet", pl.from_pandas(frame), pa.table(frame)]
    routes = typed + [tmp_path / "rows.csv"] * (frame.g.dtype.kind != "m")
    means = frame.groupby("g").y.transform("mean")
    for first in routes:
        fit = cf.ols(first, "y", categorical=["g"])
        fits = cf.GroupedRegression().update(first, "y", columns=[], by="g").fit()
        for second in routes:
            assert_allclose([fit.predict(second), fits.predict(second, by="g")], [means, means])
    parts = [cf.Regression().update(data, "y", categorical=["g"]) for data in typed]
    assert {tuple(each.fit().names) for each in (*parts, sum(parts))} == {tuple(parts[0].fit().names)}
    assert len(sum(cf.GroupedCovariance().update(data, by="g") for data in typed)) == frame.g.nunique()


@pytest.mark.parametrize(
    "column",
    [pd.Categorical(["mid", "hi", "lo"] * 3, ["lo", "mid", "hi", "top"]), pd.Categorical([5, 1, 3] * 3)],
)
def test_a_pandas_categorical_survives_its_parquet_file(rng, tmp_path, column):
    frame = pd.DataFrame({"g": column, "y": rng.normal(size=9)})
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=2)
    expected = cf.ols(frame, "y")
    for fit in (cf.ols(tmp_path / "rows.parquet", "y"), cf.ols(pa.table(frame), "y")):
        assert fit.names == expected.names
        assert_allclose(fit.params, expected.params)


@pytest.mark.parametrize("labels", [list("pqr"), [1.0, 2.0, 3.0]])
def test_a_missing_cluster_or_fold_omits_its_row(rng, labels):
    frame = pd.DataFrame({"x": rng.normal(size=30), "y": rng.normal(size=30), "g": [None] * 3 + labels * 9})
    with pytest.raises(ValueError, match=r'missing label at row 0. Pass nan_policy="omit"'):
        cf.ols(frame, "y", cluster="g")
    for data in (frame, [frame[:2], frame[2:]]):
        fit = cf.ols(data, "y", cluster="g", nan_policy="omit")
        assert fit.n_omitted == 3
        assert_allclose(fit.bse, cf.ols(frame[3:], "y", cluster="g").bse)
        scores = cf.cross_validate(data, "y", folds="g", nan_policy="omit")
        assert_allclose(scores.mse, cf.cross_validate(frame[3:], "y", folds="g").mse)


@pytest.mark.parametrize("carrier", [list, pd.Series, pl.Series, pa.array])
def test_memory_follows_the_size_of_the_text(carrier):
    keys = carrier([f"key {k % 1000}" for k in range(199_999)] + ["x" * 20_000])
    cf.GroupedCovariance().update([1.0], by=["compiled"])
    tracemalloc.start()
    groups = cf.GroupedCovariance().update(np.ones(200_000), by=keys)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(groups), groups["x" * 20_000].count, groups["key 7"].count) == (1001, 1, 200)
    assert peak < 1 << 26


def test_a_final_nul_is_part_of_a_label():
    assert len(cf.GroupedCovariance().update([1, 2], by=["a", "a\0"])) == 2


def test_a_column_named_nan_is_found_again(rng, tmp_path):
    X, y = (
        pd.get_dummies(pd.Series([1.0, 2.0, None] * 4), dummy_na=True, drop_first=True),
        rng.normal(size=12),
    )
    cf.Regression().update(X, y).save(tmp_path / "state.cf")
    for fit in (pickle.loads(pickle.dumps(cf.ols(X, y))), cf.load(tmp_path / "state.cf").update(X, y).fit()):
        assert_allclose(fit.predict(X.iloc[:, ::-1])[:3], y.reshape(4, 3).mean(axis=0))
    assert cf.mean(X, columns=[np.nan]).tolist() == [pytest.approx(1 / 3)]


@pytest.mark.parametrize(
    "keys",
    [
        pl.Series(["a", "b", "a"], dtype=pl.Object),
        pl.Series([2**100, 2**100 + 1, 2**100], dtype=pl.Int128),
        pa.array(map(decimal.Decimal, ["1.5", "2.5", "1.5"]), pa.decimal32(3, 1)),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("a", 1)]),
    ],
    ids=["object", "int128", "decimal32", "MultiIndex"],
)
def test_unusual_keys_work(keys):
    groups = cf.GroupedCovariance().update([1, 5, 3], by=keys)
    assert groups.mean().ravel().tolist() == [2, 5]
