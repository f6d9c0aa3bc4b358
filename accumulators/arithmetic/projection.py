"""Per-row linear results of a chunk: predictions, residuals, leverage and the like."""

from typing import Any, NamedTuple

import numpy as np

from chanford.accumulators.arithmetic.choice import kernels_for
from chanford.kernels.jit import Floats, Matrix
from chanford.sources import Chunk
from chanford.sources.chunks.chunk import reads_devices

_NO_VALUES, _NO_MATRIX = np.empty(0), np.empty((0, 0))


class Projection(NamedTuple):
    """With z = row - origin: `a * (base + |z @ whitener|^2)`, and `offsets + z @ matrix`.

    Either matrix may have fewer rows than the chunk has columns. Omitted rows give NaN.
    """

    origin: Matrix  # (2, columns): the values above their remainders
    whitener: Matrix = _NO_MATRIX
    base: float = 0.0
    matrix: Matrix = _NO_MATRIX
    offsets: Floats = _NO_VALUES

    @reads_devices
    def squares(self, chunk: Chunk, out: Floats) -> None:
        self.both(chunk, out, _NO_MATRIX)

    @reads_devices
    def products(self, chunk: Chunk, out: Any) -> None:
        kernels_for(chunk).project(chunk, self, _NO_VALUES, out.reshape(chunk.rows, self.matrix.shape[1]))

    def both(self, chunk: Chunk, squares: Floats, products: Matrix) -> None:
        """Fill `squares`, shape (rows,), and `products`, shape (rows, outputs), in one reading."""
        kernels_for(chunk).project(chunk, self, squares, products)


class LinearFunction(NamedTuple):
    """A fit of p predictors to k targets, whatever found it."""

    params: Matrix  # (k, 1 + p). Slot 0 is the intercept's, and holds 0 if there is none.
    origin: Matrix  # (2, p + k): a point of [X y] on the fit and near the data, as pairs
    intercept: bool

    def predictions(self) -> Projection:
        coef = self.params[:, 1:].T
        return Projection(self.origin, matrix=coef, offsets=self.origin[0, len(coef) :])

    def residuals(self) -> Projection:
        """For chunks that hold y."""
        matrix = np.vstack([-self.params[:, 1:].T, np.eye(len(self.params))])
        return Projection(self.origin, matrix=matrix, offsets=np.zeros(len(self.params)))
