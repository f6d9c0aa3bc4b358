"""Means and scatter: the summary behind `Variance` and `Covariance`."""

from typing import Any, Self

import numpy as np

from chanford.accumulators.core.summary import OVERFLOW, Summary
from chanford.accumulators.covariance.removal_error import Rounding
from chanford.accumulators.saving.fields import Fields, checked_floats, checked_states, require_that
from chanford.kernels.blocks.long_numbers import EXACT, resolution_of_dtype
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.least_squares.solve import input_noise
from chanford.kernels.states import scatter
from chanford.kernels.states.views import Scatters

FLOAT64_RESOLUTION = 2.0**-52
_COARSE_ERROR = 1e-6  # of a correlation from float32 products


class Moments(Summary, Scatters):
    """One state for a covariance, or one for each column for variances."""

    __slots__ = ("is_coarse", "resolution", "rounding", "whitener")

    def __init__(
        self,
        states: Matrix,
        rounding: Rounding | None = None,
        resolution: Floats | None = None,
        is_coarse: bool = False,
    ) -> None:
        self.states = states
        self.rounding = rounding  # what removals may have cost
        self.resolution = resolution  # that of the coarsest dtype of each column; None if all were float64
        self.is_coarse = is_coarse  # whether some products may have been float32
        self.whitener: tuple[float, Matrix] | None = None  # the last that was asked for, after its ddof

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.states, self.rounding, self.resolution, self.is_coarse)

    @classmethod
    def from_scatter(cls, counts: Floats, means: Matrix, scatters: Matrix) -> Self:
        """From each state's count, its mean (k, d) and its dense scatter (k, d, d)."""
        resolution = np.full(means.shape[1], EXACT) if len(means) == 1 else None
        return cls(cls.from_dense(counts, means, scatters), resolution=resolution)

    @classmethod
    def from_fields(cls, fields: Fields, width: int, count: int = 1) -> Self:
        require_that(count * width, "there are no columns")
        moments = cls(checked_states(fields["states"], count, width, scatter.scatter_size(width, 0)))
        require_that(isinstance(fields["coarse"], bool), "coarse is neither true nor false")
        moments.is_coarse = fields["coarse"]
        if fields["resolution"] is not None:
            moments.resolution = checked_floats(fields["resolution"], width)
        if (bounds := fields["rounding"]) is not None:
            arrays = (checked_floats(bounds[name], count * width, finite=False) for name in Rounding._fields)
            moments.rounding = Rounding(*arrays)
        return moments

    def to_fields(self) -> Fields:
        rounding = self.rounding and self.rounding._asdict()
        return {
            "states": self.states,
            "rounding": rounding,
            "resolution": self.resolution,
            "coarse": self.is_coarse,
        }

    def copy(self) -> Self:
        return type(self)(self.states.copy(), self.rounding, self.resolution, self.is_coarse)

    def emptied(self) -> Self:
        return type(self)(super().emptied().states)

    def absorb(self, other: Self) -> Self:
        if not (self.resolution is other.resolution is None):
            self.resolution = np.maximum(self._resolution_of_rows(), other._resolution_of_rows())
        if not scatter.merge_stacks(self.states, other.states):
            raise ValueError(OVERFLOW)
        self.is_coarse |= other.is_coarse
        if other.rounding:
            self.rounding = other.rounding.plus(self.rounding)
        return self

    def _resolution_of_rows(self) -> Floats:
        if self.resolution is not None:
            return self.resolution
        return np.full(self.width, EXACT if self.is_empty() else FLOAT64_RESOLUTION)

    def has_seen(self, dtype: np.dtype[Any]) -> bool:
        """Whether rows of this dtype would leave the resolution as it is."""
        known = FLOAT64_RESOLUTION if self.resolution is None else self.resolution[0]
        return resolution_of_dtype(dtype) <= known or len(self.states) > 1  # variances have no rank

    def relative_noise(self) -> Floats:
        """How much of each column's spread may be rounding: that of its values, and of float32 products."""
        return relative_noise(self, self._resolution_of_rows(), self.is_coarse)

    def step(self, row: Floats, frequency: float, precision: float) -> bool:
        return scatter.step_stack(self.states, row, frequency, precision)

    def take(self, columns: list[int]) -> Self:
        rounding, width = self.rounding and self.rounding.take(columns), self.width
        if width == 1:
            return type(self)(self.states[columns], rounding, self.resolution, self.is_coarse)
        resolution = None if self.resolution is None else self.resolution[columns]
        return type(self)(self.states_of_columns(columns), rounding, resolution, self.is_coarse)

    def shrunk(self, amount: float) -> "Moments":
        """Moments whose scatter has moved by `amount` towards a multiple of the identity with its trace."""
        twin = self.copy()
        if amount:
            twin.resolution = np.full(self.width, EXACT)
        twin.bodies[:] *= 1 - amount
        twin.add_to_diagonal(amount * (self.squares() / self.width).sum())
        return twin

    def variances(self, ddof: float) -> Floats:
        variances = np.empty(len(self.states) * self.width)
        scatter.read_variances(self.states, ddof, variances)
        return variances

    def covariance(self, ddof: float) -> Matrix:
        width, split = self.width, self.split
        matrix = np.empty((split, width - split) if split else (width, width))
        scatter.read_covariance(self.states, ddof, matrix)
        return matrix

    def correlation(self) -> Matrix:
        matrix = np.empty((self.width, self.width))
        scatter.read_correlation(self.states, matrix)
        return matrix

    def check_precision(self) -> None:
        """Raise PrecisionError if removals have left under 8 digits."""
        if self.rounding:
            count, weight, divisor = np.repeat([self.counts, self.weights, self.divisors], self.width, axis=1)
            self.rounding.check(count, weight, divisor, self.means(), self.squares())


def relative_noise(moments: Moments, resolution: Floats, is_coarse: bool) -> Floats:
    """`Moments.relative_noise`, for any moments whose columns have the same rows."""
    sizes, weight, width = np.sqrt(moments.squares()), moments.weight, len(resolution)
    noise = input_noise(sizes, weight**0.5 * abs(moments.means()), resolution, weight, width) / (
        sizes + (sizes == 0)
    )
    # Independent errors in the entries move an eigenvalue by the root of their number in a row.
    return np.hypot(noise, (is_coarse * _COARSE_ERROR * (1 + width**0.5 / 4)) ** 0.5)
