import subprocess
import sys

import numpy as np
import pytest
from numba import njit
from numba.core.errors import TypingError
from numpy.testing import assert_allclose, assert_array_equal

import chanford as cf
from chanford import kernels
from oracles import covariance_error, exact_moments


@njit(fastmath=True)  # which must not reach into the compensated sums
def covariance_of_halves(X, weights):
    halves = np.empty((2, kernels.new_covariance(X.shape[1]).size))
    halves[:] = kernels.new_covariance(X.shape[1])
    for i in range(len(X)):
        kernels.update_covariance(halves[i % 2], X[i], aweight=weights[i])
    mean, covariance = np.empty(X.shape[1]), np.empty((X.shape[1], X.shape[1]))
    kernels.merge_covariance(halves[0], halves[1])
    kernels.read_mean(halves[0], mean)
    kernels.read_covariance(halves[0], covariance)
    return kernels.read_count(halves[0]), mean, covariance


@njit
def compiled_fit(X, y):
    state, other = kernels.new_regression(X.shape[1]), kernels.new_regression(X.shape[1])
    for i in range(len(X)):
        kernels.update_regression(other, X[i], y[i], 2)
    kernels.merge_regression(state, other)
    kernels.clear_state(other)
    params = np.empty(X.shape[1] + 1)
    return kernels.solve_regression(state, params, kernels.new_workspace(X.shape[1])), params


def regression_of(X, y):
    state = kernels.new_regression(X.shape[1])
    assert all(kernels.update_regression(state, row, target) for row, target in zip(X, y, strict=True))
    return state


def test_compiled_covariance_is_exact_far_from_the_origin(rng):
    X, weights = np.asfortranarray(1e12 + rng.standard_normal((500, 3))), rng.random(500)
    count, mean, covariance = covariance_of_halves(X, weights)
    exact_mean, exact = exact_moments(X, aweights=weights)
    assert count == 500
    assert_allclose(mean, exact_mean, rtol=1e-15)
    assert covariance_error(covariance, exact) < 1e-14


def test_compiled_regression_knows_the_precision_of_float32(rng):
    X, y = rng.standard_normal((50, 3)).astype(np.float32), rng.standard_normal(50)
    X[:, 2] = X[:, 0] + X[:, 1]
    ssr, params = compiled_fit(X, y)
    expected = np.linalg.lstsq(X - X.mean(0, float), y - y.mean(), rcond=1e-5)[0]
    assert_allclose(params[1:], expected, rtol=1e-5)
    assert_allclose(ssr, 2 * ((y - params[0] - X @ params[1:]) ** 2).sum())
    assert_allclose(compiled_fit.py_func(X, y)[1], params, rtol=1e-12)


def test_steps_have_the_same_bits_as_the_accumulators(rng):
    X, state, out = rng.standard_normal((40, 4)), kernels.new_covariance(4), np.empty((4, 4))
    c, r = cf.Covariance(), cf.Regression()
    for row in X:
        kernels.update_covariance(state, row, 2, 0.5)
        c.update_one(row, 2, 0.5)
        r.update_one(row[:3], row[3])
    assert kernels.read_covariance(state, out, ddof=0)
    assert_array_equal(out, c.cov(ddof=0))
    ssr = kernels.solve_regression(regression_of(X[:, :3], X[:, 3]), out[0], kernels.new_workspace(3))
    assert_array_equal([ssr, *out[0]], [r.fit().ssr, *r.fit().params])


