"""The second phase that `panes` describes: from the summaries of panes to their interiors."""

from collections.abc import Callable
from typing import Any

from chanford.kernels.jit import Matrix, inline, inner
from chanford.kernels.simd.memory import address, allocate, release
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.states.chan import WEIGHT
from chanford.kernels.windows.lanes import Arrays
from chanford.kernels.windows.panes import FIRST, FRONT, INTERIOR, STOP, SUMMARY, TURN, Plan
from chanford.kernels.windows.phases import Task, copy_state, empty_state, unless_resting


def pane_merger(merge: Any, age: Any) -> Callable[..., None]:
    """The second phase, given a kind's kernels for long runs."""

    @inner
    def follow(plan: Plan, task: Task, decay: float, arrays: Arrays, total: Pointer) -> None:
        """For windows that never end: each listed pane's summary becomes the next one's interior."""
        for k in arrays.listed:
            first, stop = arrays.panes[k, FIRST], arrays.panes[k, STOP]
            passed = decay ** (stop - first)
            for row in range(first, stop if plan.decays else first):
                passed *= arrays.buffer[plan.decays, row]
            for track in range(task.left, task.right):
                summary = _state_at(arrays.states, k + 1, track, plan)
                copy_state(total, _state_at(arrays.states, k, track, plan), plan.size)
                if passed < 1.0:
                    age(total, plan.width, unless_resting(passed, total, summary[WEIGHT]))
                merge(total, plan.width, summary)
                copy_state(summary, total, plan.size)

    @inner
    def slide(plan: Plan, track: int, first: int, arrays: Arrays, total: Pointer) -> None:
        """The interiors of the panes from `first` on, as with two stacks, in rounds that share a turn."""
        panes, states, width, size = arrays.panes, arrays.states, plan.width, plan.size
        while first < len(panes):
            turn, stop = panes[first, TURN], first
            while stop < len(panes) and panes[stop, TURN] == turn:
                stop += 1
            empty_state(total, width, size)
            reached = turn
            for k in range(stop - 1, first - 1, -1):
                if panes[k, INTERIOR] >= 0:
                    while reached > panes[k, FRONT]:
                        reached -= 1
                        merge(total, width, _state_at(states, panes[reached, SUMMARY], track, plan))
                    copy_state(_state_at(states, panes[k, INTERIOR], track, plan), total, size)
            empty_state(total, width, size)
            reached = turn
            for k in range(first, stop):
                if panes[k, INTERIOR] >= 0 and k > turn:
                    while reached < k:
                        merge(total, width, _state_at(states, panes[reached, SUMMARY], track, plan))
                        reached += 1
                    merge(_state_at(states, panes[k, INTERIOR], track, plan), width, total)
            first = stop

    @inner
    def merge_panes(plan: Plan, task: Task, decay: float, arrays: Arrays) -> None:
        total = allocate(plan.size)
        if plan.window:
            for track in range(task.left, task.right):
                slide(plan, track, task.first, arrays, total)
        else:
            follow(plan, task, decay, arrays, total)
        release(total)

    return merge_panes


@inline
def _state_at(states: Matrix, slot: int, track: int, plan: Plan) -> Pointer:
    return address(states) + (slot * states.shape[1] + track * plan.size)
