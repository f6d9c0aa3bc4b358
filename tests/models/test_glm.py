"""Logistic and Poisson fits: against statsmodels, and against numbers from R and its fixest 0.14.2."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from sklearn.linear_model import LogisticRegression

import chanford as cf
from chanford.models.glm import newton


def make_rows(rows=600):
    rng = np.random.default_rng(7)
    keys = {
        name: rng.integers(0, size, rows)
        for name, size in {"worker": 130, "year": 5, "region": 17, "f": 3}.items()
    }
    frame = pd.DataFrame(
        keys | {"a": rng.normal(size=rows), "b": rng.normal(size=rows), "w": rng.integers(1, 6, rows)}
    )
    eta = 0.7 * frame.a - 0.4 * frame.b + np.sin(frame.worker) - 0.5
    chance = 1 / (1 + np.exp(-eta))
    return frame.assign(
        o=rng.uniform(-1, 0, rows),
        binomial=rng.binomial(1, chance),
        poisson=rng.poisson(np.exp(eta)),
        share=rng.binomial(frame.w, chance) / frame.w,
    )


ROWS, AB = make_rows(), {"columns": ["a", "b"]}
DESIGN = sm.add_constant(ROWS[["a", "b"]])
FAMILIES = {"binomial": sm.families.Binomial(), "poisson": sm.families.Poisson()}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("ours", "model", "errors"),
    [
        ({}, {}, {}),
        ({"offset": "o", "fweights": "w"}, {"offset": ROWS.o, "freq_weights": ROWS.w}, {}),
        ({"cov_type": "HC0"}, {}, {"cov_type": "HC0"}),
        ({"cluster": "region"}, {}, {"cov_type": "cluster", "cov_kwds": {"groups": ROWS.region}}),
    ],
)
def test_statsmodels_agrees(family, ours, model, errors):
    fit = cf.glm(ROWS, family, family, **AB, **ours)
    theirs = sm.GLM(ROWS[family], DESIGN, FAMILIES[family], **model).fit(method="newton", tol=1e-13, **errors)
    for name in ("params", "bse", "tvalues", "pvalues", "deviance", "llf", "aic", "df_resid"):
        assert_allclose(getattr(fit, name), getattr(theirs, name), rtol=1e-8, err_msg=name)
    for found, expected in [
        (fit.conf_int(), theirs.conf_int()),
        (fit.cov_params(), theirs.cov_params()),
        (fit.predict(ROWS), theirs.mu),
        (fit.residuals(ROWS), ROWS[family] - theirs.mu),
        (fit.f_test("a = -b").pvalue, theirs.wald_test("a = -b", scalar=True).pvalue),
    ]:
        assert_allclose(found, expected, rtol=1e-8)
    if not ours:
        assert_allclose(fit.influence(ROWS).leverage, theirs.get_influence().hat_matrix_diag, rtol=1e-8)
        assert_allclose(fit.score(ROWS), 1 - theirs.deviance / theirs.null_deviance, rtol=1e-8)


# The rows used, the estimate, error and p-value of a, the deviance and the log-likelihood.
FROM_R = [
    (
        "share ~ a + b",
        "binomial",
        {"aweights": "w"},
        [600, 0.601280663253, 0.0520536673183, 7.28238349481e-31, 988.101694194, -736.534474245],
    ),
    (
        "poisson ~ a + C(year)",
        "poisson",
        {"aweights": "w", "offset": "o"},
        [600, 0.625533086944, 0.0218008907017, 4.66435917346e-181, 3007.87667621, -2588.78434633],
    ),
    (
        "poisson ~ a + b | worker + year",
        "poisson",
        {},
        [547, 0.649430386823, 0.0570092129474, 4.60063345582e-30, 460.025405937, -573.968619299],
    ),
    (
        "poisson ~ a + b | worker + year",
        "poisson",
        {"cluster": "worker", "offset": "o"},
        [547, 0.650784071657, 0.0577013358123, 1.67593622483e-29, 494.505746463, -591.208789562],
    ),
    (
        "binomial ~ a + b | worker + year",
        "binomial",
        {"cov_type": "HC1"},
        [490, 0.855149166021, 0.156186979259, 4.37109132207e-08, 492.351137259, -246.17556863],
    ),
    (
        "binomial ~ a + b | worker + region",
        "binomial",
        {"cluster": ["worker", "region"]},
        [490, 0.916151567058, 0.192948803129, 2.05276785571e-06, 481.139400762, -240.569700381],
    ),
]


@pytest.mark.parametrize(("formula", "family", "options", "expected"), FROM_R)
def test_r_agrees(formula, family, options, expected):
    fit = cf.glm([ROWS[:77], ROWS[77:]], formula, family, **options)
    assert_allclose(
        [fit.nobs, fit.coef.a, fit.bse.a, fit.pvalues.a, fit.deviance, fit.llf], expected, rtol=1e-8
    )
    assert fit.n_dropped == 600 - fit.nobs
    assert "z value" in fit.summary()


def test_influence_as_in_r():
    """hatvalues, rstandard(type = "pearson") and cooks.distance of the first row."""
    found = cf.glm(ROWS, "share", "binomial", **AB, aweights="w").influence(ROWS)
    assert_allclose(
        [found.leverage[0], found.standardized[0], found.cooks_distance[0]],
        [0.0060087935138, 1.28206984061, 0.0033121260089],
        rtol=1e-8,
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_effects_are_dummies(family):
    fit = cf.glm(ROWS, family, family, "o", **AB, absorb=["year", "worker"], cov_type="HC3")
    used = ROWS[fit.predict(ROWS).notna()]
    dummies = cf.glm(used, family, family, "o", **AB, categorical=["year", "worker"], cov_type="HC3")
    assert len(used) == fit.nobs < 600
    assert_allclose([fit.coef, fit.bse], [dummies.coef[:2], dummies.bse[1:3]], rtol=1e-8)
    assert_allclose(fit.predict(used), dummies.predict(used), rtol=1e-8)
    assert_allclose(
        fit.influence(ROWS).cooks_distance[used.index], dummies.influence(used).cooks_distance, rtol=1e-7
    )
    eta = (
        sum(used[name].map(values) for name, values in fit.effects.items())
        + used[["a", "b"]] @ fit.coef
        + used.o
    )
    assert_allclose(FAMILIES[family].link.inverse(eta), fit.predict(used))
    assert "worker effects" in cf.table([fit]).index


def test_a_start_from_a_sample_changes_nothing(monkeypatch):
    frame = ROWS.assign(rare=ROWS.index.isin(ROWS.index[1::2][:9]))
    expected = [cf.glm(frame, "binomial", "binomial", columns=columns) for columns in (["a"], ["a", "rare"])]
    monkeypatch.setattr(newton, "_SAMPLE_ROWS", 1)
    many = pd.concat([frame] * 12)
    for fit in expected:
        found = cf.glm(many, "binomial", "binomial", columns=fit.names[1:])
        assert_allclose([found.params, found.bse * 12**0.5], [fit.params, fit.bse], rtol=1e-9)


@pytest.mark.parametrize(
    ("family", "columns", "named"),
    [
        ("binomial", {"c": ROWS.binomial + ROWS.o / 2}, "'c'"),
        ("binomial", {"c": (ROWS.binomial == 1) & (ROWS.index < 9)}, "by 'c':"),
        ("poisson", {"c": (ROWS.poisson == 0) & (ROWS.index < 9)}, "by 'c':"),
        ("poisson", {"c": 1e6 * (ROWS.a + (ROWS.poisson == 0) * ROWS.o)}, "by 'a', 'c':"),
    ],
)
@pytest.mark.parametrize("absorb", [None, "year"])
def test_separation_names_its_columns(family, columns, named, absorb):
    with pytest.raises(cf.SeparationError, match=named):
        cf.glm(ROWS.assign(**columns), family, family, columns=["a", "b", "c"], absorb=absorb)


@pytest.mark.parametrize("family", FAMILIES)
def test_far_rows_and_offsets(family):
    """Rows with a linear predictor of 700 that are fitted well change nothing."""
    plain, far = (
        cf.glm(ROWS, family, family, **AB),
        pd.DataFrame({"a": [-1200, 1200], "b": 0, family: [0, 1]}),
    )
    frame = pd.concat([ROWS, far[: 1 + (family == "binomial")]])
    for fit in (
        cf.glm(frame, family, family, **AB),
        *(cf.glm(ROWS.assign(b=ROWS.b + 1024, o=o), family, family, "o", **AB) for o in (700, -700)),
    ):
        assert_allclose([fit.coef, fit.bse[1:]], [plain.coef, plain.bse[1:]], rtol=1e-9)
    assert plain.predict(far).iloc[0] < 1e-250


def test_steps_are_halved():
    """Offsets that contradict their outcomes make whole steps overshoot. At the optimum, scores are 0."""
    x, y, offset = np.arange(8.0), np.array([0, 1, 0, 1, 0, 1, 1, 0]), np.array([30, -30, 0, 0, 700, 0, 0, 0])
    residuals = cf.glm(x, y, "binomial", offset).residuals(x, y, offset=offset)
    assert_allclose([residuals.sum(), residuals @ x], 0, atol=1e-9)


def test_ridge_and_dependent_columns():
    theirs = LogisticRegression(alpha=5, solver="newton-cholesky", tol=1e-13).fit(
        X := ROWS[["a", "binomial"]], ROWS.binomial
    )
    assert_allclose(cf.glm(X, ROWS.binomial, "binomial", ridge=5).coef, theirs.coef_[0], rtol=1e-8)
    with pytest.warns(cf.CollinearityWarning, match="'a', 'c'"):
        fit = cf.glm(ROWS.assign(c=ROWS.a), "poisson ~ a + b + c", "poisson")
    plain = cf.glm(ROWS, "poisson", "poisson", **AB)
    assert_allclose([2 * fit.coef.a, fit.bse.b], [plain.coef.a, plain.bse.b])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cf.glm([1, 2, 3], [0, 2, 1], "binomial"), "0 or 1, or a proportion, but has 2 at row 1"),
        (lambda: cf.glm([1, 2, 3], [0, 2, -1], "poisson"), "at least 0, but has -1 at row 2"),
        (lambda: cf.glm([1, 2, 3], [0, np.nan, 1], "poisson"), "y has NaN at row 1"),
        (lambda: cf.glm([1, np.inf, 3], [0, 1, 1], "poisson"), "infinity at row 1"),
        (lambda: cf.glm([1, 2, 3], [0, 1, 1], "poisson", aweights=[1, -2, 1]), "negative weight, -2"),
        (lambda: cf.glm([1, 2, 3], [0, 1, 1], "poisson", [0, -np.inf, 0]), "offset has infinity at row 1"),
        (lambda: cf.glm([1, 2, 3], [0, 0, 0], "poisson"), "only one value"),
        (lambda: cf.glm([1, 2, 3], [1, 0, 1], "gamma"), "family must be"),
        (lambda: cf.glm(iter([ROWS]), "poisson", "poisson", **AB), "only once"),
        (lambda: cf.glm(ROWS, "poisson", "poisson", **AB, max_iter=2), "did not converge"),
        (lambda: cf.glm(ROWS, "poisson", "poisson", ROWS.o, **AB).predict(ROWS), "pass offset="),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("unit", [1e-12, 1e-6, 1e12])
def test_the_unit_of_counts_changes_no_slope(unit):
    fits = (
        cf.glm(ROWS.assign(y=ROWS.poisson * each), "y ~ a | region + year", "poisson") for each in (unit, 1)
    )
    assert_allclose(*(fit.coef for fit in fits), rtol=1e-9)


@pytest.mark.parametrize("miscoded", [99, 300, 999, 99_999])
def test_one_miscoded_value_is_not_separation(miscoded):
    rng = np.random.default_rng(0)
    x = rng.normal(size=50_000)
    y, x[1] = rng.poisson(np.exp(x / 2)), miscoded
    y[1] = 0

    def score(slope):  # with the intercept profiled out
        return np.average(x, weights=np.exp(slope * x)) - np.average(x, weights=y)

    slope = brentq(score, -30 / miscoded, 30 / miscoded, xtol=1e-16)
    wanted = [np.log(y.sum() / np.exp(slope * x).sum()), slope]
    assert_allclose(cf.glm(x, y, "poisson").params, wanted, rtol=1e-8)


@pytest.mark.parametrize("decimals", [8, 10, 12])
@pytest.mark.parametrize("seed", range(5))
def test_a_rounded_total_column_converges(decimals, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, 500))
    y, X = rng.poisson(np.exp(a / 2)), np.c_[a, b, a + b].round(decimals)
    left = [float(Fraction(total) - Fraction(first) - Fraction(second)) for first, second, total in X]
    same_span = np.c_[np.ones(500), X[:, :2], np.divide(left, np.std(left))]
    wanted = sm.GLM(y, same_span, sm.families.Poisson()).fit().deviance
    assert cf.glm(X, y, "poisson").deviance == pytest.approx(wanted, rel=10.0 ** (decimals - 16))
