"""The triangle of a regression with categorical columns, whose levels are found on the way."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Self

from chanford.accumulators.arithmetic.projection import pieces
from chanford.accumulators.columns.encoding import Encoding, encode, rows_with_dummies
from chanford.accumulators.columns.levels import Levels, codes_in, dummies, levels_in, unite
from chanford.accumulators.core.accumulator import NO_ROWS
from chanford.accumulators.core.omissions import Omissions
from chanford.accumulators.core.summary import Summary
from chanford.accumulators.least_squares.steps import has_few_rows, summarise_steps
from chanford.accumulators.least_squares.triangle import (
    Triangle,
    chunk_triangle,
    summarise_triangle,
    weights_of,
)
from chanford.sources import Chunk, Name, Schema, Source
from chanford.sources.columns.label_identity import identity


class FactorTriangle(Triangle):
    """The triangle of the numeric columns, the targets, and then a dummy for every level of every factor.

    Any level may turn out to be the first, so none is dropped until a fit is read.
    """

    __slots__ = ("factors", "order")

    def __init__(self, triangle: Triangle, factors: tuple[Levels, ...], order: tuple[Name, ...] = ()) -> None:
        super().__init__(triangle.states, triangle.resolution, triangle.weighted_by)
        self.factors = factors
        self.order = order  # all the columns of X: their names, or else their positions in the input

    def copy(self) -> Self:
        return type(self)(super().copy(), self.factors, self.order)

    def take(self, columns: list[int]) -> Self:
        """These of the numeric columns and targets. The dummies follow them."""
        return type(self)(super().take([*columns, *self._slots().values()]), self.factors, self.order)

    def absorb(self, other: Self) -> Self:
        factors = unite(self.factors, other.factors)
        merged = self._widened(factors).absorb(other._widened(factors))
        return type(self)(merged, factors, self.order)

    def design(
        self, inputs: Schema, intercept: bool, chosen: Sequence[Name] | None = None
    ) -> tuple[Triangle, Encoding]:
        """The triangle of the predictors and the targets, for all columns or the `chosen` ones."""
        columns, encoding = self.design_columns(inputs, intercept, chosen)
        return super().take(columns), encoding

    def design_columns(
        self, inputs: Schema, intercept: bool, chosen: Sequence[Name] | None = None
    ) -> tuple[list[int], Encoding]:
        """Where the predictors and the targets of `design` are."""
        slots, means, order = self._slots(), self.means(), tuple(self.order if chosen is None else chosen)
        factors = {levels.name: levels for levels in self.factors}
        numeric = inputs.names or [name for name in self.order if name not in factors]
        positions, targets = {name: j for j, name in enumerate(numeric)}, self.width - len(slots)
        if chosen is not None:
            kept = tuple(name for name in order if name not in factors)
            inputs = Schema((len(kept),), None if inputs.names is None else kept, inputs.pandas, chosen=True)
        for factor in self.factors:
            factor.require_base()
        # Under a halflife, a level can be forgotten altogether. A summary of no rows has NaN means.
        remembered = tuple(
            levels._replace(
                values=tuple(each for each in levels.values if not means[slots[name, identity(each)]] <= 0)
            )
            for name, levels in factors.items()
            if name in order
        )
        encoding, columns = Encoding(inputs, order, remembered, intercept), []
        for name, levels, first in encoding.terms():
            columns += (
                [slots[name, identity(each)] for each in levels.values[first:]]
                if levels
                else [positions[name]]
            )
        return [*columns, *range(len(numeric), targets)], encoding

    def columns_for(self, factors: tuple[Levels, ...]) -> list[int]:
        """Where each column of a triangle with these levels is here, or -1 for a level that is not."""
        slots = self._slots()
        return [*range(self.width - len(slots)), *(slots.get(key, -1) for key in _keys(factors))]

    def _slots(self) -> dict[tuple[Name, Any], int]:
        """The column of each factor's levels."""
        keys = _keys(self.factors)
        return {key: j for j, key in enumerate(keys, self.width - len(keys))}

    def _widened(self, factors: tuple[Levels, ...]) -> Triangle:
        """The triangle with a dummy for each of these levels: zeros, for one that no row has had."""
        columns = self.columns_for(factors)
        if columns == list(range(self.width)):
            return Triangle(self.states, self.resolution, self.weighted_by)
        return super().take(columns)


def _keys(factors: tuple[Levels, ...]) -> list[tuple[Name, Any]]:
    return [(levels.name, identity(value)) for levels in factors for value in levels.values]


def factor_names(triangle: Triangle) -> list[Name]:
    return [levels.name for levels in triangle.factors] if isinstance(triangle, FactorTriangle) else []


def summarise_factors(source: Source) -> FactorTriangle:
    """The triangle of a source that has factors, in one pass."""
    triangle = source.reduce(_chunk_factors, FactorTriangle.absorb, 32768)
    triangle.order, triangle.weighted_by = source.column_order, weights_of(source)
    return triangle


def summarise_rows(source: Source, intercept: bool) -> tuple[Triangle, Source, Encoding | None]:
    """`summarise_design` for all the rows of a fit, which must have some, and some parameters."""
    if not (intercept or source.schema.width or source.factor_names):
        raise ValueError("there is nothing to fit, with no columns and no intercept")
    omissions = Omissions(source)
    triangle, source, encoding = summarise_design(omissions.source, intercept)
    if triangle.is_empty():
        raise ValueError(NO_ROWS)
    omissions.warn_if_most(triangle)
    return triangle, source, encoding


def summarise_design(source: Source, intercept: bool) -> tuple[Triangle, Source, Encoding | None]:
    """The triangle of the predictors and the targets, the source that holds those, and its encoding."""
    source.watch(surely=False)
    if source.factor_names and (source.rows is None or not source.repeatable):  # a pass is dear, or the last
        triangle, encoding = summarise_factors(source).design(source.schema, intercept)
        return triangle, encoding.apply(source), encoding
    source, found = encode(source, intercept)
    return (summarise_steps if has_few_rows(source) else summarise_triangle)(source), source, found


def _chunk_factors(chunk: Chunk) -> FactorTriangle:
    factors = levels_in(chunk)
    return FactorTriangle(summarise_with_dummies(chunk, factors, chunk_triangle), factors)


def summarise_with_dummies[S: Summary](
    chunk: Chunk, factors: tuple[Levels, ...], summarise: Callable[[Chunk], S]
) -> S:
    """The summary of the chunk's numbers and targets, followed by a dummy for each of these levels."""
    chunk, codes = codes_in(chunk, factors)
    width, total = chunk.width + len(_keys(factors)), None
    for rows, piece in pieces(chunk, rows_with_dummies(width)):
        arrays = piece.arrays + [dummies(codes[each.name][rows], len(each.values)) for each in factors]
        arrays = [array for array in arrays if array.shape[1]] or arrays[:1]
        try:
            part = summarise(dataclasses.replace(piece, arrays=arrays, schema=Schema((width,)), targets=None))
        except ValueError:
            piece.refuse()  # which knows the names of the columns
        total = part if total is None else total.absorb(part)
    assert total is not None
    return total
