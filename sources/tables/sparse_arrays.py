"""SciPy's sparse arrays as tables. Work that has no sparse kernel reads them dense, a chunk at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.sources.chunks.sparse_rows import SparseRows
from chanford.sources.tables.arrays import ArrayTable
from chanford.sources.tables.table import Table


class SparseTable(ArrayTable):
    """`array` has the dtype and the columns, but no rows."""

    def __init__(self, matrix: Any) -> None:
        super().__init__(np.empty((0, matrix.shape[1]), matrix.dtype))
        self.rows, self.copies = matrix.shape[0], True
        self.sparse = SparseRows.of(matrix)

    def select(self, columns: Sequence[int]) -> Table:
        part = self._with_columns(columns)
        part.sparse, part._width = self.sparse.of_columns(list(columns)), len(columns)
        return part

    def storage(self) -> list[NDArray[Any]]:
        return [self.sparse.values]

    def _stored(self, start: int, stop: int) -> NDArray[Any]:
        return self.sparse[start:stop].to_dense()


def is_sparse(data: Any) -> bool:
    """Whether it is SciPy's, or turns into that as pydata's does."""
    return hasattr(data, "tocsr") and type(data).__module__.startswith(("scipy", "sparse"))


def open_sparse(data: Any) -> Table | None:
    if not is_sparse(data) or data.dtype.kind not in "fiub" or data.dtype.itemsize > 8:
        return None
    return (
        SparseTable(data if type(data).__module__.startswith("scipy") else data.tocsr())
        if len(data.shape) == 2
        else None
    )
