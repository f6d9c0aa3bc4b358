"""Estimators on chanford's accumulators, with the attributes of scikit-learn's own and a `partial_fit`.

Beside those attributes, each has `accumulator_`, which merges and saves like any other. Validation
neither copies nor scans the data: the kernels find NaN and infinity as they go.
"""

import numbers
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.covariance.accumulators import Covariance
from chanford.accumulators.geometry.roots import dependent_columns
from chanford.accumulators.regression.regression import Regression
from chanford.sources import Data, NanPolicy
from chanford.sources.system.optional import require
from chanford.sources.tables.sparse_arrays import is_sparse

require("sklearn", "sklearn")

from sklearn import base, covariance, decomposition  # noqa: E402
from sklearn.utils.validation import check_array, check_is_fitted, check_scalar, validate_data  # noqa: E402

__all__ = ["PCA", "EmpiricalCovariance", "LinearRegression", "Ridge"]


class _Adapter(base.BaseEstimator):
    nan_policy: NanPolicy
    threads: int | None
    _in_use: tuple[str, ...]  # the attributes that scikit-learn's own methods read

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.nan_policy == "omit"
        tags.array_api_support = False
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_samples_seen_") or hasattr(self, "coef_")

    def _attributes(self) -> list[bytes]:
        return [np.asarray(getattr(self, name, None), float).tobytes() for name in self._in_use]

    def _is_as_fitted(self) -> bool:
        """Whether the user has left the attributes alone. If not, results follow those and not the state."""
        return getattr(self, "_fitted", None) == self._attributes()

    def _checked(self, X: Data, reset: bool, y: Data = "no_validation") -> Data:
        """X, once its columns are known to be those of the fit. A frame of numbers stays as it is."""
        checked = (
            X if _is_frame_of_numbers(X) or _is_on_disk(X) else self._as_array(X, "X", accept_sparse="csr")
        )
        validate_data(self, X if hasattr(X, "columns") else checked, y, reset=reset, skip_check_array=True)
        return checked

    def _as_array(self, values: Data, name: str, **options: Any) -> Data:
        shapes = (2,) if name == "X" else (1, 2)
        if type(values) is np.ndarray and values.dtype.kind == "f" and values.ndim in shapes and values.size:
            return values  # which check_array would take longer to find than a small fit takes
        array = check_array(values, ensure_all_finite=False, input_name=name, estimator=self, **options)
        return np.ma.array(array, mask=values.mask) if np.ma.isMaskedArray(values) else array

    def _new_rows(self, X: Data) -> Data:
        check_is_fitted(self)
        return self._checked(X, reset=False)

    def _add(self, empty: Any, X: Data, *columns: Data, reset: bool) -> Any:
        """An accumulator with these rows too. Ours stays as it is, in case the fit then fails."""
        return (empty if reset else empty.merge(self.accumulator_)).update(X, *columns, threads=self.threads)


class _LinearModel(base.MultiOutputMixin, base.RegressorMixin, _Adapter):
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
            return _as_numbers(X) @ np.transpose(self.coef_) + self.intercept_
        out = np.empty((X.shape[0], *np.shape(self.fit_.intercept)))
        self.fit_.predict(X, out=out, threads=self.threads)
        return out.reshape(len(out), *self.coef_.shape[:-1])

    def _learn(self, X: Data, y: Data, weights: Data, reset: bool) -> Self:
        penalty, X = self._penalty(), self._checked(X, reset, y)
        y = self._as_array(y, "y", ensure_2d=False)
        if isinstance(weights, numbers.Real):
            weights = np.full(len(y), weights)
        elif weights is not None:
            weights = self._as_array(weights, "sample_weight", ensure_2d=False)
            if weights.shape != (len(y),):
                raise ValueError(f"sample_weight has shape {weights.shape}, but there are {len(y)} rows")
        accumulator = self._add(Regression(self.fit_intercept, self.nan_policy), X, y, weights, reset=reset)
        self.fit_, self.accumulator_ = accumulator.fit(penalty), accumulator
        self.coef_, self.n_samples_seen_ = np.array(self.fit_.coef).T, accumulator.count
        self.intercept_ = np.array(self.fit_.intercept)[()] if self.fit_intercept else 0.0
        self._fitted = self._attributes()
        return self

    def _penalty(self) -> float:
        return 0.0


