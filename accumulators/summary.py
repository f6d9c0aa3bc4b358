"""What an accumulator holds."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from chanford.kernels.chan import COUNT, MEAN, WIDTH
from chanford.kernels.jit import Floats, Matrix

OVERFLOW = (
    "overflow: weighted squares or differences of the values exceed float64. Rescale the data or the weights."
)


class Summary(ABC):
    """A stack of kernel states. Once an accumulator holds one it never changes, so it can be shared."""

    __slots__ = ("states",)

    def __init__(self, states: Matrix) -> None:
        self.states = states

    @property
    def width(self) -> int:
        """The number of columns in each state."""
        return int(self.states[0, WIDTH])

    def means(self) -> Floats:
        """The mean of each column; NaN for one with no rows."""
        return np.where(
            self.states[:, COUNT, None] > 0, self.states[:, MEAN : MEAN + self.width], np.nan
        ).ravel()

    def is_empty(self) -> bool:
        return not (self.states[0, COUNT] or self.states[:, COUNT].any())

    @abstractmethod
    def copy(self) -> Self: ...

    @abstractmethod
    def absorb(self, other: Self) -> Self:
        """Merge `other` into this summary, in place. Raises on overflow."""

    @abstractmethod
    def step(self, row: Floats, frequency: float, precision: float) -> bool:
        """Add one row, in place. Returns whether the result is finite."""

    @abstractmethod
    def take(self, columns: list[int]) -> Self:
        """The summary of these columns, in this order."""
