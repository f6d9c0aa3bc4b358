"""Why Welford: how four ways to compute a covariance err as the rows grow. Draws why_welford.png.

In each row x and y are both m + 1 or both m - 1, at random. If the first n signs add up to s, the
covariance with ddof=0 is exactly 1 - (s / n)^2.
"""

import numpy as np
from matplotlib.figure import Figure
from numba import njit

import chanford as cf

MEANS = (1e5, 1e6)
EXACT = 1e-17  # where an error of 0 is drawn


@njit
def kahan_add(total, lost, term):
    term -= lost
    rounded = total + term
    return rounded, (rounded - total) - term


@njit
def from_sums(x, y, counts, compensated):
    """mean(x y) - mean(x) mean(y). However exact the sums are, the subtraction cancels their digits."""
    sums, lost, results = np.zeros(3), np.zeros(3), np.empty(len(counts))
    for k, count in enumerate(counts):
        for i in range(counts[k - 1] if k else 0, count):
            for j, term in enumerate((x[i], y[i], x[i] * y[i])):
                sums[j], lost[j] = kahan_add(sums[j], lost[j] if compensated else 0.0, term)
        results[k] = (sums[2] - sums[0] * sums[1] / count) / count
    return results


@njit
def textbook_welford(x, y, counts):
    """Only differences from the running mean are multiplied, but that mean is rounded at every step."""
    mean_x = mean_y = scatter = 0.0
    results = np.empty(len(counts))
    for k, count in enumerate(counts):
        for i in range(counts[k - 1] if k else 0, count):
            delta = x[i] - mean_x
            mean_x += delta / (i + 1)
            mean_y += (y[i] - mean_y) / (i + 1)
            scatter += delta * (y[i] - mean_y)
        results[k] = scatter / count
    return results


def chanford(x, y, counts):
    """Welford's method on blocks, with the mean and the sums held as pairs of doubles."""
    accumulator, parts = cf.Covariance(), zip(np.split(x, counts)[:-1], np.split(y, counts)[:-1], strict=True)
    return np.array([accumulator.update(np.column_stack(part)).cov(ddof=0)[0, 1] for part in parts])


METHODS = {
    "Naive sums": lambda x, y, counts: from_sums(x, y, counts, False),
    "Kahan sums": lambda x, y, counts: from_sums(x, y, counts, True),
    "Textbook Welford": textbook_welford,
    "chanford": chanford,
}


def main(rows=10_000_000):
    signs = np.random.default_rng(0).choice([-1, 1], rows)
    counts = np.unique(np.geomspace(10, rows, 120).astype(int))
    exact = (counts**2 - signs.cumsum()[counts - 1] ** 2) / counts**2
    figure, worst = Figure(figsize=(10, 4.5), layout="constrained"), {}
    for axes, mean in zip(figure.subplots(1, 2, sharey=True), MEANS, strict=True):
        x = mean + signs
        for size, (name, method) in zip((7, 4, 4, 4), METHODS.items(), strict=True):
            errors = abs(method(x, x, counts) / exact - 1)
            axes.loglog(
                counts, np.maximum(errors, EXACT), "o", markersize=size, markeredgewidth=0, label=name
            )
            worst[name, mean] = errors.max()
            print(f"m = {mean:.0e}  {name:17} worst relative error {errors.max():.0e}")
        axes.set(title=f"x = y = {mean:,.0f} ± 1", xlabel="Rows")
        axes.grid(alpha=0.3)
    powers = range(-15, 3, 3)
    left = figure.axes[0]
    left.set_yticks([EXACT, *(10.0**k for k in powers)], ["exact", *(f"$10^{{{k}}}$" for k in powers)])
    left.set_ylabel("Relative error of the covariance")
    left.legend(loc="upper left")
    figure.savefig("why_welford.png", dpi=120)
    print("Wrote why_welford.png")
    return worst


if __name__ == "__main__":
    main()
