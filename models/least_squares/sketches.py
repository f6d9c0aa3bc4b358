"""A fit's diagnostics, reduced to what a picture can show. The memory does not grow with the rows."""

import functools
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.core.summary import NO_ROWS
from chanford.accumulators.inference.deletion import Deletions, Model
from chanford.accumulators.inference.influence import Influence
from chanford.kernels.jit import Floats, Matrix
from chanford.sources import Chunk
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.selection import pieces

# A point is a column of these values. One that is not defined is NaN.
ROW, FITTED, RESIDUAL, LEVERAGE, STANDARDIZED, COOKS, FREQUENCY = range(7)
PAIRS = ((FITTED, RESIDUAL), (ROW, RESIDUAL), (LEVERAGE, STANDARDIZED))

MOST_POINTS = 3000  # more would hide each other
GRID = 180, 130  # cells across and up
_QUANTILE_CELLS = 1 << 14


class Survey(NamedTuple):
    """What a first pass finds."""

    count: int  # type: ignore[assignment]  # of rows in the fit
    low: Floats
    high: Floats
    worst: Matrix  # the points of largest Cook's distance, largest first
    points: Matrix | None  # all of them, if they are few


class Sketch(NamedTuple):
    survey: Survey
    grids: NDArray[np.int64]  # the rows in each cell, for each of PAIRS: shape (3, *GRID)
    residuals: Floats  # standardized, in rising order: each one, or the middle of each cell that has any
    frequencies: Floats  # how many rows each of those stands for
    rank: int
    labels: list[Any]  # of the worst points: from a pandas index, or else row numbers

    def centres(self, value: int, cells: int) -> Floats:
        return _centres(self.survey, value, cells)

    def extent(self, value: int) -> tuple[float, float]:
        return _extent(self.survey, value)

    def trend(self, pair: int) -> tuple[Floats, Floats]:
        """The mean of both values of a pair, in slices across it that are wider where rows are few."""
        grid, (across, up) = self.grids[pair], PAIRS[pair]
        counts = grid.sum(axis=1)
        sums = counts * self.centres(across, GRID[0]), grid @ self.centres(up, GRID[1])
        slices = np.clip(round(counts.sum() ** (1 / 3)), 1, 60)
        shares = np.sqrt(counts)
        groups = ((shares.cumsum() - shares) * slices // max(shares.sum(), 1)).astype(np.intp)
        sizes = np.bincount(groups, counts)
        x, y = (np.bincount(groups, values)[sizes > 0] / sizes[sizes > 0] for values in sums)
        return x, y

    def normal_scores(self) -> tuple[Floats, Floats]:
        """For each of `residuals`, the normal quantiles of the first and last row that it stands for."""
        from scipy.special import ndtri

        ends, half = self.frequencies.cumsum(), np.minimum(self.frequencies, 1) / 2
        total = self.frequencies.sum()
        return ndtri((ends - self.frequencies + half) / total), ndtri((ends - half) / total)


def sketch_of(influence: Influence, worst: int) -> Sketch:
    """One pass for up to MOST_POINTS rows, and two for more."""
    source, model = influence._source, influence._model(False)
    summarise, merge = functools.partial(_survey_chunk, model, worst), functools.partial(_join, worst)
    survey = source.reduce(summarise, merge, numbered=True)
    if not survey.count:
        raise ValueError(NO_ROWS)
    if survey.points is None:
        counts = source.reduce(functools.partial(_count_chunk, model, survey), operator.iadd, numbered=True)
        residuals, frequencies = _centres(survey, STANDARDIZED, _QUANTILE_CELLS), counts[-_QUANTILE_CELLS:]
    else:
        counts = _count(survey, survey.points)
        residuals, frequencies = survey.points[[STANDARDIZED, FREQUENCY]][
            :, survey.points[STANDARDIZED].argsort()
        ]
    grids = counts[:-_QUANTILE_CELLS].reshape(len(PAIRS), *GRID).astype(np.int64)
    shown, rows = np.isfinite(residuals) & (frequencies > 0), survey.worst[ROW].astype(np.int64)
    labels = list(rows if source.index is None else source.index[rows])
    return Sketch(survey, grids, residuals[shown], frequencies[shown], model.rank, labels)


def _points(model: Model, chunk: Chunk) -> Iterator[Matrix]:
    """The points of the rows that are in the fit, a piece at a time."""
    for _, piece in pieces(chunk):
        points, rows = np.empty((FREQUENCY + 1, piece.rows)), Deletions(model, piece)
        points[ROW] = np.arange(piece.offset, piece.offset + piece.rows)
        points[RESIDUAL], points[LEVERAGE] = rows.residuals, rows.leverage
        points[FREQUENCY] = 1.0 if piece.fweights is None else as_floats(piece.fweights)[:, 0]
        with np.errstate(all="ignore"):
            points[FITTED] = as_floats(piece.arrays[-1][:, -1]) - rows.residuals
            points[STANDARDIZED], points[COOKS] = rows.standardized, rows.cooks_distance
        points[np.isinf(points)] = np.nan
        absent = np.isnan(rows.residuals)
        yield points[:, ~absent] if absent.any() else points


def _survey(worst: int, points: Matrix) -> Survey:
    low, high = (side.reduce(points, axis=1, initial=np.nan) for side in (np.fmin, np.fmax))
    count = points.shape[1]
    return Survey(count, low, high, _worst(worst, points), points if count <= MOST_POINTS else None)


def _survey_chunk(model: Model, worst: int, chunk: Chunk) -> Survey:
    surveys = (_survey(worst, points) for points in _points(model, chunk))
    return functools.reduce(
        functools.partial(_join, worst), surveys, _survey(0, np.empty((FREQUENCY + 1, 0)))
    )


def _join(worst: int, first: Survey, second: Survey) -> Survey:
    count, points = first.count + second.count, None
    if first.points is not None and second.points is not None and count <= MOST_POINTS:
        points = np.hstack([first.points, second.points])
    low, high = np.fmin(first.low, second.low), np.fmax(first.high, second.high)
    return Survey(count, low, high, _worst(worst, np.hstack([first.worst, second.worst])), points)


def _worst(k: int, points: Matrix) -> Matrix:
    keys = -points[COOKS]
    chosen = np.argpartition(keys, k)[:k] if k < len(keys) else np.arange(len(keys))
    chosen = chosen[keys[chosen] < 0]
    return points[:, chosen[np.lexsort((points[ROW, chosen], keys[chosen]))]]


def _extent(survey: Survey, value: int) -> tuple[float, float]:
    """The range that the cells cover. It is never empty, and is (-1, 1) for a value that no row has."""
    low, high = np.nan_to_num([survey.low[value], survey.high[value]])
    margin = 0.0 if high - low > 1e-12 * abs(low) else abs(low) / 8 or 1.0
    return low - margin, high + margin


def _centres(survey: Survey, value: int, cells: int) -> Floats:
    low, high = _extent(survey, value)
    return low + (np.arange(cells) + 0.5) * ((high - low) / cells)


def _count(survey: Survey, points: Matrix) -> Floats:
    """The grids' counts, followed by the frequencies in fine cells of the standardized residual."""

    def cell(value: int, cells: int) -> Floats:
        low, high = _extent(survey, value)
        return np.floor((points[value] - low) * (cells * (1 - 1e-9) / (high - low)))

    def tally(places: Floats, size: int, weights: Floats | None = None) -> NDArray[Any]:
        return np.bincount(np.fmin(places, size).astype(np.intp), weights, size)[:size]  # NaN falls outside

    wide, tall = GRID
    grids = [tally(cell(across, wide) * tall + cell(up, tall), wide * tall) for across, up in PAIRS]
    return np.concatenate(
        [*grids, tally(cell(STANDARDIZED, _QUANTILE_CELLS), _QUANTILE_CELLS, points[FREQUENCY])]
    )


def _count_chunk(model: Model, survey: Survey, chunk: Chunk) -> Floats:
    counts = _count(survey, np.empty((FREQUENCY + 1, 0))).astype(float)
    for points in _points(model, chunk):
        counts += _count(survey, points)
    return counts
