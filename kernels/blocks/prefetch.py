"""Fetching the next block's cache lines from inside the arithmetic, so that memory never idles.

A queue holds two positions in itself, and then addresses. A loop takes `queue[NEXT]`, passes it
through `fetch_ahead`, and puts it back. It should ask for one line in about ten cycles, which is the
pace of memory: faster requests stall the arithmetic.
"""

from chanford.kernels.jit import inline
from chanford.kernels.simd.memory import location, prefetch, store_progression
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.target import LANES, LINE

NEXT, _END, _FIRST = range(3)
QUEUE_OVERHEAD = _FIRST + LANES
_LEAD = 4096  # bytes
NARROW = 12  # up to this many columns the products are soon done, so the steps before them must ask for more


@inline
def clear_queue(queue: Pointer) -> None:
    queue[NEXT] = queue[_END] = _FIRST


@inline
def enqueue(queue: Pointer, start: int, length: int) -> None:
    """List the lines in `length` bytes from the address `start`."""
    lines, end = (length + LINE - 1) // LINE, queue[_END]
    for k in range(0, lines, LANES):
        store_progression(queue + (end + k), start + k * LINE, LINE)
    queue[_END] = end + lines


@inline
def fetch_ahead(queue: Pointer, position: int, lines: int) -> int:
    """Request the next `lines` lines, if there are that many. Returns the new position."""
    if position + lines <= queue[_END]:
        for k in range(lines):
            prefetch(queue[position + k])
        position += lines
    return position


@inline
def request_lines(reached: Pointer, count: int) -> None:
    """For a loop that reads straight through memory, and needs no queue: request `count` floats ahead."""
    for offset in range(_LEAD, _LEAD + 8 * count, LINE):
        prefetch(location(reached) + offset)
