"""The figures of the manual: print the pattern that makes asv measure them, or write them into a page."""

import itertools
import math
import re
import sys
from pathlib import Path

from table import figure, latest_run

START, END = "<!-- make headline: start -->", "<!-- make headline: end -->"
_COV, _OLS, _WORST = (
    "moments.covariance.Width.track_",
    "fits.least_squares.Width.track_",
    "surveys.worst_cases.Worst.track_against_peers",
)

# Each row: the work, the peer, the benchmark and its parameters.
SPEEDS = [
    ("Variances, 1M x 32", "np.var", "moments.variance.Columns.track_against_numpy", "32"),
    ("Kurtosis, 1M x 32", "SciPy", "moments.axes.Kurtosis.track_against_scipy", "1,000,000 x 32"),
    (
        "Variances in 10 groups, 2M x 16",
        "pandas",
        "moments.axes.GroupedVariance.track_against_fastest",
        "C",
        "10",
    ),
    ("Covariance, 1M x 32", "np.cov", _COV + "against_numpy", "32"),
    ("Covariance, 1M x 32", "X.T @ X, uncentred", _COV + "against_gram", "32"),
    ("Covariance, 66k x 512", "np.cov", _COV + "against_numpy", "512"),
    ("Covariance, 66k x 512", "X.T @ X, uncentred", _COV + "against_gram", "512"),
    ("Covariance, int8, 44k x 768", "float32 X.T @ X", "moments.narrow.EightBits.track_cov", "int8", "768"),
    (
        "Pairwise correlation, int8, 17k x 2,000",
        "float32 products",
        "moments.narrow.Masked.track_pairwise",
        "2000",
    ),
    (
        "Variances, CSR at 1%, 100k x 20k",
        "scikit-learn",
        "moments.sparse.Variance.track_against_sklearn",
        "csr",
    ),
    (
        "Covariance, CSR at 5%, 100k x 2,000",
        "S.T @ S",
        "moments.sparse.Products.track_cov",
        "100,000 x 2,000 at 5%",
    ),
    ("Least squares, 1M x 32", "np.linalg.lstsq", _OLS + "against_lstsq", "32"),
    ("Least squares, 1M x 32", "normal equations", _OLS + "against_normal_equations", "32"),
    (
        "2,000 targets, 20k x 10",
        "np.linalg.lstsq",
        "moments.axes.ManyTargets.track_against_lstsq",
        "20,000 x 10, 2,000",
    ),
    (
        "Association scan, int8, 10k x 10k",
        "NumPy",
        "moments.axes.Scan.track_against_numpy",
        "10,000 x 10,000, 10",
    ),
    ("Leverage, 1M x 32", "NumPy, by Cholesky", _OLS + "leverage", "32"),
    ("PCA, 1M x 32", "scikit-learn", "fits.estimators.Sklearn.track_fit", "PCA"),
    ("PCA, 480 x 45k", "scikit-learn, approximate", "moments.axes.Grid.track_pca"),
    ("Huber regression, 100k x 8", "statsmodels", "fits.robust.Peers.track_huber"),
    ("Quantile regression, 100k x 8", "statsmodels", "fits.robust.Peers.track_quantreg"),
    ("Rolling covariance, 100k x 8", "numbagg", "series.windows.Rolling.track_cov_against_numbagg"),
    ("Rolling regression, 100k x 8", "polars-ols", "series.windows.Rolling.track_ols_against_polars"),
    ("Rolling variance by time, 1M x 4", "Polars", "series.streams.Clock.track_var"),
    (
        "Exponential regression, 500k x 6",
        "polars-ols",
        "series.streams.FadingFits.track_against_polars_ols",
        "6",
    ),
    ("Two fixed effects, clustered, 2M x 4", "pyfixest", "fits.panels.Effects.track_against_pyfixest", "two"),
    (
        "Lasso path with 5 folds, 1M x 32",
        "LassoCV",
        "fits.other_models.Lasso.track_against_sklearn",
        "1M x 32",
    ),
    ("2,000 regressions by group", "polars-ols", "moments.groups.Groups.track_against_polars"),
]

_OPENING = "Opening and checking the input takes longer than the arithmetic."
# The same, with the cause in place of the peer.
WORST = [
    ("`predict`, 50 x 3, against `X @ coef`", _OPENING, _WORST, "small predict"),
    (
        "`ols`, 50 x 3, against `lstsq`",
        "It also refines the solution, and gives standard errors.",
        _WORST,
        "small ols",
    ),
    (
        "Cook's distance, 1,000 x 7, against QR in NumPy",
        "It also checks that the rows have not changed.",
        _WORST,
        "small influence",
    ),
    (
        "`predict`, 5,000 x 1,000, against `X @ coef`",
        "Both wait for the cache, and the threads of BLAS never sleep.",
        _WORST,
        "wide predict",
    ),
    (
        "Ridge, 5,000 x 1,000, against scikit-learn",
        "It also factorises the unpenalised problem, on one thread.",
        _WORST,
        "wide ridge",
    ),
    (
        "`PCA.fit`, 50 x 4,096, against scikit-learn",
        "The rows are kept in place of a d x d state, and their full decomposition is most of the work.",
        _WORST,
        "few rows",
    ),
    (
        "`cov` of float32, 33k x 1,024, against `X.T @ X`",
        "The arithmetic is float64, at half the rate.",
        "moments.covariance.Float32.track_against_gram",
    ),
    (
        'The same with `arithmetic="float32"`, 44k x 768',
        "BLAS is near the processor's limit, and neither centres nor keeps its sums short.",
        "moments.narrow.Float32.track_against_gram",
        "768",
    ),
    (
        "`cov` of a CSV file, against Polars and `np.cov`",
        "Parsing takes nearly all the time of both.",
        _WORST,
        "csv",
    ),
]


def ratio(run, name, *case):
    """The tracked figure for one combination of parameters, or NaN if it was not measured."""
    result = dict(zip(run["result_columns"], run["results"].get(name) or (), strict=False))
    params = ([value.strip("'") for value in values] for values in result.get("params", ()))
    found = dict(zip(itertools.product(*params), result.get("result") or (), strict=False))
    return found.get(case) or math.nan


def pattern():
    """asv matches it against each benchmark's name, with its parameters in brackets."""
    cases = {(name, *case) for _, _, name, *case in SPEEDS + WORST}
    return "|".join(
        "^" + re.escape(name) + (rf"\(.?{'.?, .?'.join(case)}.?\)" if case else "$")
        for name, *case in sorted(cases)
    )


def tables(run):
    yield f"Measured in one run on {run['params']['num_cpu']} cores of an {run['params']['cpu']}.\n"
    yield "| Work | Peer | Times faster |\n|---|---|--:|"
    for work, peer, *benchmark in SPEEDS:
        yield f"| {work} | {peer} | {figure(ratio(run, *benchmark))} |"
    yield "\nThe peers do best in these cases. Below 1, they are the faster.\n"
    yield "| Work | Times faster | Cause |\n|---|--:|---|"
    for work, cause, *benchmark in WORST:
        yield f"| {work} | {figure(ratio(run, *benchmark))} | {cause} |"


if __name__ == "__main__":
    if not sys.argv[1:]:
        print(pattern())
    for page in map(Path, sys.argv[1:]):
        print(text := "\n".join(tables(latest_run())))
        before, rest = page.read_text().split(START)
        page.write_text(f"{before}{START}\n{text}\n{END}{rest.split(END)[1]}")
