"""Principal axes of data with fewer rows than columns.

Z is the centred and weighted rows. The eigenvectors u of Z Z' give those of the scatter, Z'Z, as Z'u.
"""

import dataclasses
import functools

import numpy as np

from chanford.accumulators.arithmetic.choice import Arithmetic
from chanford.accumulators.arithmetic.dense import with_gaps_marked
from chanford.accumulators.covariance.moments import Moments, relative_noise
from chanford.accumulators.covariance.passes import chunk_moments, column_moments
from chanford.accumulators.geometry.eigenvectors import count_kept, most_components
from chanford.kernels.covariance.panels import WIDE
from chanford.kernels.jit import Floats, Matrix
from chanford.sources import Chunk, Schema
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.long_numbers import about, resolution_of, row_weights
from chanford.sources.chunks.selection import select_rows, with_columns
from chanford.sources.system.threads import map_in_order, thread_count

_STRIP = 4096  # columns of Z at a time


class CentredRows:
    """Z, a strip of columns at a time. It has only the rows that are present."""

    def __init__(self, chunks: list[Chunk], threads: int | None, arithmetic: Arithmetic) -> None:
        self._chunks = [with_gaps_marked(dataclasses.replace(chunk, threads=threads)) for chunk in chunks]
        self.moments = functools.reduce(Moments.absorb, map(column_moments, self._chunks)).require_rows()
        self.origin = self.moments.mean_pairs()[:, :, 0].T.copy()
        self._roots = [np.sqrt(row_weights(with_columns(chunk, 0, 0))) for chunk in self._chunks]
        self._rows, self._lefts = (
            int(sum(map(np.count_nonzero, self._roots))),
            range(0, chunks[0].width, _STRIP),
        )
        self._threads, self._arithmetic = threads, arithmetic

    def relative_noise(self) -> Floats:
        resolution = functools.reduce(np.maximum, map(resolution_of, self._chunks))
        return relative_noise(self.moments, resolution, self._arithmetic == "float32")

    def leading_axes(self, k: float | None, ddof: float) -> tuple[Floats, Matrix]:
        """The largest eigenvalues of the covariance and, in rows, their eigenvectors."""
        moments, n = self.moments, self._rows
        if not (divisor := (1 - ddof) * moments.weight + ddof * moments.divisors[0]) > 0:
            raise ValueError(
                f"there is no covariance with ddof={ddof} of {moments.count:g} row(s): add more rows"
            )
        most, total = most_components(k, min(n, len(moments.states))), float(moments.squares().sum())
        squares, vectors = self._eigenvectors(most)
        count = count_kept(k, most, squares, total)
        # An eigenvalue is only as exact as the largest one allows. The last is zero, as the rows are centred.
        is_clear = squares[min(count, n - 1) - 1] >= 1e-6 * squares[0] > 0
        rows = np.hstack(
            [vectors[:count] @ strip if is_clear else strip for strip in map(self._strip, self._lefts)]
        )
        axes, spreads, _ = np.linalg.svd(rows.T, full_matrices=False)
        count = count if is_clear else count_kept(k, most, spreads**2, total)
        return spreads[:count] ** 2 / divisor, axes.T[:count].copy()

    def _eigenvectors(self, count: int) -> tuple[Floats, Matrix]:
        """At least so many of the largest eigenvalues of Z Z' and, in rows, their eigenvectors."""
        from scipy.linalg import eigh

        n = self._rows

        def summarise(left: int) -> Moments:
            chunk = Chunk([self._strip(left).T], Schema((n,)), threads=self._threads if n > WIDE else 1)
            return chunk_moments(chunk, 0, self._arithmetic)

        parts = map_in_order(summarise, self._lefts, 1 if n > WIDE else thread_count(self._threads))
        across = functools.reduce(Moments.absorb, parts)
        gram = across.covariance(0.0) + np.outer(across.means(), across.means())
        few = (n - count, n - 1) if count <= n // 8 else None
        values, vectors = eigh(gram * across.weight, subset_by_index=few, driver="evr" if few else "evd")
        return values[::-1], vectors.T[::-1].copy()

    def _strip(self, left: int) -> Matrix:
        origin, done = self.origin[:, left : left + _STRIP], 0
        strip = np.empty((self._rows, origin.shape[1]))
        for chunk, roots in zip(self._chunks, self._roots, strict=True):
            chunk = with_columns(chunk, left, left + _STRIP)
            chunk, (high, low) = about(
                chunk if roots.all() else select_rows(chunk, np.flatnonzero(roots)), origin
            )
            own = strip[done : (done := done + chunk.rows)]
            arrays = list(map(as_floats, chunk.arrays))
            np.subtract(arrays[0] if len(arrays) == 1 else np.hstack(arrays), high, out=own)
            own -= low
            if not chunk.is_plain:
                own *= roots[roots > 0, None]
        return strip
