"""Passes in which each row's precision halves with every `halflife` rows that follow it."""

import functools
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from chanford.accumulators.summary import Summary
from chanford.kernels.forgetting import MOST_HALVINGS
from chanford.kernels.jit import Floats
from chanford.sources import Chunk, Source
from chanford.sources.chunk import as_floats
from chanford.sources.selection import select_rows

S = TypeVar("S", bound=Summary)


class _Stretch(NamedTuple, Generic[S]):
    summary: S  # as of the last row
    span: Floats


class Fading:
    """A source whose `reduce` forgets, so that no statistic needs a pass of its own for that."""

    has_aweights = True

    def __init__(self, source: Source, halflife: float) -> None:
        self._source, self._halflife = source, halflife
        self.span = np.zeros(1)  # the time that the last pass covered

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def reduce(
        self, summarise: Callable[[Chunk], S], merge: Callable[[S, S], S], *more: Any, **options: Any
    ) -> S:
        follow = functools.partial(_follow, merge, self._halflife)
        fade = functools.partial(_summarise_fading, summarise, follow, self._halflife)
        summary, self.span = self._source.reduce(fade, follow, *more, **options)
        return summary


def _follow(
    merge: Callable[[S, S], S], halflife: float, earlier: _Stretch[S], later: _Stretch[S]
) -> _Stretch[S]:
    span = earlier.span + earlier.summary.make_way(later.summary, later.span, halflife)
    return _Stretch(merge(earlier.summary, later.summary), span)


def _summarise_fading(
    summarise: Callable[[Chunk], S],
    follow: Callable[[_Stretch[S], _Stretch[S]], _Stretch[S]],
    halflife: float,
    chunk: Chunk,
) -> _Stretch[S]:
    length = int(min(MOST_HALVINGS * halflife + 1, chunk.rows or 1))
    decays = np.exp2(np.arange(1.0 - length, 1.0) / halflife)[:, None]

    def stretch(start: int) -> _Stretch[S]:
        run = select_rows(chunk, slice(start, start + length))
        given, latest = run.aweights, decays[length - run.rows :]
        run.aweights = latest if given is None else latest * as_floats(given)
        try:
            return _Stretch(summarise(run), np.array([float(run.rows)]))
        except ValueError:
            run.aweights = given  # so that the message quotes the caller's own weight
            run.check()
            raise

    return functools.reduce(follow, map(stretch, range(0, chunk.rows or 1, length)))
