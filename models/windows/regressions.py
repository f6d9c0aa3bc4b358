"""Least squares along a series."""

import functools
from typing import Any

import numpy as np

from chanford.accumulators.columns.encoding import encode
from chanford.accumulators.core.checks import check_intercept, check_ridge, targets_of
from chanford.accumulators.least_squares.solution import fit_settings
from chanford.accumulators.results.many_fits import WindowFits, table_shape
from chanford.kernels.jit import Floats
from chanford.kernels.least_squares.many_fits import fit_work_size
from chanford.kernels.states.triangle import triangle_size
from chanford.kernels.windows import regressions
from chanford.models.windows.extent import Extent
from chanford.models.windows.sliding import Statistic, slide
from chanford.sources import REGRESSION, Chunk, Data, Options, check_nan_policy
from chanford.sources.chunks.long_numbers import resolution_of
from chanford.sources.output.destination import Spill


def slide_fits(
    X: Data, extent: Extent, options: Options, intercept: bool, ridge: float, out: Any, **roles: Data
) -> WindowFits:
    intercept, ridge, fades = check_intercept(intercept), check_ridge(ridge), extent.halflife is not None
    per_target = check_nan_policy(options.nan_policy, "per_target")
    source = extent.open(
        X, options._replace(nan_policy="omit") if per_target else options, REGRESSION, **roles
    )
    targets = targets_of(source)
    source, _ = encode(source, intercept)
    p, own = source.schema.width, 1 if per_target else targets.width  # the targets of one track
    tracks = np.tile(np.arange(-1, p + own), (targets.width // own, 1))
    tracks[:, 0] = np.arange(len(tracks))
    tracks[:, 1 + p :] += tracks[:, :1]
    rows, extras = table_shape(source.schema, targets, intercept, 0.0)[0], 3 if ridge or fades else 1
    statistic = Statistic(
        regressions.run_fading if fades else regressions.run_rolling,
        regressions.merge_fading if fades else regressions.merge_rolling,
        functools.partial(_settings, intercept, ridge),
        tracks,
        (regressions.fading_size if fades else triangle_size)(p + own),
        (rows + extras, *targets.shape),
        (rows + extras) * own,
        fit_work_size(p + own),
        ahead=own,
    )
    spill = None if out is None else Spill(out, extras, [np.empty((0, extras, *targets.shape))])
    table = slide(source, statistic, extent.needing(p + intercept), spill)
    index = None if source.index is None else source.index[:: extent.step]
    last = table[:, rows:] if spill is None else np.concatenate(spill.last)
    return WindowFits(table[:, :rows], last, source.schema, targets, intercept, index, per_target)


def _settings(intercept: bool, ridge: float, chunk: Chunk) -> Floats:
    return fit_settings(chunk.schema.width, intercept, ridge, resolution_of(chunk))
