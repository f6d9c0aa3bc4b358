"""Draw the chart of speed beside the peers from asv's latest results, into docs/speed.svg or a given path."""

import math
import sys
from pathlib import Path

import matplotlib
from headline import SPEEDS, ratio
from matplotlib.figure import Figure
from table import figure, latest_run

TIMES = "\N{MULTIPLICATION SIGN}"


def draw(run):
    bars = [(work, peer, ratio(run, *benchmark)) for work, peer, *benchmark in SPEEDS]
    for work, peer, value in bars:
        if math.isnan(value):
            print(f"Left out, for want of a result: {work} against {peer}", file=sys.stderr)
    if not (bars := [bar for bar in bars if not math.isnan(bar[2])]):
        sys.exit("None of the chart's benchmarks has a result. Run `make headline`.")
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
