"""Errors that translate a name from another library into ours. The tables are read only after a mistake."""

import functools
import inspect
import re
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn, cast

_BOTH_WEIGHTS = "pass fweights= if a weight repeats its row, or aweights= if it is a precision"

# Their keywords: the parameter that a function needs for the advice to apply, and the advice.
_KEYWORDS = {
    "sample_weight sample_weights": ("fweights", "pass fweights=, which repeats rows as scikit-learn does"),
    "weights weight w": ("aweights", _BOTH_WEIGHTS),
    "freq_weights": ("fweights", "pass fweights="),
    "var_weights": ("aweights", "pass aweights="),
    "fit_intercept add_intercept add_constant hasconst": ("intercept", "pass intercept=True or False"),
    "alpha alphas l2 penalty": ("ridge", "pass ridge=, which is the alpha of scikit-learn's Ridge"),
    "missing skipna dropna null_policy": ("nan_policy", 'pass nan_policy="omit" to leave out missing values'),
    "n_jobs workers num_threads": ("threads", "pass threads="),
    "bias correction": ("ddof", "pass ddof=0 to divide by n; the default, 1, divides by n - 1"),
    "axis dim": ("X", "here rows are always the observations, as with axis=0; transpose the data for axis=1"),
    "dtype": ("X", "arithmetic and results are always float64"),
    "numeric_only usecols": ("columns", "pass columns= with the names to use"),
    "subset": ("X", "choose the rows first, as in data[mask], or give the others fweights of 0"),
    "endog exog": ("y", "pass the predictors as X, and then the target as y"),
    "cov_kwds groups": ("cluster", 'pass cluster= for clustered errors, or maxlags= with cov_type="HAC"'),
    "cv n_splits": ("folds", "pass folds=, a number or a label for each row"),
    "random_state": ("seed", "pass seed="),
    "quantile tau": ("q", "pass q="),
    "epsilon": ("delta", "pass delta=, which is in units of a scale that is estimated in another way"),
    "alpha": ("halflife", "pass halflife=, which is -log(2) / log(1 - alpha)"),
    "span": ("halflife", "pass halflife=, which is -log(2) / log(1 - 2 / (span + 1))"),
    "com": ("halflife", "pass halflife=, which is -log(2) / log(1 - 1 / (com + 1))"),
    "min_count min_nobs": ("min_periods", "pass min_periods="),
    "times": ("on", "pass on="),
    "exposure": ("offset", "pass its log as offset="),
    "n_components": ("k", "pass k="),
}

_ANY_FIT = {
    "resid": "fit.residuals(X, y), since a fit holds no rows",
    "fittedvalues": "fit.predict(X), since a fit holds no rows",
    "coef_ coefficients": "fit.coef",
    "intercept_": "fit.intercept",
    "stderr std_errors": "fit.bse",
    "fit": "the result itself, which is already fitted",
}

