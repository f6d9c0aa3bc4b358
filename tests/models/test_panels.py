"""Fixed effects, multiway clusters and instruments: against R's fixest 0.14.2, and against dummies."""

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import chanford as cf
from chanford.accumulators.panels import cells, links
from chanford.shell.commands import run


def make_panel(rows=900):
    rng = np.random.default_rng(5)
    keys = {
        name: rng.integers(0, size, rows) for name, size in {"worker": 260, "firm": 40, "year": 6}.items()
    }
    frame, (a, b, e) = pd.DataFrame(keys | {"w": rng.uniform(0.5, 2, rows)}), rng.normal(size=(3, rows))
    frame = frame.assign(a=a + frame.firm / 20, b=b, y=a - 2 * b + np.sin(frame.worker) + e * (1 + abs(a)))
    return frame.assign(region=frame.firm // 4, x=frame.a + b / 2 + frame.y / 10, z=b + np.sin(frame.w * 9))


PANEL = make_panel()
AB = {"columns": ["a", "b"]}

# feols: nobs, and the estimate, error and p-value of a; then R^2, adjusted and within.
FIXEST = [
    (
        {"absorb": ["worker", "firm"]},
        [
            869,
            1.10269882171,
            0.0765383724009,
            1.17867417064e-40,
            0.722559978996,
            0.600633601606,
            0.590271865184,
        ],
    ),
    (
        {"absorb": ["worker", "firm", "year"], "cov_type": "HC1", "aweights": "w"},
        [
            869,
            1.02099898904,
            0.0929293779621,
            1.05034771156e-25,
            0.734015342007,
            0.613921934551,
            0.597668757462,
        ],
    ),
    (
        {"absorb": ["worker", "firm"], "cluster": "region"},
        [869, 1.10269882171, 0.0895751329789, 6.193057052e-07],
    ),
    ({"absorb": "worker", "cluster": "worker"}, [869, 0.848366145978, 0.0744204199706, 4.86061186056e-24]),
    (
        {"absorb": ["worker", "firm", "year"], "cluster": ["worker", "region"]},
        [869, 1.08740705466, 0.0922952856455, 9.00111580654e-07],
    ),
    (
        {"absorb": [("firm", "year")], "cluster": "firm"},
        [886, 1.03046027276, 0.107632254349, 8.65392090595e-12],
    ),
    ({"cluster": ["worker", "firm"]}, [900, 0.801243573863, 0.0839411616714, 9.39917509077e-12]),
]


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


def with_dummies(frame, effects, weights=1.0):
    design = np.hstack([frame[["a", "b"]], *(pd.get_dummies(frame[name], dtype=float) for name in effects)])
    basis, spreads, _ = np.linalg.svd(design * np.sqrt(np.reshape(weights, (-1, 1))), full_matrices=False)
    leverage = np.square(basis[:, spreads > 1e-9]).sum(axis=1)
    spread = np.linalg.pinv(design * np.sqrt(np.reshape(weights, (-1, 1))), 1e-11) * np.sqrt(weights)
    return spread[:2], frame.y.to_numpy() - design @ (spread @ frame.y.to_numpy()), leverage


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


@pytest.mark.parametrize("route", ["lazy", "duckdb", "dataset", "dask", "path"])
def test_queries_stream(route, tmp_path):
    frame = PANEL.assign(firm="f" + PANEL.firm.astype(str), note="unused")
    frame.to_parquet(tmp_path / "panel", partition_cols=["year"])
    data = {
        "lazy": lambda: pl.scan_parquet(tmp_path / "panel", hive_partitioning=True).filter(pl.col("w") > 0),
        "duckdb": lambda: duckdb.connect().from_parquet(
            f"{tmp_path}/panel/*/*.parquet", hive_partitioning=True
        ),
        "dataset": lambda: pyarrow.dataset.dataset(tmp_path / "panel", partitioning="hive"),
        "dask": lambda: dd.from_pandas(frame, 4),
        "path": lambda: tmp_path / "panel",
    }[route]()
    fit = cf.ols(data, "y ~ a + b | worker + firm + year", cluster=["worker", "region"])
    assert_allclose([fit.nobs, np.asarray(fit.coef)[0], np.asarray(fit.bse)[0]], FIXEST[4][1][:3], rtol=1e-9)


def test_the_shell(tmp_path, capsys):
    PANEL.to_csv(path := str(tmp_path / "panel.csv"), index=False)
    for model in (
        ["--y", "y", "--columns", "a,b", "--absorb", "worker,firm,year"],
        ["--formula", "y ~ a + b | worker + firm + year"],
    ):
        assert run(["ols", path, *model, "--cluster", "worker", "--cluster", "region"]) == 0
        assert "0.092295" in capsys.readouterr().out


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_saved_influence_keeps_keys(suffix, tmp_path):
    frame = PANEL.assign(name="=" + PANEL.worker.astype(str))
    for data in (frame, dd.from_pandas(frame, 3)):
        influence = cf.ols(data, "y", **AB, absorb="firm").influence(data)
        influence.save(path := tmp_path / f"rows.{suffix}", keep=["name", "year"])
        saved = getattr(pd, f"read_{suffix}")(path)
        assert saved.name.tolist() == ("'" * (suffix == "csv") + frame.name).tolist()
        assert_allclose(saved[["year", "leverage"]], np.c_[frame.year, with_dummies(frame, ["firm"])[2]])


def test_a_query_is_asked_only_for_the_columns_that_are_used():
    relation = duckdb.connect().from_df(PANEL).project("a, y, firm, error('was read')::double + a as unused")
    lazy = (
        pl.from_pandas(PANEL).lazy().with_columns(unused=pl.col("a").cast(pl.String).add("x").cast(pl.Int8))
    )
    for query in (relation, lazy):
        assert_allclose(cf.ols(query, "y ~ a | firm").coef, cf.ols(PANEL, "y ~ a | firm").coef)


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


def test_effects_alone():
    for fit in (cf.ols(PANEL, "y ~ 1 | firm"), cf.ols(PANEL, "y", columns=[], absorb="firm", cluster="year")):
        assert_allclose(fit.predict(PANEL), PANEL.groupby("firm").y.transform("mean"))
        assert "Absorbed: firm" in fit.summary()


def test_keys_of_any_type_are_kept(tmp_path):
    frame = PANEL.assign(
        name=[None] * 450 + ["n"] * 450, month=pd.period_range("2000", periods=900, freq="M")
    )
    parts = [frame[:450], frame[450:]]
    cf.ols(parts, "y", **AB).influence(parts).save(tmp_path / "rows.parquet", keep=["name", "month"])
    saved = pd.read_parquet(tmp_path / "rows.parquet")
    assert (saved.name.count(), str(saved.month[1])) == (450, "2000-02")


def test_two_stages_as_in_linearmodels():
    """IV2SLS with debiased=True: the estimate and error of x, and R^2."""
    fit = cf.iv(PANEL, "y ~ b | x ~ a + z", aweights="w", cluster="firm")
    assert_allclose(
        [fit.coef.x, fit.bse.x, fit.rsquared], [0.698505864838, 0.0756373189644, 0.594248453792], 1e-10
    )
