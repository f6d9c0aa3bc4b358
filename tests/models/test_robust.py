"""Huber and quantile regression against their optimality conditions, linear programs and published fits."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats

import chanford as cf
from chanford.models.robust.vectors import quantile
from least_squares_oracles import design

FITS = [cf.huber, cf.quantreg]


def heavy_tailed(rng, rows, width):
    X = rng.standard_normal((rows, width))
    return X, X @ np.arange(width) + 1 + rng.standard_t(2, rows)


def quantile_loss(residuals, q, weights=1.0):
    return np.sum(weights * residuals * (q - (residuals < 0)))


def least_quantile_loss(A, y, q, weights):
    """By HiGHS, on the dual program."""
    bounds = np.c_[(q - 1) * weights, q * weights]
    return -optimize.linprog(-y, A_eq=sparse.csr_array(A.T), b_eq=np.zeros(A.shape[1]), bounds=bounds).fun


def published(reference, name):
    case = json.loads((reference / "published" / f"{name}.json").read_text())
    expected = {key: np.array(entry["values"], float) for key, entry in case["expected"].items()}
    return pd.read_csv(reference / "published" / case["data"]), case, expected


@st.composite
def problems(draw):
    """Small data, with ties and wild values, on any scale."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    width = draw(st.integers(1, 5))
    X, y = heavy_tailed(rng, draw(st.integers(2 * width + 4, 80)), width)
    if draw(st.booleans()):
        X, y = np.round(3 * X), np.round(y)
    y[0] += draw(st.sampled_from([0, 50, 1e4]))
    return X, y * draw(st.sampled_from([1.0, 1e-3, 1e5])), rng.integers(1, 4, len(y)).astype(float)


@given(problems(), st.sampled_from([0.02, 0.25, 0.5, 0.9]), st.booleans())
def test_quantile_loss_is_a_linear_programs(problem, q, intercept):
    X, y, w = problem
    fit, A = cf.quantreg(X, y, q, intercept=intercept, fweights=w), design(X, intercept)
    assert_allclose(quantile_loss(y - A @ fit.params, q, w), least_quantile_loss(A, y, q, w), rtol=1e-8)
    assert_allclose(fit.loss, quantile_loss(y - fit.predict(X), q, w), rtol=1e-10)


@given(problems(), st.sampled_from(["mad", 1.0, 1e-3]), st.sampled_from([0.5, 1.345, 3]))
def test_huber_solves_its_equations(problem, scale, delta):
    X, y, a = problem
    fit, A = cf.huber(X, y, delta, scale, aweights=a), design(X) * np.sqrt(a)[:, None]
    residuals = np.sqrt(a) * y - A @ fit.params
    slopes, rounding = np.clip(residuals, -delta * fit.scale, delta * fit.scale), 1e-13 * np.abs(y).max()
    assert (np.abs(slopes @ A) <= (1e-8 * fit.scale + rounding) * np.abs(A).sum(axis=0)).all()
    if scale == "mad":
        assert_allclose(
            fit.scale, np.median(np.abs(residuals)) / stats.norm.ppf(0.75), rtol=1e-8, atol=rounding
        )


@pytest.mark.parametrize("q", [0.03, 0.5])
@pytest.mark.parametrize("kind", ["plain", "sorted", "rare dummy", "uneven weights"])
def test_many_rows_reach_the_same_optimum(rng, kind, q):
    (X, y), w = heavy_tailed(rng, 8000, 2), np.ones(8000)
    if kind == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    elif kind == "rare dummy":
        X[:, 0] = np.arange(8000) < 3
        y[:3] += 100
    elif kind == "uneven weights":
        w = np.exp(3 * rng.standard_normal(8000))
    assert_allclose(cf.quantreg(X, y, q, aweights=w).loss, least_quantile_loss(design(X), y, q, w), rtol=1e-8)


def test_huber_matches_statsmodels(rng):
    X, y = heavy_tailed(rng, 3000, 4)
    fit, theirs = cf.huber(X, y), sm.RLM(y, design(X)).fit(conv="coefs", tol=1e-13, maxiter=200)
    for name in ("params", "bse", "scale", "pvalues"):
        assert_allclose(getattr(fit, name), getattr(theirs, name), rtol=1e-7, atol=1e-100, err_msg=name)
    assert_allclose(fit.conf_int(), theirs.conf_int(), rtol=1e-7)


def test_stackloss(reference):
    frame, case, expected = published(reference, "stackloss")
    fit = cf.huber(frame, case["response"])
    assert_allclose(fit.params, expected["huber_coef"], atol=7e-5)  # R stops early
    assert_allclose(fit.params, np.array(case["not_published_converged_numpy"]["coef"], float), rtol=1e-9)
    assert_allclose(fit.cov_params(), expected["huber_cov_h1_sas"], atol=5e-5)


def test_engel(reference):
    frame, _, expected = published(reference, "engel")
    median, upper, lower = (cf.quantreg(frame, "foodexp", q) for q in (0.5, 0.75, 0.1))
    assert_allclose(median.params, expected["q50_coef_R"], atol=5e-8)
    assert_allclose(2 * upper.loss, expected["q75_sum_adev"], rtol=1e-7)  # Stata held the data as float32
    assert_allclose(lower.predict(frame), expected["q10_fitted"], rtol=1e-9)


def test_quantile_errors_follow_the_theory_under_unequal_variances(rng):
    x, q = rng.uniform(1, 4, 200_000), 0.75
    fit, A = cf.quantreg(x, 2 * x + x * rng.standard_normal(len(x)), q), design(x)
    bread = np.linalg.inv((A.T * stats.norm.pdf(stats.norm.ppf(q)) / x) @ A)
    assert_allclose(fit.cov_params(), q * (1 - q) * bread @ (A.T @ A) @ bread, rtol=0.1)


