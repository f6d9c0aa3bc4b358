"""A running bound on the error that removing rows leaves behind.

Removal subtracts, so its errors are relative to what was there rather than to what is left, and they
add up from call to call. Checking each call alone would pass wrong answers.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.jit import Floats

_ERROR = 8 * 2.0**-53  # of one removal, relative to what it removes
_TOLERANCE = 1e-8


class PrecisionError(ValueError, ArithmeticError):
    """Removing rows would leave fewer than 8 correct digits. Summarise the remaining rows afresh."""


class Rounding(NamedTuple):
    """For each column, bounds on the errors so far, and the range of the means held at removals."""

    squares: Floats  # in the scatter's diagonal
    sums: Floats  # in weight * mean
    weights: Floats
    pairs: Floats  # the root of the error in weight * divisor, which sums w_i w_j over pairs of rows
    lowest_mean: Floats
    highest_mean: Floats

    @classmethod
    def of_removal(
        cls, weight: Floats, paired: Floats, squares: Floats, mean_before: Floats, mean_after: Floats
    ) -> "Rounding":
        """The cost of removing `weight`, which lowered the scatter's diagonal by `squares`.

        `paired` is the weight that the divisor had paired it with, or 0 if the divisor was not subtracted.
        """
        squares, means = np.abs(squares), (mean_before, mean_after)
        sums, pairs = np.sqrt(weight) * np.sqrt(squares), np.sqrt(_ERROR * weight) * np.sqrt(paired)
        return cls(_ERROR * squares, _ERROR * sums, _ERROR * weight, pairs, np.fmin(*means), np.fmax(*means))

    def plus(self, other: "Rounding | None") -> "Rounding":
        if other is None:
            return self
        return Rounding(
            self.squares + other.squares,
            self.sums + other.sums,
            self.weights + other.weights,
            np.hypot(self.pairs, other.pairs),
            np.fmin(self.lowest_mean, other.lowest_mean),
            np.fmax(self.highest_mean, other.highest_mean),
        )

    def take(self, columns: list[int]) -> "Rounding":
        return Rounding(*(field[columns] for field in self))

    def cleared(self, none_left: NDArray[np.bool_], one_left: NDArray[np.bool_], mean: Floats) -> "Rounding":
        """The bounds once empty columns, and the scatter of single rows, have been set to zero."""
        zeros, nowhere = np.zeros(len(mean)), np.full(len(mean), np.nan)
        single = (zeros, self.sums + self.weights * self._reach(mean), self.weights, zeros, mean, mean)
        empty = (zeros, zeros, zeros, zeros, nowhere, nowhere)
        return Rounding(*np.where(none_left, empty, np.where(one_left, single, self)))

    def _reach(self, mean: Floats) -> Floats:
        return np.fmax(np.fmax(mean - self.lowest_mean, self.highest_mean - mean), 0.0)

    def _scatter_error(self, mean: Floats) -> Floats:
        # Errors in the sums and the weights enter the scatter as the mean moves from where they were made.
        reach = self._reach(mean)
        return self.squares + (2 * self.sums + self.weights * reach) * reach

    def explains(self, squares: Floats, mean: Floats) -> NDArray[np.bool_]:
        """Whether each column's `squares` could be nothing but rounding."""
        return np.abs(squares) <= self._scatter_error(mean)

    def check(self, count: Floats, weight: Floats, divisor: Floats, mean: Floats, squares: Floats) -> None:
        single = (count == 1) & (squares == 0)
        lost = (self.weights > _TOLERANCE * weight) | (self._scatter_error(mean) > _TOLERANCE * squares)
        with np.errstate(all="ignore"):
            # The mean must be right to a fraction of the spread or, for a single row, of its value.
            spread = np.where(single, np.where(mean == 0, np.inf, np.abs(mean)), np.sqrt(squares / weight))
            lost |= self.sums > _TOLERANCE * weight * spread
            # The divisor is quadratic in the weights, so it loses digits twice as fast as their sum does.
            divisor_error = 2 * self.weights + self.pairs * (self.pairs / weight)
            lost |= (count > 1) & (divisor_error > _TOLERANCE * np.abs(divisor))
        if lost.any():
            raise PrecisionError(
                f"removal leaves under 8 correct digits in column {lost.argmax()}: the removed rows dwarf "
                "the rest, or were never added. Summarise the remaining rows afresh, or merge parts instead."
            )
