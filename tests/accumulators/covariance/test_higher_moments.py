from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import chanford as cf
from laws import check_laws


def exact(column, weights):
    """Skewness and kurtosis from fractions."""
    x, w = ([Fraction(value) for value in each.tolist()] for each in (column, weights))
    mean = sum(a * b for a, b in zip(x, w, strict=True)) / sum(w)
    m2, m3, m4 = (sum(b * (a - mean) ** k for a, b in zip(x, w, strict=True)) / sum(w) for k in (2, 3, 4))
    return float(m3 / m2) / float(m2) ** 0.5, float(m4 / m2**2)


def test_laws():
    check_laws(
        cf.HigherMoments, lambda m: (m.count, m.mean(), m.var(), m.skew(False) + 9, m.kurtosis(False) + 9)
    )


@pytest.mark.parametrize("offset", [0, 1e6, 1e12, 1_700_000_000_000_000_000])
@pytest.mark.parametrize("weighted", [False, True])
def test_an_offset_costs_no_digits(offset, weighted, rng):
    noise = rng.exponential(9, (1500, 2))
    X, w = (
        offset + (noise.astype(int) if offset > 1e15 else noise),
        rng.random(1500) if weighted else np.ones(1500),
    )
    parts = [
        cf.HigherMoments().update(X[rows], aweights=w[rows]) for rows in np.split(np.arange(1500), [1, 700])
    ]
    expected = np.transpose([exact(column, w) for column in X.T])
    assert_allclose([sum(parts).skew(), sum(parts).kurtosis(fisher=False)], expected, rtol=1e-14)
    assert_allclose(cf.kurtosis(X, fisher=False, aweights=w if weighted else None), expected[1], rtol=1e-14)


@pytest.mark.parametrize("bias", [True, False])
def test_scipy_agrees(bias, rng):
    X = rng.gamma(2, size=(900, 37))
    assert_allclose(cf.skew(sparse.csr_array(X), bias), stats.skew(X, bias=bias), rtol=1e-12)
    X[rng.random(X.shape) < 0.1] = np.nan
    assert_allclose(cf.skew(X, bias, nan_policy="omit"), stats.skew(X, 0, bias, "omit"), rtol=1e-12)
    assert_allclose(
        cf.kurtosis(X, bias, nan_policy="omit"), stats.kurtosis(X, 0, True, bias, "omit"), rtol=1e-12
    )


def test_a_halflife_is_a_weight(rng):
    x, faded = rng.exponential(size=300), cf.HigherMoments(halflife=20)
    for value in x[:9]:
        faded.update_one(value)
    faded.update(x[9:])
    assert_allclose(
        [faded.skew(), faded.kurtosis(fisher=False)], exact(x, 0.5 ** (np.arange(300)[::-1] / 20)), rtol=1e-13
    )


def test_what_is_not_defined_is_nan():
    assert np.isnan([cf.skew([0.1] * 9), cf.skew([1, 2], False), cf.kurtosis([1, 2, 4], False)]).all()
    with pytest.raises(ValueError, match="overflow"):
        cf.kurtosis([0, 1e100])
