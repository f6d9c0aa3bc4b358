"""Compare random small problems with exact arithmetic: `python tests/support/exact_cases.py CASES`."""

import functools
import itertools
import operator

import numpy as np
import seeded

import chanford as cf
from least_squares_oracles import exact_fit
from oracles import covariance_error, exact_moments

DTYPES = ["f8", "f8", "f8", "f8", "f4", "f2", "i8", "i2", "u1", "?", ">f8"]
EPSILON = np.finfo(float).eps


def values(rng, rows, width):
    """Columns of any dtype, scale and offset that the documented limits allow."""
    dtype, noise = np.dtype(DTYPES[rng.integers(len(DTYPES))]), rng.normal(size=(rows, width))
    if dtype.kind != "f":
        offset = 2**50 if dtype.itemsize == 8 else 0
        return (noise > 0 if dtype.kind == "b" else rng.integers(offset, offset + 200, noise.shape)).astype(
            dtype
        )
    scales, offsets = {2: (1, 2), 4: (10, 5), 8: (60, 13)}[dtype.itemsize]
    if rng.random() < 0.2:
        noise = np.sort(noise, axis=0)
    if dtype.itemsize == 8 and rng.random() < 0.1:
        noise[rng.integers(rows)] *= 1e9
    noise += rng.integers(-1, 2, width) * 10 ** rng.uniform(0, offsets, width)
    return (noise * 10 ** rng.uniform(-scales, scales, width)).astype(dtype)


def laid_out(rng, X):
    """The same values with other strides."""
    match rng.integers(5):
        case 0:
            return np.asfortranarray(X)
        case 1:
            return X[::-1, ::-1].copy()[::-1, ::-1]
        case 2:
            return X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3]
        case 3:
            return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)
    return X


def some_weights(rng, rows, decades):
    weights = {}
    if rng.random() < 0.4:
        weights["fweights"] = rng.integers(np.arange(rows) < 2, 4)  # some rows are absent, but never all
    if rng.random() < 0.4:
        weights["aweights"] = 10 ** (rng.uniform(-decades, decades, rows) + rng.uniform(-20, 20))
    return weights


def in_parts(rng, kind, data, weights):
    """An accumulator of all the rows, which were split at random and merged in any order."""
    parts, count = [], len(data[0])
    for start, stop in itertools.pairwise(
        [0, *np.sort(rng.integers(count + 1, size=rng.integers(4))), count]
    ):
        rows = start if stop == start + 1 else slice(start, stop)
        update = kind().update_one if stop == start + 1 else kind().update
        parts.append(update(*(each[rows] for each in data), **{k: w[rows] for k, w in weights.items()}))
    return functools.reduce(operator.add, [parts[k] for k in rng.permutation(len(parts))])


def moments(rng):
    rows, width = rng.integers(2, rng.choice([10, 70, 600], p=[0.45, 0.5, 0.05])), rng.integers(1, 11)
    X, weights = laid_out(rng, values(rng, rows, width)), some_weights(rng, rows, 6)
    mean, exact = exact_moments(X, **weights)
    found = in_parts(rng, cf.Covariance, [X], weights)
    assert (error := covariance_error(found.cov(), exact)) <= 1e-14, error
    assert (abs(found.mean() - mean) <= EPSILON * abs(mean) + 1e-14 * np.sqrt(exact.diagonal())).all()
    variances = in_parts(rng, cf.Variance, [X], weights).var()
    assert (abs(variances - exact.diagonal()) <= 1e-14 * exact.diagonal()).all()


def groups(rng):
    rows, width = rng.integers(6, 70), rng.integers(1, 6)
    X, weights = laid_out(rng, values(rng, rows, width)), some_weights(rng, rows, 6)
    keys = rng.integers(0, 1 + 2 * (np.arange(rows) >= 2))
    found, cut = cf.GroupedCovariance(), rng.integers(1, rows)
    for part in (slice(cut), slice(cut, None)):
        found.update(X[part], by=keys[part], **{k: w[part] for k, w in weights.items()})
    exact = exact_moments(X[keys == 0], **{k: w[keys == 0] for k, w in weights.items()})[1]
    assert (error := covariance_error(found.cov()[0], exact)) <= 1e-14, error


def windows(rng):
    rows, width = rng.integers(3, 150), rng.integers(1, 6)
    X, window = laid_out(rng, values(rng, rows, width)), rng.integers(2, rows + 1)
    weights = {"aweights": 10 ** rng.uniform(-6, 6, rows)} if rng.random() < 0.4 else {}
    stop = rng.integers(window, rows + 1)
    part = slice(stop - window, stop)
    exact = exact_moments(X[part], **{k: w[part] for k, w in weights.items()})[1]
    assert (error := covariance_error(cf.rolling_cov(X, window, **weights)[stop - 1], exact)) <= 1e-14, error


