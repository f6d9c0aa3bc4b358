"""The `chanford` command, on files as people have them."""

import csv
import io
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import chanford as cf
from chanford.shell.commands import run


@pytest.fixture
def frame(tmp_path, monkeypatch, rng):
    """The rows of all.csv, which is also in the working folder as two Parquet parts and as numbers.npy."""
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"id": [f"r{k}" for k in range(60)], "a": rng.random(60), "b": rng.random(60) + 5})
    frame["y"] = 1 + 2 * frame.a - frame.b + 0.1 * rng.standard_normal(60) + 3 * (frame.id == "r17")
    frame.to_csv("all.csv", index=False)
    Path("parts").mkdir()
    frame[:25].to_parquet("parts/1.parquet")
    frame[25:].to_parquet("parts/2.parquet")
    np.save("numbers.npy", frame[["a", "b", "y"]].to_numpy())
    return frame.set_index("id")


@pytest.fixture
def shell(frame, capsys):
    def command(line, status=0):
        found, printed = run(shlex.split(line)), capsys.readouterr()
        assert found == status, printed.err
        return printed

    return command


@pytest.fixture
def document(shell):
    return lambda line: json.loads(shell(f"{line} --format json").out)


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


def test_columns_by_name_or_position(shell, document):
    for choice in ("y,a", "'y, a'", "y --columns a", "3,1"):
        assert document(f"cov all.csv --columns {choice}")["columns"] == ["y", "a"]
    assert shell("cov all.csv --columns a").err == ""
    Path("odd.csv").write_text('"mass, kg",0,x\n1,5,2\n3,9,2\n')
    assert [
        row["mean"] for row in document("describe odd.csv --header --columns 'mass, kg' --columns 0")
    ] == [2, 7]


def test_columns_without_names_keep_their_positions(shell, document, frame):
    frame.to_csv("bare.csv", header=False)
    assert [row["column"] for row in document("describe bare.csv")] == ["1", "2", "3"]
    assert document("cov numbers.npy --columns 2,0")["columns"] == ["2", "0"]
    expected = document("influence all.csv --y y --top 1")[0]
    for line in ("numbers.npy --y 2 --columns 1,0", "bare.csv --y 3"):
        assert document(f"influence {line} --top 1")[0] == pytest.approx(expected)


def test_weights_are_not_variables(document, frame):
    found = document("cov all.csv --aweights a")
    assert found["columns"] == ["b", "y"]
    assert_allclose(found["cov"], np.cov(frame.b, frame.y, aweights=frame.a), rtol=1e-12)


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
    "state", sorted(Path(__file__).parent.glob("saved/*/[!e]*.cf")), ids=lambda path: path.stem
)
def test_every_kind_of_state_can_be_shown(shell, document, state):
    assert len(shell(f"merge {shlex.quote(str(state))}").out.splitlines()) >= 2
    assert document(f"merge {shlex.quote(str(state))}")


def test_missing_values_raise_unless_omitted(shell):
    Path("holes.csv").write_text("x,z\n1,1\n2,\n3,1\n")
    assert re.search(r"holes\.csv.*--nan omit", shell("cov holes.csv", 1).err)
    out, err = shell("corr holes.csv --nan omit --format json")
    assert json.loads(out) == {
        "columns": ["x", "z"],
        "count": 2,
        "omitted": 1,
        "corr": [[1, None], [None, None]],
    }
    assert "omitted 1 row " in err


def test_csv_options_reach_the_reader(document):
    Path("report.txt").write_bytes("Title\ngröße\tn\n1,5\t-999,0\n2,5\t7\n4,0\t7\n".encode("cp1252"))
    rows = document(
        r"describe report.txt --sep '\t' --decimal , --skip 1 --footer 1 --encoding cp1252 --na-values -999"
    )
    assert [(row["column"], row["mean"], row["missing"]) for row in rows] == [("größe", 2, 0), ("n", 7, 1)]


def test_real_files(document, reference):
    for name, separator in (("penguins.csv", ","), ("winequality-red.csv", ";")):
        expected = pd.read_csv(path := reference / "files" / name, sep=separator).describe()
        found = pd.DataFrame(document(f"describe {shlex.quote(str(path))}")).set_index("column")
        assert_allclose(
            found.loc[expected.columns, ["count", "mean", "std"]], expected.T[["count", "mean", "std"]]
        )


