"""A triangle for each key."""

from typing import Self

import numpy as np

from chanford.accumulators.columns.encoding import Encoding
from chanford.accumulators.columns.levels import levels_in
from chanford.accumulators.core.keyed import new_states
from chanford.accumulators.grouped.summaries import GroupKernels, Groups
from chanford.accumulators.least_squares.categorical_triangle import CategoricalTriangle
from chanford.accumulators.least_squares.passes import summarise_with_dummies
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.kernels.grouped.states import add_triangle_runs, merge_triangles_at
from chanford.kernels.states import triangle
from chanford.kernels.states.views import States
from chanford.sources import Chunk, Schema
from chanford.sources.chunks.long_numbers import resolution_of


class TriangleGroups(Groups[Triangle]):
    __slots__ = ()

    _kernels = GroupKernels(merge_triangles_at, add_triangle_runs)

    @classmethod
    def of_chunk(cls, chunk: Chunk) -> Self:
        """With categorical columns, every group has a dummy for every level, and `blank` knows them."""
        if not chunk.categoricals:
            return super().of_chunk(chunk)
        categoricals = levels_in(chunk)
        summary = summarise_with_dummies(chunk, categoricals, super().of_chunk)
        summary.blank = CategoricalTriangle(summary.blank, categoricals)
        return summary

    def absorb(self, other: Self) -> Self:
        ours, theirs = self.blank, other.blank
        if not (isinstance(ours, CategoricalTriangle) and isinstance(theirs, CategoricalTriangle)):
            return super().absorb(other)
        blank = ours.copy().absorb(theirs)
        widened = self._rearranged(ours.columns_for(blank.categoricals), blank)
        return Groups.absorb(widened, other._rearranged(theirs.columns_for(blank.categoricals), blank))

    def emptied(self) -> Self:
        """Without the levels, so that a window loses them with their rows."""
        blank = self.blank.emptied()
        if isinstance(blank, CategoricalTriangle):
            categoricals = tuple(levels._replace(values=()) for levels in blank.categoricals)
            blank = CategoricalTriangle(
                Triangle.take(blank, blank.columns_for(categoricals)), categoricals, blank.order
            )
        return type(self)(self._pile.parts[0].keys[:0].copy(), blank.states[:0].copy(), blank)

    def take(self, columns: list[int]) -> Self:
        """The numeric columns and targets in another order. Any dummies follow them."""
        return self._rearranged([*columns, *range(len(columns), self.width)], self.blank.take(columns))

    def design(self, inputs: Schema, intercept: bool) -> tuple[Self, Encoding | None]:
        """The groups of the predictors and the targets, and how any categoricals became predictors."""
        if not isinstance(self.blank, CategoricalTriangle):
            return self, None
        columns, encoding = self.blank.design_columns(inputs, intercept)
        return self._rearranged(columns, Triangle.take(self.blank, columns)), encoding

    def _rearranged(self, columns: list[int], blank: Triangle) -> Self:
        if columns == list(range(self.width)):
            twin = self.copy()
            twin.blank = blank
            return twin
        states = States.reset(new_states(len(self.keys), blank.states.size), len(columns))
        triangle.take_columns(self.states, np.array(columns, np.int64), states)
        return type(self)(self.keys, states, blank, self.declared)

    @staticmethod
    def _blank_for(chunk: Chunk) -> Triangle:
        return Triangle(triangle.new_triangles(1, chunk.width), resolution_of(chunk))
