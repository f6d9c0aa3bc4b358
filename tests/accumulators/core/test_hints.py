import inspect
import pickle

import numpy as np
import pytest

import chanford as cf

X, y, w = np.array([[0.0], [1], [2], [3]]), np.array([1.0, 3, 2, 5]), np.ones(4)


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: cf.ols(X, y, sample_weight=w), "pass fweights="),
        (lambda: cf.ols(X, y, weights=w), "fweights= if a weight repeats its row, or aweights="),
        (lambda: cf.ols(X, y, alpha=1), "pass ridge="),
        (lambda: cf.ols(X, y, missing="drop"), 'nan_policy="omit"'),
        (lambda: cf.ols(X, y).score(X, y, sample_weight=w), "pass fweights="),
        (lambda: cf.ewm_cov(X, alpha=0.1), "pass halflife="),
        (lambda: cf.cov(X, bias=True), "ddof=0"),
        (lambda: cf.leverage(X, axis=0), "rows are always the observations"),
        (lambda: cf.mean(X, colour=0), "it takes X, by, axis"),
        (lambda: cf.Regression(fit_intercept=False), "pass intercept="),
        (lambda: cf.Regression().update(X, y, sample_weight=w), "pass fweights="),
        (lambda: cf.Covariance().update(X, weights=w), "aweights="),
        (lambda: cf.Covariance().update(X).pca(n_components=1), "pass k="),
    ],
)
def test_a_foreign_keyword_names_ours(call, advice):
    with pytest.raises(TypeError, match=f"unexpected keyword.*{advice}"):
        call()


@pytest.mark.parametrize(
    ("owner", "name", "advice"),
    [
        (lambda: cf, "OLS", r"cf.ols\(X, y\)"),
        (lambda: cf, "PCA", "chanford.sklearn"),
        (lambda: cf.ols(X, y), "resid", r"fit.residuals\(X, y\)"),
        (lambda: cf.ols(X, y), "coef_", "fit.coef"),
        (lambda: cf.ols(X, y).influence(X, y), "hat_matrix_diag", "leverage"),
        (cf.Regression, "partial_fit", "update"),
        (cf.Regression, "params", r"fit\(\).params"),
        (cf.Covariance, "covariance_", r"cov\(ddof=0\)"),
    ],
)
def test_a_foreign_attribute_names_ours_and_stays_absent(owner, name, advice):
    with pytest.raises(AttributeError, match=f"no attribute '{name}': use .*{advice}"):
        getattr(owner(), name)
    assert name not in dir(owner())


def test_other_errors_pass_unchanged():
    def chunks():
        yield X
        (lambda: None)(weights=1)

    with pytest.raises(TypeError, match=r"argument 'weights'$"):
        cf.cov(chunks())


def test_functions_keep_their_signature_and_pickle():
    assert "fweights" in inspect.signature(cf.cov).parameters
    assert pickle.loads(pickle.dumps(cf.cov)) is cf.cov


def test_a_warning_points_at_the_caller():
    for call in (cf.ols, lambda *data: cf.Regression().update(*data).fit()):
        with pytest.warns(cf.CollinearityWarning) as caught:
            call(X[:, [0, 0]], y)
        assert caught[0].filename == __file__
