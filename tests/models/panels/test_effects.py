"""Fixed effects and multiway clusters: against R's fixest 0.14.2, and against dummies."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import chanford as cf
from chanford.accumulators.panels import cells, links
from panel_rows import AB, FIXEST, PANEL, with_dummies


@pytest.mark.parametrize(("options", "expected"), FIXEST)
def test_fixest_agrees(options, expected):
    fit = cf.ols(PANEL, "y", **AB, **options)
    found = (
        fit.nobs,
        fit.coef.a,
        fit.bse.a,
        fit.pvalues.a,
        fit.rsquared,
        fit.rsquared_adj,
        getattr(fit, "rsquared_within", 0),
    )
    assert_allclose(found[: len(expected)], expected, rtol=1e-9)
    assert getattr(fit, "n_singletons", 0) == 900 - fit.nobs


@pytest.mark.parametrize(
    "effects", [["firm"], ["year", "worker"], ["worker", "firm", "year"], ["firm", "region", "island"]]
)
def test_dummies_agree(effects):
    frame = PANEL.assign(island=PANEL.year + 10 * (PANEL.firm > 20))  # whose parts no row links
    spread, residuals, leverage = with_dummies(frame, effects, frame.w.to_numpy())
    fit = cf.ols(frame.assign(b=frame.b + 1024), "y", **AB, absorb=effects, aweights="w", cov_type="HC3")
    assert_allclose(fit.coef, spread @ frame.y, rtol=1e-10)
    free = leverage < 1 - 1e-9
    assert_allclose(
        fit.bse,
        np.linalg.norm(spread[:, free] * (residuals / (1 - leverage + ~free))[free], axis=1),
        rtol=1e-8,
    )
    fit = cf.ols(frame, "y", **AB, absorb=effects, aweights="w")
    assert_allclose(fit.residuals(frame), residuals, atol=1e-9)
    assert_allclose(fit.predict(frame[::-1])[::-1], frame.y - residuals, atol=1e-9)
    assert_allclose(
        sum(frame[name].map(fit.effects[name]) for name in effects) + frame[["a", "b"]] @ fit.coef,
        frame.y - residuals,
        atol=1e-9,
    )
    assert_allclose(fit.influence(frame).leverage, leverage, atol=1e-10)
    assert_allclose(cf.leverage(frame, **AB, absorb=effects, aweights="w"), leverage, atol=1e-10)


def test_deletions_are_those_of_dummies():
    design = np.c_[
        PANEL[["a", "b"]],
        pd.get_dummies(PANEL.firm, dtype=float),
        pd.get_dummies(PANEL.year, drop_first=True),
    ]
    expected = sm.OLS(PANEL.y, design.astype(float)).fit().get_influence()
    found = cf.ols(PANEL, "y", **AB, absorb=["firm", "year"]).influence(PANEL)
    assert_allclose(found.cooks_distance, expected.cooks_distance[0], rtol=1e-8)


def test_long_chains(rng):
    rows = np.arange(4000)
    frame = pd.DataFrame(rng.normal(size=(4000, 3)), columns=["a", "b", "y"]).assign(
        worker=rows // 8, firm=(rows + 4) // 8
    )
    spread, residuals, _ = with_dummies(frame, ["worker", "firm"])
    fit = cf.ols(frame, "y", **AB, absorb=["worker", "firm"])
    assert_allclose(fit.coef, spread @ frame.y, rtol=1e-9)
    assert_allclose(fit.residuals(frame), residuals, atol=1e-9)


def test_what_does_not_converge_is_not_returned(monkeypatch):
    monkeypatch.setattr(links, "_TOLERANCE", 1e-60)
    with pytest.raises(cf.ConvergenceError):
        cf.ols(PANEL, "y", **AB, absorb=["worker", "firm"])


def test_frequencies_gaps_and_several_targets(rng, monkeypatch):
    monkeypatch.setattr(cells, "_LOOSE_ROWS", 0)
    frame = PANEL.assign(
        f=rng.integers(0, 3, 900), b=PANEL.b.mask(PANEL.w < 0.6), firm=PANEL.firm.mask(PANEL.w > 1.9)
    )
    options = {**AB, "absorb": ["worker", "firm"], "cluster": "year"}
    both = cf.ols([frame[:300], frame[300:]], ["z", "y"], fweights="f", nan_policy="omit", **options)
    alone = cf.ols(frame.loc[frame.index.repeat(frame.f)].dropna(), "y", **options)
    for field in ("coef", "bse", "nobs", "n_singletons", "rsquared", "rsquared_within", "df_resid"):
        assert_allclose(getattr(both.target("y"), field), getattr(alone, field), rtol=1e-9, err_msg=field)


@pytest.mark.parametrize(
    "explained", [lambda d: np.sin(d.firm), lambda d: d.year - d.worker + 0.1, lambda d: np.sin(d.firm) - d.a]
)
def test_a_column_that_the_effects_explain_is_named(explained):
    options = {"absorb": ["worker", "firm", "year"]}
    with pytest.warns(cf.CollinearityWarning, match="'c'"):
        fit = cf.ols(PANEL.assign(c=explained), "y", columns=["a", "b", "c"], **options)
    assert_allclose(fit.bse.b, cf.ols(PANEL, "y", **AB, **options).bse.b)


def test_refusals(monkeypatch):
    fit = cf.ols(PANEL, "y", **AB, absorb="firm")
    with pytest.raises(ValueError, match="level 99 at row 0"):
        fit.predict(PANEL.assign(firm=99))
    with pytest.raises(ValueError, match="pass absorb="):
        cf.ols(PANEL, "y", **AB, absorb=PANEL.firm).predict(PANEL)
    monkeypatch.setattr(links, "MOST_LINKED", 30)
    with pytest.raises(ValueError, match="allows 30 levels"):
        cf.leverage(PANEL, **AB, absorb=["worker", "firm"])


def test_an_indefinite_matrix_is_repaired_in_any_units():
    fits = (
        cf.ols(
            PANEL.assign(a=PANEL.a * unit),
            "y",
            columns=["a", "b", "z", "w"],
            cluster=[PANEL.year % 2, PANEL.firm % 2],
        )
        for unit in (1, 1e6)
    )
    first, second = fits
    assert np.linalg.eigvalsh(first.cov_params()).min() > -1e-15
    assert_allclose(first.tvalues, second.tvalues, rtol=1e-8)


def test_effects_alone():
    for fit in (cf.ols(PANEL, "y ~ 1 | firm"), cf.ols(PANEL, "y", columns=[], absorb="firm", cluster="year")):
        assert_allclose(fit.predict(PANEL), PANEL.groupby("firm").y.transform("mean"))
        assert "Absorbed: firm" in fit.summary()


@pytest.mark.parametrize("effects", [["firm", "year"], ["worker", "year"], ["worker", "firm", "year"]])
def test_cells_in_a_table_or_a_list(monkeypatch, effects):
    """Many small chunks make the tallies grow from lists into tables."""
    monkeypatch.setattr(cells, "_LOOSE_ROWS", 50)
    monkeypatch.setattr(links, "_PART_CELLS", 1)
    spread, residuals, leverage = with_dummies(PANEL, effects, PANEL.w.to_numpy())
    parts = dd.from_pandas(PANEL, 23)
    fit = cf.ols(parts, "y", **AB, absorb=effects, aweights="w")
    assert_allclose(fit.coef, spread @ PANEL.y, rtol=1e-10)
    assert_allclose([fit.residuals(PANEL), fit.influence(PANEL).leverage], [residuals, leverage], atol=1e-9)


def test_leverages_sum_to_the_rank_among_thousands_of_linked_levels():
    rng, workers = np.random.default_rng(0), np.repeat(np.arange(200_000), 5)
    firms = rng.integers(0, 2000, len(workers))
    leverages = cf.leverage(rng.normal(size=(len(workers), 1)), absorb=[workers, firms])
    assert leverages.sum() == pytest.approx(200_000 + 2000, abs=1e-8)
