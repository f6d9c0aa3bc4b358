"""The accumulators behind the state files in this folder. Run this to write those that are missing.

The files stand for what users have on disk, so none is ever rewritten: a new format gets a new folder.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import chanford as cf

FOLDER = Path(__file__).parent / "format-4"

X = np.array([[(3 * i * i + i) % 7, (5 * i) % 11 / 4] for i in range(12)]) + np.array([1e9, 0])
y = np.arange(12) % 5 / 8
Y = np.cos(np.outer(y, np.arange(1, 21)))
KEYS = np.array(["north", "süd"] * 6)
FRAME = pd.DataFrame({"a": X[:, 1], "y": y, "w": 1 + y})


def _named():
    covariance = cf.Covariance()
    for a, b in X:
        covariance.update_one({"größe": a, ("b", 2): b})
    return covariance


def _categorical():
    regression = cf.Regression()
    for x, key, target in zip(X[:, 1], KEYS, y, strict=True):
        regression.update_one({"region": key, "x": x}, target, categorical=["region"])
    return regression


def _window():
    window = cf.Window(cf.Covariance(), updates=3)
    for rows in np.split(X, 6)[:5]:
        window.update(rows)
    return window


EXAMPLES = {
    "empty": lambda: cf.Covariance(nan_policy="omit"),
    "variance": lambda: cf.Variance(nan_policy="omit").update(np.where(X == 0, np.nan, X)),
    "variance-halflife": lambda: cf.Variance(halflife=3).update(X),
    "covariance-named": _named,
    "covariance-picked": lambda: cf.Covariance().update(X, columns=[1, 0]),
    "covariance-removed": lambda: cf.Covariance().update(X).remove(X[:3]),
    "regression": lambda: cf.Regression().update(X, y.astype(np.float32), aweights=1 + y),
    "regression-categorical": _categorical,
    "regression-named": lambda: cf.Regression().update(FRAME, "y", columns=["a"], aweights="w"),
    "regression-halflife": lambda: cf.Regression(halflife=3).update(X, y),
    "regression-timed": lambda: cf.Regression(halflife="3D").update(X, y, on=np.arange(12).astype("M8[D]")),
    "covariance-pairwise": lambda: cf.Covariance("pairwise", halflife=3).update(FRAME[["a"]]).update(FRAME),
    "regression-targets": lambda: cf.Regression().update(X, Y),
    "higher-moments": lambda: cf.HigherMoments().update(X),
    "variance-grid": lambda: cf.Variance().update(xr.DataArray(X, {"t": range(12), "v": [5, 7]}), dim="t"),
    "grouped-variance": lambda: cf.GroupedVariance().update(X, by=pd.Categorical(KEYS, ["süd", "north"])),
    "leverage": lambda: cf.Leverage(intercept=False).update(X),
    "window": _window,
    "grouped-covariance": lambda: cf.GroupedCovariance().update(X, by=KEYS),
    "grouped-regression": lambda: cf.GroupedRegression().update(X, y, by=KEYS),
}

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, make in EXAMPLES.items():
        if not (path := FOLDER / f"{name}.cf").exists():
            make().save(path)
