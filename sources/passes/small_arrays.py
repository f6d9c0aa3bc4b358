"""Plain NumPy arrays that make one chunk. Opening them in general would take longer than the arithmetic."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.sources.arguments.aligned import LEAST_VALUES, Aligned
from chanford.sources.arguments.options import Expected, Options
from chanford.sources.chunks.chunk import Chunk
from chanford.sources.chunks.fingerprints import Fingerprint, History
from chanford.sources.chunks.roles import WEIGHTS
from chanford.sources.columns.schema import Schema
from chanford.sources.passes.in_memory import LocalSource
from chanford.sources.passes.source import Source

_PLAIN_TYPES = {np.dtype(code).type for code in np.typecodes["AllInteger"] + "?efd"}


class SmallSource(LocalSource):
    """Its chunk is ready. Whatever needs more than that opens the arguments in full."""

    categorical_names = ()

    def __init__(self, chunk: Chunk, options: Options, open_fully: Callable[[], Source]) -> None:
        self.schema, self.targets, self.roles, self.omit = (
            chunk.schema,
            chunk.targets,
            chunk.roles,
            chunk.omit,
        )
        self.references, self.options, self._chunk, self._open_fully = {}, options, chunk, open_fully

    @functools.cached_property
    def history(self) -> History:  # type: ignore[override]
        return History(self.rows)

    @functools.cached_property
    def _first(self) -> Aligned:  # type: ignore[override]
        return self._open_fully()._first

    @property
    def _began(self) -> float:  # type: ignore[override]
        return time.monotonic()

    @property
    def rows(self) -> int:
        return len(self._chunk.arrays[0])

    @property
    def index(self) -> None:
        return None

    def reduce[Result](
        self,
        summarise: Callable[[Chunk], Result],
        merge: Callable[[Result, Result], Result],
        *more: Any,
        **named: Any,
    ) -> Result:
        if self._wrappers or self._transforms or "columns" in more or "history" in self.__dict__:
            return super().reduce(summarise, merge, *more, **named)
        return summarise(self._chunk)

    def map(
        self,
        function: Callable[[Chunk, Any], object],
        shape: tuple[int, ...] = (),
        out: Any = None,
        lazy: bool = True,
    ) -> Any:
        if out is not None or self._transforms or "history" in self.__dict__ or math.prod(shape) > 64:
            return super().map(function, shape, out, lazy)
        function(self._chunk, result := np.empty((self.rows, *shape)))
        return result

    def _only_chunk(self, least_rows: int, threads: int | None) -> Chunk:
        if self.history.watching:
            self.history.record([Fingerprint.of(self._chunk, 0)], ordered=True)
        return self._chunk if threads == 1 else dataclasses.replace(self._chunk, threads=threads)


def small_chunk(data: Any, options: Options, expected: Expected, roles: Mapping[str, Any]) -> Chunk | None:
    """All the arguments as one chunk, if they are small and there is nothing to pick, match or refuse."""
    if not (options.columns is options.categorical is expected.keep is None) or options.progress:
        return None
    if expected.remembered or (X := _as_columns(data)) is None or (expected.y and "y" not in roles):
        return None
    schema = expected.like or Schema(data.shape[1:])
    if schema.names or schema.positions or schema.shape != data.shape[1:]:
        return None
    weights: dict[str, NDArray[Any]] = {}
    chunk, size = Chunk([X], schema, None, weights, 0, options.nan_policy == "omit"), X.size
    for role, values in roles.items():
        if (columns := _as_columns(values)) is None or len(columns) != len(X):
            return None
        if role == "y":
            chunk.arrays.append(columns)
            chunk.targets, size = Schema(values.shape[1:]), size + columns.size
        elif role in WEIGHTS and values.ndim == 1:
            weights[role] = columns
        else:
            return None
    return chunk if size <= LEAST_VALUES else None


def _as_columns(array: Any) -> NDArray[Any] | None:
    if type(array) is np.ndarray and array.dtype.type in _PLAIN_TYPES and array.size:
        return array if array.ndim == 2 else array[:, None] if array.ndim == 1 else None
    return None
