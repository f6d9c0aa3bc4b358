"""What each command computes."""

import io
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import chanford as cf


def estimates(fit, field="estimate"):
    return [term[field] for term in fit["coefficients"]]


def test_describe_counts_missing_values_and_says_what_it_left_out(shell):
    Path("small.csv").write_text("name,x,mass\nu,1,1000000.5\nv,NA,3000001\nw,4,\n")
    out, err = shell("describe small.csv")
    assert [line.split() for line in out.splitlines()] == [
        ["column", "count", "missing", "mean", "std"],
        ["x", "2", "1", "2.5", "2.12132"],
        ["mass", "2", "1", "2000001", "1414214"],
    ]
    assert len({len(line) for line in out.splitlines()}) == 1
    assert err == "chanford: left out, as they are not numeric: 'name'\n"


@pytest.mark.parametrize("statistic", ["cov", "corr"])
@pytest.mark.parametrize(
    "files", ["all.csv", "parts", "'parts/*.parquet'", "parts/1.parquet parts/2.parquet", "numbers.npy"]
)
def test_matrices_from_every_kind_of_file(shell, document, frame, files, statistic):
    expected = getattr(frame, statistic)()
    assert_allclose(document(f"{statistic} {files}")[statistic], expected, rtol=1e-12)
    printed = io.StringIO(shell(f"{statistic} {files} --format csv").out)
    assert_allclose(pd.read_csv(printed, index_col=0), expected, rtol=1e-12)


@pytest.mark.parametrize("arguments", ["all.csv --y y", "parts --y y --columns a,b", "numbers.npy --y 2"])
def test_ols_agrees_with_statsmodels(document, frame, arguments):
    found, expected = document(f"ols {arguments}"), sm.OLS(frame.y, sm.add_constant(frame[["a", "b"]])).fit()
    for field, values in (
        ("estimate", expected.params),
        ("std_error", expected.bse),
        ("p", expected.pvalues),
    ):
        assert_allclose(estimates(found, field), values, rtol=1e-9)
    assert (found["nobs"], found["rsquared"]) == (60, pytest.approx(expected.rsquared))


def test_ols_options(shell, document, frame):
    X = frame[["a", "b"]].to_numpy()
    expected = np.linalg.solve(X.T @ X + 3 * np.eye(2), X.T @ frame.y)
    assert_allclose(estimates(document("ols all.csv --y y --no-intercept --ridge 3")), expected)
    assert shell("ols all.csv --y y").out == f"{cf.ols(frame, 'y').summary()}\n"


@pytest.mark.parametrize("saving", ["", "--save fit.cf"])
def test_robust_standard_errors(document, frame, saving):
    frame.assign(firm=(firms := np.arange(60) % 7)).to_csv("firms.csv", index=False)
    model = sm.OLS(frame.y, sm.add_constant(frame[["a", "b"]]))
    for line, expected in (
        ("all.csv --cov-type HC3", model.fit(cov_type="HC3")),
        ("all.csv --cov-type HAC --maxlags 2", model.fit(cov_type="HAC", cov_kwds={"maxlags": 2})),
        ("firms.csv --cluster firm", model.fit(cov_type="cluster", cov_kwds={"groups": firms})),
    ):
        assert_allclose(estimates(document(f"ols {line} --y y {saving}"), "std_error"), expected.bse)


def test_categorical_columns_survive_saving_and_merging(shell, document, frame):
    frame["kind"] = ["v", "w"] * 15 + ["u", "v"] * 15
    expected = sm.OLS.from_formula("y ~ a + b + kind", frame).fit()
    for name, part in (("1", frame[:30]), ("2", frame[30:])):
        part.to_csv(f"{name}.csv", index=False)
        assert shell(f"ols {name}.csv --y y --categorical kind --save {name}.cf").err == ""
    for line in ("ols 1.csv 2.csv --y y --categorical kind", "merge 1.cf 2.cf"):
        assert_allclose(estimates(document(line)), expected.params.iloc[[0, 3, 4, 1, 2]])
    (top,) = document("influence 1.csv 2.csv --y y --categorical kind --keep kind --top 1")
    assert (top["kind"], top["cooks_distance"]) == (
        "w",
        pytest.approx(expected.get_influence().cooks_distance[0][17]),
    )


def test_influence_finds_the_planted_row(shell, document, frame):
    cooks = sm.OLS(frame.y, sm.add_constant(frame[["a", "b"]])).fit().get_influence().cooks_distance[0]
    rows = document("influence parts --y y --top 3 --keep id --out measures.parquet")
    assert (rows[0]["row"], rows[0]["id"]) == (17, "r17")
    assert_allclose([row["cooks_distance"] for row in rows], np.sort(cooks)[:-4:-1])
    assert_allclose(pd.read_parquet("measures.parquet").cooks_distance, cooks)
    assert len(shell("influence all.csv --y y --by leverage").out.splitlines()) == 11


@pytest.mark.parametrize(
    ("command", "option"), [("describe", ""), ("cov", ""), ("corr", "--corr"), ("ols --y y", "")]
)
def test_merged_states_print_what_the_whole_does(shell, command, option):
    for part in "12":
        shell(f"{command} parts/{part}.parquet --save {part}.cf")
    assert shell(f"merge 1.cf 2.cf {option} --save 1.cf").out == shell(f"{command} all.csv").out
    assert np.all(cf.load("1.cf").count == 60)


@pytest.mark.parametrize(
    "state", sorted(Path(__file__).parents[2].glob("saved/*/[!e]*.cf")), ids=lambda path: path.stem
)
def test_every_kind_of_state_can_be_shown(shell, document, state):
    assert len(shell(f"merge {shlex.quote(str(state))}").out.splitlines()) >= 2
    assert document(f"merge {shlex.quote(str(state))}")


@pytest.mark.parametrize("line", ["corr all.csv", "ols all.csv --y y", "influence parts --y y"])
def test_plots(shell, line):
    shell(f"{line} --plot picture.PNG")
    assert Path("picture.PNG").read_bytes().startswith(b"\x89PNG")


def test_the_session_in_the_docs(shell):
    page = (Path(__file__).parents[3] / "docs" / "shell.md").read_text()
    session = "".join(re.findall(r"```console\n(.*?)```", page, re.DOTALL))
    steps = re.findall(r"^\$ (\w+) (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE)
    assert len(steps) > 3
    for program, arguments, shown in steps:
        if program == "cat":
            Path(arguments).write_text(shown)
        else:
            out, err = shell(arguments)
            assert err + out == shown
