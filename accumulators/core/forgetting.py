"""Passes in which each row's precision halves with every `halflife` of rows, or of time, that follows it."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from chanford.accumulators.core.clock import STOPPED, Clock, Faded, Stretch, check_order, follow
from chanford.kernels.jit import Floats
from chanford.kernels.states.forgetting import MOST_HALVINGS
from chanford.sources import Chunk, Source
from chanford.sources.chunks.chunk import as_floats, can_read_sparse, reads_sparse
from chanford.sources.chunks.selection import dense_pieces, pieces, present_rows, select_rows
from chanford.sources.columns.times import Duration, between, going_backwards
from chanford.sources.passes.source import Reduction


class Fading:
    """Makes a source's `reduce` forget, so that no statistic needs a pass of its own for that."""

    def __init__(self, halflife: Duration, is_fit: bool, latest: Any) -> None:
        """No row may be earlier than the `latest` time, unless that is None."""
        self._halflife, self._is_fit, self._latest = halflife, is_fit, latest
        self.clock = STOPPED  # that of the last pass

    def apply(self, source: Source) -> Source:
        fading = source.wrapped(functools.partial(self._wrap, "on" in source.roles))
        fading.roles = {*source.roles, "aweights"}
        return fading

    def _wrap(self, is_timed: bool, own: Reduction) -> tuple[Reduction, Callable[[Any], Any]]:
        join = functools.partial(_join, own.merge, float(self._halflife.length))
        fade = functools.partial(_summarise_fading, own.summarise, join, self._halflife, self._is_fit)
        if can_read_sparse(own.summarise) and not self._is_fit:
            fade = reads_sparse(fade)
        numbered = own.numbered or is_timed  # for the row that an error names
        return own._replace(summarise=fade, merge=join, ordered=True, numbered=numbered), self._finish

    def _finish(self, run: "_Run") -> Any:
        check_order(self._latest, run.stretch[1], run.place)
        summary, self.clock = run.stretch
        return summary


class _Run(NamedTuple):
    stretch: Stretch
    place: str  # of its first row, if that has a time


def _join(merge: Callable[[Any, Any], Any], halflife: float, earlier: _Run, later: _Run) -> _Run:
    if times := earlier.stretch[1].times:
        check_order(times[1], later.stretch[1], later.place)
    return _Run(follow(merge, halflife, earlier.stretch, later.stretch), earlier.place or later.place)


def _summarise_fading(
    summarise: Callable[[Chunk], Any],
    join: Callable[[_Run, _Run], _Run],
    duration: Duration,
    is_fit: bool,
    chunk: Chunk,
) -> _Run:
    def weighed(run: Chunk, decays: Floats) -> Any:
        given = 1.0 if run.aweights is None else as_floats(run.aweights)
        try:
            return summarise(run.with_roles(aweights=decays[:, None] * given, on=None))
        except ValueError:
            for _, piece in dense_pieces(run) if run.is_sparse else pieces(run):
                piece.check()  # so that the message quotes the caller's own weight
            raise

    def summarise_run(run: Chunk, decays: Floats, clock: Clock) -> _Run:
        summary = weighed(run, decays)
        if is_fit:
            clock = clock._replace(faded=_faded(run, decays), twin=weighed(run, decays**2))
        return _Run((summary, clock), run.place(0) if clock.times else "")

    runs = _timed_runs if "on" in chunk.roles else _counted_runs
    return functools.reduce(join, itertools.starmap(summarise_run, runs(chunk, duration)))


def _counted_runs(chunk: Chunk, duration: Duration) -> Iterator[tuple[Chunk, Floats, Clock]]:
    """Runs of rows that are short enough to be summarised together, and the factors d as of their ends."""
    halflife = float(duration.length)
    length = int(min(MOST_HALVINGS * halflife + 1, chunk.rows or 1))
    decays = np.exp2(np.arange(1.0 - length, 1.0) / halflife)
    for start in range(0, chunk.rows or 1, length):
        run = select_rows(chunk, slice(start, start + length))
        yield run, decays[length - run.rows :], Clock(np.array([float(run.rows)]))


def _timed_runs(chunk: Chunk, duration: Duration) -> Iterator[tuple[Chunk, Floats, Clock]]:
    if not chunk.rows:
        yield chunk, np.empty(0), STOPPED
        return
    times, halflife, start = chunk.roles["on"], float(duration.length), 0
    duration.in_unit_of(times.dtype, "halflife")
    if (falls := times[1:] < times[:-1]).any():
        row = int(falls.argmax()) + 1
        raise going_backwards(chunk.place(row), times[row], times[row - 1])
    elapsed = between(times[0], times)
    while start < chunk.rows:
        stop = int(elapsed.searchsorted(elapsed[start] + MOST_HALVINGS * halflife, "right"))
        ages = between(times[start:stop], times[stop - 1])
        clock = Clock(ages[:1].copy(), times=(times[start], times[stop - 1]))
        yield select_rows(chunk, slice(start, stop)), np.exp2(ages / -halflife), clock
        start = stop


def _faded(chunk: Chunk, decays: Floats) -> Faded:
    rows = slice(None) if chunk.is_plain else present_rows(chunk)
    decays = decays[rows]
    counts = decays if chunk.fweights is None else decays * as_floats(chunk.fweights)[rows, 0]
    logs = 0.0 if chunk.aweights is None else (counts * np.log(as_floats(chunk.aweights)[rows, 0])).sum()
    return Faded(float(counts.sum()), float((counts * decays).sum()), float(logs))
