import io
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.special import ndtri

import chanford as cf
from chanford import plot
from chanford.models.least_squares.sketches import sketch_of

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def problem(rng, rows):
    X = rng.standard_normal((rows, 2))
    return X, X.sum(axis=1) + rng.standard_normal(rows)


def dots(axes):
    return np.asarray(axes.collections[0].get_offsets())


def texts(axes):
    return [text.get_text() for text in axes.texts]


def render(figure):
    figure.savefig(io.BytesIO(), dpi=30)


def test_each_panel_shows_what_statsmodels_computes(rng):
    import statsmodels.api as sm

    X, y = problem(rng, 60)
    theirs = sm.OLS(y, sm.add_constant(X)).fit()
    influence = theirs.get_influence()
    standardized = influence.resid_studentized_internal
    by_fit, by_row, normal, by_leverage = plot.diagnostics(cf.ols(X, y), X, y).axes
    assert_allclose(dots(by_fit), np.c_[theirs.fittedvalues, theirs.resid])
    assert_allclose(dots(by_row), np.c_[np.arange(60), theirs.resid])
    assert_allclose(dots(normal), np.c_[ndtri((np.arange(60) + 0.5) / 60), np.sort(standardized)])
    assert_allclose(dots(by_leverage), np.c_[influence.hat_matrix_diag, standardized])
    assert texts(by_leverage) == [str(row) for row in np.argsort(-influence.cooks_distance[0])[:3]]
    for contour in by_leverage.lines[1:]:
        h, r = contour.get_xydata()[:100].T
        assert_allclose(r**2 * h / (3 * (1 - h)), float(contour.get_label()))


def test_dense_data_is_binned_and_outliers_keep_their_dots(rng):
    X, y = problem(rng, 200_000)
    y[[5, 150_000]] += [40, -25]
    fit = cf.ols(X, y)
    by_row = plot.diagnostics(fit, X, y, label=0).axes[1]
    assert len(dots(by_row)) < 3000
    assert by_row.images[0].get_array().data.sum() == len(X)
    for row in (5, 150_000):
        assert (abs(dots(by_row) - [row, fit.residuals(X, y)[row]]) < [1200, 0.6]).all(axis=1).any()


def test_binned_quantiles_and_trend_follow_the_rows(rng):
    X, y = problem(rng, 50_000)
    y += X.sum(axis=1) ** 2
    influence = cf.ols(X, y).influence(X, y)
    sketch, ordered = sketch_of(influence, 3), np.sort(influence.standardized)
    assert_allclose(sketch.residuals.repeat(sketch.frequencies.astype(int)), ordered, atol=1e-3)
    assert sketch.labels == list(influence.top(3)["row"])
    fitted, residuals = sketch.trend(0)
    assert_allclose(residuals[2:-2], (fitted[2:-2] - 2) ** 2 - 2, atol=0.7)


@pytest.mark.parametrize("rows", [50, 5000])
def test_files_weights_and_missing_rows(rng, tmp_path, rows):
    X, y = problem(rng, rows)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y, "f": np.arange(rows) % 3})
    frame.loc[[1, 20], "y"] = np.nan, 50
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    fit = cf.ols(path, "y", fweights="f", nan_policy="omit")
    sketch = sketch_of(fit.influence(path), 1)
    assert sketch.survey.count == (frame.f > 0).sum() - 1
    assert sketch.frequencies.sum() == fit.nobs
    assert texts(plot.diagnostics(fit, path, label=1).axes[3]) == ["20"]


def test_categorical_columns(rng):
    X, y = problem(rng, 40)
    frame = pd.DataFrame({"x": X[:, 0], "y": y, "site": pd.Categorical(list("uvwu") * 10)})
    fit = cf.ols(frame, "y")
    assert_allclose(
        dots(plot.diagnostics(fit, frame).axes[0]), np.c_[fit.predict(frame), fit.residuals(frame)]
    )


def test_labels_stay_text(rng):
    X, y = problem(rng, 10)
    frame = pd.DataFrame(np.c_[X, y], columns=["$a_$", r"$\b$", "y"], index=[f"$_{k}_$" for k in range(10)])
    figure = plot.diagnostics(cf.ols(frame, "y"), frame)
    assert set(texts(figure.axes[0])) < set(frame.index)
    render(figure)
    render(figure := plot.correlation(frame.cov()))
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == list(frame.columns)


def test_what_cannot_be_drawn_is_said():
    x, y = [0, 0, 0, 1], [1, 2, 6, 9]
    assert "1 of leverage 1" in plot.diagnostics(cf.ols(x, y), x, y).axes[3].get_xlabel()
    render(figure := plot.diagnostics(cf.ols([0, 1], [1, 1]), [0, 1], [1, 1]))
    assert "no standardized residuals" in texts(figure.axes[2])[0]


@pytest.mark.parametrize("columns", [3, 100])
def test_heat_map_holds_the_correlations(rng, columns):
    X = rng.standard_normal((50, columns))
    X[:, 0] = 1
    for given in (cf.Covariance().update(X), cf.cov(X), cf.corr(X)):
        shown = plot.correlation(given).axes[0].images[0].get_array()
        assert shown.mask[0].all()
        assert_allclose(shown[1:, 1:], np.corrcoef(X[:, 1:].T), atol=1e-14)


def test_bad_input(rng, monkeypatch):
    X, y = problem(rng, 10)
    with pytest.raises(TypeError, match="takes a Fit"):
        plot.diagnostics(cf.Regression().update(X, y), X, y)
    with pytest.raises(ValueError, match="no rows"):
        plot.diagnostics(cf.ols(X, y), X[:0], y[:0])
    for data in (X, X[:2] ** 2):
        with pytest.raises(ValueError, match=r"Covariance\(\).update"):
            plot.correlation(data)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"chanford\[plot\]"):
        plot.correlation(np.eye(2))
