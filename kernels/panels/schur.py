"""The largest effect is eliminated exactly. For dummies [A B], what remains for the others is the Schur
complement S = B'WB - B'WA (A'WA)^-1 A'WB. Cells are sorted by their level of A.
"""

from typing import Any

from chanford.kernels.jit import Floats, Indices, Integers, Matrix, entry, inline
from chanford.kernels.panels.cells import Codes
from chanford.kernels.simd.memory import address
from chanford.kernels.simd.primitive import Pointer, Vector
from chanford.kernels.simd.vectors import load, splat, store
from chanford.kernels.target import LANES


@inline
def _sum_of_others(cell: Pointer, count: int, values: Pointer) -> Vector:
    result = load(values + cell[1] * LANES)
    for k in range(2, count):
        result += load(values + cell[k] * LANES)
    return result


@entry
def eliminate(
    cells: Codes, count: int, weights: Floats, totals: Floats, sums: Matrix, values: Matrix, out: Matrix
) -> None:
    """Set A's values to (sums - A'WB values) / totals, and add B'W [A B] values to `out`, in LANES columns.

    With `sums` empty, for zeros, that adds S times the values of B.
    """
    given = address(sums), len(sums) > 0
    operands = address(cells), len(cells), cells.shape[1], address(weights), address(totals), address(values)
    target = address(out) + -len(totals) * LANES
    if count == 2:  # as a constant, it unrolls the loops
        _eliminate(2, operands, given, target)
    elif count == 3:
        _eliminate(3, operands, given, target)
    else:
        _eliminate(count, operands, given, target)


@inline
def _eliminate(count: int, operands: Any, given: tuple[Pointer, bool], out: Pointer) -> None:
    (cells, rows, step, weights, totals, values), (sums, has_sums), start = operands, given, 0
    while start < rows:
        level, stop = cells[start * step], start
        value = load(sums + level * LANES) if has_sums else splat(0.0)
        while stop < rows and cells[stop * step] == level:
            value -= weights[stop] * _sum_of_others(cells + stop * step, count, values)
            stop += 1
        value *= 1.0 / totals[level]
        store(values + level * LANES, value)
        for i in range(start, stop):
            cell = cells + i * step
            term = weights[i] * (value + _sum_of_others(cell, count, values))
            for k in range(1, count):
                store(out + cell[k] * LANES, load(out + cell[k] * LANES) + term)
        start = stop


@entry
def level_means(
    cells: Codes,
    count: int,
    weights: Floats,
    totals: Floats,
    places: Integers,
    starts: Integers,
    levels: Indices,
    shares: Floats,
) -> None:
    """The mean of B's rows within each level of A, as a CSR matrix. `places` is -1 for each level of B."""
    stored = begin = 0
    for i in range(len(cells)):
        a = cells[i, 0]
        if i == 0 or a != cells[i - 1, 0]:
            begin = stored
        for k in range(1, count):
            b = cells[i, k] - len(totals)
            if places[b] < begin:
                places[b], levels[stored], shares[stored] = stored, b, 0.0
                stored += 1
            shares[places[b]] += weights[i] / totals[a]
        starts[a + 1] = stored
    for a in range(len(totals)):
        starts[a + 1] = max(starts[a + 1], starts[a])


@entry
def list_by_other(cells: Codes, count: int, first: int, bounds: Integers, order: Indices) -> None:
    """A counting sort: order[bounds[b] : bounds[b + 1]] are the cells with level b of B.

    `bounds` has a zero for each level, and two more.
    """
    for i in range(len(cells)):
        for k in range(1, count):
            bounds[cells[i, k] - first + 2] += 1
    for b in range(1, len(bounds)):
        bounds[b] += bounds[b - 1]
    for i in range(len(cells)):
        for k in range(1, count):
            b = cells[i, k] - first + 1
            order[bounds[b]] = i
            bounds[b] += 1


@inline
def _add_entry(
    places: Integers, columns: Indices, entries: Floats, begin: int, end: int, b: int, value: float
) -> int:
    if places[b] < begin:
        places[b], columns[end], entries[end] = end, b, value
        return end + 1
    entries[places[b]] += value
    return end


@entry
def schur_rows(
    cells: Codes,
    count: int,
    weights: Floats,
    bounds: Integers,
    order: Indices,
    starts: Integers,
    levels: Indices,
    shares: Floats,
    places: Integers,
    ends: Integers,
    columns: Indices,
    entries: Floats,
) -> int:
    """The rows of S that `bounds` covers, as CSR, by Gustavson's method. Returns how many had room.

    Row b is the sum over its cells of w (their row of B, less the mean in their level of A).
    """
    first, end = len(starts) - 1, 0
    for row in range(len(bounds) - 1):
        if end + len(places) > len(columns):
            return row
        begin, weight = end, 0.0
        for m in range(bounds[row], bounds[row + 1]):
            i = order[m]
            for k in range(1, count):
                end = _add_entry(places, columns, entries, begin, end, cells[i, k] - first, weights[i])
            weight += weights[i]
            a = cells[i, 0]
            if m + 1 == bounds[row + 1] or cells[order[m + 1], 0] != a:
                for k in range(starts[a], starts[a + 1]):
                    end = _add_entry(places, columns, entries, begin, end, levels[k], -weight * shares[k])
                weight = 0.0
        ends[row + 1] = end
    return len(bounds) - 1


@entry
def unpivot(lower: Matrix, order: Indices, roots: Floats, inverse: Matrix) -> None:
    """S^-1, from the lower triangle of the inverse of S as it was scaled and pivoted."""
    for i in range(len(order)):
        for j in range(i + 1):
            a, b = order[i], order[j]
            inverse[a, b] = inverse[b, a] = lower[i, j] / (roots[a] * roots[b])


@entry
def project_levels(starts: Integers, levels: Indices, shares: Floats, inverse: Matrix, out: Floats) -> None:
    """out[a] = m' S^-1 m, where m is the mean of B's rows within level a: row a of a CSR matrix."""
    for a in range(len(out)):
        out[a] = 0.0
        for k in range(starts[a], starts[a + 1]):
            for m in range(starts[a], starts[a + 1]):
                out[a] += shares[k] * shares[m] * inverse[levels[k], levels[m]]


@entry
def add_leverages(
    codes: Codes, starts: Integers, levels: Indices, shares: Floats, inverse: Matrix, out: Floats
) -> None:
    """out += b' S^-1 (b - 2 m), for each row b of B and the mean m of its level of A."""
    first = len(starts) - 1
    for i in range(len(codes)):
        for k in range(1, codes.shape[1]):
            row = address(inverse) + (codes[i, k] - first) * len(inverse)
            for m in range(1, codes.shape[1]):
                out[i] += row[codes[i, m] - first]
            for m in range(starts[codes[i, 0]], starts[codes[i, 0] + 1]):
                out[i] -= 2.0 * shares[m] * row[levels[m]]
