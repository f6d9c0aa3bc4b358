"""What a regression must remember of its earlier data, and what it must let go."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import chanford as cf


@pytest.fixture
def frame(rng):
    return pd.DataFrame({"a": rng.normal(size=9), "b": rng.normal(size=9), "y": rng.normal(size=9)})


def test_prediction_limits_do_not_depend_on_the_scale_of_the_weights(frame):
    plain, weighted = cf.ols(frame, "y"), cf.ols(frame.assign(w=1000.0), "y", aweights="w")
    assert_allclose(weighted.predict_interval(frame.assign(w=1000.0)), plain.predict_interval(frame))
    assert_allclose(weighted.predict_interval(frame, of="mean"), plain.predict_interval(frame, of="mean"))
    with pytest.raises(ValueError, match="no column 'w'"):
        weighted.predict_interval(frame)
    with pytest.raises(ValueError, match="pass aweights="):
        cf.ols(frame, "y", aweights=np.full(9, 1000.0)).predict_interval(frame)


@pytest.mark.parametrize("unnamed_first", [False, True])
def test_names_of_single_rows_and_targets_are_adopted(unnamed_first):
    regression = cf.Regression().update([[1, 50]], [[1, 200]]) if unnamed_first else cf.Regression()
    regression.update_one({"a": 1, "b": 50}, {"u": 1, "v": 200})
    regression.update_one({"b": 50, "a": 1}, {"v": 200, "u": 1})
    assert regression.mean().tolist() == [1, 50]
    assert_allclose(regression.fit(columns=[]).params, [[1, 200]])
    with pytest.raises(ValueError, match="missing 'v'"):
        regression.update_one({"a": 1, "b": 50}, {"u": 1, "w": 200})


def test_a_masked_target_is_missing():
    assert cf.Regression(nan_policy="omit").update_one([1], np.ma.masked).n_omitted == 1


def test_weights_and_short_floats_leave_a_window_with_their_rows(frame):
    X, y = np.c_[frame.a, frame.a + 1e-9 * frame.b], frame.y.to_numpy()
    window = cf.Window(cf.Regression(), updates=1).update(X.astype("f4"), y, aweights=np.arange(1, 10))
    fit = window.update(X, y).current.fit()
    assert fit.rank == 3
    assert_allclose(fit.influence(X, y).leverage, cf.leverage(frame[["a", "b"]]), rtol=1e-5)


def test_no_columns_of_a_categorical_fit(frame):
    frame["kind"] = pd.Categorical(list("uvw") * 3)
    for data in (frame, frame[["kind", "y"]]):
        fit = cf.Regression().update(data, "y").fit(columns=[])
        assert_allclose(fit.predict(data), np.full(9, frame.y.mean()))
        assert_allclose(fit.residuals(data), frame.y - frame.y.mean())
