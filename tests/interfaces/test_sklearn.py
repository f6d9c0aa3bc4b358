import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import covariance, decomposition, linear_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from chanford.sklearn import (
    PCA,
    ElasticNet,
    EmpiricalCovariance,
    Lasso,
    LinearRegression,
    LogisticRegression,
    Ridge,
)

pytestmark = pytest.mark.filterwarnings("ignore::chanford.CollinearityWarning")

ESTIMATORS = [
    LinearRegression(),
    Ridge(),
    EmpiricalCovariance(),
    PCA(),
    Lasso(),
    ElasticNet(),
    LogisticRegression(),
]
PAIRS = [
    (LinearRegression, linear_model, {}),
    (LinearRegression, linear_model, {"fit_intercept": False}),
    (Ridge, linear_model, {"alpha": 30}),
    (Ridge, linear_model, {"fit_intercept": False}),
    (EmpiricalCovariance, covariance, {}),
    (EmpiricalCovariance, covariance, {"assume_centered": True, "store_precision": False}),
    (PCA, decomposition, {}),
    (PCA, decomposition, {"n_components": 2, "whiten": True}),
    (PCA, decomposition, {"n_components": 0.8}),
]


def problem(rng, rows=80, targets=()):
    X = rng.standard_normal((rows, 4)) @ rng.standard_normal((4, 4)) + 3
    return X, X @ rng.standard_normal((4, *targets)) + rng.standard_normal((rows, *targets))


def assert_alike(ours, theirs, X):
    """Every fitted attribute of `theirs`, and every method that applies it, is the same in `ours`."""
    for name in vars(theirs).keys() - {"solver_", "n_iter_", "accumulator_", "fit_"}:
        if name.endswith("_") and (expected := getattr(theirs, name)) is not None:
            assert np.shape(getattr(ours, name)) == np.shape(expected), name
            assert_allclose(getattr(ours, name), expected, rtol=1e-8, atol=1e-10, err_msg=name)
    for method in ("predict", "transform", "mahalanobis", "score_samples"):
        if hasattr(theirs, method):
            assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), 1e-8, 1e-10, strict=True)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_passes_scikit_learns_checks(estimator):
    estimator_checks.check_estimator(estimator, on_skip=None)
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize(("kind", "module", "options"), PAIRS)
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
def test_fit_and_partial_fit_match_the_namesake(rng, kind, module, options, targets):
    X, y = problem(rng, targets=targets)
    theirs, streamed = getattr(module, kind.__name__)(**options).fit(X, y), kind(**options)
    for rows in np.split(np.arange(len(X)), [1, 3, 50]):
        streamed.partial_fit(X[rows], y[rows])
    refitted = kind(**options).fit(X[:9, :3], y[:9]).fit(X, y)
    for ours in (streamed, refitted):
        assert_alike(ours, theirs, X)
        assert_allclose(ours.score(X, y), theirs.score(X, y), rtol=1e-8)


@pytest.mark.parametrize("kind", [LinearRegression, Ridge])
def test_sample_weight(rng, kind):
    (X, y), weights = problem(rng), rng.random(80)
    theirs = getattr(linear_model, kind.__name__)().fit(X, y, weights)
    assert_alike(kind().fit(X, y, weights), theirs, X)


def test_singular_covariance_takes_the_pseudo_inverse(rng):
    X = problem(rng)[0][:, [0, 1, 2, 2]]
    assert_alike(EmpiricalCovariance().fit(X), covariance.EmpiricalCovariance().fit(X), X)


def test_pipeline_in_a_grid_search(rng):
    X, y = problem(rng)
    grid = {"pca__n_components": [1, 3], "ridge__alpha": [0.1, 100]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), *steps), grid, cv=3).fit(X, y)
        for steps in ((PCA(), Ridge()), (decomposition.PCA(), linear_model.Ridge()))
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


