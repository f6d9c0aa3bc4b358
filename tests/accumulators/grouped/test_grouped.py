import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import chanford as cf
from laws import check_laws
from oracles import covariance_error, exact_moments


def sign_of(rows):
    """Keys that follow from the rows, however they are split."""
    return np.floor(rows[:, 0] * 1e3).astype(int) % 2


def test_covariance_laws():
    def update(g, rows, fweights):
        return g.update(rows, fweights, by=sign_of(rows))

    check_laws(cf.GroupedCovariance, lambda g: (g.keys + 1, g.count, g.mean(), g.cov(ddof=0)), update)


def test_regression_laws():
    def update(g, rows, fweights):
        return g.update(rows[:, :-1], rows[:, -1], fweights, by=sign_of(rows))

    check_laws(cf.GroupedRegression, lambda g: (g.count, g.fit(ridge=1.0).coef), update, tolerance=1e-11)


@pytest.mark.parametrize("label", [lambda k: 2**62 - k, lambda k: np.char.add("é", k.astype(str))])
@pytest.mark.parametrize("weighted", [False, True])
def test_each_group_is_exact(rng, label, weighted):
    X, keys = 1e9 + rng.normal(size=(1500, 3)), label(np.minimum(rng.geometric(0.4, 1500), 9))
    f, a = (rng.integers(1, 3, 1500), rng.random(1500)) if weighted else (np.ones(1500), np.ones(1500))
    g = cf.GroupedCovariance()
    for rows in np.split(np.arange(1500), [1, 3, 1400, 1410]):
        g.update(X[rows], *((f[rows], a[rows]) if weighted else ()), by=keys[rows])
    assert list(g) == sorted(set(keys.tolist()))
    for k, key in enumerate(g):
        mean, covariance = exact_moments(X[keys == key], f[keys == key], a[keys == key])
        np.testing.assert_allclose(g.mean()[k], mean, rtol=1e-15)
        assert covariance_error(g.cov()[k], covariance) < 1e-14
        np.testing.assert_array_equal(g[key].corr(), g.corr()[k])
        np.testing.assert_array_equal(g[key].var(), g.var()[k])


def test_agrees_with_pandas_over_many_chunks(rng):
    frame = pd.DataFrame(rng.normal(size=(300_000, 2)), columns=["b", "a"]).assign(
        key=rng.integers(20, size=300_000)
    )
    g, theirs = cf.GroupedCovariance().update(frame, by="key"), frame.groupby("key")
    for found, expected in [(g.cov(), theirs.cov()), (g.mean(), theirs.mean()), (g.std(), theirs.std())]:
        pd.testing.assert_frame_equal(found, expected, check_names=False, rtol=1e-10, atol=1e-14)
    pd.testing.assert_series_equal(g.count, theirs.size(), check_names=False)
    np.testing.assert_array_equal(cf.GroupedCovariance().update(frame, by="key", threads=1).cov(), g.cov())


@pytest.mark.parametrize(("rows", "width", "count"), [(9000, 100, 200), (70_000, 9, 50_000), (3500, 301, 3)])
def test_threads_share_the_groups_of_a_long_chunk(rng, rows, width, count):
    X, keys = 1e6 + rng.normal(size=(rows, width)), rng.integers(count, size=rows)
    keys[rng.random(rows) < 0.7] = 1  # a run that several tasks share
    one, three = (cf.GroupedCovariance().update(X, by=keys, threads=threads) for threads in (1, 3))
    np.testing.assert_array_equal(one.cov(), three.cov())
    np.testing.assert_array_equal((one.keys, one.count), np.unique(keys, return_counts=True))
    for key in one.keys[one.count > 3][[0, 1, -1]]:
        assert covariance_error(one[key].cov(), cf.cov(X[keys == key])) < 1e-14
    fit = cf.GroupedRegression().update(X[:, 1:], X[:, 0], by=keys)[1].fit()
    np.testing.assert_allclose(fit.coef, cf.ols(X[keys == 1, 1:], X[keys == 1, 0]).coef, atol=1e-12)
    X[[-1, -9], 2] = np.nan
    with pytest.raises(ValueError, match=f"NaN at row {rows - 9}, column 2"):
        one.update(X, by=keys)
    with pytest.raises(ValueError, match="missing label at row 5"):
        one.update(X, by=np.where(np.arange(rows) == 5, np.nan, keys))


