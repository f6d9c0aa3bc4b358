"""Categorical columns as dummies."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import chanford as cf

NAMES = ["intercept", "a", "kind[mid]", "kind[top]", "b", "size[6]", "size[10]"]
FORMULA, FACTORS = "y ~ a + C(kind) + b + C(size)", ["kind", "size"]


@pytest.fixture
def frame(rng):
    """The level that sorts first comes last."""
    kind, size = np.repeat(["top", "mid", "low"], 40), rng.choice([4, 6, 10], 120)
    a, b = rng.standard_normal((2, 120))
    y = a - b + size + 3 * (kind == "mid") + rng.standard_normal(120)
    return pd.DataFrame({"a": a + 1e3, "kind": kind, "b": b, "size": size, "y": y})


def assert_matches(fit, frame, formula=FORMULA, weights=1.0):
    theirs = smf.wls(formula, frame, weights=weights).fit()
    names = theirs.params.index.str.replace(r"C\((\w+)\)\[(T\.)?", r"\1[", regex=True)
    order = [list(names.str.replace("Intercept", "intercept")).index(name) for name in fit.names]
    assert len(order) == len(names)
    assert_allclose([fit.params, fit.bse], [theirs.params.iloc[order], theirs.bse.iloc[order]], rtol=1e-8)
    assert_allclose(fit.predict(frame), theirs.predict(frame), atol=1e-8)


def parts(frame, size=25):
    return [frame[start : start + size] for start in range(0, len(frame), size)]


def test_every_route_gives_one_fit(frame):
    singles = [cf.Regression().update(part, "y", categorical=FACTORS) for part in parts(frame)]
    streamed, by_row = singles[0].copy(), cf.Regression()
    for part in parts(frame)[1:]:
        streamed.update(part.iloc[:, ::-1], "y")
    for row in frame.to_dict("records"):
        by_row.update_one(row, row.pop("y"), categorical=FACTORS)
    for fit in (
        cf.ols(frame, "y", categorical=FACTORS),
        cf.ols(frame.astype(dict.fromkeys(FACTORS, "category")), "y"),
        cf.ols(pl.from_pandas(frame), "y", categorical=FACTORS),
        cf.ols(iter(parts(frame)), "y", categorical=FACTORS),
        cf.ols((part.astype(dict.fromkeys(FACTORS, "category")) for part in parts(frame)), "y"),
        sum(singles).fit(),
        pickle.loads(pickle.dumps(sum(singles[::-1]))).fit(),
        streamed.fit(),
        by_row.fit(),
    ):
        assert fit.names == NAMES
        assert_matches(fit, frame)
    assert streamed.columns == ["a", "kind", "b", "size"]
    assert singles[0].count == 25


def test_declared_order_sets_the_first_level(frame):
    frame["kind"] = pd.Categorical(frame["kind"], ["unused", "mid", "top", "low"])
    merged = sum(cf.Regression().update(part, "y", columns=["kind"]) for part in parts(frame))
    means = frame.groupby("kind", observed=True).y.mean()
    for fit in (merged.fit(), cf.ols(frame, "y", columns=["kind"])):
        assert fit.names == ["intercept", "kind[top]", "kind[low]"]
        assert_allclose(fit.params, [means["mid"], means["top"] - means["mid"], means["low"] - means["mid"]])


def test_without_an_intercept_the_first_factor_keeps_every_level(frame):
    for data in (frame, iter(parts(frame))):
        assert_matches(cf.ols(data, "y", False, categorical=FACTORS), frame, FORMULA + " - 1")


def test_subsets_take_whole_factors(frame):
    regression = cf.Regression().update(frame, "y", categorical=FACTORS)
    assert_matches(regression.fit(columns=["size", "a"]), frame[["a", "size", "y"]], "y ~ C(size) + a")
    assert_matches(regression.fit(columns=["b"]), frame[["b", "y"]], "y ~ b")
    assert_matches(regression.fit(columns=[1]), frame, "y ~ C(kind)")


def test_arrays_name_factors_by_position(frame):
    X, y = frame[["a", "size", "b"]].to_numpy(), frame.y.to_numpy()
    expected = smf.ols("y ~ a + C(size) + b", frame).fit().fittedvalues
    regression = cf.Regression().update(X[:-1], y[:-1], categorical=[1]).update_one(X[-1], y[-1])
    for fit in (cf.ols(X, y, categorical=[1]), regression.fit()):
        assert fit.names == ["intercept", "x0", "x1[6]", "x1[10]", "x2"]
        assert_allclose([fit.predict(X), fit.predict(frame[["a", "size", "b"]])], [expected] * 2)
    subset = regression.fit(columns=[2, 1])
    assert_allclose(subset.predict(X), smf.ols("y ~ b + C(size)", frame).fit().fittedvalues)


def test_levels_of_absent_rows_do_not_count(frame):
    frame["w"] = 1.0 + frame.index % 3
    frame.loc[0, ["kind", "w"]] = "aaa", 0
    frame.loc[1, ["kind", "b"]] = "bbb", np.nan
    frame.loc[2, "kind"] = None
    options = {"aweights": "w", "categorical": FACTORS}
    streamed = (
        cf.Regression(nan_policy="omit").update(frame[:3], "y", **options).update(frame[3:], "y", **options)
    )
    streamed.update_one({"a": 0, "kind": None, "b": 0, "size": 4, "w": 1}, 0)
    for fit, omitted in ((cf.ols(frame, "y", nan_policy="omit", **options), 2), (streamed.fit(), 3)):
        assert (fit.names, fit.n_omitted) == (NAMES, omitted)
        assert_matches(fit, frame[3:], weights=frame.w[3:])
        assert np.isnan(fit.influence(frame, aweights="w").studentized).tolist() == [True] * 3 + [False] * 117


def test_leverage_and_influence(frame):
    fit, X = cf.ols(frame, "y", categorical=FACTORS), frame.drop(columns="y")
    theirs = smf.ols(FORMULA, frame).fit().get_influence()
    hat = sum(cf.Leverage().update(part, categorical=FACTORS) for part in parts(X)).hat_diagonal(X)
    assert_allclose([cf.leverage(X, categorical=FACTORS), hat], [theirs.hat_matrix_diag] * 2)
    top = fit.influence(frame).top(3, keep=["kind"])
    assert top["row"].tolist() == np.argsort(-theirs.cooks_distance[0])[:3].tolist()
    assert top["kind"].tolist() == frame.kind[top["row"]].tolist()


def test_halflife(frame):
    regression = cf.Regression(halflife=30)
    for part in parts(frame):
        regression.update(part, "y", categorical=FACTORS)
    weighted = cf.ols(frame, "y", categorical=FACTORS, aweights=2 ** (np.arange(120) / 30))
    assert_allclose(regression.fit().params, weighted.params, rtol=1e-9)


def test_dates_and_flags_have_short_names(frame):
    frame = frame.assign(day=np.array(["2024-01-31", "2024-02-29"] * 60, "M8[ns]"), up=frame.b > 0)
    fit = cf.ols(frame, "y", columns=["day", "up"], categorical=["day", "up"])
    assert fit.names == ["intercept", "day[2024-02-29]", "up[True]"]
    assert_allclose(fit.predict(frame.astype({"day": "M8[s]"})), fit.predict(frame))


def test_a_single_level_adds_nothing(frame):
    fit = cf.ols(frame[:40], "y", columns=["kind"], categorical=["kind"])
    assert fit.names == ["intercept"]
    assert_allclose(fit.predict(frame[:2]), frame.y[:40].mean())


def test_dummies_take_bounded_memory(rng):
    X = rng.integers(0, 150, (250_000, 1))
    y = X[:, 0] + 0.0
    cf.ols(X[:2000], y[:2000], categorical=[0]).predict(X[:9])
    tracemalloc.start()
    predicted = cf.ols(X, y, categorical=[0], threads=1).predict(X, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(predicted, y, atol=1e-8)
    assert peak < 20 << 20


def test_bad_levels_are_named_and_lose_nothing(frame):
    regression = cf.Regression().update(frame[:80], "y", categorical=FACTORS)
    before, holed = pickle.dumps(regression), frame.assign(kind=frame.kind.mask(frame.index == 7))
    for call, error, message in [
        (lambda: regression.fit().predict(frame), ValueError, "level 'low' at row 80, column 'kind'"),
        (lambda: regression.fit().predict(frame.drop(columns="kind")), ValueError, "'kind'"),
        (lambda: regression.update(holed, "y"), ValueError, "missing level at row 7, column 'kind'"),
        (lambda: regression.update(frame.assign(b=np.inf), "y"), ValueError, "row 0, column 'b'"),
        (lambda: regression.update(frame.assign(kind=1), "y"), TypeError, "'kind' must be of one type"),
        (
            lambda: regression.update_one([0, None, 0, 4], 0),
            ValueError,
            "missing level at row 0, column 'kind'",
        ),
        (lambda: regression.merge(cf.Regression().update(frame[["a", "b"]], frame.y)), ValueError, "differ"),
        (lambda: cf.ols(np.arange(1e6), np.ones(10**6), categorical=[0]), ValueError, "levels of column 0"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert pickle.dumps(regression) == before
