"""Shuffling the rows between passes changes nothing, or is refused."""

import itertools

import dask.dataframe as dd
import numpy as np
import pytest

import chanford as cf
from public_calls import (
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

FRAME = table()
SETTINGS = [
    {},
    {"fweights": "f", "aweights": "w"},
    {"columns": ["a", "b", "level"], "categorical": ["level"]},
    {"cov_type": "HC3"},
    {"cluster": "firm"},
    {"cov_type": "HAC", "maxlags": 3},
    {"folds": "firm"},
    {"absorb": ["firm", "key"], "cluster": ["firm", "level"]},
]
CASES = [
    pytest.param(name, setting, id=f"{name}-{'-'.join(setting)}")
    for name in CALLS
    for setting in SETTINGS
    if setting.keys() <= parameters_of_call(name).keys()
]


class Shuffling:
    """Gives the rows in a new order at each pass, and notes the orders."""

    def __init__(self):
        self.orders = []

    def __call__(self):
        self.orders.append(rows := FRAME.sample(frac=1, random_state=len(self.orders)))
        return (rows[start : start + 50] for start in range(0, len(rows), 50))


def outcome(name, data, setting):
    try:
        return run(name, usual_arguments(data) | setting)
    except ValueError as error:
        if "another order" not in str(error):
            raise
        return REFUSED


@pytest.mark.parametrize(("name", "setting"), CASES)
def test_a_result_is_that_of_every_order_that_it_saw(name, setting):
    data = Shuffling()
    result = outcome(name, data, setting)
    if result is not REFUSED:
        for rows in data.orders[:3]:
            found, expected = (
                fields_of(each, usual_arguments(FRAME) | {"columns": None})
                for each in (result, run(name, usual_arguments(rows) | setting))
            )
            expected = {
                path: value for path, value in expected.items() if not path.endswith(("n_iter", "summary"))
            }
            assert_same_fields({path: found[path] for path in expected}, expected, 1e-7)


@pytest.mark.parametrize("name", ["ols", "huber", "quantreg", "ledoit_wolf"])
def test_what_does_not_depend_on_the_order_is_not_refused(name):
    partitions = dd.from_pandas(FRAME, 3).map_partitions(lambda part: part.sample(frac=1), meta=FRAME[:0])
    for data, setting in itertools.product([Shuffling(), partitions], SETTINGS[:5]):
        if setting.keys() <= parameters_of_call(name).keys():
            assert outcome(name, data, setting) is not REFUSED


@pytest.mark.parametrize("setting", SETTINGS[:3])
@pytest.mark.parametrize("measure", ["compute", "top", "to_frame"])
def test_influence_is_refused_as_its_rows_could_not_be_told_apart(setting, measure):
    influence = run("ols", usual_arguments(FRAME) | setting).influence(Shuffling())
    with pytest.raises(ValueError, match="another order"):
        call(getattr(influence, measure), {"measure": "leverage"})


def test_values_that_change_between_passes_are_refused():
    def drifting():
        yield FRAME.assign(y=FRAME.y + next(passes) * (np.arange(len(FRAME)) == 7))

    for fit in (cf.huber, cf.quantreg, lambda *data, **options: cf.ols(*data, cov_type="HC1", **options)):
        passes = itertools.count()
        with pytest.raises(ValueError, match="changed between"):
            fit(drifting, "y", columns=["a", "b"])
