"""Some of a chunk's rows or columns."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.blocks.missing import mark_incomplete_rows
from chanford.kernels.jit import Integers
from chanford.sources.chunks.chunk import Chunk, as_floats
from chanford.sources.chunks.sparse_rows import SparseRows
from chanford.sources.columns.schema import Schema


def select_rows(chunk: Chunk, rows: slice | Integers) -> Chunk:
    """A range of rows as views, or rows in any order as copies. Errors cannot number the latter."""

    def cut(array: NDArray[Any]) -> Any:
        # `take` is the faster, but it first copies all of an array that has gaps.
        return (
            array[rows]
            if isinstance(rows, slice) or type(array) is SparseRows or not array.flags.c_contiguous
            else array.take(rows, axis=0)
        )

    locate = chunk.locate
    return dataclasses.replace(
        chunk,
        arrays=[cut(array) for array in chunk.arrays],
        roles={role: cut(values) for role, values in chunk.roles.items()},
        categoricals={
            name: categorical._replace(codes=cut(categorical.codes))
            for name, categorical in chunk.categoricals.items()
        },
        kept={name: cut(values) for name, values in chunk.kept.items()},
        offset=chunk.offset + (rows.start if isinstance(rows, slice) else 0),
        locate=locate
        and (lambda row: locate(rows.start + row if isinstance(rows, slice) else int(rows[row]))),
    )


def select_columns(arrays: list[NDArray[Any]], start: int, stop: int) -> list[NDArray[Any]]:
    """Views of a range of the columns of `arrays`, which lie side by side."""
    views = []
    for array in arrays:
        if start < min(stop, array.shape[1]) and stop > 0:
            views.append(array if start <= 0 and stop >= array.shape[1] else array[:, max(start, 0) : stop])
        start, stop = start - array.shape[1], stop - array.shape[1]
    return views


def with_arrays(chunk: Chunk, arrays: list[Any]) -> Chunk:
    """The chunk's rows and weights, with other columns."""
    schema = Schema((sum(array.shape[1] for array in arrays),))
    return dataclasses.replace(
        chunk, arrays=arrays or [np.empty((chunk.rows, 0), bool)], schema=schema, targets=None
    )


def with_columns(chunk: Chunk, start: int, stop: int) -> Chunk:
    """The chunk's rows and weights, with a range of its columns."""
    return with_arrays(chunk, select_columns(chunk.arrays, start, stop))


def only_columns(chunk: Chunk, kept: NDArray[np.bool_]) -> Chunk:
    """The chunk's rows and weights, with copies of the columns that are marked."""
    marks = np.split(kept, np.cumsum([array.shape[1] for array in chunk.arrays[:-1]], dtype=int))
    return with_arrays(
        chunk, [array[:, own] for array, own in zip(chunk.arrays, marks, strict=True) if own.any()]
    )


def present_rows(chunk: Chunk) -> NDArray[np.bool_]:
    """Whether each row counts: its weight is not zero, and it is not omitted."""
    present = np.ones(chunk.rows, bool)
    for weights in (chunk.fweights, chunk.aweights):
        if weights is not None:
            present &= as_floats(weights)[:, 0] > 0
    if chunk.omit:
        for categorical in chunk.categoricals.values():
            present &= categorical.codes >= 0
        if chunk.width:
            mark_incomplete_rows(chunk.layout(), marks := np.ones(chunk.rows))
            present &= marks == 1
    return present


def pieces(chunk: Chunk, size: int = 1 << 15) -> Iterator[tuple[slice, Chunk]]:
    """The chunk in runs short enough for NumPy's temporaries to stay in cache. There is always one."""
    if chunk.rows <= size:
        yield slice(0, chunk.rows), chunk
        return
    for start in range(0, chunk.rows, size):
        rows = slice(start, start + size)
        yield rows, select_rows(chunk, rows)


def dense_pieces(chunk: Chunk, least_rows: int = 1) -> Iterator[tuple[slice, Chunk]]:
    """A sparse chunk as dense ones of a few MiB."""
    for rows, piece in pieces(chunk, max((1 << 19) // (chunk.width or 1), least_rows)):
        sparse: Any = piece.arrays[0]
        yield rows, dataclasses.replace(piece, arrays=[sparse.to_dense(), *piece.arrays[1:]])
