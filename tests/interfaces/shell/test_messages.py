"""Errors, warnings and help, and the command as a process."""

import csv
import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import chanford as cf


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


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("cov nothing.csv", 1, "nothing.csv: No such file"),
        ("cov all.csv --columns a,q", 1, "no column 'q'"),
        ("cov all.csv --columns id", 1, "'id' holds text"),
        ("cov words.csv", 1, "words.csv has no numeric column"),
        ("cov stray.csv", 1, "line 22, column 'b': 'oops' is not a number"),
        ("cov stray.csv", 1, "use --na-values oops"),
        ("cov years.csv", 1, "with --header or --no-header. To pass over it, use --skip 1."),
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


@pytest.mark.parametrize("file", ["all.csv", "parts"])
def test_plain_files_import_no_slow_library_that_they_do_not_need(frame, file):
    command = [sys.executable, "-X", "importtime", "-m", "chanford", "describe", file]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not re.findall(r"\b(pandas|clevercsv|pyarrow._compute)\b", imported)
