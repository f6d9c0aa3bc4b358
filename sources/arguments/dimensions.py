"""xarray's arrays as plain ones, with their labels kept beside them."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from chanford.sources.arguments.axes import Arranged, arrange, checked_axes
from chanford.sources.arguments.inputs import coordinate_names, is_dask, is_xarray
from chanford.sources.arguments.options import Expected, Options
from chanford.sources.chunks.roles import DATA
from chanford.sources.columns.grid import Grid
from chanford.sources.columns.schema import Schema, listing


def arrange_labelled(data: Any, roles: dict[str, Any], options: Options, expected: Expected) -> Arranged:
    """`arrange`, where any argument may be a DataArray. Results carry labels if `dim=` was given."""
    dims, like = _observation_dims(data, options, expected), expected.like and expected.like.grid
    _require_one_index({DATA: data, **roles}, dims)
    labels, plain, axis = {}, {}, tuple(range(len(dims))) if dims else options.axis
    for role, array in {DATA: data, **roles}.items():
        if not is_xarray(array):
            plain[role] = array
        elif role not in (DATA, "y"):
            plain[role] = _stored(_over(array, role, data, dims))
        else:
            rows = list(dims if set(dims) <= set(array.dims) and dims else array.dims[: len(dims) or 1])
            across = [dim for dim in array.dims if dim not in rows]
            across = list(like.dims) if role == DATA and like and set(like.dims) == set(across) else across
            is_labelled = options.dim is not None or (len(across) > 1 if role == "y" else like)
            grid = Grid.of(array, across) if is_labelled and across else None
            shape = tuple(array.sizes[dim] for dim in across)
            labels[role] = Schema(shape, coordinate_names(array, across), grid=grid)
            plain[role] = _stored(array.transpose(*rows, *across))
    arranged = arrange(plain.pop(DATA), plain, axis, expected.ordered)._replace(labels=labels)
    if DATA in labels and labels[DATA].grid:
        return arranged._replace(
            rows=Schema(tuple(data.sizes[dim] for dim in dims), grid=Grid.of(data, dims))
        )
    return arranged


def _observation_dims(data: Any, options: Options, expected: Expected) -> Sequence[Hashable]:
    """Those that `dim=` or `axis=` gives, or else those that earlier data with labels did not keep."""
    dim, has_axis = options.dim, options.axis != 0
    if not is_xarray(data):
        if dim is not None:
            raise TypeError(
                f"dim= names dimensions of an xarray DataArray. For a {type(data).__name__}, use axis="
            )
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


def _require_one_index(arguments: dict[str, Any], dims: Sequence[Hashable]) -> None:
    """Rows are matched by position, so any labels that they have must agree."""
    seen: dict[int, tuple[str, Any]] = {}
    for role, array in arguments.items():
        if is_xarray(array):
            own = (
                dims
                if len(dims) > 1
                or (role not in (DATA, "y") and array.ndim > 1)
                or set(dims) & set(array.dims)
                else array.dims[:1]
            )
            indexes = [array.indexes.get(dim) for dim in own]
        else:
            indexes = [array.index] if hasattr(array, "iloc") and not is_dask(array) else []
        for k, index in enumerate(indexes):
            if index is not None and not index.equals((first := seen.setdefault(k, (role, index)))[1]):
                raise ValueError(
                    f"{role} and {first[0]} have different indexes. Align them, "
                    f"or pass {role}.to_numpy() to match rows by position."
                )


def _over(array: Any, role: str, data: Any, dims: Sequence[Hashable]) -> Any:
    """Weights or keys, with an axis for each of the observations' dimensions."""
    if not dims or (array.ndim == len(dims) == 1 and array.dims[0] not in data.dims):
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
