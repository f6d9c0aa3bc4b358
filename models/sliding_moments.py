"""Covariance and correlation matrices along a series."""

import functools
from typing import Any

import numpy as np

from chanford.accumulators.covariance import require_table
from chanford.kernels import sliding_scatter
from chanford.kernels.chan import MEAN
from chanford.kernels.jit import Floats
from chanford.kernels.scatter import entry_count
from chanford.kernels.simd.target import LANES
from chanford.models.sliding import Statistic, check_rows, slide
from chanford.sources import Chunk, Source
from chanford.sources.stacks import label_matrices

_WIDE = 48  # from this many columns, one tile at a time is faster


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
    statistic = Statistic(
        sliding_scatter.run_wide if width >= _WIDE else sliding_scatter.run_narrow,
        sliding_scatter.sow,
        functools.partial(_settings, ddof),
        width,
        MEAN + 2 * width + 2 * entry_count(width, 0),
        (width, width),
        width * width,
        1 if width >= _WIDE else LANES,
    )
    matrices = slide(
        source, statistic, window=window, halflife=halflife, min_periods=min_periods, step=step, out=out
    )
    if out is not None or source.index is None:
        return matrices
    return label_matrices(matrices, source.index[::step], source.schema)


def _settings(ddof: float | None, chunk: Chunk) -> Floats:
    return np.array([0.0, True] if ddof is None else [ddof, False])