def test_one_outlier_under_three_losses():
    x, y = np.arange(10), np.array([1.3, 1.1, 2.2, 3.0, 2.7, 3.6, 3.5, 4.9, 13.0, 5.3])
    assert_allclose(cf.ols(x, y).params, [0.373, 0.819], atol=5e-4)
    assert_allclose(cf.huber(x, y, delta=1, scale=1).params, [0.986, 0.533], atol=5e-4)
    assert_allclose(cf.quantreg(x, y).loss, quantile_loss(y - (19 + 7 * x) / 15, 0.5), rtol=1e-10)


def test_the_median_fit_does_not_resist_leverage():
    x, y = np.r_[:10, 100], np.r_[:10, 0]
    assert_allclose([cf.ols(x, y).coef[0], cf.quantreg(x, y).coef[0]], [-0.0368, -0.0417], atol=5e-5)
    assert cf.leverage(x).argmax() == 10


@pytest.mark.parametrize("method", FITS)
class TestBoth:
    def test_perfect_fits_and_a_zero_scale(self, method):
        x = np.arange(7.0)
        for y in (1 + 2 * x, np.where(x == 3, 70, 1 + 2 * x)):
            assert_allclose(method(x, y).params, [1, 2], atol=1e-9)
        assert_allclose(method(x, np.zeros(7)).params, 0, atol=1e-12)
        assert_allclose(method([0, 1], [1, 3]).params, [1, 2])

    def test_many_ties(self, method):
        assert_allclose(
            method(np.tile(np.arange(5), 40_000), np.tile([1, 3, 50, 7, 9], 40_000)).params, [1, 2]
        )

    def test_how_wild_an_outlier_is_does_not_matter(self, method, rng):
        X, y = heavy_tailed(rng, 301, 3)
        mild, wild = (method(X, np.r_[size, y[1:]]) for size in (1e3, 1e15))
        assert_allclose(wild.params, mild.params, atol=1e-8)

    def test_offsets_and_units(self, method, rng):
        X, y = (np.round(values * 1024) / 1024 for values in heavy_tailed(rng, 301, 3))
        plain, moved = method(X, y), method((X + 2.0**30) * [1, 2.0**-40, 2.0**40], y)
        assert_allclose(moved.coef * [1, 2.0**-40, 2.0**40], plain.coef, atol=1e-8)
        assert_allclose(moved.bse[1:] * [1, 2.0**-40, 2.0**40], plain.bse[1:], rtol=1e-6)

    def test_weights(self, method, rng):
        X, y = heavy_tailed(rng, 301, 3)
        f, a = rng.integers(0, 4, 301), rng.uniform(0.5, 2, 301)
        weighted = method(X, y, fweights=f, aweights=1e9 * a)
        repeated = method(X.repeat(f, axis=0), y.repeat(f), aweights=a.repeat(f))
        assert_allclose([weighted.params, weighted.bse], [repeated.params, repeated.bse], atol=1e-8)

    def test_frames_with_missing_values(self, method, rng):
        X, y = heavy_tailed(rng, 6000, 2)
        frame = pd.DataFrame(np.c_[X, y], columns=["a", "b", "y"]).mask(rng.random((6000, 3)) < 0.02)
        fit = method(frame, "y", nan_policy="omit")
        assert_allclose(fit.params, method(frame.dropna(), "y").params, atol=1e-8)
        assert fit.residuals(frame).isna().sum() == fit.n_omitted > 0
        assert "\nb " in fit.summary()

    def test_categorical_columns(self, method, rng):
        X, y = heavy_tailed(rng, 6001, 1)
        frame = pd.DataFrame({"kind": pd.Categorical(rng.choice(list("abc"), 6001)), "x": X[:, 0], "y": y})
        fit, dummies = method(frame, "y"), pd.get_dummies(frame, drop_first=True)
        assert fit.names == ["intercept", "kind[b]", "kind[c]", "x"]
        assert_allclose(fit.predict(frame), method(dummies, "y").predict(dummies), atol=1e-6)

    def test_dependent_columns(self, method, rng):
        X, y = heavy_tailed(rng, 301, 2)
        with pytest.warns(cf.CollinearityWarning) as caught:
            fit = method(X[:, [0, 1, 1]], y)
        plain = method(X, y)
        assert caught[0].filename == __file__
        assert_allclose(fit.params, plain.params[[0, 1, 2, 2]] * [1, 1, 0.5, 0.5], atol=1e-8)
        assert np.isnan(fit.bse).tolist() == [False, False, True, True]

    def test_bad_input(self, method, rng):
        X, y = heavy_tailed(rng, 100, 2)
        chunks = iter([(X, y)])
        for call, message in [
            (lambda: method(X, y, max_iter=1), "did not converge"),
            (lambda: method(X, y, -1), "delta|q must"),
            (lambda: method(X, np.c_[y, y]), "one target"),
            (lambda: method(X, y, fweights=np.zeros(100)), "weight zero"),
            (lambda: method(chunks), "pass"),
        ]:
            with pytest.raises(ValueError, match=message):
                call()
        assert len(list(chunks)) == 1


@given(
    st.lists(st.tuples(st.integers(-5, 5), st.integers(1, 3)), min_size=1), st.sampled_from([0.25, 0.5, 0.75])
)
def test_weighted_quantiles_are_those_of_repeated_values(pairs, share):
    values, counts = np.array(pairs).T
    repeated = values.repeat(counts).astype(float)
    expected = np.quantile(repeated, share, method="averaged_inverted_cdf")
    assert (
        quantile(values.astype(float), share, counts.astype(float)) == quantile(repeated, share) == expected
    )
