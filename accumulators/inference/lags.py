"""Errors that allow for autocorrelation (Newey and West, 1987).

Two scores j apart share L + 1 - j windows of length L + 1, which is Bartlett's weight. So the middle is the
Gram matrix of all moving sums, the series padded with zeros, over L + 1.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from chanford.accumulators.arithmetic.projection import Projection
from chanford.accumulators.inference.middle import Middle, sum_scores, triangle_of
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.least_squares import scores as kernels
from chanford.kernels.least_squares.scores import SCORE, WEIGHT
from chanford.sources import Chunk, Source
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.selection import pieces


class _Stretch(NamedTuple):
    """Consecutive rows: the windows that lie within them, and the scores that others may reach."""

    windows: Triangle
    head: Matrix  # the first L scores, or all if there are fewer
    tail: Matrix

    @classmethod
    def of(cls, scores: Matrix, lags: int, repeats: Floats | None = None) -> "_Stretch":
        windows = np.empty((max(len(scores) - lags, 0), scores.shape[1]))
        if len(windows):
            kernels.sum_windows(scores, windows)
        return cls(triangle_of(windows, repeats), scores[:lags].copy(), scores[len(windows) :].copy())

    def follow(self, later: "_Stretch", lags: int) -> "_Stretch":
        seam = _Stretch.of(np.vstack([self.tail, later.head]), lags)
        return _Stretch(
            self.windows.absorb(seam.windows).absorb(later.windows),
            self.head if len(self.head) == lags else seam.head,
            later.tail if len(later.tail) == lags else seam.tail,
        )


def lagged_middle(residuals: Projection, lags: int, source: Source) -> Middle:
    follow, width = functools.partial(_Stretch.follow, lags=lags), source.schema.width
    series = source.reduce(
        functools.partial(_sum_lags, residuals, lags), follow, max(4096, 32 * width, lags), ordered=True
    )
    before, after = (_Stretch.of(np.zeros((lags, SCORE + 1 + width)), lags) for _ in range(2))
    root = follow(follow(before, series), after).windows.factor(centred=False)[:, SCORE:]
    return Middle(root / math.sqrt(lags + 1))


def _sum_lags(residuals: Projection, lags: int, chunk: Chunk) -> _Stretch:
    return functools.reduce(functools.partial(_Stretch.follow, lags=lags), _stretches(residuals, lags, chunk))


def _stretches(residuals: Projection, lags: int, chunk: Chunk) -> Iterator[_Stretch]:
    size = max((1 << 18) // chunk.width, 32 * chunk.width, lags)
    for _, piece in pieces(chunk, size):
        scores = sum_scores(residuals, piece, np.arange(piece.rows), piece.rows)
        present = scores[:, WEIGHT] > 0
        scores = scores if present.all() else scores[present]
        scores[:, WEIGHT] = 0.0
        if piece.fweights is None:
            yield _Stretch.of(scores, lags)
            continue
        # A row is repeated in place. Past L + 1 copies, each further one adds the same window again.
        f = _whole_frequencies(piece, present)
        copies = np.minimum(f, lags + 1).astype(np.int64)
        for rows in np.split(
            np.arange(len(f)), copies.cumsum().searchsorted(range(size, copies.sum(), size))
        ):
            repeats = np.ones(copies[rows].sum())
            repeats[copies[rows].cumsum() - 1] += f[rows] - copies[rows]
            repeated = np.repeat(scores[rows] / f[rows, None], copies[rows], axis=0)
            yield _Stretch.of(repeated, lags, repeats[lags:])


def _whole_frequencies(chunk: Chunk, present: Any) -> Floats:
    assert chunk.fweights is not None
    f = as_floats(chunk.fweights)[:, 0]
    if (broken := present & (f != np.floor(f))).any():
        row = int(broken.argmax())
        raise ValueError(
            f"HAC errors repeat rows in time, so fweights must be whole, but {chunk.place(row)} has {f[row]}"
        )
    return f[present]