@pytest.mark.parametrize(
    ("odd", "error", "message"),
    [
        (None, ValueError, "label at row 2"),
        (np.nan, ValueError, "label at row 2"),
        (1, TypeError, "mix text"),
        ({}, TypeError, "mix text"),
    ],
)
def test_text_among_other_objects(odd, error, message):
    with pytest.raises(error, match=message):
        cf.GroupedCovariance().update([1, 2, 3, 4], by=np.array(["a", "a", odd, "b"], object))


def test_columns_merge_by_name(rng):
    frame = pd.DataFrame(rng.normal(size=(60, 4)), columns=[*"abcy"]).assign(key=np.arange(60) % 3)
    parts = frame[:30], frame[30:][[*"cyab", "key"]]
    merged = sum(cf.GroupedCovariance().update(part, by="key") for part in parts)
    pd.testing.assert_frame_equal(merged.cov(), frame.groupby("key").cov(), check_names=False)
    fits = sum(cf.GroupedRegression().update(part, "y", by="key") for part in parts).fit()
    pd.testing.assert_frame_equal(
        fits.params, cf.GroupedRegression().update(frame, "y", by="key").fit().params
    )


@pytest.mark.parametrize("rows", [2, 20])
def test_infinity_raises_even_in_an_omitted_row(rows):
    X = np.ones((rows, 2))
    X[1] = np.nan, np.inf
    with pytest.raises(ValueError, match="infinity at row 1"):
        cf.GroupedCovariance("omit").update(X, by=[0] * rows)
    with pytest.raises(ValueError, match="infinity at row 1"):
        cf.GroupedRegression(nan_policy="omit").update(X[:, 0], X[:, 1], by=[0] * rows)


def test_omitted_and_absent_rows():
    g = cf.GroupedCovariance("omit").update([1, 3, np.nan, np.nan, np.inf], [1, 1, 1, 1, 0], by=[*"aaabc"])
    assert (list(g), g.count.tolist(), g.n_omitted.tolist()) == (["a", "b"], [2, 0], [1, 1])
    np.testing.assert_array_equal(g.cov().ravel(), [2, np.nan])
    np.testing.assert_array_equal(g.mean().ravel(), [2, np.nan])
    fits = cf.GroupedRegression(nan_policy="omit").update([1, np.nan], [2, 3], by=[0, 1]).fit()
    np.testing.assert_array_equal(fits.params, [[2, 0], [np.nan, np.nan]])


@pytest.mark.parametrize("intercept", [True, False])
def test_fits_agree_with_statsmodels(rng, intercept):
    X, y, keys, a = (
        rng.normal(size=(2000, 4)),
        rng.normal(size=2000),
        rng.integers(7, size=2000) // 3,
        rng.random(2000),
    )
    fits = cf.GroupedRegression(intercept).update(X, y, aweights=a, by=keys).fit()
    predictions = fits.predict(X, by=keys)
    for key in fits:
        rows = keys == key
        theirs = sm.WLS(y[rows], sm.add_constant(X[rows]) if intercept else X[rows], a[rows]).fit()
        for name in ("params", "bse", "tvalues", "rsquared", "scale", "nobs", "df_resid"):
            np.testing.assert_allclose(
                getattr(fits, name)[key], getattr(theirs, name), rtol=1e-10, err_msg=name
            )
        assert fits[key].llf == pytest.approx(theirs.llf, rel=1e-12)
        np.testing.assert_allclose(predictions[rows], theirs.fittedvalues, atol=1e-14)


