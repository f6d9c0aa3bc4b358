"""Per-row linear results of a chunk: predictions, residuals, leverage and the like."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from chanford.accumulators.arithmetic.choice import kernels_for
from chanford.kernels.jit import Floats, Integers, Matrix
from chanford.sources import Chunk
from chanford.sources.chunks.chunk import as_floats, reads_devices
from chanford.sources.chunks.long_numbers import about, row_weights
from chanford.sources.chunks.selection import dense_pieces, pieces, with_columns

_FEW_TARGETS = 16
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
    far: Integers | None = None  # the columns whose origin is beyond their spread, if that is known
    # If not None, the matrix has no rows for y. These of its columns, less their origin, join the products.
    targets: Any = None
    by_cell: bool = False  # whether a gap in one of those leaves the rest of its row as it is

    @reads_devices
    def squares(self, chunk: Chunk, out: Floats) -> None:
        self.both(chunk, out, _NO_MATRIX)

    @reads_devices
    def products(self, chunk: Chunk, out: Any) -> None:
        out = out.reshape(chunk.rows, self.matrix.shape[1])
        if self.targets is None:
            kernels_for(chunk).project(chunk, self, _NO_VALUES, out)
        else:
            self._add_targets(chunk, out)

    @np.errstate(all="ignore")
    def _add_targets(self, chunk: Chunk, out: Matrix) -> None:
        if chunk.device:
            from chanford.kernels.cuda.runtime import Declined

            raise Declined
        p = len(self.matrix)
        predictors = with_columns(chunk, 0, p)
        try:
            kernels_for(predictors).project(
                predictors, self._replace(origin=self.origin[:, :p]), _NO_VALUES, out
            )
        except ValueError:
            _refuse(chunk)
        origin = np.empty(self.origin[:, p:].shape)
        origin[:, self.targets] = self.origin[:, p:]
        for rows, piece in pieces(with_columns(chunk, p, chunk.width), 1 + (1 << 16) // out.shape[1]):
            piece, (high, low) = about(piece, origin)
            values = np.hstack([as_floats(array) for array in piece.arrays])
            out[rows] += ((values - high) - low)[:, self.targets]
            if (odd := ~np.isfinite(values)).any():
                if (np.isinf(values) if chunk.omit else odd)[
                    row_weights(with_columns(piece, 0, 0)) > 0
                ].any():
                    _refuse(chunk)
                if not self.by_cell:
                    out[rows][odd.any(axis=1)] = np.nan

    def both(self, chunk: Chunk, squares: Floats, products: Matrix) -> None:
        """Fill `squares`, shape (rows,), and `products`, shape (rows, outputs), in one reading."""
        kernels_for(chunk).project(chunk, self, squares, products)


def _refuse(chunk: Chunk) -> NoReturn:
    for _, piece in dense_pieces(chunk) if chunk.is_sparse else pieces(chunk):
        piece.check()
    raise chunk.overflow()


def far_columns(means: Floats, variances: Floats) -> Integers:
    """Those that sparse kernels have to centre. A column that is mostly zero is never among them."""
    return np.flatnonzero(abs(means) > np.sqrt(variances))


def has_many_targets(predictors: int, targets: int) -> bool:
    """Whether a matrix of all pairs of targets would outweigh what a fit needs."""
    return targets > max(_FEW_TARGETS, predictors)


class LinearFunction(NamedTuple):
    """A fit of p predictors to k targets, whatever found it."""

    params: Matrix  # (k, 1 + p). Slot 0 is the intercept's, and holds 0 if there is none.
    origin: Matrix  # (2, p + k): a point of [X y] on the fit and near the data, as pairs
    intercept: bool
    far: Callable[[], Integers | None] = type(None)  # as in `Projection`, found when it is needed

    def predictions(self) -> Projection:
        coef = self.params[:, 1:].T
        return Projection(self.origin, matrix=coef, offsets=self.origin[0, len(coef) :], far=self.far())

    def residuals(self, by_cell: bool = False) -> Projection:
        """For chunks that hold y."""
        targets, coef = len(self.params), self.params[:, 1:].T
        if by_cell or has_many_targets(len(coef), targets):
            return Projection(
                self.origin,
                matrix=-coef,
                offsets=np.zeros(targets),
                far=self.far(),
                targets=slice(None),
                by_cell=by_cell,
            )
        matrix = np.vstack([-self.params[:, 1:].T, np.eye(len(self.params))])
        return Projection(self.origin, matrix=matrix, offsets=np.zeros(targets), far=self.far())
