"""Weights, shifts and per-column moments on a device."""

import functools
import weakref
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from chanford.kernels.cuda.layout import Layout
from chanford.kernels.cuda.runtime import Declined, DeviceArray, ceiling, cupy
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.states.chan import COUNT, DIVISOR, MEAN, OMITTED, WEIGHT, two_sum
from chanford.kernels.states.scatter import new_stack

_SAMPLE = 1024  # rows, whose mean is about 1/32 of a spread from that of all
_MOST_PASSES = 4  # each gains the shift 16 digits
_LEAST_PAIRS = 1e-280  # below this, products of weights may have underflowed


class Sums(NamedTuple):
    """The fields of the struct in sums.cu, each with a value for every column."""

    omitted: Floats
    rows: Floats
    weight: Floats
    pairs: Floats
    log_precision: Floats
    first: Floats
    second: Floats

    def write_totals(self, states: Matrix, has_aweights: bool) -> None:
        present = self.weight > 0
        divisor = self.weight - 1
        if has_aweights:
            if (present & (abs(self.pairs) < _LEAST_PAIRS)).any():
                raise Declined
            divisor = self.pairs / np.where(present, self.weight, 1)
        states[:, OMITTED], states[:, COUNT], states[:, WEIGHT] = self.omitted, self.rows, self.weight
        states[:, DIVISOR] = divisor * present


class Weights(NamedTuple):
    roots: DeviceArray | None  # as `weigh_rows` leaves them, or None if all are 1
    sums: Sums  # for one column


_weighed = weakref.WeakKeyDictionary[Layout, Weights]()


def weigh(layout: Layout) -> Weights:
    """The rows' weights, where a NaN in any column omits a row. They are kept while the layout lives."""
    if layout not in _weighed:
        _weighed[layout] = _weights(layout)
    return _weighed[layout]


def _weights(layout: Layout) -> Weights:
    rows, width, across = layout.rows, layout.width, layout.across
    if not layout.weighs:
        return Weights(None, Sums(*np.array([[0.0, rows, rows, 0, 0, 0, 0]]).T))
    roots = (cupy.zeros if layout.omit else cupy.empty)(rows)
    if layout.omit:
        mark = layout.kernel("sums.cu", "mark_rows")
        mark(layout.grid(width, across), layout.columns, rows, width, across, roots)
    return Weights(roots, _total(layout, "weigh_rows", layout.grid(1, 1), 1, roots))


def _total(layout: Layout, name: str, grid: tuple[int, int], width: int, *arguments: object) -> Sums:
    """Run a kernel that leaves a Sums for each column and each row of the grid, and add up the rows."""
    parts, totals = cupy.empty((grid[1], width, len(Sums._fields))), cupy.empty((width, len(Sums._fields)))
    layout.kernel("sums.cu", name)(grid, layout.columns, layout.rows, *arguments, parts)
    layout.kernel("sums.cu", "total_sums")((width,), parts, grid[1], totals)
    return Sums(*finite(totals.get()).T)


def finite(values: Matrix) -> Matrix:
    if not np.isfinite(values).all():
        raise Declined
    return values


def about_the_mean(
    layout: Layout, shifts: DeviceArray, read: Callable[[], tuple[Floats, Floats, Floats, Floats]]
) -> tuple[Floats, Floats]:
    """Set `shifts` and `read` the rows, again if need be, until the shifts are near the means.

    `read` returns the shifts, the offsets mean - shift, the weight W, and each column's scatter. That is
    sum w (x - shift)^2 - W offset^2, which keeps its digits if the second term is small. A sample's mean
    is nearly always near enough. Returns the means as pairs.
    """
    rows, width, across = layout.rows, layout.width, min(layout.across, 8)
    guess = layout.kernel("sums.cu", "guess_means")
    guess((ceiling(width, across),), layout.columns, rows, width, across, rows // _SAMPLE | 1, shifts)
    for _ in range(_MOST_PASSES):
        used, offsets, weight, squares = read()
        means, remainders = two_sum(used, offsets)
        if ((means == used) | (16 * (weight * offsets * offsets) <= squares)).all():
            return means, remainders
        shifts.set(means)
    raise Declined


@np.errstate(all="ignore")
def column_states(layout: Layout) -> Matrix:
    """A stack with the state of each column."""
    width, across = layout.width, layout.across
    states, shifts = new_stack(width, 1), cupy.empty(width)
    sum_columns = functools.partial(_total, layout, "sum_columns", layout.grid(width, across), width)

    def read() -> tuple[Floats, Floats, Floats, Floats]:
        sums = sum_columns(width, across, shifts)
        sums.write_totals(states, layout.has_aweights)
        offsets = np.where(sums.weight > 0, sums.first / sums.weight, 0)
        states[:, MEAN + 2] = squares = sums.second - sums.first * offsets
        return np.where(sums.weight > 0, shifts.get(), 0), offsets, sums.weight, squares

    states[:, MEAN], states[:, MEAN + 1] = about_the_mean(layout, shifts, read)
    return finite(states)
