"""The kernels for rows on a GPU. They decline what only the host can take or explain."""

from typing import Any

import numpy as np

from chanford.kernels.cuda import gram, least_squares, sums
from chanford.kernels.cuda.runtime import Declined
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.states.views import States
from chanford.sources import Chunk
from chanford.sources.chunks.long_numbers import long_part


def column_states(chunk: Chunk, spread: bool) -> Matrix:
    return _unless_long(chunk, sums.column_states(chunk.device))


def scatter_states(chunk: Chunk, split: int) -> Matrix:
    return _unless_long(chunk, gram.scatter_states(chunk.device, split))


def triangle_states(chunk: Chunk) -> Matrix:
    return _unless_long(chunk, least_squares.triangle_states(chunk.device))


def log_precision(chunk: Chunk, omitted: bool) -> float:
    return sums.weigh(chunk.device).sums.log_precision.item()


def project(chunk: Chunk, terms: Any, squares: Floats, products: Matrix) -> None:
    _decline_long(chunk, terms.origin[0])
    origin = terms.origin[:, : chunk.width].flatten()
    whitener, matrix, offsets = map(np.ascontiguousarray, (terms.whitener, terms.matrix, terms.offsets))
    least_squares.project(chunk.device, origin, whitener, terms.base, squares, matrix, offsets, products)


def sum_residuals(chunk: Chunk, params: Matrix, mean: Floats, centre: Matrix) -> Matrix:
    _decline_long(chunk, centre[0])
    return least_squares.sum_residuals(chunk.device, params, mean)


def _unless_long(chunk: Chunk, states: Matrix) -> Matrix:
    _decline_long(chunk, np.nan_to_num(States(states).means()))
    return states


def _decline_long(chunk: Chunk, point: Floats) -> None:
    """Only the host takes an origin off long numbers."""
    if long_part(chunk, point) is not None:
        raise Declined
