"""The elastic net's path from a triangle, and `LassoPath`."""

import functools
import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from chanford.accumulators.arithmetic.projection import Projection
from chanford.accumulators.columns.fitted import FittedColumns
from chanford.accumulators.core.checks import ConvergenceError, as_number
from chanford.accumulators.core.hints import Hinted
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.accumulators.results.estimates import read_only
from chanford.kernels.jit import Floats, Integers, Matrix
from chanford.kernels.models.descent import descend
from chanford.sources import Data, Name, Options
from chanford.sources.columns.pandas_results import with_index

Alphas = float | Sequence[float] | None
_PATH_LENGTH, _PATH_RANGE = 100, 1e-3
_MOST_ATTEMPTS = 200


def check_penalties(alphas: Alphas, l1_ratio: float) -> tuple[Floats | None, float]:
    """The alphas, falling, and the ratio."""
    if not 0 <= (ratio := as_number(l1_ratio, "l1_ratio")) <= 1 or (alphas is None and not ratio):
        raise ValueError(f"l1_ratio must lie between 0 and 1, and 0 needs alphas=; got {l1_ratio}")
    if alphas is None:
        return None, ratio
    if isinstance(alphas, numbers.Integral):
        raise TypeError(
            f"alphas={alphas} could be a penalty or a number of them: pass a list, as in [{alphas}]"
        )
    values = np.array([as_number(each, "alphas") for each in (alphas if np.iterable(alphas) else [alphas])])
    if not (len(values) and 0 <= values.min() <= values.max() < math.inf):
        raise ValueError(f"alphas must be finite penalties, at least 0; got {alphas!r:.60}")
    return np.sort(values)[::-1], ratio


class ElasticNet(NamedTuple):
    """The problem of one triangle, whose objective is scikit-learn's times the total weight."""

    columns: Matrix  # of the factor, y's last
    lengths: Integers
    squares: Floats
    origin: Matrix
    weight: float
    l1_ratio: float

    @classmethod
    def of(cls, triangle: Triangle, intercept: bool, l1_ratio: float) -> "ElasticNet":
        factor = triangle.factor(intercept)
        columns = np.ascontiguousarray(factor[factor.any(axis=1) | (np.arange(len(factor)) == 0)].T)
        lengths = columns.shape[1] - (columns[:, ::-1] != 0).argmax(axis=1)
        origin = triangle.mean_pair().copy() if intercept else np.zeros((2, triangle.width))
        return cls(
            columns, lengths, np.einsum("ij,ij->i", columns, columns), origin, triangle.weight, l1_ratio
        )

    def default_alphas(self) -> Floats:
        """From the least that leaves no coefficient."""
        slopes = np.einsum("ij,j->i", self.columns[:-1], self.columns[-1])
        most = max(
            abs(slopes).max(initial=0) / (self.weight * self.l1_ratio), np.finfo(float).tiny / _PATH_RANGE
        )
        return np.geomspace(most, most * _PATH_RANGE, _PATH_LENGTH)

    def path(self, alphas: Floats) -> Matrix:
        """Each solution starts on the line through the two before, as a lasso's path is piecewise linear."""
        coef = np.zeros((len(alphas), len(self.columns) - 1))
        for k, alpha in enumerate(alphas.tolist()):
            if k:
                ahead = (
                    (alpha - alphas[k - 1]) / (alphas[k - 1] - alphas[k - 2])
                    if k > 1 and alphas[k - 1] < alphas[k - 2]
                    else 0.0
                )
                guess = coef[k - 1] + min(ahead, 1.0) * (coef[k - 1] - coef[k - 2])
                coef[k] = np.where(guess * coef[k - 1] > 0, guess, 0.0)
            self.solve(alpha, coef[k])
        return coef

    def solve(self, alpha: float, coef: Floats) -> None:
        """In place. Where correlated columns make the descent slow, Newton's steps take turns with it."""
        l1, l2 = self.weight * alpha * self.l1_ratio, self.weight * alpha * (1 - self.l1_ratio)
        for _ in range(_MOST_ATTEMPTS):
            if descend(
                self.columns, self.lengths, self.squares, l1, l2, 6 + int(np.count_nonzero(coef)) // 64, coef
            ):
                return
            self._newton(l1, l2, coef)
        raise ConvergenceError(f"the lasso did not converge at alpha={alpha:g}")

    def _newton(self, l1: float, l2: float, coef: Floats) -> None:
        """Minimise over the coefficients that are not zero, with their signs. Any that reach it leave."""
        from scipy.linalg import cho_solve, qr

        active = np.flatnonzero(coef)
        units = np.sqrt(self.squares[active] + l2)
        columns = self.columns[active] / units[:, None]
        damped = np.vstack([columns.T, np.diag(np.sqrt(l2 / units**2 + 1e-26))])  # as columns may repeat
        factor = qr(damped, mode="r")[0][: len(active)]
        while (kept := coef[active] != 0).any():
            own, scales = coef[active[kept]], units[kept]
            residuals = self.columns[-1] - (own * scales) @ columns[kept]
            slopes = columns[kept] @ residuals - (l2 * own + l1 * np.sign(own)) / scales
            step = cho_solve((qr(factor[:, kept], mode="r")[0][: len(own)], False), slopes) / scales
            with np.errstate(divide="ignore"):
                reach = np.where((step * own < 0) & (l1 > 0), -own / step, np.inf)
            coef[active[kept]] = np.where(
                reach <= (length := min(reach.min(), 1.0)), 0.0, own + length * step
            )
            if length == 1.0:
                return


