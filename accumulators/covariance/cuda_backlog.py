"""Batches on a GPU that an accumulator has accepted, but has yet to summarise.

A batch's arithmetic is too short to wait for. So an update only checks and copies it, and the device
summarises one shelf of batches while the next fills. What is accepted is too small to overflow, and the
host stands in if the device declines, so no error is put off.
"""

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from chanford.kernels.cuda.gram import Scattering
from chanford.kernels.cuda.runtime import Declined, Working
from chanford.kernels.cuda.scatter import States, merged
from chanford.kernels.cuda.shelf import Batch, Shelf
from chanford.kernels.cuda.sums import column_states
from chanford.kernels.jit import Matrix

SHELF_BYTES = 1 << 27  # at most
GROWTH = 4  # a first shelf holds so many batches, and each later one so many of the last
_SPARE = 6  # multiprocessors that are left to copy the next batches

OnHost = Callable[[NDArray[Any]], Matrix]  # from rows to their states


class _Load:
    """The first rows of a shelf, on their way to being states. Copies of an accumulator may share it."""

    def __init__(self, shelf: Shelf, rows: int, per_column: bool, on_host: OnHost) -> None:
        self._rows, self._on_host, self._lock = rows, on_host, threading.Lock()
        self._content: Shelf | States = shelf
        self._finish: Callable[[], States] | None = None
        with contextlib.suppress(Declined), Working(shelf.device):
            layout = shelf.layout(rows)
            self._finish = (
                functools.partial(column_states, layout) if per_column else Scattering(layout, _SPARE).finish
            )

    def states(self) -> States:
        with self._lock:
            if isinstance(self._content, Shelf):
                self._content, self._finish = self._summarise(self._content), None
            return self._content

    def _summarise(self, shelf: Shelf) -> States:
        with contextlib.suppress(Declined), Working(shelf.device):
            if self._finish:
                return self._finish()
        return self._on_host(shelf.to_host(self._rows))


class Backlog(NamedTuple):
    """In the order of their rows: some states, a load, and the first rows of a shelf."""

    per_column: bool  # whether each column has a state
    on_host: OnHost
    done: States
    load: _Load | None
    shelf: Shelf
    rows: int

    @classmethod
    def after(cls, states: States, per_column: bool, on_host: OnHost, like: Batch) -> "Backlog":
        return cls(per_column, on_host, states, None, Shelf(like, GROWTH * like.size), 0)

    def plus(self, batch: Batch) -> "Backlog | None":
        """None if the shelf refuses the batch."""
        per_column, on_host, done, load, shelf, rows = self
        if not shelf.takes(batch, rows):
            finished = load.states() if load else None
            load = _Load(shelf, rows, per_column, on_host)  # before the merge, to keep the device busy
            size = min(GROWTH * max(rows * shelf.stride, batch.size), SHELF_BYTES)
            done, shelf, rows = _joined(done, finished), Shelf(batch, size), 0
        return (
            self._replace(done=done, load=load, shelf=shelf, rows=rows + batch.rows)
            if shelf.put(batch, rows)
            else None
        )

    def total(self) -> States:
        done = _joined(self.done, self.load.states() if self.load else None)
        return _joined(done, _Load(self.shelf, self.rows, self.per_column, self.on_host).states())


def _joined(first: States, second: States | None) -> States:
    states = first if second is None else merged(first, second)
    assert states is not None
    return states
