"""What deleting one row would do to a fit, in closed form (Belsley, Kuh and Welsch, 1980)."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from chanford.accumulators.arithmetic.projection import Projection
from chanford.accumulators.least_squares.solution import Solution
from chanford.accumulators.least_squares.triangle import require_room
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.least_squares.cholesky import MOST_INFLATION
from chanford.kernels.least_squares.solve import ROUNDOFF
from chanford.sources import Chunk
from chanford.sources.chunks.chunk import as_floats

_ABSORBED_ERROR = 1e-9  # in the leverage of fixed effects


class Model(NamedTuple):
    """What the formulas need of a fit to one target."""

    projection: Projection  # leverage; the residual; then, if wanted, (X'WX)^-1 x over the errors' roots
    scale: float
    df_resid: float
    rank: int
    leverage_error: float

    @classmethod
    def of(cls, solution: Solution, scale: float, df_resid: float, dfbetas: bool) -> "Model":
        projection = solution.residuals()
        if dfbetas:
            require_room(solution.predictors)
            first = 1 - solution.intercept
            root = solution.root()[first:] / np.sqrt(solution.variances[first:, None])
            directions = np.vstack([solution.whitener @ root[:, 1:].T, np.zeros(len(root))])
            projection = projection._replace(
                matrix=np.hstack([projection.matrix, directions]),
                offsets=np.r_[0, solution.base**0.5 * root[:, 0]],
            )
        # Cholesky's route errs by the inflation, which it limits, and Householder's by its square root.
        inflation = 1 + float(solution.inflation().sum())
        error = 64 * ROUNDOFF * max(min(inflation, MOST_INFLATION * solution.rank), inflation**0.5)
        error = max(error, _ABSORBED_ERROR) if solution.absorbed else error
        return cls(projection, scale, df_resid, solution.rank + solution.absorbed, error)


class Deletions:
    """The diagnostics of a chunk's rows. Read them with NumPy's floating-point warnings off."""

    def __init__(self, model: Model, chunk: Chunk) -> None:
        self._model = model
        self._precision = 1.0 if chunk.aweights is None else as_floats(chunk.aweights)[:, 0]
        self.leverage = np.empty(chunk.rows)
        self._products = np.empty((chunk.rows, model.projection.matrix.shape[1]))
        model.projection.both(chunk, self.leverage, self._products)
        self.residuals = self._products[:, 0]
        if "leverage" in chunk.roles:  # that of absorbed effects
            self.leverage += chunk.roles["leverage"]

    @cached_property
    def freedom(self) -> Floats:
        """1 - h. A row that decides its own fit leaves rounding here, and nothing to compare with."""
        freedom = 1 - self.leverage
        freedom[freedom <= self._model.leverage_error] = np.nan
        return freedom

    @cached_property
    def press_residuals(self) -> Floats:
        return self.residuals / self.freedom

    @cached_property
    def standardized(self) -> Floats:
        return self.residuals * np.sqrt(self._precision / (self._model.scale * self.freedom))

    @cached_property
    def _scale_ratio(self) -> Floats:
        """The error variance without the row, over that with it."""
        df = self._model.df_resid
        if df == np.inf:  # the variance is known
            return np.ones(len(self.leverage))
        return np.maximum(df - self.standardized**2, 0) / (df - 1 if df > 1 else np.nan)

    @cached_property
    def studentized(self) -> Floats:
        return self.standardized / np.sqrt(self._scale_ratio)

    @property
    def cooks_distance(self) -> Floats:
        return self.standardized**2 * self.leverage / (self._model.rank * self.freedom)

    @property
    def dffits(self) -> Floats:
        return self.studentized * np.sqrt(self.leverage / self.freedom)

    @property
    def covratio(self) -> Floats:
        return self._scale_ratio**self._model.rank / self.freedom

    @property
    def dfbetas(self) -> Matrix:
        return self._products[:, 1:] * (self.studentized * np.sqrt(self._precision / self.freedom))[:, None]
