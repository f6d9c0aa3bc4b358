"""pandas, Polars and Arrow: values, names, labels and refusals."""

import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from collecting import collect, open_source, values_of

nan = np.nan
LIBRARIES = {
    "pandas": pd.DataFrame,
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas objects": lambda columns: pd.DataFrame(
        {k: pd.Series(v, dtype=object) for k, v in columns.items()}
    ),
    "pandas on arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow batch": pa.record_batch,
    "arrow in pieces": lambda columns: pa.Table.from_batches(pa.table(columns).to_batches(2)),
}
COLUMNS = {"a": [1.0, 2.0, 4.0], "g": ["u", "v", "u"], "b": [3, 1, 2], "w": [1, 2, 1], "y": [0.5, 1.5, 9.0]}


@pytest.fixture(params=LIBRARIES)
def frame(request):
    return LIBRARIES[request.param]


def test_nulls_are_nan(frame):
    data = frame(
        {"f": [1.5, None, 3.0], "i": [None, 2, 3], "b": [True, False, None], "ok": [True, False, True]}
    )
    assert_array_equal(values_of(data), [[1.5, nan, 1, 1], [nan, 2, 0, 0], [3, 3, nan, 1]])
    with pytest.raises(ValueError, match="NaN at row 0, column 'i'"):
        cf.cov(data)


def test_short_floats_with_nulls_keep_their_precision():
    values = pa.array([1.5, None], pa.float32())
    masked = np.ma.masked_invalid(np.array([1.5, nan], np.float32))
    for data in (values, pl.Series(values), pd.array([1.5, None], "Float32"), masked):
        assert open_source(data).reduce(lambda chunk: chunk.arrays[0].dtype, None) == np.float32


def test_decimals(frame):
    assert_array_equal(values_of(frame({"d": [Decimal("1.25"), None]})), [[1.25], [nan]])


def test_named_roles_are_left_out_of_x(frame):
    source = open_source(frame(COLUMNS), "y", fweights="w", by="g")
    assert (source.schema.names, source.targets.names, source.targets.shape) == (("a", "b"), ("y",), ())
    assert source.references == {"y": "y", "fweights": "w", "by": "g"}
    assert_array_equal(collect(source), [[1, 3, 0.5], [2, 1, 1.5], [4, 2, 9]])
    assert collect(source, lambda chunk: chunk.roles["by"]).tolist() == ["u", "v", "u"]
    assert collect(source, lambda chunk: chunk.fweights).tolist() == [[1], [2], [1]]
    assert open_source(frame(COLUMNS), ["y"], columns=["b"]).targets.shape == (1,)
    assert_array_equal(values_of(frame(COLUMNS), ["y", "a"], columns="b")[0], [3, 0.5, 1])


def test_text_is_refused_by_name(frame):
    with pytest.raises(TypeError, match=r"column 'g' holds text.*columns="):
        cf.cov(frame(COLUMNS))
    with pytest.raises(TypeError, match=r"y must hold real numbers.*'g' holds text"):
        open_source(frame(COLUMNS), "g")
    with pytest.raises(ValueError, match=r"no column 'z'\. It has 'a', 'g'"):
        cf.cov(frame(COLUMNS), columns=["a", "z"])


def test_later_data_is_matched_by_name(frame):
    a, b = [1.0, 2.0, 4.0], [3.0, 1.0, 9.0]
    c = cf.Covariance().update(frame({"a": a, "b": b})).update(frame({"b": b, "a": a}))
    assert_allclose(c.cov(), np.cov(a + a, b + b))
    with pytest.raises(ValueError, match="missing 'b'; unexpected 'c'"):
        c.update(frame({"a": a, "c": b}))
    with pytest.raises(ValueError, match="unexpected 'g'"):
        c.update(frame({"a": a, "b": b, "g": ["u", "v", "u"]}))
    chosen = cf.Covariance().update(frame(COLUMNS), columns=["b", "a"]).update(frame(COLUMNS))
    assert (chosen.columns, chosen.count) == (["b", "a"], 6)


def test_lists_count_as_columns(frame):
    data = frame({"e": [[1.0, 2.0], None, [5.0, None]], "x": [7, 8, 9]})
    source = open_source(data)
    assert source.schema.names == ("e[0]", "e[1]", "x")
    assert_array_equal(collect(source), [[1, 2, 7], [nan, nan, 8], [5, nan, 9]])
    assert_array_equal(values_of(data, "e", columns=["x"])[0], [7, 1, 2])
    assert_array_equal(values_of(data, columns=["e[1]"])[0], [2])
    with pytest.raises(ValueError, match=r"list of length 3 in column 'e\[0\]' at row 2"):
        values_of(frame({"e": [[1.0, 2.0], [1.0, 2.0], [1.0, 2.0, 3.0], [4.0]]}))


def test_fixed_size_lists_are_views(rng):
    X = rng.normal(size=(50, 3)).astype(np.float32)
    arrow = pa.FixedSizeListArray.from_arrays(X.ravel(), 3)
    for data in (arrow, pa.table({"e": arrow}), pl.Series(X), pa.FixedShapeTensorArray.from_numpy_ndarray(X)):
        assert_array_equal(values_of(data[7:]), X[7:])
    assert collect(open_source(arrow), lambda chunk: [np.shares_memory(chunk.arrays[0], X)]).all()


