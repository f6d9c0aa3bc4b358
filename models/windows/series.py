"""The series in a buffer: one that goes on from chunk to chunk, or one for each key."""

import math
from typing import Any, NamedTuple

import numpy as np

from chanford.accumulators.core.keyed import Keys
from chanford.kernels.grouped.keys import sort_slots
from chanford.kernels.jit import Integers, Matrix
from chanford.kernels.states.forgetting import MOST_HALVINGS
from chanford.kernels.windows.panes import Rows, Table, find_starts
from chanford.models.windows.buffer import Buffer
from chanford.sources import Chunk
from chanford.sources.columns.label_identity import joined
from chanford.sources.columns.labels import number_keys
from chanford.sources.columns.times import Duration, between, going_backwards

_NONE = np.empty(0, np.int64)


class Carry(NamedTuple):
    """What later rows need of earlier ones. The last pane of a series stays open, and is cut again."""

    buffer: Buffer
    panes: Table  # with no keys: those of the open pane's interior, and then that one
    states: Matrix  # their summaries or, if windows never end, the interior of each open pane
    keys: Keys = _NONE  # sorted
    counts: Integers = _NONE  # each key's rows in the buffer


class Series(NamedTuple):
    buffer: Buffer
    rows: Rows
    bounds: Integers  # where each series opens, and the end of the last
    places: Integers
    positions: Integers | None = (
        None  # with keys, of each row in the chunk. An earlier row has a negative one.
    )
    keys: Keys = _NONE
    known: Any = slice(None)  # the series that the carry has

    @classmethod
    def single(cls, buffer: Buffer, opened: int, chunk: Chunk, step: int, is_wanted: bool) -> "Series":
        fresh, places = buffer.stop - chunk.rows, _NONE
        if step > 1 and is_wanted:
            places = np.full(buffer.stop - opened, -1)
            wanted = places[fresh - opened + -chunk.offset % step :: step]
            wanted[:] = np.arange(len(wanted))
        rows = Rows(opened, fresh if is_wanted else buffer.stop, buffer.stop)
        return cls(buffer, rows, np.array([opened, buffer.stop]), places)

    @classmethod
    def by_key(cls, buffer: Buffer, carry: Carry, chunk: Chunk, step: int, is_wanted: bool) -> "Series":
        """Each key's rows together, the earlier ones first."""
        keys, slots = number_keys(chunk.roles["by"])
        known = _NONE
        if len(carry.keys):
            keys, merged = number_keys(joined([carry.keys, keys]))
            known = merged[: len(carry.keys)]
            slots = np.concatenate([known.repeat(carry.counts), merged[len(known) :][slots]])
        order, bounds = np.empty(len(slots), np.int64), np.zeros(len(keys) + 1, np.int64)
        sort_slots(np.require(slots, np.int64, ["C", "W"]), bounds, order)
        values = np.empty((buffer.lines.total, len(order)))
        chunk.share(lambda j: buffer.values[j].take(order, out=values[j], mode="clip"), range(len(values)))
        places = positions = order - (len(order) - chunk.rows)
        if not is_wanted:
            places = np.full(len(order), -1)
        elif step > 1:
            places, rest = np.divmod(positions - -chunk.offset % step, step)
            places[rest != 0] = -1
        rows = Rows(0, 0, len(order))
        return cls(buffer._replace(values=values), rows, bounds, places, positions, keys, known)

    def check_times(self, chunk: Chunk) -> None:
        opened, times = self.rows.opened, self.buffer.times
        falls = times[opened + 1 :] < times[opened:-1]
        falls[self.bounds[1:-1] - 1] = False
        if falls.any():
            rows = opened + 1 + np.flatnonzero(falls)
            positions = (
                rows - (self.rows.stop - chunk.rows) if self.positions is None else self.positions[rows]
            )
            row, place = rows[positions.argmin()], chunk.place(int(positions.min()))
            raise going_backwards(place, times[row], times[row - 1], self.positions is not None)

    def starts(self, window: int | Duration | None) -> Integers:
        """The first row of each window, or none if that is plain."""
        if window is None or (isinstance(window, int) and self.positions is None):
            return _NONE
        length: Any = window
        ticks, times = _NONE, np.empty(0)
        if isinstance(window, Duration):
            length = window.in_unit_of(self.buffer.time_dtype, "window")
            if self.buffer.time_dtype.kind == "f":
                times = self.buffer.times
            else:
                ticks = self.buffer.times.view(np.int64)
        starts, span = (
            np.empty(self.rows.stop - self.rows.opened, np.int64),
            min(math.ceil(length), 2**63 - 1),
        )
        find_starts(self.bounds, self.buffer.first, ticks, times, span, float(length), starts)
        return starts

    def fill_decays(self, halflife: Duration) -> None:
        """Those of the rows after the first of each series, which has its own from before or needs none."""
        halflife.in_unit_of(self.buffer.time_dtype, "halflife")
        times, decays = self.buffer.times[self.rows.opened :], self.buffer.values[self.buffer.lines.decays]
        firsts, own = decays[self.bounds[:-1]], decays[self.rows.opened + 1 : self.rows.stop]
        with np.errstate(over="ignore"):
            halvings = between(times[:-1], times[1:]) / -float(halflife.length)
        np.exp2(halvings.clip(-MOST_HALVINGS, 0.0, halvings), out=own)
        decays[self.bounds[:-1]] = firsts
