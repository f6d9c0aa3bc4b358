"""The scatter matrix of rows on a device."""

import functools
import math
from typing import NamedTuple

import numpy as np

from chanford.kernels.cuda.layout import Layout
from chanford.kernels.cuda.runtime import THREADS, Declined, DeviceArray, ceiling, cupy, kernel, power_of_two
from chanford.kernels.cuda.sums import about_the_mean, finite, weigh
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.states.chan import MEAN, OMITTED
from chanford.kernels.states.scatter import entry_count, new_stack, row_start

_PART_VALUES = 9 << 20  # in the tiles of one launch, before they are added up
_SPARE_ENTRIES = 1 << 22  # a whole scatter this small may be made for the sake of one block


class Plan(NamedTuple):
    """The constants of gram.cu."""

    groups: int
    side: int
    warps: int
    depth: int
    resident: int  # thread blocks on a multiprocessor
    rows_per_sum: int  # N equal terms, summed plainly, err by up to N / 4 roundings
    diagonal: bool

    @property
    def strip(self) -> int:
        return 8 * self.groups

    @property
    def block_rows(self) -> int:
        return 4 * self.depth * self.warps // self.groups

    @property
    def shared_bytes(self) -> int:
        """The size of `Memory`."""
        across = self.groups // self.side
        patches = across * (across + 1) // 2 if self.diagonal else across**2
        blocks = 2 * (1 if self.diagonal else 2) * self.block_rows * self.strip
        return 8 * (blocks + self.warps // patches * patches * (8 * self.side) ** 2)


# For tiles on the diagonal and off it, by the groups in a strip. Tuned on an H100.
_PLANS = {
    1: (Plan(1, 1, 8, 8, 4, 128, True),),
    2: (Plan(2, 2, 8, 8, 2, 128, True),),
    4: (Plan(4, 2, 8, 16, 2, 128, True),),
    8: (Plan(8, 4, 8, 8, 2, 128, True), Plan(8, 4, 8, 4, 2, 128, False)),
    12: (Plan(12, 4, 12, 8, 1, 256, True), Plan(12, 4, 12, 4, 1, 256, False)),
    16: (Plan(16, 4, 16, 8, 1, 256, True), Plan(16, 4, 16, 4, 1, 256, False)),
}


@functools.cache
def _plans(width: int, shared_bytes: int) -> tuple[Plan, ...]:
    """The fewest strips that the shared memory allows, and then the narrowest."""
    fitting = [plans for plans in _PLANS.values() if all(p.shared_bytes <= shared_bytes for p in plans)]
    return min(fitting, key=lambda plans: ceiling(width, plans[0].strip))


def scatter_states(layout: Layout, split: int = 0) -> Matrix:
    """A stack of one state. With a `split`, it has only the block that pairs the two sides."""
    if not split:
        return _whole_scatter(layout)
    width, body = layout.width, MEAN + 2 * layout.width
    if entry_count(width, 0) > max(_SPARE_ENTRIES, 8 * entry_count(width, split)):
        raise Declined
    whole, states = _whole_scatter(layout), new_stack(1, width, split)
    block = whole[0, row_start(np.arange(split), width, 0)[:, None] + np.arange(split, width)]
    states[0, OMITTED:body], states[0, body : body + block.size] = whole[0, OMITTED:body], block.ravel()
    return states


@np.errstate(all="ignore")
def _whole_scatter(layout: Layout) -> Matrix:
    width, (roots, sums) = layout.width, weigh(layout)
    states, weight = new_stack(1, width), float(sums.weight[0])
    sums.write_totals(states, layout.has_aweights)
    if not weight:
        return states
    # Shifts, offsets and the scatter lie on the device as the mean's pair and the scatter do in a state.
    results = cupy.empty(2 * width + entry_count(width, 0))
    body, columns = states[0, MEAN : MEAN + len(results)], np.arange(width)

    def read() -> tuple[Floats, Floats, Floats, Floats]:
        _multiply(layout, roots, weight, results)
        finite(results.get(out=body))
        return body[:width], body[width : 2 * width], sums.weight, states[0, diagonal]

    diagonal = row_start(columns, width, 0) + columns
    body[:width], body[width : 2 * width] = about_the_mean(layout, results[:width], read)
    return states


def _multiply(layout: Layout, roots: DeviceArray | None, weight: float, results: DeviceArray) -> None:
    rows, width, limits = layout.rows, layout.width, layout.limits
    offsets, scatter = results[width:], results[2 * width :]
    for plan in _plans(width, limits.shared_bytes):
        if layout.weighs:  # the roots need registers too
            plan = plan._replace(resident=min(plan.resident, 2))
        macros = layout.macros + tuple(zip(map(str.upper, plan._fields), plan, strict=True))
        compiled = functools.partial(kernel, layout.device, "gram.cu")
        strips, size = ceiling(width, plan.strip), (plan.strip + 1) * plan.strip
        tiles, room = strips if plan.diagonal else math.comb(strips, 2), _PART_VALUES // size
        for first in range(0, tiles, room):
            count = min(room, tiles - first)
            most = min(room // count, ceiling(rows, 4 * plan.block_rows))
            splits = _splits(count, most, limits.multiprocessors * plan.resident)
            parts = cupy.empty(splits * count * size)
            multiply = compiled("multiply_strips", macros, 32 * plan.warps, plan.shared_bytes)
            multiply((count, splits), layout.columns, rows, width, results, roots, first, parts)
            across = THREADS // power_of_two(min(ceiling(splits, 8), 64))
            common = parts, splits, across, first, width, weight, offsets
            if plan.diagonal:
                compiled("gather_offsets", macros)((ceiling(plan.strip, across), count), *common)
            compiled("gather_scatter", macros)((ceiling(plan.strip**2, across), count), *common, scatter)
            del parts, common  # for the next launch to reuse


@functools.lru_cache
def _splits(tiles: int, most: int, at_once: int) -> int:
    """Among how many thread blocks to divide a tile's rows, so that the last round leaves few places idle."""

    def cost(splits: int) -> float:
        rounds = ceiling(tiles * splits, at_once)
        return rounds / splits * (1 + rounds / 100)

    return min(range(1, min(most, 4 * at_once) + 1), key=cost)
