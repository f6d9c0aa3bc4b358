"""The summary behind `Regression` and `Leverage`, and how a source becomes one."""

from typing import Any, NamedTuple, Self

import numpy as np

from chanford.accumulators.arithmetic.projection import pieces
from chanford.accumulators.core.summary import OVERFLOW, Summary, keeping_digits, resolution_of
from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.covariance.passes import chunk_moments, reduce_scatter, width_of
from chanford.kernels.blocks.block import MOST_ROWS, block_rows
from chanford.kernels.covariance import panels
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.least_squares import cholesky, householder
from chanford.kernels.states import forgetting, triangle
from chanford.kernels.states.chan import OMITTED, WEIGHT
from chanford.kernels.states.long_numbers import EXACT, resolution_of_dtype
from chanford.kernels.states.triangle import CHAIN, LOG_PRECISION, triangle_start
from chanford.sources import Chunk, Name, Source, require_memory
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.tables.other_arrays import reads_devices


class Triangle(Summary):
    """One state holding R, the triangular factor of the centred [X y]."""

    __slots__ = ("resolution", "weighted_by")

    def __init__(
        self, states: Matrix, resolution: Floats, weighted_by: dict[str, Name] | None = None
    ) -> None:
        self.states = states
        self.resolution = resolution  # that of the coarsest dtype that each column came in
        self.weighted_by = weighted_by or {}  # "fweights" and "aweights": a column's name, or None for arrays

    @property
    def weight(self) -> float:
        return float(self.states[0, WEIGHT])

    @property
    def log_precision(self) -> float:
        return float(self.states[0, triangle_start(self.width) + LOG_PRECISION])

    @property
    def chain(self) -> float:
        return float(self.states[0, triangle_start(self.width) + CHAIN])

    def factor(self, centred: bool = True) -> Matrix:
        """A matrix F with F'F = the scatter. If not `centred`, a last row adds the mean back."""
        r = self.states[0, triangle_start(self.width) :].reshape(-1, self.width)
        return r if centred else np.vstack([r, self.weight**0.5 * self.mean_pair()[0]])

    def squares(self, centred: bool = True) -> Floats:
        """The diagonal of F'F."""
        factor = self.factor(centred)
        return np.einsum("ij,ij->j", factor, factor)

    def squared(self) -> "Triangle":
        """The same summary, with a factor that is square and triangular."""
        return self

    def copy(self) -> Any:
        return Triangle(self.states.copy(), self.resolution, self.weighted_by)

    def emptied(self) -> Self:
        twin = super().emptied()
        twin.resolution, twin.weighted_by = np.full(self.width, EXACT), {}
        return twin

    def absorb(self, other: Self) -> Self:
        all_have = [each.weighted_by for each in (self, other) if not each.is_empty()]
        if not triangle.merge_triangles(self.states, other.states):
            raise ValueError(OVERFLOW)
        self.resolution = np.maximum(self.resolution, other.resolution)
        ours, theirs = self.weighted_by, other.weighted_by
        self.weighted_by = {  # a column holds the weights only if it does for all the rows
            kind: name if ours.get(kind, name) == name and all(kind in each for each in all_have) else None
            for kind, name in (ours | theirs).items()
        }
        return self

    def has_seen(self, dtype: np.dtype[Any]) -> bool:
        """Whether rows of this dtype would leave the resolution as it is."""
        return resolution_of_dtype(dtype) <= self.resolution[0]

    def step(self, row: Floats, frequency: float, precision: float) -> bool:
        return triangle.add_row(self.states, row, frequency, precision)

    def age(self, spans: Floats, halflife: float) -> None:
        forgetting.age_triangles(self.states, spans, halflife)

    def take(self, columns: list[int]) -> Any:
        """The summary of these columns, in this order. Column -1 is a new one, of zeros."""
        states = triangle.new_triangles(1, len(columns))
        triangle.take_columns(self.states, np.array(columns, np.int64), states)
        return Triangle(states, np.append(self.resolution, EXACT)[columns], self.weighted_by)


