"""The estimators on a `Covariance`."""

import numbers
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import covariance, decomposition
from sklearn.utils.validation import check_is_fitted

from chanford.accumulators.covariance.accumulators import Covariance
from chanford.accumulators.geometry.components import PrincipalComponents
from chanford.accumulators.geometry.roots import dependent_columns
from chanford.models.pca import pca
from chanford.sklearn.adapter import Adapter, as_numbers, has_few_rows, is_stored_sparse
from chanford.sources import Data, NanPolicy
from chanford.sources.tables.sparse_arrays import is_sparse


class EmpiricalCovariance(Adapter, covariance.EmpiricalCovariance):
    """The covariance with ddof=0: `covariance_` and `precision_` have shape (d, d), and `location_` (d,).

    As in scikit-learn's class, a singular covariance has its pseudo-inverse as the precision.

    >>> from chanford.sklearn import EmpiricalCovariance
    >>> EmpiricalCovariance().partial_fit([[0, 0]]).partial_fit([[2, 4]]).covariance_
    array([[1., 2.],
           [2., 4.]])
    """

    _in_use = ("location_", "covariance_", "precision_")

    def __init__(
        self,
        *,
        store_precision: bool = True,
        assume_centered: bool = False,
        nan_policy: NanPolicy = "raise",
        threads: int | None = None,
    ) -> None:
        super().__init__(store_precision=store_precision, assume_centered=assume_centered)
        self.nan_policy, self.threads = nan_policy, threads

    def fit(self, X: Data, y: Data = None) -> Self:
        """Estimate from X, shape (n, d). `y` is ignored."""
        return self._learn(X, reset=True)

    def partial_fit(self, X: Data, y: Data = None) -> Self:
        """Add rows. The result is that of `fit` on all the rows so far."""
        return self._learn(X, reset=not hasattr(self, "accumulator_"))

    def get_precision(self) -> NDArray[np.float64]:
        """The inverse of `covariance_`, shape (d, d)."""
        check_is_fitted(self)
        if self.precision_ is not None:
            return self.precision_
        if self._dependent or not self._is_as_fitted():
            variances, axes = np.linalg.eigh(self.covariance_)
            kept = variances > 1e-15 * len(variances) * variances[-1]
            kept[: self._dependent * self._is_as_fitted()] = False
            return axes[:, kept] / variances[kept] @ axes[:, kept].T
        return np.array(self._gaussian.precision(ddof=0))

    def mahalanobis(self, X: Data) -> NDArray[np.float64]:
        """The squared Mahalanobis distance of each row of X: shape (n,)."""
        rows = self._new_rows(X)
        if self._dependent or not self._is_as_fitted():
            return _by_dense_pieces(super().mahalanobis, X)
        out = np.empty(rows.shape[0])
        self._gaussian.mahalanobis(rows, squared=True, ddof=0, out=out, threads=self.threads)
        return out

    def _learn(self, X: Data, reset: bool) -> Self:
        accumulator = self._add(Covariance(self.nan_policy), self._checked(X, reset), reset=reset)
        mean, matrix = np.array(accumulator.mean()), np.array(accumulator.cov(ddof=0))
        self.accumulator_ = self._gaussian = accumulator
        if self.assume_centered:
            mean, matrix = np.zeros_like(mean), matrix + np.outer(mean, mean)
            self._gaussian = Covariance.from_summary(1, mean, matrix, ddof=0, nan_policy=self.nan_policy)
        self.location_, self.covariance_, self.n_samples_seen_ = mean, matrix, accumulator.count
        self._dependent = len(dependent_columns(matrix, self._gaussian._read().summary.relative_noise()))
        self.precision_ = None
        self._fitted = self._attributes()
        if self.store_precision:
            self.precision_ = self.get_precision()
            self._fitted = self._attributes()
        return self

    def score(self, X_test: Data, y: Data = None) -> float:
        """The mean Gaussian log-likelihood of the rows of `X_test`."""
        if not is_stored_sparse(X_test):
            return super().score(X_test, y)
        sign, size = np.linalg.slogdet(self.get_precision() / (2 * np.pi))
        return float((size if sign > 0 else -np.inf) - self.mahalanobis(X_test).mean()) / 2


