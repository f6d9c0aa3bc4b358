"""What an accumulator holds."""

from abc import abstractmethod
from typing import Self

import numpy as np

from chanford.accumulators.saving.fields import Fields
from chanford.kernels.jit import Floats
from chanford.kernels.states.forgetting import RESTING_WEIGHT, age_scatters
from chanford.kernels.states.views import States

NO_ROWS = "no rows to compute from: the data is empty, or every row is omitted or has weight zero"
OVERFLOW = (
    "overflow: weighted squares or differences of the values exceed float64. Rescale the data or the weights."
)


class Summary(States):
    """A stack of kernel states. Once an accumulator holds one it never changes, so it can be shared."""

    __slots__ = ()

    def age(self, spans: Floats, halflife: float) -> None:
        """Let time pass, in place: one span for all states, or one for each. This serves a scatter."""
        age_scatters(self.states, spans, halflife)

    def age_before(self, later: Self, spans: Floats, halflife: float) -> Floats:
        """Age by the time that `later` covers, in place, before absorbing it. Returns the time that passed.

        A state that gets no rows would fade until it had no statistics left. So its clock stops at a
        weight that is nothing beside a new row, but leaves room for earlier rows to be lighter still.
        """
        weights = self.weights
        if (idle := (later.weights == 0) & (weights > 0)).any():
            left = halflife * (np.log2(np.maximum(weights, RESTING_WEIGHT)) - np.log2(RESTING_WEIGHT))
            spans = np.where(idle, np.minimum(spans, left), spans)
        self.age(spans, halflife)
        return spans

    def emptied(self) -> Self:
        """A summary of the same columns and no rows."""
        twin = self.copy()
        twin.clear()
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

    @abstractmethod
    def to_fields(self) -> Fields:
        """What a state file holds of it, as docs/file-format.md lists. Its class has a `from_fields`."""

    def require_rows(self) -> Self:
        if self.is_empty():
            raise ValueError(NO_ROWS)
        return self
