"""The passes that turn a source into a `Triangle`, and the choice among them."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from chanford.accumulators.arithmetic.choice import kernels_for
from chanford.accumulators.columns.encoding import rows_with_dummies
from chanford.accumulators.columns.levels import Levels, codes_in, dummies, levels_in
from chanford.accumulators.core.summary import Summary
from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.covariance.passes import chunk_moments, reduce_scatter
from chanford.accumulators.geometry.roots import is_wide
from chanford.accumulators.least_squares.categorical_triangle import CategoricalTriangle
from chanford.accumulators.least_squares.steps import Steps
from chanford.accumulators.least_squares.triangle import Inverted, Triangle, require_room
from chanford.kernels.jit import Floats
from chanford.kernels.least_squares import cholesky
from chanford.sources import Chunk, Name, Schema, Source
from chanford.sources.chunks.chunk import reads_devices
from chanford.sources.chunks.long_numbers import resolution_of
from chanford.sources.chunks.roles import WEIGHTS
from chanford.sources.chunks.selection import pieces
from chanford.sources.system.threads import share

_MOST_STEP_COLUMNS = 1 << 16  # the kernels of `Steps` keep a few rows on the stack


def summarise_triangle(source: Source, reflects: bool = False) -> Triangle:
    """The triangle of [X y], by the fastest route that is accurate, or if it `reflects` by Householder's.

    The scatter takes under half the time, but whether it serves shows only afterwards. So it is tried
    only on data that can be read again.
    """
    if source.categorical_names:
        return summarise_categoricals(source)
    width, rows = source.width, source.rows
    summary: Triangle | None = None
    if not reflects and rows is not None and is_wide(rows, width) and width <= _MOST_STEP_COLUMNS:
        summary = source.reduce(Steps.of_chunk, Steps.absorb)
    else:
        require_room(width)
        if source.repeatable and not reflects:
            summary = _by_cholesky(
                rows,
                width,
                lambda: reduce_scatter(source, _chunk_scatter, _Scatter.absorb),
                source.options.threads,
            )
        summary = summary or source.reduce(chunk_triangle, Triangle.absorb, max(4096, 32 * width))
    summary.weighted_by = weights_of(source)
    return summary


def quick_triangle(chunk: Chunk) -> Triangle:
    """`chunk_triangle`, by Cholesky where that is as good."""
    return _by_cholesky(
        chunk.rows, chunk.width, lambda: _chunk_scatter(chunk), chunk.threads
    ) or chunk_triangle(chunk)


@reads_devices
def chunk_triangle(chunk: Chunk) -> Triangle:
    kernels = kernels_for(chunk)
    triangle = Triangle(kernels.triangle_states(chunk), resolution_of(chunk))
    triangle.log_precision = kernels.log_precision(chunk, chunk.omit and bool(triangle.omitted[0]))
    return triangle


def worth_cholesky(rows: int, width: int) -> bool:
    """Whether the scatter is likely to serve, and its factorisation then saves more than it costs."""
    return rows > 1.25 * width + 500


def weights_of(source: Source) -> dict[str, Name]:
    """The source's weights, as `Triangle.weighted_by` records them."""
    return {kind: source.references.get(kind) for kind in WEIGHTS if kind in source.roles}


class _Scatter(NamedTuple):
    moments: Moments
    resolution: Floats
    log_precision: float

    def absorb(self, other: "_Scatter") -> "_Scatter":
        moments, resolution = (
            self.moments.absorb(other.moments),
            np.maximum(self.resolution, other.resolution),
        )
        return _Scatter(moments, resolution, self.log_precision + other.log_precision)


@reads_devices
def _chunk_scatter(chunk: Chunk) -> _Scatter:
    moments = chunk_moments(chunk)
    omitted = chunk.omit and bool(moments.omitted[0])
    return _Scatter(moments, resolution_of(chunk), kernels_for(chunk).log_precision(chunk, omitted))


def _by_cholesky(
    rows: int | None, width: int, gather: Callable[[], _Scatter], threads: int | None
) -> Triangle | None:
    """None if Householder's reflections would be faster, or more accurate."""
    if rows is not None and not worth_cholesky(rows, width):
        return None
    moments, resolution, log_precision = gather()
    if (
        found := cholesky.factor_and_invert(moments.states, functools.partial(share, threads=threads))
    ) is None:
        return None
    triangle = Inverted(*found, resolution)
    triangle.log_precision = log_precision
    return triangle


def summarise_categoricals(source: Source) -> CategoricalTriangle:
    """The triangle of a source that has categoricals, in one pass."""
    triangle = source.reduce(_chunk_categoricals, CategoricalTriangle.absorb, 32768)
    triangle.order, triangle.weighted_by = source.column_order, weights_of(source)
    return triangle


def _chunk_categoricals(chunk: Chunk) -> CategoricalTriangle:
    categoricals = levels_in(chunk)
    return CategoricalTriangle(summarise_with_dummies(chunk, categoricals, chunk_triangle), categoricals)


def summarise_with_dummies[S: Summary](
    chunk: Chunk, categoricals: tuple[Levels, ...], summarise: Callable[[Chunk], S]
) -> S:
    """The summary of the chunk's numbers and targets, followed by a dummy for each of these levels."""
    chunk, codes = codes_in(chunk, categoricals)
    width, total = chunk.width + sum(len(each.values) for each in categoricals), None
    for rows, piece in pieces(chunk, rows_with_dummies(width)):
        arrays = piece.arrays + [dummies(codes[each.name][rows], len(each.values)) for each in categoricals]
        arrays = [array for array in arrays if array.shape[1]] or arrays[:1]
        try:
            part = summarise(dataclasses.replace(piece, arrays=arrays, schema=Schema((width,)), targets=None))
        except ValueError:
            piece.refuse()  # which knows the names of the columns
        total = part if total is None else total.absorb(part)
    assert total is not None
    return total
