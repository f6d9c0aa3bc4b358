"""Some of a chunk's rows or columns."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.blocks.block import MOST_ROWS
from chanford.kernels.covariance import panels
from chanford.kernels.jit import Integers
from chanford.sources.chunks.chunk import Chunk, as_floats


def select_rows(chunk: Chunk, rows: slice | Integers) -> Chunk:
    """A range of rows as views, or rows in any order as copies. Errors cannot number the latter."""

    def cut(array: NDArray[Any] | None) -> Any:
        if array is None:
            return None
        # `take` is the faster, but it first copies all of an array that has gaps.
        return (
            array[rows]
            if isinstance(rows, slice) or not array.flags.c_contiguous
            else array.take(rows, axis=0)
        )

    locate = chunk.locate
    return dataclasses.replace(
        chunk,
        arrays=[cut(array) for array in chunk.arrays],
        fweights=cut(chunk.fweights),
        aweights=cut(chunk.aweights),
        keys=cut(chunk.keys),
        factors={name: factor._replace(codes=cut(factor.codes)) for name, factor in chunk.factors.items()},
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
            views.append(array[:, max(start, 0) : stop])
        start, stop = start - array.shape[1], stop - array.shape[1]
    return views


def present_rows(chunk: Chunk) -> NDArray[np.bool_]:
    """Whether each row counts: its weight is not zero, and it is not omitted."""
    present = np.ones(chunk.rows, bool)
    for weights in (chunk.fweights, chunk.aweights):
        if weights is not None:
            present &= as_floats(weights)[:, 0] > 0
    if chunk.omit:
        for factor in chunk.factors.values():
            present &= factor.codes >= 0
        if chunk.width:
            panels.mark_incomplete_rows(chunk.layout(), MOST_ROWS, marks := np.ones(chunk.rows))
            present &= marks == 1
    return present
