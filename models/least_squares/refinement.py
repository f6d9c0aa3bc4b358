"""Refining a least squares solution by reading the data again.

Residuals and X'W r are formed in twice the working precision, and the correction comes through R
(Bjorck's corrected seminormal equations). Each step gains the digits that R itself has, so one or two
reach the exact solution for the float64 inputs.
"""

import functools

import numpy as np

from chanford.accumulators.arithmetic.choice import kernels_for
from chanford.accumulators.arithmetic.dense import add_residual_sums
from chanford.accumulators.least_squares.solution import Solution
from chanford.accumulators.least_squares.trapezoid import Trapezoid
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.least_squares.correction import correct
from chanford.kernels.least_squares.solve import ROUNDOFF
from chanford.sources import Chunk, Source
from chanford.sources.chunks.chunk import reads_devices

_CHEAP_VALUES = 1 << 16  # up to here, always refine
_GOOD_ENOUGH, _CONVERGED = 1e-11, 1e-14  # relative errors: to leave larger data alone, and to stop
_MOST_STEPS = 5


def refined(solution: Solution, source: Source) -> Solution:
    """The solution, refined if that is cheap or if it may have under 11 correct digits."""
    cheap = (
        source.rows is not None
        and source.rows * (source.width if _is_many(solution) else source.schema.width) <= _CHEAP_VALUES
    )
    if not source.repeatable or not (cheap or _may_err_by(_GOOD_ENOUGH, solution)):
        return solution
    previous = np.inf
    for _ in range(_MOST_STEPS):
        better, moves, change = _step(solution, source)
        if not (move := moves.max()) < previous:  # nothing is left to gain, or the products overflowed
            break
        solution, previous = better, move
        if change <= _GOOD_ENOUGH or not _may_err_by(_CONVERGED, solution, moves):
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
    if _is_many(solution):  # some of them are bound to be near zero, so their standard errors set the scale
        sizes = np.maximum(sizes, np.sqrt(solution.ssr / solution.triangle.count))
    if moves is None:
        errors = ROUNDOFF * condition * (sizes + norms[p:] + condition * np.sqrt(solution.ssr))
    else:
        errors = 8 * ROUNDOFF * condition**2 * moves
    reach = np.linalg.norm(solution.origin[0, :p] / np.where(norms[:p] > 0, norms[:p], np.inf))
    intercepts = np.maximum(abs(solution.params[:, 0]), np.sqrt(solution.ssr) * reach * solution.base**0.5)
    return bool(((errors > tolerance * sizes) | (errors * reach > tolerance * intercepts)).any())


def _is_many(solution: Solution) -> bool:
    return isinstance(solution.triangle, Trapezoid)


def _step(solution: Solution, source: Source) -> tuple[Solution, Floats, float]:
    """The corrected solution, how far each target's fitted values moved, and the largest relative change."""
    mean, params = solution.origin[:, : solution.predictors].flatten(), solution.params.copy()
    pairs = source.reduce(
        functools.partial(_sum_residuals, solution.params, mean, solution.triangle.mean_pair()),
        add_residual_sums,
    )
    out = np.empty((2, len(params)))
    change = correct(pairs.copy(), solution.whitener, mean, solution.base, solution.ridge, params, out)
    return solution._replace(params=params, ssr=out[0]), out[1], change


@reads_devices
def _sum_residuals(params: Matrix, mean: Floats, centre: Matrix, chunk: Chunk) -> Matrix:
    return kernels_for(chunk).sum_residuals(chunk, params, mean, centre)
