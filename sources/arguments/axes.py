"""`axis=` and `dim=`: turning any array so that its observations are rows."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from chanford.sources.arguments.inputs import is_chunk, is_dask, is_files, is_from, is_xarray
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


def arrange(data: Any, roles: dict[str, Any], axis: Any, ordered: bool) -> Arranged:
    """Weights and keys have the shape of the axes, or broadcast to it. y has the same axes as the data."""
    if isinstance(data, (list, tuple)) and not (is_files(data) or (data and is_chunk(data[0]))):
        data = as_array(data, DATA)
    shape = getattr(data, "shape", None)
    axes = None if shape is None else checked_axes(axis, len(shape))
    if axes == (0,):
        return Arranged(data, roles, {})
    sizes = None if axes is None else tuple(shape[k] for k in axes)  # type: ignore[index]
    blocks = None
    if axes and is_dask(data) and len(axes) > 1 and hasattr(data, "chunks"):
        first = min(axes)
        blocks = tuple(-1 if ordered and k > first else data.chunks[k] for k in sorted(axes))
    turned = {
        role: _turned(value, axis, blocks) if role == "y" else _flattened(value, role, axes, sizes, blocks)
        for role, value in roles.items()
    }
    rows = None if axes is None else Schema(tuple(shape[k] for k in sorted(axes)))  # type: ignore[index]
    return Arranged(_turned(data, axis, blocks), turned, {}, rows)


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
    if is_files(data):
        return _each(_mapped_files(data), axis)
    if isinstance(data, (list, tuple)) and not (data and is_chunk(data[0])):
        data = as_array(data, DATA)
    if not hasattr(data, "shape"):
        if not (callable(data) or isinstance(data, Iterable)) or hasattr(data, "columns"):
            raise _no_axes(data)
        return _each(data, axis)
    if is_xarray(data):
        data = data.to_numpy()
    axes = sorted(checked_axes(axis, len(data.shape)))
    order = [*axes, *(k for k in range(len(data.shape)) if k not in axes)]
    if axes == [0]:
        return data
    if is_sparse(data) or is_from(data, "pandas", "DataFrame"):
        if axes == [1]:
            return data.T
        raise ValueError(f"a {type(data).__name__} takes axis=0 or axis=1; got axis={axis}")
    if hasattr(data, "columns"):
        raise _no_axes(data)
    if is_dask(data):
        return _dask_rows(data.transpose(order), len(axes), blocks)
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
            yield _turned(chunk[0] if isinstance(chunk, (tuple, list)) and is_x_and_y(chunk) else chunk, axis)

    return turn() if isinstance(chunks, Iterator) else turn


def _slices(data: Any, axis: int) -> Iterator[Any]:
    """An array on disk, in whole chunks of its storage along one axis."""
    length, stored = data.shape[axis], getattr(data, "chunks", None)
    grain = stored[axis] if isinstance(stored, tuple) and isinstance(stored[axis], int) else 1
    step = grain * -(-PIECE_VALUES * length // max(grain * math.prod(data.shape), 1))
    for start in range(0, length or 1, step or 1):
        piece = data[(slice(None),) * axis + (slice(start, min(start + step, length)),)]
        yield piece if is_sparse(piece) else to_host(piece)


def _mapped_files(data: Any) -> Callable[[], Iterator[Any]]:
    from chanford.sources.files.opening import open_files

    paths = open_files(data).paths
    if any(format_of(path) != "npy" for path in paths):
        raise ValueError(
            "axis= needs arrays, as in .npy files. In a table, rows are observations: leave it out"
        )
    return lambda: (np.load(path, mmap_mode="r") for path in paths)


def _dask_rows(array: Any, depth: int, blocks: Any) -> Any:
    """Each block is reshaped where it lies, so rows come block by block."""
    import dask.array

    if depth == 1:
        return array
    array = array.rechunk((*(blocks or array.chunks[:depth]), *[-1] * (array.ndim - depth)))
    parts = [array.blocks[place] for place in np.ndindex(array.numblocks[:depth])]
    return dask.array.concatenate([part.reshape(-1, *array.shape[depth:]) for part in parts])


def _flattened(values: Any, role: str, axes: Axes | None, sizes: Axes | None, blocks: Any) -> Any:
    """A weight or key for each row."""
    if isinstance(values, str) or (axes and len(axes) == 1):
        return values
    if axes is None or sizes is None:  # beside a stream
        is_array = hasattr(values, "shape") and len(values.shape) > 1
        is_chunks = isinstance(values, (list, tuple)) and bool(values) and is_chunk(values[0])
        return _turned(values, None) if is_array or is_chunks or isinstance(values, Iterator) else values
    values = (
        values if is_dask(values) else to_host(values) if hasattr(values, "shape") else as_array(values, role)
    )
    if values.ndim != len(sizes) or any(
        n not in (1, size) for n, size in zip(values.shape, sizes, strict=True)
    ):
        raise ValueError(
            f"{role} must have the shape of the axes {axes}, which is {sizes}, but has shape {values.shape}. "
            "An axis of length 1, as in w[:, None], is repeated."
        )
    values = values if values.shape == sizes else np.broadcast_to(values, sizes)
    values = values.transpose(np.argsort(axes).tolist())
    if blocks:
        import dask.array

        return _dask_rows(dask.array.asarray(values), len(axes), blocks)
    return _turned(values, None)
