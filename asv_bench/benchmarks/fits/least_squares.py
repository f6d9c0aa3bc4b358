"""`ols`, `leverage` and influence."""

import numpy as np

import chanford as cf

from ..conventions import DIGITS, EXTRA_MIB, digits, extra_mib, peer, sample, times_faster, tracks


def problem(columns, mib=256):
    X = sample(columns, mib)
    return X, X @ np.linspace(1, 2, columns) + 1 + np.random.default_rng(1).standard_normal(len(X))


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def numpy_leverage(A):
    whitened = A @ np.linalg.inv(np.linalg.cholesky(A.T @ A)).T
    return np.einsum("ij,ij->i", whitened, whitened)


class Width:
    """The peers get their column of ones ready made. Our times include the standard errors."""

    params, param_names = ((8, 32, 128, 512),), ("columns",)

    def setup(self, columns):
        self.X, self.y = problem(columns)

    def ols(self):
        return cf.ols(self.X, self.y).bse

    def time_ols(self, columns):
        self.ols()

    def time_leverage(self, columns):
        cf.leverage(self.X)

    def peakmem_ols(self, columns):
        self.ols()

    @tracks("`ols` against `np.linalg.lstsq`")
    def track_against_lstsq(self, columns):
        A = with_ones(self.X)
        return times_faster(self.ols, lambda: np.linalg.lstsq(A, self.y))

    @tracks("`ols` against `np.linalg.lstsq`, with two columns equal to within 1e-6")
    def track_nearly_collinear(self, columns):
        self.X[:, 1] = self.X[:, 0] + 1e-6 * self.X[:, 1]
        return self.track_against_lstsq(columns)

    @tracks("`ols` against the normal equations, `solve(A.T @ A, A.T @ y)`")
    def track_against_normal_equations(self, columns):
        A = with_ones(self.X)
        return times_faster(self.ols, lambda: np.linalg.solve(A.T @ A, A.T @ self.y))

    @tracks("`leverage` against Cholesky, inverse, product and row norms in NumPy")
    def track_leverage(self, columns):
        A = with_ones(self.X)
        return times_faster(lambda: cf.leverage(self.X), lambda: numpy_leverage(A))


class Small:
    @tracks("`ols` on 100 x 8 against scikit-learn's `LinearRegression.fit`")
    def track_ols(self):
        X, y = (values[:100] for values in problem(8, 1))
        model = peer("sklearn.linear_model").LinearRegression
        return times_faster(lambda: cf.ols(X, y).bse, lambda: model().fit(X, y))

    @tracks("The influence table for 2,000 x 8 against statsmodels' `summary_frame`")
    def track_influence_table(self):
        X, y = (values[:2000] for values in problem(8, 1))
        ours, theirs = cf.ols(X, y), peer("statsmodels.api").OLS(y, with_ones(X)).fit()
        return times_faster(
            lambda: ours.influence(X, y).to_frame(), lambda: theirs.get_influence().summary_frame()
        )

    @tracks("`ols` on Wampler's first polynomial", unit=DIGITS)
    def track_digits(self):
        X = np.arange(21.0)[:, None] ** np.arange(1, 6)
        return digits(np.abs(cf.ols(X, 1 + X.sum(axis=1)).params - 1).max())


class Memory:
    @tracks("Memory for `ols` and the ten most influential rows of 256 MiB, 8 columns", unit=EXTRA_MIB)
    def track_ols_and_top(self):
        table = sample(9)
        X, y = table[:, :8], table[:, 8]

        def run(rows):
            cf.ols(X[:rows], y[:rows]).influence(X[:rows], y[:rows]).top(10)

        run(5000)
        return extra_mib(lambda: run(len(X)))
