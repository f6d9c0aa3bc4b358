"""The normal equations of the effects: see `kernels.panels.effects`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.core.checks import ConvergenceError
from chanford.accumulators.panels.cells import Cells
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.panels.effects import add_leverages, add_to_others, fit_first, project_levels
from chanford.kernels.target import LANES
from chanford.sources import Chunk, require_memory
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.system.threads import share

_TOLERANCE = 1e-26  # of a residual's weighted squares, beside those of its column
_MOST_STEPS, _MOST_CORRECTIONS = 150, 50  # of conjugate gradients, and with a factorisation
_RIDGE = 1e-12  # of the level's weight, which lets a singular S be factorised
MOST_LINKED = 15_000  # levels beyond the largest effect, for exact leverage


class Links:
    def __init__(self, cells: Cells, sizes: Sequence[int]) -> None:
        """`sizes` are the numbers of levels of the effects, the largest first."""
        self._cells, self._count, self._first = cells, len(sizes), sizes[0]
        self.weights = cells.by_level(cells.weights, len(sizes), sum(sizes))

    def solve(self, sums: Matrix, squares: Floats, threads: int | None) -> Matrix:
        """The effects of each column, from its sums by level and its sum of squares."""
        if self._count == 1:
            return sums / self.weights[:, None]
        width, pending = sums.shape[1], set(range(0, sums.shape[1], LANES))
        effects = np.empty(sums.shape)

        def attempt(method: Callable[[Matrix, Floats], Matrix | None], left: int) -> None:
            own, count = slice(left, left + LANES), min(LANES, width - left)
            padded, goals = np.zeros((len(sums), LANES)), np.zeros(LANES)
            padded[:, :count], goals[:count] = sums[:, own], _TOLERANCE * squares[own]
            if (found := method(padded, goals)) is not None:
                effects[:, own] = found[:, :count]
                pending.remove(left)

        share(functools.partial(attempt, self._iterate), sorted(pending), threads)
        if pending:  # levels that are linked in long chains, which also leave the factor sparse
            factor = self._factor()
            for left in sorted(pending):
                attempt(functools.partial(self._correct, factor), left)
        if pending:
            raise ConvergenceError(
                "the fixed effects did not converge. Do the weights span many orders of magnitude?"
            )
        return effects

    def _scaled(self, residuals: Matrix) -> Matrix:
        return residuals / self.weights[self._first :, None]

    @np.errstate(all="ignore")
    def _iterate(self, sums: Matrix, goals: Floats) -> Matrix | None:
        """Conjugate gradients on S. None as soon as their pace shows that they would take too long."""
        values, found = np.empty(sums.shape), np.zeros((len(sums) - self._first, LANES))
        residuals = sums[self._first :] - self._product(values, found, sums)
        direction, before, history = found, np.ones(LANES), []
        for step in range(_MOST_STEPS):
            scaled = self._scaled(residuals)
            errors = np.einsum("ij,ij->j", residuals, scaled)
            if not np.isfinite(errors).all():
                break
            if not (is_open := errors > goals).any():
                return self._complete(values, found, sums) if step else values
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

    def _correct(self, factor: Any, sums: Matrix, goals: Floats) -> Matrix | None:
        """Iterative refinement, by a factor of S."""
        values, found = np.empty(sums.shape), np.zeros((len(sums) - self._first, LANES))
        for _ in range(_MOST_CORRECTIONS):
            residuals = sums[self._first :] - self._product(values, found, sums)
            if (np.einsum("ij,ij->j", residuals, self._scaled(residuals)) <= goals).all():
                return values
            found += factor.solve(residuals)
        return None

    def _complete(self, values: Matrix, others: Matrix, sums: Matrix) -> Matrix:
        """Fill `values` with the other effects, and the first effect that fits its `sums` beside them."""
        values[self._first :] = others
        fit_first(
            self._cells.codes, self._count, self._cells.weights, self.weights[: self._first], sums, values
        )
        return values

    def _product(self, values: Matrix, others: Matrix, sums: Matrix) -> Matrix:
        """B'W times the fitted values of `_complete`. With no sums, that is S `others`."""
        self._complete(values, others, sums)
        add_to_others(
            self._cells.codes, self._count, self._cells.weights, values, result := np.zeros(others.shape)
        )
        return result

    def _schur(self) -> tuple[Any, Any]:
        """S, and the mean of B's rows in each level of A, as sparse matrices."""
        from scipy import sparse

        (codes, weights, _), first, others = self._cells, self._first, self._count - 1
        levels, rows = (codes[:, 1 : self._count] - first).ravel(), np.arange(len(codes) + 1)
        dummies = sparse.csr_array(
            (np.ones(len(levels)), levels, rows * others), (len(codes), len(self.weights) - first)
        )
        weighted = sparse.csr_array((weights.repeat(others), levels, dummies.indptr), dummies.shape)
        sums = (
            sparse.csc_array((np.ones(len(codes)), codes[:, 0].copy(), rows), (first, len(codes))).tocsr()
            @ weighted
        )
        means = sparse.diags_array(1 / self.weights[:first]) @ sums
        return dummies.T.tocsr() @ weighted - sums.T.tocsr() @ means, means.tocsr()

    def _factor(self) -> Any:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        matrix = (self._schur()[0] + sparse.diags_array(_RIDGE * self.weights[self._first :])).tocsc()
        return splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def leverages(self) -> "EffectLeverages":
        first, roots = self._first, np.sqrt(self.weights[self._first :])
        if self._count == 1:
            return EffectLeverages(1 / self.weights)
        require_few_links(len(roots))
        from scipy.linalg import lapack

        schur, means = self._schur()
        matrix = schur.toarray()
        matrix /= roots
        matrix /= roots[:, None]
        factor, order, rank, _ = lapack.dpstrf(matrix.T, tol=1e-11, overwrite_a=True)
        kept, inverse = order[:rank] - 1, np.zeros(matrix.shape)
        if rank:  # the other levels are references, whose effects are zero
            upper = np.triu(lapack.dpotri(factor[:rank, :rank])[0]) / roots[kept] / roots[kept, None]
            inverse[np.ix_(kept, kept)] = upper + np.triu(upper, 1).T
        linked = means.indptr.astype(np.int64), means.indices.astype(np.int32), means.data, inverse
        project_levels(*linked, own := np.empty(first))
        return EffectLeverages(own + 1 / self.weights[:first], linked)


def require_few_links(levels: int) -> None:
    if levels > MOST_LINKED:
        raise ValueError(
            f"exact leverage allows {MOST_LINKED:,} levels beside the largest effect, but there are "
            f"{levels:,}. "
            'For standard errors, use cov_type="HC1" or cluster=.'
        )
    require_memory(40 * levels**2, f"the leverage of {levels:,} linked levels", "Absorb fewer effects.")


class EffectLeverages(NamedTuple):
    """What the effects add to a row's leverage: 1 / W of its first level, and q' S^-1 q for the others."""

    by_level: Floats
    linked: Any = None

    def of(self, chunk: Chunk, codes: NDArray[np.int32]) -> Floats:
        leverages = self.by_level[codes[:, 0]]
        if self.linked:
            starts, levels, shares, inverse = (np.require(each, None, "W") for each in self.linked)
            add_leverages(codes, starts, levels, shares, inverse, leverages)
        counts = 1.0 if chunk.fweights is None else as_floats(chunk.fweights)[:, 0] != 0
        return leverages * counts * (1.0 if chunk.aweights is None else as_floats(chunk.aweights)[:, 0])
