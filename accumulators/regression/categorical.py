"""What the accumulators that take categorical columns share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from chanford.accumulators.columns.encoding import wanted_factors
from chanford.accumulators.core.accumulator import Accumulator, Held
from chanford.accumulators.core.summary import Summary
from chanford.accumulators.least_squares.factor_triangle import FactorTriangle, factor_names
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.sources import Data, Name, Source


class CategoricalAccumulator[S: Summary](Accumulator[S]):
    """The first update decides which columns are categorical."""

    @property
    def columns(self) -> list[Name] | None:
        """The names of the columns, categorical ones included, or None if they have none."""
        held = self._held
        if held and held.schema.names is not None:
            triangle = self._triangle_of(held.summary)
            if isinstance(triangle, FactorTriangle):
                return list(triangle.order)
        return super().columns

    @abstractmethod
    def _triangle_of(self, summary: S) -> Triangle:
        """The triangle that knows the summary's factors, if it has any."""

    def _open(
        self, X: Data, y: Data = None, *, categorical: Sequence[Name] | None = None, **options: Any
    ) -> Source:
        if categorical is None and (held := self._held):
            categorical = factor_names(self._triangle_of(held.summary)) or None
        return super()._open(X, y, categorical=wanted_factors(X, categorical), may_be_empty=True, **options)

    def _absorb(self, new: Held[S], *more: Any, **options: Any) -> None:
        with self._lock:
            if self._held:
                ours = factor_names(self._triangle_of(self._held.summary))
                theirs = factor_names(self._triangle_of(new.summary))
                if (ours or theirs) and set(ours) != set(theirs):
                    raise ValueError(f"the categorical columns differ: {ours} before, and {theirs} now")
            super()._absorb(new, *more, **options)
