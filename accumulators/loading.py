"""What each accumulator writes to a state file, and how it is checked and rebuilt.

Every field is named here and in docs/file-format.md, so no change to a class can change the format
unnoticed. Kernels trust the sizes that a state declares, so reading checks them all.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.columns.levels import Levels
from chanford.accumulators.core.accumulator import Held
from chanford.accumulators.core.forgetting import Clock, Faded
from chanford.accumulators.core.summary import Summary
from chanford.accumulators.covariance.accumulators import Covariance, Variance
from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.covariance.removal_error import Rounding
from chanford.accumulators.grouped.accumulators import GroupedCovariance, GroupedRegression
from chanford.accumulators.grouped.summaries import Groups, MomentGroups, TriangleGroups
from chanford.accumulators.least_squares.factor_triangle import FactorTriangle, factor_names
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.accumulators.regression.leverage import Leverage
from chanford.accumulators.regression.regression import Regression
from chanford.accumulators.saving.migrations import Fields, migrated
from chanford.accumulators.saving.state_file import UnreadableError, read_tree, write_tree
from chanford.accumulators.window import Window
from chanford.kernels.states.chan import SPLIT, WIDTH
from chanford.kernels.states.scatter import scatter_size
from chanford.kernels.states.triangle import triangle_size
from chanford.sources import Schema
from chanford.sources.columns.label_identity import identity
from chanford.sources.columns.schema import as_name, as_names
from chanford.sources.system.atomic_write import Path

_BOUNDS = ("squares", "sums", "weights", "pairs", "lowest_mean", "highest_mean")


def save(accumulator: Any, path: Path) -> None:
    """Write an accumulator to `path`. An earlier file there stays whole unless this succeeds."""
    write_tree(_write(accumulator), path)


def load(path: Path) -> Any:
    """The accumulator that `save` wrote to `path`, bit for bit. A file cannot make this run code.

    >>> import os, tempfile
    >>> import chanford as cf
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cf.Variance().update([1, 2]).save(os.path.join(folder, "monday.cf"))
    ...     resumed = cf.load(os.path.join(folder, "monday.cf"))
    >>> resumed.update([3]).var()
    1.0
    """
    name = os.fspath(path)
    try:
        return _read(migrated(*read_tree(name)))
    except UnreadableError as error:
        raise ValueError(f"{name} {error}") from None
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"{name} does not hold a valid state: {type(error).__name__}: {error}") from error


def _write(accumulator: Any) -> Fields:
    if type(accumulator) is Window:
        return _write_window(accumulator)
    name = next((name for name, kind in _KINDS.items() if type(accumulator) is kind.type), None)
    if name is None:
        raise TypeError(f"cannot save a {type(accumulator).__name__}, only chanford's own accumulators")
    kind, accumulator = _KINDS[name], accumulator.copy()  # which no other thread updates meanwhile
    held = accumulator._held
    return {
        "kind": name,
        **{setting: getattr(accumulator, setting) for setting in kind.settings},
        "span": accumulator._clock.span,
        "faded": list(accumulator._clock.faded),
        "references": accumulator._references,
        "columns": held and _write_schema(held.schema),
        "targets": held and _write_schema(held.targets),
        "summary": held and kind.write_summary(held.summary),
    }


def _read(fields: Fields) -> Any:
    if fields["kind"] == "Window":
        return _read_window(fields)
    if (kind := _KINDS.get(fields["kind"])) is None:
        raise UnreadableError(f"holds a {fields['kind']!r:.40}, which is unknown here. Upgrade chanford.")
    accumulator = kind.type(**{setting: fields[setting] for setting in kind.settings})
    if fields["summary"] is not None:
        schema = _read_schema(fields["columns"])
        targets = _read_schema(fields["targets"]) if kind.has_targets else None
        _require(kind.type is Variance or len(schema.shape) <= 1, "only a Variance takes stacks")
        _require(targets is None or targets.width, "there are no targets")
        summary = kind.read_summary(fields["summary"], schema.width + (targets.width if targets else 0))
        design = summary.blank if isinstance(summary, Groups) else summary
        if isinstance(design, FactorTriangle):
            numeric = set(design.order).difference(factor_names(design))
            _require(
                len(numeric) == schema.width == len(design.order) - len(design.factors),
                "columns are missing",
            )
            _require(schema.names is None or numeric == set(schema.names), "a column is unknown")
        accumulator._held = Held(summary, schema, targets)
        span = _floats(fields["span"], 1 if len(fields["span"]) == 1 else len(summary.states))
        accumulator._clock = Clock(span, Faded(*_floats(np.array(fields["faded"], float), 3).tolist()))
        _require(fields["references"].keys() <= {"y", "fweights", "aweights"}, "a role is unknown")
        accumulator._references = fields["references"]
    return accumulator


def _write_window(window: Window[Any]) -> Fields:
    state = window.__getstate__()
    stacks = {name: [_write(update) for update in state[name]] for name in ("old", "new")}
    return {"kind": "Window", "updates": window.updates, "blank": _write(state["blank"]), **stacks}


def _read_window(fields: Fields) -> Window[Any]:
    blank, stacks = _read(fields["blank"]), {name: list(map(_read, fields[name])) for name in ("old", "new")}
    window = Window(blank, fields["updates"])
    _require(sum(map(len, stacks.values())) <= window.updates, "a window holds too many updates")
    for update in stacks["old"]:
        blank._check_alike(update)
    window.__setstate__({"updates": window.updates, "blank": blank, **stacks})
    return window


def _require(condition: Any, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)


def _floats(array: NDArray[Any], *shape: int, finite: bool = True) -> NDArray[np.float64]:
    _require(array.dtype == np.float64 and array.shape == shape, f"an array is not float64 of shape {shape}")
    _require(not finite or np.isfinite(array).all(), "an array is not finite")
    return array


def _states(array: NDArray[Any], count: int, width: int, size: int) -> NDArray[np.float64]:
    states = _floats(array, count, size)
    _require((states[:, WIDTH] == width).all() and not states[:, SPLIT].any(), "a state has the wrong width")
    return states


def _write_schema(schema: Schema | None) -> Fields | None:
    if schema is None:
        return None
    names = None if schema.names is None else list(schema.names)
    fields = {"shape": list(schema.shape), "names": names, "pandas": schema.pandas, "chosen": schema.chosen}
    return fields | ({"positions": list(schema.positions), "among": schema.among} if schema.positions else {})


def _read_schema(fields: Fields) -> Schema:
    shape, names = tuple(fields["shape"]), None if fields["names"] is None else as_names(fields["names"])
    _require(all(type(size) is int and size >= 0 for size in shape), f"{shape} is not a shape")
    schema = Schema(shape, names, bool(fields["pandas"]), bool(fields["chosen"]))
    _require(names is None or len(set(names)) == len(names) == schema.width, "the names do not fit the shape")
    positions, among = tuple(fields.get("positions", ())), int(fields.get("among", 0))
    inside = all(type(j) is int and 0 <= j < among for j in positions)
    _require(inside and len(positions) in (0, schema.width), "the positions do not fit the shape")
    return schema._replace(positions=positions, among=among)


def _write_moments(moments: Moments) -> Fields:
    rounding = moments.rounding and {bound: getattr(moments.rounding, bound) for bound in _BOUNDS}
    return {"states": moments.states, "rounding": rounding, "resolution": moments.resolution}


def _read_moments(fields: Fields, columns: int, each: bool = False) -> Moments:
    """One state for all columns, or one for `each`."""
    _require(columns, "there are no columns")
    count, width = (columns, 1) if each else (1, columns)
    moments = Moments(_states(fields["states"], count, width, scatter_size(width, 0)))
    if fields["resolution"] is not None:
        moments.resolution = _floats(fields["resolution"], width)
    if (bounds := fields["rounding"]) is not None:
        moments.rounding = Rounding(
            **{name: _floats(bounds[name], columns, finite=False) for name in _BOUNDS}
        )
    return moments


def _write_triangle(triangle: Triangle) -> Fields:
    fields = {
        "states": triangle.states,
        "resolution": triangle.resolution,
        "weighted_by": triangle.weighted_by,
    }
    if isinstance(triangle, FactorTriangle):
        factors = [
            {"name": name, "levels": [*found], "declared": [*order], "base": base}
            for name, found, order, base in triangle.factors
        ]
        return {**fields, "factors": factors, "order": list(triangle.order)}
    return fields


def _read_triangle(fields: Fields, width: int) -> Triangle:
    _require(fields["weighted_by"].keys() <= {"fweights", "aweights"}, "a kind of weight is unknown")
    states = _states(fields["states"], 1, width, triangle_size(width))
    return Triangle(states, _floats(fields["resolution"], width), fields["weighted_by"])


def _read_design(fields: Fields, width: int) -> Triangle:
    """A triangle that may have a further column for each level of its factors."""
    if "factors" not in fields:
        return _read_triangle(fields, width)
    factors = tuple(
        Levels(as_name(f["name"]), tuple(f["levels"]), tuple(f["declared"]), f["base"])
        for f in fields["factors"]
    )
    dummies, order = (
        [(each.name, identity(level)) for each in factors for level in each.values],
        as_names(fields["order"]),
    )
    _require(len(set(dummies)) == len(dummies), "a level is listed twice")
    return FactorTriangle(_read_triangle(fields, width + len(dummies)), factors, order)


def _write_groups(write_blank: Callable[[Any], Fields], groups: Groups[Any]) -> Fields:
    return {"keys": groups.keys, "states": groups.states, "blank": write_blank(groups.blank)}


def _read_groups(
    kind: type[Groups[Any]], read_blank: Callable[[Fields, int], Summary], fields: Fields, width: int
) -> Summary:
    keys, blank = fields["keys"], read_blank(fields["blank"], width)
    _require(keys.ndim == 1 and (keys[:-1] < keys[1:]).all(), "the keys are not sorted")
    return kind(keys, _states(fields["states"], len(keys), blank.width, blank.states.size), blank)


class _Kind(NamedTuple):
    type: Any
    settings: tuple[str, ...]  # arguments of the constructor, which are also attributes
    write_summary: Callable[[Any], Fields]
    read_summary: Callable[[Fields, int], Summary]  # given the number of columns
    has_targets: bool = False


_MOMENT_SETTINGS, _TRIANGLE_SETTINGS = ("nan_policy", "halflife"), ("intercept", "nan_policy", "halflife")
_KINDS = {
    "Variance": _Kind(Variance, _MOMENT_SETTINGS, _write_moments, partial(_read_moments, each=True)),
    "Covariance": _Kind(Covariance, _MOMENT_SETTINGS, _write_moments, _read_moments),
    "Regression": _Kind(Regression, _TRIANGLE_SETTINGS, _write_triangle, _read_design, has_targets=True),
    "Leverage": _Kind(Leverage, _TRIANGLE_SETTINGS, _write_triangle, _read_design),
    "GroupedCovariance": _Kind(
        GroupedCovariance,
        ("nan_policy",),
        partial(_write_groups, _write_moments),
        partial(_read_groups, MomentGroups, _read_moments),
    ),
    "GroupedRegression": _Kind(
        GroupedRegression,
        ("intercept", "nan_policy"),
        partial(_write_groups, _write_triangle),
        partial(_read_groups, TriangleGroups, _read_design),
        has_targets=True,
    ),
}
