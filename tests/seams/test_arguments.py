"""Every argument is used or refused, and a role that was given by name is remembered."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import covariance, decomposition

import chanford as cf
from chanford.shell.commands import run
from chanford.sklearn import PCA, EmpiricalCovariance, LinearRegression, Ridge


@pytest.fixture
def frame(rng):
    numbers = pd.DataFrame(rng.normal(size=(40, 3)), columns=["a", "b", "y"])
    return numbers.assign(w=rng.uniform(1, 9, 40), g=list("pqrs") * 10)


@pytest.mark.parametrize("kind", ["fweights", "aweights"])
@pytest.mark.parametrize(
    ("new", "roles", "read"),
    [
        (cf.Variance, {}, lambda v: v.var()),
        (cf.Covariance, {}, lambda c: c.cov()),
        (cf.Regression, {"y": "y"}, lambda r: r.fit().bse),
        (cf.GroupedCovariance, {"by": "g"}, lambda g: g.cov()),
        (cf.GroupedRegression, {"y": "y", "by": "g"}, lambda g: g.fit().bse),
        (lambda: cf.Window(cf.Covariance(), 50), {}, lambda window: window.current.cov()),
    ],
)
def test_named_weights_are_remembered(frame, tmp_path, kind, new, roles, read):
    expected = read(new().update(frame, columns=["a"], **roles, **{kind: "w"}))
    first = new().update(frame[:20], columns=["a"], **roles, **{kind: "w"})
    first.save(tmp_path / "state.cf")
    for resumed in (first.copy(), cf.load(tmp_path / "state.cf"), new() + first):
        with pytest.raises(ValueError, match=f"no column 'w'.*pass {kind}="):
            resumed.update(frame.drop(columns="w"), **roles)
        assert_allclose(read(resumed.update(frame[20:], **roles)), expected)
    for row in frame[20:].to_dict("records"):
        first.update_one(row, **{**roles, "y": row["y"]} if "y" in roles else roles)
    assert_allclose(read(first), expected)


def test_a_named_target_is_remembered(frame):
    fit = cf.Regression().update(frame[:9], "y", columns=["a"]).update(frame[9:]).fit()
    assert_allclose(fit.params, np.polyfit(frame.a, frame.y, 1)[::-1])


def test_removal_takes_the_remembered_weights(frame):
    rest = cf.Covariance().update(frame, columns=["a", "b"], aweights="w").remove(frame[:9])
    assert_allclose(rest.cov(), np.cov(frame[["a", "b"]][9:].T, aweights=frame.w[9:]))


def test_a_column_stands_for_the_weights_only_if_it_weighed_every_row(frame):
    parts = [cf.Regression().update(frame, "y", columns=["a"], aweights=w) for w in ("w", None)]
    with pytest.raises(ValueError, match="pass aweights="):
        sum(parts).fit().influence(frame)


def test_the_hat_diagonal_needs_the_weights_of_the_added_rows(frame):
    assert cf.Leverage().update(frame, columns=["a"], aweights="w").hat_diagonal(
        frame
    ).sum() == pytest.approx(2)
    from_array = cf.Leverage().update(frame, columns=["a"], aweights=frame.w)
    with pytest.raises(ValueError, match="pass aweights="):
        from_array.hat_diagonal(frame)
    assert from_array.hat_diagonal(frame, aweights=frame.w).sum() == pytest.approx(2)


def test_a_mapping_is_a_contrast(frame):
    fit = cf.ols(frame, "y", columns=["a", "b"])
    (_, a, b), v = fit.params, fit.cov_params().to_numpy()
    for contrast in (
        {"a": 1, "b": -1},
        pd.Series({"b": -1, "a": 1}),
        [{"a": 1, "b": -1}],
        pd.Series([0, 1, -1]),
    ):
        assert fit.f_test(contrast).fvalue == pytest.approx((a - b) ** 2 / (v[1, 1] + v[2, 2] - 2 * v[1, 2]))
    with pytest.raises(ValueError, match="no parameter 'typo'"):
        fit.f_test(pd.Series({"a": 1, "typo": -1, "b": 0}))


def test_a_mapping_of_categorical_columns_gives_their_base_levels(frame, tmp_path):
    options = {"columns": ["g"], "categorical": {"g": "r"}}
    means = frame.groupby("g").y.mean()
    cf.Regression().update(frame[:1], "y", **options).save(tmp_path / "state.cf")  # before any row has it
    resumed = cf.load(tmp_path / "state.cf").update(frame[1:])
    for fit in (
        cf.ols(frame, "y", **options),
        cf.ols(iter([frame[:2], frame[2:]]), "y", **options),
        resumed.fit(),
    ):
        assert fit.names == ["intercept", "g[p]", "g[q]", "g[s]"]
        assert_allclose(fit.params, [means["r"], *(means.drop("r") - means["r"])])
    with pytest.raises(ValueError, match="no row has the base level 'z'"):
        cf.ols(frame, "y", categorical={"g": "z"})
    with pytest.raises(ValueError, match="cannot become 'p'"):
        resumed.update(frame, categorical={"g": "p"})


@pytest.mark.parametrize("columns", [{"a", "b"}, {"a": "first"}])
def test_columns_without_an_order_or_with_values_are_refused(frame, columns):
    for call in (
        lambda: cf.cov(frame, columns=columns),
        lambda: cf.Regression().update(frame[["a", "b"]], frame.y).fit(columns=columns),
    ):
        with pytest.raises(TypeError, match="a list of columns"):
            call()


def test_a_seed_beside_given_folds_is_refused(frame):
    with pytest.raises(ValueError, match="seed="):
        cf.cross_validate(frame, "y", folds="g", seed=1)


@pytest.mark.parametrize("options", ["--aweights g --aweights w", "--y=a", "--intercept --no-intercept"])
def test_a_repeated_option_is_refused(frame, tmp_path, capsys, options):
    frame.to_csv(path := tmp_path / "rows.csv")
    assert run(["ols", str(path), "--y", "y", *options.split()]) == 2
    assert "more than once" in capsys.readouterr().err


def test_estimators_follow_attributes_that_are_assigned(rng):
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    for model in (LinearRegression().fit(X, y), Ridge().fit(X, y), Ridge()):
        model.coef_, model.intercept_ = np.array([3.0, 4.0]), 1.0
        assert_allclose(model.predict(X), 1 + X @ [3, 4])
    ours, theirs = PCA().fit(X), decomposition.PCA().fit(X)
    ours.components_ *= -1
    assert_allclose(ours.transform(X), -theirs.transform(X))
    ours, theirs = EmpiricalCovariance().fit(X), covariance.EmpiricalCovariance().fit(X)
    ours.location_ = theirs.location_ = np.ones(2)
    assert_allclose(ours.mahalanobis(X), theirs.mahalanobis(X))


def test_a_masked_out_is_unmasked():
    out = np.ma.masked_all(4)
    assert cf.leverage([0, 1, 2, 3], out=out) is out
    assert_allclose(out.filled(np.nan), [0.7, 0.3, 0.3, 0.7])


def test_an_arrow_tensor_is_read_in_its_logical_order(rng):
    # As in Arrow's format: logical dimension i is physical dimension permutation[i].
    stored = rng.normal(size=(5, 4, 3, 2))
    kind = pa.fixed_shape_tensor(pa.float64(), (4, 3, 2), permutation=[2, 0, 1])
    tensors = pa.ExtensionArray.from_storage(kind, pa.FixedSizeListArray.from_arrays(stored.ravel(), 24))
    assert_allclose(cf.mean(tensors), np.einsum("nijk->kij", stored).ravel() / 5)
    turned = stored[..., 0].copy().transpose(0, 2, 1)
    assert_allclose(cf.mean(pa.FixedShapeTensorArray.from_numpy_ndarray(turned)), turned.mean(axis=0).ravel())


def test_a_stored_index_can_be_asked_for_by_name(frame, tmp_path):
    indexed = frame[["a", "b", "y", "g"]].set_index(["a", "g"])
    indexed.to_parquet(tmp_path / "rows.parquet")
    for data in (pa.Table.from_pandas(indexed), tmp_path / "rows.parquet"):
        assert_allclose(cf.mean(data), indexed.mean())
        assert_allclose(cf.mean(data, columns=["a"]), [frame.a.mean()])
        fit = cf.ols(data, "y", columns=["a", "b"], cluster="g")
        assert_allclose(fit.bse, cf.ols(frame, "y", columns=["a", "b"], cluster="g").bse)
        assert_allclose(fit.predict(data), fit.predict(frame))


def test_only_what_can_be_an_index_is_dropped_from_a_csv_file(saved):
    assert_array_equal(cf.mean(saved(",a\n1.5,1\n7.25,2\n-3.5,3\n")), [1.75, 2])
    assert_array_equal(cf.mean(saved(",,a\nu,1,10\nu,2,20\nv,1,30\n")), [20])
