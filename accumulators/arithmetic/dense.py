"""The kernels for dense rows on the host."""

import functools
from collections.abc import Callable
from fractions import Fraction
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.blocks.layout import describe
from chanford.kernels.blocks.missing import mark_incomplete_rows
from chanford.kernels.covariance import gram, panels, variance
from chanford.kernels.covariance.plain_variance import (
    summarise_flattened,
    summarise_in_blocks,
    summarise_in_place,
)
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.least_squares import householder, residual_sums
from chanford.kernels.per_row.one_product import multiply_blocks, multiply_in_place
from chanford.kernels.per_row.project import project_rows
from chanford.kernels.states import scatter, triangle
from chanford.kernels.states.chan import two_sum
from chanford.kernels.states.views import States
from chanford.sources import Chunk
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.long_numbers import about, less, may_be_long, origin_of
from chanford.sources.chunks.selection import pieces, select_columns

BROADEST = 8192  # beyond this many columns of variances, threads share the columns and not the rows
_STRIP = 256  # columns in a task that centres
_TALL, _BROAD = 144, 1024  # rows and columns of the scatter in a task that multiplies


def keeping_digits[Function: Callable[..., Matrix]](states_of: Function) -> Function:
    """Have a function from a chunk to its states take an origin off long numbers, and put it back."""

    @functools.wraps(states_of)
    def exactly(chunk: Chunk, *arguments: Any) -> Matrix:
        if not may_be_long(chunk) or (origin := origin_of(chunk)) is None:
            return states_of(chunk, *arguments)
        States(states := states_of(less(chunk, origin), *arguments)).translate(origin)
        return states

    return cast(Function, exactly)


@keeping_digits
def column_states(chunk: Chunk, spread: bool, size: int = variance.STATE_SIZE) -> Matrix:
    """A state for each column. Without `spread`, only the means must be finite. `size` may suit powers."""
    width = chunk.width
    states = np.empty((width, size))

    def fill_strip(left: int) -> None:
        arrays = select_columns(chunk.arrays, left, left + _BROAD)
        _fill_columns(states[left : left + _BROAD], chunk, arrays, spread)

    if width <= BROADEST:
        _fill_columns(states, chunk, chunk.arrays, spread)
    else:
        chunk.share(fill_strip, range(0, width, _BROAD))
    return states


def _fill_columns(states: Matrix, chunk: Chunk, arrays: list[NDArray[Any]], spread: bool) -> None:
    """Make `states` those of `arrays`, which are some of the chunk's columns."""
    if not chunk.is_plain or states.shape[1] != variance.STATE_SIZE:
        states[:], layout = 0.0, describe(arrays, chunk.fweights, chunk.aweights, chunk.omit)
        variance.add_columns(states, layout, spread)
        finite = scatter.is_finite(states)
    elif len(arrays) == 1 and _is_flat(arrays[0]):
        finite = summarise_flattened(states, describe([arrays[0].reshape(-1, 1)]), spread)
    else:
        finite = _fill_in_place(states, arrays, spread) or summarise_in_blocks(
            states, describe(arrays), spread
        )
    if not finite:
        chunk.refuse()


def _is_flat(array: NDArray[Any]) -> bool:
    """Whether rows that need converting are adjacent, and few enough of them fit the cache."""
    return (
        array.dtype != np.float64 and array.flags.c_contiguous and 1 < array.shape[1] <= _BROAD < len(array)
    )


def _fill_in_place(states: Matrix, arrays: list[NDArray[Any]], spread: bool) -> bool:
    left = 0
    for array in arrays:
        own = states[left : (left := left + array.shape[1])]
        if array.dtype != np.float64 or not summarise_in_place(own, array, spread):
            return False
    return True


@keeping_digits
def scatter_states(chunk: Chunk, split: int) -> Matrix:
    """One state for all columns. With a `split`, its scatter pairs only the two sides of that."""
    width = chunk.width
    if width == 1 and chunk.is_plain:
        return column_states(chunk, True)
    states = scatter.new_stack(1, width, split)
    if (width > panels.WIDE or chunk.threads != 1) and not gram.is_thin(width, split):
        _add_panels(states, chunk, split)
        finite = scatter.is_finite(states)
    else:
        finite = gram.add_chunk(states, chunk.layout())
    if not finite:
        chunk.refuse()
    return states