class LinearRegression(_LinearModel):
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


class Ridge(_LinearModel):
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


class EmpiricalCovariance(_Adapter, covariance.EmpiricalCovariance):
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
        if not _is_stored_sparse(X_test):
            return super().score(X_test, y)
        sign, size = np.linalg.slogdet(self.get_precision() / (2 * np.pi))
        return float((size if sign > 0 else -np.inf) - self.mahalanobis(X_test).mean()) / 2


class PCA(_Adapter, decomposition.PCA):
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
        accumulator = self._add(Covariance(self.nan_policy), self._checked(X, reset=True), reset=True)
        if accumulator.count == 1:
            raise ValueError("PCA needs at least 2 rows, but got 1 sample")
        return self._publish(accumulator)

    def partial_fit(self, X: Data, y: Data = None) -> Self:
        """Add rows. From the second row on, the result is that of `fit` on all the rows so far."""
        reset = not hasattr(self, "accumulator_")
        accumulator = self._add(Covariance(self.nan_policy), self._checked(X, reset), reset=reset)
        if accumulator.count > 1:
            self._publish(accumulator)
        self.accumulator_ = accumulator
        return self

    def transform(self, X: Data) -> NDArray[np.float64]:
        """The scores of the rows of X: shape (n, k)."""
        X = self._new_rows(X)
        if not self._is_as_fitted():
            scores = _as_numbers(X) @ self.components_.T - self.mean_ @ self.components_.T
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

    def _publish(self, accumulator: Covariance) -> Self:
        rows, most = accumulator.count, min(accumulator.count, self.n_features_in_)
        self._pca = pca = accumulator.pca(most if self.n_components is None else self.n_components)
        self.accumulator_, self.n_samples_, self.n_samples_seen_ = accumulator, rows, rows
        self.components_, self.mean_ = np.array(pca.components), np.array(pca.mean)
        self.explained_variance_ = variances = np.array(pca.explained_variance)
        self.explained_variance_ratio_ = np.array(pca.explained_variance_ratio)
        self.singular_values_, self.n_components_ = np.sqrt(variances * (rows - 1)), len(variances)
        rest = max(np.sum(accumulator.var()) - variances.sum(), 0.0)
        self.noise_variance_ = rest / (most - len(variances)) if most > len(variances) else 0.0
        self._fitted = self._attributes()
        return self


def _by_dense_pieces(function: Callable[[Data], NDArray[np.float64]], X: Data) -> NDArray[np.float64]:
    """For scikit-learn's own methods, which take no sparse rows."""
    if not _is_stored_sparse(X):
        return function(X)
    X, (rows, width) = X.tocsr() if is_sparse(X) else X, X.shape
    step = max(width, (1 << 20) // width)  # each call costs as much as d rows
    return np.concatenate(
        [function(X[start : min(start + step, rows)].toarray()) for start in range(0, rows, step)]
    )


def _is_stored_sparse(X: Data) -> bool:
    return is_sparse(X) or _is_on_disk(X)


def _is_on_disk(X: Data) -> bool:
    """Whether it is AnnData's sparse X, which scikit-learn's checks do not know."""
    return hasattr(X, "to_memory") and hasattr(X, "format")


def _as_numbers(X: Data) -> Data:
    return check_array(X, accept_sparse="csr", dtype=np.float64)


def _is_frame_of_numbers(X: Data) -> bool:
    """Whether X is a pandas or Polars frame that needs no conversion, with names that scikit-learn checks."""
    if not (hasattr(X, "columns") and hasattr(X, "dtypes") and all(getattr(X, "shape", (0,)))):
        return False
    numeric = (d.is_numeric() if hasattr(d, "is_numeric") else d.kind in "fiub" for d in X.dtypes)
    return all(isinstance(name, str) for name in X.columns) and all(numeric)
