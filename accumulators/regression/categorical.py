"""What the accumulators that take categorical columns share."""

from abc import abstractmethod
from typing import Any

from chanford.accumulators.core.accumulator import Accumulator, Held
from chanford.accumulators.core.summary import Summary
from chanford.accumulators.least_squares.categorical_triangle import CategoricalTriangle, categorical_names
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.sources import REGRESSION, Data, Name, Options, Source


class CategoricalAccumulator[S: Summary](Accumulator[S]):
    """The first update decides which columns are categorical."""

    _expected = REGRESSION

    @property
    def columns(self) -> list[Name] | None:
        """The names of the columns, categorical ones included, or None if they have none."""
        held = self._peek()
        if held and held.schema.names is not None:
            triangle = self._triangle_of(held.summary)
            if isinstance(triangle, CategoricalTriangle):
                return list(triangle.order)
        return super().columns

    @abstractmethod
    def _triangle_of(self, summary: S) -> Triangle:
        """The triangle that knows the summary's categoricals, if it has any."""

    def _open(self, X: Data, options: Options, **roles: Data) -> Source:
        if (
            options.categorical is None
            and (held := self._peek())
            and (names := categorical_names(self._triangle_of(held.summary)))
        ):
            options = options._replace(categorical=names)
        return super()._open(X, options, **roles)

    def _absorb(self, new: Held[S], *more: Any, **options: Any) -> None:
        with self._lock:
            if self._held:
                ours = categorical_names(self._triangle_of(self._held.summary))
                theirs = categorical_names(self._triangle_of(new.summary))
                if (ours or theirs) and set(ours) != set(theirs):
                    raise ValueError(f"the categorical columns differ: {ours} before, and {theirs} now")
            super()._absorb(new, *more, **options)
