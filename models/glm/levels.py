"""Dropping the levels of effects that are fitted perfectly, as R's fixest does."""

import functools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.panels.coding import Coding
from chanford.accumulators.panels.effects import level_sums, without_levels
from chanford.accumulators.panels.tally import Tally
from chanford.kernels.models.links import BINOMIAL
from chanford.sources import Chunk, Schema, Source
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.long_numbers import row_weights
from chanford.sources.chunks.selection import select_columns


def informative_levels(coded: Source, coding: Coding, family: int) -> tuple[NDArray[np.bool_], float]:
    """The levels that stay, and how many rows go with the others. Each round of dropping takes a pass.

    A level goes if it has one row, or if all its outcomes lie at one end of their range.
    """
    kept, rows = np.ones(sum(coding.sizes), bool), list[float]()
    while True:
        tallies = only_levels(coded, coding, kept).reduce(
            functools.partial(_count, coding, family), _merge, 1 << 18
        )
        counts, above, below = np.vstack([tally.table() for tally in tallies]).T
        rows.append(counts[: coding.sizes[0]].sum())
        before, kept = counts > 0, (counts != 1) & (above > 0) & (below > 0)
        if not kept.any():
            raise ValueError("no rows are left: the effects fit each of them perfectly")
        if (kept == before).all():
            return kept, rows[0] - rows[-1]


def only_levels(coded: Source, coding: Coding, kept: NDArray[np.bool_]) -> Source:
    return coded if kept.all() else coded.transformed(functools.partial(_only, kept, coding.effects))


def _only(kept: NDArray[np.bool_], effects: int, chunk: Chunk) -> Iterator[Chunk]:
    yield without_levels(kept, effects, chunk)


def _count(coding: Coding, family: int, chunk: Chunk) -> list[Tally]:
    y = as_floats(select_columns(chunk.arrays, chunk.width - 1, chunk.width)[0])
    roles = {"levels": chunk.roles["levels"]}
    if not chunk.is_plain:
        chunk.check()
        counts = row_weights(chunk.with_roles(aweights=None)) * (row_weights(chunk) > 0)
        roles["fweights"] = counts[:, None]
    flags = [np.ones(y.shape, bool), y != 0, y != (1 if family == BINOMIAL else np.inf)]
    return level_sums(coding, np.zeros((2, 3)), Chunk(flags, Schema((3,)), roles=roles))


def _merge(ours: list[Tally], theirs: list[Tally]) -> list[Tally]:
    return list(map(Tally.absorb, ours, theirs))
