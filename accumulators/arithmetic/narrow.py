"""Scatters from narrow products: exact ones of 8-bit integers, and rounded ones of float32."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.arithmetic import dense
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.narrow import integers, pairs, products, singles
from chanford.kernels.simd.cells import PANEL, STRIP
from chanford.kernels.sparse.gram import subtract_means
from chanford.kernels.states import scatter
from chanford.kernels.states.views import Scatters
from chanford.sources import Chunk
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.selection import select_rows

_TASK_VALUES = 1 << 18  # that are packed at a time, within the cache
_PAIR_ROWS = 2048  # whose gaps are split off at a time


def integer_scatter(chunk: Chunk, split: int) -> Matrix:
    """`dense.scatter_states`, for 8-bit rows without weights."""
    states = scatter.new_stack(1, chunk.width, split)
    sums = _add_integer_products(states, chunk, chunk.arrays)
    _by_panel(chunk, split, functools.partial(integers.centre_rows, states, sums, float(chunk.rows)))
    return states


class PairSums(NamedTuple):
    """Exact sums for a pairwise covariance. Z is the rows less `origin`, and M marks what is present."""

    gram: Matrix  # a state that holds Z'Z
    sums: Matrix  # M'[Z Z^2 M]
    origin: float

    def absorb(self, other: "PairSums") -> None:
        """Add the rows of sums about the same origin."""
        Scatters(self.gram).rounded_entries[:] += Scatters(other.gram).rounded_entries
        self.sums[:] += other.sums

    def pair_states(self) -> Matrix:
        """A state for each pair of columns, from the rows that have both."""
        states = scatter.new_stack(scatter.entry_count(len(self.sums), 0), 2)
        pairs.fill_pairs(states, *self)
        return states


def pair_sums(chunk: Chunk) -> PairSums | None:
    """None unless all the values that are present fit 8 bits, with or without a sign."""
    for origin in (0.0, 128.0):
        if _split_gaps(chunk, origin, 0, 1) is not None and (sums := _pair_sums_about(chunk, origin)):
            return sums
    return None


def _pair_sums_about(chunk: Chunk, origin: float) -> PairSums | None:
    width = chunk.width
    gram, sums = scatter.new_stack(1, width), np.zeros((width, 3 * width))
    for first in range(0, chunk.rows, _PAIR_ROWS):
        if (shorts := _split_gaps(chunk, origin, first, min(first + _PAIR_ROWS, chunk.rows))) is None:
            return None
        _add_integer_products(gram, chunk, [shorts[:, :width]])
        totals = shorts.sum(axis=0, dtype=np.int32)
        rarer = np.zeros(width + 1, np.int64), np.empty(len(shorts) // 2 * width, np.int32)
        pairs.list_rarer(shorts, totals, *rarer)
        add = functools.partial(pairs.add_where_present, sums, shorts, totals, *rarer)
        chunk.share(add, range(0, 3 * width, STRIP))
    return PairSums(gram, sums, origin)


def _split_gaps(chunk: Chunk, origin: float, first: int, stop: int) -> NDArray[np.int16] | None:
    shorts, fits = np.empty((stop - first, 3 * chunk.width), np.int16), []

    def fill(rows: slice) -> None:
        left = 0
        for array in chunk.arrays:
            fits.append(pairs.split_gaps(as_floats(array[first:stop][rows]), origin, shorts[rows], left))
            left += array.shape[1]

    chunk.share(fill, _tasks(stop - first, chunk.width))
    return shorts if all(fits) else None


def _add_integer_products(states: Matrix, chunk: Chunk, arrays: list[NDArray[Any]]) -> Floats:
    """Add the Gram matrix of some arrays side by side to a state's scatter. Returns their column sums."""
    width, parts = Scatters(states).width, []

    def pack(rows: slice, cells: NDArray[Any], first: int) -> None:
        count, sums = rows.stop - rows.start, np.zeros(width, np.int32)
        shorts = np.empty((count + count % 2, width), np.int16)
        np.concatenate([array[rows] for array in arrays], axis=1, out=shorts[:count])
        shorts[count:] = 0
        integers.pack_pairs(shorts, cells, first, sums)
        parts.append(sums)

    _add_products(states, chunk, len(arrays[0]), pack, np.int32)
    return np.sum(parts, axis=0, dtype=np.int64).astype(float)


