"""An update costs O(d^2) however few its rows. So small batches of wide rows wait, and are added together."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.core.accumulator import Accumulator, Held
from chanford.accumulators.core.summary import Summary
from chanford.kernels.blocks.layout import BFLOAT16
from chanford.sources import Chunk, Options, Schema, Source, open_source
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.roles import WEIGHTS
from chanford.sources.columns.times import Length

_LEAST_WIDTH = 96  # below which the copy costs more than it saves
_LEAST_ROWS, _MOST_VALUES = 4096, 1 << 25
_LARGEST = 1e30  # of values, weights and their inverses, so that no sum of their products can overflow


class _Buffer(NamedTuple):
    """Rows that are known to be sound. Only one accumulator ever has these arrays."""

    arrays: dict[str, NDArray[Any]]  # X, and y and the weights if there are any
    rows: int  # that are filled
    options: Options


class Buffered[S: Summary](Accumulator[S]):
    """Whatever reads `_held` first adds the rows that wait."""

    _rows_per_column = 4  # in a full buffer
    _buffer: _Buffer | None = None
    _summarised: Held[S] | None

    @property
    def _held(self) -> Held[S] | None:
        if self._buffer:
            self._flush()
        return self._summarised

    @_held.setter
    def _held(self, held: Held[S] | None) -> None:
        self._summarised = held

    def copy(self) -> Self:
        """An independent copy with the same rows."""
        if self._buffer:
            self._flush()
        return self._without_buffer()

    def __getstate__(self) -> dict[str, Any]:
        return Accumulator.__getstate__(self.copy())

    def _without_buffer(self) -> Self:
        (twin := super().copy())._buffer = None
        return twin

    def _peek(self) -> Held[S] | None:
        return self._summarised

    def _add(self, source: Source, elapsed: Length | None = None) -> Self:
        is_timed = elapsed is not None or "on" in source.roles or self._clock.times
        if source.width >= _LEAST_WIDTH and not (is_timed or source.categorical_names):
            capacity = min(
                max(self._rows_per_column * source.width, _LEAST_ROWS), _MOST_VALUES // source.width
            )
            if (batch := source.batch(capacity // 4)) and (parts := _sound_parts(batch)):
                with self._lock:
                    if self._continues(source) and self._append(parts, capacity, source.options):
                        return self
        return super()._add(source, elapsed)

    def _continues(self, source: Source) -> bool:
        """Whether the source has the columns and named roles of some earlier rows."""
        held = self._summarised
        return bool(
            held
            and _agree(held.schema, source.schema)
            and _agree(held.targets, source.targets)
            and source.references == self._references
        )

    def _append(self, parts: dict[str, list[NDArray[Any]]], capacity: int, options: Options) -> bool:
        buffer, rows = self._buffer, len(parts["X"][0])
        dtypes = {role: arrays[0].dtype for role, arrays in parts.items()}
        if buffer and dtypes != {role: array.dtype for role, array in buffer.arrays.items()}:
            self._flush()
            buffer = None
        elif buffer and buffer.rows + rows > capacity:
            self._flush()
            buffer = buffer._replace(rows=0)
        if buffer is None:
            held = self._summarised
            if not (held and 0 < held.summary.weight < _LARGEST**3 and _is_moderate(held.summary.means())):
                return False
            widths = {role: sum(array.shape[1] for array in arrays) for role, arrays in parts.items()}
            buffer = _Buffer(
                {role: np.empty((capacity, widths[role]), dtypes[role]) for role in parts}, 0, options
            )
        for role, arrays in parts.items():
            np.concatenate(arrays, axis=1, out=buffer.arrays[role][buffer.rows : buffer.rows + rows])
        self._buffer = _Buffer(buffer.arrays, buffer.rows + rows, options)
        return True

    def _flush(self) -> None:
        """A twin adds the rows, so that an interruption loses none."""
        with self._lock:
            if (buffer := self._buffer) and (held := self._summarised):
                roles = {role: array[: buffer.rows] for role, array in buffer.arrays.items()}
                roles |= {kind: roles[kind][:, 0] for kind in WEIGHTS if kind in roles}
                source = open_source(
                    roles.pop("X"), Options(threads=buffer.options.threads), self._expected, **roles
                )
                source.schema, source.targets, source.references = held.schema, held.targets, self._references
                twin = Accumulator._add(self._without_buffer(), source)
                self._summarised, self._clock, self._buffer = twin._summarised, twin._clock, None


def _agree(old: Schema | None, new: Schema | None) -> bool:
    return old is new or bool(old and new and old.shape == new.shape and new.names in (None, old.names))


def _sound_parts(batch: Chunk) -> dict[str, list[NDArray[Any]]] | None:
    """The arrays of each role, unless a role mixes dtypes, or a value could be omitted or refused."""
    parts: dict[str, list[NDArray[Any]]] = {}
    left = 0
    for array in batch.arrays:
        parts.setdefault("X" if left < batch.schema.width else "y", []).append(array)
        left += array.shape[1]
    for kind, weights in batch.roles.items():
        parts[kind], given = [weights], as_floats(weights)
        if not ((given == 0) | (given > 1 / _LARGEST)).all():
            return None
    for arrays in parts.values():
        dtype = arrays[0].dtype
        if dtype != BFLOAT16 and (dtype.kind not in "fiub" or dtype.itemsize > 8):
            return None
        if any(array.dtype != dtype for array in arrays):
            return None
        if not _is_moderate(arrays[0] if len(arrays) == 1 else np.hstack(arrays)):
            return None
    return parts if "X" in parts else None


def _is_moderate(values: NDArray[Any]) -> bool:
    """Whether all are finite, and far from overflow."""
    values = values if values.dtype.kind in "fiub" and values.dtype != BFLOAT16 else as_floats(values)
    return float(values.min()) > -_LARGEST and float(values.max()) < _LARGEST
