"""What an accumulator holds."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self, cast

import numpy as np

from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.states.chan import COUNT, MEAN, OMITTED, WEIGHT, WIDTH, add_to_pair
from chanford.kernels.states.forgetting import RESTING_WEIGHT, age_scatters
from chanford.kernels.states.long_numbers import EXACT, resolution_of_dtype
from chanford.sources import Chunk
from chanford.sources.chunks.long_numbers import about, less, may_be_long, origin_of

OVERFLOW = (
    "overflow: weighted squares or differences of the values exceed float64. Rescale the data or the weights."
)


class Summary(ABC):
    """A stack of kernel states. Once an accumulator holds one it never changes, so it can be shared."""

    __slots__ = ("states",)

    def __init__(self, states: Matrix) -> None:
        self.states = states

    @property
    def heads(self) -> Matrix:
        """The states at least as far as their means, which spares fetching a body from a GPU."""
        return self.states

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

    def translate(self, origin: Floats) -> None:
        """Add `origin` to every row, in place: one for all states, or one after another for each."""
        add_to_means(self.states, origin)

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


def add_to_means(states: Matrix, origin: Floats) -> None:
    if len(states):
        width = int(states[0, WIDTH])
        high, low = states[:, MEAN : MEAN + width], states[:, MEAN + width : MEAN + 2 * width]
        high[:], low[:] = add_to_pair(high, low, origin.reshape(-1, width) * (states[:, COUNT, None] > 0))


def keeping_digits[Function: Callable[..., Any]](summarise: Function) -> Function:
    """Have a function from a chunk to its summary take an origin off long numbers, and put it back."""

    @functools.wraps(summarise)
    def exactly(chunk: Chunk, *arguments: Any, **options: Any) -> Any:
        if not may_be_long(chunk):
            return summarise(chunk, *arguments, **options)
        if chunk.device or (origin := origin_of(chunk)) is None:
            summary = summarise(chunk, *arguments, **options)
            if chunk.device:  # which declines its rows if they turn out to have long numbers
                about(chunk, np.nan_to_num(summary.means()) * np.array([[1], [0]]))
            return summary
        summary = summarise(less(chunk, origin), *arguments, **options)
        summary.translate(origin)
        if getattr(summary, "resolution", None) is not None:
            summary.resolution = resolution_of(chunk)
        return summary

    return cast(Function, exactly)


def resolution_of(chunk: Chunk) -> Floats:
    """The resolution of each column's dtype. A chunk with no rows has rounded nothing."""
    resolution, start = np.full(chunk.width, EXACT), 0
    for array in chunk.arrays if chunk.rows else ():
        resolution[start : start + array.shape[1]] = resolution_of_dtype(array.dtype)
        start += array.shape[1]
    return resolution
