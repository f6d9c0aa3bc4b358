"""From a chunk to a trapezoid: an orthonormal basis of X, and each target's coordinates in it."""

from collections.abc import Callable

import numpy as np

from chanford.accumulators.arithmetic.dense import with_gaps_marked
from chanford.accumulators.arithmetic.projection import Projection
from chanford.accumulators.least_squares.passes import quick_triangle
from chanford.accumulators.least_squares.solution import Solution
from chanford.accumulators.least_squares.trapezoid import Trapezoid
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.kernels.blocks.block import STEP
from chanford.kernels.blocks.layout import describe
from chanford.kernels.jit import Floats, Integers, Matrix
from chanford.kernels.least_squares.targets import project_targets
from chanford.kernels.states.chan import two_sum
from chanford.sources import Chunk, Source, require_memory
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.long_numbers import (
    has_long_numbers,
    less,
    origins_at,
    resolution_of,
    row_weights,
)
from chanford.sources.chunks.selection import select_columns, with_arrays, with_columns

TASK_TARGETS = 256
_SHARED_TARGETS = 1024  # beyond this many, threads share the targets and not the rows
_MOST_INFLATION = 100  # for a basis X R^-1, which is orthonormal only to that many roundings
_MOST_CANCELLED = 64  # a target's squares over its residuals', beyond which those are summed directly


def reduce_targets[Result](
    source: Source, summarise: Callable[[Chunk], Result], merge: Callable[[Result, Result], Result]
) -> Result:
    """`source.reduce`, with the chunks and threads that suit a `summarise` which calls `shared_trapezoid`."""
    width, p = source.width, min(source.schema.width, source.width - source.schema.width)
    require_memory(48 * width * (p + 1), f"least squares on {width:,} columns", "Is X or y transposed?")
    if width > _SHARED_TARGETS:
        return source.reduce(summarise, merge, 32768, "columns")
    return source.reduce(summarise, merge, max(4096, 32 * p))


def chunk_trapezoid(chunk: Chunk) -> Trapezoid:
    trapezoid, unsound = shared_trapezoid(with_gaps_marked(chunk))
    if len(unsound):
        chunk.refuse()
    if chunk.omit and trapezoid.omitted[0]:
        chunk.check()  # an omitted row may not hold an infinity
    return trapezoid


@np.errstate(all="ignore")
def shared_trapezoid(chunk: Chunk) -> tuple[Trapezoid, Integers]:
    """The trapezoid of the rows that have all of X, and the targets that are not finite there, as 0."""
    p, width = chunk.schema.width, chunk.width
    predictors = with_arrays(chunk, [*select_columns(chunk.arrays, 0, p), np.zeros((chunk.rows, 1))])
    try:
        triangle = quick_triangle(predictors)
    except ValueError:
        chunk.refuse()  # which knows the names of the columns
    head = triangle.head_of_columns(np.minimum(np.arange(width), p))
    trapezoid = Trapezoid(np.append(head, np.zeros((p + 1) * width))[None], resolution_of(chunk))
    if triangle.is_empty():
        return trapezoid, np.empty(0, np.int64)
    weights, factor = row_weights(predictors), trapezoid.factor()
    basis, factor[:p, :p] = _basis(predictors, triangle, weights)
    shifts, coordinates, squares = _coordinates(with_columns(chunk, p, width), basis, weights)
    unsound = np.flatnonzero(~np.isfinite(squares))
    shifts[unsound] = coordinates[unsound] = squares[unsound] = 0.0
    factor[:p, p:], factor[p, p:] = coordinates[:, 1:].T, np.sqrt(np.maximum(squares, 0))
    trapezoid.mean_pair()[:, p:] = two_sum(
        shifts[:, 0], shifts[:, 1] + coordinates[:, 0] / triangle.weight**0.5
    )
    return trapezoid, unsound


def _basis(predictors: Chunk, triangle: Triangle, weights: Floats) -> tuple[Matrix, Matrix]:
    """B, shape (1 + p, rows), with B W B' = I and a constant first row; and R, with X - mean = B[1:]' R."""
    p, present = triangle.width - 1, weights > 0
    solution, basis = (
        Solution.by_columns(triangle, p, True),
        np.zeros((p + 1, len(weights) + -len(weights) % STEP)),
    )
    is_clear = solution.rank > p and solution.inflation().max(initial=0) <= _MOST_INFLATION
    matrix, rows = solution.whitener if is_clear else np.eye(p), np.empty((len(weights), p))
    if p:
        Projection(solution.origin, matrix=matrix, offsets=np.zeros(p)).products(predictors, rows)
    own = basis[:, : len(weights)]
    own[0] = present / triangle.weight**0.5
    if is_clear:
        np.copyto(own[1:], rows.T, where=present)
        return basis, triangle.factor()[:p, :p]
    roots = np.sqrt(weights[present, None])
    q, r = np.linalg.qr(np.hstack([roots, roots * rows[present]]))
    own[1 : len(r), present] = (q[:, 1:] / roots).T
    return basis, np.pad(r[1:, 1:], ((0, p + 1 - len(r)), (0, 0)))


def _coordinates(targets: Chunk, basis: Matrix, weights: Floats) -> tuple[Matrix, Matrix, Floats]:
    """For each target: a shift as a pair, its coordinates about that, and its residuals' sum of squares."""
    heaviest, size = int(weights.argmax()), len(basis)
    origin = np.zeros(targets.width)
    if has_long_numbers(targets):
        origin = np.nan_to_num(origins_at(targets, np.array([heaviest]))[0])
        targets = less(targets, origin)
    shifts = np.hstack([as_floats(array[heaviest]) for array in targets.arrays])
    layout, padded = describe(targets.arrays), np.pad(weights, (0, basis.shape[1] - len(weights)))
    sums, squares = np.zeros((targets.width, size + 1)), np.empty(targets.width)

    @np.errstate(all="ignore")
    def project(left: int) -> None:
        own, rest = sums[left : left + TASK_TARGETS], squares[left : left + TASK_TARGETS]
        project_targets(layout, basis, padded, shifts, np.empty((0, 0)), left, own)
        rest[:] = _unexplained(own)
        if (own[:, size] > _MOST_CANCELLED * rest).any():
            project_targets(
                layout, basis, padded, shifts, own[:, :size].copy(), left, again := np.zeros(own.shape)
            )
            rest[:], own[:] = _unexplained(again), own + again

    targets.share(project, range(0, targets.width, TASK_TARGETS))
    return np.transpose(two_sum(origin, shifts)).copy(), sums[:, :size], squares


def _unexplained(sums: Matrix) -> Floats:
    return sums[:, -1] - np.einsum("ij,ij->i", sums[:, :-1], sums[:, :-1])
