"""The scan behind every rolling and exponentially weighted statistic. `kernels.sliding` has the method."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.core.summary import OVERFLOW
from chanford.kernels.blocks.block import block_rows
from chanford.kernels.blocks.layout import describe
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.simd.target import LANES
from chanford.kernels.states.chan import WIDTH
from chanford.kernels.states.forgetting import MOST_HALVINGS
from chanford.kernels.windows.sliding import Plan, Task, record, room_for
from chanford.sources import Chunk, Source, require_memory
from chanford.sources.chunks.long_numbers import has_long_numbers, pair_of

_ADVICE = "Keep only every k-th row with step=k, or pass a memmap or a .npy path as out=."
_LONGEST = 1 << 60  # no series has more rows
TILE_RESULTS = 64
_TILE_ROWS, _TILE_VALUES = 256, 1 << 20  # at most, so that a tile's work stays in cache
_TASK_VALUES = 1 << 19  # in the states of a task's rows
_BATCH_VALUES = 1 << 23  # in the seeds held at once


class Statistic(NamedTuple):
    """What is computed for each window, and by which kernels."""

    run: Callable[..., bool]
    sow: Callable[..., None]
    settings: Callable[[Chunk], Floats]
    width: int
    size: int  # of a state
    shape: tuple[int, ...]  # of one window's results
    work: int
    lanes: int = LANES  # the tiles that `run` advances at once
    tile_results: int = TILE_RESULTS  # the most that one tile has


class _Carry(NamedTuple):
    """What later rows need of earlier ones. A step only appends to these arrays, so it may be run again."""

    tape: Matrix  # the rows that windows still reach
    tape_row: int
    seed: Matrix  # of the tile that the next row is in
    latest: Matrix  # the two stacks of `sow`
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
    longest = max(1, int(min(_TILE_ROWS, window or MOST_HALVINGS * (halflife or 1))))
    tile = _tile_rows(
        window, step, longest, min(max(_TILE_VALUES // statistic.size, 4), statistic.tile_results)
    )
    plan = Plan(
        statistic.width,
        statistic.width + 2 * (source.has_fweights or source.has_aweights),
        statistic.size,
        math.prod(statistic.shape),
        statistic.work,
        window,
        step,
        min(min_periods, _LONGEST),
        tile,
    )
    room = 8 * statistic.lanes * room_for(plan, statistic.lanes)
    require_memory(room, f"a window of {plan.width:,} columns", "Rows are observations: is X transposed?")
    nothing = _new_states(plan, 1)
    carry = _Carry(np.full((2 * tile, plan.pitch), np.nan), -2 * tile, nothing, nothing, nothing[:0])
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
def _tile_rows(window: int, step: int, longest: int, results: int) -> int:
    """The length of tile, with at most so many `results`, that costs the fewest steps for each row."""

    def cost(rows: int) -> float:
        needs_summaries = window == 0 or window >= 2 * rows
        return (window % rows + 8) / rows + needs_summaries

    if step > longest:
        return min(range(longest, longest // 2, -1), key=cost)
    return min(range(step, min(results * step, longest) + 1, step), key=cost)


def _new_states(plan: Plan, count: int) -> Matrix:
    states = np.zeros((count, plan.size))
    states[:, WIDTH] = plan.width
    return states


def _advance(
    statistic: Statistic, plan: Plan, decay: float, carry: _Carry, chunk: Chunk, part: NDArray[Any]
) -> _Carry:
    if not chunk.rows:
        return carry
    settings, end = statistic.settings(chunk), chunk.offset + chunk.rows
    if carry.tape.shape[1] <= plan.width + 2 and has_long_numbers(chunk):
        carry = carry._replace(tape=_with_remainders(carry.tape, plan.width))
    plan = plan._replace(pitch=carry.tape.shape[1]) if carry.tape.shape[1] != plan.pitch else plan
    carry = _record(carry, plan, chunk)

    def run(seeds: Matrix, first: int, stop: int, out_stop: int) -> None:
        def work(start: int) -> None:
            task = Task(start, min(start + share, stop), carry.tape_row, first, chunk.offset, out_stop)
            if not statistic.run(plan, task, decay, carry.tape, seeds, settings, part.reshape(-1)):
                raise ValueError(f"in a window that ends at row {end - 1} or before: {OVERFLOW}")

        share = statistic.lanes * max(1, _TASK_VALUES // (statistic.lanes * plan.tile * plan.size))
        chunk.share(work, range(first, stop, share))

    batch, last = max(4 * LANES, _BATCH_VALUES // plan.size), (end - 1) // plan.tile
    for first in range(chunk.offset // plan.tile, last + 1, batch):
        complete = min(first + batch, end // plan.tile)
        seeds = _new_states(plan, 1 + complete - first)
        seeds[0] = carry.seed
        if plan.window // plan.tile != 1 and complete > first:
            run(seeds, first, complete, 0)
            latest, earlier = carry.latest.copy(), _room_to_sow(carry.earlier, plan, first, complete)
            statistic.sow(plan, first, decay, seeds, latest, earlier)
            carry = carry._replace(seed=seeds[-1:].copy(), latest=latest, earlier=earlier)
        if len(part):
            run(seeds, first, min(first + batch, last + 1), end)
    return carry


def _room_to_sow(earlier: Matrix, plan: Plan, first: int, stop: int) -> Matrix:
    """The stack, with room for these tiles. It is a copy if they end a round, since that rewrites it."""
    tiles = plan.window // plan.tile - 1
    if tiles < 0:
        return np.zeros((0, plan.size))
    if first // tiles == stop // tiles and len(earlier) >= 2 * min(stop, tiles) and earlier.flags.carray:
        return earlier
    larger = np.zeros((2 * min(2 * stop, tiles), plan.size))
    larger[: len(earlier)] = earlier
    return larger


def _with_remainders(tape: Matrix, width: int) -> Matrix:
    """The tape with room for long numbers, and so for weights too."""
    weights = tape[:, width:] if tape.shape[1] > width else np.ones((len(tape), 2))
    return np.hstack([tape[:, :width], np.zeros((len(tape), width)), weights])


def _record(carry: _Carry, plan: Plan, chunk: Chunk) -> _Carry:
    """Add a chunk's rows to the tape, with a tile to spare after them."""
    tape, tape_row = carry.tape, carry.tape_row
    if chunk.offset + chunk.rows + plan.tile > tape_row + len(tape) or not tape.flags.carray:
        needed = max(chunk.offset - plan.tile - plan.window, tape_row)
        kept = tape[needed - tape_row : chunk.offset - tape_row]
        tape, tape_row = np.empty((2 * len(kept) + chunk.rows + plan.tile, plan.pitch)), needed
        tape[: len(kept)], tape[len(kept) + chunk.rows :] = kept, np.nan
    remainders = [pair_of(array)[1] for array in chunk.arrays] if plan.pitch > plan.width + 2 else []
    rows = tape[chunk.offset - tape_row :][: chunk.rows]
    layout = describe([*chunk.arrays, *remainders], chunk.fweights, chunk.aweights, chunk.omit)
    block, share = block_rows(plan.width, chunk.rows), _TASK_VALUES // (4 * plan.pitch) + 1

    def work(start: int) -> None:
        if not record(rows[start : start + share], layout, block, start):
            chunk.refuse()

    chunk.share(work, range(0, chunk.rows, share))
    return _Carry(tape, tape_row, carry.seed, carry.latest, carry.earlier)
