"""The summary behind `Regression` and `Leverage`."""

from typing import Any, Self

import numpy as np

from chanford.accumulators.core.summary import OVERFLOW, Summary
from chanford.accumulators.saving.fields import Fields, checked_floats, checked_states, require_that
from chanford.kernels.blocks.long_numbers import EXACT, resolution_of_dtype
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.least_squares.householder import MERGE_WIDTH, merge_wide
from chanford.kernels.states import forgetting, triangle
from chanford.kernels.states.views import Triangles
from chanford.sources import Name, require_memory
from chanford.sources.chunks.roles import WEIGHTS


class Triangle(Summary, Triangles):
    """One state holding R, the triangular factor of the centred [X y]."""

    __slots__ = ("resolution", "weighted_by")

    def __init__(
        self, states: Matrix, resolution: Floats, weighted_by: dict[str, Name] | None = None
    ) -> None:
        self.states = states
        self.resolution = resolution  # that of the coarsest dtype that each column came in
        self.weighted_by = weighted_by or {}  # "fweights" and "aweights": a column's name, or None for arrays

    @staticmethod
    def from_fields(fields: Fields, width: int, height: int | None = None) -> "Triangle":
        require_that(fields["weighted_by"].keys() <= set(WEIGHTS), "a kind of weight is unknown")
        states = checked_states(
            fields["states"], 1, width, triangle.triangle_start(width) + (height or width) * width
        )
        return Triangle(states, checked_floats(fields["resolution"], width), fields["weighted_by"])

    def to_fields(self) -> Fields:
        return {"states": self.states, "resolution": self.resolution, "weighted_by": self.weighted_by}

    def squared(self) -> "Triangle":
        """The same summary, with a factor that is square and triangular."""
        return self

    def copy(self) -> Any:
        return Triangle(self.states.copy(), self.resolution, self.weighted_by)

    def emptied(self) -> Self:
        twin = super().emptied()
        twin.resolution, twin.weighted_by = np.full(self.width, EXACT), {}
        return twin

    def absorb(self, other: Self) -> Self:
        all_have = [each.weighted_by for each in (self, other) if not each.is_empty()]
        if not self._merge_states(other):
            raise ValueError(OVERFLOW)
        self.resolution = np.maximum(self.resolution, other.resolution)
        ours, theirs = self.weighted_by, other.weighted_by
        self.weighted_by = {  # a column holds the weights only if it does for all the rows
            kind: name if ours.get(kind, name) == name and all(kind in each for each in all_have) else None
            for kind, name in (ours | theirs).items()
        }
        return self

    def _merge_states(self, other: "Triangle") -> bool:
        merge, theirs = triangle.merge_triangles, other.states
        if self.width >= MERGE_WIDTH:  # the cost follows the rows of the second factor
            if self.count < other.count:
                self.states, theirs = theirs.copy(), self.states
            merge = merge_wide if Triangles(theirs).count >= MERGE_WIDTH else merge
        return merge(self.states, theirs)

    def has_seen(self, dtype: np.dtype[Any]) -> bool:
        """Whether rows of this dtype would leave the resolution as it is."""
        return resolution_of_dtype(dtype) <= self.resolution[0]

    def step(self, row: Floats, frequency: float, precision: float) -> bool:
        return triangle.add_row(self.states, row, frequency, precision)

    def age(self, spans: Floats, halflife: float) -> None:
        forgetting.age_triangles(self.states, spans, halflife)

    def take(self, columns: list[int]) -> Any:
        """The summary of these columns, in this order. Column -1 is a new one, of zeros."""
        states = triangle.new_triangles(1, len(columns))
        triangle.take_columns(self.states, np.array(columns, np.int64), states)
        return Triangle(states, np.append(self.resolution, EXACT)[columns], self.weighted_by)


class Inverted(Triangle):
    """A triangle from Cholesky's route, with the R^-1 that its test needed, which a fit then reuses."""

    __slots__ = ("inverse",)

    def __init__(self, states: Matrix, inverse: Matrix, resolution: Floats) -> None:
        super().__init__(states, resolution)
        self.inverse = inverse

    def squared(self) -> Triangle:
        return Triangle(self.states, self.resolution, self.weighted_by)

    def absorb(self, other: Any) -> Any:
        return self.squared().absorb(other)


def require_room(width: int) -> None:
    """Refuse a triangle that would not fit in memory beside the matrices that solve it."""
    require_memory(
        48 * width**2, f"least squares on {width:,} columns", "Rows are observations: is X transposed?"
    )
