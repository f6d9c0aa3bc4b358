import runpy
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from numpy.testing import assert_allclose

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def test_why_welford():
    worst = example("why_welford")["main"](rows=200_000)
    assert (
        worst["Naive sums", 1e6]
        > 0.1
        > worst["Kahan sums", 1e6]
        > 1e-6
        > worst["Textbook Welford", 1e6]
        > 1e-13
    )
    assert max(worst["chanford", 1e5], worst["chanford", 1e6]) <= 1e-15
    assert Path("why_welford.png").exists()


def test_diabetes():
    fit, scores, slopes = example("diabetes")["main"]()
    assert round(fit.rsquared, 3) == 0.518
    assert 0.4 < scores[0] < fit.rsquared
    moves = abs(slopes.diff().iloc[1])
    assert moves["squares"] > 20 * max(moves["Huber"], moves["absolute"])
    assert Path("diabetes.png").exists()


def test_larger_than_memory():
    merged, whole, worst = example("larger_than_memory")["main"](gib=1 / 64)
    assert merged.nobs == 2**17
    assert_allclose(merged.params, [100, *range(1, 16)], atol=0.02)
    assert_allclose(merged.params, whole.params, rtol=1e-12)
    assert worst[0] == 2**17 // 3


def test_sparse_counts():
    assert example("sparse_counts")["main"](cells=3000, genes=4000) > 0.99


def test_linear_tree(rng):
    tree = example("linear_tree")
    assert tree["main"](rows=2000) == (2, pytest.approx(0.3, abs=0.01))

    def ssr(rows):
        return np.linalg.lstsq(np.c_[np.ones(rows.sum()), X[rows]], y[rows])[1].item()

    X, y = rng.standard_normal((60, 2)), rng.standard_normal(60)
    lefts = [values <= cut for values in X.T for cut in np.sort(values)[19:-20]]
    assert_allclose(tree["best_split"](X, y)[2], min(ssr(left) + ssr(~left) for left in lefts))
