"""The options that choose columns and say how to read the files."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose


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