def test_degenerate_groups_get_the_least_norm_and_spoil_no_other(rng):
    groups = [rng.normal(size=(rows, 3)) for rows in (1, 2, 3, 40, 40, 40)]
    groups[3][:] = 0.1
    groups[4][:, 2] = groups[4][:, 0]
    keys = np.repeat(np.arange(6), [len(X) for X in groups])
    y, order = rng.normal(size=len(keys)), rng.permutation(len(keys))
    fits = cf.GroupedRegression().update(np.vstack(groups)[order], y[order], by=keys[order]).fit()
    assert fits.rank.tolist() == [1, 2, 3, 1, 3, 4]
    for k, X in enumerate(groups):
        centred = (X - X[0]) - (X - X[0]).mean(axis=0)
        coef = np.linalg.pinv(centred, rcond=1e-10) @ y[keys == k]
        np.testing.assert_allclose(
            fits.params[k], [y[keys == k].mean() - X.mean(axis=0) @ coef, *coef], atol=1e-12
        )
    assert np.isfinite(fits.bse).all(axis=1).tolist() == [False] * 5 + [True]


def test_dates_as_keys():
    days = pd.to_datetime(["2020-01-02", "2020-01-01", "2020-01-02"]).as_unit("ns")
    g = cf.GroupedCovariance().update([1, 5, 3], by=days)
    assert [g[key].count for key in (*g, days[0], "2020-01-01")] == [1, 2, 2, 1]
    assert 3 not in g


def test_dask(rng):
    X, y, keys = rng.normal(size=(90, 2)), rng.normal(size=90), rng.integers(9, size=90)
    lazy = [pytest.importorskip("dask.array").from_array(values, 20) for values in (X, y, keys)]
    fits = cf.GroupedRegression().update(*lazy[:2], by=lazy[2]).fit()
    expected = cf.GroupedRegression().update(X, y, by=keys).fit()
    np.testing.assert_allclose(fits.predict(lazy[0], by=lazy[2]), expected.predict(X, by=keys), atol=1e-13)


def test_a_fit_outlasts_later_updates():
    g = cf.GroupedRegression().update([0, 1, 2], [[1, 0], [3, 1], [5, 2]], by=[4, 4, 4])
    fits = g.fit()
    g.update([9], [[9, 9]], by=[4])
    np.testing.assert_allclose(fits[4].params, [[1, 0], [2, 1]], atol=1e-14)
    np.testing.assert_allclose(fits.predict([3], by=[4]), [[7, 3]])
    with pytest.raises(ValueError, match="key 5 at row 1"):
        fits.predict([3, 3], by=[4, 5])


@pytest.mark.parametrize("key", [3, 1.5, "1", "ab", None, (1, 2), 2**70])
def test_unknown_keys(key):
    for keys in ([1, 2], ["a", "b"]):
        g = cf.GroupedCovariance().update([0, 0], by=keys)
        assert key not in g
        with pytest.raises(KeyError):
            g[key]


@pytest.mark.parametrize(
    ("X", "keys", "error", "message"),
    [
        ([1, 2], [1], ValueError, "by has length 1"),
        ([1, 2], [1, None], ValueError, "missing label at row 1"),
        ([1, 2], [1, np.nan], ValueError, "missing label at row 1"),
        ([1], ["1"], TypeError, "one type"),
        ([1], None, TypeError, "by is required"),
        ([1, 2, np.nan], [9, 9, 0], ValueError, "NaN at row 2"),
        ([1e300], [1], ValueError, "overflow"),
    ],
)
def test_a_refused_update_loses_nothing(X, keys, error, message):
    g = cf.GroupedCovariance().update(np.arange(5), by=np.arange(5))
    with pytest.raises(error, match=message):
        g.update(X, by=keys)
    np.testing.assert_array_equal(g.mean().ravel(), np.arange(5))
