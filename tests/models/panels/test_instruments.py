"""Two-stage least squares, against R's fixest 0.14.2 and linearmodels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import chanford as cf
from panel_rows import PANEL


@pytest.mark.parametrize(
    ("formula", "options", "expected"),
    [  # the estimate and error of x, ivwald and Sargan's statistic
        ("y ~ w | x ~ a + z", {}, [0.476514005779, 0.0783584281462, 9643.06593337, 334.473090581]),
        (
            "y ~ w | x ~ a + z",
            {"cov_type": "HC1"},
            [0.476514005779, 0.0870257175092, 6518.99905097, 334.473090581],
        ),
        (
            "y ~ w | worker + firm | x ~ a + z",
            {"cluster": "firm"},
            [0.665497387014, 0.129568610487, 4836.88830788, 386.281785331],
        ),
    ],
)
def test_two_stages_as_in_fixest(formula, options, expected):
    absorb = ["worker", "firm"] if "firm" in formula else None
    for fit in (
        cf.iv(PANEL, formula, **options),
        cf.iv(PANEL, "y", "x", ["a", "z"], columns=["w"], absorb=absorb, **options),
    ):
        assert_allclose(
            [fit.coef.x, fit.bse.x, fit.first_stage_f["x"], fit.sargan.statistic], expected, rtol=1e-9
        )
        assert_allclose(fit.ssr, np.square(fit.residuals(PANEL)).sum())
        assert_allclose(fit.first_stage["x"].ssr, np.square(fit.first_stage["x"].residuals(PANEL)).sum())
        if not absorb:
            assert_allclose(fit.rsquared, 1 - fit.ssr / 900 / PANEL.y.var(ddof=0))


def test_instruments_that_are_too_few_are_refused():
    with pytest.raises(ValueError, match="do not identify 'x', 'b'"):
        cf.iv(PANEL, "y ~ w | x + b ~ z")


@pytest.mark.filterwarnings("ignore::chanford.CollinearityWarning")
def test_redundant_columns_spoil_no_test():
    frame, plain = (
        PANEL.assign(fixed=np.sin(PANEL.firm)),
        cf.iv(PANEL, "y ~ b | firm | x ~ a").first_stage_f["x"],
    )
    assert_allclose(
        cf.ols(frame, "y ~ a + fixed | firm").f_test("a = 0").fvalue, cf.ols(frame, "y ~ a | firm").fvalue
    )
    for formula in ("y ~ b + fixed | firm | x ~ a", "y ~ b | firm | x ~ a + fixed + I(2 * b)"):
        assert_allclose(cf.iv(frame, formula).first_stage_f["x"], plain)


def test_two_stages_as_in_linearmodels():
    """IV2SLS with debiased=True: the estimate and error of x, and R^2."""
    fit = cf.iv(PANEL, "y ~ b | x ~ a + z", aweights="w", cluster="firm")
    assert_allclose(
        [fit.coef.x, fit.bse.x, fit.rsquared], [0.698505864838, 0.0756373189644, 0.594248453792], 1e-10
    )
