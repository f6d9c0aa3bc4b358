"""The scatter matrix of rows on a device."""

import functools
import mmap
from collections.abc import Callable

import numpy as np

from chanford.kernels.cuda.layout import Layout
from chanford.kernels.cuda.plans import Plan, plans_for, waves
from chanford.kernels.cuda.runtime import THREADS, Declined, Macros, ceiling, cupy, kernel, power_of_two
from chanford.kernels.cuda.scatter import DeviceState, States, on_host
from chanford.kernels.cuda.sums import about_the_mean, guess_means, weigh
from chanford.kernels.jit import Matrix
from chanford.kernels.states.chan import MEAN, OMITTED, WIDTH
from chanford.kernels.states.scatter import entry_count, new_stack, row_start

_SCATTER = 3  # as in gram.cu: the shifts, offsets and squares come first
_FEW_COLUMNS = 48  # whose scatter comes back in less time than a second copy takes to start
_LONG_WAIT = 1 << 17  # rows that keep the device busy while the host takes the page faults of a result
_SPARE_ENTRIES = 1 << 22  # a whole scatter this small may be made for the sake of one block


def scatter_states(layout: Layout, split: int = 0) -> States:
    """One state. With a `split`, it has only the block that pairs the two sides."""
    if not split:
        return _whole_scatter(layout)
    width, body = layout.width, MEAN + 2 * layout.width
    if entry_count(width, 0) > max(_SPARE_ENTRIES, 8 * entry_count(width, split)):
        raise Declined
    whole, states = on_host(Scattering(layout).finish()), new_stack(1, width, split)
    block = whole[0, row_start(np.arange(split), width, 0)[:, None] + np.arange(split, width)]
    states[0, OMITTED:body], states[0, body : body + block.size] = whole[0, OMITTED:body], block.ravel()
    return states


def _whole_scatter(layout: Layout) -> States:
    scattering, width, room = Scattering(layout), layout.width, []
    if layout.rows >= _LONG_WAIT and width > _FEW_COLUMNS:
        room.append(np.empty((width, width)))
        room[0].ravel()[:: mmap.PAGESIZE // 8] = 0.0
    states = scattering.finish()
    return states._replace(room=room) if isinstance(states, DeviceState) else states


class Scattering:
    """A scatter that the device works on from now until `finish`, on all but some `spare` multiprocessors."""

    def __init__(self, layout: Layout, spare: int = 0) -> None:
        self._layout, self._multiprocessors = layout, max(1, layout.limits.multiprocessors - spare)
        self._weight = float(weigh(layout).sums.weight[0] if layout.weighs else layout.rows)
        self._results = cupy.empty(_SCATTER * layout.width + entry_count(layout.width, 0))
        if self._weight:
            guess_means(layout, self._results)
            self._multiply()
        self._is_queued = True

    @np.errstate(all="ignore")
    def finish(self) -> States:
        layout, width, sums = self._layout, self._layout.width, weigh(self._layout).sums
        stays = self._weight and width > _FEW_COLUMNS
        states = np.zeros((1, MEAN + 2 * width)) if stays else new_stack(1, width)
        states[0, WIDTH] = width
        sums.write_totals(states, layout.has_aweights)
        if not self._weight:
            return states
        wanted = self._results[: _SCATTER * width] if stays else self._results
        found = np.empty(len(wanted))
        columns, body = found[: _SCATTER * width].reshape(_SCATTER, width), found[_SCATTER * width :]
        mean, target = states[0, MEAN : MEAN + 2 * width].reshape(2, width), states[0, MEAN + 2 * width :]

        def read() -> Matrix:
            is_queued, self._is_queued = self._is_queued, False
            if not is_queued:
                self._multiply()
            wanted.get(out=found)
            return columns

        about_the_mean(self._results[:width], read, np.full(width, self._weight), mean)
        if stays:  # the squares bound the scatter's other entries
            return DeviceState(states[0], self._results[_SCATTER * width :], float(columns[-1].max()), [])
        target[: len(body)] = body
        return states

    def _multiply(self) -> None:
        layout, results = self._layout, self._results
        rows, width, roots = layout.rows, layout.width, weigh(layout).roots if layout.weighs else None
        for plan in plans_for(width, layout.limits.shared_bytes, layout.by_column, layout.weighs):
            for first, count, splits in waves(plan, rows, width, self._multiprocessors):
                multiply, gather_offsets, gather_scatter = _kernels(layout.device, layout.macros, plan)
                parts = cupy.empty(splits * count * (plan.strip + 1) * plan.strip)
                multiply((count, splits), layout.columns, rows, width, results, roots, first, parts)
                across = THREADS // power_of_two(min(ceiling(splits, 8), 64))
                arguments = parts, splits, across, first, width, self._weight, results
                if plan.diagonal:
                    gather_offsets((ceiling(plan.strip, across), count), *arguments)
                gather_scatter((ceiling(plan.strip**2, across), count), *arguments)
                del parts, arguments  # for the next launch to reuse


@functools.cache
def _kernels(device: int, macros: Macros, plan: Plan) -> list[Callable[..., None]]:
    compiled = functools.partial(kernel, device, "gram.cu", macros=macros + plan.macros)
    multiply = compiled("multiply_strips", threads=plan.threads, shared_bytes=plan.shared_bytes)
    return [multiply, compiled("gather_offsets"), compiled("gather_scatter")]
