"""The best split for a tree with a linear model in each leaf, from chanford's kernels in compiled code.

With the rows in the order of one column, a sweep from each end gives the residual sum of squares on
that side of every threshold. Each row costs one update and one small solve, and nothing is refitted.
"""

import numpy as np
from numba import njit

import chanford as cf
from chanford import kernels


@njit
def running_ssr(X, y, order):
    """The residual sum of squares of the fit to the first 1, 2, ... rows of `order`."""
    state, workspace = kernels.new_regression(X.shape[1]), kernels.new_workspace(X.shape[1])
    params, ssr = np.empty(1 + X.shape[1]), np.empty(len(order))
    for k, row in enumerate(order):
        if not kernels.update_regression(state, X[row], y[row]):
            raise ValueError("the data has NaN or infinity")
        ssr[k] = kernels.solve_regression(state, params, workspace)
    return ssr


def best_split(X, y, least_rows=20):
    """The column and threshold whose two leaves leave the least sum of squares, and that sum."""
    best = np.inf, -1, np.nan
    for column, values in enumerate(X.T):
        order = np.argsort(values)
        left, right = running_ssr(X, y, order), running_ssr(X, y, order[::-1].copy())[::-1]
        cuts = np.arange(least_rows, len(X) - least_rows + 1)  # the first row on the right
        cuts = cuts[values[order[cuts - 1]] < values[order[cuts]]]
        if len(cuts):
            cut = cuts[np.argmin(left[cuts - 1] + right[cuts])]
            best = min(best, (left[cut - 1] + right[cut], column, values[order[cut - 1 : cut + 1]].mean()))
    ssr, column, threshold = best
    return column, threshold, ssr


def main(rows=50_000):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (rows, 4))
    y = np.where(X[:, 2] < 0.3, 1 + 2 * X[:, 0], 3 * X[:, 1] - X[:, 0]) + 0.1 * rng.standard_normal(rows)

    column, threshold, ssr = best_split(X, y)
    print(f"Split column {column} at {threshold:.3f}")
    print(f"The sum of squares falls from {cf.ols(X, y).ssr:,.0f} to {ssr:,.0f}")
    leaves = cf.GroupedRegression().update(X, y, by=X[:, column] > threshold).fit()
    for side, params in zip(("left", "right"), leaves.params, strict=True):
        print(f"{side:>6} leaf: {params.round(2) + 0.0}")
    return column, threshold


if __name__ == "__main__":
    main()
