"""States that follow the clock, take columns that come and go, and predict before they learn."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.stats.correlation_tools import corr_nearest

import chanford as cf
from chanford import kernels


@pytest.fixture
def returns(rng):
    frame = pd.DataFrame(rng.normal(size=(90, 4)), pd.bdate_range("2024", periods=90), list("abcd"))
    frame.iloc[50:, 0] = frame.iloc[:30, 3] = frame.iloc[::7, 1] = np.nan
    return frame


@pytest.mark.parametrize("halflife", [None, 9, "9D"])
def test_columns_come_and_go(returns, tmp_path, halflife):
    state = cf.Covariance(nan_policy="pairwise", halflife=halflife)
    for k in range(0, 90, 10):
        state.update(returns[k : k + 10].dropna(axis=1, how="all").iloc[:, :: -1 if k % 20 else 1])
        state.save(tmp_path / "risk.cf", metadata={"day": returns.index[k + 9]})
        state = pickle.loads(pickle.dumps(cf.load(tmp_path / "risk.cf")))
    assert isinstance(state, cf.Covariance)
    assert state.metadata == {"day": returns.index[-1]}
    pd.testing.assert_series_equal(state.count, returns.count())
    expected = returns.ewm(halflife=9) if halflife == 9 else returns.expanding()
    for name in ("cov", "corr", "mean", "std"):
        table = (
            getattr(cf, f"ewm_{name}")(returns, halflife, nan_policy="pairwise" if name[0] == "c" else "omit")
            if halflife == "9D"
            else getattr(expected, name)()
        )
        assert_allclose(getattr(state, name)(), table.loc[returns.index[-1]], rtol=1e-11)
    assert state.cov(min_periods=21).isna().sum().tolist() == [1, 0, 0, 1]


def test_pairwise_states_merge_and_take_single_rows(returns):
    parts = (
        cf.Covariance("pairwise").update(part.dropna(axis=1, how="all"))
        for part in (returns[:20], returns[20:])
    )
    rows = cf.Covariance("pairwise")
    for _, row in returns.iterrows():
        rows.update_one(row.dropna().to_dict())
    assert_allclose(sum(parts).cov(), returns.cov())
    assert_allclose(rows.cov(), returns[rows.columns].cov())
    lone = cf.Covariance("pairwise").update(returns[["b"]])
    assert (lone.n_omitted.b, lone.var().b) == (13, pytest.approx(returns.b.var()))
    with pytest.raises(ValueError, match="nearest_psd"):
        rows.pca()
    with pytest.raises(ValueError, match="cannot remove"):
        rows.remove(returns)


def test_times_in_updates_and_merges(rng):
    frame = pd.DataFrame(rng.normal(size=(60, 2)), columns=["x", "y"]).assign(
        t=rng.integers(0, 4, 60).cumsum()
    )
    expected = cf.ewm_ols(frame, "y", 20, on="t")
    resumed = cf.Regression(halflife=20).update(frame[:9], "y", on="t").update(frame[9:50])
    for row in frame[50:].to_dict("records"):
        resumed.update_one(row, "y")
    odd, even = (cf.Regression(halflife=20).update(frame[k::2], "y", on="t") for k in (1, 0))
    for fit in (resumed.fit(), (odd + even).fit(), (even + odd).fit()):
        for name in ("params", "bse", "pvalues", "scale", "df_resid"):
            assert_allclose(getattr(fit, name), getattr(expected, name).iloc[-1], rtol=1e-10, err_msg=name)
    with pytest.raises(ValueError, match="backwards at row 0"):
        resumed.update(frame)
    with pytest.raises(ValueError, match="backwards at row 10"):
        cf.Variance(halflife=3).update([frame[20:30], frame[:9]], on="t")
    with pytest.raises(ValueError, match="some rows have times"):
        cf.Variance(halflife=3).update([1], on=[1]).update([2])
    assert resumed.count == 60
    state = (
        cf.Variance(halflife="1min")
        .update([0, 0], elapsed="0s")
        .update([10], elapsed=datetime.timedelta(minutes=1))
    )
    assert state.mean() == 5


@pytest.mark.parametrize("trend", [False, True])
def test_intervals_under_a_halflife_cover(rng, trend):
    """Each of 4,000 targets is one simulation, so 95% comes out within 1%."""
    x = np.arange(401.0) if trend else rng.normal(size=401)
    Y = 1 + 2 * x[:, None] + rng.normal(size=(401, 4000))
    fit = cf.Regression(halflife=25).update(x[:-1], Y[:-1]).fit()
    limits = [*fit.conf_int(), fit.predict_interval(x[-1:])[0], fit.predict_interval(x[-1:], of="mean")[0]]
    for (low, high), truth in zip(map(np.transpose, limits), [1, 2, Y[-1], 1 + 2 * x[-1]], strict=True):
        assert 0.94 < np.mean((low < truth) & (truth < high)) < 0.96


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("halflife", [None, 30])
def test_predict_one_is_the_forecast(rng, intercept, halflife):
    X, y = rng.normal(size=(50, 4)) + 1e6 * intercept, rng.normal(size=50)
    X[:20, 2], X[:30, 3] = 0.0, X[:30, 0]
    model, found = cf.Regression(intercept, halflife=halflife), []
    for row, target in zip(X, y, strict=True):
        found.append(model.predict_one(dict(zip("abcd", row, strict=True))))
        model.update_one(dict(zip("abcd", row, strict=True)), target)
    fits = (cf.ewm_ols if halflife else cf.rolling_ols)(X, y, halflife, min_periods=1, intercept=intercept)
    assert_allclose(found, fits.forecast, rtol=1e-7)
    assert type(found[-1]) is float
    assert_allclose(model.predict_one(X[0]), model.fit().predict(X[:1]))


def test_predict_one_with_levels_and_several_targets(rng):
    frame = pd.DataFrame(rng.normal(size=(30, 3)), columns=["x", "y", "z"]).assign(
        k=rng.choice(["p", "q"], 30)
    )
    for options in ({"categorical": ["k"]}, {"columns": ["x"]}):
        model = cf.Regression().update(frame, ["y", "z"], **options)
        assert_allclose(model.predict_one(frame.iloc[3].to_dict()), model.fit().predict(frame).iloc[3])
    with pytest.raises(ValueError, match="NaN"):
        model.predict_one({"x": np.nan})


def test_metadata(tmp_path):
    notes = {"$array": 0, 7: [datetime.date(2024, 1, 2), {"entries": (1.5, None)}]}
    for state in (cf.Variance(), cf.Window(cf.Variance().update([1]), 2)):
        state.save(path := tmp_path / "state.cf", notes)
        cf.load(path).update([2]).save(path)
        assert cf.load(path).metadata == notes
        with pytest.raises(TypeError, match="cannot save"):
            state.save(path, {"a": object()})
        assert cf.load(path).metadata == state.metadata == notes


def test_forgetting_in_the_public_kernels(rng):
    X, state, out = rng.normal(size=(40, 2)), kernels.new_covariance(2), np.empty((2, 2))
    for row in X:
        assert kernels.age_state(state, 0.5 ** (1 / 7))
        kernels.update_covariance(state, row)
    for _ in range(2000):
        kernels.age_state(state, 0.5)
    kernels.read_covariance(state, out)
    assert_allclose(out, pd.DataFrame(X).ewm(halflife=7).cov()[-2:])


@pytest.mark.filterwarnings("ignore:.*Maximum iteration")
def test_nearest_psd(rng):
    frame = pd.DataFrame(rng.normal(size=(25, 12))).mask(rng.random((25, 12)) < 0.4)
    correlations, units = frame.corr(), np.outer(*[10.0 ** np.arange(-6, 6)] * 2)
    repaired = cf.nearest_psd(correlations * units) / units
    assert np.linalg.eigvalsh(correlations)[0] < -0.1 < -1e-14 < np.linalg.eigvalsh(repaired)[0]
    assert_allclose(repaired, corr_nearest(correlations.to_numpy()), atol=1e-9)
    assert (np.diag(repaired) == np.diag(correlations)).all()
    assert cf.nearest_psd([[2, 1, 0], [1, 2, 0], [0, 0, 0]]).tolist() == [[2, 1, 0], [1, 2, 0], [0, 0, 0]]
    with pytest.raises(ValueError, match="nan in row 0, column 1"):
        cf.nearest_psd([[1, np.nan], [np.nan, 1]])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("policy", ["omit", "pairwise"])
def test_times_decide_in_any_order_of_merging_however_long_a_column_is_idle(seed, policy, tmp_path):
    random = np.random.default_rng(seed)
    times = np.sort(random.integers(0, 5, 24) * 1000.0 + random.uniform(0, 4, 24))
    values = np.where(random.random((24, 3)) < [0.2, 0.6, 0.8], np.nan, random.normal(size=(24, 3)))
    values[0], values[times > 2500, 2] = 1.0, np.nan
    kind, owners = cf.Variance if policy == "omit" else cf.Covariance, random.permutation(24) % 6
    frame, total = pd.DataFrame(values, columns=list("abc")), kind(policy, halflife=1)
    for owner in range(6):
        rows = frame[owners == owner][list(random.permutation(list("abc")))]
        part = kind(policy, halflife=1).update(rows, on=times[owners == owner])
        (total + part if random.random() < 0.5 else part + total).save(tmp_path / "state")
        total = cf.load(tmp_path / "state")
    for name, column in frame.items():
        kept = column.notna().to_numpy()
        wanted = np.average(column[kept], weights=0.5 ** (times[kept].max() - times[kept]))
        assert total.mean()[name] == pytest.approx(wanted, rel=1e-11)


def test_a_window_refuses_an_update_that_goes_back_in_time():
    window = cf.Window(cf.Variance(halflife=1), updates=1).update([1.0], on=[10])
    with pytest.raises(ValueError, match="times go backwards"):
        window.update([5.0], on=[0])
    assert window.current.mean() == 1


def test_months_are_no_duration():
    with pytest.raises(ValueError, match="no fixed length"):
        cf.Variance(halflife=np.timedelta64(1, "M"))
