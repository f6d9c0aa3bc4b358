"""What `Regression` and `Leverage` share: taking rows into a triangle."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from chanford.accumulators.columns.encoding import Encoding
from chanford.accumulators.core.accumulator import Held
from chanford.accumulators.core.buffered import Buffered
from chanford.accumulators.core.checks import check_intercept
from chanford.accumulators.core.single_rows import (
    as_column,
    as_table,
    as_time,
    by_name,
    plain_values,
    plain_weight,
)
from chanford.accumulators.least_squares.categorical_triangle import CategoricalTriangle, categorical_names
from chanford.accumulators.least_squares.design import summarise_regression
from chanford.accumulators.least_squares.trapezoid import triangle_from_fields
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.accumulators.regression.categorical import CategoricalAccumulator
from chanford.accumulators.saving.fields import Fields
from chanford.sources import Data, Name, NanPolicy, Options, Schema, Source
from chanford.sources.columns.label_identity import identity
from chanford.sources.columns.labels import is_null
from chanford.sources.columns.schema import as_names
from chanford.sources.columns.times import Length


class TriangleAccumulator(CategoricalAccumulator[Triangle], Buffered[Triangle]):
    _rows_per_column = 16  # since a merge of triangles costs O(d^3)
    _saved_settings = ("intercept", "nan_policy", "halflife")

    def __init__(
        self, intercept: bool = True, nan_policy: NanPolicy = "raise", *, halflife: Length | None = None
    ) -> None:
        super().__init__(nan_policy, halflife=halflife)
        self.intercept = check_intercept(intercept)

    def _settings(self) -> dict[str, Any]:
        return {"intercept": self.intercept} | super()._settings()

    def _triangle_of(self, summary: Triangle) -> Triangle:
        return summary

    def _summarise(self, source: Source) -> Triangle:
        return summarise_regression(source, fades=self.halflife is not None).squared()

    @staticmethod
    def _summary_from(fields: Fields, schema: Schema, width: int) -> Triangle:
        if "factors" in fields:
            return CategoricalTriangle.from_any_fields(fields, schema, width)
        return triangle_from_fields(fields, schema.width, width)

    def _add_row(
        self,
        row: Any,
        y: Any,
        fweights: Any,
        aweights: Any,
        categorical: Sequence[Name] | None,
        on: Data = None,
        elapsed: Length | None = None,
    ) -> Self:
        row, known = by_name(row, self.columns) if hasattr(row, "_fields") else row, self._references
        weights, held = {"fweights": fweights, "aweights": aweights}, self._held
        if held and on is None and self._step_if_plain(held, row, y, weights, categorical, elapsed):
            return self
        names = tuple(self.columns or ()) if held and categorical_names(held.summary) else ()
        roles = {kind: as_column(weight, row, known.get(kind), kind) for kind, weight in weights.items()}
        roles["on"] = self._times(row, as_time(on, row), elapsed)
        if not (y is None or isinstance(y, str)):
            y = as_table(y, "y", flat=hasattr(y, "keys") or np.ndim(y) > 0)
        options = Options(self.nan_policy, categorical=categorical)
        return self._add(
            self._open(as_table(row, "the row", names=names or None), options, y=y, **roles), elapsed
        )

    def _step_if_plain(
        self,
        held: Held[Triangle],
        row: Any,
        y: Any,
        weights: dict[str, Any],
        categorical: Sequence[Name] | None,
        elapsed: Length | None,
    ) -> bool:
        """Welford's step, for a row that brings no new name, level, dtype or kind of weight."""
        triangle, schema, targets = held
        known = self._references
        f, a = (plain_weight(given, row, known.get(kind), kind) for kind, given in weights.items())
        for (kind, given), value in zip(weights.items(), (f, a), strict=True):
            name = known.get(kind) if given is None else given if isinstance(given, str) else None
            if (value != 1 or kind in known or name) and triangle.weighted_by.get(kind, ...) != name:
                return False
        others, dummies = len(known) - ("y" in known), list[bool]()
        if isinstance(triangle, CategoricalTriangle):
            if categorical not in (None, categorical_names(triangle)):
                return False
            row, dummies = _without_labels(row, triangle, schema)
        elif categorical:
            return False
        if row is None or (values := plain_values(row, schema, triangle, others)) is None:
            return False
        if (outcomes := plain_values(y, targets, None) if targets else values[:0]) is None:
            return False
        return self._step(held, np.concatenate((values, outcomes, dummies)), f, a, elapsed)

    def _design(
        self, triangle: CategoricalTriangle, schema: Schema, columns: Sequence[Name] | None = None
    ) -> tuple[list[int], Encoding]:
        """`CategoricalTriangle.design_columns`, for columns given by name or by position."""
        order = triangle.order
        if columns is not None:
            shown = order if schema.names is not None else None
            columns = [order[j] for j in positions_in(Schema((len(order),), shown), columns)]
        return triangle.design_columns(schema, self.intercept, columns)


def _without_labels(row: Any, triangle: CategoricalTriangle, schema: Schema) -> tuple[Any, list[bool]]:
    """A row's numbers and its dummies. The former are None unless all its levels are known."""
    if not hasattr(row, "keys") and (
        not hasattr(row, "__len__") or len(row) != len(triangle.order) or schema.positions
    ):
        return None, []
    cells, dummies = dict(row if hasattr(row, "keys") else zip(triangle.order, row, strict=True)), []
    for levels in triangle.categoricals:
        if is_null(label := cells.pop(levels.name, None)):
            return None, []
        dummies += [identity(value) == identity(label) for value in levels.values]
    numbers = cells if schema.names is not None or hasattr(row, "keys") else list(cells.values())
    return numbers if sum(dummies) == len(triangle.categoricals) else None, dummies


def positions_in(schema: Schema, columns: Sequence[Name]) -> list[int]:
    """Where `columns`, which are names or else positions, are in the schema."""
    known: dict[Name, int] = {j: j for j in range(schema.width)}
    known |= {name: j for j, name in enumerate(schema.names or ())}
    if isinstance(columns, (set, frozenset, dict)):
        raise TypeError(f"columns must be a list of columns, in order, not a {type(columns).__name__}")
    wanted = [columns] if isinstance(columns, str) else list(as_names(columns))
    if unknown := [
        column for column in wanted if column not in known or isinstance(column, (bool, np.bool_))
    ]:
        have = list(schema.names) if schema.names else f"0 to {schema.width - 1}"
        raise ValueError(f"no column {unknown[0]!r}: the columns are {have}")
    positions = [known[column] for column in wanted]
    if len(set(positions)) < len(positions):
        raise ValueError(f"columns lists a column twice: {wanted}")
    return positions
