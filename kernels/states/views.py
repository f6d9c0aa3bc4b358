"""Stacks of states as NumPy sees them. Above the kernels, only these classes know where a field lies."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.jit import Floats, Integers, Matrix
from chanford.kernels.states.chan import COUNT, DIVISOR, MEAN, OMITTED, SPLIT, WEIGHT, WIDTH, add_to_pair
from chanford.kernels.states.scatter import entry_count, merge_stacks, new_stack, row_start
from chanford.kernels.states.triangle import CHAIN, LOG_PRECISION, triangle_start


class States:
    """One state in each row of `states`. Fields are views with an entry for each state."""

    __slots__ = ("states",)

    def __init__(self, states: Matrix) -> None:
        self.states = states

    @staticmethod
    def reset(states: Matrix, width: int) -> Matrix:
        """Make zeros the empty states of `width` columns."""
        states[:, WIDTH] = width
        return states

    @property
    def width(self) -> int:
        """The number of columns in each state."""
        return int(self.states[0, WIDTH])

    @property
    def counts(self) -> Floats:
        return self.states[:, COUNT]

    @property
    def weights(self) -> Floats:
        return self.states[:, WEIGHT]

    @property
    def divisors(self) -> Floats:
        return self.states[:, DIVISOR]

    @property
    def omitted(self) -> Floats:
        return self.states[:, OMITTED]

    @property
    def count(self) -> float:
        """That of the first state."""
        return float(self.states[0, COUNT])

    @property
    def weight(self) -> float:
        """That of the first state."""
        return float(self.states[0, WEIGHT])

    def totals(self) -> Floats:
        """A copy of the first state's fields before the mean."""
        return self.states[0, :MEAN].copy()

    def mean_pairs(self) -> NDArray[np.float64]:
        """Each state's rounded means above their remainders, shape (states, 2, width)."""
        width = self.width
        return self.states[:, MEAN : MEAN + 2 * width].reshape(-1, 2, width)

    def mean_pair(self) -> Matrix:
        """The same for the first state."""
        return self.states[0, MEAN : MEAN + 2 * self.width].reshape(2, -1)

    def means(self) -> Floats:
        """A copy of each column's mean; NaN for one with no rows."""
        states = self.states
        means, counts = states[:, MEAN : MEAN + self.width], states[:, COUNT, None]
        has_rows = np.count_nonzero(counts) == len(counts)
        return (means if has_rows else np.where(counts, means, np.nan)).flatten()

    def is_empty(self) -> bool:
        states = self.states
        return not ((len(states) and states[0, COUNT]) or states[:, COUNT].any())

    def has_shape(self, width: int) -> bool:
        """Whether every state is that of all pairs of so many columns."""
        return bool((self.states[:, WIDTH] == width).all() and not self.states[:, SPLIT].any())

    def translate(self, origin: NDArray[np.float64]) -> None:
        """Add `origin` to every row: one for all states, or one after another for each."""
        if len(self.states):
            high, low = self.mean_pairs().transpose(1, 0, 2)
            shifts = origin.reshape(-1, self.width) * (self.counts[:, None] > 0)
            high[:], low[:] = add_to_pair(high, low, shifts)

    def leave_out(self, which: NDArray[Any], gaps: Matrix) -> None:
        """Take rows off some states' totals. `gaps` has their number, sum f, sum w and sum w a."""
        own = self.states[which]
        weights = own[:, WEIGHT] - gaps[:, 2]
        squares = own[:, WEIGHT] * (
            (own[:, WEIGHT] - own[:, DIVISOR]) + (own[:, WEIGHT + 1] - own[:, DIVISOR + 1])
        )
        own[:, OMITTED] += gaps[:, 0]
        own[:, COUNT] -= gaps[:, 1]
        own[:, WEIGHT], own[:, DIVISOR], own[:, DIVISOR + 1] = (
            weights,
            weights - (squares - gaps[:, 3]) / weights,
            0,
        )
        self.states[which] = own

    def clear(self) -> None:
        self.states[:, OMITTED:] = 0.0


