"""Covariance and correlation matrices along a series."""

import functools
from typing import Any

import numpy as np

from chanford.accumulators.core.checks import refuse_iterated_vectors, require_table
from chanford.kernels.jit import Floats
from chanford.kernels.states.scatter import scatter_size
from chanford.kernels.target import LANES
from chanford.kernels.windows import covariances
from chanford.models.windows.sliding import PANE_RESULTS, Statistic, check_rows, slide
from chanford.sources import Chunk, Source
from chanford.sources.columns.pandas_results import label_matrices

_UNROLLED = {1: covariances.run_1, 2: covariances.run_2, 3: covariances.run_3}
_WIDE = 48  # from this many columns, one pane at a time is faster
_SUFFIX_VALUES = (
    1 << 13
)  # in each lane. Small states allow long panes, and a window of one pane needs no interior.


def slide_matrices(
    source: Source,
    ddof: float | None,
    *,
    window: int | None = None,
    halflife: float | None = None,
    min_periods: int,
    step: int,
    out: Any,
) -> Any:
    """Each window's covariance or, without a `ddof`, its correlation."""
    width, step = source.schema.width, check_rows(step, "step")
    if source.schema.shape:
        require_table(source.schema)
    if ddof is None:  # a single series has a moving variance, but no correlation worth asking for
        refuse_iterated_vectors(source)
    matrices = slide(
        source,
        _statistic(width, ddof),
        window=window,
        halflife=halflife,
        min_periods=min_periods,
        step=step,
        out=out,
    )
    if out is not None or source.index is None:
        return matrices
    return label_matrices(matrices, source.index[::step], source.schema)


@functools.lru_cache
def _statistic(width: int, ddof: float | None) -> Statistic:
    size, wide = scatter_size(width, 0), width >= _WIDE
    return Statistic(
        covariances.run_wide if wide else _UNROLLED.get(width, covariances.run_narrow),
        covariances.merge_panes,
        functools.partial(_settings, ddof),
        width,
        size,
        (width, width),
        width * width,
        1 if wide else LANES,
        max(PANE_RESULTS, _SUFFIX_VALUES // size),
    )


def _settings(ddof: float | None, chunk: Chunk) -> Floats:
    return np.array([0.0, True] if ddof is None else [ddof, False])