def test_names_stay_text(shell):
    names = ["=1+1", "@x", '[bold]a,"b"', "\x1b[2Jz\n"]
    pd.DataFrame(np.random.default_rng(0).random((9, 4)), columns=names).to_parquet("names.parquet")
    header, *rows = csv.reader(io.StringIO(shell("cov names.parquet --format csv").out))
    assert header[1:] == [row[0] for row in rows] == ["'=1+1", "'@x", *names[2:]]
    for line in ("describe names.parquet", "ols names.parquet --y 0"):
        assert '[bold]a,"b"' in (out := shell(line).out)
        assert r"\x1b[2Jz" in out


def test_a_warning_is_one_line(shell, frame):
    frame.assign(c=2 * frame.a).to_parquet("twice.parquet", index=False)
    assert re.fullmatch(r"chanford: warning: .*'a', 'c'.*\n", shell("ols twice.parquet --y y").err)


@pytest.mark.parametrize("line", ["corr all.csv", "ols all.csv --y y", "influence parts --y y"])
def test_plots(shell, line):
    shell(f"{line} --plot picture.PNG")
    assert Path("picture.PNG").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("cov nothing.csv", 1, "nothing.csv: No such file"),
        ("cov all.csv --columns a,q", 1, "no column 'q'"),
        ("cov all.csv --columns id", 1, "'id' holds text"),
        ("cov words.csv", 1, "words.csv has no numeric column"),
        ("cov stray.csv", 1, "line 22, column 'b': 'oops' is not a number"),
        ("cov stray.csv", 1, "use --na-values 'oops'"),
        ("cov years.csv", 1, "with --header or --no-header, or pass over it with --skip."),
        ("cov ragged.csv", 1, "ragged.csv"),
        ("cov narrow.csv ragged.csv", 1, "ragged.csv"),
        ("cov narrow.csv wide.csv", 1, "wide.csv"),
        ("cov cut.parquet", 1, "cut.parquet"),
        ("ols numbers.npy --y price", 1, "no column 'price'"),
        ("ols numbers.npy --y 0 --cov-type HAC", 1, "maxlags"),
        ("merge all.csv", 1, "all.csv is not a saved chanford state"),
        ("merge v.cf c.cf", 1, "c.cf does not merge with v.cf"),
        ("merge v.cf --plot v.png", 1, "need a Covariance"),
        ("influence parts --y y --out parts/1.parquet", 1, "one of the inputs"),
        ("cov --save all.csv narrow.csv", 2, "named like a data file"),
        ("cov all.csv --save nowhere/c.cf", 2, "no folder nowhere"),
        ("ols all.csv", 2, "--y"),
        ("cov all.csv --format xml", 2, "xml"),
        ("median all.csv", 2, "median"),
    ],
)
def test_an_error_is_one_line_and_harms_no_file(shell, line, status, cause):
    Path("words.csv").write_text("a,b\nx,y\nz,w\n")
    Path("stray.csv").write_text("a,b\n" + "1,2\n" * 20 + "3,oops\n")
    Path("ragged.csv").write_text("a,b\n" + "1,2\n" * 20 + "3\n4,5\n")
    Path("narrow.csv").write_text("a,b\n1,2\n3,4\n")
    Path("years.csv").write_text("mass,2020\n1,2\n3,4\n")
    Path("wide.csv").write_text("a,b,c\n1,2,3\n")
    Path("cut.parquet").write_bytes(Path("parts/1.parquet").read_bytes()[:-20])
    cf.Variance().update([1, 2]).save("v.cf")
    cf.Covariance().update([[1], [2]]).save("c.cf")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    out, err = shell(line, status)
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


@pytest.mark.parametrize("command", ["", "describe", "cov", "corr", "ols", "influence", "merge"])
def test_help(shell, command):
    assert "Usage" in shell(f"{command} --help").out


def test_the_real_process_stops_quietly_when_its_reader_does(frame):
    np.save("wide.npy", np.random.default_rng(0).random((5, 300)))
    command = [sys.executable, "-m", "chanford", "cov", "wide.npy"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().split()[:2] == [b"0", b"1"]
        process.stdout.close()
        assert process.stderr.read() == b""


def test_without_typer_the_command_names_the_extra():
    script = "import sys; sys.modules['typer'] = None; from chanford.__main__ import main; main()"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (
        1,
        'chanford: this needs typer: pip install "chanford[shell]"\n',
    )


def test_the_session_in_the_docs(shell):
    page = (Path(__file__).parents[1] / "docs" / "shell.md").read_text()
    session = "".join(re.findall(r"```console\n(.*?)```", page, re.DOTALL))
    steps = re.findall(r"^\$ (\w+) (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE)
    assert len(steps) > 3
    for program, arguments, shown in steps:
        if program == "cat":
            Path(arguments).write_text(shown)
        else:
            out, err = shell(arguments)
            assert err + out == shown
