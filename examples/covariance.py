"""The covariance of a large array far from the origin: split, merged, and set beside NumPy's."""

import timeit

import numpy as np

import chanford as cf

ROWS, COLUMNS, PARTS, OFFSET = 1_000_000, 32, 4, 1e12


def split_and_merge(X):
    """Each part could come from another file, process or machine."""
    parts = [cf.Covariance().update(part) for part in np.array_split(X, PARTS)]
    return sum(parts).cov()


def exact_covariance(counts):
    """Python's integers make this exact up to the last division. The product stays below 2^53."""
    products = (counts.T @ counts).astype(np.int64).astype(object)
    sums = counts.sum(axis=0).astype(np.int64).astype(object)
    return ((ROWS * products - np.outer(sums, sums)) / (ROWS * (ROWS - 1))).astype(float)


def main():
    # Whole multiples of 1/1024 survive the offset unrounded, so the right answer is known.
    counts = np.rint(1024 * np.random.default_rng(0).standard_normal((ROWS, COLUMNS)))
    exact = exact_covariance(counts) / 1024**2
    scale = np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))
    X = OFFSET + counts / 1024

    print(f"{ROWS:,} rows x {COLUMNS} columns ({X.nbytes >> 20} MiB), with mean {OFFSET:g} and spread 1.")
    print("The first run compiles the kernels, which is not timed.\n")
    print(f"{'':26}{'time':>11}{'error':>10}")
    contestants = {
        f"chanford, {PARTS} parts merged": lambda: split_and_merge(X),
        "np.cov": lambda: np.cov(X, rowvar=False),
    }
    for name, covariance in contestants.items():
        error = (abs(covariance() - exact) / scale).max()
        seconds = min(timeit.repeat(covariance, number=1, repeat=7))
        print(f"{name:26}{1000 * seconds:8.1f} ms{error:10.0e}")


if __name__ == "__main__":
    main()
