"""The scan behind every rolling and exponentially weighted statistic. `kernels.sliding` has the method."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.core.summary import OVERFLOW
from chanford.kernels.blocks.layout import describe
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.states.forgetting import MOST_HALVINGS
from chanford.kernels.states.views import States
from chanford.kernels.target import LANES
from chanford.kernels.windows.sliding import Plan, Task, record, room_for
from chanford.sources import Chunk, Source, require_memory
from chanford.sources.chunks.long_numbers import has_long_numbers, pair_of

_ADVICE = "Keep only every k-th row with step=k, or pass a memmap or a .npy path as out=."
_LONGEST = 1 << 60  # no series has more rows
PANE_RESULTS = 64
_PANE_ROWS, _PANE_VALUES = 256, 1 << 20  # at most, so that a pane's work stays in cache
_TASK_VALUES = 1 << 19  # in the states of a task's rows
_BATCH_VALUES = 1 << 23  # in the interiors held at once


class Statistic(NamedTuple):
    """What is computed for each window, and by which kernels."""

    run: Callable[..., bool]
    merge_panes: Callable[..., None]
    settings: Callable[[Chunk], Floats]
    width: int
    size: int  # of a state
    shape: tuple[int, ...]  # of one window's results
    work: int
    lanes: int = LANES  # the panes that `run` advances at once
    pane_results: int = PANE_RESULTS  # the most that one pane has


class _Carry(NamedTuple):
    """What later rows need of earlier ones. A step only appends to these arrays, so it may be run again."""

    buffer: Matrix  # the rows that windows still reach
    buffer_row: int
    interior: Matrix  # of the pane that the next row is in
    latest: Matrix  # the two stacks of `merge_panes`
    earlier: Matrix


def slide(
    source: Source,
    statistic: Statistic,
    *,
    window: int | None,
    halflife: float | None,
    min_periods: int,
    step: int,
    out: Any,
) -> Any:
    """The statistic of the `window` rows up to every `step`-th row. With None, of all rows up to it."""
    window, step = min(window or 0, _LONGEST), min(step, _LONGEST)
    decay = 0.5 ** min(1 / halflife, MOST_HALVINGS) if halflife else 1.0
    longest = max(1, int(min(_PANE_ROWS, window or MOST_HALVINGS * (halflife or 1))))
    pane = _pane_rows(
        window, step, longest, min(max(_PANE_VALUES // statistic.size, 4), statistic.pane_results)
    )
    plan = Plan(
        statistic.width,
        statistic.width + 2 * source.is_weighted,
        statistic.size,
        math.prod(statistic.shape),
        statistic.work,
        window,
        step,
        min(min_periods, _LONGEST),
        pane,
    )
    room = 8 * statistic.lanes * room_for(plan, statistic.lanes)
    require_memory(room, f"a window of {plan.width:,} columns", "Rows are observations: is X transposed?")
    nothing = _new_states(plan, 1)
    carry = _Carry(np.full((2 * pane, plan.pitch), np.nan), -2 * pane, nothing, nothing, nothing[:0])
    advance = functools.partial(_advance, statistic, plan, decay)
    return source.scan(advance, carry, statistic.shape, out, step, _ADVICE)


def check_rows(value: Any, argument: str, least: int = 1) -> int:
    """An argument that counts rows."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{argument} must be a whole number of rows; got {value!r:.60}")
    if value < least:
        raise ValueError(f"{argument} must be {'positive' if least else 'at least 0'}; got {value}")
    return operator.index(value)


