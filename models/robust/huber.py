"""Huber's M-estimate, by Newton's method with a line search."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from chanford.accumulators.core.checks import as_number
from chanford.kernels.jit import Floats
from chanford.kernels.models.huber import newton_rows, rate_of_fall
from chanford.models.robust.design import Design
from chanford.models.robust.fit import RobustFit, fit_design, not_converged
from chanford.models.robust.vectors import dot, quantile, times, typical_size
from chanford.sources import Data, Name, NanPolicy, Options

_NORMAL_MAD = 0.6744897501960817  # the median of |z| for a standard normal z
_TOLERANCE = 1e-10  # of the last step and the last change of scale, relative to the scale
_LEAST_DAMPING = 1e-6
_JOINT_STEPS = 20  # that move the point and the scale together, before a surer search takes over


def huber(
    X: Data,
    y: Data = None,
    delta: float = 1.345,
    scale: float | Literal["mad"] = "mad",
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
    """Fit y, shape (n,), to X, shape (n, d), by a loss that turns linear beyond `delta * scale`.

    With `scale="mad"` the scale is the median absolute residual of the fit itself, over 0.6745. A residual
    is first multiplied by the square root of its `aweights`. Standard errors are Huber's first formula.

    >>> import chanford as cf
    >>> y = [1.3, 1.1, 2.2, 3.0, 2.7, 3.6, 3.5, 4.9, 13.0, 5.3]
    >>> cf.huber(range(10), y, delta=1, scale=1).params.round(3)
    array([0.986, 0.533])
    """
    if not 0 < as_number(delta, "delta") < math.inf:
        raise ValueError(f"delta must be a positive, finite number; got {delta}")
    if scale != "mad" and (isinstance(scale, str) or not 0 < as_number(scale, "scale") < math.inf):
        raise ValueError(f'scale must be "mad" or a positive, finite number; got {scale!r}')
    options = Options(nan_policy, threads, progress, columns, categorical)
    fit = functools.partial(_fit, delta, scale, max_iter)
    return fit_design(fit, X, options, intercept, max_iter, y=y, fweights=fweights, aweights=aweights)


def _fit(delta: float, scale: Any, max_iter: int, design: Design) -> RobustFit:
    descent = _Descent(design, delta, max_iter)
    found = descent.at_own_scale() if scale == "mad" else descent.at_scale(float(scale))
    root = math.sqrt(_variance_factor(design, descent.residuals, delta * found)) * design.ols.root()
    title = f"Huber regression (delta {delta:g})"
    return RobustFit(design, descent.point, root, math.inf, descent.iterations, title, scale=found)


class _Descent:
    """A point on its way to the optimum. Residuals are in units of precision 1."""

    def __init__(self, design: Design, delta: float, max_iter: int) -> None:
        self._design, self._delta, self._max_iter = design, delta, max_iter
        self._roots = None if design.precisions is None else np.sqrt(design.precisions)
        self._count = design.count if design.frequencies is None else float(design.frequencies.sum())
        self._damping, self.iterations = 0.01, 0
        self._room = np.empty((2, design.count))  # a new long vector costs more than filling it
        self._move_to(design.point_of(design.ols))

    def at_scale(self, scale: float) -> float:
        """Go to the optimum for a fixed scale, and return the scale."""
        patience = -10  # rounding can keep the point circling a few ulps from the optimum
        while self._step(scale) > self._slack(scale) + max(patience, 0) * self._noise:
            patience += 1
        return scale

    def at_own_scale(self) -> float:
        """Go to the optimum whose residuals have the scale that it was fitted with, and return that scale."""
        scale = self._mad()
        for _ in range(_JOINT_STEPS):
            if scale <= self._noise:  # most rows lie on the fit
                return 0.0
            moved, previous, scale = self._step(scale), scale, self._mad()
            if max(moved, abs(scale - previous)) <= self._slack(scale):
                return scale

        # The scale creeps or oscillates, so bracket it and close in.
        from scipy.optimize import brentq

        @functools.cache
        def excess(scale: float) -> float:
            self.at_scale(scale)
            return self._mad() - scale

        scale = max(scale, self._noise)
        factor = 2.0 if excess(scale) > 0 else 0.25
        while np.sign(excess(scale * factor)) == np.sign(excess(scale)) != 0:
            if (scale := scale * factor) <= self._noise:
                return 0.0
        return self.at_scale(brentq(excess, scale, scale * factor, xtol=self._slack(scale) / 4))

    def _move_to(self, point: Floats) -> None:
        self.point, self.residuals = point, times(self._design.residuals(point), self._roots)
        self._noise = (
            4 * self._design.noise(point) * (1.0 if self._roots is None else typical_size(self._roots))
        )

    def _mad(self) -> float:
        return (
            quantile(np.abs(self.residuals, out=self._room[0]), 0.5, self._design.frequencies, in_place=True)
            / _NORMAL_MAD
        )

    def _slack(self, scale: float) -> float:
        return _TOLERANCE * min(self._delta, 1) * scale + self._noise

    def _step(self, scale: float) -> float:
        """Take one Newton step. Returns how far it set out to move the fitted values."""
        if self.iterations == self._max_iter:
            not_converged("huber", self._max_iter)
        self.iterations += 1
        design, residuals, bound = self._design, self.residuals, self._delta * scale
        (weights, targets), farthest = self._room, 1e3 * max(bound, typical_size(residuals))
        newton_rows(
            residuals,
            _or_empty(self._roots),
            _or_empty(design.frequencies),
            bound,
            self._damping,
            farthest,
            weights,
            targets,
        )
        step = design.point_of(design.solve(weights, targets))
        length, fall = _step_length(
            residuals, times(design.fitted(step), self._roots), bound, design.frequencies
        )
        self._move_to(self.point + length * step)
        self._damping = (
            max(self._damping / 10, _LEAST_DAMPING) if length > 0.5 else min(self._damping * 10, 1.0)
        )
        return math.sqrt(fall / self._count)


def _or_empty(weights: Floats | None) -> Floats:
    return np.empty(0) if weights is None else weights


def _step_length(residuals: Floats, change: Floats, bound: float, f: Floats | None) -> tuple[float, float]:
    """About the t that minimises the loss at residuals - t * change, and the loss's rate of fall at 0."""
    fall = functools.partial(rate_of_fall, residuals, change, _or_empty(f), bound)
    if (first := fall(0.0)) <= 0:
        return 1.0 if first == 0 else 0.0, 0.0
    low, high, length = 0.0, math.inf, 1.0
    for _ in range(100):  # the loss is convex, so its rate of fall only decreases
        if abs(rate := fall(length)) <= 0.05 * first:
            break
        low, high = (length, high) if rate > 0 else (low, length)
        length = 4 * low if high == math.inf else (low + high) / 2 if low else high / 4
    return length, first


def _variance_factor(design: Design, residuals: Floats, bound: float) -> float:
    """What multiplies (X'WX)^-1 in the covariance (Huber, 1981, chapter 7)."""
    f, rank = design.frequencies, design.ols.rank
    count = len(residuals) if f is None else float(f.sum())
    if bound == 0 or count <= rank:
        return 0.0 if count > rank else math.nan
    slopes = np.clip(residuals, -bound, bound)
    inside = float(times(np.abs(residuals) <= bound, f).sum()) / count
    if inside == 0:
        return math.nan
    correction = 1 + rank / count * (1 - inside) / inside
    return (correction / inside) ** 2 * dot(times(slopes, f), slopes) / (count - rank)
