"""Pictures of a fit and of a covariance. Each function returns a Matplotlib figure."""

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from chanford.accumulators.core.hints import with_hints
from chanford.accumulators.covariance.accumulators import Covariance
from chanford.accumulators.results.fit import Fit
from chanford.kernels.jit import Floats
from chanford.models.least_squares.sketches import (
    COOKS,
    GRID,
    LEVERAGE,
    PAIRS,
    STANDARDIZED,
    Sketch,
    sketch_of,
)
from chanford.sources import Data
from chanford.sources.system.optional import require
from chanford.sources.tables.arrays import as_real_array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = ["correlation", "diagnostics"]

_INK, _ACCENT, _GUIDE = "#2b6a9e", "#c4392d", "#777777"
_SPARSE = 3  # a cell with no more rows than this is drawn as a dot, which is larger than the cell
_MOST_NUMBERS, _MOST_NAMES = (
    14,
    60,
)  # columns up to which a heat map has its values, and its names, written out


@with_hints
def diagnostics(
    fit: Fit,
    X: Data,
    y: Data = None,
    fweights: Data = None,
    aweights: Data = None,
    *,
    label: int = 3,
    threads: int | None = None,
    progress: bool | None = None,
) -> "Figure":
    """Four views of the residuals of a fit to X, (n, d), and y, (n,), with the weights that it had.

    They are set against the fitted values and the row order, with their local mean as a line, and
    against normal quantiles and leverage. The `label` rows of largest Cook's distance are marked with
    their row number or pandas label. Over 3,000 rows are binned, which takes a second pass, and those
    that stand alone still get a dot.

    >>> import chanford as cf, chanford.plot
    >>> x, y = [0, 1, 2, 3, 4], [1, 3, 2, 5, 9]
    >>> len(chanford.plot.diagnostics(cf.ols(x, y), x, y).axes)
    4
    """
    pyplot = require("matplotlib.pyplot", "plot")
    if not isinstance(fit, Fit):
        raise TypeError(f"diagnostics takes a Fit, from cf.ols or Regression.fit, not a {type(fit).__name__}")
    if operator.index(label) < 0:
        raise ValueError(f"label is the number of rows to mark, and cannot be negative; got {label}")
    sketch = sketch_of(fit.influence(X, y, fweights, aweights, threads=threads, progress=progress), label)

    figure, ((by_fit, by_row), (normal, by_leverage)) = pyplot.subplots(
        2, 2, figsize=(11, 8), layout="constrained"
    )
    by_fit.set(title="Residuals against fitted values", xlabel="Fitted value", ylabel="Residual")
    by_row.set(title="Residuals in row order", xlabel="Row", ylabel="Residual")
    normal.set(title="Normal quantiles", xlabel="Normal quantile", ylabel="Standardized residual")
    by_leverage.set(title="Residuals against leverage", xlabel="Leverage", ylabel="Standardized residual")
    by_row.locator_params(axis="x", integer=True)
    for pair, axes in enumerate((by_fit, by_row)):
        _draw_rows(axes, sketch, pair)
        axes.plot(*sketch.trend(pair), color=_ACCENT, linewidth=1.2)
    if len(sketch.residuals):
        _draw_quantiles(normal, sketch)
        _draw_rows(by_leverage, sketch, 2)
        _draw_cooks_contours(by_leverage, sketch)
    else:
        for axes in (normal, by_leverage):
            axes.text(0.5, 0.5, "This fit has no standardized residuals", ha="center", color=_GUIDE)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    if sketch.survey.points is None:
        figure.suptitle(f"{sketch.survey.count:,} rows; darker is denser", color=_GUIDE, size="medium")
    return figure


def _draw_rows(axes: "Axes", sketch: Sketch, pair: int) -> None:
    (across, up), points, grid = PAIRS[pair], sketch.survey.points, sketch.grids[pair]
    axes.axhline(0, color=_GUIDE, linewidth=0.7)
    if points is not None:
        _dots(axes, points[across], points[up], sketch)
    else:
        i, j = np.nonzero((grid > 0) & (grid <= _SPARSE))
        _dots(axes, sketch.centres(across, GRID[0])[i], sketch.centres(up, GRID[1])[j], sketch)
        colors = require("matplotlib.colors", "plot")
        shades = colors.LinearSegmentedColormap.from_list("density", ["#7fb0d6", _INK, "#06172b"])
        axes.use_sticky_edges = False
        axes.imshow(
            np.ma.masked_less_equal(grid.T, _SPARSE),
            shades,
            colors.LogNorm(_SPARSE, max(grid.max(), 4 * _SPARSE)),
            extent=(*sketch.extent(across), *sketch.extent(up)),
            origin="lower",
            aspect="auto",
            interpolation="nearest",
            zorder=1.5,
        )
        axes.autoscale()
    _mark_worst(axes, sketch.survey.worst[across], sketch.survey.worst[up], sketch)


def _dots(axes: "Axes", x: Floats, y: Floats, sketch: Sketch) -> None:
    binned, size = sketch.survey.points is None, np.clip(4000 / max(sketch.survey.count, 1), 7, 24)
    axes.scatter(x, y, s=size, color="#5c97c6" if binned else _INK, alpha=1 if binned else 0.65, linewidths=0)