@functools.lru_cache
def _pane_rows(window: int, step: int, longest: int, results: int) -> int:
    """The length of pane, with at most so many `results`, that costs the fewest steps for each row."""

    def cost(rows: int) -> float:
        needs_summaries = window == 0 or window >= 2 * rows
        return (window % rows + 8) / rows + needs_summaries

    if step > longest:
        return min(range(longest, longest // 2, -1), key=cost)
    return min(range(step, min(results * step, longest) + 1, step), key=cost)


def _new_states(plan: Plan, count: int) -> Matrix:
    return States.reset(np.zeros((count, plan.size)), plan.width)


def _advance(
    statistic: Statistic, plan: Plan, decay: float, carry: _Carry, chunk: Chunk, part: NDArray[Any]
) -> _Carry:
    if not chunk.rows:
        return carry
    settings, end = statistic.settings(chunk), chunk.offset + chunk.rows
    if carry.buffer.shape[1] <= plan.width + 2 and has_long_numbers(chunk):
        carry = carry._replace(buffer=_with_remainders(carry.buffer, plan.width))
    plan = plan._replace(pitch=carry.buffer.shape[1]) if carry.buffer.shape[1] != plan.pitch else plan
    carry = _record(carry, plan, chunk)

    def run(interiors: Matrix, first: int, stop: int, out_stop: int) -> None:
        def work(start: int) -> None:
            task = Task(start, min(start + share, stop), carry.buffer_row, first, chunk.offset, out_stop)
            if not statistic.run(plan, task, decay, carry.buffer, interiors, settings, part.reshape(-1)):
                raise ValueError(f"in a window that ends at row {end - 1} or before: {OVERFLOW}")

        share = statistic.lanes * max(1, _TASK_VALUES // (statistic.lanes * plan.pane * plan.size))
        chunk.share(work, range(first, stop, share))

    batch, last = max(4 * LANES, _BATCH_VALUES // plan.size), (end - 1) // plan.pane
    for first in range(chunk.offset // plan.pane, last + 1, batch):
        complete = min(first + batch, end // plan.pane)
        interiors = _new_states(plan, 1 + complete - first)
        interiors[0] = carry.interior
        if plan.window // plan.pane != 1 and complete > first:
            run(interiors, first, complete, 0)
            latest, earlier = carry.latest.copy(), _with_room(carry.earlier, plan, first, complete)
            statistic.merge_panes(plan, first, decay, interiors, latest, earlier)
            carry = carry._replace(interior=interiors[-1:].copy(), latest=latest, earlier=earlier)
        if len(part):
            run(interiors, first, min(first + batch, last + 1), end)
    return carry


def _with_room(earlier: Matrix, plan: Plan, first: int, stop: int) -> Matrix:
    """The stack, with room for these panes. It is a copy if they end a round, since that rewrites it."""
    panes = plan.window // plan.pane - 1
    if panes < 0:
        return np.zeros((0, plan.size))
    if first // panes == stop // panes and len(earlier) >= 2 * min(stop, panes) and earlier.flags.carray:
        return earlier
    larger = np.zeros((2 * min(2 * stop, panes), plan.size))
    larger[: len(earlier)] = earlier
    return larger


def _with_remainders(buffer: Matrix, width: int) -> Matrix:
    """The buffer with room for long numbers, and so for weights too."""
    weights = buffer[:, width:] if buffer.shape[1] > width else np.ones((len(buffer), 2))
    return np.hstack([buffer[:, :width], np.zeros((len(buffer), width)), weights])


def _record(carry: _Carry, plan: Plan, chunk: Chunk) -> _Carry:
    """Add a chunk's rows to the buffer, with a pane to spare after them."""
    buffer, buffer_row = carry.buffer, carry.buffer_row
    if chunk.offset + chunk.rows + plan.pane > buffer_row + len(buffer) or not buffer.flags.carray:
        needed = max(chunk.offset - plan.pane - plan.window, buffer_row)
        kept = buffer[needed - buffer_row : chunk.offset - buffer_row]
        buffer, buffer_row = np.empty((2 * len(kept) + chunk.rows + plan.pane, plan.pitch)), needed
        buffer[: len(kept)], buffer[len(kept) + chunk.rows :] = kept, np.nan
    remainders = [pair_of(array)[1] for array in chunk.arrays] if plan.pitch > plan.width + 2 else []
    rows = buffer[chunk.offset - buffer_row :][: chunk.rows]
    layout = describe([*chunk.arrays, *remainders], chunk.fweights, chunk.aweights, chunk.omit)
    share = _TASK_VALUES // (4 * plan.pitch) + 1

    def work(start: int) -> None:
        if not record(rows[start : start + share], layout, start):
            chunk.refuse()

    chunk.share(work, range(0, chunk.rows, share))
    return _Carry(buffer, buffer_row, carry.interior, carry.latest, carry.earlier)
