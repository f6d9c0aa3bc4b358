"""What the accumulators of moments share: taking rows, and reading variances."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from chanford.accumulators.core.accumulator import Accumulator, as_counts
from chanford.accumulators.core.checks import check_ddof
from chanford.accumulators.core.single_rows import (
    as_column,
    as_table,
    as_time,
    by_name,
    plain_values,
    plain_weight,
)
from chanford.accumulators.covariance.moments import Moments
from chanford.sources import Axis, Data, Dim, Name, Options
from chanford.sources.columns.times import Length


class MomentAccumulator(Accumulator[Moments]):
    def update(
        self,
        X: Data,
        fweights: Data = None,
        aweights: Data = None,
        *,
        on: Data = None,
        elapsed: Length | None = None,
        axis: Axis = 0,
        dim: Dim = None,
        columns: Sequence[Name] | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Add the rows of X, shape (n, d), with optional weights, shape (n,). Returns this accumulator.

        `fweights` repeat a row. `aweights` are precisions, so only their ratios matter. Weights that were
        given as a column's name come from that column in later updates too. With a halflife,
        each row is one unit of time after the last, unless `on` gives their times, or all come together
        after the time `elapsed`.
        """
        options = Options(self.nan_policy, threads, progress, columns, None, axis, dim)
        source = self._open(X, options, fweights=fweights, aweights=aweights, on=self._times(X, on, elapsed))
        return self._add(source, elapsed)

    def update_one(
        self,
        row: Any,
        fweights: Any = None,
        aweights: Any = None,
        *,
        on: Data = None,
        elapsed: Length | None = None,
    ) -> Self:
        """Add one row: shape (d,), or a mapping from names to values. Returns this accumulator.

        Each weight is a number, or the name of an entry of the mapping.
        """
        row, known = by_name(row, self.columns) if hasattr(row, "_fields") else row, self._references
        if (
            (held := self._held)
            and on is None
            and not (isinstance(fweights, str) or isinstance(aweights, str))
        ):
            f = plain_weight(fweights, row, known.get("fweights"), "fweights")
            a = plain_weight(aweights, row, known.get("aweights"), "aweights")
            values = plain_values(row, held.schema, held.summary, len(known))
            if values is not None and self._step(held, values, f, a, elapsed):
                return self
        return self.update(
            as_table(row, "the row", flat=self._omits_rows),
            as_column(fweights, row, known.get("fweights"), "fweights"),
            as_column(aweights, row, known.get("aweights"), "aweights"),
            on=as_time(on, row),
            elapsed=elapsed,
        )

    def var(self, ddof: float = 1) -> Any:
        """The variance of each column, in the shape of one row. NaN if there are too few rows."""
        summary, schema, _ = self._read()
        return schema.vector(summary.variances(check_ddof(ddof)))

    def std(self, ddof: float = 1) -> Any:
        """The standard deviation of each column, in the shape of one row."""
        summary, schema, _ = self._read()
        return schema.vector(np.sqrt(summary.variances(check_ddof(ddof))))


class ColumnAccumulator(MomentAccumulator):
    """Each column has a state of its own, and so omits its own cells."""

    _omits_rows = False

    def _total(self, field: str, whole: bool) -> Any:
        if held := self._held:
            totals = getattr(held.summary, field)
            if self.nan_policy == "omit" or (totals != totals[0]).any():
                return held.schema.vector(as_counts(totals, whole))
        return super()._total(field, whole)
