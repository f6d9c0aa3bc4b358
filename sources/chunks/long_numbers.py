"""Numbers with more digits than float64 has, such as times in nanoseconds.

A chunk holds them as 64-bit integers or as pairs. Kernels would round either as they load it, so an
origin is taken off first.
"""

import dataclasses
import numbers
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.blocks.layout import PAIR
from chanford.kernels.blocks.long_numbers import EXACT, resolution_of_dtype, split
from chanford.kernels.jit import Floats, Matrix
from chanford.sources.chunks.chunk import Chunk, as_floats
from chanford.sources.chunks.selection import present_rows, select_rows

LONG = 2.0**44  # from here on, a spread of 1 is near enough to float64's rounding to be taken for it


def as_pairs(rounded: NDArray[Any], remainders: NDArray[Any]) -> NDArray[Any]:
    pairs = np.empty(rounded.shape, PAIR)
    pairs["rounded"], pairs["remainder"] = rounded, remainders
    return pairs


def with_gaps(values: NDArray[Any], missing: Any) -> NDArray[Any]:
    """Real numbers with NaN where they are `missing`. Short floats stay short, as their rounding matters."""
    if values.dtype == PAIR:
        return as_pairs(np.where(missing, np.nan, values["rounded"]), values["remainder"])
    if values.dtype.kind == "f" and values.itemsize <= 8:
        return np.where(missing, values.dtype.type(np.nan), values)
    if values.itemsize < 8:
        return np.where(missing, np.nan, values)
    rounded, remainders = split(values)
    rounded[missing] = np.nan
    is_long = remainders.any() if values.dtype.kind == "f" else (abs(rounded) >= LONG).any()
    return as_pairs(rounded, remainders) if is_long else rounded


def with_remainders(rounded: NDArray[Any], objects: NDArray[Any]) -> NDArray[Any]:
    """Python's numbers, from what they round to: as pairs, if that rounded an integer."""
    remainders, is_long = np.zeros(rounded.shape), False
    for place in zip(*np.nonzero(abs(rounded) >= LONG), strict=True):
        if isinstance(value := objects[place], (numbers.Integral, Decimal)) and np.isfinite(rounded[place]):
            exact = value if isinstance(value, Decimal) else int(value)
            remainders[place], is_long = exact - type(exact)(rounded[place]), True
    return as_pairs(rounded, remainders) if is_long else rounded


def may_be_long(chunk: Chunk) -> bool:
    for array in chunk.arrays:  # noqa: SIM110  A generator would show in the time of small calls.
        if array.dtype.kind != "f" and array.dtype.itemsize >= 8:
            return True
    return False


def has_long_numbers(chunk: Chunk) -> bool:
    """Whether any row has one."""
    return any(
        array.dtype == PAIR or max(-float(array.min(initial=0)), float(array.max(initial=0))) >= LONG
        for array in chunk.arrays
        if _is_wide(array)
    )


def origin_of(chunk: Chunk) -> Floats | None:
    """A point to take off: the heaviest row's long numbers, and zeros. None if that row has none.

    If that row is far from the others, then the spread is so large that rounding them costs it nothing.
    """
    if not (may_be_long(chunk) and chunk.rows) or not (chunk.is_plain or has_long_numbers(chunk)):
        return None
    if chunk.is_plain and all(
        a.dtype != PAIR and (abs(a[0].astype(float)) < LONG).all() for a in chunk.arrays if _is_wide(a)
    ):
        return None
    row = 0 if chunk.is_plain else int(np.argmax(row_weights(chunk)))
    origin = origins_at(chunk, np.array([row]))[0]
    if chunk.is_plain and origin.any():  # it gains nothing in a column whose values are not near it
        sample = origins_at(chunk, np.arange(0, chunk.rows, chunk.rows // 64 | 1))
        origin[np.median(abs(sample - origin), axis=0) > abs(origin) / 16] = 0.0
    for j in np.flatnonzero(np.isnan(origin)):  # no row is complete, so each column has rows of its own
        origin[j] = np.fmax.reduce(np.hstack([pair_of(array)[0] for array in chunk.arrays])[:, j])
    return np.nan_to_num(origin, posinf=0, neginf=0) if origin.any() else None


def row_weights(chunk: Chunk) -> Floats:
    """Each row's weight, and 0 for one that is absent."""
    weights = np.ones(chunk.rows)
    for each in (chunk.fweights, chunk.aweights):
        weights = weights if each is None else weights * as_floats(each)[:, 0]
    return np.where(present_rows(chunk), weights, 0.0)


def origins_at(chunk: Chunk, rows: NDArray[Any]) -> Matrix:
    """These rows' long numbers, rounded, with zeros for their other values."""
    arrays = select_rows(chunk, rows).arrays
    values = np.hstack([pair_of(array)[0] if _is_wide(array) else np.zeros(array.shape) for array in arrays])
    is_x_and_y = np.repeat([array.dtype == PAIR for array in arrays], [array.shape[1] for array in arrays])
    return np.where(is_x_and_y | (abs(values) >= LONG), values, 0.0)


def less(chunk: Chunk, origin: NDArray[Any]) -> Chunk:
    """The chunk less an origin, (columns,) or (rows, columns), which is 0 but for its wide dtypes."""
    arrays, left = [], 0
    for array in chunk.arrays:
        own = origin[..., left : (left := left + array.shape[1])]
        if own.any():
            rounded, remainders = pair_of(array)
            array = (rounded - own) + remainders
        arrays.append(array)
    return dataclasses.replace(chunk, arrays=arrays)


def about(chunk: Chunk, point: Matrix) -> tuple[Chunk, Matrix]:
    """A chunk and a point (values above remainders), both moved so that no long number is left near it."""
    if (origin := long_part(chunk, point[0])) is None:
        return chunk, point
    return less(chunk, origin), point - [origin, np.zeros(len(origin))]


def long_part(chunk: Chunk, point: Floats) -> Floats | None:
    """A point's long numbers in the chunk's wide dtypes, and zeros. None if it has none."""
    if not may_be_long(chunk):
        return None
    wide = np.repeat([_is_wide(array) for array in chunk.arrays], [array.shape[1] for array in chunk.arrays])
    origin = np.where(np.pad(wide, (0, len(point) - len(wide))) & (abs(point) >= LONG), point, 0.0)
    return origin if origin.any() else None


def pair_of(array: NDArray[Any]) -> tuple[Any, Any]:
    """One of a chunk's arrays as rounded values and remainders."""
    if array.dtype == PAIR:
        return array["rounded"], array["remainder"]
    return split(array) if _is_wide(array) else (as_floats(array), np.zeros(array.shape))


def _is_wide(array: NDArray[Any]) -> bool:
    return array.dtype.kind != "f" and array.dtype.itemsize >= 8


def resolution_of(chunk: Chunk) -> Floats:
    """The resolution of each column's dtype. A chunk with no rows has rounded nothing."""
    resolution, start = np.full(chunk.width, EXACT), 0
    for array in chunk.arrays if chunk.rows else ():
        resolution[start : start + array.shape[1]] = resolution_of_dtype(array.dtype)
        start += array.shape[1]
    return resolution
