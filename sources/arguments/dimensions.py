"""xarray's arrays as plain ones, with their labels kept beside them."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from chanford.sources.arguments.axes import Arranged, arrange, checked_axes
from chanford.sources.arguments.inputs import coordinate_names, is_dask, is_xarray
from chanford.sources.arguments.options import Expected, Options
from chanford.sources.arguments.picking import different_indexes
from chanford.sources.chunks.roles import DATA
from chanford.sources.columns.grid import Grid
from chanford.sources.columns.schema import Schema, listing


def arrange_labelled(data: Any, roles: dict[str, Any], options: Options, expected: Expected) -> Arranged:
    """`arrange`, where any argument may be a DataArray. Results carry labels if `dim=` was given."""
    data, roles = _if_named(data), {role: _if_named(value) for role, value in roles.items()}
    dims, like = _observation_dims(data, options, expected), expected.like and expected.like.grid
    y_axis = axis = tuple(map(data.dims.index, dims)) if dims else options.axis
    labels, rows, indexes = {}, None, {DATA: _indexes(data, dims, axis)}
    others = [dim for dim in data.dims if dim not in dims] if dims else []
    if dims:
        own = [dim for dim in data.dims if dim in dims]
        across = list(like.dims) if like and set(like.dims) == set(others) else others
        labels[DATA] = _columns(data, across, options.dim is not None or bool(like))
        rows = labels[DATA].grid and Schema(tuple(data.sizes[dim] for dim in own), grid=Grid.of(data, own))
        later = iter(across)
        data = _stored(data.transpose(*(dim if dim in dims else next(later) for dim in data.dims)))
    for role, array in roles.items():
        if not is_xarray(array):
            indexes[role] = _indexes(array, (), axis if role == "y" and getattr(array, "ndim", 1) > 1 else 0)
        elif role == "y":
            is_matched = dims and set(dims) <= set(array.dims)
            given = (
                dims
                if is_matched
                else [array.dims[k] for k in checked_axes(axis if array.ndim > 1 else 0, array.ndim)]
            )
            first = own if is_matched else [dim for dim in array.dims if dim in given]
            across = [dim for dim in array.dims if dim not in first]
            labels[role], y_axis = (
                _columns(array, across, options.dim is not None or len(across) > 1),
                tuple(range(len(first))),
            )
            indexes[role], roles[role] = _indexes(array, given, 0), _stored(array.transpose(*first, *across))
        else:
            array = _over(array, role, dims, others)
            indexes[role], roles[role] = _indexes(array, array.dims, 0), _stored(array)
    _require_one_index(indexes)
    arranged = arrange(data, roles, axis, y_axis, expected.ordered)
    return arranged._replace(labels=labels, rows=rows or arranged.rows)


def _if_named(array: Any) -> Any:
    """A DataArray whose dimensions share a name is only an array."""
    return array.to_numpy() if is_xarray(array) and len(set(array.dims)) < array.ndim else array


def _columns(array: Any, across: Sequence[Hashable], is_labelled: bool) -> Schema:
    grid = Grid.of(array, across) if is_labelled and across else None
    return Schema(tuple(array.sizes[dim] for dim in across), coordinate_names(array, across), grid=grid)


def _indexes(array: Any, dims: Sequence[Hashable], axis: Any) -> list[Any]:
    """The labels along each of the observations' axes, where there are any."""
    if is_xarray(array):
        return [array.indexes.get(dim) for dim in dims]
    is_pandas = hasattr(array, "iloc") and not is_dask(array)
    return [array.axes[k] for k in checked_axes(axis, array.ndim)] if is_pandas else []


def _observation_dims(data: Any, options: Options, expected: Expected) -> Sequence[Hashable]:
    """Those that `dim=` or `axis=` gives, or else those that earlier data with labels did not keep."""
    dim, has_axis = options.dim, options.axis != 0
    if not is_xarray(data):
        if dim is not None:
            advice = (
                'Pick a variable, as in data["name"]'
                if hasattr(data, "data_vars")
                else "For other data, use axis="
            )
            raise TypeError(f"dim= needs an xarray DataArray, not a {type(data).__name__}. {advice}")
        return ()
    if dim is None:
        kept = expected.like.grid.dims if expected.like and expected.like.grid and not has_axis else ()
        if kept and set(kept) < set(data.dims):
            return [each for each in data.dims if each not in kept]
        return [data.dims[k] for k in checked_axes(options.axis, data.ndim)]
    if has_axis:
        raise ValueError("give the observations by dim= or by axis=, but not by both")
    dims = list(dim) if isinstance(dim, Iterable) and not isinstance(dim, str) else [dim]
    if not dims or len(set(dims)) < len(dims) or not set(dims) <= set(data.dims):
        raise ValueError(
            f"dim must be one or more of the dimensions {listing(data.dims)}, each once; got {dim!r}"
        )
    return dims


def _require_one_index(indexes: dict[str, list[Any]]) -> None:
    """Rows are matched by position, so any labels that they have must agree."""
    seen: dict[int, tuple[str, Any]] = {}
    for role, own in indexes.items():
        for k, index in enumerate(own):
            if index is not None and not index.equals((first := seen.setdefault(k, (role, index)))[1]):
                raise different_indexes(role, first[0])


def _over(array: Any, role: str, dims: Sequence[Hashable], others: Sequence[Hashable]) -> Any:
    """Weights or keys, with an axis for each of the observations' dimensions. The data has `others` too."""
    array = array.squeeze(
        [dim for dim in array.dims[1:] if array.sizes[dim] == 1 and dim not in dims], drop=True
    )
    if not dims or (array.ndim == len(dims) == 1 and array.dims[0] not in others):
        return array
    if not set(array.dims) <= set(dims):
        raise ValueError(
            f"{role} may vary only along {listing(dims)}, but has dimensions {listing(array.dims)}"
        )
    return array.expand_dims([dim for dim in dims if dim not in array.dims]).transpose(*dims)


def _stored(array: Any) -> Any:
    """Its Dask or NumPy array. One that is still on disk stays a variable, to be read in slices."""
    if array.chunks is not None or not array.size:
        return array.data
    corner = (slice(1),) * array.ndim
    is_in_memory = np.may_share_memory(array.variable[corner].values, array.variable[corner].values)
    return array.data if is_in_memory or array.ndim == 1 else array.variable
