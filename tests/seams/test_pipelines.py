"""What real pipelines hand over, where the rows, labels or roles could be taken in another way."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from chanford.sources.chunks import roles
from collecting import collect, open_source


@pytest.fixture
def frame(rng):
    x = rng.normal(size=600)
    return pd.DataFrame({"x": x, "z": rng.normal(size=600), "y": 1 + 2 * x, "g": rng.integers(0, 20, 600)})


@pytest.mark.parametrize("method", ["shuffle", "set_index"])
def test_columns_of_a_shuffled_frame_stay_paired_or_are_refused(frame, method):
    shuffled = getattr(dd.from_pandas(frame, 6), method)("g")
    assert_allclose(cf.corr(shuffled.x, shuffled.y), np.ones((2, 2)))
    for x, y in [(shuffled.x.values, shuffled.y.values), (shuffled.x, shuffled.y.compute())]:
        with pytest.raises(ValueError, match=r"persist\(\) the whole frame"):
            cf.corr(x, y)
    kept = shuffled.persist()
    assert_allclose(cf.corr(kept.x.values, kept.y.values), np.ones((2, 2)))


def test_y_cannot_be_a_polars_query_of_its_own(frame):
    query = pl.from_pandas(frame).lazy().group_by("g").mean()
    for y in (query.select("y"), query.select("y").collect_batches):
        with pytest.raises(TypeError, match="same query"):
            cf.ols(query.select("x").collect_batches, y)
    assert_allclose(cf.ols(query.collect_batches, "y", columns=["x"]).params, [1, 2])


@pytest.mark.parametrize(
    "other", ["a b\n10 NA\n30 NA\n", "a b\n10 u\n30 v\n", "a b\n10 1\n30 1\n".encode("utf-16")]
)
def test_no_text_file_of_a_folder_is_passed_over(saved, other):
    saved("Measured in 2024.\n", "README.txt"), saved(other, "2.txt")
    assert_array_equal(cf.mean(saved("a b\n1 2\n3 4\n", "1.txt").parent, columns=["a"]), [11])


def test_a_text_file_of_numbers_beside_csv_files_is_refused(saved):
    folder = saved("1\n2\n3\n").parent
    saved("Three rows, from 2024\n", "about.txt")
    assert cf.mean(folder) == 2
    saved("3\n", "count.txt")
    with pytest.raises(ValueError, match=r"several formats.*count\.txt"):
        cf.mean(folder)


def test_a_last_row_of_nulls_does_not_shift_the_next_file(saved):
    saved("x,y\n1,1\n2,2\n,\n", "1.csv")
    folder = saved("x,y\n3,3\n4,5\n", "2.csv").parent
    assert_allclose(cf.mean(folder), [2.5, 2.75])
    with pytest.raises(ValueError, match=r"1\.csv, line 4 is empty"):
        cf.leverage(folder, nan_policy="omit")
    kept = cf.leverage(cf.csv(folder, keep_empty_rows=True), nan_policy="omit")
    assert np.isnan(kept).tolist() == [False, False, True, False, False]


def test_rows_without_a_cluster_stay_omitted(frame, rng):
    frame = frame.assign(y=frame.y + rng.normal(size=600), g=frame.g.mask(frame.index < 20))
    fit, plain = (
        cf.ols(frame, "y", cluster="g", nan_policy="omit"),
        cf.ols(frame[20:], "y", columns=["x", "z"]),
    )
    assert_allclose(
        fit.influence(frame).cooks_distance, plain.influence(frame[20:]).cooks_distance.reindex(frame.index)
    )
    assert_allclose(fit.with_cov(frame, cov_type="HC1").bse, plain.with_cov(frame[20:], cov_type="HC1").bse)
    unnamed = cf.ols(frame, "y", columns=["x", "z"], cluster=frame.g, nan_policy="omit")
    assert_allclose(unnamed.with_cov(frame, cluster=frame.g).bse, fit.bse)
    with pytest.raises(ValueError, match="lack a cluster label"):
        unnamed.influence(frame)


def test_labelled_values_of_a_test_go_by_name(frame, rng):
    fit = cf.ols(frame.assign(y=frame.y + rng.normal(size=600)), "y")
    expected = fit.f_test(["x", "z"], values=[2, 0])
    for values in ({"z": 0, "x": 2}, pd.Series({"z": 0, "x": 2})):
        assert_allclose(fit.f_test(["x", "z"], values=values), expected)
        assert_allclose(fit.f_test({"z", "x"}, values=values), expected)
    with pytest.raises(TypeError, match="no order"):
        fit.f_test({"x", "z"}, values=[2, 0])
    with pytest.raises(ValueError, match="labels 'x', 'g'"):
        fit.f_test(["x", "z"], values={"x": 2, "g": 0})


def test_one_column_does_not_weigh_twice_by_being_remembered(frame):
    with pytest.raises(ValueError, match="fweights in column 'g', which is now given as aweights"):
        cf.Covariance().update(frame, fweights="g").update(frame, aweights="g")


def test_a_base_level_may_be_chosen_in_a_later_update(frame):
    frame = frame.assign(g=frame.g % 3)
    fit = cf.Regression().update(frame, "y", categorical=["g"]).update(frame, categorical={"g": 2}).fit()
    assert fit.names[-2:] == ["g[0]", "g[1]"]


def test_text_columns_are_not_numbers(saved):
    with pytest.raises(TypeError, match="'k' holds text"):
        cf.mean(cf.csv(saved("k,x\n1,2\n3,4\n"), text_columns=["k"]))


def test_a_saved_series_without_a_name(tmp_path):
    pd.Series([30, 50, 100]).to_csv(tmp_path / "s.csv")
    assert_array_equal(cf.mean(tmp_path / "s.csv"), [60])


def test_names_that_savetxt_wrote_with_commas(tmp_path):
    np.savetxt(tmp_path / "s.txt", [[1, 2], [3, 6]], header="a, b")
    assert_array_equal(cf.mean(tmp_path / "s.txt", columns=["b", "a"]), [4, 2])


def test_labels_with_a_fixed_number_of_decimals_are_numbers(frame, tmp_path):
    frame = frame.round(2).assign(g=np.resize([0.5, 1, 2.5, 10], 600))
    frame.to_csv(path := tmp_path / "doses.csv", float_format="%.2f", index=False)
    found, expected = (cf.ols(data, "y", categorical={"g": 2.5}) for data in (path, frame))
    assert found.names == expected.names
    assert_allclose(found.predict(frame), expected.predict(frame))
    assert cf.GroupedCovariance().update(path, by="g")[0.5].count == 150


def test_padded_partition_names_match_the_frame_that_wrote_them(frame, tmp_path):
    frame = frame.assign(g=np.resize(["01", "02", "10"], 600))
    frame.to_parquet(tmp_path / "parts", partition_cols=["g"], index=False)
    assert_allclose(cf.ols(tmp_path / "parts", "y", categorical=["g"]).predict(frame), frame.y)


def test_periods_in_a_parquet_file_are_not_numbers(frame, tmp_path):
    frame.assign(month=pd.period_range("2024-01", periods=600, freq="M")).to_parquet(tmp_path / "p.parquet")
    with pytest.raises(TypeError, match="'month' holds periods"):
        cf.ols(tmp_path / "p.parquet", "y")


@pytest.mark.parametrize("slide", [cf.rolling_corr, cf.ewm_corr])
def test_moving_correlations_refuse_an_iterator_of_vectors(slide):
    with pytest.raises(ValueError, match="one row or many rows"):
        slide(iter(np.eye(3)), 2)


def test_a_new_role_takes_one_line(monkeypatch, frame):
    monkeypatch.setitem(roles.ROLES, "instruments", roles.Role("numbers"))
    frame.loc[7, "z"] = np.nan
    for data in (frame, [frame[:100], frame[100:]], dd.from_pandas(frame, 3)):
        source = open_source(data, "y", instruments=["g", "z"], nan_policy="omit")
        assert source.schema.names == ("x",)
        assert_array_equal(collect(source, lambda chunk: chunk.roles["instruments"]), frame[["g", "z"]])
    with pytest.raises(ValueError, match="instruments has NaN at row 7"):
        collect(open_source(frame, instruments="z"))
