"""Checking that rows are those of a fit, by their means and spreads and those of their residuals."""

import functools

import numpy as np

from chanford.accumulators.arithmetic.projection import Projection
from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.covariance.passes import column_moments
from chanford.accumulators.inference.predictions import product_moments
from chanford.accumulators.least_squares.solution import Solution
from chanford.kernels.jit import Floats
from chanford.sources import Chunk, Source
from chanford.sources.chunks.long_numbers import resolution_of
from chanford.sources.chunks.selection import present_rows

_TOLERANCE = 1e-9  # of a spread

type _Found = tuple[Moments, Moments, Floats]  # of the columns and of the residuals, and the resolution


def expecting_rows_of(solution: Solution, residuals: Projection, source: Source) -> Source:
    """The source, with a `reduce` that refuses other rows than the solution's. Their order is free."""
    return source.observed(
        functools.partial(_summarise, residuals), _merge, functools.partial(_check, solution)
    )


def _summarise(residuals: Projection, chunk: Chunk) -> _Found:
    whole_rows = chunk.omitting(~present_rows(chunk)) if chunk.omit else chunk
    return column_moments(whole_rows), product_moments(residuals, chunk), resolution_of(chunk)


def _merge(ours: _Found, theirs: _Found) -> _Found:
    return ours[0].absorb(theirs[0]), ours[1].absorb(theirs[1]), np.maximum(ours[2], theirs[2])


def _check(solution: Solution, found: _Found) -> None:
    (columns, residuals, resolution), triangle, p = found, solution.triangle, solution.predictors
    if not np.isclose(weight := columns.weight, triangle.weight, rtol=_TOLERANCE, atol=0):
        raise ValueError(
            "sandwich errors need exactly the rows of the fit, whose weights sum to "
            f"{triangle.weight:,.12g}, but those given sum to {weight:,.12g}"
        )
    means, spreads = triangle.means(), np.sqrt(triangle.squares() / weight)
    rounding = 4 * np.maximum(np.maximum(resolution, triangle.resolution), 2.0**-52) * (abs(means) + spreads)
    slack = _TOLERANCE * spreads + rounding
    gaps = np.maximum(abs(columns.means() - means), abs(np.sqrt(columns.variances(0)) - spreads))
    misfit = abs(np.sqrt(residuals.variances(0) + residuals.means() ** 2) - np.sqrt(solution.ssr / weight))
    if (gaps > slack)[:p].any() or (misfit > abs(solution.params[:, 1:]) @ slack[:p] + slack[p:]).any():
        raise ValueError(
            "sandwich errors need exactly the rows of the fit, but these have other values. "
            "Are the columns in the same order, and is y beside its own rows?"
        )