class LassoPath(Hinted):
    """The fits of `cf.lasso` or `Regression.lasso`, one for each penalty.

    >>> import chanford as cf
    >>> path = cf.lasso([-1, 1], [0, 4], alphas=[3, 0.5])
    >>> path.coef, path.predict([2], alpha=1)
    (array([[0. ],
           [1.5]]), array([4.]))
    """

    def __init__(
        self,
        problem: ElasticNet,
        alphas: Floats,
        coef: Matrix,
        columns: FittedColumns,
        nan_policy: str,
        mse: Matrix | None = None,
    ) -> None:
        self._problem, self._coef, self._columns, self._nan_policy = (
            problem,
            read_only(coef),
            columns,
            nan_policy,
        )
        self.alphas = read_only(alphas)
        """The penalties, falling."""
        self.names: list[Name] = list(columns.schema.names or [f"x{j}" for j in range(columns.schema.width)])
        """The name of each coefficient."""
        self.mse = mse
        """With `folds`: the weighted mean squared error on each fold, shape (folds, alphas)."""
        self.best = None if mse is None else float(alphas[mse.mean(axis=0).argmin()])
        """With `folds`: the alpha whose `mse` has the least mean."""

    def __repr__(self) -> str:
        best = "" if self.best is None else f", best alpha {self.best:.4g}"
        return f"<LassoPath: {len(self.alphas)} penalties, {len(self.names)} columns{best}>"

    @functools.cached_property
    def coef(self) -> Any:
        """Shape (alphas, d). For pandas input it is a frame, indexed by alpha."""
        return self._labelled(self._coef, self.names)

    @functools.cached_property
    def intercept(self) -> Any:
        """Shape (alphas,)."""
        origin = self._problem.origin.sum(axis=0)
        return self._labelled(origin[-1] - self._coef @ origin[:-1], None)

    def predict(
        self,
        X: Data,
        alpha: float | None = None,
        *,
        out: Any = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        """Predictions for X, shape (n,), at any `alpha`: by default the `best`, or the only one."""
        if alpha is None and (alpha := self.alphas[0] if len(self.alphas) == 1 else self.best) is None:
            raise ValueError("choose a penalty with alpha=, or fit with folds= to have the best one")
        check_penalties([alpha], 1.0)
        coef, origin = self._coef[abs(self.alphas - alpha).argmin()].copy(), self._problem.origin
        if alpha not in self.alphas:
            self._problem.solve(alpha, coef)
        source = self._columns.open(X, Options(self._nan_policy, threads, progress))
        fitted = source.map(
            Projection(origin, matrix=coef[:, None], offsets=origin[0, -1:]).products, out=out
        )
        names = self._columns.targets and self._columns.targets.names
        return source.label_rows(fitted, name=names[0] if names else None)

    def _labelled(self, values: Any, names: list[Name] | None) -> Any:
        if not self._columns.schema.pandas:
            return values
        import pandas

        return with_index(values, pandas.Index(self.alphas, name="alpha"), names, None)


def require_one_target(columns: FittedColumns) -> None:
    if columns.targets and columns.targets.width != 1:
        raise ValueError(f"the lasso takes one target, but y has {columns.targets.width}")
