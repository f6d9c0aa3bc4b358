"""The triangle of a regression with categorical columns, whose levels are found on the way."""

from collections.abc import Sequence
from typing import Any, Self

from chanford.accumulators.columns.encoding import Encoding
from chanford.accumulators.columns.levels import Levels, unite
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.accumulators.saving.fields import Fields, require_that
from chanford.sources import Name, Schema
from chanford.sources.columns.label_identity import identity
from chanford.sources.columns.schema import as_name, as_names


class CategoricalTriangle(Triangle):
    """The triangle of the numeric columns, the targets, and then a dummy for every categorical level.

    Any level may turn out to be the first, so none is dropped until a fit is read.
    """

    __slots__ = ("categoricals", "order")

    def __init__(
        self, triangle: Triangle, categoricals: tuple[Levels, ...], order: tuple[Name, ...] = ()
    ) -> None:
        super().__init__(triangle.states, triangle.resolution, triangle.weighted_by)
        self.categoricals = categoricals
        self.order = order  # all the columns of X: their names, or else their positions in the input

    @classmethod
    def from_any_fields(cls, fields: Fields, schema: Schema, width: int) -> Triangle:
        """A triangle that may have, after `width` columns, one for each level of its categoricals."""
        if "factors" not in fields:
            return Triangle.from_fields(fields, width)
        categoricals = tuple(
            Levels(as_name(each["name"]), tuple(each["levels"]), tuple(each["declared"]), each["base"])
            for each in fields["factors"]
        )
        keys, order = _keys(categoricals), as_names(fields["order"])
        numeric = set(order).difference(levels.name for levels in categoricals)
        require_that(len(set(keys)) == len(keys), "a level is listed twice")
        require_that(len(numeric) == schema.width == len(order) - len(categoricals), "columns are missing")
        require_that(schema.names is None or numeric == set(schema.names), "a column is unknown")
        return cls(Triangle.from_fields(fields, width + len(keys)), categoricals, order)

    def to_fields(self) -> Fields:
        categoricals = [
            {"name": name, "levels": [*found], "declared": [*order], "base": base}
            for name, found, order, base in self.categoricals
        ]
        return {**super().to_fields(), "factors": categoricals, "order": list(self.order)}

    def copy(self) -> Self:
        return type(self)(super().copy(), self.categoricals, self.order)

    def take(self, columns: list[int]) -> Self:
        """These of the numeric columns and targets. The dummies follow them."""
        return type(self)(super().take([*columns, *self._slots().values()]), self.categoricals, self.order)

    def absorb(self, other: Self) -> Self:
        categoricals = unite(self.categoricals, other.categoricals)
        merged = self._widened(categoricals).absorb(other._widened(categoricals))
        return type(self)(merged, categoricals, self.order)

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
        categoricals = {levels.name: levels for levels in self.categoricals}
        numeric = inputs.names or [name for name in self.order if name not in categoricals]
        positions, targets = {name: j for j, name in enumerate(numeric)}, self.width - len(slots)
        if chosen is not None:
            kept = tuple(name for name in order if name not in categoricals)
            inputs = Schema((len(kept),), None if inputs.names is None else kept, inputs.pandas, chosen=True)
        for categorical in self.categoricals:
            categorical.require_base()
        # Under a halflife, a level can be forgotten altogether. A summary of no rows has NaN means.
        remembered = tuple(
            levels._replace(
                values=tuple(each for each in levels.values if not means[slots[name, identity(each)]] <= 0)
            )
            for name, levels in categoricals.items()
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

    def columns_for(self, categoricals: tuple[Levels, ...]) -> list[int]:
        """Where each column of a triangle with these levels is here, or -1 for a level that is not."""
        slots = self._slots()
        return [*range(self.width - len(slots)), *(slots.get(key, -1) for key in _keys(categoricals))]

    def _slots(self) -> dict[tuple[Name, Any], int]:
        """The column of each categorical column's levels."""
        keys = _keys(self.categoricals)
        return {key: j for j, key in enumerate(keys, self.width - len(keys))}

    def _widened(self, categoricals: tuple[Levels, ...]) -> Triangle:
        """The triangle with a dummy for each of these levels: zeros, for one that no row has had."""
        columns = self.columns_for(categoricals)
        if columns == list(range(self.width)):
            return Triangle(self.states, self.resolution, self.weighted_by)
        return super().take(columns)


def _keys(categoricals: tuple[Levels, ...]) -> list[tuple[Name, Any]]:
    return [(levels.name, identity(value)) for levels in categoricals for value in levels.values]


def categorical_names(triangle: Triangle) -> list[Name]:
    return (
        [levels.name for levels in triangle.categoricals] if isinstance(triangle, CategoricalTriangle) else []
    )
