"""CSV as people save it gives the clean file's values, or an error that names the cause."""

import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from chanford.sources.files.csv import parser as csv_parser
from chanford.sources.files.csv import reading as csv_reading
from collecting import collect, list_columns, open_source, values_of

nan = np.nan
CLEAN = "größe,b,c\n1.5,2,-3.25\n4,5.5,6\n7,8,9e-3\n"
VALUES = [[1.5, 2, -3.25], [4, 5.5, 6], [7, 8, 9e-3]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def quoted(text, sep=",", gap=""):
    return "".join(
        f"{gap},{gap}".join(f'"{c}"' for c in line.split(sep)) + "\n" for line in text.splitlines()
    )


VARIANTS = {
    "clean": CLEAN,
    "decimal commas": EUROPEAN,
    "quoted decimal commas": quoted(EUROPEAN, ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "padding": CLEAN.replace(",", " ,  ").replace("\n", " \n"),
    "padded quotes": quoted(CLEAN, gap=" "),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": EUROPEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr crlf": CLEAN.replace("\n", "\r\r\n"),
    "no final newline": CLEAN.strip(),
    "titles": "Results\nExported,2024\n\n" + CLEAN,
    "padded titles": "Results;;\nYear;2024;\n;;\n" + EUROPEAN,
    "a title as wide as the table": "Results, by site, final\n\n" + CLEAN,
    "comments": "# site, year, depth\n" + CLEAN,
    "savetxt header": "# " + CLEAN,
    "excel's hint": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "empty rows of separators": CLEAN + ",,\n,,\n",
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "trailing separators in the rows": CLEAN.replace("\n", ",\n").replace("c,", "c"),
    "leading column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "pandas index": pd.DataFrame(VALUES, columns=["größe", "b", "c"]).to_csv(),
    "a title that names an encoding": "# coding: cp1252\n" + CLEAN,
    "many empty rows of separators": CLEAN + ",,\n" * 3_000_000,
    "typographic minus": CLEAN.replace("-3.", "\u22123."),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_clean_result(saved, variant):
    source = open_source(saved(VARIANTS[variant]))
    assert source.schema.names == ("größe", "b", "c")
    assert_array_equal(collect(source), VALUES)


@pytest.mark.parametrize("text", [CLEAN, EUROPEAN])
@pytest.mark.parametrize("start", ["", "\ufeff", "# made by hand\n"])
def test_no_header(saved, text, start):
    source = open_source(path := saved(start + text.partition("\n")[2]))
    assert source.schema.names is None
    assert_array_equal(collect(source), VALUES)
    assert_array_equal(values_of(path, 0, columns=[2]), np.array(VALUES)[:, [2, 0]])


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0,1\n1,3\n2,2\n", [[0, 1], [1, 3], [2, 2]]),
        ("1,\n2,3\n", [[1, nan], [2, 3]]),
        ("NA,NA\n2,3\n", [[nan, nan], [2, 3]]),
        (",0,1\n0,0.5,1.5\n1,2.5,3.5\n", [[0.5, 1.5], [2.5, 3.5]]),
        ('x\n1\n\n""\n3\n', [[1], [nan], [3]]),
        ("a,b\nNA,NA\n,\n1,\n", [[nan, nan], [1, nan]]),
        ("a,b\n1,2\n  n/a ,NULL\n#N/A,None\n.,nan\n", [[1, 2]] + [[nan, nan]] * 3),
        ("a,b\nTRUE,1\nfalse,2\n,3\n", [[1, 1], [0, 2], [nan, 3]]),
        ('a,b\n"1,234.5",1\n"2,000,000",2\n', [[1234.5, 1], [2e6, 2]]),
        ("a;b\n1.234,5;1\n1 000;2\n", [[1234.5, 1], [1000, 2]]),
        ("a,b\n" + "1,2\n" * 3000 + "1.5,2\n", [[1, 2]] * 3000 + [[1.5, 2]]),
        ("a;b\n" + "1;2\n" * 3000 + "1,5;2\n", [[1, 2]] * 3000 + [[1.5, 2]]),
    ],
    ids=range(12),
)
def test_no_row_is_dropped_or_rounded(saved, text, values):
    assert_array_equal(values_of(saved(text)), values)


@pytest.mark.parametrize(
    ("text", "message", "options", "values"),
    [
        ("a;b\n1,234;2\n", r"line 2: 1,234 may.*decimal=", {"decimal": ","}, [[1.234, 2]]),
        ("a;b\n1.234;2\n", r"line 2: 1.234 may.*decimal=", {"decimal": ","}, [[1234, 2]]),
        (
            "a;b\n1,5;2\n2,5;1.234\n",
            r"line 3, column 'b'.*decimal=",
            {"decimal": ","},
            [[1.5, 2], [2.5, 1234]],
        ),
        ("x\n1,5\n2,5\n", r"line 1 has 1 cell.*decimal=", {"decimal": ","}, [[1.5], [2.5]]),
        ("Title\n1,2\n3,4\n", r"skip=1", {"skip": 1}, [[1, 2], [3, 4]]),
        ("A, title\na,b\n1,2\n3,4\n", r"line 2.*skip=", {"skip": 1}, [[1, 2], [3, 4]]),
        ("0,1\n0.5,1.5\n", r"line 1.*header=True", {"header": True}, [[0.5, 1.5]]),
        ("400,410,425\n0.5,1.5,2.0\n", r"line 1.*header=True", {"header": True}, [[0.5, 1.5, 2]]),
        ("2019,2020\n5,7\n", r"line 1.*header=True", {"header": False}, [[2019, 2020], [5, 7]]),
        ("1,?\n2,3\n4,5\n", r"line 1.*header=", {"na_values": "?"}, [[1, nan], [2, 3], [4, 5]]),
        ("a,b\n1,2\n3,?\n", r"line 3, column 'b': '\?'.*na_values", {"na_values": ["?"]}, [[1, 2], [3, nan]]),
        (
            "a,b\n1,2\n3,4\n\nSource: us\n\n2024\n",
            r"line 5 has 1 cell.*footer=",
            {"footer": 2},
            [[1, 2], [3, 4]],
        ),
        ("a:b\n1:2\n", r"holds text, such as '1:2'.*sep=", {"sep": ":"}, [[1, 2]]),
        ("a b\n1 234\n2 345\n", r"1 234 may be two numbers or one.*sep=", {"sep": " "}, [[1, 234], [2, 345]]),
    ],
)
def test_what_is_ambiguous_names_the_option(saved, text, message, options, values):
    with pytest.raises((ValueError, TypeError), match=message):
        values_of(path := saved(text))
    assert_array_equal(values_of(cf.csv(path, **options)), values)


def test_a_row_of_totals_is_not_taken_for_data(saved, monkeypatch):
    monkeypatch.setattr(csv_reading, "_MOST_PASSAGE_BYTES", 64)
    path = saved("site,x\n" + "u,2\n" * 99 + "Total,198\n,\n")
    with pytest.raises(ValueError, match=r"line 101 looks like a row of totals.*footer=1"):
        values_of(path, columns=["x"])
    for footer in (0, 1, 40):
        assert len(values_of(cf.csv(path, footer=footer), columns=["x"])) == 100 - footer


def test_numeric_marks_compare_as_numbers(saved):
    path = saved("a;b\n-999,0;1,5\n2;-9,99e2\n")
    for marks in ([-999], "-999", -999.0):
        assert_array_equal(values_of(cf.csv(path, na_values=marks)), [[nan, 1.5], [2, nan]])


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        ("7,x\n", r"data.csv, line 5002 has 2 cells, but the table has 3"),
        ("7,8,x,9\n", r"data.csv, line 5002 has 4 cells"),
        ("7", r"line 5002 has 1 cell,"),
        ("\n7,oops,x\n", r"data.csv, line 5003, column 'b': 'oops' is not a number"),
        ('7,8,"x\n9,10,y\n', r"line 5002: a quote"),
        ('7,8,"x\n9,10,"y\n', r"line 5002: a quote"),
        ("\n\n7,NA,x\n", r"NaN at row 5000, column 'b' \(line 5004 of .*data.csv\)"),
        ("7,1e999,x\n", r"infinity at row 5000"),
    ],
)
def test_errors_name_the_line(saved, monkeypatch, tail, message):
    monkeypatch.setattr(csv_reading, "_PASSAGE_BYTES", 4096)
    monkeypatch.setattr(csv_parser, "_UNTIDY_BYTES", 256)
    covariance = cf.Covariance().update(np.eye(2))
    with pytest.raises(ValueError, match=message):
        covariance.update(saved("a,b,c\n" + "1,2,x\n" * 5000 + tail), columns=["a", "b"])
    assert covariance.count == 2


