"""Every public call, found by looking, and every field of its result. A new name joins the laws by itself."""

import inspect

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import chanford as cf

NOT_STATISTICS = {"csv", "load", "nearest_psd", "table", "warmup", "Window"}
CHANGE_STATE = {"update", "update_one", "merge", "remove", "save", "copy", "from_summary"}
REFUSED = "refused"

FUNCTIONS = [n for n in cf.__all__ if inspect.isfunction(getattr(cf, n)) and n not in NOT_STATISTICS]
ACCUMULATORS = [n for n in cf.__all__ if hasattr(getattr(cf, n), "update") and n not in NOT_STATISTICS]
CALLS = FUNCTIONS + ACCUMULATORS


def table(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, rows))
    level = rng.choice(["low", "middle", "top"], rows)
    return pd.DataFrame(
        {
            "a": a + 100,
            "b": b + a / 2,
            "c": rng.integers(-9, 9, rows),
            "y": 1 + 2 * a - b + (level == "top") + rng.standard_t(3, rows),
            "z": a + rng.normal(size=rows),
            "f": rng.integers(0, 4, rows),
            "w": rng.uniform(0.5, 2, rows),
            "key": rng.choice(["north", "south", "west"], rows),
            "firm": rng.integers(0, 12, rows),
            "level": level,
            "i": (i := rng.normal(size=rows)),
            "j": rng.normal(size=rows),
            "e": i + rng.normal(size=rows),
            "n": rng.poisson(np.exp(1 + a / 2)),
            "t": rng.integers(0, 5, rows).cumsum(),
        }
    )


def usual_arguments(data):
    """A value for each parameter that has no default, and for those that give the columns their roles."""
    return {
        "X": data,
        "y": "y",
        "Y": "y",
        "columns": ["a", "b", "c"],
        "by": "key",
        "window": 30,
        "family": "poisson",
        "restrictions": [[0, 1, -1, 0]],
        "measure": "leverage",
        "which": 0,
        "endog": "e",
        "instruments": ["i", "j"],
        "scores": np.arange(360.0).reshape(120, 3),
    }


def as_counts(y):
    """What stands for a target in a Poisson fit, with the same gaps."""
    return {"y": "n", "z": "f"}[y] if isinstance(y, str) else np.resize(table().n, len(y)) + 0 * y


def parameters_of(function):
    return inspect.signature(function).parameters


def call(function, arguments):
    """Call with those of the arguments that the function takes."""
    taken = {name: value for name, value in arguments.items() if name in parameters_of(function)}
    if function.__name__ == "glm" or isinstance(getattr(function, "__self__", None), cf.GLMFit):
        taken |= {"y": as_counts(taken["y"])} if "y" in taken else {}
    if isinstance(getattr(function, "__self__", None), cf.LassoPath):
        taken.setdefault("alpha", 0.05)
    if function.__name__ == "top" and taken.get("by") == "key":  # its `by` is a measure
        del taken["by"]
    if function.__name__.startswith("ewm"):
        taken.setdefault("halflife", 25)
    if function.__name__.startswith("rolling"):
        taken.setdefault("min_periods", 10)
    if function.__name__ == "with_cov" and not {"cov_type", "cluster"} & set(taken):
        taken["cov_type"] = "HC1"
    if function.__name__ == "frechet_distance":
        taken.setdefault("other", function.__self__.shrunk(0.5))
    return function(**taken)


def parameters_of_call(name):
    subject = getattr(cf, name)
    return {**parameters_of(subject), **(parameters_of(subject.update) if name in ACCUMULATORS else {})}


def run(name, arguments):
    """The result of a function, or an accumulator after one update."""
    made = call(getattr(cf, name), arguments)
    return call(made.update, arguments) if name in ACCUMULATORS else made


def is_ours(value):
    return type(value).__module__.startswith("chanford") and not isinstance(value, (tuple, str))


def members_of(result):
    names = (name for name in dir(result) if not name.startswith("_") and name not in CHANGE_STATE)
    return {name: member for name in names if (member := getattr(result, name, None)) is not None}


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except (ValueError, TypeError, LookupError):
        return REFUSED


def fields_of(result, arguments, path="", within=()):
    """Each value that can be read from a result, by its path. Methods get the `arguments` that they take."""
    if isinstance(result, pd.DataFrame) and result.index.nlevels == 2:  # a stack of matrices
        return {path: result.to_numpy().reshape(-1, result.shape[1], result.shape[1])}
    if isinstance(result, (dict, tuple)):
        parts = result if isinstance(result, dict) else dict(enumerate(result))
    elif isinstance(result, pd.DataFrame) and "row" in result:
        parts = dict(result.items())
    elif isinstance(result, np.ndarray) and result.dtype.names:
        parts = {name: result[name] for name in result.dtype.names}
    elif not is_ours(result):
        return {path: np.asarray(result)}
    else:
        again = type(result) in within  # `with_cov` gives another `Fit`, and that would give another
        parts = {
            name: attempt(call, member, arguments) if callable(member) else member
            for name, member in members_of(result).items()
            if not (again and callable(member))
        }
    fields = {}
    for name, part in parts.items():
        fields |= fields_of(part, arguments, f"{path}.{name}", (*within, type(result)))
    return fields


def assert_same_fields(found, expected, tolerance=1e-9):
    assert found.keys() == expected.keys(), found.keys() ^ expected.keys()
    for path, value in expected.items():
        if {value.dtype.kind, found[path].dtype.kind} <= set("fiub"):
            slack = tolerance * np.max(abs(value[np.isfinite(value)].astype(float)), initial=0)
            assert_allclose(found[path].squeeze(), value.squeeze(), tolerance, slack, err_msg=path)
        else:
            assert found[path].tolist() == value.tolist(), (path, found[path], value)
