"""Every function on every kind of input: frames, files, Dask, scikit-learn and the shell.

A peer gets the same input. It is the library's own method, or else turns the data into an array.
"""

import functools
import tempfile
from pathlib import Path

import numpy as np

from ..conventions import against_fastest, peer, run_python, survey, tracks
from .jobs import JOBS, Extras, rows_for
from .unusual_inputs import INPUTS

ROWS, COLUMNS = 300_000, 11
NAMES = [f"x{j}" for j in range(COLUMNS)]


def as_polars(X):
    return peer("polars").DataFrame(np.asfortranarray(X), NAMES[: X.shape[1]], orient="row")


def as_file(kind, X, folder):
    path = str(Path(folder, f"data.{kind}"))
    np.save(path, X) if kind == "npy" else getattr(as_polars(X), f"write_{kind}")(path)
    return path


def from_file(kind, path):
    return np.load(path) if kind == "npy" else getattr(peer("polars"), f"read_{kind}")(path).to_numpy()


# How rows get there, and how a peer gets them back.
FORMATS = {
    "pandas": (lambda X, _: peer("pandas").DataFrame(X, columns=NAMES), lambda data: data.to_numpy()),
    "Polars": (lambda X, _: as_polars(X), lambda data: data.to_numpy()),
    **{
        kind: (functools.partial(as_file, kind), functools.partial(from_file, kind))
        for kind in ("npy", "parquet", "csv")
    },
    "Dask": (lambda X, _: peer("dask.array").from_array(X, (ROWS // 4, -1)).persist(), np.asarray),
}

OWN_METHODS = {
    ("mean", "pandas"): lambda data: data.mean(),
    ("var", "pandas"): lambda data: data.var(),
    ("std, omitting", "pandas"): lambda data: data.std(),
    ("mean", "Polars"): lambda data: data.mean(),
    ("var", "Polars"): lambda data: data.var(),
    ("mean", "Dask"): lambda data: data.mean(axis=0).compute(),
    ("var", "Dask"): lambda data: data.var(axis=0).compute(),
    ("cov", "Dask"): lambda data: peer("dask.array").cov(data, rowvar=False).compute(),
}


def computed(result):
    return result.compute() if hasattr(result, "dask") else result


def ratio_on_format(name, kind):
    job, (send, fetch) = JOBS[name], FORMATS[kind]
    X = rows_for(job, np.random.default_rng(0).random((ROWS, COLUMNS)))
    extras = Extras(np.nan_to_num(X))
    with tempfile.TemporaryDirectory() as folder:
        data = send(X, folder)
        peers = [lambda run=run: run(fetch(data), extras) for run in job.peers]
        if own := OWN_METHODS.get((name, kind)):
            peers.append(lambda: own(data))
        return against_fastest(lambda: computed(job.ours(data, extras)), *peers)


class Data:
    params, param_names = (tuple(JOBS), tuple(FORMATS)), ("function", "format")
    timeout = 1800

    def setup_cache(self):
        return survey(ratio_on_format, self.params)

    @tracks(f"Each function on {ROWS:,} x {COLUMNS} in each format, against its fastest peer")
    def track_against_peers(self, figures, *case):
        return figures[case]


ESTIMATORS = {
    "LinearRegression.fit": "linear_model",
    "LinearRegression.predict": "linear_model",
    "Ridge.fit": "linear_model",
    "EmpiricalCovariance.fit": "covariance",
    "EmpiricalCovariance.mahalanobis": "covariance",
    "PCA.fit": "decomposition",
    "PCA.transform": "decomposition",
}


def through_sklearn(call, case):
    (name, method), X = call.split("."), INPUTS[case](np.random.default_rng(0))
    if name == "EmpiricalCovariance" and len(X) < X.shape[1]:  # scikit-learn's takes a minute
        return None
    y = Extras(X).y
    models = [getattr(peer(module), name)() for module in ("chanford.sklearn", f"sklearn.{ESTIMATORS[call]}")]
    arguments = (X, y) if method == "fit" else (X,)
    return against_fastest(
        *(functools.partial(getattr(each.fit(X, y), method), *arguments) for each in models)
    )


class Estimators:
    cases = tuple(case for case in INPUTS if "float" not in case)  # scikit-learn would compute in float32
    params, param_names = (tuple(ESTIMATORS), cases), ("method", "input")
    timeout = 1800

    def setup_cache(self):
        return survey(through_sklearn, self.params)

    @tracks("Each scikit-learn estimator against scikit-learn's own")
    def track_against_sklearn(self, figures, *case):
        return figures[case]


READ = "import sys, numpy, pandas; data = pandas.read_csv(sys.argv[1]); "
FIT = "import statsmodels.api as sm; fit = sm.OLS(data.pop('x0'), sm.add_constant(data)).fit(); "
SCRIPTS = {
    "describe": "print(data.agg(['count', 'mean', 'std']))",
    "cov": "print(data.cov())",
    "corr": "print(data.corr())",
    "ols --y x0": FIT + "print(fit.summary())",
    "influence --y x0": FIT + "print(numpy.argsort(fit.get_influence().cooks_distance[0])[-10:])",
}


def through_shell(command, rows):
    with tempfile.TemporaryDirectory() as folder:
        path = as_file("csv", np.random.default_rng(0).random((rows, 8)), folder)
        ours, theirs = ("-m", "chanford", *command.split(), path), ("-c", READ + SCRIPTS[command], path)
        return against_fastest(lambda: run_python(*ours), lambda: run_python(*theirs))


class Shell:
    params, param_names = (tuple(SCRIPTS), (1000, 4_000_000)), ("command", "rows")
    timeout = 1800

    def setup_cache(self):
        return survey(through_shell, self.params)

    @tracks("Each command on a CSV file of 8 columns against a pandas script, start-up included")
    def track_against_scripts(self, figures, *case):
        return figures[case]