def test_files_that_are_not_csv(saved):
    for content, name, message in [
        (b"", "empty.csv", "empty.csv is empty"),
        (bytes(range(256)), "binary.csv", "binary.csv is not"),
        (gzip.compress(CLEAN.encode() * 99)[:-20], "cut.csv.gz", "cut.csv.gz is truncated"),
        ("a,b\n", "header.csv", "no rows"),
        (CLEAN, "notes.log", r"notes.log does not end in.*cf.csv"),
    ]:
        with pytest.raises(ValueError, match=message):
            cf.cov(saved(content, name))
    for options in ({"sep": ";;"}, {"decimal": ";"}, {"skip": -1}, {"encoding": "runes"}):
        with pytest.raises(ValueError, match=next(iter(options))):
            cf.csv("data.csv", **options)


def test_compression_and_upper_case(saved, tmp_path):
    data = CLEAN.encode("utf-16")
    with zipfile.ZipFile(tmp_path / "d.csv.zip", "w") as archive:
        archive.writestr("d.csv", data)
    saved(data, "A.CSV"), saved(gzip.compress(data), "b.TSV.GZ"), saved(bz2.compress(data), "c.csv.bz2")
    saved(lzma.compress(data), "e.csv.xz"), saved(pa.compress(data, "zstd", asbytes=True), "f.csv.zst")
    assert_array_equal(values_of(tmp_path), VALUES * 6)