class Scatters(States):
    """States whose body is a scatter matrix."""

    __slots__ = ()

    @staticmethod
    def from_dense(counts: Floats, means: Matrix, scatters: NDArray[np.float64]) -> Matrix:
        """States of unweighted rows, from their counts (k,), means (k, d) and scatters (k, d, d)."""
        width, upper = means.shape[1], scatters[:, *np.triu_indices(means.shape[1])]
        states = new_stack(len(means), width)
        states[:, COUNT], states[:, WEIGHT], states[:, DIVISOR] = counts, counts, (counts - 1) * (counts > 0)
        states[:, MEAN : MEAN + width] = means
        states[:, MEAN + 2 * width :][:, : upper.shape[1]] = upper
        return states

    @staticmethod
    def from_parts(totals: Floats, mean_pair: Matrix, split: int = 0) -> Matrix:
        """A stack of one state with these `totals` and means, whose scatter is yet to be filled."""
        states = new_stack(1, mean_pair.shape[1], split)
        states[0, OMITTED:MEAN], states[0, MEAN : MEAN + mean_pair.size] = totals[OMITTED:], mean_pair.ravel()
        return states

    @property
    def split(self) -> int:
        return int(self.states[0, SPLIT])

    @property
    def bodies(self) -> Matrix:
        return self.states[:, MEAN + 2 * self.width :]

    @property
    def rounded_entries(self) -> Matrix:
        """The bodies without their remainders."""
        return self.bodies[:, : entry_count(self.width, self.split)]

    def entries(self, rows: NDArray[Any], columns: NDArray[Any]) -> Matrix:
        """A copy of these entries on or above the diagonal, for each state."""
        return self.states[:, row_start(rows, self.width, 0) + columns]

    def squares(self) -> Floats:
        """The diagonals, end to end."""
        columns = np.arange(self.width)
        return self.entries(columns, columns).ravel()

    def add_to_diagonal(self, amount: float) -> None:
        columns = np.arange(self.width)
        self.states[:, row_start(columns, self.width, 0) + columns] += amount

    def states_of_columns(self, columns: list[int]) -> Matrix:
        """New states of these columns, in this order."""
        kept, width = np.array(columns), self.width
        down, across = (kept[side] for side in np.triu_indices(len(kept)))
        entries = row_start(np.minimum(down, across), width, 0) + np.maximum(down, across)
        positions = np.r_[:MEAN, MEAN + kept, MEAN + width + kept, entries, entries + entry_count(width, 0)]
        return self.reset(np.ascontiguousarray(self.states[:, positions]), len(kept))

    def pooled(self) -> Matrix:
        """One state with the totals and mean of all the rows, and the sums of the scatters and divisors."""
        states, width = self.states, self.width
        bare = np.pad(states[:, : MEAN + 2 * width], ((0, 0), (0, self.bodies.shape[1])))
        while len(bare) > 1:
            half = len(bare) // 2
            merge_stacks(bare[:half], bare[-half:])
            bare = bare[:-half]
        pooled, entries = bare.copy(), self.rounded_entries
        pooled[0, DIVISOR], pooled[0, DIVISOR + 1] = math.fsum(self.divisors[self.counts > 0]), 0.0
        pooled[0, MEAN + 2 * width :] = np.pad(
            np.ascontiguousarray(entries.T).sum(axis=1), (0, entries.shape[1])
        )
        return pooled

    def negate(self) -> None:
        """Give every row the opposite of its weight, so that a merge takes it out."""
        self.states[:, DIVISOR] -= 2 * self.weights
        self.states[:, OMITTED:DIVISOR] *= -1
        self.bodies[:] *= -1

    def settle(
        self, unweighted: NDArray[np.bool_], single: NDArray[np.bool_], empty: NDArray[np.bool_]
    ) -> None:
        """Write what is known exactly of the states that have no `aweights`, one row, or none."""
        states = self.states
        states[unweighted, DIVISOR], states[unweighted, DIVISOR + 1] = states[unweighted, WEIGHT] - 1, 0
        states[empty, COUNT:] = self.bodies[single] = states[single, DIVISOR:MEAN] = 0
        states[:, OMITTED] = np.maximum(states[:, OMITTED], 0)


class PowerSums(Scatters):
    """States of one column, whose bodies go on to the third and fourth powers."""

    __slots__ = ()

    def power_sums(self) -> Matrix:
        """sum w (x - mean)^k for k = 2, 3 and 4, shape (3, columns)."""
        return self.bodies[:, ::2].T

    def effective_counts(self) -> Floats:
        """W^2 / sum(w a), which is the count unless there are `aweights` (Kish)."""
        states = self.states
        return self.weights / (
            (self.weights - self.divisors) + (states[:, WEIGHT + 1] - states[:, DIVISOR + 1])
        )


class Triangles(States):
    """A stack of one state whose body is a factor R of the scatter. It may have fewer rows than columns."""

    __slots__ = ()

    @staticmethod
    def new_head(width: int) -> Floats:
        """An empty state with no rows of R."""
        return States.reset(np.zeros((1, triangle_start(width))), width)[0]

    @property
    def head(self) -> Floats:
        """All but R."""
        return self.states[0, : triangle_start(self.width)]

    def head_of_columns(self, columns: list[int] | Integers) -> Floats:
        parts = self.head[:MEAN], self.mean_pair()[:, columns].ravel(), self.head[LOG_PRECISION:]
        return self.reset(np.concatenate(parts).reshape(1, -1), len(columns))[0]

    @property
    def log_precision(self) -> float:
        return float(self.head[LOG_PRECISION])

    @log_precision.setter
    def log_precision(self, total: float) -> None:
        self.head[LOG_PRECISION] = total

    @property
    def chain(self) -> float:
        return float(self.head[CHAIN])

    @chain.setter
    def chain(self, length: float) -> None:
        self.head[CHAIN] = length

    def factor(self, centred: bool = True) -> Matrix:
        """A matrix F with F'F = the scatter. If not `centred`, a last row adds the mean back."""
        width = self.width
        r = self.states[0, triangle_start(width) :].reshape(-1 if width else 0, width)
        return r if centred else np.vstack([r, self.weight**0.5 * self.mean_pair()[0]])

    def squares(self, centred: bool = True) -> Floats:
        """The diagonal of F'F."""
        factor = self.factor(centred)
        return np.einsum("ij,ij->j", factor, factor)
