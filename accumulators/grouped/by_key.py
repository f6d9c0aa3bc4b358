"""What the grouped accumulators share."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.core.accumulator import Accumulator, Held, as_counts
from chanford.accumulators.core.keyed import Keys
from chanford.accumulators.core.single_rows import by_name
from chanford.accumulators.grouped.summaries import Groups, key_index
from chanford.sources.columns.label_identity import find_keys, text_array
from chanford.sources.columns.labels import checked_keys, is_null
from chanford.sources.columns.pandas_results import with_index


class GroupedAccumulator[G: Groups[Any]](Accumulator[G]):
    """`count`, `weight`, `n_omitted` and every statistic have a first axis that follows `keys`."""

    @property
    def keys(self) -> Keys:
        """The key of every group: sorted, or in the order that a categorical dtype declares."""
        return self._held.summary.as_declared().keys.copy() if self._held else np.empty(0, np.int64)

    def mean(self) -> Any:
        """The weighted mean of each group's columns, shape (groups, d)."""
        held = self._read()
        return per_key(held, held.summary.means().reshape(-1, held.summary.width)[:, : held.schema.width])

    def __len__(self) -> int:
        return len(self._held.summary.keys) if self._held else 0

    def __iter__(self) -> Iterator[Any]:
        keys = self.keys
        return iter(keys if keys.dtype.kind in "mM" else keys.tolist())

    def __contains__(self, key: Any) -> bool:
        return self._held is not None and _position(self._held, key) >= 0

    def __repr__(self) -> str:
        if not (held := self._held):
            return super().__repr__()
        rows, width = held.summary.counts.sum(), held.schema.width
        return f"<{type(self).__name__}: {rows:,.15g} rows x {width:,} columns in {len(self):,} groups>"

    def _add_row(self, kind: type[G], group: Any, by: Any, row: Any, *more: Any, **options: Any) -> Self:
        """Give the row to `group`, an empty accumulator of one group, and merge that under its key."""
        if held := self._held:
            group._held, group._references = (
                Held(held.summary.blank, held.schema, held.targets),
                self._references,
            )
        row = by_name(row, self.columns) if hasattr(row, "_fields") else row
        if isinstance(by, str) and hasattr(row, "keys") and by in row and by not in (self.columns or ()):
            row, by = row.drop(by) if hasattr(row, "iloc") else {n: row[n] for n in row if n != by}, row[by]
        key = _one_key(by, held)
        new = group.update_one(row, *more, **options)._held
        self._absorb(new._replace(summary=kind.of_group(key, new.summary)), references=group._references)
        return self

    def _total(self, field: str, whole: bool) -> Any:
        if not (held := self._held):
            return as_counts(np.empty(0), whole)
        held = held._replace(summary=held.summary.as_declared())
        return per_key(held, as_counts(getattr(held.summary, field), whole))

    def _read(self) -> Held[G]:
        held = super()._read()
        return held._replace(summary=held.summary.as_declared())

    def _group(self, key: Any) -> Held[Any]:
        if not (held := self._held) or (position := _position(held, key)) < 0:
            raise KeyError(key)
        return Held(held.summary.group(position), held.schema, held.targets)


def _one_key(by: Any, held: Held[Any] | None) -> Keys:
    """The key of one row, in the dtype that a column of such keys has."""
    if np.ndim(by):
        raise TypeError(f"update_one takes one key as by; got {by!r:.60}")
    if is_null(by):
        raise ValueError("by is a missing label. Give the row a label, or leave it out")
    if (
        hasattr(by, "asm8")
        and getattr(by, "tz", None) is None
        and not (held and held.summary.key_kind == "O")
    ):
        by = by.asm8  # pandas' time as NumPy's
    return checked_keys(text_array([by]) if isinstance(by, str) else np.array([by]))


def _position(held: Held[Any], key: Any) -> int:
    wanted = np.array([key]) if np.isscalar(key) and not isinstance(key, str) else np.fromiter([key], object)
    return int(find_keys(held.summary.keys, wanted, loosely=False)[0])


def per_key(held: Held[Any], values: NDArray[Any], shaped: bool = False) -> Any:
    """A value or a row of values for each key. If `shaped`, such a row has the shape of the input's."""
    schema, index = held.schema, key_index(held)
    if values.ndim > 1 and (shaped or schema.grid):
        values = schema.stack(values, "group", held.summary.keys.copy() if schema.grid else None)
    if index is None:
        return values
    names = list(schema.names) if schema.names else None
    return with_index(values, index, names, names[0] if shaped and names else None)