def test_labels_keep_their_identity(saved):
    path = saved(f"id,zip,site,x\n{2**60 + 1},007, Köln ,1\n{2**60},7,None,2\n")
    for name, labels in [("id", [2**60 + 1, 2**60]), ("zip", ["007", "7"]), ("site", ["Köln", "None"])]:
        assert collect(open_source(path, columns=["x"], by=name), lambda c: c.roles["by"]).tolist() == labels
    assert list_columns(path) == (["id", "zip", "x"], ["site"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["é", "éé", "T°", "µg/m³", "€", "Ångström", "ß"])
def test_short_files_in_any_encoding(saved, encoding, name):
    assert open_source(saved(f"{name},b\n1,2\n".encode(encoding))).schema.names == (name, "b")


def test_utf_16_without_a_bom_must_be_named(saved):
    with pytest.raises(ValueError, match="encoding="):
        values_of(path := saved(CLEAN.encode("utf-16-le")))
    assert_array_equal(values_of(cf.csv(path, encoding="utf-16-le")), VALUES)


def test_a_long_cell_and_a_late_doubt(saved):
    assert_array_equal(values_of(saved(f"a,note\n1,{'x' * 200_000}\n2,y\n"), columns=["a"]), [[1], [2]])
    with pytest.raises(ValueError, match=r"line 3002, column 'a': '1.234'.*decimal="):
        values_of(saved("a;b\n" + "1;2\n" * 3000 + "1.234;2\n"))


def test_an_encoding_that_shows_late(saved):
    path = saved(("x,site\n" + "1,a\n" * 20_000 + "2,Köln\n").encode("cp1252"))
    assert len(values_of(path, columns=["x"])) == 20_001
    with pytest.raises(ValueError, match=r"line 20002.*encoding="):
        values_of(path, by="site")
    assert (
        collect(open_source(cf.csv(path, encoding="cp1252"), by="site"), lambda c: c.roles["by"])[-1]
        == "Köln"
    )


@given(
    st.lists(
        st.tuples(st.floats(allow_infinity=False), st.text('ab,;"\n é', max_size=6)), min_size=1, max_size=80
    ),
    st.sampled_from([(",", "."), (";", ","), ("\t", ".")]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_what_pandas_writes_is_read_back_exactly(tmp_path_factory, rows, marks, newline):
    frame = pd.DataFrame(rows, columns=["x", "note"]).assign(n=range(len(rows)))
    path = tmp_path_factory.mktemp("csv") / "data.csv"
    frame.to_csv(path, sep=marks[0], decimal=marks[1], lineterminator=newline, index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_reading, "_MOST_PASSAGE_BYTES", 512)
        patch.setattr(csv_parser, "_UNTIDY_BYTES", 128)
        assert_array_equal(values_of(cf.csv(path, decimal=marks[1]), columns=["n", "x"]), frame[["n", "x"]])


@pytest.mark.parametrize("sep", ",;\t")
def test_a_row_of_separators_is_skipped_or_kept_as_missing_values(tmp_path, sep):
    frame = pd.DataFrame({"x": [nan, 1.5, nan, 3], "y": [nan, 1, nan, 4]})
    frame.to_csv(path := tmp_path / "data.csv", sep=sep, index=False)
    assert_array_equal(values_of(path), frame.dropna())
    assert_array_equal(values_of(cf.csv(path, keep_empty_rows=True)), frame)
    with pytest.raises(ValueError, match="line 2 "):
        cf.mean(cf.csv(path, keep_empty_rows=True))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("title", ["", '5" nails\n'])
def test_no_passage_ends_within_a_cell(saved, monkeypatch, title, newline):
    monkeypatch.setattr(csv_reading, "_MOST_PASSAGE_BYTES", 50)
    text = title + "x,note\n" + "".join(f'{k},"two|lines"\n' for k in range(40))
    path = saved(text.strip().replace("\n", newline).replace("|", "\n"))
    assert_array_equal(values_of(path, columns=["x"])[:, 0], range(40))


@pytest.mark.parametrize(("newline", "line"), [("\n", 3), ("\r\n", 3), ("\r", 3), ("\r\r\n", 5)])
def test_a_missing_value_is_reported_with_its_line(saved, monkeypatch, newline, line):
    monkeypatch.setattr(csv_reading, "_MOST_PASSAGE_BYTES", 32)
    with pytest.raises(ValueError, match=f"line {line} "):
        cf.mean(saved(newline.join(["a,b", "1,2", "3,NA", *["4,5"] * 99])))


def test_a_nul_byte_is_reported_with_its_line(saved):
    with pytest.raises(ValueError, match="line 4"):
        values_of(saved(CLEAN.replace("8", "8\0")))


def test_real_files(reference):
    wine, penguins = reference / "files" / "winequality-red.csv", reference / "files" / "penguins.csv"
    assert_allclose(cf.cov(wine), pd.read_csv(wine, sep=";").cov(), rtol=1e-12)
    numeric, other = list_columns(penguins)
    assert other == ["species", "island", "sex"]
    assert_allclose(
        cf.std(penguins, columns=numeric, nan_policy="omit"), pd.read_csv(penguins)[numeric].std()
    )