@pytest.mark.parametrize("predictors", [0, 1, 5, 31, 32, 70])
@pytest.mark.parametrize(("intercept", "ridge"), [(True, 0), (False, 0), (False, 3)])
@pytest.mark.parametrize("rows", [3, 100])
def test_solves_within_its_arrays(rng, predictors, intercept, ridge, rows):
    X, y = rng.standard_normal((rows, predictors)), rng.standard_normal(rows)
    size = kernels.new_workspace(predictors).size
    memory = np.full(size + predictors + 200, -7.0)
    workspace, params = memory[65 : 65 + size], memory[100 + size :][: predictors + intercept]
    workspace[:] = np.nan
    ssr = kernels.solve_regression(regression_of(X, y), params, workspace, intercept, ridge)
    A, b = (X - X.mean(0), y - y.mean()) if intercept else (X, y)
    coef = np.linalg.lstsq(np.r_[A, ridge**0.5 * np.eye(predictors)], np.r_[b, [0] * predictors], 1e-10)[0]
    assert_allclose(params[int(intercept) :], coef, atol=1e-11)
    assert_allclose(ssr, ((b - A @ coef) ** 2).sum(), atol=1e-11)
    assert (memory == -7).sum() == len(memory) - size - len(params)


def test_what_does_not_fit_is_refused_and_changes_nothing(rng):
    X = rng.standard_normal((5, 2))
    c, r = kernels.new_covariance(2), regression_of(X[:, :1], X[:, 1])  # these two have the same size
    kernels.update_covariance(c, X[0])
    forged, params, room = np.r_[1000, c[1:]], np.zeros(2), kernels.new_workspace(1)
    before = np.r_[c, r, params]
    refusals = [
        *(
            kernels.update_covariance(state, X[0])
            for state in (r, c[:-1], c[1:], c[:0], forged, np.zeros(21))
        ),
        *(kernels.update_covariance(c, row) for row in ([], [1], [1, 2, 3], [1, np.nan], [np.inf, 1])),
        kernels.update_covariance(c, np.ma.masked_equal([1, 2], 2)),
        *(kernels.update_covariance(c, X[0], *w) for w in ((-1, 1), (-1, -1), (1, np.nan), (0, np.inf))),
        *(kernels.update_regression(*args) for args in ((c, [1], 1), (r, [1, 2], 1), (r, [1], np.nan))),
        *(kernels.merge_covariance(c, other) for other in (c, r, forged, kernels.new_covariance(3))),
        *(kernels.merge_regression(r, other) for other in (r, c, kernels.new_regression(2))),
        *(
            kernels.read_covariance(c, out)
            for out in (np.empty((2, 3)), np.empty((1, 2)), c[:4].reshape(2, 2))
        ),
        kernels.read_covariance(r, np.empty((2, 2))),
        kernels.read_mean(c, np.empty(3)),
        kernels.clear_state(forged),
    ]
    assert not any(refusals)
    unsolved = [
        kernels.solve_regression(r, params, room[:-1]),
        kernels.solve_regression(r, params[:1], room),
        kernels.solve_regression(r, room[:2], room),
        kernels.solve_regression(r, params, room, ridge=-1),
        kernels.solve_regression(c, params, room),
        kernels.solve_regression(kernels.new_regression(1), params, room),
        kernels.read_count(forged),
    ]
    assert np.isnan(unsolved).all()
    assert kernels.update_covariance(c, [np.nan, 1], fweight=0)
    assert_array_equal(np.r_[c, r, params], before)


def test_arrays_of_the_wrong_type_are_named():
    state = kernels.new_covariance(2)
    frozen = state.copy()
    frozen.flags.writeable = False
    compiled = njit(lambda state: kernels.update_covariance(state, np.ones(2)))
    for wrong in (state[::-1], state.astype(np.float32), frozen):
        with pytest.raises(TypeError, match="state must be a writable, C-contiguous"):
            kernels.update_covariance(wrong, [1, 2])
        with pytest.raises(TypingError, match="state must be a writable, C-contiguous"):
            compiled(wrong)
    with pytest.raises(TypeError, match="state must be"):
        kernels.read_count(state.astype(">f8"))
    with pytest.raises(TypeError, match="row must be"):
        kernels.update_covariance(state, ["1", "2"])
    mean = np.empty(2)
    assert kernels.update_covariance(state, np.array([1, 2], ">f8"))
    assert kernels.read_mean(state, mean)
    assert_array_equal(mean, [1, 2])


def test_the_library_is_not_loaded_until_it_is_used():
    code = "import sys, chanford as cf; cf.Covariance; assert 'chanford.kernels.public' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
