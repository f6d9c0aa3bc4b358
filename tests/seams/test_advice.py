"""Following a message's advice gives the right result."""

import math
import re
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import chanford as cf


def message_of(call):
    with pytest.raises((TypeError, ValueError)) as error:
        call()
    return str(error.value)


@pytest.fixture
def gappy(rng):
    frame = pd.DataFrame(rng.normal(size=(5000, 4)), columns=list("abcd"))
    return frame.assign(b=frame.b.mask(frame.a > -1.5), d=frame.d.mask(frame.c > -1.5))


def test_clusters_that_are_nested_count_as_the_coarser(rng):
    frame = pd.DataFrame({"x": rng.normal(size=60), "y": rng.normal(size=60), "town": np.arange(60) // 3})
    frame["state"] = frame.town // 4
    groups = {"groups": frame[["town", "state"]].to_numpy()}
    two_way = sm.OLS(frame.y, sm.add_constant(frame.x)).fit(cov_type="cluster", cov_kwds=groups)
    for cluster in ("state", ["town", "state"]):
        assert_allclose(cf.ols(frame, "y", columns=["x"], cluster=cluster).bse, two_way.bse)


@pytest.mark.parametrize("name", ["cov", "corr"])
def test_gaps_in_a_matrix_are_offered_pairwise_deletion_first(gappy, name):
    policy = re.search(r'nan_policy="(\w+)"', message_of(lambda: getattr(cf, name)(gappy)))[1]
    assert_allclose(getattr(cf, name)(gappy, nan_policy=policy), getattr(gappy, name)())


@pytest.mark.parametrize("form", [lambda frame: frame, lambda frame: [frame[:2000], frame[2000:]]])
@pytest.mark.parametrize(
    "job",
    [
        lambda data: cf.cov(data, nan_policy="omit"),
        lambda data: cf.ols(data, "a", nan_policy="omit"),
        lambda data: cf.huber(data, "a", nan_policy="omit"),
        lambda data: cf.cross_validate(data, "a", nan_policy="omit"),
        lambda data: cf.Covariance(nan_policy="omit", halflife=999).update(data).update(data),
    ],
)
def test_omitting_most_rows_warns_once_and_names_the_columns(gappy, form, job):
    lost = 5000 - len(gappy.dropna())
    with pytest.warns(UserWarning, match=f"left out {lost:,} of 5,000 rows") as caught:
        job(form(gappy))
    (warning,) = caught
    assert set(re.findall(r"column '(\w)'", str(warning.message))) == {"b", "d"}
    with warnings.catch_warnings(action="error"):
        job(form(gappy.fillna(gappy[["a", "c"]].set_axis(["b", "d"], axis=1).pow(2)[9:])))


def test_a_stack_is_offered_both_of_its_readings(rng):
    X = rng.normal(size=(5, 7, 3))
    for call in (cf.cov, cf.Covariance().update):
        assert re.findall(r"X\.reshape\(.*?-1.*?\)", message_of(lambda call=call: call(X))) == [
            "X.reshape(-1, 3)",
            "X.reshape(len(X), -1)",
        ]
    assert_allclose(cf.cov(X.reshape(-1, 3)), np.cov(np.concatenate(X).T))


def test_a_subset_of_rows_is_not_sent_to_the_columns(rng):
    x, y = rng.normal(size=(2, 20))
    message = message_of(lambda: cf.ols(x, y, subset=x > 0))
    assert "columns=" not in message
    assert "fweights of 0" in message
    assert_allclose(cf.ols(x, y, fweights=x > 0).params, np.polyfit(x[x > 0], y[x > 0], 1)[::-1])


@pytest.mark.parametrize("decay", [{"span": 20}, {"com": 4}, {"alpha": 0.3}])
def test_each_of_pandas_decays_gets_its_own_formula(rng, decay):
    x = rng.normal(size=50)
    halflife = eval(
        message_of(lambda: cf.ewm_cov(x, **decay)).partition("which is ")[2], {"log": math.log, **decay}
    )
    assert_allclose(cf.ewm_cov(x, halflife).ravel(), pd.Series(x).ewm(**decay).var())


def test_an_iterator_of_vectors_is_offered_both_of_its_readings(rng):
    E = rng.normal(size=(9, 3))
    assert re.search(r"row\[None, :\].*chunk\[:, None\]", message_of(lambda: cf.cov(row for row in E)))
    assert_allclose(cf.cov(row[None, :] for row in E), np.cov(E.T))
    assert_allclose(cf.cov(chunk[:, None] for chunk in E), [[E.var(ddof=1)]])


def test_the_only_column_is_the_target(rng):
    frame = pd.DataFrame({"y": rng.normal(size=9)})
    assert "columns=[]" in message_of(lambda: cf.ols(frame, "y"))
    assert_allclose(cf.ols(frame, "y", columns=[]).params, [frame.y.mean()])
