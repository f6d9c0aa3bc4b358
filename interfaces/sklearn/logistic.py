"""Logistic regression of two classes."""

import numbers
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn import base
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_scalar, column_or_1d

from chanford.models.glm.glm import glm
from chanford.sklearn.adapter import Adapter
from chanford.sources import Data, NanPolicy


class LogisticRegression(base.ClassifierMixin, Adapter):
    """With the penalty `alpha * |coef_|^2 / 2`, which may be 0. `fit_` is the `cf.GLMFit`.

    >>> from chanford.sklearn import LogisticRegression
    >>> LogisticRegression().fit([[0], [1], [2], [3]], list("aabb")).predict([[0], [9]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        max_iter: int = 100,
        nan_policy: NanPolicy = "raise",
        threads: int | None = None,
    ) -> None:
        self.alpha, self.fit_intercept, self.max_iter = alpha, fit_intercept, max_iter
        self.nan_policy, self.threads = nan_policy, threads

    def __sklearn_tags__(self) -> Any:
        (tags := super().__sklearn_tags__()).classifier_tags.multi_class = False
        return tags

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the labels y, (n,), to X, (n, d). A row counts `sample_weight` times."""
        ridge = check_scalar(self.alpha, "alpha", numbers.Real, min_val=0)
        X, y = self._checked(X, True, y), column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        if len(classes := np.unique(y)) != 2:
            count = "one class" if len(classes) == 1 else f"{len(classes)} classes"
            raise ValueError(f"Only binary classification is supported, but y has {count}.")
        self.fit_ = fit = glm(
            X,
            y == classes[1],
            "binomial",
            intercept=self.fit_intercept,
            ridge=ridge,
            max_iter=self.max_iter,
            fweights=self._as_weights(sample_weight, len(y)),
            nan_policy=self.nan_policy,
            threads=self.threads,
        )
        self.classes_, self.n_iter_ = classes, np.array([fit.n_iter])
        self.coef_, self.intercept_ = np.array(fit.coef)[None], np.array([fit.intercept])
        return self

    def decision_function(self, X: Data) -> NDArray[np.float64]:
        """The log odds of the second class, for each row of X: shape (n,)."""
        X = self._new_rows(X)
        checked = check_array(
            X, accept_sparse="csr", ensure_all_finite="allow-nan" if self.nan_policy == "omit" else True
        )
        return checked @ self.coef_[0] + self.intercept_

    def predict_proba(self, X: Data) -> NDArray[np.float64]:
        """The probability of each class: shape (n, 2)."""
        return expit(self.decision_function(X)[:, None] * [-1, 1])

    def predict(self, X: Data) -> NDArray[Any]:
        """The likelier class of each row of X. A row with a gap has none, and is refused."""
        if np.isnan(odds := self.decision_function(X)).any():
            raise ValueError(f"X has NaN in row {np.isnan(odds).argmax()}, which leaves its class undefined")
        return self.classes_[(odds > 0).astype(int)]