@pytest.mark.parametrize("estimator", ESTIMATORS[:-1], ids=repr)  # the classifier has labels to code
@pytest.mark.parametrize("library", ["numpy", "pandas", "polars"])
def test_the_data_is_not_copied(rng, estimator, library):
    X, y = problem(rng, 200_000)
    columns = dict(zip("abcd", X.T.copy(), strict=True))
    data = {"numpy": X, "pandas": pd.DataFrame(columns, copy=False), "polars": pl.DataFrame(columns)}[library]
    expected = clone(estimator).fit(data, y)
    tracemalloc.start()
    fitted = clone(estimator).fit(data, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 10
    assert_allclose(fitted.score(data, y), expected.fit(X, y).score(X, y))


def test_frames_give_arrays_and_rows_are_matched_by_position(rng):
    X, y = problem(rng)
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = LinearRegression().fit(frame, pd.Series(y, index=frame.index[::-1]))
    assert type(model.coef_) is type(model.predict(frame)) is np.ndarray
    assert_allclose(model.coef_, linear_model.LinearRegression().fit(X, y).coef_)
    assert list(model.fit_.bse.index) == ["intercept", *"abcd"]
    assert list(PCA(2).set_output(transform="pandas").fit_transform(frame).columns) == ["pca0", "pca1"]


def test_a_refused_batch_changes_nothing(rng):
    X, y = problem(rng)
    model = Ridge().fit(X, y)
    before, X[3, 1] = model.coef_, np.nan
    with pytest.raises(ValueError, match=r'row 3, column 1.*nan_policy="omit"'):
        model.partial_fit(X, y)
    assert_array_equal(model.coef_, before)
    assert model.accumulator_.count == 80
    assert Ridge(nan_policy="omit").fit(X, y).n_samples_seen_ == 79
    assert Ridge(nan_policy="omit").fit(np.ma.masked_equal(np.nan_to_num(X), 0), y).n_samples_seen_ == 79
    with pytest.raises(ValueError, match="intercept"):
        model.set_params(fit_intercept=False).partial_fit(X[:2], y[:2])
    with pytest.raises(ValueError, match="alpha"):
        Ridge(alpha=-1).fit(X, y)


def test_missing_extra_is_named():
    code = "import sys; sys.modules['sklearn'] = None; import chanford.sklearn"
    assert (
        'pip install "chanford[sklearn]"'
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet", "LogisticRegression"])
def test_iterative_estimators_agree(rng, name):
    (X, y), weights = problem(rng), rng.uniform(0.5, 2, 80)
    y = np.where(y > np.median(y), "yes", "no") if name == "LogisticRegression" else y
    exact = {"solver": "newton-cholesky"} if name == "LogisticRegression" else {"max_iter": 10**6}
    ours, theirs = (
        globals()[name]().fit(X, y, weights),
        getattr(linear_model, name)(tol=1e-14, **exact).fit(X, y, weights),
    )
    for field in ("coef_", "intercept_"):
        assert np.shape(getattr(ours, field)) == np.shape(getattr(theirs, field))
        assert_allclose(getattr(ours, field), getattr(theirs, field), atol=1e-8)
    assert_allclose(ours.score(X, y), theirs.score(X, y))


@pytest.mark.parametrize("kind", [LinearRegression, Ridge, PCA])
def test_few_wide_rows_need_no_state_until_it_is_read(rng, kind):
    X, y, options = (
        rng.normal(size=(20, 1500)),
        rng.normal(size=20),
        {"n_components": 3} if kind is PCA else {},
    )
    theirs = (
        decomposition.PCA(3, svd_solver="full") if kind is PCA else getattr(linear_model, kind.__name__)()
    )
    ours = kind(**options).fit(first := X[:12].copy(), y[:12])
    assert len(pickle.dumps(ours)) < 1500**2
    first[:] = 0
    for rows in (12, 20):
        for name in ("components_", "noise_variance_") if kind is PCA else ("coef_", "intercept_"):
            assert_allclose(getattr(ours, name), getattr(theirs.fit(X[:rows], y[:rows]), name), atol=1e-10)
        ours.partial_fit(X[12:], y[12:])
