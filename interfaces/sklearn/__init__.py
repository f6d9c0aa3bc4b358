"""Estimators on chanford's accumulators, with the attributes of scikit-learn's own and a `partial_fit`.

Beside those attributes, all but `LogisticRegression` have `accumulator_`, which merges and saves like any
other. Validation neither copies nor scans the data: the kernels find NaN and infinity as they go.
"""

from chanford.sources.system.optional import require

require("sklearn", "sklearn")

from chanford.sklearn.linear import ElasticNet, Lasso, LinearRegression, Ridge  # noqa: E402
from chanford.sklearn.logistic import LogisticRegression  # noqa: E402
from chanford.sklearn.moments import PCA, EmpiricalCovariance  # noqa: E402

__all__ = [
    "PCA",
    "ElasticNet",
    "EmpiricalCovariance",
    "Lasso",
    "LinearRegression",
    "LogisticRegression",
    "Ridge",
]
