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
    lowest_mean: Floats
    highest_mean: Floats

    @classmethod
    def of_removal(
        cls, weight: Floats, squares: Floats, mean_before: Floats, mean_after: Floats
    ) -> "Rounding":
        """The cost of removing `weight`, which lowered the scatter's diagonal by `squares`."""
        squares, means = np.abs(squares), (mean_before, mean_after)
        sums = np.sqrt(weight) * np.sqrt(squares)
        return cls(_ERROR * squares, _ERROR * sums, _ERROR * weight, np.fmin(*means), np.fmax(*means))

    def plus(self, other: "Rounding | None") -> "Rounding":
        if other is None:
            return self
        return Rounding(
            self.squares + other.squares,
            self.sums + other.sums,
            self.weights + other.weights,
            np.fmin(self.lowest_mean, other.lowest_mean),
            np.fmax(self.highest_mean, other.highest_mean),
        )

    def take(self, columns: list[int]) -> "Rounding":
        return Rounding(*(field[columns] for field in self))

    def cleared(self, none_left: NDArray[np.bool_], one_left: NDArray[np.bool_]) -> "Rounding":
        """The bounds once empty columns, and the scatter of single rows, have been set to zero."""
        return Rounding(
            np.where(none_left | one_left, 0.0, self.squares),
            np.where(none_left, 0.0, self.sums),
            np.where(none_left, 0.0, self.weights),
            np.where(none_left | one_left, np.nan, self.lowest_mean),
            np.where(none_left | one_left, np.nan, self.highest_mean),
        )

    def _scatter_error(self, mean: Floats) -> Floats:
        # An error in the sums enters the scatter in proportion to how far the mean has moved since.
        reach = np.fmax(np.fmax(mean - self.lowest_mean, self.highest_mean - mean), 0.0)
        return self.squares + 2 * self.sums * reach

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
        # The divisor sums over pairs of rows, so one heavy row that is left can swamp it.
        lost |= (count > 1) & (2 * self.weights > _TOLERANCE * np.abs(divisor)) & (weight != count)
        if lost.any():
            raise PrecisionError(
                f"removal leaves under 8 correct digits in column {lost.argmax()}: the removed rows dwarf the "
                "rest, or were never added. Summarise the remaining rows afresh, or merge parts instead."
            )
