"""The normal equations of the effects: see `kernels.panels.schur`."""

import bisect
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.core.checks import ConvergenceError
from chanford.accumulators.panels.cells import Cells
from chanford.kernels.jit import Floats, Indices, Integers, Matrix
from chanford.kernels.panels import schur
from chanford.kernels.simd.memory import aligned_zeros
from chanford.kernels.target import LANES
from chanford.sources import Chunk, require_memory
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.system.threads import map_in_order, share, thread_count

_TOLERANCE = 1e-26  # of a residual's weighted squares, beside those of its column
_MOST_STEPS, _MOST_CORRECTIONS = 150, 50  # of conjugate gradients, and with a factorisation
_RIDGE = 1e-12  # of the level's weight, which lets a singular S be factorised
_PART_CELLS, _MOST_PARTS = 1 << 17, 16
MOST_LINKED = 15_000  # levels beyond the largest effect, for exact leverage


class Links:
    def __init__(self, cells: Cells, sizes: Sequence[int], threads: int | None = None) -> None:
        """`sizes` are the numbers of levels of the effects, the largest first."""
        self._cells, self._count, self._first, self._threads = cells, len(sizes), sizes[0], threads
        self._ends = np.cumsum([0, *sizes[1:]])  # of each other effect, among the rows of S
        weights = cells.by_level(cells.weights, len(sizes), np.ones(sum(sizes), bool))
        self.weights = np.where(weights > 0, weights, 1.0)  # a level with no rows keeps a value of zero

    def solve(self, sums: Matrix, squares: Floats) -> Matrix:
        """The effects of each column, from its sums by level and its sum of squares."""
        if self._count == 1:
            return sums / self.weights[:, None]
        effects, factor = np.empty(sums.shape), None
        for left in range(0, sums.shape[1], LANES):
            own, count = slice(left, left + LANES), min(LANES, sums.shape[1] - left)
            padded, goals = np.zeros((len(sums), LANES)), np.zeros(LANES)
            padded[:, :count], goals[:count] = sums[:, own], _TOLERANCE * squares[own]
            if factor or (found := self._iterate(padded, goals)) is None:
                factor = factor or self._factor()  # levels are linked in long chains, which leave it sparse
                found = self._correct(factor, padded, goals)
            effects[:, own] = found[:, :count]
        return effects

    def _scaled(self, residuals: Matrix) -> Matrix:
        return residuals / self.weights[self._first :, None]

    @np.errstate(all="ignore")
    def _iterate(self, sums: Matrix, goals: Floats) -> Matrix | None:
        """Conjugate gradients on S. None as soon as their pace shows that they would take too long."""
        values, found = aligned_zeros(*sums.shape), np.zeros((len(sums) - self._first, LANES))
        residuals = sums[self._first :] - self._product(values, found, sums)
        direction, before, history = found, np.ones(LANES), []
        for step in range(_MOST_STEPS):
            scaled = self._scaled(residuals)
            errors = np.einsum("ij,ij->j", residuals, scaled)
            if not np.isfinite(errors).all():
                break
            if not (is_open := errors > goals).any():
                if step:
                    self._product(values, found, sums)
                return values
            history.append(np.log((errors / goals)[is_open].max()))
            if step >= 12 and 6 * history[-1] > (_MOST_STEPS - step) * (history[-7] - history[-1]):
                break
            direction, before = (
                np.where(is_open, scaled + errors / before * direction, 0.0),
                np.where(is_open, errors, 1.0),
            )
            product = self._product(values, direction, sums[:0])
            length = np.where(is_open, errors / np.einsum("ij,ij->j", direction, product), 0.0)
            found, residuals = found + length * direction, residuals - length * product
        return None

    def _correct(self, factor: Any, sums: Matrix, goals: Floats) -> Matrix:
        """Iterative refinement, by a factor of S."""
        values, found = aligned_zeros(*sums.shape), np.zeros((len(sums) - self._first, LANES))
        for _ in range(_MOST_CORRECTIONS):
            residuals = sums[self._first :] - self._product(values, found, sums)
            if (np.einsum("ij,ij->j", residuals, self._scaled(residuals)) <= goals).all():
                return values
            found += factor.solve(residuals)
        raise ConvergenceError(
            "the fixed effects did not converge. Do the weights span many orders of magnitude?"
        )

    @functools.cached_property
    def _parts(self) -> list[slice]:
        """Runs of cells that share no level of A. Each has its own sums for B, so they are few."""
        codes, others = self._cells.codes, len(self.weights) - self._first
        count = min(max(len(codes) // max(_PART_CELLS, 8 * others), 1), _MOST_PARTS)
        levels = codes[np.arange(count) * len(codes) // count, 0]
        starts = [bisect.bisect_left(codes[:, 0], level) for level in levels]
        return list(itertools.starmap(slice, itertools.pairwise([*starts, len(codes)])))

    def _product(self, values: Matrix, others: Matrix, sums: Matrix) -> Matrix:
        """Fill `values` with the other effects, and the first effect that fits its `sums` beside them.

        Returns B'W times those fitted values. With no sums, that is S `others`.
        """
        (codes, weights, _), totals = self._cells, self.weights[: self._first]
        values[self._first :], results = others, aligned_zeros(len(self._parts), *others.shape)

        def run(k: int) -> None:
            part = self._parts[k]
            schur.eliminate(codes[part], self._count, weights[part], totals, sums, values, results[k])

        share(run, range(len(results)), self._threads)
        return results.sum(axis=0)

    def _means(self) -> tuple[Integers, Indices, Floats]:
        """The mean of B's rows in each level of A, as CSR. Pages past the last entry are never touched."""
        (codes, weights, _), first = self._cells, self._first
        most, places = len(codes) * (self._count - 1), np.full(len(self.weights) - first, -1)
        means = np.zeros(first + 1, np.int64), np.empty(most, np.int32), np.empty(most)
        schur.level_means(codes, self._count, weights, self.weights[:first], places, *means)
        return means[0], means[1][: means[0][-1]], means[2][: means[0][-1]]

    def _schur(self, means: tuple[Integers, Indices, Floats]) -> Iterator[Any]:
        """S, as sparse matrices of consecutive rows."""
        from scipy import sparse

        (codes, weights, _), size = self._cells, len(self.weights) - self._first
        bounds, order = np.zeros(size + 2, np.int64), np.empty(len(codes) * (self._count - 1), np.int32)
        schur.list_by_other(codes, self._count, self._first, bounds, order)

        def rows(span: tuple[int, int]) -> list[Any]:
            (start, stop), found, room = span, [], max(1 << 20, 4 * size)
            while start < stop:
                ends, columns, entries = (
                    np.zeros(stop - start + 1, np.int64),
                    np.empty(room, np.int32),
                    np.empty(room),
                )
                done = schur.schur_rows(
                    codes,
                    self._count,
                    weights,
                    bounds[start : stop + 1],
                    order,
                    *means,
                    np.full(size, -1),
                    ends,
                    columns,
                    entries,
                )
                stored = entries[: ends[done]], columns[: ends[done]], ends[: done + 1]
                found.append(sparse.csr_array(stored, (done, size), copy=True))
                start += done
            return found

        cuts = {
            size,
            *bounds[:size].searchsorted(np.arange(_MOST_PARTS) * len(order) // _MOST_PARTS).tolist(),
        }
        spans = itertools.pairwise(sorted(cuts))
        return itertools.chain.from_iterable(map_in_order(rows, spans, thread_count(self._threads)))

    def _factor(self) -> Any:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        ridge = sparse.diags_array(_RIDGE * self.weights[self._first :])
        matrix = (sparse.vstack(list(self._schur(self._means()))) + ridge).T  # which is CSC, and symmetric
        return splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def _references(self, means: tuple[Integers, Indices, Floats]) -> Integers:
        """The heaviest of each set of one effect's levels that A connects, which is redundant.

        Rounding in thousands of levels adds up, so that its pivot could pass for more than zero.
        """
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        links, found = sparse.csr_array(means[::-1], (self._first, self._ends[-1])), []
        for start, stop in itertools.pairwise(self._ends):
            graph = sparse.vstack([sparse.csr_array((stop - start,) * 2), links[:, start:stop]], "csr")
            graph.resize(graph.shape[0], graph.shape[0])
            sets = connected_components(graph, directed=False)[1]
            heaviest = np.argsort(-self.weights[self._first :][start:stop], kind="stable")
            found.append(start + heaviest[np.unique(sets[heaviest], return_index=True)[1]])
        return np.concatenate(found)

    def leverages(self) -> "EffectLeverages":
        first, roots = self._first, np.sqrt(self.weights[self._first :])
        if self._count == 1:
            return EffectLeverages(1 / self.weights)
        require_few_links(len(roots))
        from scipy.linalg import lapack

        means, matrix, start = self._means(), np.empty((len(roots), len(roots))), 0
        for rows in self._schur(means):
            own = slice(start, start := start + rows.shape[0])
            matrix[own] = rows.toarray() / roots / roots[own, None]
        references = self._references(means)
        matrix[references], matrix[:, references] = 0.0, 0.0
        factor, order, rank, _ = lapack.dpstrf(matrix.T, tol=1e-11, overwrite_a=True)
        factor[:, rank:] = 0.0  # the other levels are references, whose effects are zero
        np.fill_diagonal(factor[rank:, rank:], 1.0)
        pivoted, inverse = lapack.dpotri(factor, overwrite_c=True)[0].T, np.zeros(matrix.shape)
        schur.unpivot(pivoted, order[:rank] - 1, roots, inverse)
        schur.project_levels(*means, inverse, own_part := np.empty(first))
        return EffectLeverages(own_part + 1 / self.weights[:first], (*means, inverse))


def require_few_links(levels: int) -> None:
    if levels > MOST_LINKED:
        raise ValueError(
            f"exact leverage allows {MOST_LINKED:,} levels beside the largest effect, but there are "
            f"{levels:,}. "
            'For standard errors, use cov_type="HC1" or cluster=.'
        )
    require_memory(16 * levels**2, f"the leverage of {levels:,} linked levels", "Absorb fewer effects.")


class EffectLeverages(NamedTuple):
    """What the effects add to a row's leverage: 1 / W of its first level, and q' S^-1 q for the others."""

    by_level: Floats
    linked: Any = None

    def of(self, chunk: Chunk, codes: NDArray[np.int32]) -> Floats:
        leverages = self.by_level[codes[:, 0]]
        if self.linked:
            starts, levels, shares, inverse = (np.require(each, None, "W") for each in self.linked)
            schur.add_leverages(codes, starts, levels, shares, inverse, leverages)
        counts = 1.0 if chunk.fweights is None else as_floats(chunk.fweights)[:, 0] != 0
        return leverages * counts * (1.0 if chunk.aweights is None else as_floats(chunk.aweights)[:, 0])