# For each class, or for the package: their attributes, and what to use instead.
_ATTRIBUTES = {
    "chanford": {
        "corrcoef": "cf.corr(X)",
        "average nanmean": 'cf.mean(X), with aweights= or nan_policy="omit"',
        "nanvar nanstd nancov": 'cf.var, cf.std or cf.cov, with nan_policy="omit"',
        "OLS WLS lstsq lm linregress": "cf.ols(X, y), which adds the intercept itself",
        "add_constant": "X as it is: cf.ols adds the intercept",
        "RLM HuberRegressor": "cf.huber(X, y)",
        "QuantReg QuantileRegressor": "cf.quantreg(X, y, q=0.5)",
        "Logit GLM Poisson fepois feglm": 'cf.glm(X, y, "binomial") or cf.glm(X, y, "poisson")',
        "LassoCV ElasticNetCV": "cf.lasso(X, y, folds=5)",
        "RollingOLS": "cf.rolling_ols(X, y, window)",
        "LedoitWolf": "cf.ledoit_wolf(X)",
        "LinearRegression Ridge EmpiricalCovariance PCA": "the class of that name in chanford.sklearn",
        "mahalanobis": "the method of that name on cf.Covariance().update(X)",
        "read_csv": "the path itself as the data, or cf.csv(path, ...)",
    },
    "Accumulator": {
        "partial_fit update_many learn_many add": "update",
        "learn_one push": "update_one",
        "n n_samples_seen_ nobs": "count",
        "mean_ location_": "mean()",
        "feature_names_in_": "columns",
    },
    "Covariance": {
        "fit": "update(X)",
        "covariance_": "cov(ddof=0)",
        "covariance matrix": "cov()",
        "corrcoef correlation": "corr()",
        "precision_ get_precision": "precision(ddof=0)",
        "components_ explained_variance_ transform": "the result of pca(k)",
    },
    "Variance": {"fit": "update(X)", "var_": "var(ddof=0)", "scale_": "std(ddof=0)", "variance": "var()"},
    "Regression": {
        "coef_ intercept_ coef params bse predict score summary": "the result of fit(), as in r.fit().params"
    },
    "RobustFit": _ANY_FIT,
    "Fit": {
        **_ANY_FIT,
        "mse_resid": "fit.scale",
        "r2 r_squared": "fit.rsquared",
        "get_influence outlier_test": "fit.influence(X, y)",
        "get_prediction": "fit.predict_interval(X)",
        "get_robustcov_results HC0_se HC1_se HC2_se HC3_se": 'fit.with_cov(X, y, cov_type="HC3")',
        "wald_test": "fit.f_test(names)",
    },
    "Influence": {
        "hat_matrix_diag hatvalues": "leverage",
        "resid": "residuals",
        "resid_studentized_internal resid_studentized rstandard": "standardized",
        "resid_studentized_external rstudent": "studentized",
        "resid_press": "press_residuals",
        "cov_ratio": "covratio",
        "summary_frame": "to_frame()",
    },
}


def with_hints[Function: Callable[..., Any]](function: Function) -> Function:
    """`function`, with advice in the error for a keyword that another library has."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next is None:  # the call itself was refused
                error.args = (f"{error}{_keyword_advice(function, str(error))}",)
            raise

    return cast(Function, call)


def _keyword_advice(function: Callable[..., Any], message: str) -> str:
    if not (found := re.search(r"unexpected keyword argument '(\w+)'", message)):
        return ""
    parameters = inspect.signature(function).parameters
    for theirs, (needed, advice) in _KEYWORDS.items():
        if found[1] in theirs.split() and needed in parameters:
            return f": {advice}"
    return f": it takes {', '.join(name for name in parameters if name not in ('self', 'cls'))}"


def missing_name(name: str) -> AttributeError:
    """The error for a name that the package lacks."""
    advice = [f": use {ours}" for theirs, ours in _ATTRIBUTES["chanford"].items() if name in theirs.split()]
    return AttributeError(f"module 'chanford' has no attribute {name!r}{''.join(advice)}")


class _Absent:
    """Stands in a class under a foreign name. A `__getattr__` would slow down every other attribute."""

    def __init__(self, name: str, ours: str) -> None:
        self.name, self.ours = name, ours

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise AttributeError(f"{owner.__name__} has no attribute {self.name!r}: use {self.ours}")


class Hinted:
    """Gives a subclass's attributes, its constructor and its methods that take data these errors."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, member in list(vars(cls).items()):
            is_public = inspect.isfunction(member) and not name.startswith("_")
            if name == "__init__" or (is_public and name != "update_one" and _takes_options(member)):
                setattr(cls, name, with_hints(member))
        for theirs, ours in _ATTRIBUTES.get(cls.__name__, {}).items():
            for name in theirs.split():
                if not hasattr(cls, name):
                    setattr(cls, name, _Absent(name, ours))

    def __dir__(self) -> list[str]:
        return [
            name for name in super().__dir__() if not isinstance(inspect.getattr_static(self, name), _Absent)
        ]


def _takes_options(method: Any) -> bool:
    return bool(method.__defaults__ or method.__kwdefaults__)


def stack_level() -> int:
    """The `stacklevel` that blames a warning on the first caller outside the package."""
    frame: FrameType | None = sys._getframe(1)
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "chanford":
        frame, level = frame.f_back, level + 1
    return level
