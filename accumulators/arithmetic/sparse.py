"""The kernels for a chunk whose X is sparse. Where the dense ones are faster, it uses those."""

import dataclasses
import functools
import itertools
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.arithmetic import dense
from chanford.accumulators.arithmetic.dense import add_residual_sums
from chanford.accumulators.arithmetic.sparse_columns import (
    by_dense_pieces,
    dense_columns,
    refuse,
    rows_with,
    sparse_rows,
    states_of_columns,
    weight_columns,
)
from chanford.accumulators.arithmetic.sparse_columns import column_states as column_states
from chanford.kernels.jit import Floats, Integers, Matrix
from chanford.kernels.least_squares.cholesky import factors_of
from chanford.kernels.sparse import gram
from chanford.kernels.sparse.one_product import multiply_rows
from chanford.kernels.states.scatter import entry_count, is_finite, merge_stacks
from chanford.kernels.states.triangle import merge_triangles
from chanford.kernels.states.views import Scatters, States
from chanford.sources import Chunk
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.long_numbers import has_long_numbers
from chanford.sources.chunks.selection import dense_pieces, with_arrays
from chanford.sources.chunks.sparse_rows import Entries, SparseRows

_BLOCK_ENTRIES = 1 << 20  # of Z at a time, within the last cache
_STRIPS = 32  # of the scatter's rows, which threads share
_PRODUCT_COST, _COPY_COST = 24, 40  # of a sparse product and of making a cell dense, in dense products
_PIECE_VALUES = 1 << 18


def scatter_states(chunk: Chunk, split: int) -> Matrix:
    chunk = _with_gaps_omitted(chunk)
    rows, width, extra = sparse_rows(chunk), chunk.width, chunk.width - chunk.schema.width
    states, full = states_of_columns(chunk)
    lengths = np.diff(rows.starts).astype(float) + len(full)
    products = lengths.sum() * extra if split else np.square(lengths + extra).sum() / 2
    if _has_long_numbers(chunk) or _PRODUCT_COST * products > chunk.rows * (
        entry_count(width, split) + _COPY_COST * width
    ):
        return by_dense_pieces(chunk, dense.scatter_states, merge_stacks, split)
    if extra:
        states = np.vstack([states, dense_columns(chunk, chunk.arrays[1:])])
    columns = States(states)
    mean_pair = columns.mean_pairs()[:, :, 0].T
    shifts, centred = np.zeros(width), np.r_[full, rows.shape[1] : width]
    shifts[centred] = mean_pair[0, centred]
    states, weights = Scatters.from_parts(columns.totals(), mean_pair, split), _weights(chunk)
    strips = list(
        itertools.pairwise(np.unique(np.linspace(0, split or width, _STRIPS + 1).astype(int)).tolist())
    )
    for first, stop in itertools.pairwise(rows.cuts(_BLOCK_ENTRIES, 1 + len(centred))):
        starts, indices, values = _shifted(chunk, first, stop, weights, full, shifts)
        listed = np.zeros(width + 2, np.int64), np.empty(2 * len(values), np.int32), np.empty(len(values))
        gram.list_by_column(starts, indices, values, weights[first:stop], split, *listed)
        add = functools.partial(gram.add_products, states, indices, values, *listed)
        chunk.share(lambda strip, add=add: add(*strip), strips)  # type: ignore[misc]
    means = (mean_pair[0] - shifts) + mean_pair[1]
    chunk.share(lambda strip: gram.subtract_means(states, means, *strip), strips)
    if not is_finite(states):
        refuse(chunk)
    return states


def triangle_states(chunk: Chunk) -> Matrix:
    if chunk.rows > chunk.width and (states := factors_of(scatter_states(chunk, 0), chunk.share)) is not None:
        return states
    return by_dense_pieces(chunk, dense.triangle_states, merge_triangles)


def log_precision(chunk: Chunk, omitted: bool) -> float:
    chunk = _with_gaps_omitted(chunk) if omitted else chunk
    return dense.log_precision(with_arrays(chunk, [np.broadcast_to(0.0, (chunk.rows, 1))]), False)


