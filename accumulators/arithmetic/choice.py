"""The one place that picks the kernels for a chunk. Each kind gives the same states and results."""

from collections.abc import Callable
from typing import Any, Literal, Protocol

from numpy.typing import NDArray

from chanford.accumulators.arithmetic import dense, narrow
from chanford.kernels.blocks.layout import PAIR
from chanford.kernels.jit import Floats, Matrix
from chanford.sources import Chunk

Arithmetic = Literal["float64", "float32"]

# Below these, packing the cells costs more than narrow products save.
_INTEGER_COLUMNS, _SINGLE_COLUMNS, _NARROW_ROWS = 32, 96, 256
MOST_INTEGER_ROWS = 1 << 27  # so that every integer in `kernels/narrow/integers.py` is exact in float64


class ChunkKernels(Protocol):
    """What a module has to offer for its kind of chunk. `dense` says what each does."""

    def column_states(self, chunk: Chunk, spread: bool) -> Matrix: ...
    def scatter_states(self, chunk: Chunk, split: int) -> Matrix: ...
    def triangle_states(self, chunk: Chunk) -> Matrix: ...
    def log_precision(self, chunk: Chunk, omitted: bool) -> float: ...
    def project(self, chunk: Chunk, terms: Any, squares: Floats, products: Matrix) -> None: ...
    def sum_residuals(self, chunk: Chunk, params: Matrix, mean: Floats, centre: Matrix) -> Matrix: ...


def kernels_for(chunk: Chunk) -> ChunkKernels:
    if chunk.device:
        from chanford.accumulators.arithmetic import device  # which imports CuPy

        return device
    if chunk.is_sparse:
        from chanford.accumulators.arithmetic import sparse

        return sparse
    return dense


def scatter_kernel(chunk: Chunk, split: int, arithmetic: Arithmetic) -> Callable[[Chunk, int], Matrix]:
    """`scatter_states` by the narrowest products that are exact, or that the caller allows."""
    kernels = kernels_for(chunk)
    if chunk.rows >= _NARROW_ROWS and chunk.width >= _INTEGER_COLUMNS and kernels is dense:
        width = 2 * min(split, chunk.width - split) if split else chunk.width
        if _suits_integers(chunk, width) and all(_has_eight_bits(array) for array in chunk.arrays):
            return narrow.integer_scatter
        if arithmetic == "float32" and width >= _SINGLE_COLUMNS:
            return narrow.single_scatter
    return kernels.scatter_states


def exact_pair_sums(chunk: Chunk) -> narrow.PairSums | None:
    """The sums for a pairwise covariance, if the chunk's values are 8-bit integers in any dtype."""
    if not _suits_integers(chunk, chunk.width) or any(array.dtype == PAIR for array in chunk.arrays):
        return None
    return narrow.pair_sums(chunk)


def _suits_integers(chunk: Chunk, width: int) -> bool:
    is_unweighted = chunk.fweights is None and chunk.aweights is None
    return width >= _INTEGER_COLUMNS and is_unweighted and _NARROW_ROWS <= chunk.rows <= MOST_INTEGER_ROWS


def _has_eight_bits(array: NDArray[Any]) -> bool:
    return array.itemsize == 1 and array.dtype.kind in "iub"
