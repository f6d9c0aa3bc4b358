"""Triangular factors, projections and refinement for rows on a device."""

from collections.abc import Iterator

import numpy as np

from chanford.kernels.cuda.gram import scatter_states
from chanford.kernels.cuda.layout import Layout
from chanford.kernels.cuda.runtime import BATCH, THREADS, Declined, DeviceArray, ceiling, cupy, kernel
from chanford.kernels.cuda.sums import finite, weigh
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.least_squares.cholesky import factors_of
from chanford.kernels.states.chan import MEAN, two_sum
from chanford.kernels.states.triangle import CHAIN, new_triangles, triangle_start

_PIECE_VALUES = 1 << 22  # in a float64 copy of some rows
_DEPTH, _MOST_COLUMNS = 32, 384  # of householder.cu, whose threads have 168 registers each


def triangle_states(layout: Layout) -> Matrix:
    """A stack of one triangle: by Cholesky where that is safe, and else by Householder."""
    width, moments = layout.width, scatter_states(layout)
    if (states := factors_of(moments)) is not None:
        return states
    states, start = new_triangles(1, width), triangle_start(width)
    states[0, : MEAN + 2 * width] = moments[0, : MEAN + 2 * width]
    factor = _factor_narrow if width <= _MOST_COLUMNS else _factor_wide
    r, states[0, start + CHAIN] = factor(layout, moments[0, MEAN : MEAN + 2 * width])
    states[0, start:] = r.get().ravel()
    return finite(states)


def _factor_narrow(layout: Layout, mean: Floats) -> tuple[DeviceArray, int]:
    """R, and the longest chain of merges. Thread blocks make a triangle each, and cuSOLVER joins those."""
    width, blocks, warps = layout.width, ceiling(layout.rows, _DEPTH), ceiling(layout.width, 32)
    count = min(blocks, _PIECE_VALUES // width**2, layout.limits.multiprocessors * max(1, 12 // warps))
    macros = (*layout.macros, ("DEPTH", _DEPTH), ("MOST_COLUMNS", _MOST_COLUMNS))
    factor_rows = kernel(layout.device, "householder.cu", "factor_rows", macros, 32 * warps)
    factors = cupy.zeros((count * width, width))
    factor_rows(
        (count,), layout.columns, layout.rows, width, cupy.asarray(mean), weigh(layout).roots, factors
    )
    return cupy.linalg.qr(factors, mode="r"), ceiling(blocks, count) + 1


def _factor_wide(layout: Layout, mean: Floats) -> tuple[DeviceArray, int]:
    """The same by cuSOLVER alone, from one piece after another, with R beneath it."""
    width, size = layout.width, max(_PIECE_VALUES // layout.width, layout.width)
    r = cupy.zeros((width, width))
    for *_, z in _centred(layout, mean, size, weighted=True, spare=width):
        z[:, -width:] = r.T
        r = cupy.linalg.qr(z.T, mode="r")
    return r, ceiling(layout.rows, size)


def project(
    layout: Layout,
    origin: Floats,
    whitener: Matrix,
    base: float,
    squares: Floats,
    matrix: Matrix,
    offsets: Floats,
    products: Matrix,
) -> None:
    """What `project.project_rows` does, with the products by cuBLAS. The outputs are on the host."""
    size = ceiling(_PIECE_VALUES, max(layout.width, whitener.shape[1], products.shape[1]))
    whitening, multiplying, adding = map(cupy.asarray, (whitener, matrix, offsets))
    for rows, piece, roots, z in _centred(layout, origin, size, weighted=False):
        if squares.size:
            whitened, sums = whitening.T @ z[: len(whitener)], cupy.empty(piece.rows)
            arguments = piece.rows, cupy.ascontiguousarray(whitened), len(whitened), float(base), roots, sums
            piece.kernel("rows.cu", "sum_squares")((ceiling(piece.rows, THREADS),), piece.columns, *arguments)
            sums.get(out=squares[rows])
            del whitened, arguments
        if products.size:
            values = z[: len(matrix)].T @ multiplying
            values += adding
            if roots is not None:
                cupy.copyto(values, np.nan, where=(roots == 0)[:, None])
            values.get(out=products[rows])
            del values


def _centred(
    layout: Layout, origin: Floats, size: int, weighted: bool, spare: int = 0
) -> Iterator[tuple[slice, Layout, DeviceArray | None, DeviceArray]]:
    """Pieces of `size` rows, with their roots and (x - origin)', which has room for `spare` more rows."""
    width, all_roots = layout.width, weigh(layout).roots
    point, poison = cupy.asarray(origin), cupy.zeros(1)
    room = cupy.empty(width * (min(size, layout.rows) + spare))
    for rows, piece in layout.pieces(size):
        roots, pitch = None if all_roots is None else all_roots[rows], piece.rows + spare
        grid = ceiling(piece.rows, THREADS), ceiling(width, BATCH)
        centre = piece.kernel("rows.cu", "centre_rows")
        centre(grid, piece.columns, piece.rows, width, point, roots, int(weighted), room, pitch, poison)
        yield rows, piece, roots, room[: width * pitch].reshape(width, pitch)
    if poison.item():
        raise Declined


@np.errstate(all="ignore")
def sum_residuals(layout: Layout, params: Matrix, mean: Floats) -> Matrix:
    """The result of `residual_sums.sum_residuals`."""
    targets, p, across = len(params), params.shape[1] - 1, layout.across
    lines, point, all_roots = cupy.asarray(params, order="C"), cupy.asarray(mean), weigh(layout).roots
    weighted, totals = cupy.empty((min(_PIECE_VALUES, layout.rows), 2)), cupy.empty((targets, 2 + p, 2))
    high, low = np.zeros((2, targets, 2 + p))

    def add_up(name: str, grid: tuple[int, int], out: DeviceArray, *arguments: object) -> None:
        parts = cupy.empty((grid[1], *out.shape))
        layout.kernel("rows.cu", name)(grid, *arguments, weighted, parts)
        layout.kernel("rows.cu", "total_pairs")((len(out),), parts, grid[1], out)

    for rows, piece in layout.pieces(_PIECE_VALUES):
        roots, cells = None if all_roots is None else all_roots[rows], (piece.columns, piece.rows, p)
        for t in range(targets):
            add_up("weigh_residuals", piece.grid(4, 4), totals[t, :2], *cells, p + t, lines[t], roots)
            add_up("sum_gradient", piece.grid(p, across), totals[t, 2:], *cells, across, point)
        pairs = totals.get()
        high, error = two_sum(high, pairs[..., 0])
        low += pairs[..., 1] + error
    return np.stack([high, low], axis=-1).reshape(targets, -1)
