"""Changing any one argument changes the result, or is refused."""

import inspect

import numpy as np
import pytest

import chanford as cf
from public_calls import (
    ACCUMULATORS,
    CALLS,
    REFUSED,
    assert_same_fields,
    attempt,
    call,
    fields_of,
    is_ours,
    members_of,
    parameters_of,
    parameters_of_call,
    run,
    table,
    usual_arguments,
)

FRAME = table()
USUAL = usual_arguments(FRAME) | {"row": FRAME.iloc[2].to_dict()}
# `arithmetic` changes only those of wide data, and tests/kernels/test_narrow.py holds each call to that.
NEVER_CHANGE_A_RESULT = {"threads", "progress", "arithmetic"}
OTHER = {
    "X": table(seed=1),
    "row": table(seed=1).iloc[0].to_dict(),
    "y": "z",
    "Y": "z",
    "columns": ["b", "a"],
    "categorical": ["c"],
    "fweights": "f",
    "aweights": "w",
    "by": "level",
    "cluster": "firm",
    "alpha": 0.2,
    "absorb": "firm",
    "alphas": [0.3],
    "family": "binomial",
    "l1_ratio": 0.5,
    "offset": "w",
    "on": "t",
    "amount": 0.7,
    "endog": "z",
    "instruments": "i",
    "axis": 1,
    "bias": False,
    "covariates": ["z"],
    "dim": "time",
    "fisher": False,
    "scores": np.ones((len(FRAME), 3)),
    "cov_type": "HC2",
    "ddof": 3,
    "delta": 0.5,
    "elapsed": 7.0,
    "folds": 3,
    "halflife": 9.0,
    "intercept": False,
    "k": 2,
    "keep": ["key"],
    "max_iter": 1,
    "maxlags": 2,
    "measure": "dffits",
    "min_periods": 500,
    "of": "mean",
    "other": cf.Covariance().update(table(seed=1), columns=USUAL["columns"]),
    "q": 0.2,
    "restrictions": ["c"],
    "ridge": 30.0,
    "rowvar": True,
    "scale": 0.3,
    "seed": 5,
    "squared": True,
    "step": 4,
    "values": 1.0,
    "which": 1,
    "whiten": True,
    "window": 20,
}


def assert_is_used(parameter, perform):
    """`perform(changes)` gives a result, whose fields must move with the parameter."""

    def fields(changes):
        return fields_of(attempt(perform, changes), USUAL | {"columns": None})

    before = fields({})
    if str(before.get("")) == REFUSED:
        pytest.fail("the usual arguments are refused")
    if parameter == "out":
        out = np.full(np.shape(before[""]) if "" in before else (len(FRAME), 12), -7.25)
        perform({"out": out})
        assert not (out == -7.25).any()
        return
    if parameter == "nan_policy":
        gaps = {"X": FRAME.assign(a=FRAME.a.mask(FRAME.index == 5))}
        before, after = fields(gaps), fields(gaps | {"nan_policy": "omit"})
    else:
        after = fields({parameter: OTHER[parameter]})
    with pytest.raises((AssertionError, ValueError)):
        assert_same_fields(after, before, 1e-6)


@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        (name, p)
        for name in CALLS
        for p in parameters_of_call(name)
        if p not in {"self", *NEVER_CHANGE_A_RESULT}
    ],
)
def test_functions_constructors_and_updates(name, parameter):
    assert_is_used(parameter, lambda changes: run(name, USUAL | changes))


def results_within(result, found):
    """One result of each class that can be reached from this one."""
    if is_ours(result) and type(result).__name__ not in found:
        found[type(result).__name__] = result
        for member in members_of(result).values():
            results_within(
                attempt(call, member, USUAL | {"columns": None}) if callable(member) else member, found
            )
    return found


@pytest.mark.parametrize("name", ["ols", "huber", "glm", "lasso", "rolling_ols", *ACCUMULATORS])
def test_the_methods_of_results(name):
    for kind, result in results_within(run(name, USUAL), {}).items():
        for method_name, method in members_of(result).items():
            for parameter in (
                set(parameters_of(method) if inspect.isroutine(method) else ()) - NEVER_CHANGE_A_RESULT
            ):
                print(kind, method_name, parameter)
                assert_is_used(parameter, lambda changes, method=method: call(method, USUAL | changes))


@pytest.mark.parametrize("name", ACCUMULATORS)
@pytest.mark.parametrize("method", ["update", "update_one", "remove"])
def test_later_updates(name, method):
    if not hasattr(getattr(cf, name), method):
        pytest.skip(f"{name} has no {method}")
    usual = USUAL | {"X": FRAME[:9], "row": FRAME.iloc[1].to_dict()}
    for parameter in set(parameters_of(getattr(getattr(cf, name), method))) - {
        "self",
        *NEVER_CHANGE_A_RESULT,
    }:
        print(parameter)
        assert_is_used(parameter, lambda changes: call(getattr(run(name, USUAL), method), usual | changes))
