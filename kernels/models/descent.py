"""Coordinate descent for |y - F b|^2 / 2 + l1 |b|_1 + l2 |b|^2 / 2, where F is a factor of the scatter."""

import numpy as np

from chanford.kernels.jit import Floats, Integers, Matrix, entry, inline, inner
from chanford.kernels.least_squares.small_matrices import dot
from chanford.kernels.simd.memory import address, allocate, as_integers, release
from chanford.kernels.simd.primitive import Pointer
from chanford.kernels.simd.vectors import multiply_add

_GAP = 1e-11  # of the objective
_NOISE = 1e-13  # in the product of a column and the residuals, beside their norm and that of y
_SWEEPS = 4  # over the columns that are in play, between two looks at the gap


@inline
def _subtract(residuals: Pointer, column: Pointer, factor: float, length: int) -> None:
    for i in range(length):
        residuals[i] = multiply_add(-factor, column[i], residuals[i])


@inner
def _is_optimal(
    columns: Matrix,
    lengths: Integers,
    squares: Floats,
    l1: float,
    l2: float,
    coef: Pointer,
    residuals: Pointer,
    listed: Pointer,
) -> tuple[bool, int]:
    """Whether the duality gap is closed, and how many columns are `listed` as in play.

    The dual point is the residuals, scaled until no column's product with them exceeds l1.
    """
    p, size = len(columns) - 1, squares[-1] ** 0.5
    for j in range(p):  # terms that cancel leave their rounding in the residuals
        size += 0.01 * abs(coef[j]) * squares[j] ** 0.5
    loss, steepest, norm, aligned, noise, count = (
        dot(residuals, residuals, columns.shape[1]),
        0.0,
        0.0,
        0.0,
        0.0,
        0,
    )
    for j in range(p):
        slope, slack = (
            dot(address(columns) + j * columns.shape[1], residuals, lengths[j]) - l2 * coef[j],
            _NOISE * size * squares[j] ** 0.5,
        )
        steepest, loss = max(steepest, abs(slope) - slack), loss + l2 * coef[j] ** 2
        norm, aligned, noise = norm + abs(coef[j]), aligned + slope * coef[j], noise + slack * abs(coef[j])
        listed[count] = j
        count += (coef[j] != 0.0 or abs(slope) - slack > l1) and squares[j] > 0.0
    scale = l1 / steepest if steepest > l1 else 1.0
    gap = 0.5 * loss * (1.0 - scale) ** 2 + l1 * norm - scale * aligned
    return gap <= _GAP * (0.5 * loss + l1 * norm) + noise, count


@entry
def descend(
    columns: Matrix, lengths: Integers, squares: Floats, l1: float, l2: float, rounds: int, coef: Floats
) -> bool:
    """Improve `coef`. Returns whether it is optimal.

    `columns` are those of F, and then y. Each is zero past its length.
    """
    (p, height), is_done = (len(coef), columns.shape[1]), False
    residuals = allocate(height + p + 1)
    listed = as_integers(residuals + height)
    _subtract(residuals, address(columns) + p * height, -1.0, height)
    for j in range(p):
        _subtract(residuals, address(columns) + j * height, coef[j], lengths[j] if coef[j] else 0)
    for done in range(rounds + 1):
        is_done, count = _is_optimal(columns, lengths, squares, l1, l2, address(coef), residuals, listed)
        if is_done or done == rounds:
            break
        for _ in range(_SWEEPS):
            for k in range(count):
                j = listed[k]
                column = address(columns) + j * height
                pull = dot(column, residuals, lengths[j]) + squares[j] * coef[j]
                value = np.sign(pull) * max(abs(pull) - l1, 0.0) / (squares[j] + l2) + 0.0
                _subtract(residuals, column, value - coef[j], lengths[j] if value != coef[j] else 0)
                coef[j] = value
    release(residuals)
    return is_done
