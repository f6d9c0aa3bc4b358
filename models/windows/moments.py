"""Means, variances and matrices of covariances along a series."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.core.checks import check_ddof, refuse_iterated_vectors, require_table
from chanford.kernels.jit import Floats
from chanford.kernels.states.scatter import scatter_size
from chanford.kernels.target import LANES
from chanford.kernels.windows import covariances
from chanford.kernels.windows.covariances import CORRELATIONS
from chanford.kernels.windows.panes import Table
from chanford.models.windows.extent import Extent
from chanford.models.windows.sliding import Statistic, slide
from chanford.sources import Chunk, Data, Options, check_nan_policy, require_memory
from chanford.sources.columns.pandas_results import label_matrices, with_index

_WIDE = 48  # from this many columns, one pane at a time is faster


def slide_columns(
    X: Data, extent: Extent, options: Options, reading: int, ddof: float, out: Any, **weights: Data
) -> Any:
    """A result for each cell. Each column omits its own gaps."""
    source = extent.open(X, options, **weights)
    schema, columns = source.schema, np.arange(source.width)
    statistic = _statistic(np.column_stack([columns, columns]), schema.shape, 1, reading, ddof)
    values = slide(source, statistic, extent, out)
    if out is not None or source.index is None:
        return values
    names = list(schema.names) if schema.names else None
    return with_index(values, source.index[:: extent.step], names, names[0] if names else None)


def slide_matrices(
    X: Data, extent: Extent, options: Options, reading: int, ddof: float, out: Any, **weights: Data
) -> Any:
    """A matrix for each row."""
    is_pairwise = check_nan_policy(options.nan_policy, "pairwise")
    source = extent.open(X, options._replace(nan_policy="omit") if is_pairwise else options, **weights)
    width = source.width
    if source.schema.shape:
        require_table(source.schema)
    if reading == CORRELATIONS:  # a single series has a moving variance, but no correlation worth asking for
        refuse_iterated_vectors(source)
    if is_pairwise:
        require_memory(
            400 * width**2, f"the pairs of {width:,} columns", "Rows are observations: is X transposed?"
        )
        down, across = np.triu_indices(width)
        statistic = _statistic(
            np.column_stack([down * width + across, down, across]), (width, width), 1, reading, ddof
        )
        statistic = statistic._replace(finish=functools.partial(_complete_pairs, reading == CORRELATIONS))
    else:
        statistic = _statistic(np.arange(-1, width).clip(0)[None], (width, width), width**2, reading, ddof)
    matrices = slide(source, statistic, extent, out)
    if out is not None or source.index is None:
        return matrices
    return label_matrices(matrices, source.index[:: extent.step], source.schema)


def _statistic(tracks: Table, shape: tuple[int, ...], results: int, reading: int, ddof: float) -> Statistic:
    width = tracks.shape[1] - 1
    run = {1: covariances.run_1, 2: covariances.run_2}.get(width, covariances.run_narrow)
    return Statistic(
        covariances.run_wide if width >= _WIDE else run,
        covariances.merge_panes,
        functools.partial(_settings, check_ddof(ddof), reading),
        tracks,
        scatter_size(width, 0),
        shape,
        results,
        work=4,
        lanes=1 if width >= _WIDE else LANES,
        run_counted={1: covariances.run_1_counted, 4: covariances.run_4_counted}.get(width),
    )


def _settings(ddof: float, reading: int, chunk: Chunk) -> Floats:
    return np.array([ddof, reading])


def _complete_pairs(correlate: bool, chunk: Chunk, part: NDArray[Any]) -> None:
    matrices, share = part.reshape(len(part), chunk.width**2), max((1 << 19) // chunk.width**2, 1)
    chunk.share(
        lambda first: covariances.complete_pairs(matrices[first : first + share], chunk.width, correlate),
        range(0, len(part), share),
    )
