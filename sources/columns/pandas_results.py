"""pandas labels for results that have a row for each row, key or window."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.sources.columns.schema import Name, Schema


def label_matrices(matrices: NDArray[Any], index: Any, rows: Schema, columns: Schema | None = None) -> Any:
    """One frame of the matrices, top to bottom, with a last level that names their rows, as pandas does."""
    import pandas

    down, across = (
        pandas.Index(list(s.names or range(s.width)), tupleize_cols=False) for s in (rows, columns or rows)
    )
    outer = index if isinstance(index, pandas.MultiIndex) else pandas.MultiIndex.from_arrays([index])
    inner_codes, inner = down.factorize()
    labels = pandas.MultiIndex(
        [*outer.levels, inner],
        [*(codes.repeat(len(down)) for codes in outer.codes), np.tile(inner_codes, len(outer))],
        names=[*outer.names, None],
        verify_integrity=False,
    )
    return pandas.DataFrame(matrices.reshape(-1, len(across)), index=labels, columns=across, copy=False)


def with_index(values: NDArray[Any], index: Any, columns: list[Name] | None, name: Name) -> Any:
    import pandas

    if values.ndim == 1:
        return pandas.Series(values, index=index, name=name, copy=False)
    return pandas.DataFrame(values, index=index, columns=columns, copy=False) if values.ndim == 2 else values
