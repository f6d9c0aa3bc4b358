"""Least squares, with and without a penalty."""

import numbers
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import base
from sklearn.utils.validation import check_scalar, column_or_1d

from chanford.accumulators.regression.regression import Regression
from chanford.models.least_squares.ols import ols
from chanford.sklearn.adapter import Adapter, as_numbers, has_few_rows
from chanford.sources import Data, NanPolicy

type _Parts = tuple[
    Any, NDArray[np.float64], NDArray[np.float64]
]  # a fit, its coefficients and its intercept


def _parts_of(fit: Any) -> _Parts:
    return fit, np.array(fit.coef).T, np.array(fit.intercept)


class _LinearModel(base.RegressorMixin, Adapter):
    fit_intercept: bool
    _in_use = ("coef_", "intercept_")

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit y, (n,) or (n, targets), to X, (n, d). A row counts `sample_weight` times."""
        return self._learn(X, y, sample_weight, reset=True)

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Add rows. The result is that of `fit` on all the rows so far."""
        return self._learn(X, y, sample_weight, reset=not hasattr(self, "accumulator_"))

    def predict(self, X: Data) -> NDArray[np.float64]:
        """The prediction for each row of X: shape (n,), or (n, targets)."""
        X = self._new_rows(X)
        if not self._is_as_fitted():
            return as_numbers(X) @ np.transpose(self.coef_) + self.intercept_
        out = np.empty((X.shape[0], *self._target_shape))
        self.fit_.predict(X, out=out, threads=self.threads)
        return out.reshape(len(out), *self.coef_.shape[:-1])

    def _learn(self, X: Data, y: Data, weights: Data, reset: bool) -> Self:
        penalty, X = self._penalty(), self._checked(X, reset, y)
        y = self._as_targets(y)
        weights = self._as_weights(weights, len(y))
        empty = Regression(self.fit_intercept, self.nan_policy)
        if reset and has_few_rows(X) and isinstance(self, (LinearRegression, Ridge)):
            fit = ols(
                X,
                y,
                self.fit_intercept,
                penalty,
                fweights=weights,
                nan_policy=self.nan_policy,
                threads=self.threads,
            )
            (self.fit_, coef, intercept), self.n_samples_seen_ = _parts_of(fit), fit.nobs
            self._keep_rows(empty, X, y, weights)
        else:
            accumulator = self._add(empty, X, y, weights, reset=reset)
            (self.fit_, coef, intercept), self.n_samples_seen_ = (
                self._solve(accumulator, penalty),
                accumulator.count,
            )
            self._keep_state(accumulator)
        self._target_shape = np.shape(intercept)
        self.coef_, self.intercept_ = coef, intercept[()] if self.fit_intercept else 0.0
        self._fitted = self._attributes()
        return self

    def _as_targets(self, y: Data) -> Data:
        return self._as_array(y, "y", ensure_2d=False)

    def _solve(self, accumulator: Regression, penalty: float) -> _Parts:
        return _parts_of(accumulator.fit(penalty))

    def _penalty(self) -> float:
        return 0.0


class LinearRegression(base.MultiOutputMixin, _LinearModel):
    """Least squares. `coef_` has shape (d,) or (targets, d), and `fit_` is the `cf.Fit` with its statistics.

    >>> from chanford.sklearn import LinearRegression
    >>> model = LinearRegression().partial_fit([[0], [1]], [1, 3]).partial_fit([[2], [3]], [2, 5])
    >>> model.coef_, model.predict([[10]])
    (array([1.1]), array([12.1]))
    """

    def __init__(
        self, *, fit_intercept: bool = True, nan_policy: NanPolicy = "raise", threads: int | None = None
    ) -> None:
        self.fit_intercept, self.nan_policy, self.threads = fit_intercept, nan_policy, threads

    @property
    def rank_(self) -> int:
        """The rank of X, centred if there is an intercept."""
        return self.fit_.df_model

    @property
    def singular_(self) -> NDArray[np.float64]:
        """The singular values of the same matrix."""
        solution = self.fit_._solution
        factor = solution.predictor_factor()
        return np.linalg.svd(factor, compute_uv=False)[: max(self.rank_, int(self.n_samples_seen_))]


class Ridge(base.MultiOutputMixin, _LinearModel):
    """Least squares with the penalty `alpha * |coef_|^2`. `coef_` has shape (d,) or (targets, d).

    >>> from chanford.sklearn import Ridge
    >>> Ridge(alpha=2).fit([[-1], [0], [1]], [98, 100, 102]).coef_
    array([1.])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        nan_policy: NanPolicy = "raise",
        threads: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.nan_policy = nan_policy
        self.threads = threads

    def _penalty(self) -> float:
        return check_scalar(self.alpha, "alpha", numbers.Real, min_val=0)

    def _learn(self, X: Data, y: Data, weights: Data, reset: bool) -> Self:
        if (
            len(super()._learn(X, y, weights, reset).coef_) == 1
        ):  # scikit-learn's class drops the axis of one target
            self.coef_ = self.coef_.ravel()
        return self


class ElasticNet(_LinearModel):
    """The elastic net of one target, solved until its duality gap closes. `fit_` is the `cf.LassoPath`.

    >>> from chanford.sklearn import ElasticNet
    >>> ElasticNet(alpha=1).fit([[-1], [1]], [0, 4]).coef_
    array([1.])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        nan_policy: NanPolicy = "raise",
        threads: int | None = None,
    ) -> None:
        self.alpha, self.l1_ratio = alpha, l1_ratio
        self.fit_intercept, self.nan_policy, self.threads = fit_intercept, nan_policy, threads

    def _penalty(self) -> float:
        return check_scalar(self.alpha, "alpha", numbers.Real, min_val=0)

    def _as_targets(self, y: Data) -> Data:
        return column_or_1d(super()._as_targets(y), warn=True)

    def _solve(self, accumulator: Regression, penalty: float) -> _Parts:
        path = accumulator.lasso([penalty], self.l1_ratio)
        return path, np.array(path.coef)[0], np.array(path.intercept).reshape(())


class Lasso(ElasticNet):
    """`ElasticNet` with an `l1_ratio` of 1.

    >>> from chanford.sklearn import Lasso
    >>> Lasso(alpha=0.5).fit([[-1], [1]], [0, 4]).coef_
    array([1.5])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        nan_policy: NanPolicy = "raise",
        threads: int | None = None,
    ) -> None:
        super().__init__(
            alpha, l1_ratio=1.0, fit_intercept=fit_intercept, nan_policy=nan_policy, threads=threads
        )
