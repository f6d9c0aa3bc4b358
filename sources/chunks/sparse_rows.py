"""Sparse rows in a chunk."""

import copy
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.jit import Floats, Integers

_RUN_ENTRIES = 1 << 17  # converted at a time, within the cache

Entries = tuple[
    Integers, NDArray[np.int32], Floats
]  # starts from 0, indices and values, as kernels take them


class SparseRows:
    """Views of a SciPy matrix with sorted indices and no duplicates. They are CSR, unless `by_column`."""

    def __init__(
        self,
        starts: NDArray[Any],
        indices: NDArray[Any],
        values: NDArray[Any],
        shape: tuple[int, int],
        by_column: bool = False,
    ) -> None:
        self.starts, self.indices, self.values = starts, indices, values
        self.shape, self.by_column, self.dtype = shape, by_column, values.dtype

    @classmethod
    def of(cls, matrix: Any) -> "SparseRows":
        by_column = matrix.format == "csc" and matrix.shape[0] < 2**31
        matrix = matrix if by_column else matrix.tocsr()
        if not matrix.has_canonical_format:
            (matrix := matrix.copy()).sum_duplicates()
        return cls(matrix.indptr, matrix.indices, matrix.data, matrix.shape, by_column)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> "SparseRows":
        if not isinstance(rows, slice):
            return self.of(self.by_row.to_scipy()[rows])
        start, stop, _ = rows.indices(len(self))
        if stop - start == len(self):
            return self
        whole = self.by_row
        return SparseRows(
            whole.starts[start : stop + 1], whole.indices, whole.values, (stop - start, self.shape[1])
        )

    @property
    def entries(self) -> int:
        return int(self.starts[-1] - self.starts[0])

    @functools.cached_property
    def by_row(self) -> "SparseRows":
        return self.of(self.to_scipy().tocsr()) if self.by_column else copy.copy(self)

    def to_scipy(self) -> Any:
        from scipy import sparse

        own, kind = (
            slice(self.starts[0], self.starts[-1]),
            sparse.csc_array if self.by_column else sparse.csr_array,
        )
        return kind((self.values[own], self.indices[own], self.starts - self.starts[0]), self.shape)

    def to_dense(self) -> NDArray[Any]:
        return self.to_scipy().toarray()

    def of_columns(self, columns: Any) -> "SparseRows":
        return self.of(self.to_scipy()[:, columns])

    def cuts(self, entries: int, per_line: int = 1) -> list[int]:
        """Bounds of equal parts of about so many entries. Each row, or column, counts `per_line` more."""
        totals = (self.starts - self.starts[0]) + per_line * np.arange(len(self.starts))
        count = -(-int(totals[-1]) // entries)
        cuts = totals.searchsorted(np.linspace(0, totals[-1], count + (1 < count < 16 and count % 2) + 1))
        return np.unique(cuts).tolist() if count else [0, 0]

    def runs(self, first: int = 0, stop: int | None = None) -> Iterator[tuple[slice, Entries]]:
        """These rows, or columns, a few at a time."""
        stop = len(self.starts) - 1 if stop is None else stop
        while first < stop:
            reach = min(int(self.starts[first]) + _RUN_ENTRIES, int(self.starts[stop]))
            last = min(
                max(int(self.starts.searchsorted(self.starts.dtype.type(reach), "right")) - 1, first + 1),
                stop,
            )
            starts = self.starts[first : last + 1].astype(np.int64)
            own = slice(starts[0], starts[-1])
            indices, values = (
                np.require(self.indices[own], np.int32, ["C", "A"]),
                np.require(self.values[own], float, ["C", "A"]),
            )
            yield slice(first, last), (starts - starts[0], indices, values)
            first = last