def test_factors_and_kept_columns(frame):
    data = frame({"g": ["v", None, "u"], "x": [1, 2, 3], "k": [7, 5, None], "id": [2**60 + 1, 2, 3]})
    source = open_source(data, categorical=["g", "k"], keep=["id"])
    assert (source.schema.names, source.categorical_names) == (("x",), ("g", "k"))
    assert source.column_order == ("g", "x", "k")
    assert collect(source, lambda chunk: chunk.categoricals["g"].values()).tolist() == ["v", None, "u"]
    assert collect(source, lambda chunk: chunk.categoricals["k"].values()).tolist() == [7, 5, None]
    assert collect(source, lambda chunk: chunk.kept["id"]).tolist() == [2**60 + 1, 2, 3]
    assert values_of(data, columns=["g"], categorical=["g"]).shape == (3, 0)
    with pytest.raises(ValueError, match="cluster has a missing label at row 1"):
        values_of(data, cluster="g")


@pytest.mark.parametrize(
    ("column", "declared"),
    [
        (pd.Series(pd.Categorical(["lo", "hi", None], ["lo", "hi"])), True),
        (pd.Series(["lo", "hi", None], dtype="category"), False),
        (pl.Series(["lo", "hi", None], dtype=pl.Enum(["lo", "hi"])), True),
        (pl.Series(["lo", "hi", None], dtype=pl.Categorical), False),
        (pa.array(["lo", "hi", None]).dictionary_encode(null_encoding="encode"), False),
        (pa.DictionaryArray.from_arrays([0, 1, None], ["lo", "hi"], ordered=True), True),
    ],
)
def test_categorical_dtypes(column, declared):
    library = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}
    data = library[type(column).__module__.partition(".")[0]]({"g": column, "x": [1, 2, 3]})
    factor = open_source(data, categorical=[]).reduce(lambda chunk: chunk.categoricals["g"], None)
    assert (factor.values().tolist(), factor.declared) == (["lo", "hi", None], declared)
    assert not declared or factor.levels.tolist() == ["lo", "hi"]
    assert collect(open_source(data[:2], by="g"), lambda chunk: chunk.roles["by"]).tolist() == ["lo", "hi"]
    with pytest.raises(TypeError, match="'g' holds categories"):
        cf.cov(data)


def test_pandas_in_gives_pandas_out(rng):
    data = pd.DataFrame(rng.normal(size=(20, 3)), columns=["a", "b", "c"], index=range(100, 120)).assign(
        k=range(20)
    )
    pd.testing.assert_frame_equal(cf.cov(data), data.cov())
    pd.testing.assert_series_equal(cf.std(data), data.std())
    pd.testing.assert_frame_equal(cf.cov(data.a, data.k), data[["a", "k"]].cov())
    assert cf.mean(data.k) == 9.5
    source = open_source(data.to_numpy(), data.a)
    assert source.label_rows(np.zeros(20)).index.equals(data.index)
    assert type(cf.cov(pl.from_pandas(data))) is np.ndarray


def test_pandas_labels_that_are_not_text(rng):
    data = pd.DataFrame(rng.normal(size=(9, 3)), columns=[2, 0, 1])
    assert_array_equal(values_of(data, 0, columns=[1]), data[[1, 0]])
    data.columns = pd.MultiIndex.from_tuples([("p", 1), ("p", 2), ("q", 1)])
    pd.testing.assert_frame_equal(cf.cov(data), data.cov())
    assert_array_equal(values_of(data, ("p", 1)), data.iloc[:, [1, 2, 0]])


def test_different_indexes_are_refused():
    data = pd.DataFrame({"a": [1.0, 2, 3], "b": [2.0, 1, 5]})
    for argument in ("y", "aweights", "by"):
        with pytest.raises(ValueError, match="different indexes"):
            open_source(data, **{argument: data.b[::-1]})
    with pytest.raises(ValueError, match="different indexes"):
        open_source(data.to_numpy(), data.a, fweights=data.b[::-1])


def test_odd_frames_are_refused():
    with pytest.raises(ValueError, match="more than one is named 'a'"):
        cf.cov(pd.DataFrame(np.eye(3), columns=["a", "b", "a"]))
    with pytest.raises(TypeError, match="'t' holds dates"):
        cf.cov(pd.DataFrame({"t": pd.date_range("2020", periods=2)}))
    with pytest.raises(TypeError, match="'2' in column 'a' at row 1"):
        cf.cov(pd.DataFrame({"a": [1, "2"]}))
    with pytest.raises(TypeError, match="names or positions"):
        cf.cov(np.eye(3), columns=[False, True, True])


def test_a_stored_pandas_index_is_not_a_column():
    table = pa.table(pd.DataFrame({"a": [1.0, 2.0]}, index=[5, 3]))
    assert open_source(table).schema.names == ("a",)


def test_other_frames_go_through_narwhals():
    import narwhals

    assert_array_equal(values_of(narwhals.from_native(pl.DataFrame(COLUMNS)), "y", columns=["b"])[2], [2, 9])


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_large_frames_are_not_copied(rng, library):
    X = rng.normal(size=(600_000, 4))
    data = pd.DataFrame(X, columns=list("abcd")).assign(n=1.0 * np.arange(len(X)), k=np.arange(len(X)) % 7)
    expected = data.cov()
    if library != "pandas":
        data = pa.Table.from_batches(pa.table(data).to_batches(250_000))
        data = data if library == "arrow" else pl.from_arrow(data, rechunk=False)
    assert_allclose(cf.cov(data), expected, rtol=1e-9)
    assert_array_equal(cf.cov(data, threads=1), cf.cov(data, threads=3))
    tracemalloc.start()
    views = collect(open_source(data), lambda chunk: [array.base is not None for array in chunk.arrays])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert views.all()
    assert peak < 1 << 19
