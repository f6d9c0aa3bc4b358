"""The fields of a state file of an earlier format, as those of the current one."""

from chanford.accumulators.saving.fields import Fields
from chanford.kernels.states.views import States

_NO_NOTES: Fields = {"entries": []}


def migrated(fields: Fields, version: int) -> Fields:
    if fields["kind"] == "Window":
        stacks = {name: [migrated(update, version) for update in fields[name]] for name in ("old", "new")}
        return {"metadata": _NO_NOTES, **fields, **stacks, "blank": migrated(fields["blank"], version)}
    for migrate in (_from_1, _from_2, _from_3)[version - 1 :]:
        fields = migrate(fields)
    return fields


def _from_3(fields: Fields) -> Fields:
    return {**fields, "metadata": _NO_NOTES, "dated": False, "times": None, "twin": None}


def _from_2(fields: Fields) -> Fields:
    """The triangle of many targets is cut as it is read."""
    if "keys" in (fields.get("summary") or ()):
        fields["summary"]["declared"] = None
    return fields


def _from_1(fields: Fields) -> Fields:
    references, faded = {}, [0.0, 0.0, 0.0]
    if summary := fields.get("summary"):
        own, targets = summary.get("blank", summary), fields["targets"]
        own.setdefault("resolution", None)
        own["coarse"] = False
        for factor in own.get("factors", ()):
            factor["base"] = None
        references = {kind: name for kind, name in own.get("weighted_by", {}).items() if name is not None}
        if targets and targets["chosen"] and targets["names"]:
            references["y"] = targets["names"] if targets["shape"] else targets["names"][0]
        if targets and fields.get("halflife"):  # exact unless there were aweights, whose mean is taken for 1
            state = States(summary["states"])
            faded = [state.weight, state.weight * (state.weight - float(state.divisors[0])), 0.0]
    return {**fields, "references": references, "faded": faded, "arithmetic": "float64"}
