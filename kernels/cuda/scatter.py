"""A state whose scatter stays on a device, and is merged and read there."""

import contextlib
from typing import NamedTuple

import numpy as np

from chanford.kernels.cuda.runtime import (
    NO_CELLS,
    THREADS,
    Declined,
    DeviceArray,
    Working,
    ceiling,
    cupy,
    kernel,
)
from chanford.kernels.jit import Floats, Matrix, entry
from chanford.kernels.simd.memory import address
from chanford.kernels.states import scatter
from chanford.kernels.states.chan import MEAN, WIDTH, combine

_LARGEST = 1e300  # sums beyond this are left to the host, which tells whether they overflow


class DeviceState(NamedTuple):
    """It never changes. The totals and the mean are on the host, so every decision is made there."""

    head: Floats  # a state, up to its body
    body: DeviceArray  # without its remainders, if those are all 0
    bound: float  # on the size of the scatter's entries
    room: list[
        Matrix
    ]  # at most one matrix on the host whose pages are in memory, for the first reader to take

    @property
    def width(self) -> int:
        return int(self.head[WIDTH])


States = DeviceState | Matrix  # the latter is a stack on the host


def on_host(states: States) -> Matrix:
    if not isinstance(states, DeviceState):
        return states
    stack, start = scatter.new_stack(1, states.width), len(states.head)
    stack[0, :start] = states.head
    with Working(states.body.device.id):
        states.body.get(out=stack[0, start : start + len(states.body)])
    return stack


def is_below(states: States, limit: float) -> bool:
    """Whether no field of the states is larger."""
    if isinstance(states, DeviceState):
        return states.bound < limit and is_below(states.head, limit)
    return bool(-limit < states.min() and states.max() < limit)


def merged(first: States, second: States) -> States | None:
    """Chan's combine, on the side where the `second` is if there is room. None if it overflows."""
    if isinstance(second, DeviceState):
        with contextlib.suppress(Declined), Working(second.body.device.id):
            if state := _merge_on_device(_beside(first, second), second):
                return state
    states = on_host(first) if isinstance(first, DeviceState) else first.copy()
    return states if scatter.merge_stacks(states, on_host(second)) else None


def _beside(states: States, other: DeviceState) -> DeviceState:
    if isinstance(states, DeviceState) and states.body.device.id == other.body.device.id:
        return states
    head, body = np.split(on_host(states)[0], [len(other.head)])
    return DeviceState(head.copy(), cupy.asarray(body), max(body.max(), -body.min()), [])


@np.errstate(all="ignore")
def _merge_on_device(first: DeviceState, second: DeviceState) -> DeviceState | None:
    width, head, delta = first.width, first.head.copy(), np.empty(first.width)
    factor = _combine_heads(head, second.head, delta)
    bound = float(first.bound + second.bound + factor * (delta * delta).max())
    if not (bound < _LARGEST and np.isfinite(head).all()):
        return None
    body = cupy.empty(2 * scatter.entry_count(width, 0))
    bodies = first.body, len(first.body), second.body, len(second.body)
    _for_entries("merge_bodies", width, *bodies, width, factor, cupy.asarray(delta), body)
    return DeviceState(head, body, bound, first.room or second.room)


def read_covariance(state: DeviceState, ddof: float) -> Matrix:
    return _dense(state, _divisor(state.head, ddof))


def read_correlation(state: DeviceState) -> Matrix:
    _to_correlation(matrix := _dense(state, 1.0))
    return matrix


def _dense(state: DeviceState, divisor: float) -> Matrix:
    width = state.width
    with Working(state.body.device.id):
        matrix = cupy.empty((width, width))
        _for_entries("read_body", width, state.body, width, divisor, matrix)
        with contextlib.suppress(IndexError):
            return matrix.get(out=state.room.pop())
        return matrix.get()


def _for_entries(name: str, width: int, *arguments: object) -> None:
    function = kernel(cupy.cuda.runtime.getDevice(), "scatter.cu", name, NO_CELLS)
    function((width, ceiling(width, THREADS)), *arguments)


@entry
def _combine_heads(head: Floats, other: Floats, delta: Floats) -> float:
    return combine(address(head), address(other), (head.size - MEAN) // 2, address(delta))


@entry
def _divisor(head: Floats, ddof: float) -> float:
    return scatter.divisor_for(address(head), ddof)


@entry
def _to_correlation(matrix: Matrix) -> None:
    scatter.to_correlation(address(matrix), len(matrix))