@np.errstate(all="ignore")
def project(chunk: Chunk, terms: Any, squares: Floats, products: Matrix) -> None:
    """z = x - origin is a row of Z less a constant, whose products are taken once."""
    from scipy.sparse import csr_array

    chunk = _with_gaps_omitted(chunk)
    rows, width = sparse_rows(chunk), chunk.width
    is_long, full = (
        _has_long_numbers(chunk),
        _mostly_stored(rows) if terms.far is None else terms.far[terms.far < rows.shape[1]],
    )
    if not (is_long or len(full) or squares.size) and _multiply(chunk, terms, products):
        return
    if is_long or 8 * rows.entries > chunk.rows * rows.shape[1]:
        for own, piece in dense_pieces(chunk):
            dense.project(piece, terms, squares[own], products[own])
        return
    given, origin, weights = weight_columns(chunk), terms.origin[:, :width], _weights(chunk)
    if ((given < 0) | np.isinf(given) | (np.isnan(given) & (not chunk.omit))).any() or (
        rows_with(chunk, _is_not_finite) & (weights > 0)
    ).any():
        refuse(chunk)
    shifts, centred = np.zeros(width), np.r_[full, rows.shape[1] : width]
    shifts[centred] = origin[0, centred]
    rest = (origin[0] - shifts) + origin[1]
    whitener, matrix = (
        np.pad(each, ((0, width - len(each)), (0, 0))) if len(each) < width else np.ascontiguousarray(each)
        for each in (
            terms.whitener if squares.size else np.empty((0, 0)),
            terms.matrix if products.size else np.empty((0, 0)),
        )
    )
    whitened, offsets = (np.einsum("i,ij->j", rest, each) for each in (whitener, matrix))

    def fill(cut: tuple[int, int]) -> None:
        own = slice(*cut)
        starts, indices, values = _shifted(chunk, *cut, weights, full, shifts)
        z = csr_array(
            (values[: starts[-1]], indices[: starts[-1]], starts.astype(np.int32)), (len(starts) - 1, width)
        )
        if products.size:
            products[own] = z @ matrix + (terms.offsets - offsets)
        if squares.size:
            lengths = z @ whitener
            lengths -= whitened
            squares[own] = given[own, 1] * (terms.base + np.einsum("ij,ij->i", lengths, lengths))

    outputs = 1 + len(centred) + whitener.shape[1] + matrix.shape[1]
    chunk.share(fill, list(itertools.pairwise(rows.cuts(_PIECE_VALUES, outputs))))
    absent = np.flatnonzero(weights == 0)
    if squares.size:
        squares[absent] = np.where(given[absent].all(axis=1), np.nan, 0.0)
    if products.size:
        products[absent] = np.nan


def _multiply(chunk: Chunk, terms: Any, products: Matrix) -> bool:
    """Try the kernel for one product of plain rows that need no centring."""
    rows, failed = sparse_rows(chunk), []
    if not (chunk.is_plain and len(chunk.arrays) == 1 and terms.matrix.shape == (chunk.width, 1)):
        return False
    vector, out = terms.matrix.flatten(), products.ravel()
    offset = terms.offsets[0] - np.einsum("ki,i->", terms.origin[:, : chunk.width], vector)

    def fill(cut: tuple[int, int]) -> None:
        for lines, entries in rows.runs(*cut):
            if not multiply_rows(*entries, vector, offset, out[lines]):
                failed.append(lines)

    chunk.share(fill, list(itertools.pairwise(rows.cuts(_BLOCK_ENTRIES))))
    return not failed


def sum_residuals(chunk: Chunk, params: Matrix, mean: Floats, centre: Matrix) -> Matrix:
    parts = (dense.sum_residuals(piece, params, mean, centre) for _, piece in dense_pieces(chunk))
    return functools.reduce(add_residual_sums, parts)


def _with_gaps_omitted(chunk: Chunk) -> Chunk:
    """The chunk as CSR. If it omits, rows with a NaN have that as their weight."""
    chunk = dataclasses.replace(chunk, arrays=[cast(Any, sparse_rows(chunk).by_row), *chunk.arrays[1:]])
    if not (chunk.omit and (missing := rows_with(chunk, np.isnan)).any()):
        return chunk
    if (rows_with(chunk, np.isinf) & weight_columns(chunk).all(axis=1)).any():
        refuse(chunk)
    return chunk.omitting(missing)


def _weights(chunk: Chunk) -> Floats:
    """w, and 0 for a row that is absent."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.prod(weight_columns(chunk), axis=1), posinf=np.inf)


def _is_not_finite(values: NDArray[Any]) -> NDArray[np.bool_]:
    return ~np.isfinite(values)


def _has_long_numbers(chunk: Chunk) -> bool:
    rows = sparse_rows(chunk)
    return has_long_numbers(
        with_arrays(chunk, [rows.values[rows.starts[0] : rows.starts[-1], None], *chunk.arrays[1:]])
    )


def _mostly_stored(rows: SparseRows) -> Integers:
    """The columns that most of some rows have: a guess at those which lie many spreads from zero."""
    sample = range(0, len(rows), len(rows) // 64 | 1)
    stored = [rows.indices[rows.starts[i] : rows.starts[i + 1]] for i in sample]
    columns, counts = np.unique(np.concatenate([rows.indices[:0], *stored]), return_counts=True)
    return columns[2 * counts > len(sample)].astype(np.int64)


def _shifted(chunk: Chunk, first: int, stop: int, weights: Floats, full: Integers, shifts: Floats) -> Entries:
    """These rows of Z, as CSR with room to spare."""
    rows, p = sparse_rows(chunk), chunk.schema.width
    extra = np.hstack(
        [np.empty((stop - first, 0)), *(as_floats(array[first:stop]) for array in chunk.arrays[1:])]
    )
    extra = np.ascontiguousarray(extra - shifts[p:])
    room = int(rows.starts[stop] - rows.starts[first]) + (stop - first) * (len(full) + extra.shape[1])
    starts, indices, values = np.zeros(stop - first + 1, np.int64), np.empty(room, np.int32), np.empty(room)
    for lines, entries in rows.runs(first, stop):
        own = slice(lines.start - first, lines.stop - first)
        given = *entries, weights[lines], np.append(full, p), shifts[full], extra[own]
        gram.shift_rows(*given, starts[own.start :], indices, values)
    return starts, indices, values