def _mark_worst(axes: "Axes", x: Floats, y: Floats, sketch: Sketch) -> None:
    axes.scatter(x, y, s=50, facecolors="none", edgecolors=_ACCENT, zorder=3)
    middle = np.mean(axes.get_xlim())
    for k, (label, point) in enumerate(zip(sketch.labels, zip(x, y, strict=True), strict=True)):
        side = -1 if point[0] > middle else 1
        axes.annotate(
            str(label),
            point,
            (7 * side, (0, -9, 9)[k % 3]),  # neighbours in rank are often neighbours in the picture
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            color=_ACCENT,
            size="small",
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 0.5},
            parse_math=False,
        )


def _draw_quantiles(axes: "Axes", sketch: Sketch) -> None:
    first, last = sketch.normal_scores()
    middles, several = (first + last) / 2, sketch.frequencies > 1
    _dots(axes, middles, sketch.residuals, sketch)
    axes.hlines(sketch.residuals[several], first[several], last[several], "#5c97c6", linewidth=2.5)
    axes.axline((0, 0), slope=1, color=_GUIDE, linewidth=0.7)
    worst = sketch.survey.worst[STANDARDIZED]
    _mark_worst(axes, np.interp(worst, sketch.residuals, middles), worst, sketch)


def _draw_cooks_contours(axes: "Axes", sketch: Sketch) -> None:
    """D = r^2 h / (rank (1 - h)). With many rows the customary 0.5 and 1 are out of sight."""
    (left, right), limits = axes.get_xlim(), axes.get_ylim()
    largest = np.nan_to_num(sketch.survey.high[COOKS])
    levels = (
        (0.5, 1.0) if largest > 0.2 or not largest else tuple(float(f"{largest / k:.0e}") for k in (4, 1.5))
    )
    h = np.linspace(max(left, 0), min(right, 1), 400)[1:]
    for level, style in zip(levels, (":", "--"), strict=True):
        r = np.sqrt(level * sketch.rank * (1 - h) / h)
        axes.plot(np.r_[h, np.nan, h], np.r_[r, np.nan, -r], style, color=_ACCENT, lw=0.9, label=f"{level:g}")
    axes.set(xlim=(left, right), ylim=limits)
    axes.legend(title="Cook's distance", fontsize="small", title_fontsize="small", ncols=2, framealpha=0.6)
    if hidden := sketch.survey.count - sketch.grids[PAIRS.index((LEVERAGE, STANDARDIZED))].sum():
        axes.set_xlabel(f"Leverage (not shown: {hidden:,} of leverage 1)")


def correlation(covariance: Any) -> "Figure":
    """A heat map of the correlations in a `Covariance`, or in a covariance or correlation matrix, (d, d).

    A correlation that is not defined is grey.

    >>> import chanford as cf, chanford.plot
    >>> figure = chanford.plot.correlation(cf.Covariance().update([[1, 3], [2, 1], [3, 2]]))
    >>> [text.get_text() for text in figure.axes[0].texts]
    ['1.00', '-0.50', '-0.50', '1.00']
    """
    pyplot, matrix = require("matplotlib.pyplot", "plot"), _correlations(covariance)
    width, names = len(matrix), getattr(covariance, "columns", None)
    side = np.clip(2.5 + 0.45 * width, 4.5, 10)
    figure, axes = pyplot.subplots(figsize=(side + 1, side), layout="constrained")
    image = axes.imshow(matrix, pyplot.colormaps["RdBu_r"].with_extremes(bad="#bbbbbb"), vmin=-1, vmax=1)
    figure.colorbar(image, label="Correlation", shrink=0.7)
    shown = range(0, width, -(-width // (10 if names is None and width > 20 else _MOST_NAMES)))
    labels = [_shortened(j if names is None else names[j]) for j in shown]
    text: dict[str, Any] = {"parse_math": False, "size": "medium" if len(shown) <= 30 else "x-small"}
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(shown, labels, **text, **({} if names is None else slanted))
    axes.set_yticks(shown, labels, **text)
    axes.spines[:].set_visible(False)
    for i, j in np.argwhere(np.isfinite(matrix)) if width <= _MOST_NUMBERS else ():
        ink = "white" if abs(matrix[i, j]) > 0.6 else "black"
        axes.text(j, i, f"{matrix[i, j]:z.2f}", ha="center", va="center", color=ink, size="small")
    return figure


def _correlations(covariance: Any) -> Any:
    values = covariance.corr() if isinstance(covariance, Covariance) else covariance
    matrix = np.asarray(as_real_array(values, "covariance"), float)
    if matrix.ndim == 2 and 0 < len(matrix) == matrix.shape[1] and not (matrix.diagonal() < 0).any():
        spreads = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), np.nan))
        matrix = matrix / spreads / spreads[:, None]
        if not (abs(matrix - matrix.T) > 1e-5).any():
            return matrix
    raise ValueError(
        f"correlation takes a Covariance or a symmetric matrix of covariances, but got shape {matrix.shape}. "
        "For data, pass cf.Covariance().update(X)."
    )


def _shortened(name: object) -> str:
    text = str(name)
    return text if len(text) <= 28 else f"{text[:15]}…{text[-12:]}"
