"""Quantile regression. Only the rows near the fit go through the interior-point method."""

import functools
import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from chanford.accumulators.core.checks import as_number
from chanford.accumulators.least_squares.solution import Solution
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.kernels.jit import Floats, Matrix
from chanford.models.robust.design import Design
from chanford.models.robust.fit import RobustFit, fit_design
from chanford.models.robust.interior_point import minimise
from chanford.models.robust.vectors import dot, quantile, times
from chanford.sources import REGRESSION, Data, Name, NanPolicy, Options, open_source

_TOLERANCE, _ROUGH = 1e-11, 1e-3


def quantreg(
    X: Data,
    y: Data = None,
    q: float = 0.5,
    *,
    intercept: bool = True,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    categorical: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    max_iter: int = 500,
    threads: int | None = None,
    progress: bool | None = None,
) -> RobustFit:
    """Fit the `q` quantile of y, shape (n,), given X, shape (n, d). `q=0.5` is least absolute deviations.

    Both kinds of weight multiply a row's loss. Standard errors are Powell's kernel sandwich, which allows
    for unequal variances. If several fits share the least loss, this is one of them.

    >>> import chanford as cf
    >>> cf.quantreg([0, 1, 2, 3, 4], [1, 3, 50, 7, 9]).params.round(9)
    array([1., 2.])
    """
    if not 0 < as_number(q, "q") < 1:
        raise ValueError(f"q must lie strictly between 0 and 1; got {q}")
    options = Options(nan_policy, threads, progress, columns, categorical)
    fit = functools.partial(_fit, q, max_iter)
    return fit_design(fit, X, options, intercept, max_iter, y=y, fweights=fweights, aweights=aweights)


def _fit(q: float, max_iter: int, design: Design) -> RobustFit:
    weights = times(times(np.ones(design.count), design.frequencies), design.precisions)
    costs = weights / weights.max()
    point, iterations = _minimise_in_band(design, costs, q, max_iter)
    residuals = design.residuals(point)
    loss = dot(weights, residuals * (q - (residuals < 0)))
    root, df = _covariance_root(design, costs, residuals, q, design.noise(point))
    return RobustFit(design, point, root, df, iterations, f"Quantile regression (q = {q:g})", loss=loss)


def _minimise_in_band(design: Design, costs: Floats, q: float, max_iter: int) -> tuple[Floats, int]:
    """Portnoy and Koenker's preprocessing, which makes the time linear in the rows.

    A fit to a sample tells which side most rows are on. While they stay there, their loss is that of
    their mean, so two rows stand for all of them. That loss is never more than the true one, so if no
    row has changed sides at the smaller problem's optimum, it is the optimum of the whole.
    """
    count, point, used = len(costs), design.point_of(design.ols), 0
    size = int((count * (design.width + 1)) ** (2 / 3))
    most = min(count // 2, max(4 * count, 1 << 21) // (design.width + 1))  # rows that may be copied
    if 2 * size <= most:
        near = np.zeros(count, bool)
        near[np.random.default_rng(0).integers(count, size=size)] = True
        point, used = _minimise_rows(design, design.rows(near), costs[near], q, point, _ROUGH, max_iter)
        spreads = np.sqrt(design.leverages() / times(np.ones(count), design.precisions))
        residuals, near = design.residuals(point), np.zeros(count, bool)
        while True:
            distances = np.abs(residuals) / np.maximum(spreads, 1e-300)
            near |= distances <= quantile(distances, min(1.5 * size / count, 1.0))
            for _ in range(3):
                if near.sum() > most:
                    break
                sides = [side for side in (~near & (residuals > 0), ~near & (residuals <= 0)) if side.any()]
                groups = [design.triangle(costs * side) for side in sides]
                rows = np.vstack([design.rows(near), *(group.means() for group in groups)])
                row_costs = np.append(costs[near], [group.weight for group in groups])
                better, more = _minimise_rows(design, rows, row_costs, q, point, _TOLERANCE, max_iter)
                used += more
                crossed = ~near & (design.residuals(better) * np.sign(residuals) < -design.noise(better))
                if not crossed.any():
                    return better, used
                if crossed.sum() > size // 4:
                    break
                near |= crossed
            if (size := 2 * size) > most or near.sum() > most:
                break
    point, more = minimise(design, costs, q, point, _TOLERANCE, max_iter)
    return point, used + more


def _minimise_rows(
    design: Design, rows: Matrix, costs: Floats, q: float, point: Floats, tolerance: float, max_iter: int
) -> tuple[Floats, int]:
    rows = np.asfortranarray(rows)
    source = open_source(
        rows[:, :-1], Options(threads=design.source.options.threads), REGRESSION, y=rows[:, -1]
    )
    part = Design(source, design.intercept, design)
    return minimise(part, costs, q, point, tolerance, max_iter)


def _covariance_root(
    design: Design, costs: Floats, residuals: Floats, q: float, noise: float
) -> tuple[Matrix, float]:
    """L with L L' = q (1 - q) H^-1 J H^-1, and the degrees of freedom.

    H is X'WX weighted by a Gaussian kernel's density of each residual, with Hall and Sheather's
    bandwidth. J is sum f a^2 x x'.
    """
    f, normal = design.frequencies, NormalDist()
    count, shape = len(costs) if f is None else float(f.sum()), (design.width + 1, 1)
    if count <= design.ols.rank:
        return np.full(shape, np.nan), math.nan
    z = normal.inv_cdf(q)
    reach = (1.5 * normal.inv_cdf(0.975) ** 2 * normal.pdf(z) ** 2 / (2 * z * z + 1) / count) ** (1 / 3)
    reach = min(reach, q / 2, (1 - q) / 2)
    spread = (quantile(residuals, 0.75, f) - quantile(residuals, 0.25, f)) / 1.349
    if spread <= 1e3 * noise:  # most rows lie on the fit
        return np.zeros(shape), count - design.ols.rank
    bandwidth = spread * (normal.inv_cdf(q + reach) - normal.inv_cdf(q - reach))
    with np.errstate(over="ignore", under="ignore"):
        densities = np.exp(-0.5 * np.minimum((residuals / bandwidth) ** 2, 100)) / math.sqrt(2 * math.pi)
    hessian = design.solve(costs * densities)
    scores = design.triangle(costs**2 / (1 if f is None else f))
    return bandwidth * math.sqrt(q * (1 - q)) * _sandwich(hessian, scores), count - design.ols.rank


def _sandwich(bread: Solution, meat: Triangle) -> Matrix:
    """L with L L' = B M B, where B inverts the bread's X'WX and M is the meat's, ones included."""
    p, root = bread.predictors, bread.root()
    gap = (meat.mean_pair() - bread.origin).sum(axis=0)[:p]
    whitened = np.zeros((p + 1, root.shape[1]))  # a factor of M, in the coordinates that whiten the bread
    whitened[0] = math.sqrt(meat.weight) * np.append(math.sqrt(bread.base), gap @ bread.whitener)
    whitened[1:, 1:] = meat.factor()[:p, :p] @ bread.whitener
    return root @ whitened.T
