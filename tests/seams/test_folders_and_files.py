"""A folder or file is read as the table that it holds, and no line of numbers is passed over in silence."""

import re

import deltalake
import numpy as np
import pandas as pd
import pyarrow.dataset
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from chanford.shell.commands import run
from collecting import values_of


@pytest.fixture
def panel(rng):
    frame = pd.DataFrame({"x": rng.normal(size=60), "year": np.repeat([2022, 2023, 2024], 20)})
    return frame.assign(region=["north/east", "south"] * 30, y=frame.x + frame.year + rng.normal(size=60))


def test_partitions_are_columns(panel, tmp_path):
    panel.to_parquet(folder := tmp_path / "panel", partition_cols=["year", "region"])
    expected = cf.ols(panel, "y", categorical=["region"])
    for data in (folder, f"{folder}/**/*.parquet", f"{folder}/year=*", sorted(folder.rglob("*.parquet"))):
        fit = cf.ols(data, "y")
        assert fit.names == expected.names
        assert_allclose(fit.params, expected.params)
    assert_allclose(
        cf.ols(pyarrow.dataset.dataset(folder, partitioning="hive"), "y", categorical=["region"]).params,
        expected.params,
    )
    assert cf.ols(folder / "year=2024", "y").names == ["intercept", "x", "region[south]"]
    assert_allclose(np.sort(expected.predict(folder / "year=2024")), np.sort(expected.predict(panel[40:])))


def test_partitions_of_csv_files_and_missing_ones(saved, tmp_path):
    for name, value in [("month=01", 1), ("month=02", 2), ("month=__HIVE_DEFAULT_PARTITION__", 6)]:
        saved(f"x\n{value}\n", f"{name}/part.csv")
    assert_array_equal(cf.mean(tmp_path, nan_policy="omit"), [3, 1.5])


def test_a_delta_table_is_read_through_its_log(tmp_path, capsys):
    deltalake.write_deltalake(
        tmp_path, pd.DataFrame({"x": [1.0, 3.0, 1000.0], "part": [1, 1, 1]}), partition_by=["part"]
    )
    deltalake.DeltaTable(tmp_path).delete("x > 5")
    for data in (tmp_path, f"{tmp_path}/**/*.parquet", tmp_path / "part=1"):
        with pytest.raises(ValueError, match=r"Delta table.*to_pyarrow_dataset\(\)"):
            cf.mean(data)
    assert run(["describe", *map(str, tmp_path.glob("*/*.parquet"))]) == 1
    assert "Delta table" in capsys.readouterr().err
    assert_array_equal(cf.mean(deltalake.DeltaTable(tmp_path).to_pyarrow_dataset(), columns=["x"]), [2])


def test_a_folder_has_the_files_that_pyarrow_finds(tmp_path):
    for k, name in enumerate(
        [
            "a.parquet",
            "b.parq",
            "c.parquet.gzip",
            "sub/000000_0",
            "_backup.parquet",
            "_temporary/0/d.parquet",
            ".e.parquet",
        ]
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"x": [float(k)]}).to_parquet(tmp_path / name)
    assert pyarrow.dataset.dataset(tmp_path).to_table()["x"].to_pylist() == [0, 1, 2, 3]
    for data in (tmp_path, f"{tmp_path}/**", f"{tmp_path}/*"):
        assert values_of(data).ravel().tolist() == [0, 1, 2, 3]
    assert cf.mean(tmp_path / "_backup.parquet") == [4]


def test_a_text_file_in_a_folder_counts_if_it_has_numbers(saved, tmp_path):
    saved("x\n1\n", "1.dat"), saved("x\n3\n", "2.txt"), saved("Measured in 2024.\n", "README.txt")
    assert cf.mean(tmp_path) == [2]


