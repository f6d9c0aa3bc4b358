"""Polishing a least squares solution by reading the data again.

Residuals and X'W r are formed in twice the working precision, and the correction comes through R
(Bjorck's corrected seminormal equations). Each step gains the digits that R itself has, so one or two
reach the exact solution for the float64 inputs.
"""

import functools
from fractions import Fraction

import numpy as np

from chanford.accumulators.least_squares.solution import Solution
from chanford.kernels.blocks.block import block_rows
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.least_squares import residual_sums as refine
from chanford.kernels.least_squares.correction import correct
from chanford.kernels.least_squares.solve import ROUNDOFF
from chanford.kernels.states.chan import two_sum
from chanford.sources import Chunk, Source
from chanford.sources.chunks.long_numbers import about, may_be_long
from chanford.sources.tables.other_arrays import reads_devices

_CHEAP_VALUES = 1 << 16  # up to here, always polish
_GOOD_ENOUGH, _POLISHED = 1e-11, 1e-14  # relative errors: to leave larger data alone, and to stop
_MOST_STEPS = 5


def refined(solution: Solution, source: Source) -> Solution:
    """The solution, polished if that is cheap or if it may have under 11 correct digits."""
    cheap = source.rows is not None and source.rows * source.schema.width <= _CHEAP_VALUES
    if not source.repeatable or not (cheap or _may_err_by(_GOOD_ENOUGH, solution)):
        return solution
    previous = np.inf
    for _ in range(_MOST_STEPS):
        better, moves, change = _step(solution, source)
        if not (move := moves.max()) < previous:  # nothing is left to gain, or the products overflowed
            break
        solution, previous = better, move
        if change <= _GOOD_ENOUGH or not _may_err_by(_POLISHED, solution, moves):
            break
    return solution


@np.errstate(all="ignore")
def _may_err_by(tolerance: float, solution: Solution, moves: Floats | None = None) -> bool:
    """Whether the relative error may exceed `tolerance`: as solved from R, or after a step of size `moves`.

    Coefficients are measured with every column scaled to unit length. The intercept inherits their
    errors, in proportion to how far the mean is from zero.
    """
    p, norms = solution.predictors, np.sqrt(solution.squares())
    condition = np.sqrt(solution.inflation().max(initial=1.0))
    sizes = np.linalg.norm(solution.params[:, 1:] * norms[:p], axis=1)
    if moves is None:
        errors = ROUNDOFF * condition * (sizes + norms[p:] + condition * np.sqrt(solution.ssr))
    else:
        errors = 8 * ROUNDOFF * condition**2 * moves
    reach = np.linalg.norm(solution.origin[0, :p] / np.where(norms[:p] > 0, norms[:p], np.inf))
    intercepts = np.maximum(abs(solution.params[:, 0]), np.sqrt(solution.ssr) * reach * solution.base**0.5)
    return bool(((errors > tolerance * sizes) | (errors * reach > tolerance * intercepts)).any())


def _step(solution: Solution, source: Source) -> tuple[Solution, Floats, float]:
    """The corrected solution, how far each target's fitted values moved, and the largest relative change."""
    mean, params = solution.origin[:, : solution.predictors].flatten(), solution.params.copy()
    pairs = source.reduce(
        functools.partial(_sum_residuals, solution.params, mean, solution.triangle.mean_pair()), _add_pairs
    )
    out = np.empty((2, len(params)))
    change = correct(pairs.copy(), solution.whitener, mean, solution.base, solution.ridge, params, out)
    return solution._replace(params=params, ssr=out[0]), out[1], change


@reads_devices
def _sum_residuals(params: Matrix, mean: Floats, centre: Matrix, chunk: Chunk) -> Matrix:
    if may_be_long(chunk):
        chunk, params, mean = _about_long_means(chunk, params, mean, centre)
    if chunk.device:
        from chanford.kernels.cuda.least_squares import sum_residuals

        return sum_residuals(chunk.device, params, mean)
    pairs = np.empty((len(params), 2 * (params.shape[1] + 1)))
    refine.sum_residuals(
        chunk.layout(), min(block_rows(chunk.width, chunk.rows), 256), params.copy(), mean.copy(), pairs
    )
    return pairs


def _about_long_means(
    chunk: Chunk, params: Matrix, mean: Floats, centre: Matrix
) -> tuple[Chunk, Matrix, Floats]:
    """The same residuals and gradient, from the chunk less the `centre` of its long numbers."""
    moved, rest = about(chunk, centre)
    if moved is chunk:
        return chunk, params, mean
    origin, params, p = (centre - rest)[0], params.copy(), params.shape[1] - 1
    for row, level in zip(params, origin[p:].tolist(), strict=True):
        terms = (
            Fraction(a) * Fraction(b) for a, b in zip(row.tolist(), [1, *origin[:p].tolist()], strict=True)
        )
        row[0] = float(sum(terms) - Fraction(level))
    return moved, params, mean - np.append(origin[:p], np.zeros(p))


@np.errstate(all="ignore")
def _add_pairs(pairs: Matrix, others: Matrix) -> Matrix:
    pairs[:, ::2], error = two_sum(pairs[:, ::2], others[:, ::2])
    pairs[:, 1::2] += others[:, 1::2] + error
    return pairs
