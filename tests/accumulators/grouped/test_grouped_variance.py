import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import chanford as cf
from laws import check_laws


def by_fractions(X, keys):
    """Exact variances of whole numbers."""
    groups = (X[keys == key].astype(np.int64).astype(object) for key in np.unique(keys))
    return [(len(x) * (x * x).sum(0) - x.sum(0) ** 2) / (len(x) * (len(x) - 1)) for x in groups]


def test_laws():
    def update(groups, rows, fweights):
        return groups.update(rows, fweights, by=(rows[:, 0] % 1 < 0.5).astype(int))

    check_laws(cf.GroupedVariance, lambda g: (g.count, g.mean(), g.var(0)), update)


@pytest.mark.parametrize(
    ("rows", "width", "groups"), [(900, 1, 3), (900, 5, 40), (3000, 41, 7), (70_000, 9, 3000)]
)
@pytest.mark.parametrize("offset", [0, 1e12, 2**60])
def test_exact_at_any_offset(rows, width, groups, offset, rng):
    keys, X = rng.permutation(rows) % groups, offset + rng.integers(0, 99, (rows, width))
    X[:groups] += 10**6  # so that the first row of many a group is an outlier
    found = cf.var(X, by=keys)
    assert_allclose(found, np.array(by_fractions(X, keys), float), rtol=1e-14)
    assert_array_equal(found, cf.var(X, by=keys, threads=1))


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(("rows", "groups"), [(400, 60), (30_000, 2)])
@pytest.mark.parametrize("weighted", [False, True])
def test_gaps_and_weights_as_in_pandas(form, rows, groups, weighted, rng):
    X, keys = rng.normal(size=(rows, 11)) * (rng.random((rows, 11)) < 0.2), rng.integers(0, groups, rows)
    X[rng.random(X.shape) < 0.05] = X[keys == 1, 3] = np.nan
    f = rng.integers(0, 3, rows) if weighted else None
    expected = (
        pd.DataFrame(X).assign(key=keys).loc[np.arange(rows).repeat(1 if f is None else f)].groupby("key")
    )
    total = cf.GroupedVariance("omit").update(form(X), f, by=keys)
    assert_allclose(total.var(), expected.var(), atol=1e-14)
    assert_allclose(total.mean(), expected.mean(), atol=1e-15)
    assert_array_equal(total.count, expected.count())
    assert_array_equal(
        total.n_omitted,
        pd.DataFrame(X, keys).isna()[np.full(rows, 1 if f is None else f) > 0].groupby(level=0).sum(),
    )
    with pytest.raises(ValueError, match="the data has NaN at row"):
        cf.var(form(X), by=keys, fweights=f)


@pytest.mark.parametrize("width", [1, 4])
@pytest.mark.parametrize(
    ("weight", "message"), [(-1, "negative weight"), (np.nan, "NaN"), (np.inf, "infinity")]
)
def test_bad_weights_are_refused(width, weight, message):
    with pytest.raises(ValueError, match=f"aweights has.*{message}.*row 1"):
        cf.mean(np.ones((3, width)), by=[0, 0, 1], aweights=[1, weight, 1])


def test_memory_follows_the_columns_and_not_their_pairs(rng):
    counts, clusters = (
        sparse.random_array((600, 30_000), density=0.01, rng=rng, format="csr"),
        np.arange(600) % 3,
    )
    expected = [counts[clusters == k].mean(axis=0) for k in range(3)]
    for data in (counts, counts.toarray()):
        assert_allclose(cf.mean(data, by=clusters), expected, atol=1e-16)


@pytest.mark.parametrize("kind", [cf.GroupedVariance, cf.GroupedCovariance, cf.GroupedRegression])
def test_keys_follow_a_declared_order(kind, rng, tmp_path):
    order = ["small", "medium", "unused", "large"]
    sizes = pd.Categorical(rng.choice(["small", "medium", "large"], 60), order)
    frame = pd.DataFrame({"x": rng.normal(size=60), "y": rng.normal(size=60), "size": sizes})
    target, expected = ["y"] * (kind is cf.GroupedRegression), frame.groupby("size").x.mean()
    kind().update(frame[:2], *target, by="size").save(tmp_path / "state.cf")
    total = cf.load(tmp_path / "state.cf").update(frame[2:], *target, by="size")
    assert list(total) == list(total.count.index) == list(expected.index)
    assert_allclose(total.mean().x, expected)
    assert total["large"].mean().x == pytest.approx(expected["large"])
    enum = pl.from_pandas(frame).with_columns(pl.col("size").cast(pl.String).cast(pl.Enum(order)))
    assert list(kind().update(enum, *target, by="size")) == list(total)
    if target:
        large = frame[frame["size"] == "large"]
        assert_allclose(
            total.fit().predict(large, by="size"), np.polyval(np.polyfit(large.x, large.y, 1), large.x)
        )


def test_pooled(rng):
    X, keys = 1e9 + rng.normal(size=(200, 3)), np.r_[9, rng.integers(0, 5, 199)]
    within = (X - 1e9) - pd.DataFrame(X - 1e9).groupby(keys).transform("mean").to_numpy()
    pooled = cf.GroupedCovariance().update(X, by=keys).pooled()
    assert_allclose(pooled.cov(), within.T @ within / (200 - 6), atol=1e-14)
    assert_allclose(pooled.mean(), X.mean(axis=0), rtol=1e-15)
    assert pooled.count == 200
