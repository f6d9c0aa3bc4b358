"""The middle of a sandwich, and the sums of scores that it is made from."""

from typing import NamedTuple

import numpy as np

from chanford.accumulators.arithmetic.projection import Projection
from chanford.accumulators.least_squares.passes import quick_triangle
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.kernels.jit import Floats, Integers, Matrix
from chanford.kernels.least_squares import scores as kernels
from chanford.kernels.least_squares.scores import SCORE
from chanford.sources import Chunk, Schema
from chanford.sources.chunks.long_numbers import about


class Middle(NamedTuple):
    root: Matrix  # of the Gram matrix, with 1 + p columns
    clusters: int = 0
    blind: Matrix | None = None
    is_whitened: bool = False


def triangle_of(rows: Matrix, repeats: Floats | None = None) -> Triangle:
    weights = {} if repeats is None else {"fweights": repeats[:, None]}
    return quick_triangle(Chunk([rows], Schema(rows.shape[1:]), roles=weights))


def sum_scores(residuals: Projection, chunk: Chunk, slots: Integers, count: int) -> Matrix:
    """For each of `count` slots, the weight of its rows and then the sum of their scores."""
    p, (chunk, origin) = chunk.schema.width, about(chunk, residuals.origin)
    sums = np.zeros((count, kernels.sums_width(p)))
    if not kernels.add_scores(chunk.layout(), origin.flatten(), residuals.matrix.flatten(), slots, sums):
        chunk.refuse()
    return np.ascontiguousarray(sums[:, : SCORE + 1 + p])
