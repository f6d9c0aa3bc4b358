import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import chanford as cf
from public_calls import table

FRAME = table().sort_values("firm", ignore_index=True)
CHUNKS = [FRAME[:7], FRAME[7:60], FRAME[60:]]  # each with only some of the firms


@pytest.mark.parametrize(
    "formula",
    ["y ~ a * b", "np.log(w) ~ key * b + C(firm)", "y ~ 0 + level + I(b**2)", "y ~ C(firm // 4) + b:level"],
)
def test_statsmodels_agrees(formula):
    fit, expected = cf.ols(CHUNKS, formula, cov_type="HC1"), smf.ols(formula, FRAME).fit(cov_type="HC1")
    assert_allclose(np.sort(fit.params), np.sort(expected.params), rtol=1e-8)
    assert_allclose(np.sort(fit.bse), np.sort(expected.bse), rtol=1e-7)
    assert_allclose(fit.predict(FRAME[-3:].drop(columns=["y", "w"])), expected.fittedvalues[-3:])
    assert_allclose(fit.residuals(FRAME), expected.resid, atol=1e-10)


@pytest.mark.parametrize("fit", [cf.huber, cf.quantreg])
def test_robust_fits(fit):
    expected = fit(FRAME.assign(square=FRAME.b**2), "y", columns=["b", "square"])
    assert_allclose(
        fit(CHUNKS, "y ~ b + I(b**2)").predict(FRAME), expected.predict(FRAME.assign(square=FRAME.b**2)), 1e-6
    )


@pytest.mark.parametrize(
    "term",
    [
        "center(a)",
        "scale(a)",
        "bs(a, df=4)",
        "poly(a, 2)",
        "lag(a)",
        "I(a > np.quantile(a, 0.9))",
        "I(a > np.average(a) + 1)",
        "I(a - np.mean(a))",
        "I(np.cumsum(a))",
    ],
)
def test_terms_that_need_other_rows_are_refused(term):
    with pytest.raises(ValueError, match="other rows"):
        cf.ols(CHUNKS, f"y ~ {term}")


def test_gaps():
    frame = FRAME.assign(key=FRAME.key.mask(FRAME.c == 3))
    fit = cf.ols(frame, "y ~ key + log(c + 8.5)", nan_policy="omit")
    complete = frame.query("c > -9").dropna()
    assert_allclose(fit.params, smf.ols("y ~ key + np.log(c + 8.5)", complete).fit().params)
    assert fit.predict(frame).notna().sum() == fit.nobs == len(complete)
    with pytest.raises(ValueError, match=r"NaN at row \d+, column 'log"):
        cf.ols(FRAME, "y ~ log(c + 8.5)")


@pytest.mark.parametrize(
    ("term", "change"), [("key", {"key": "east"}), ("C(firm)", {"firm": 99}), ("C(firm // 4)", {"firm": 99})]
)
def test_an_unseen_level_is_refused(term, change):
    with pytest.raises(ValueError, match="no row of the fit had"):
        cf.ols(FRAME, f"y ~ {term}").predict(FRAME.assign(**change))


def test_a_column_may_have_a_tilde_in_its_name():
    assert_allclose(
        cf.ols(FRAME.rename(columns={"y": "y ~ b"}), "y ~ b", columns=["a"]).coef,
        np.polyfit(FRAME.a, FRAME.y, 1)[0],
    )


def test_results_for_a_paper():
    fit, expected = cf.ols(FRAME, "y ~ a + b"), smf.ols("y ~ a + b", FRAME).fit()
    assert_allclose(
        fit.to_frame(),
        pd.concat(
            [expected.params, expected.bse, expected.tvalues, expected.pvalues, expected.conf_int()], axis=1
        ),
    )
    assert_allclose(fit.f_test("a = 2 * b, b = -1").fvalue, expected.f_test("a = 2 * b, b = -1").fvalue)
    shown = cf.table({"pooled": fit, "within": cf.ols(FRAME, "y ~ b | firm")})
    assert shown.pooled.iloc[2:4].tolist() == [f"{expected.params.a:.3f}***", f"({expected.bse.a:.3f})"]
    assert shown.loc["firm effects"].tolist() == ["", "yes"]
    assert cf.ols(FRAME, ["y", "z"], columns=["a"]).to_frame().loc[("z", "a"), "estimate"] == pytest.approx(
        np.polyfit(FRAME.a, FRAME.z, 1)[0]
    )


@pytest.mark.parametrize("text", ["a = b = 0", "a = b = a:b", "a:b = -1, 2 * a - b = 3"])
def test_restrictions_as_text(text):
    found, expected = cf.ols(FRAME, "y ~ a * b").f_test(text), smf.ols("y ~ a * b", FRAME).fit().f_test(text)
    assert_allclose([found.fvalue, found.df_num], [expected.fvalue, expected.df_num], rtol=1e-7)


def test_truth_values_and_long_numbers():
    frame = FRAME.assign(flag=FRAME.b > 0, id=FRAME.firm + 2**60)
    expected = smf.ols("y ~ I(~flag & (c > 0))", frame).fit()
    assert_allclose(cf.ols(frame, "y ~ I(~flag & (c > 0))").params, expected.params)
    with pytest.raises(ValueError, match="long numbers"):
        cf.ols(frame, "y ~ C(id)")
