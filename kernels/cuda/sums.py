"""Weights, shifts and per-column moments on a device."""

import weakref
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from chanford.kernels.cuda.layout import Layout
from chanford.kernels.cuda.runtime import Declined, DeviceArray, ceiling, cupy
from chanford.kernels.jit import Floats, Matrix, entry
from chanford.kernels.simd.memory import address
from chanford.kernels.states.chan import COUNT, DIVISOR, MEAN, OMITTED, WEIGHT, all_finite, two_sum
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


def guess_means(layout: Layout, shifts: DeviceArray) -> None:
    """Start `shifts` with the means of a sample."""
    rows, width, across = layout.rows, layout.width, min(layout.across, 8)
    guess = layout.kernel("sums.cu", "guess_means")
    guess((ceiling(width, across),), layout.columns, rows, width, across, rows // _SAMPLE | 1, shifts)


def about_the_mean(shifts: DeviceArray, read: Callable[[], Matrix], weights: Floats, mean: Matrix) -> None:
    """`read` the rows, and again with other `shifts` if need be, until those are near the means.

    `read` returns the shifts above the offsets mean - shift, and each column's scatter. That is
    sum w (x - shift)^2 - W offset^2, which keeps its digits if the second term is small. A sample's mean
    is nearly always near enough. By then `weights` has each column's W. The means go to `mean` as pairs.
    """
    for _ in range(_MOST_PASSES):
        if _is_near(found := read(), weights, mean):
            return
        finite(found)
        shifts.set(mean[0])
    raise Declined


@entry
def _is_near(found: Matrix, weights: Floats, mean: Matrix) -> bool:
    """False too if anything is not finite."""
    near = all_finite(address(found), found.size)
    for j in range(len(weights)):
        shift, offset, squares = found[0, j], found[1, j], found[2, j]
        mean[0, j], mean[1, j] = two_sum(shift, offset)
        near &= mean[0, j] == shift or 16 * (weights[j] * offset * offset) <= squares
    return near


@np.errstate(all="ignore")
def column_states(layout: Layout) -> Matrix:
    """A stack with the state of each column."""
    width, across, shifts = layout.width, layout.across, cupy.empty(layout.width)
    guess_means(layout, shifts)
    states, weights, mean = new_stack(width, 1), np.empty(width), np.empty((2, width))

    def read() -> Matrix:
        sums = _total(layout, "sum_columns", layout.grid(width, across), width, width, across, shifts)
        sums.write_totals(states, layout.has_aweights)
        offsets, weights[:] = np.where(sums.weight > 0, sums.first / sums.weight, 0), sums.weight
        states[:, MEAN + 2] = squares = sums.second - sums.first * offsets
        return np.array([np.where(sums.weight > 0, shifts.get(), 0), offsets, squares])

    about_the_mean(shifts, read, weights, mean)
    states[:, MEAN : MEAN + 2] = mean.T
    return finite(states)
