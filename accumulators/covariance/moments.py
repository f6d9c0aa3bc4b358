"""Means and scatter: the summary behind `Variance` and `Covariance`."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.core.summary import OVERFLOW, Summary
from chanford.accumulators.covariance.removal_error import Rounding
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.least_squares.solve import input_noise
from chanford.kernels.states import scatter
from chanford.kernels.states.chan import COUNT, DIVISOR, MEAN, OMITTED, SPLIT, WEIGHT
from chanford.kernels.states.long_numbers import EXACT, resolution_of_dtype

FLOAT64_RESOLUTION = 2.0**-52


class Moments(Summary):
    """One state for a covariance, or one for each column for variances."""

    __slots__ = ("resolution", "rounding")

    def __init__(
        self, states: Matrix, rounding: Rounding | None = None, resolution: Floats | None = None
    ) -> None:
        self.states = states
        self.rounding = rounding  # what removals may have cost
        self.resolution = resolution  # that of the coarsest dtype of each column; None if all were float64

    @classmethod
    def from_scatter(cls, totals: Matrix, mean: Matrix, scatters: Matrix) -> Self:
        """From each state's fields before the mean, its mean (k, d) and its dense scatter (k, d, d)."""
        count, width = mean.shape
        states = scatter.new_stack(count, width)
        upper = scatters[:, *np.triu_indices(width)]
        states[:, COUNT:MEAN] = totals[:, COUNT:MEAN]
        states[:, MEAN : MEAN + width] = mean
        states[:, MEAN + 2 * width :][:, : upper.shape[1]] = upper
        return cls(states, resolution=np.full(width, EXACT) if count == 1 else None)

    def copy(self) -> Self:
        return type(self)(self.states.copy(), self.rounding, self.resolution)

    def emptied(self) -> Self:
        return type(self)(super().emptied().states)

    def absorb(self, other: Self) -> Self:
        if not (self.resolution is other.resolution is None):
            self.resolution = np.maximum(self._resolution_of_rows(), other._resolution_of_rows())
        if not self._merge_states(other):
            raise ValueError(OVERFLOW)
        if other.rounding:
            self.rounding = other.rounding.plus(self.rounding)
        return self

    def _merge_states(self, other: "Moments") -> bool:
        return scatter.merge_stacks(self.states, other.states)

    def _resolution_of_rows(self) -> Floats:
        if self.resolution is not None:
            return self.resolution
        return np.full(self.width, EXACT if self.is_empty() else FLOAT64_RESOLUTION)

    def has_seen(self, dtype: np.dtype[Any]) -> bool:
        """Whether rows of this dtype would leave the resolution as it is."""
        known = FLOAT64_RESOLUTION if self.resolution is None else self.resolution[0]
        return resolution_of_dtype(dtype) <= known or len(self.states) > 1  # variances have no rank

    def relative_noise(self) -> Floats:
        """How much of each column's spread may be the rounding that its values came with."""
        sizes, weight = np.sqrt(self.squares()), float(self.states[0, WEIGHT])
        levels = weight**0.5 * abs(self.means())
        return input_noise(sizes, levels, self._resolution_of_rows(), weight, self.width) / (
            sizes + (sizes == 0)
        )

    def step(self, row: Floats, frequency: float, precision: float) -> bool:
        return scatter.step_stack(self.states, row, frequency, precision)

    def take(self, columns: list[int]) -> Self:
        rounding, width = self.rounding and self.rounding.take(columns), self.width
        if width == 1:
            return type(self)(self.states[columns], rounding, self.resolution)
        kept, states = np.array(columns), scatter.new_stack(1, len(columns))
        down, across = (kept[side] for side in np.triu_indices(len(kept)))
        entries = self._position(np.minimum(down, across), np.maximum(down, across))
        remainders = entries + scatter.entry_count(width, 0)
        states[0, 1:] = self.states[0, np.r_[1:MEAN, MEAN + kept, MEAN + width + kept, entries, remainders]]
        return type(self)(states, rounding, None if self.resolution is None else self.resolution[kept])

    def _position(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return scatter.row_start(i, self.width, 0) + j

    def squares(self) -> Floats:
        """The scatter's diagonal."""
        columns = np.arange(self.width)
        return self.states[:, self._position(columns, columns)].ravel()

    def per_column(self, field: int) -> Floats:
        return np.repeat(self.states[:, field], self.width)

    def variances(self, ddof: float) -> Floats:
        variances = np.empty(len(self.states) * self.width)
        scatter.read_variances(self.states, ddof, variances)
        return variances

    def covariance(self, ddof: float) -> Matrix:
        width, split = self.width, int(self.states[0, SPLIT])
        matrix = np.empty((split, width - split) if split else (width, width))
        scatter.read_covariance(self.states, ddof, matrix)
        return matrix

    def correlation(self) -> Matrix:
        matrix = np.empty((self.width, self.width))
        scatter.read_correlation(self.states, matrix)
        return matrix

    def without(self, other: Self) -> Self:
        """The moments of the rows that are not in `other`: Chan's combine with negative weights."""
        negative, body = other.copy(), MEAN + 2 * self.width
        negative.states[:, DIVISOR] -= 2 * other.states[:, WEIGHT]
        negative.states[:, OMITTED:DIVISOR] *= -1
        negative.states[:, body:] *= -1
        rest = self.copy().absorb(negative)
        states, plain = rest.states, self._lacks_precisions() & other._lacks_precisions()
        states[plain, DIVISOR], states[plain, DIVISOR + 1] = states[plain, WEIGHT] - 1, 0
        rounding = Rounding.of_removal(
            other.per_column(WEIGHT),
            np.repeat(np.where(plain, 0, self.states[:, WEIGHT]), self.width),
            self.squares() - rest.squares(),
            self.means(),
            rest.means(),
        ).plus(rest.rounding)

        # The count tells when no row or one row is left, however much was rounded on the way.
        slack = self._count_slack()
        if (states[:, COUNT] < -slack).any():
            raise ValueError("cannot remove more rows than were added")
        none_left, one_left = states[:, COUNT] <= slack, states[:, COUNT] == 1
        none_left &= self._matches(other)
        # Fractional frequencies can also add up to 1, but they leave a scatter.
        one_left &= rounding.explains(rest.squares(), rest.means()).reshape(len(states), -1).all(axis=1)
        states[:, OMITTED] = np.maximum(states[:, OMITTED], 0)
        states[none_left, COUNT:] = states[one_left, body:] = states[one_left, DIVISOR:MEAN] = 0
        rest.rounding = rounding.cleared(
            np.repeat(none_left, self.width), np.repeat(one_left, self.width), rest.means()
        )
        rest.check_precision()
        if not rest._is_possible() and self._is_possible():
            raise ValueError(
                "cannot remove these rows: they were never added, since no data has what is left"
            )
        return rest

    def _is_possible(self) -> bool:
        """Whether the scatter is positive semidefinite, to the digits that removal keeps."""
        if self.width == 1:
            return True
        spreads = np.sqrt(np.maximum(self.squares(), 0))
        scales = 1 / np.where(spreads > 0, spreads, np.inf)
        rows, columns = np.triu_indices(self.width)
        correlations = np.zeros((self.width, self.width))  # not `correlation`, which clips them to 1
        correlations[columns, rows] = (
            self.states[0, self._position(rows, columns)] * scales[rows] * scales[columns]
        )
        np.fill_diagonal(correlations, 1 + 1e-7 * self.width)
        try:
            np.linalg.cholesky(correlations)
        except np.linalg.LinAlgError:
            return False
        return True

    def _matches(self, other: Self) -> NDArray[np.bool_]:
        """Whether each state has the weight and spread of the other's, to the digits that removal keeps."""
        ours, theirs = (np.c_[m.states[:, WEIGHT], m.squares().reshape(-1, m.width)] for m in (self, other))
        return np.isclose(ours, theirs, rtol=1e-7, atol=0).all(axis=1)

    def _lacks_precisions(self) -> NDArray[np.bool_]:
        """Whether each state's aweights were all 1, so that its divisor is its weight less 1."""
        count, weight, divisor = self.states[:, [COUNT, WEIGHT, DIVISOR]].T
        return (weight == count) & (abs(weight - 1 - divisor) <= 1e-15 * (weight + 1))

    def _count_slack(self) -> Floats:
        """How far from 0 each state's count may end when all its rows go. Whole counts are exact."""
        count, weight = self.states[:, [COUNT, WEIGHT]].T
        earlier = (
            self.rounding.weights[:: self.width] / np.where(weight > 0, weight, 1) if self.rounding else 0
        )
        return np.minimum((1e-14 + earlier) * count, 0.5)

    def check_precision(self) -> None:
        """Raise PrecisionError if removals have left under 8 digits."""
        if self.rounding:
            count, weight, divisor = map(self.per_column, (COUNT, WEIGHT, DIVISOR))
            self.rounding.check(count, weight, divisor, self.means(), self.squares())
