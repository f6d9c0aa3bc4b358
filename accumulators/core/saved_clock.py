"""A `Clock` in a state file."""

from typing import Any

import numpy as np

from chanford.accumulators.core.clock import Clock, Faded
from chanford.accumulators.saving.fields import Fields, checked_floats, checked_states, require_that


def clock_to_fields(clock: Clock) -> Fields:
    times = clock.times and np.array(clock.times)
    return {
        "span": clock.span,
        "faded": list(clock.faded),
        "twin": clock.twin and clock.twin.states,
        "times": times,
        **({"rested": clock.rested} if clock.rested.any() else {}),
    }


def clock_from_fields(fields: Fields, summary: Any, is_fit: bool) -> Clock:
    span, rested = (
        checked_floats(each, 1 if len(each) == 1 else len(summary.states))
        for each in (fields["span"], fields.get("rested", np.zeros(1)))
    )
    faded, twin = (
        Faded(*checked_floats(np.array(fields["faded"], float), 3).tolist()),
        summary.copy() if is_fit else None,
    )
    if twin and fields["twin"] is not None:
        twin.states = checked_states(fields["twin"], 1, summary.width, summary.states.shape[1])
    elif twin and faded.squares > 0:  # before format 4. This is right if the columns' spread was steady.
        twin.age(np.log2([faded.rows / faded.squares]), 1.0)
    if (times := fields["times"]) is not None:
        require_that(
            times.shape == (2,) and times.dtype.kind in "ifmM" and times[0] <= times[1],
            "the times are not a range",
        )
    return Clock(span, faded, twin, None if times is None else (times[0], times[1]), rested)