@pytest.mark.parametrize(
    ("name", "text", "names"),
    [
        ("co2.txt", "# co2 trend data here\n1 2\n3 5\n", None),
        ("co2.txt", "# co2\n#\n1 2\n3 5\n", None),
        (
            "saved.csv",
            "# a b\n1.000000000000000000e+00 2.000000000000000000e+00\n3.0e+00 5.0e+00\n",
            ["a", "b"],
        ),
        ("runs.dat", "a \t b\n 1\t\t2 \n3    5\n", ["a", "b"]),
        ("plain.data", " 1  2\n 3  5\n", None),
        ("tabs.txt", "a\tb c\n1\t2\n3\t5\n", ["a", "b c"]),
        ("r.csv", "a,b\nr1,1,2\nr2,3,5\n", ["a", "b"]),
        ("r.txt", '"a" "b"\n"7" 1 2\n"9" 3 5\n', ["a", "b"]),
    ],
)
def test_text_as_programs_save_it(saved, name, text, names):
    variance = cf.Variance().update(path := saved(text, name))
    assert variance.columns == names
    assert_array_equal(values_of(path), [[1, 2], [3, 5]])


def test_a_comment_with_as_many_words_as_columns_shifts_no_name(saved):
    path = saved("# co2 trend\n2001 370 1\n2002 372 2\n", "co2.txt")
    for data in (path, cf.csv(path, sep=" ")):
        assert (cf.Variance().update(data).columns, cf.mean(data).tolist()) == (None, [2001.5, 371, 1.5])


def test_the_names_of_r_rows_lose_no_row_under_header(saved):
    assert_array_equal(
        values_of(cf.csv(saved("a,b\nr1,1,2\nr2,2,1\nr3,6,6\n"), header=True)), [[1, 2], [2, 1], [6, 6]]
    )


@pytest.mark.parametrize("first", ["a,b\n10,2\n20,4\n", "id,b\nu,2\nv,4\n"])
def test_an_earlier_table_is_not_taken_for_a_title(saved, first):
    with pytest.raises(ValueError, match=r"line 2 has 2 cells.*skip=3"):
        cf.mean(path := saved(first + "a,b,c\n1,6,1\n2,7,3\n"))
    assert_array_equal(cf.mean(cf.csv(path, skip=3)), [1.5, 6.5, 2])


def advised(path, **options):
    """The file with the first option that its error offers."""
    with pytest.raises(ValueError, match=r"cf\.csv") as error:
        cf.mean(path, **options)
    name, value = re.search(r"cf\.csv\(path, (\w+)=(\d+)\)", str(error.value)).groups()
    return cf.csv(path, **{name: int(value)})


@pytest.mark.parametrize("below", ["Ticker,Z,Z\nDate,,\n", ",USD,shares\n"])
def test_further_headings_are_refused_with_an_option_that_keeps_the_names(saved, below):
    path, columns = saved(f"Price,Close,Volume\n{below}2024-01-02,10.5,100\n"), ["Close", "Volume"]
    assert_array_equal(cf.mean(advised(path, columns=columns), columns=columns), [10.5, 100])


@pytest.mark.parametrize("rows", [3, 400_000])
@pytest.mark.parametrize(
    "notes", ["\nSource: us\n\n2024\n", "Source: us\n\n\nEnd\n\n", "Total,9\n\nSource\n", "\n\nNote\n"]
)
def test_a_footer_never_takes_a_row_of_the_table(saved, rows, notes):
    path, lines = saved("site,x\n" + "u,2\n" * rows + notes), notes.splitlines()
    counts = {len(lines), len([line for line in lines if line])}
    for data in (advised(path, columns=["x"]), *(cf.csv(path, footer=count) for count in counts)):
        assert cf.Variance().update(data, columns=["x"]).count == rows


@pytest.mark.parametrize(("name", "reader"), [("wages.dta", "read_stata"), ("book.XLSX", "read_excel")])
def test_another_format_is_named_with_its_reader(saved, name, reader):
    for data in (path := saved(b"\x00\x01", name), cf.csv(path)):
        with pytest.raises(ValueError, match=f"{name} is a .*{reader}"):
            cf.mean(data)


def test_real_files_from_a_plain_path(reference):
    for name in ("housing.data", "co2_mm_mlo_2015.txt"):
        path = reference / "files" / name
        assert_allclose(cf.mean(path), np.loadtxt(path).mean(axis=0))
