"""What an accumulator holds."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from chanford.kernels.chan import COUNT, MEAN, OMITTED, WEIGHT, WIDTH
from chanford.kernels.forgetting import RESTING_WEIGHT, age_scatters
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
        means, counts = self.states[:, MEAN : MEAN + self.width], self.states[:, COUNT, None]
        return (
            means if np.count_nonzero(counts) == len(counts) else np.where(counts, means, np.nan)
        ).flatten()

    def mean_pair(self) -> Matrix:
        """A view of the first state's rounded means above their remainders, shape (2, width)."""
        return self.states[0, MEAN : MEAN + 2 * self.width].reshape(2, -1)

    def is_empty(self) -> bool:
        return not (self.states[0, COUNT] or self.states[:, COUNT].any())

    def age(self, spans: Floats, halflife: float) -> None:
        """Let time pass, in place: one span for all states, or one for each. This serves a scatter."""
        age_scatters(self.states, spans, halflife)

    def make_way(self, later: Self, spans: Floats, halflife: float) -> Floats:
        """Age by the time that `later` covers, in place, before absorbing it. Returns the time that passed.

        A state that gets no rows would fade until it had no statistics left. So its clock stops at a
        weight that is nothing beside a new row, but leaves room for earlier rows to be lighter still.
        """
        weights = self.states[:, WEIGHT]
        if (idle := (later.states[:, WEIGHT] == 0) & (weights > 0)).any():
            left = halflife * (np.log2(np.maximum(weights, RESTING_WEIGHT)) - np.log2(RESTING_WEIGHT))
            spans = np.where(idle, np.minimum(spans, left), spans)
        self.age(spans, halflife)
        return spans

    def emptied(self) -> Self:
        """A summary of the same columns and no rows."""
        twin = self.copy()
        twin.states[:, OMITTED:] = 0.0
        return twin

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