class PCA(Adapter, decomposition.PCA):
    """Principal components: `components_` has shape (k, d), and `explained_variance_` (k,), with ddof=1.

    `n_components` is a number, a share of the variance, or None for all.

    >>> from chanford.sklearn import PCA
    >>> PCA(1).fit_transform([[0, 0], [3, 4], [6, 8]]).ravel()
    array([-5.,  0.,  5.])
    """

    svd_solver = "covariance_eigh"
    _in_use = ("components_", "mean_", "explained_variance_")

    def __init__(
        self,
        n_components: float | None = None,
        *,
        whiten: bool = False,
        nan_policy: NanPolicy = "raise",
        threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.nan_policy = nan_policy
        self.threads = threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags

    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the components of X, shape (n, d). `y` is ignored."""
        X, empty = self._checked(X, reset=True), Covariance(self.nan_policy)
        if has_few_rows(X) and self.nan_policy == "raise" and self._is_within(len(X)):
            found = pca(X, self.n_components, threads=self.threads)
            self._keep_rows(empty, X)
            return self._publish(found, len(X))
        if (accumulator := self._add(empty, X, reset=True)).count == 1:
            raise ValueError("PCA needs at least 2 rows, but got 1 sample")
        return self._publish_state(accumulator)

    def partial_fit(self, X: Data, y: Data = None) -> Self:
        """Add rows. From the second row on, the result is that of `fit` on all the rows so far."""
        reset = not hasattr(self, "accumulator_")
        accumulator = self._add(Covariance(self.nan_policy), self._checked(X, reset), reset=reset)
        if accumulator.count > 1:
            self._publish_state(accumulator)
        self._keep_state(accumulator)
        return self

    def transform(self, X: Data) -> NDArray[np.float64]:
        """The scores of the rows of X: shape (n, k)."""
        X = self._new_rows(X)
        if not self._is_as_fitted():
            scores = as_numbers(X) @ self.components_.T - self.mean_ @ self.components_.T
            return scores / np.sqrt(self.explained_variance_) if self.whiten else scores
        out = np.empty((X.shape[0], self.n_components_))
        self._pca.transform(X, self.whiten, out=out, threads=self.threads)
        return out

    def fit_transform(self, X: Data, y: Data = None) -> NDArray[np.float64]:
        """`fit`, and then `transform`."""
        return self.fit(X).transform(X)

    def score_samples(self, X: Data) -> NDArray[np.float64]:
        """The log-likelihood of each row of X under probabilistic PCA: shape (n,)."""
        return _by_dense_pieces(super().score_samples, X)

    def _is_within(self, rows: int) -> bool:
        return rows > 1 and (
            not isinstance(self.n_components, numbers.Real) or float(self.n_components) <= rows
        )

    def _publish_state(self, accumulator: Covariance) -> Self:
        most = min(accumulator.count, self.n_features_in_)
        found = accumulator.pca(most if self.n_components is None else self.n_components)
        self._keep_state(accumulator)
        return self._publish(found, accumulator.count)

    def _publish(self, found: PrincipalComponents, rows: int) -> Self:
        self._pca, self.n_samples_, self.n_samples_seen_ = found, rows, rows
        self.components_, self.mean_ = np.array(found.components), np.array(found.mean)
        self.explained_variance_ = variances = np.array(found.explained_variance)
        self.explained_variance_ratio_ = shares = np.array(found.explained_variance_ratio)
        self.singular_values_, self.n_components_ = np.sqrt(variances * (rows - 1)), len(variances)
        rest = max(variances[0] / shares[0] - variances.sum(), 0.0) if variances[0] else 0.0
        others = min(rows, self.n_features_in_) - len(variances)
        self.noise_variance_ = rest / others if others > 0 else 0.0
        self._fitted = self._attributes()
        return self


def _by_dense_pieces(function: Callable[[Data], NDArray[np.float64]], X: Data) -> NDArray[np.float64]:
    """For scikit-learn's own methods, which take no sparse rows."""
    if not is_stored_sparse(X):
        return function(X)
    X, (rows, width) = X.tocsr() if is_sparse(X) else X, X.shape
    step = max(width, (1 << 20) // width)  # each call costs as much as d rows
    return np.concatenate(
        [function(X[start : min(start + step, rows)].toarray()) for start in range(0, rows, step)]
    )
