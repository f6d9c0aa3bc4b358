"""Categorical columns in grouped and rolling regressions, against NumPy on pandas' dummies."""

import pickle

import numpy as np
import pandas as pd
import pytest

import chanford as cf
from chanford.accumulators.columns import encoding
from chanford.accumulators.least_squares import passes


@pytest.fixture
def frame(rng):
    n = 240
    soil = np.r_[rng.choice(["loam", "sand"], 40), rng.choice(["clay", "loam", "sand"], n - 40)]
    columns = {"x": rng.normal(size=n), "soil": pd.Categorical(soil), "z": rng.normal(size=n)}
    return pd.DataFrame({**columns, "y": rng.normal(size=n), "farm": rng.integers(0, 3, n)})


@pytest.fixture(autouse=True)
def short_pieces(monkeypatch):
    for module in (encoding, passes):
        monkeypatch.setattr(module, "rows_with_dummies", lambda width: 17)


def design(rows):
    return np.c_[np.ones(len(rows)), rows.x, pd.get_dummies(rows.soil, drop_first=True), rows.z].astype(float)


def solved(rows):
    return np.linalg.lstsq(design(rows), rows.y, rcond=None)[0]


def by_update(frame):
    return cf.GroupedRegression().update(frame, "y", by="farm")


def by_text_chunks(frame):
    text = frame.astype({"soil": str})
    return cf.GroupedRegression().update(iter([text[:30], text[30:]]), "y", by="farm", categorical=["soil"])


def by_merging(frame):
    return by_update(frame[:30]) + by_update(frame[30:][frame.columns[::-1]])


def by_rows(frame):
    regression = cf.GroupedRegression()
    for row in frame.to_dict("records"):
        y = row.pop("y")
        regression.update_one(row, y, by="farm", categorical=["soil"])
    return regression


@pytest.mark.parametrize("build", [by_update, by_text_chunks, by_merging, by_rows])
def test_groups_share_their_dummies(frame, build, tmp_path):
    build(frame).save(tmp_path / "state")
    regression = pickle.loads(pickle.dumps(cf.load(tmp_path / "state")))
    fits, expected = regression.fit(), np.array([solved(rows) for _, rows in frame.groupby("farm")])
    assert regression.columns == ["x", "soil", "z"]
    assert fits.names == ["intercept", "x", "soil[loam]", "soil[sand]", "z"]
    np.testing.assert_allclose(fits.params, expected, atol=1e-12)
    np.testing.assert_allclose(fits[1].params, expected[1], atol=1e-12)
    fitted = (design(frame) * expected[frame.farm]).sum(axis=1)
    np.testing.assert_allclose(fits.predict(frame, by="farm"), fitted, atol=1e-12)


def test_a_missing_level_omits_the_row(frame):
    frame.loc[5, "soil"] = np.nan
    with pytest.raises(ValueError, match="missing level at row 5"):
        by_update(frame)
    regression = cf.GroupedRegression(nan_policy="omit").update(frame, "y", by="farm")
    assert regression.n_omitted.sum() == 1
    np.testing.assert_allclose(regression.fit().params, by_update(frame.dropna()).fit().params, atol=1e-12)
    assert np.flatnonzero(regression.fit().predict(frame, by="farm").isna()).tolist() == [5]


def test_groups_with_other_factors_do_not_merge(frame):
    with pytest.raises(ValueError, match="categorical columns differ"):
        by_update(frame) + by_update(frame.drop(columns="soil"))


@pytest.mark.parametrize("step", [1, 7, 50])
def test_rolling_dummies(frame, step):
    chunks = [frame[:45], frame[45:]]
    for data in (frame, chunks):
        fits = cf.rolling_ols(data, "y", 60, step=step, columns=["x", "soil", "z"])
        expected = [solved(frame[i - 59 : i + 1]) if i >= 59 else [np.nan] * 5 for i in range(0, 240, step)]
        np.testing.assert_allclose(fits.params, expected, atol=1e-12)


def test_rolling_dummies_refuse_an_iterator(frame):
    with pytest.raises(ValueError, match="can be read only once"):
        cf.rolling_ols(iter([frame]), "y", 60)


def test_a_level_leaves_the_window_with_its_rows(frame):
    window = cf.Window(cf.GroupedRegression(), updates=1)
    fits = window.update(frame, "y", by="farm").update(frame[:40], "y", by="farm").current.fit()
    assert fits.names == ["intercept", "x", "soil[sand]", "z"]
    np.testing.assert_allclose(fits.params, by_update(frame[:40]).fit().params, atol=1e-12)
