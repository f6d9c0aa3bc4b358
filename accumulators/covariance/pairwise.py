"""Covariance and correlation in which each pair of columns uses every row that has both."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from chanford.accumulators.arithmetic.choice import MOST_INTEGER_ROWS, exact_pair_sums
from chanford.accumulators.arithmetic.narrow import PairSums
from chanford.accumulators.core.summary import NO_ROWS
from chanford.accumulators.covariance.moments import Moments
from chanford.kernels.covariance import gram, pairwise
from chanford.kernels.jit import Matrix
from chanford.kernels.states import scatter
from chanford.kernels.states.views import States
from chanford.sources import Chunk, Source, require_memory
from chanford.sources.chunks.long_numbers import less, origin_of

_STRIP = 48  # columns on each side of a patch of pairs
_WIDE = 4 * _STRIP  # beyond this many columns, threads share the pairs and not the rows


class Pairs(NamedTuple):
    states: Matrix  # of two columns each, for the upper triangle row by row
    width: int

    def covariance(self, ddof: float, min_periods: float) -> Matrix:
        return self._matrix(ddof, False, min_periods)

    def correlation(self, min_periods: float) -> Matrix:
        return self._matrix(0.0, True, min_periods)

    def _matrix(self, ddof: float, correlate: bool, min_periods: float) -> Matrix:
        matrix = np.empty((self.width, self.width))
        pairwise.read_pairs(self.states, ddof, correlate, float(min_periods), matrix)
        return matrix


def reduce_pairs[Result](
    source: Source, summarise: Callable[[Chunk], Result], merge: Callable[[Result, Result], Result]
) -> Result:
    """`source.reduce`, with the chunks and threads that suit a state for each pair."""
    require_room(source.width)
    return source.reduce(summarise, merge, 16384, "columns" if source.width > _WIDE else "rows")


def require_room(width: int) -> None:
    require_memory(
        16 * scatter.entry_count(width, 0) * pairwise.PAIR_SIZE,
        f"the pairwise covariance of {width:,} columns",
        "Rows are observations: should it be transposed?",
    )


def pair_states(chunk: Chunk) -> Matrix:
    """A state of two columns for each pair, even if there is only one column."""
    states = _as_moments(_chunk_pairs(chunk)[0]).states
    return states if chunk.width > 1 else States.reset(states.take(pairwise.DOUBLED, axis=1), 2)


def summarise_pairs(source: Source) -> Pairs:
    """The pairs among the columns of X and y. The source must omit NaN."""
    summary, rows = reduce_pairs(source, _chunk_pairs, _merge)
    if not rows:
        raise ValueError(NO_ROWS)
    return Pairs(_as_moments(summary).states, source.width)


type _Part = tuple[Moments | PairSums, int]  # and its rows


def _merge(first: _Part, second: _Part) -> _Part:
    """Exact sums stay as they are while they can, since states take far longer to make and to merge."""
    ours, theirs, rows = first[0], second[0], first[1] + second[1]
    if (
        isinstance(ours, PairSums)
        and isinstance(theirs, PairSums)
        and ours.origin == theirs.origin
        and rows <= MOST_INTEGER_ROWS
    ):
        ours.absorb(theirs)
        return ours, rows
    return _as_moments(ours).absorb(_as_moments(theirs)), rows


def _as_moments(summary: Moments | PairSums) -> Moments:
    return Moments(summary.pair_states()) if isinstance(summary, PairSums) else summary


def _chunk_pairs(chunk: Chunk) -> _Part:
    if sums := exact_pair_sums(chunk):
        return sums, chunk.rows
    chunk = chunk if (origin := origin_of(chunk)) is None else less(chunk, origin)
    width, layout = chunk.width, chunk.layout()
    states = scatter.new_stack(scatter.entry_count(width, 0), min(width, 2))

    def work(corner: tuple[int, int]) -> None:
        top, left = corner
        patch = (top, min(top + _STRIP, width), left, min(left + _STRIP, width))
        if not pairwise.add_pairs(states, layout, patch):
            chunk.refuse()

    if width > 1:
        chunk.share(work, list(itertools.combinations_with_replacement(range(0, width, _STRIP), 2)))
    elif not gram.add_chunk(states, layout):  # a lone column just omits its rows
        chunk.refuse()
    if origin is not None:
        States(states).translate(origin[np.transpose(np.triu_indices(width))] if width > 1 else origin)
    return Moments(states), chunk.rows
