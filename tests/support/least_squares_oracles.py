"""Least squares in exact arithmetic, and deletion diagnostics by refitting. Nothing here imports chanford."""

import numpy as np

from oracles import fractions


def design(X, intercept=True):
    X = np.asarray(X, float).reshape(len(X), -1)
    return np.column_stack([np.ones(len(X)), X]) if intercept else X


def solve_exactly(matrix, right):
    """Gauss-Jordan elimination, for a positive definite matrix of fractions."""
    table = np.column_stack([matrix, right])
    for k in range(len(table)):
        table[k] /= table[k, k]
        for i in range(len(table)):
            if i != k:
                table[i] -= table[i, k] * table[k]
    return table[:, len(table) :]


def exact_fit(X, y, weights=None, intercept=True, ridge=0):
    """The params, the sum of squared residuals and the diagonal of (X'WX)^-1, each rounded once."""
    A, y = fractions(design(X, intercept)), fractions(y)
    w = fractions(np.ones(len(A)) if weights is None else weights)
    penalty = fractions(np.diag([0.0] * intercept + [ridge] * (A.shape[1] - intercept)))
    solved = solve_exactly(
        (A.T * w) @ A + penalty, np.column_stack([(A.T * w) @ y, fractions(np.eye(A.shape[1]))])
    )
    residuals = y - A @ solved[:, 0]
    return solved[:, 0].astype(float), float(w @ residuals**2), solved[:, 1:].diagonal().astype(float)


def digits(actual, exact):
    """The correct digits of the worst entry."""
    exact = np.asarray(exact, float)
    return -np.log10(max(np.max(np.abs(actual - exact) / np.abs(exact)), 1e-16))


def refit_without_each_row(X, y, precisions, intercept=True):
    """Every influence measure from its definition."""
    root = np.sqrt(precisions)
    A, b = design(X, intercept) * root[:, None], y * root
    n, p = A.shape

    def fit(rows):
        params = np.linalg.lstsq(A[rows], b[rows])[0]
        scale = ((b[rows] - A[rows] @ params) ** 2).sum() / (rows.sum() - p)
        return params, scale, np.linalg.inv(A[rows].T @ A[rows])

    params, scale, inverse = fit(np.ones(n, bool))
    table = []
    for i in range(n):
        other, other_scale, other_inverse = fit(np.arange(n) != i)
        leverage, change, residual = A[i] @ inverse @ A[i], params - other, b[i] - A[i] @ params
        table.append(
            {
                "leverage": leverage,
                "residuals": residual / root[i],
                "standardized": residual / np.sqrt(scale * (1 - leverage)),
                "studentized": (b[i] - A[i] @ other)
                / np.sqrt(other_scale * (1 + A[i] @ other_inverse @ A[i])),
                "press_residuals": (b[i] - A[i] @ other) / root[i],
                "cooks_distance": ((A @ change) ** 2).sum() / (p * scale),
                "dffits": A[i] @ change / np.sqrt(other_scale * leverage),
                "dfbetas": change / np.sqrt(other_scale * inverse.diagonal()),
                "covratio": np.linalg.det(other_scale * other_inverse) / np.linalg.det(scale * inverse),
            }
        )
    return {name: np.array([row[name] for row in table]) for name in table[0]}


def exact_sandwich(X, y, kind, groups, lags):
    """Standard errors from the textbook formula, with a weight for each pair of scores."""
    A, n = fractions(design(X)), len(y)
    spread = solve_exactly(A.T @ A, A.T)
    residuals = fractions(y) - A @ (spread @ fractions(y))
    scores = spread * (residuals / (1 - (A * spread.T).sum(axis=1)) if kind == "HC3" else residuals)
    pairs, factor = np.eye(n, dtype=int), 1.0
    if kind == "HAC":
        pairs, factor = np.maximum(lags + 1 - abs(np.arange(n)[:, None] - np.arange(n)), 0), 1 / (lags + 1)
    elif kind == "cluster":
        pairs, count = (groups[:, None] == groups).astype(int), len(set(groups))
        factor = count / (count - 1) * (n - 1) / (n - A.shape[1])
    return np.sqrt(factor * (scores @ pairs.astype(object) * scores).sum(axis=1).astype(float))
