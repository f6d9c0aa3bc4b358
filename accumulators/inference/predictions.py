"""What a fit does to a chunk beyond a plain projection: limits of predictions, and moments of residuals."""

from typing import Any, NamedTuple

import numpy as np

from chanford.accumulators.arithmetic.projection import Projection
from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.covariance.passes import column_moments
from chanford.accumulators.inference.sandwich import Sandwich
from chanford.kernels.jit import Floats
from chanford.kernels.states.scatter import new_stack
from chanford.sources import Chunk, Schema
from chanford.sources.chunks.chunk import as_floats, reads_sparse
from chanford.sources.chunks.roles import WEIGHTS
from chanford.sources.chunks.selection import pieces


class Limits(NamedTuple):
    """Fitted values, less and plus `critical` standard deviations."""

    predictions: Projection
    whitening: Projection
    sandwich: Sandwich | None
    scales: Floats  # each target's error variance
    critical: float
    observed: bool  # whether a new observation's own error counts

    @reads_sparse
    @np.errstate(all="ignore")
    def fill(self, chunk: Chunk, out: Any) -> None:
        targets, size = len(self.scales), self.whitening.matrix.shape[1]
        out = out.reshape(chunk.rows, targets, 2)
        for rows, piece in pieces(chunk, max(256, (1 << 17) // size) if self.sandwich else 1 << 15):
            precisions = 1.0 if piece.aweights is None else as_floats(piece.aweights)
            leverage, fitted = np.empty(piece.rows), np.empty((piece.rows, targets))
            self.predictions.both(piece, leverage, fitted)
            if self.sandwich:
                self.whitening.products(piece, whitened := np.empty((piece.rows, size)))
                variances = self.sandwich.variances(whitened).T
            else:
                variances = self.scales * leverage[:, None] / precisions
            margins = self.critical * np.sqrt(variances + self.observed * self.scales / precisions)
            out[rows, :, 0], out[rows, :, 1] = fitted - margins, fitted + margins


@reads_sparse
def product_moments(projection: Projection, chunk: Chunk) -> Moments:
    """The weighted moments of each of the projection's products."""
    outputs = projection.matrix.shape[1]
    total = Moments(new_stack(outputs, 1))
    for _, piece in pieces(chunk):
        products = np.empty((piece.rows, outputs))
        projection.products(piece, products)
        weights = {kind: piece.roles[kind] for kind in WEIGHTS if kind in piece.roles}
        rows = Chunk([products], Schema((outputs,)), None, weights, piece.offset, piece.omit)
        total.absorb(column_moments(rows))
    return total