def _add_panels(states: Matrix, chunk: Chunk, split: int) -> None:
    chunk = with_gaps_marked(chunk)
    width, layout = chunk.width, chunk.layout()
    panel, rows = panels.new_panel(width, chunk.rows, states.size)
    strips = [(left, min(left + _STRIP, width)) for left in range(0, width, _STRIP)]
    patches = [
        (top, min(top + _TALL, split or width), left, min(left + _BROAD, width))
        for top in range(0, split or width, _TALL)
        for left in range(split or top, width, _BROAD)
    ]
    patches.sort(key=lambda p: (p[1] - p[0]) * (p[3] - p[2]), reverse=True)
    for first in range(0, chunk.rows, len(panel) * rows):
        count = min(len(panel) * rows, chunk.rows - first)
        used, totals = panel[: -(-count // rows)], States(states).totals()
        chunk.share(functools.partial(panels.centre_strip, states, totals, layout, used, rows, first), strips)
        chunk.share(functools.partial(panels.multiply_patch, states, used, rows, count), patches)


def with_gaps_marked(chunk: Chunk) -> Chunk:
    """The chunk with NaN as the weight of each row that it omits, so that all its columns omit the same."""
    return chunk.with_roles(fweights=_frequencies(chunk, marked=True)[:, None]) if chunk.omit else chunk


def _frequencies(chunk: Chunk, marked: bool) -> Floats:
    """A copy of the `fweights`, or ones. If `marked`, with NaN at the rows that lack a value."""
    frequencies = np.ones(chunk.rows) if chunk.fweights is None else as_floats(chunk.fweights).flatten()
    if marked:
        mark_incomplete_rows(chunk.layout(), frequencies)
    return frequencies


@keeping_digits
def triangle_states(chunk: Chunk) -> Matrix:
    """One state with the triangular factor of all columns."""
    if not householder.add_chunk(states := triangle.new_triangles(1, chunk.width), chunk.layout()):
        chunk.refuse()
    return states


def log_precision(chunk: Chunk, omitted: bool) -> float:
    """sum f log a over the rows that count, given whether any was `omitted`."""
    total = 0.0
    for _, piece in pieces(chunk) if chunk.aweights is not None else ():
        f, a = _frequencies(piece, omitted), as_floats(piece.roles["aweights"]).ravel()
        present = (f > 0) & (a > 0)
        f, a = (f, a) if present.all() else (f[present], a[present])
        total += float((f * np.log(a)).sum())
    return total


def project(chunk: Chunk, terms: Any, squares: Floats, products: Matrix) -> None:
    """Fill the two results of a `Projection`, either of which may be empty."""
    chunk, origin = about(chunk, terms.origin)
    is_one_product = not squares.size and terms.matrix.shape == (chunk.width, 1) and chunk.width
    if is_one_product and chunk.is_plain and _multiply(chunk, origin, terms, products):
        return
    whitener = terms.whitener if squares.size else np.empty((0, 0))
    whitener, matrix, offsets = (
        a if a.flags.carray else a.copy() for a in (whitener, terms.matrix, terms.offsets)
    )
    origin = origin[:, : chunk.width].flatten()
    if not project_rows(chunk.layout(), origin, whitener, terms.base, squares, matrix, offsets, products):
        chunk.refuse()


def _multiply(chunk: Chunk, origin: Matrix, terms: Any, out: Matrix) -> bool:
    """Try the kernels for one product. If they fail, `project_rows` has to take or refuse the rows."""
    arguments = origin.copy(), terms.matrix.flatten(), terms.offsets[0], out.ravel()
    for array in chunk.arrays:
        if array.dtype != np.float64:
            return multiply_blocks(chunk.layout(), *arguments)
    left = 0
    for array in chunk.arrays:
        if not multiply_in_place(array, left, *arguments):
            return False
        left += array.shape[1]
    return True


def sum_residuals(chunk: Chunk, params: Matrix, mean: Floats, centre: Matrix) -> Matrix:
    """For each target, pairs: sum w r^2, sum w r and sum w r (x - mean). `centre` is the mean of [X y]."""
    chunk, params, mean = _about_long_means(chunk, params, mean, centre)
    pairs = np.empty((len(params), 2 * (params.shape[1] + 1)))
    residual_sums.sum_residuals(chunk.layout(), params.copy(), mean.copy(), pairs)
    return pairs


def _about_long_means(
    chunk: Chunk, params: Matrix, mean: Floats, centre: Matrix
) -> tuple[Chunk, Matrix, Floats]:
    """The same residuals and gradient, from the chunk less the `centre` of its long numbers."""
    moved, rest = about(chunk, centre)
    if moved is chunk:
        return chunk, params, mean
    origin, params, p = (centre - rest)[0], params.copy(), params.shape[1] - 1
    for row, level in zip(params, origin[p:].tolist(), strict=True):
        terms = (
            Fraction(a) * Fraction(b) for a, b in zip(row.tolist(), [1, *origin[:p].tolist()], strict=True)
        )
        row[0] = float(sum(terms) - Fraction(level))
    return moved, params, mean - np.append(origin[:p], np.zeros(p))


@np.errstate(all="ignore")
def add_residual_sums(pairs: Matrix, others: Matrix) -> Matrix:
    pairs[:, ::2], error = two_sum(pairs[:, ::2], others[:, ::2])
    pairs[:, 1::2] += others[:, 1::2] + error
    return pairs
