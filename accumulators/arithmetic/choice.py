"""The one place that picks the kernels for a chunk. Each kind gives the same states and results."""

from typing import Any, Protocol

from chanford.accumulators.arithmetic import dense
from chanford.kernels.jit import Floats, Matrix
from chanford.sources import Chunk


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
