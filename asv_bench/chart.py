"""Draw the chart of speed beside the peers from asv's latest results, into docs/speed.svg or a given path."""

import itertools
import math
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from table import figure, latest_run

TIMES = "\N{MULTIPLICATION SIGN}"

# Each bar: the work, the peer, the benchmark and its parameters.
BARS = [
    ("Covariance, 1M x 32", "np.cov", "covariance.Width.track_against_numpy", "32"),
    ("Covariance, 1M x 32", "X.T @ X, uncentred", "covariance.Width.track_against_gram", "32"),
    ("Covariance, 66k x 512", "X.T @ X, uncentred", "covariance.Width.track_against_gram", "512"),
    ("Least squares, 1M x 32", "np.linalg.lstsq", "least_squares.Width.track_against_lstsq", "32"),
    (
        "Least squares, 1M x 32",
        "normal equations",
        "least_squares.Width.track_against_normal_equations",
        "32",
    ),
    ("Leverage, 1M x 32", "NumPy, by Cholesky", "least_squares.Width.track_leverage", "32"),
    ("PCA, 1M x 32", "scikit-learn", "estimators.Namesake.track_fit", "PCA"),
    ("Huber regression, 100k x 8", "statsmodels", "robust.Peers.track_huber"),
    ("Quantile regression, 100k x 8", "statsmodels", "robust.Peers.track_quantreg"),
    ("Rolling covariance, 100k x 8", "numbagg", "windows.Rolling.track_cov_against_numbagg"),
    ("Rolling regression, 100k x 8", "polars-ols", "windows.Rolling.track_ols_against_polars"),
    ("2,000 regressions by group", "polars-ols", "groups.Groups.track_against_polars"),
]


def ratio(run, name, *case):
    """The tracked figure for one combination of parameters, or NaN if it was not measured."""
    result = dict(zip(run["result_columns"], run["results"].get(name) or (), strict=False))
    params = ([value.strip("'") for value in values] for values in result.get("params", ()))
    found = dict(zip(itertools.product(*params), result.get("result") or (), strict=False))
    return found.get(case) or math.nan


def draw(run):
    bars = [(work, peer, ratio(run, *benchmark)) for work, peer, *benchmark in BARS]
    for work, peer, value in bars:
        if math.isnan(value):
            print(f"Left out, for want of a result: {work} against {peer}", file=sys.stderr)
    if not (bars := [bar for bar in bars if not math.isnan(bar[2])]):
        sys.exit("None of the chart's benchmarks has a result. Run `make ratios`.")
    works, peers, values = zip(*bars, strict=True)

    chart = Figure(figsize=(8.5, 0.9 + 0.3 * len(bars)), layout="constrained")
    axes, rows, machine = chart.subplots(), range(len(bars)), run["params"]
    axes.barh(rows, [value - 1 for value in values], height=0.65, left=1, color="#2b6a9e")
    for row, peer, value in zip(rows, peers, values, strict=True):
        text = f"{figure(value)}{TIMES}  vs {peer}"
        axes.annotate(text, (max(value, 1), row), (5, 0), textcoords="offset points", va="center")
    axes.set(
        xscale="log", xlim=(min(1, 0.9 * min(values)), max(values) ** 1.4 * 1.5), ylim=(len(bars) - 0.5, -0.5)
    )
    axes.set_title("Times faster than each peer, on the same data and cores", loc="left", weight="bold")
    axes.set_xlabel(f"Logarithmic scale. {machine['cpu']}, {machine['num_cpu']} cores.", color="#666666")
    axes.set_yticks(rows, works)
    axes.xaxis.set_major_formatter("{x:g}" + TIMES)
    axes.tick_params(which="minor", labelbottom=False)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right"]].set_visible(False)
    return chart


if __name__ == "__main__":
    path = sys.argv[1] if sys.argv[1:] else Path(__file__).resolve().parents[1] / "docs" / "speed.svg"
    with matplotlib.rc_context({"svg.hashsalt": "chanford"}):  # the same results give the same file
        draw(latest_run()).savefig(path, metadata={"Date": None})
    print(f"Wrote {path}")
