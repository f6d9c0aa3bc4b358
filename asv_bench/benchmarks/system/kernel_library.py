"""The public kernels, called from compiled code."""

import numpy as np
from numba import njit

import chanford as cf
from chanford import kernels

from ..conventions import COST, sample, times_faster, times_the_cost, tracks


@njit
def row_by_row(X):
    state, out = kernels.new_covariance(X.shape[1]), np.empty((X.shape[1], X.shape[1]))
    for i in range(len(X)):
        kernels.update_covariance(state, X[i])
    kernels.read_covariance(state, out)
    return out


@njit
def textbook_welford(X):
    width = X.shape[1]
    mean, delta, scatter = np.zeros(width), np.empty(width), np.zeros((width, width))
    for n in range(len(X)):
        for j in range(width):
            delta[j] = X[n, j] - mean[j]
            mean[j] += delta[j] / (n + 1)
        for i in range(width):
            for j in range(i, width):
                scatter[i, j] += delta[i] * (X[n, j] - mean[j])
    return scatter / (len(X) - 1)


class Step:
    def setup(self):
        self.X = sample(8, mib=1)
        row_by_row(self.X)

    def time_update_covariance(self):
        row_by_row(self.X)

    @tracks("`kernels.update_covariance` on 8 columns, in a compiled loop, against `update_one` from Python")
    def track_against_python(self):
        rows, c = list(self.X), cf.Covariance().update(self.X).update_one(self.X[0])
        return times_faster(self.time_update_covariance, lambda: [c.update_one(row) for row in rows])

    @tracks("The same loop against the textbook's Welford step, which has no weights or compensation", COST)
    def track_against_textbook(self):
        return times_the_cost(self.time_update_covariance, lambda: textbook_welford(self.X))