@dense.keeping_digits
@np.errstate(all="ignore")
def single_scatter(chunk: Chunk, split: int) -> Matrix:
    """`dense.scatter_states`, with products in float32."""
    marked = dense.with_gaps_marked(chunk)
    columns = _column_states(marked)
    roots = np.ones(chunk.rows)
    for weights in (marked.fweights, marked.aweights):
        roots = roots if weights is None else roots * np.sqrt(as_floats(weights)[:, 0])
    # Powers of two give every column a sum of squares near 2^40, far from both ends of float32.
    units = np.ldexp(1.0, np.frexp(np.sqrt(columns.bodies[:, 0]))[1] - 20)
    mean_pair = columns.mean_pairs()[:, :, 0].T
    shifts = _shifts(chunk, mean_pair, np.sqrt(columns.bodies[:, 0] / columns.weight))
    terms = np.vstack([shifts, 1 / units]).copy(order="C")
    is_single = all(array.dtype == np.float32 for array in chunk.arrays)

    def pack(rows: slice, cells: NDArray[Any], first: int) -> None:
        arrays = [array[rows] if is_single else as_floats(array[rows]) for array in chunk.arrays]
        values = np.require(arrays[0] if len(arrays) == 1 else np.hstack(arrays), None, ["C", "A"])
        (singles.pack_singles if is_single else singles.pack_doubles)(
            values, roots[rows], terms, cells, first
        )

    states = Scatters.from_parts(columns.totals(), mean_pair, split)
    _add_products(states, chunk, chunk.rows, pack, np.float32)
    _by_panel(chunk, split, functools.partial(singles.rescale_rows, states, units))
    _by_panel(chunk, split, functools.partial(subtract_means, states, (mean_pair - shifts).sum(axis=0)))
    if not scatter.is_finite(states):
        chunk.refuse()
    return states


def _shifts(chunk: Chunk, mean_pair: Matrix, spreads: Floats) -> Matrix:
    """Each column's usual value if that is near its mean, and else the mean, as pairs.

    About its mean, a rare feature would be a spike among equal small terms, which all round the same way.
    """
    sample = select_rows(chunk, np.linspace(0, chunk.rows - 1, 9).astype(np.int64))
    usual = np.sort(np.hstack([as_floats(array) for array in sample.arrays]), axis=0)[4]
    return np.where(abs(usual - mean_pair[0]) < spreads / 4, [usual, np.zeros(len(usual))], mean_pair)


def _column_states(chunk: Chunk) -> Scatters:
    """`dense.column_states`, with the rows shared among the chunk's threads."""
    parts, tasks = {}, _tasks(chunk.rows, chunk.width // 8)

    def summarise(rows: slice) -> None:
        parts[rows.start] = dense.column_states(replace(select_rows(chunk, rows), threads=1), True)

    chunk.share(summarise, tasks)
    if not all(scatter.merge_stacks(parts[0], parts[rows.start]) for rows in tasks[1:]):
        chunk.refuse()
    return Scatters(parts[0])


def _add_products(
    states: Matrix, chunk: Chunk, rows: int, pack: Callable[[slice, NDArray[Any], int], None], dtype: Any
) -> None:
    """The chunk's threads take turns at two jobs: to `pack` rows as cells, and to multiply panels of them."""
    shape = Scatters(states)
    per_cell, add = (2, products.add_integer_panel) if dtype == np.int32 else (1, products.add_single_panel)
    cells = products.new_cells(shape.width, min(products.DEPTH, -(-rows // per_cell)), dtype)
    for start in range(0, rows, per_cell * products.DEPTH):
        count = min(per_cell * products.DEPTH, rows - start)

        def fill(own: slice, start: int = start) -> None:
            pack(slice(start + own.start, start + own.stop), cells, own.start // per_cell)

        chunk.share(fill, _tasks(count, shape.width))
        panels = range(-(-(shape.split or shape.width) // PANEL))
        chunk.share(functools.partial(add, states, cells, -(-count // per_cell)), panels)


def _tasks(rows: int, width: int) -> Sequence[slice]:
    step = 2 * (_TASK_VALUES // (2 * width) + 1)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def _by_panel(chunk: Chunk, split: int, work: Callable[[int, int], object]) -> None:
    """Share out the rows of the chunk's scatter, as `work(top, bottom)`."""
    height = split or chunk.width
    chunk.share(lambda top: work(top, min(top + PANEL, height)), range(0, height, PANEL))
