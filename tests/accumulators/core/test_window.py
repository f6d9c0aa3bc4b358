import pickle

import numpy as np
import pytest

import chanford as cf
from oracles import covariance_error, exact_moments


def filled(batches, updates, **options):
    window = cf.Window(cf.Covariance(**options), updates)
    for batch in batches:
        window.update(batch)
    return window


@pytest.mark.parametrize("updates", [1, 2, 5])
def test_holds_the_last_updates(rng, updates):
    batches = [rng.normal(size=(rng.integers(2, 6), 2)) * (1e12 if k % 7 == 0 else 1) for k in range(20)]
    window = cf.Window(cf.Covariance(), updates)
    for k, batch in enumerate(batches):
        rows = np.vstack(batches[: k + 1][-updates:])
        assert window.update(batch).current.count == len(rows)
        assert covariance_error(window.current.cov(), exact_moments(rows)[1]) < 1e-14


@pytest.mark.parametrize("halflife", [None, 3])
def test_merging_continues_the_stream(rng, halflife):
    batches = rng.normal(size=(11, 3, 2))
    a, b = filled(batches[:8], 5, halflife=halflife), filled(batches[8:], 5, halflife=halflife)
    before, expected = pickle.dumps((a, b)), cf.Covariance(halflife=halflife).update(np.vstack(batches[6:]))
    assert covariance_error(sum([a, b]).current.cov(), expected.cov()) < 1e-14
    assert pickle.dumps((a, b)) == before


def test_pickling_keeps_every_bit(rng):
    window = filled(rng.normal(size=(2500, 2, 2)), 2000)
    twin = pickle.loads(pickle.dumps(window))
    for _ in range(2):
        np.testing.assert_array_equal(twin.current.cov(), window.current.cov())
        twin.update_one([1, 2]), window.update_one([1, 2])


def test_regressions_and_groups(rng):
    X, y, keys = rng.normal(size=(9, 20, 2)), rng.normal(size=(9, 20)), np.arange(180).reshape(9, 20) // 30
    plain, grouped = cf.Window(cf.Regression(), updates=4), cf.Window(cf.GroupedRegression(), updates=4)
    for k in range(9):
        plain.update(X[k], y[k]), grouped.update(X[k], y[k], by=keys[k])
    design, y = np.c_[np.ones(180), X.reshape(180, 2)], y.ravel()
    np.testing.assert_allclose(
        plain.current.fit().params, np.linalg.lstsq(design[100:], y[100:])[0], atol=1e-14
    )
    fits = grouped.current.fit()
    assert fits.keys.tolist() == [3, 4, 5]
    np.testing.assert_allclose(fits.params[0], np.linalg.lstsq(design[100:120], y[100:120])[0], atol=1e-14)


def test_rows_already_held_are_the_first_update():
    start = cf.Variance().update([1, 2])
    window = cf.Window(start, 2).update([3])
    window.current.update([100])
    assert (window.current.mean(), window.update([5]).current.mean(), start.count) == (2, 4, 2)


def test_columns_outlast_the_update_that_named_them():
    window = cf.Window(cf.Covariance(), 1).update_one({"a": 1, "b": 2}).update_one({"b": 4, "a": 3})
    assert window.current.columns == ["a", "b"]
    np.testing.assert_array_equal(window.current.mean(), [3, 4])


def test_a_refused_update_changes_nothing():
    window = filled([[[1, 2]], [[3, 4]]], 2)
    for batch, message in [
        ([[1, 2, 3]], "expected 2 columns"),
        ([[1, np.nan]], "NaN"),
        ([[1e300, 0]], "overflow"),
    ]:
        with pytest.raises(ValueError, match=message):
            window.update(batch)
    np.testing.assert_array_equal(window.current.mean(), [2, 3])


def test_bad_arguments():
    with pytest.raises(ValueError, match="updates must be positive"):
        cf.Window(cf.Covariance(), 0)
    with pytest.raises(TypeError, match="needs an accumulator"):
        cf.Window(cf.Covariance, 2)
    with pytest.raises(ValueError, match="updates=2 with updates=3"):
        filled([], 2) + filled([], 3)
    with pytest.raises(ValueError, match="no rows"):
        filled([], 2).current.cov()
