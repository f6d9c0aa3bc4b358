"""The same rows give the same fields, all of them, by whichever route they come."""

import functools
import pickle

import dask.dataframe as dd
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import chanford as cf
from public_calls import (
    ACCUMULATORS,
    CALLS,
    REFUSED,
    assert_same_fields,
    call,
    fields_of,
    parameters_of_call,
    run,
    table,
    usual_arguments,
)

pytestmark = pytest.mark.filterwarnings("ignore::chanford.CollinearityWarning")

ROLES = ("y", "Y", "fweights", "aweights", "by", "cluster", "endog", "instruments", "on")
SETTINGS = {
    "plain": {},
    "weights and gaps": {"fweights": "f", "aweights": "w", "nan_policy": "omit", "cluster": "firm"},
    "ridge and halflife": {"ridge": 20.0, "halflife": 40.0, "aweights": "w"},
    "times": {"on": "t", "halflife": 90.0, "nan_policy": "omit"},
    "effects": {"absorb": ["firm", "key"], "cluster": ["firm", "level"], "aweights": "w"},
    "levels": {"columns": ["a", "b", "level"], "categorical": ["level"], "fweights": "f"},
}


def cases(names):
    """Levels suit only the calls that take them."""
    return [
        (name, setting)
        for name in names
        for setting in SETTINGS
        if {"levels": "categorical", "effects": "absorb", "times": "on"}.get(setting, "X")
        in parameters_of_call(name)
    ]


def rows_for(setting):
    frame = table()
    if "gaps" in setting:
        frame.loc[[0, 31, 32, 119], "b"] = frame.loc[[7, 31], "y"] = frame.loc[[7, 31], "n"] = np.nan
    return frame


def pieces(frame):
    return [frame[:1], frame[1:1], frame[1:50], frame[50:]]


def as_files(frame, folder, suffix):
    for number, piece in enumerate(pieces(frame)):
        write = piece.to_csv if suffix == "csv" else piece.to_parquet
        write(folder / f"part-{number + 8}.{suffix}")  # with the index, as pandas does by default
    return folder


ROUTES = {
    "polars": lambda frame, folder: pl.from_pandas(frame),
    "arrow": lambda frame, folder: pa.Table.from_batches(pa.Table.from_pandas(frame).to_batches(17)),
    "parquet": functools.partial(as_files, suffix="parquet"),
    "csv": functools.partial(as_files, suffix="csv"),
    "stream": lambda frame, folder: lambda: iter(pieces(frame)),
    "dask": lambda frame, folder: dd.from_pandas(frame, 3),
}


def read(result, arguments):
    """The fields of a result. Its methods get no option that it should remember."""
    remembered = {"columns", "fweights", "aweights"}
    return fields_of(result, {name: value for name, value in arguments.items() if name not in remembered})


@functools.cache
def expected(name, setting):
    arguments = usual_arguments(rows_for(setting)) | SETTINGS[setting]
    fields = read(run(name, arguments), arguments)
    assert any(value.dtype.kind == "f" and np.isfinite(value).any() for value in fields.values())
    return fields


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("name", "setting"), cases(CALLS))
def test_any_kind_of_table(name, setting, route, tmp_path):
    arguments = usual_arguments(ROUTES[route](rows_for(setting), tmp_path)) | SETTINGS[setting]
    assert_same_fields(read(run(name, arguments), arguments), expected(name, setting))


@pytest.mark.parametrize(
    ("name", "setting"), [case for case in cases(CALLS) if case[1] not in ("levels", "effects")]
)
def test_separate_arrays(name, setting):
    frame = rows_for(setting)
    arguments = usual_arguments(frame) | SETTINGS[setting]
    arguments["X"] = frame[arguments.pop("columns")].to_numpy()
    arguments |= {role: frame[arguments[role]].to_numpy() for role in ROLES if role in arguments}
    result = run(name, arguments)
    if name == "Leverage":  # a row that is asked about occurs, whatever its frequency was
        arguments.pop("fweights", None)
    if name == "iv":  # rows to predict hold the endogenous columns after the others
        arguments["X"] = np.column_stack([arguments["X"], arguments["endog"]])
    found, wanted = fields_of(result, arguments), expected(name, setting)
    numbers = [path for path, value in wanted.items() if value.dtype.kind in "fi" and ".score" not in path]
    assert_same_fields(
        *({path: fields[path] for path in numbers if path in found} for fields in (found, wanted))
    )
    assert not [path for path in numbers if str(found.get(path)) == REFUSED]


def resumed(accumulator, path):
    accumulator.save(path)
    return cf.load(path)


@pytest.mark.parametrize(
    "pause", [resumed, lambda accumulator, path: pickle.loads(pickle.dumps(accumulator))]
)
@pytest.mark.parametrize(("name", "setting"), cases(ACCUMULATORS))
def test_state_that_was_saved_and_resumed(name, setting, pause, tmp_path):
    frame = rows_for(setting)
    arguments = usual_arguments(frame) | SETTINGS[setting]
    accumulator = call(getattr(cf, name), arguments)
    for piece in pieces(frame):
        accumulator = pause(call(accumulator.update, arguments | {"X": piece}), tmp_path / "state.cf")
    assert_same_fields(read(accumulator, arguments), expected(name, setting))


@pytest.mark.parametrize(("name", "setting"), cases(ACCUMULATORS))
def test_merged_parts_and_windows(name, setting):
    frame = rows_for(setting)
    arguments = usual_arguments(frame) | SETTINGS[setting]
    merged = sum(run(name, arguments | {"X": piece}) for piece in pieces(frame))
    assert_same_fields(read(merged, arguments), expected(name, setting))
    if "halflife" not in arguments:
        window = cf.Window(call(getattr(cf, name), arguments), updates=4)
        options = {key: arguments[key] for key in arguments if key in parameters_of_call(name)}
        del options["X"]
        options.pop("nan_policy", None)
        for piece in [table(seed=1), *pieces(frame)]:
            window.update(piece, **options)
        assert_same_fields(read(window.current, arguments), expected(name, setting))


@pytest.mark.parametrize(("name", "setting"), cases(ACCUMULATORS))
def test_one_row_at_a_time(name, setting):
    frame = rows_for(setting)
    arguments = usual_arguments(frame) | SETTINGS[setting]
    accumulator = run(name, arguments | {"X": frame[:1]})
    for row in frame[1:].to_dict("records"):
        call(accumulator.update_one, arguments | {"row": row})
    assert_same_fields(read(accumulator, arguments), expected(name, setting))


@pytest.mark.parametrize("setting", [setting for setting in SETTINGS if setting not in ("effects", "times")])
def test_many_fits_agree_with_each_fit_alone(setting):
    frame = rows_for(setting)
    arguments = usual_arguments(frame) | SETTINGS[setting] | {"window": 60, "min_periods": 10}
    arguments.pop("cluster", None)
    groups = call(run("GroupedRegression", arguments).fit, arguments)
    windows = run("rolling_ols", arguments | {"by": None})
    alone = [(groups, k, frame[frame.key == key]) for k, key in enumerate(groups.keys)]
    for many, position, rows in [*alone, (windows, 100, frame[41:101])]:
        fit = run("ols", arguments | {"X": rows})
        for field in (
            "params",
            "intercept",
            "coef",
            "bse",
            "tvalues",
            "rsquared",
            "scale",
            "nobs",
            "rank",
            "df_resid",
        ):
            found = np.asarray(getattr(many, field))[position]
            np.testing.assert_allclose(found, getattr(fit, field), rtol=1e-9, err_msg=field)