def clocks(rng):
    """A window or a halflife by time and by key, for columns and for pairs with gaps."""
    rows, width = rng.integers(6, rng.choice([60, 900], p=[0.9, 0.1])), rng.integers(1, 6)
    X, times, keys = (
        values(rng, rows, width),
        rng.integers(0, 4, rows).cumsum(),
        rng.integers(0, rng.integers(1, 4), rows),
    )
    if X.dtype.kind == "f":
        X[rng.random(X.shape) < 0.1] = np.nan
    length, ages, is_rolling = int(rng.integers(2, 3 * rows)), times[-1] - times, rng.random() < 0.5
    decays, pair = (
        (keys == keys[-1]) * (ages < length if is_rolling else 0.5 ** (ages / length)),
        X[:, [0, -1]],
    )
    if (kept := (decays > 0) & ~np.isnan(pair.astype(float)).any(axis=1)).sum() < 2:
        return "empty"
    options, chunks = {"on": times, "by": keys}, np.split(laid_out(rng, X), np.sort(rng.integers(0, rows, 2)))
    exact = exact_moments(pair[kept], None, decays[kept])[1]
    found = (cf.rolling_cov if is_rolling else cf.ewm_cov)(chunks, length, nan_policy="pairwise", **options)[
        -1, 0, -1
    ]
    assert abs(found - exact[0, 1]) <= 1e-14 * np.sqrt(exact[0, 0]) * np.sqrt(exact[1, 1]), (found, exact)
    kept = (decays > 0) & ~np.isnan(pair[:, 0].astype(float))
    exact = exact_moments(pair[kept, 0], None, decays[kept])[1].item()
    found = (cf.rolling_var if is_rolling else cf.ewm_var)(chunks, length, nan_policy="omit", **options)[
        -1, 0
    ]
    assert abs(found - exact) <= 1e-14 * exact, (found, exact)
    return None


def effects(rng):
    """Absorbed effects give the slopes of explicit dummies."""
    rows = rng.integers(14, 30)
    x, y, first, second = (
        *rng.normal(size=(2, rows)) + 10.0 ** rng.integers(0, 10),
        *rng.integers(0, 3, (2, rows)),
    )
    design = np.c_[x, np.eye(3)[first][:, 1:], np.eye(3)[second][:, 1:]]
    if np.linalg.svd(design - design.mean(axis=0), compute_uv=False)[-1] < 0.1:
        return "dependent"
    exact = exact_fit(design, y, a := 10 ** rng.uniform(-2, 2, rows))[0][1]
    assert abs(cf.ols(x, y, absorb=[first, second], aweights=a).coef[0] - exact) <= 1e-11 * (1 + abs(exact))
    return None


def regression(rng):
    """QR's error in standardised coefficients is of the order of epsilon times the condition, squared."""
    rows, width = rng.integers(12, 40), rng.integers(1, 4)
    X, weights = laid_out(rng, values(rng, rows, width)), some_weights(rng, rows, 2)
    y = values(rng, rows, 1)[:, 0]
    mean, exact = exact_moments(np.c_[X.astype(float), y], **weights)
    spread = np.sqrt(exact.diagonal())
    resolution = np.finfo(X.dtype if X.dtype.kind == "f" else float).eps * abs(mean[:-1])
    if not spread.all():
        return "constant"
    smallest = np.linalg.eigvalsh((exact / np.outer(spread, spread))[:-1, :-1])[0]
    if smallest < 1e-6 or (np.sqrt(smallest) * spread[:-1] < 30 * resolution).any():
        return "dependent"
    w = weights.get("fweights", np.ones(rows)).astype(int)
    precisions = weights["aweights"].repeat(w) if "aweights" in weights else None
    coef = exact_fit(X.repeat(w, axis=0), y.repeat(w), precisions)[0][1:] * spread[:-1] / spread[-1]
    for fit in (cf.ols(X, y, **weights), in_parts(rng, cf.Regression, [X, y], weights).fit()):
        error = abs(fit.coef * spread[:-1] / spread[-1] - coef).max()
        assert error <= 1e-14 * (1 + abs(coef).max()) / smallest, (error, smallest)
    return None


def check(seed):
    """Errors are as documented, whatever the shape, dtype, strides, weights, scale or split."""
    rng = np.random.default_rng(seed)
    feature = (moments, moments, clocks, clocks, effects, groups, windows, regression)[seed % 8]
    return feature(rng) or feature.__name__


if __name__ == "__main__":
    seeded.run(check)
