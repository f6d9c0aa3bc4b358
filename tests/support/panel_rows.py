"""A small panel, what R's fixest 0.14.2 makes of it, and its fit with explicit dummies."""

import numpy as np
import pandas as pd


def make_panel(rows=900):
    rng = np.random.default_rng(5)
    keys = {
        name: rng.integers(0, size, rows) for name, size in {"worker": 260, "firm": 40, "year": 6}.items()
    }
    frame, (a, b, e) = pd.DataFrame(keys | {"w": rng.uniform(0.5, 2, rows)}), rng.normal(size=(3, rows))
    frame = frame.assign(a=a + frame.firm / 20, b=b, y=a - 2 * b + np.sin(frame.worker) + e * (1 + abs(a)))
    return frame.assign(region=frame.firm // 4, x=frame.a + b / 2 + frame.y / 10, z=b + np.sin(frame.w * 9))


PANEL = make_panel()


AB = {"columns": ["a", "b"]}


# feols: nobs, and the estimate, error and p-value of a; then R^2, adjusted and within.
FIXEST = [
    (
        {"absorb": ["worker", "firm"]},
        [
            869,
            1.10269882171,
            0.0765383724009,
            1.17867417064e-40,
            0.722559978996,
            0.600633601606,
            0.590271865184,
        ],
    ),
    (
        {"absorb": ["worker", "firm", "year"], "cov_type": "HC1", "aweights": "w"},
        [
            869,
            1.02099898904,
            0.0929293779621,
            1.05034771156e-25,
            0.734015342007,
            0.613921934551,
            0.597668757462,
        ],
    ),
    (
        {"absorb": ["worker", "firm"], "cluster": "region"},
        [869, 1.10269882171, 0.0895751329789, 6.193057052e-07],
    ),
    ({"absorb": "worker", "cluster": "worker"}, [869, 0.848366145978, 0.0744204199706, 4.86061186056e-24]),
    (
        {"absorb": ["worker", "firm", "year"], "cluster": ["worker", "region"]},
        [869, 1.08740705466, 0.0922952856455, 9.00111580654e-07],
    ),
    (
        {"absorb": [("firm", "year")], "cluster": "firm"},
        [886, 1.03046027276, 0.107632254349, 8.65392090595e-12],
    ),
    ({"cluster": ["worker", "firm"]}, [900, 0.801243573863, 0.0839411616714, 9.39917509077e-12]),
]


def with_dummies(frame, effects, weights=1.0):
    design = np.hstack([frame[["a", "b"]], *(pd.get_dummies(frame[name], dtype=float) for name in effects)])
    basis, spreads, _ = np.linalg.svd(design * np.sqrt(np.reshape(weights, (-1, 1))), full_matrices=False)
    leverage = np.square(basis[:, spreads > 1e-9]).sum(axis=1)
    spread = np.linalg.pinv(design * np.sqrt(np.reshape(weights, (-1, 1))), 1e-11) * np.sqrt(weights)
    return spread[:2], frame.y.to_numpy() - design @ (spread @ frame.y.to_numpy()), leverage