class _Scatter(NamedTuple):
    """What the fast route gathers."""

    moments: Moments
    resolution: Floats
    log_precision: float

    def absorb(self, other: "_Scatter") -> "_Scatter":
        resolution = np.maximum(self.resolution, other.resolution)
        return _Scatter(
            self.moments.absorb(other.moments), resolution, self.log_precision + other.log_precision
        )


def summarise_triangle(source: Source, one_pass: bool = False) -> Triangle:
    """The triangle of [X y]: by Cholesky from the scatter if that is as good, and else by Householder.

    The scatter takes under half the time, but whether it serves shows only afterwards. So it is tried
    only on data that can be read again.
    """
    width, summary = width_of(source), None
    require_room(width)
    if source.repeatable and not one_pass and (source.rows is None or worth_cholesky(source.rows, width)):
        moments, resolution, log_precision = reduce_scatter(source, _chunk_scatter, _Scatter.absorb)
        states = triangle.new_triangles(1, width)
        if cholesky.factor_stack(moments.states, states):
            states[0, triangle_start(width) + LOG_PRECISION] = log_precision
            summary = Triangle(states, resolution)
    summary = summary or source.reduce(chunk_triangle, Triangle.absorb, max(4096, 32 * width))
    summary.weighted_by = weights_of(source)
    return summary


def worth_cholesky(rows: int, width: int) -> bool:
    """Whether the scatter is likely to serve, and its factorisation then saves more than it costs."""
    return rows > 1.25 * width + 500


def require_room(width: int) -> None:
    """Refuse a triangle that would not fit in memory beside the matrices that solve it."""
    require_memory(
        48 * width**2, f"least squares on {width:,} columns", "Rows are observations: is X transposed?"
    )


def weights_of(source: Source) -> dict[str, Name]:
    """The source's weights, as `Triangle.weighted_by` records them."""
    given = {"fweights": source.has_fweights, "aweights": source.has_aweights}
    return {kind: source.references.get(kind) for kind in given if given[kind]}


@reads_devices
def _chunk_scatter(chunk: Chunk) -> _Scatter:
    moments = chunk_moments(chunk)
    return _Scatter(moments, resolution_of(chunk), log_precision_of(chunk, moments.states))


@reads_devices
@keeping_digits
def chunk_triangle(chunk: Chunk) -> Triangle:
    width = chunk.width
    if chunk.device:
        from chanford.kernels.cuda.least_squares import triangle_states

        states = triangle_states(chunk.device)
    else:
        states = triangle.new_triangles(1, width)
        rows = min(block_rows(1, chunk.rows), 256 if 8 < width <= 20 or width > 200 else MOST_ROWS)
        if not householder.add_chunk(states, chunk.layout(), rows):
            chunk.refuse()
    states[0, triangle_start(width) + LOG_PRECISION] = log_precision_of(chunk, states)
    return Triangle(states, resolution_of(chunk))


def quick_triangle(chunk: Chunk) -> Triangle:
    """`chunk_triangle` by Cholesky where that is as good, for a chunk without `aweights`."""
    if worth_cholesky(chunk.rows, chunk.width):
        states = triangle.new_triangles(1, chunk.width)
        if cholesky.factor_stack(chunk_moments(chunk).states, states):
            return Triangle(states, resolution_of(chunk))
    return chunk_triangle(chunk)


def log_precision_of(chunk: Chunk, states: Matrix) -> float:
    """sum f log a, over the rows that went into `states`."""
    if chunk.device:
        from chanford.kernels.cuda.sums import weigh

        return weigh(chunk.device).sums.log_precision.item()
    if chunk.aweights is None:
        return 0.0
    total = 0.0
    for _, piece in pieces(chunk):
        assert piece.aweights is not None
        f = np.ones(piece.rows) if piece.fweights is None else as_floats(piece.fweights).flatten()
        if states[0, OMITTED]:
            panels.mark_incomplete_rows(piece.layout(), MOST_ROWS, f)
        a = as_floats(piece.aweights).ravel()
        present = (f > 0) & (a > 0)
        f, a = (f, a) if present.all() else (f[present], a[present])
        total += float((f * np.log(a)).sum())
    return total
