"""Passes in which each row's precision halves with every `halflife` rows that follow it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chanford.kernels.jit import Floats
from chanford.kernels.states.forgetting import MOST_HALVINGS
from chanford.sources import Chunk, Source
from chanford.sources.chunks.chunk import as_floats, can_read_sparse, reads_sparse
from chanford.sources.chunks.selection import dense_pieces, pieces, present_rows, select_rows
from chanford.sources.passes.source import Reduction


class Faded(NamedTuple):
    """Sums over rows of frequency f and precision a, whose weights have faded by the factors d."""

    rows: float = 0.0  # sum f d
    squares: float = 0.0  # sum f d^2
    log_precision: float = 0.0  # sum f d log a

    @classmethod
    def of_fresh(cls, triangle: Any) -> "Faded":
        """Those of a triangle whose rows are all of one moment."""
        return cls(triangle.count, triangle.count, triangle.log_precision)


class Clock(NamedTuple):
    """What a halflife adds to a summary. Only a fit needs `faded`."""

    span: Floats  # the time that the rows cover: for all states, or for each
    faded: Faded = Faded()

    def followed_by(self, later: "Clock", passed: Floats, halflife: float) -> "Clock":
        """The clock of both, once the earlier rows have aged by the time that `passed`."""
        if not self.faded.rows:
            return Clock(self.span + passed, later.faded)
        decay, (rows, squares, logs) = 0.5 ** (float(passed[0]) / halflife), later.faded
        ours = self.faded
        faded = Faded(
            decay * ours.rows + rows, decay**2 * ours.squares + squares, decay * ours.log_precision + logs
        )
        return Clock(self.span + passed, faded)


STOPPED = Clock(np.zeros(1))


class Fading:
    """Makes a source's `reduce` forget, so that no statistic needs a pass of its own for that."""

    def __init__(self, halflife: float, counts: bool) -> None:
        """`counts` asks for `Clock.faded`."""
        self._halflife, self._counts = halflife, counts
        self.clock = STOPPED  # that of the last pass

    def apply(self, source: Source) -> Source:
        fading = source.wrapped(self._wrap)
        fading.roles = {*source.roles, "aweights"}
        return fading

    def _wrap(self, own: Reduction) -> tuple[Reduction, Callable[[Any], Any]]:
        follow = functools.partial(_follow, own.merge, self._halflife)
        fade = functools.partial(_summarise_fading, own.summarise, follow, self._halflife, self._counts)
        if can_read_sparse(own.summarise) and not self._counts:
            fade = reads_sparse(fade)
        return own._replace(summarise=fade, merge=follow, ordered=True), self._finish

    def _finish(self, stretch: "_Stretch") -> Any:
        summary, self.clock = stretch
        return summary


type _Stretch = tuple[Any, Clock]  # a summary as of its last row


def _follow(
    merge: Callable[[Any, Any], Any], halflife: float, earlier: _Stretch, later: _Stretch
) -> _Stretch:
    passed = earlier[0].age_before(later[0], later[1].span, halflife)
    return merge(earlier[0], later[0]), earlier[1].followed_by(later[1], passed, halflife)


def _summarise_fading(
    summarise: Callable[[Chunk], Any],
    follow: Callable[[_Stretch, _Stretch], _Stretch],
    halflife: float,
    counts: bool,
    chunk: Chunk,
) -> _Stretch:
    length = int(min(MOST_HALVINGS * halflife + 1, chunk.rows or 1))
    decays = np.exp2(np.arange(1.0 - length, 1.0) / halflife)[:, None]

    def stretch(start: int) -> _Stretch:
        run = select_rows(chunk, slice(start, start + length))
        given, latest = run.aweights, decays[length - run.rows :]
        try:
            summary = summarise(
                run.with_roles(aweights=latest if given is None else latest * as_floats(given))
            )
        except ValueError:
            for _, piece in dense_pieces(run) if run.is_sparse else pieces(run):
                piece.check()  # so that the message quotes the caller's own weight
            raise
        return summary, Clock(np.array([float(run.rows)]), _faded(run, latest[:, 0]) if counts else Faded())

    return functools.reduce(follow, map(stretch, range(0, chunk.rows or 1, length)))


def _faded(chunk: Chunk, decays: Floats) -> Faded:
    rows = slice(None) if chunk.is_plain else present_rows(chunk)
    decays = decays[rows]
    counts = decays if chunk.fweights is None else decays * as_floats(chunk.fweights)[rows, 0]
    logs = 0.0 if chunk.aweights is None else (counts * np.log(as_floats(chunk.aweights)[rows, 0])).sum()
    return Faded(float(counts.sum()), float((counts * decays).sum()), float(logs))
