"""Checking the fields of a state file. Kernels trust the sizes that a state declares, so all are checked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.states.views import States
from chanford.sources import Schema
from chanford.sources.columns.grid import Grid
from chanford.sources.columns.schema import as_names

Fields = dict[str, Any]


def require_that(condition: Any, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)


def checked_floats(array: NDArray[Any], *shape: int, finite: bool = True) -> NDArray[np.float64]:
    require_that(
        array.dtype == np.float64 and array.shape == shape, f"an array is not float64 of shape {shape}"
    )
    require_that(not finite or np.isfinite(array).all(), "an array is not finite")
    return array


def checked_states(array: NDArray[Any], count: int, width: int, size: int) -> NDArray[np.float64]:
    states = checked_floats(array, count, size)
    require_that(States(states).has_shape(width), "a state has the wrong width")
    return states


def schema_to_fields(schema: Schema | None) -> Fields | None:
    if schema is None:
        return None
    names = None if schema.names is None else list(schema.names)
    fields: Fields = {
        "shape": list(schema.shape),
        "names": names,
        "pandas": schema.pandas,
        "chosen": schema.chosen,
    }
    if grid := schema.grid:
        coords = [[name, dims, values.shape, values.ravel()] for name, (dims, values) in grid.coords.items()]
        fields["grid"] = {"dims": grid.dims, "coords": coords}
    return fields | ({"positions": list(schema.positions), "among": schema.among} if schema.positions else {})


def schema_from_fields(fields: Fields) -> Schema:
    shape, names = tuple(fields["shape"]), None if fields["names"] is None else as_names(fields["names"])
    require_that(all(type(size) is int and size >= 0 for size in shape), f"{shape} is not a shape")
    schema = Schema(shape, names, bool(fields["pandas"]), bool(fields["chosen"]))
    require_that(
        names is None or len(set(names)) == len(names) == schema.width, "the names do not fit the shape"
    )
    positions, among = tuple(fields.get("positions", ())), int(fields.get("among", 0))
    inside = all(type(j) is int and 0 <= j < among for j in positions)
    require_that(inside and len(positions) in (0, schema.width), "the positions do not fit the shape")
    if grid := fields.get("grid"):
        require_that(len(grid["dims"]) == len(shape), "the dimensions do not fit the shape")
        coords = {name: (dims, values.reshape(sizes)) for name, dims, sizes, values in grid["coords"]}
        schema = schema._replace(grid=Grid(grid["dims"], coords))
    return schema._replace(positions=positions, among=among)
