"""The roles that columns beside X can play. Each is given as values, or as the name of a column."""

from typing import Literal, NamedTuple


class Role(NamedTuple):
    """Opening, aligning, cutting and fingerprinting follow from this, so a new role needs only its line."""

    holds: Literal["targets", "weights", "numbers", "labels", "times"]
    is_remembered: bool = False  # whether a column's name carries over to an accumulator's later updates
    may_be_missing: bool = True  # whether `nan_policy="omit"` drops a row that has no label
    takes_several: bool = False  # whether a list gives several columns, as `role[0]`, `role[1]` and so on


class _Roles(dict[str, Role]):
    def __missing__(self, name: str) -> Role:
        """One of several columns in a role, such as `cluster[1]`."""
        if "[" not in name:
            raise KeyError(name)
        return self[name.partition("[")[0]]


DATA = "the data"  # stands for X among the names of roles

ROLES = _Roles(
    {
        "y": Role("targets", is_remembered=True),
        "fweights": Role("weights", is_remembered=True),
        "aweights": Role("weights", is_remembered=True),
        "by": Role("labels", may_be_missing=False),  # no group could count the row as omitted
        "on": Role("times", is_remembered=True),
        "offset": Role("numbers"),
        "covariates": Role("numbers"),
        "endog": Role("numbers"),
        "instruments": Role("numbers"),
        "folds": Role("labels"),
        "omitted_by": Role("labels"),  # the clusters of an earlier fit, whose gaps omit the same rows again
        "cluster": Role("labels", takes_several=True),
        "absorb": Role("labels", takes_several=True),
    }
)
WEIGHTS = ("fweights", "aweights")


def holds_labels(role: str) -> bool:
    return role != DATA and ROLES[role].holds in ("labels", "times")
