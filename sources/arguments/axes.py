"""`axis=` and `dim=`: turning any array so that its observations are rows."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from chanford.sources.arguments.inputs import (
    coordinate_names,
    is_chunk,
    is_dask,
    is_file_name,
    is_files,
    is_from,
    is_xarray,
    open_table,
)
from chanford.sources.chunks.roles import DATA
from chanford.sources.columns.schema import Schema
from chanford.sources.files.formats import format_of
from chanford.sources.streams.iterators import is_x_and_y
from chanford.sources.streams.stream import PIECE_VALUES
from chanford.sources.tables.arrays import as_array
from chanford.sources.tables.axes import rows_over
from chanford.sources.tables.other_arrays import is_cuda, is_tensor, to_host
from chanford.sources.tables.sparse_arrays import is_sparse

Axes = tuple[int, ...]


class Arranged(NamedTuple):
    """The arguments of a call with their observations as rows, and the labels that they lost on the way."""

    data: Any
    roles: dict[str, Any]
    labels: dict[str, Schema]  # the columns of some arguments
    rows: Schema | None = None  # the shape and labels of the observations, where results should keep them


def arrange(data: Any, roles: dict[str, Any], axis: Any, y_axis: Any, ordered: bool) -> Arranged:
    """Weights and keys have the shape of the axes, or broadcast to it. y has its observations on `y_axis`."""
    data = _as_arrays(data) if type(axis) is not int or axis else data
    shapes = [each.shape for each in (data if isinstance(data, list) else [data]) if hasattr(each, "shape")]
    axes = checked_axes(axis, len(shapes[0])) if shapes else None
    if axes == (0,) or (type(axis) is int and not axis):
        return Arranged(data, roles, {})
    blocks = None
    if axes and is_dask(data) and len(axes) > 1 and hasattr(data, "chunks"):
        blocks = tuple(-1 if ordered and k > min(axes) else data.chunks[k] for k in sorted(axes))
    turned = dict(roles)
    for role, value in roles.items():
        if isinstance(value, str) and not is_file_name(value):  # a column
            continue
        if role == "y":
            value = _as_arrays(value)
            turned[role] = value if len(getattr(value, "shape", ())) == 1 else _turned(value, y_axis, blocks)
        elif len(axes) > 1 if axes else np.ndim(axis) or axis is None:
            turned[role] = _for_chunks(value, role, axes, shapes, blocks)
    rows = Schema(tuple(shapes[0][k] for k in sorted(axes))) if axes and not isinstance(data, list) else None
    return Arranged(_turned(data, axis, blocks), turned, {}, rows)


def _as_arrays(data: Any) -> Any:
    """Nested lists as an array, .npy files as mapped arrays, and chunks in a list as a list of arrays."""
    if is_files(data):
        arrays = _mapped_files(data)
        return arrays[0] if len(arrays) == 1 else arrays
    if not isinstance(data, (list, tuple)):
        return data
    return list(map(_without_y, data)) if data and is_chunk(data[0]) else as_array(data, DATA)


def _without_y(chunk: Any) -> Any:
    return chunk[0] if isinstance(chunk, (tuple, list)) and is_x_and_y(chunk) else chunk


def checked_axes(axis: Any, ndim: int) -> Axes:
    """In the order given, and none negative."""
    if axis is None:
        return tuple(range(ndim))
    given = tuple(axis) if isinstance(axis, (tuple, list)) else (axis,)
    if not given or any(isinstance(k, bool) or not hasattr(k, "__index__") for k in given):
        advice = ". To name the dimensions of an xarray, use dim=" if "'" in repr(axis) else ""
        raise TypeError(f"axis must be an integer, or a tuple such as (0, 2, 3); got {axis!r:.60}{advice}")
    if not all(-ndim <= k < ndim for k in given):
        raise ValueError(f"axis={axis} is beyond {ndim}-D data: its axes are {tuple(range(ndim))}")
    if len(set(axes := tuple(int(k) % ndim for k in given))) < len(axes):
        raise ValueError(f"axis={axis} lists an axis twice: write axis={tuple(dict.fromkeys(axes))}")
    return axes


def _turned(data: Any, axis: Any, blocks: Any = None) -> Any:
    """Data of any kind, with one first axis in the place of these. In a stream, each chunk has them."""
    data = _as_arrays(data)
    if not hasattr(data, "shape"):
        if not (callable(data) or isinstance(data, Iterable)) or hasattr(data, "columns"):
            raise _no_axes(data)
        return _each(data, axis)
    axes = sorted(checked_axes(axis, len(data.shape)))
    order = [*axes, *(k for k in range(len(data.shape)) if k not in axes)]
    if axes == [0]:
        return data
    if is_xarray(data):  # a chunk, whose coordinates match its columns with those of the others
        table = open_table(_turned(data.to_numpy(), axis), DATA)
        table.schema = table.schema._replace(
            names=coordinate_names(data, [data.dims[k] for k in order[len(axes) :]])
        )
        return table
    if is_sparse(data) or is_from(data, "pandas", "DataFrame"):
        if axes == [1]:
            return data.T
        raise ValueError(f"a {type(data).__name__} takes axis=0 or axis=1; got axis={axis}")
    if hasattr(data, "columns"):
        raise _no_axes(data)
    if is_dask(data) or blocks:
        return _dask_rows(data, order, len(axes), blocks)
    if is_cuda(data):
        data = data.permute(order) if is_tensor(data) else data.transpose(order)
        return data.reshape(-1, *data.shape[len(axes) :])
    if isinstance(data, np.ndarray) or is_tensor(data) or not hasattr(data, "__getitem__"):
        return rows_over(to_host(data).transpose(order), len(axes))
    return _each(functools.partial(_slices, data, axes[0]), axis)


def _no_axes(data: Any) -> TypeError:
    return TypeError(
        f"axis= needs an array or chunks of arrays. In a {type(data).__name__}, rows are observations"
    )


def _each(chunks: Any, axis: Any) -> Callable[[], Iterator[Any]] | Iterator[Any]:
    def turn() -> Iterator[Any]:
        for chunk in chunks() if callable(chunks) and not isinstance(chunks, Iterable) else chunks:
            yield _turned(_without_y(chunk), axis)

    return turn() if isinstance(chunks, Iterator) else turn


def _slices(data: Any, axis: int) -> Iterator[Any]:
    """An array on disk, in whole chunks of its storage along one axis."""
    length, stored = data.shape[axis], getattr(data, "chunks", None)
    grain = stored[axis] if isinstance(stored, tuple) and isinstance(stored[axis], int) else 1
    step = grain * -(-PIECE_VALUES * length // max(grain * math.prod(data.shape), 1))
    for start in range(0, length or 1, step or 1):
        piece = data[(slice(None),) * axis + (slice(start, min(start + step, length)),)]
        yield piece if is_sparse(piece) else to_host(piece)


def _mapped_files(data: Any) -> list[Any]:
    from chanford.sources.files.opening import open_files

    paths = open_files(data).paths
    if any(format_of(path) != "npy" for path in paths):
        raise ValueError(
            "axis= needs arrays, as in .npy files. In a table, rows are observations: leave it out"
        )
    return [np.load(path, mmap_mode="r") for path in paths]


def _dask_rows(array: Any, order: list[int], depth: int, blocks: Any) -> Any:
    """Each of the `blocks` is reshaped where it lies, so rows come block by block; else in C order."""
    import dask.array

    array = dask.array.asarray(array).transpose(order)
    if depth == 1:
        return array
    sizes = blocks or (array.chunks[0], *[-1] * (depth - 1))
    array = array.rechunk((*sizes, *[-1] * (array.ndim - depth)))
    parts = [array.blocks[place] for place in np.ndindex(array.numblocks[:depth])]
    return dask.array.concatenate([part.reshape(-1, *array.shape[depth:]) for part in parts])


def _for_chunks(values: Any, role: str, axes: Axes | None, shapes: list[Axes], blocks: Any) -> Any:
    """A weight or key for each row: from an array for each chunk, or from one for them all."""
    if axes is None:
        raise TypeError(
            f"with several axes, {role} cannot be matched to an iterator. "
            "Pass a list of the chunks, or give each to an accumulator's update."
        )
    sizes = [tuple(shape[k] for k in axes) for shape in shapes]
    if isinstance(values, list) and len(values) == len(sizes) and is_chunk(values[0]):
        parts = [_flattened(part, role, axes, size, blocks) for part, size in zip(values, sizes, strict=True)]
        return lambda: iter(parts)
    first = axes.index(min(axes))
    whole = {(*size[:first], sum(each[first] for each in sizes), *size[first + 1 :]) for size in sizes}
    if len(whole) > 1:
        raise ValueError(
            f"the chunks differ along axes other than {min(axes)}: pass {role} as a list, one for each"
        )
    return _flattened(_as_arrays(values), role, axes, whole.pop(), blocks)


def _flattened(values: Any, role: str, axes: Axes, sizes: Axes, blocks: Any) -> Any:
    values = values if is_dask(values) else to_host(values)
    if values.ndim != len(sizes) or any(
        n not in (1, size) for n, size in zip(values.shape, sizes, strict=True)
    ):
        raise ValueError(
            f"{role} must have the shape of the axes {axes}, which is {sizes}, but has shape {values.shape}. "
            "An axis of length 1, as in w[:, None], is repeated."
        )
    if np.ma.isMaskedArray(values):
        values = np.ma.array(np.broadcast_to(values.data, sizes), mask=np.broadcast_to(values.mask, sizes))
    elif values.shape != sizes:
        values = np.broadcast_to(values, sizes)
    return _turned(values.transpose(np.argsort(axes).tolist()), None, blocks)
