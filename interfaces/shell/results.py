"""What the commands print for each kind of accumulator and fit."""

from typing import Any

import numpy as np

import chanford as cf
from chanford.shell.tables import Result

_FIT_STATISTICS = (
    "cov_type",
    "nobs",
    "n_omitted",
    "rank",
    "df_resid",
    "rmse",
    "rsquared",
    "rsquared_adj",
    "fvalue",
    "f_pvalue",
)


def _names(accumulator: Any, width: int) -> list[str]:
    return [str(name) for name in accumulator.columns or range(width)]


def description(accumulator: Any) -> Result:
    mean, std = np.ravel(accumulator.mean()), np.ravel(accumulator.std())
    count, missing = (
        np.broadcast_to(np.ravel(n), len(mean)) for n in (accumulator.count, accumulator.n_omitted)
    )
    names = _names(accumulator, len(mean))
    return Result.of_columns({"column": names, "count": count, "missing": missing, "mean": mean, "std": std})


def matrix(covariance: Any, statistic: str) -> Result:
    """The `statistic` is "cov" or "corr"."""
    values = np.asarray(getattr(covariance, statistic)()).tolist()
    names = _names(covariance, len(values))
    document = {
        "columns": names,
        "count": covariance.count,
        "omitted": covariance.n_omitted,
        statistic: values,
    }
    return Result(["", *names], [[name, *row] for name, row in zip(names, values, strict=True)], document)


def coefficients(fit: Any) -> Result:
    if np.ndim(fit.params) > 1:
        parts = [coefficients(fit.target(k)) for k in range(np.shape(fit.params)[1])]
        rows = [[k, *row] for k, part in enumerate(parts) for row in part.rows]
        return Result(["target", *parts[0].header], rows, [part.document for part in parts], fit.summary())
    lower, upper = np.asarray(fit.conf_int()).T
    columns = {"estimate": fit.params, "std_error": fit.bse, "t": fit.tvalues, "p": fit.pvalues}
    table = Result.of_columns({"term": map(str, fit.names), **columns, "lower_95": lower, "upper_95": upper})
    document = {"coefficients": table.records(), **{name: getattr(fit, name) for name in _FIT_STATISTICS}}
    return table._replace(document=document, text=fit.summary())


def influential_rows(top: Any) -> Result:
    return Result.of_columns({name: top[name] for name in top.dtype.names})


def of_accumulator(accumulator: Any, statistic: str) -> Result:
    if isinstance(accumulator, (cf.Variance, cf.HigherMoments)):
        return description(accumulator)
    if isinstance(accumulator, cf.Covariance):
        return matrix(accumulator, statistic)
    if isinstance(accumulator, cf.Regression):
        return coefficients(accumulator.fit())
    if hasattr(accumulator, "keys"):
        counts = np.reshape(accumulator.count, (len(accumulator), -1)).max(
            axis=1
        )  # columns may have their own
        return Result.of_columns({"group": np.asarray(accumulator.keys), "count": counts})
    return Result.of_columns({"count": [accumulator.count], "omitted": [accumulator.n_omitted]})
