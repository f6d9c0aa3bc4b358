"""The weights of a sparse chunk's rows, and the state of each of its columns."""

import contextlib
from collections.abc import Callable
from typing import Any, NoReturn, cast

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.arithmetic import dense
from chanford.kernels.jit import Integers, Matrix
from chanford.kernels.sparse import column_sums
from chanford.kernels.sparse.column_sums import FIRST, GAPS, SECOND, SIZE, STORED
from chanford.kernels.states.scatter import merge_stacks
from chanford.kernels.states.views import Scatters, States
from chanford.sources import Chunk
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.roles import WEIGHTS
from chanford.sources.chunks.selection import dense_pieces, select_rows, with_arrays
from chanford.sources.chunks.sparse_rows import SparseRows

_TASK_ENTRIES = 1 << 22


def column_states(chunk: Chunk, spread: bool) -> Matrix:
    states = states_of_columns(chunk, spread)[0]
    return np.vstack([states, dense_columns(chunk, chunk.arrays[1:])]) if len(chunk.arrays) > 1 else states


def dense_columns(chunk: Chunk, arrays: list[Any]) -> Matrix:
    """A state for each column of some dense arrays that have the chunk's rows."""
    return _or_refuse(chunk, dense.column_states, with_arrays(chunk, arrays), True)


@np.errstate(all="ignore")
def states_of_columns(chunk: Chunk, spread: bool = True) -> tuple[Matrix, Integers]:
    """A state for each column of X, and the columns that have most of their weight on stored entries.

    Those go through the dense kernels. For the others, sums about zero lose under a bit.
    """
    whole = States(dense_columns(chunk, [np.broadcast_to(0.0, (chunk.rows, 1))]))
    sums, states = _sum_entries(chunk), Scatters(whole.states.repeat(chunk.schema.width, axis=0))
    has_gaps, gaps = sums[:, GAPS] > 0, sums[:, GAPS:]
    if has_gaps.any() and not chunk.omit:
        refuse(chunk)
    is_full = sums[:, STORED] + gaps[:, 2] > whole.weight / 2
    states.leave_out(some := np.flatnonzero(has_gaps & ~is_full), gaps[some])
    is_full[some] = states.divisors[some] < whole.weight / 4  # where a few rows dominate, that has cancelled
    means = sums[:, FIRST] / np.where(states.weights > 0, states.weights, 1)
    states.mean_pairs()[:, 0, 0] = means
    states.bodies[:, 0] = sums[:, SECOND] - sums[:, FIRST] * means if spread else 0.0
    if len(full := np.flatnonzero(is_full)):
        some_columns = with_arrays(chunk, [sparse_rows(chunk).of_columns(full)])
        states.states[full] = by_dense_pieces(
            chunk, dense.column_states, merge_stacks, spread, of=some_columns
        )
    if not np.isfinite(states.states).all():
        refuse(chunk)
    return states.states, full


def _sum_entries(chunk: Chunk) -> Matrix:
    rows, width = sparse_rows(chunk), chunk.schema.width
    weights = np.empty((0, 2)) if chunk.fweights is chunk.aweights is None else weight_columns(chunk)
    cuts = rows.cuts(_TASK_ENTRIES if rows.by_column else max(_TASK_ENTRIES, 64 * width))
    parts = np.zeros((1 if rows.by_column else len(cuts) - 1, width, SIZE))

    def add(k: int) -> None:
        counts = np.zeros(0 if rows.by_column else width, np.uint8)
        plain = np.zeros((len(counts), 2))
        for lines, entries in rows.runs(cuts[k], cuts[k + 1]):
            if not (
                column_sums.add_columns(parts[0, lines], *entries, weights)
                if rows.by_column
                else column_sums.add_rows(plain, counts, parts[k], *entries, weights[lines])
            ):
                raise ValueError(f"the sparse matrix has an index beyond its shape, {rows.shape}")
        if len(plain):
            parts[k, :, : SECOND + 1] += plain
            parts[k, :, STORED] += counts

    chunk.share(add, range(len(cuts) - 1))
    return parts.sum(axis=0)


def sparse_rows(chunk: Chunk) -> SparseRows:
    return cast(SparseRows, chunk.arrays[0])


def weight_columns(chunk: Chunk) -> Matrix:
    """Each row's f and a, shape (rows, 2)."""
    weights = np.ones((chunk.rows, 2))
    for k, kind in enumerate(WEIGHTS):
        if kind in chunk.roles:
            weights[:, k] = as_floats(chunk.roles[kind])[:, 0]
    return weights


def rows_with(chunk: Chunk, is_odd: Callable[[NDArray[Any]], NDArray[np.bool_]]) -> NDArray[np.bool_]:
    """Whether each row has such a value, in X or y."""
    rows, found = sparse_rows(chunk), np.zeros(chunk.rows, bool)
    if rows.dtype.kind == "f":
        places = rows.starts[0] + np.flatnonzero(is_odd(rows.values[rows.starts[0] : rows.starts[-1]]))
        found[rows.indices[places] if rows.by_column else rows.starts.searchsorted(places, "right") - 1] = (
            True
        )
    for array in chunk.arrays[1:]:
        found |= is_odd(as_floats(array)).any(axis=1)
    return found


def refuse(chunk: Chunk) -> NoReturn:
    """`Chunk.refuse`, for which only a row that is at fault is made dense."""
    is_bad, weights = np.isinf if chunk.omit else lambda values: ~np.isfinite(values), weight_columns(chunk)
    suspects = (rows_with(chunk, is_bad) | is_bad(weights).any(axis=1)) & weights.all(axis=1) | (
        weights < 0
    ).any(axis=1)
    row = int(suspects.argmax())
    _, piece = next(dense_pieces(select_rows(chunk, slice(row, row + 1))))
    piece.check()
    raise chunk.overflow()


def by_dense_pieces(
    chunk: Chunk,
    states_of: Callable[..., Matrix],
    merge: Callable[[Matrix, Matrix], bool],
    *more: Any,
    of: Chunk | None = None,
) -> Matrix:
    """The states that dense kernels give the chunk, or some columns `of` it."""
    total, of = None, of or chunk
    for _, piece in dense_pieces(of, 1 if states_of is dense.column_states else 4096):
        states = _or_refuse(chunk, states_of, piece, *more)
        if total is not None and not merge(total, states):
            refuse(chunk)
        total = states if total is None else total
    assert total is not None
    return total


def _or_refuse(chunk: Chunk, states_of: Callable[..., Matrix], part: Chunk, *more: Any) -> Matrix:
    """Only the whole chunk knows its first fault, and the name of that column."""
    with contextlib.suppress(ValueError):
        return states_of(part, *more)
    refuse(chunk)
