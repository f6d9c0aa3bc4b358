"""Print asv's latest tracked figures as Markdown."""

import itertools
import json
import math
import sys
from pathlib import Path

RESULTS = Path(__file__).resolve().parents[1] / ".asv" / "results"


def latest_run():
    """The results of one commit on one machine, whichever was last given tracked figures."""
    for path in sorted(RESULTS.glob("*/*-*.json"), key=lambda path: -path.stat().st_mtime):
        run = json.loads(path.read_text())
        if any("track_" in name for name in run["results"]):
            return run
    sys.exit("There are no tracked figures yet. Run `make ratios`.")


def figure(value):
    if value is None or math.isnan(value):
        return "failed" if value is None else "skipped"
    return f"{value:,.0f}" if value >= 20 else f"{value:.1f}" if value >= 2 else f"{value:.2f}"


def rows(benchmark, result):
    """One row for each combination of parameters but the last, which runs along the row."""
    names, params = benchmark["param_names"], [[p.strip("'") for p in values] for values in result["params"]]
    figures = map(figure, result["result"] or itertools.repeat(None))
    for k, first in enumerate(itertools.product(*params[:-1])):
        labels = [f"{name}: {value}" for name, value in zip(names, first, strict=False)]
        last = [f"{names[-1]}: {' / '.join(params[-1])}"] if params else []
        found = " / ".join(itertools.islice(figures, len(params[-1]) if params else 1))
        title = "" if k else benchmark.get("pretty_name", benchmark["name"])
        yield f"| {title} | {'; '.join(labels + last)} | **{found}** | {benchmark['unit']} |"


def is_survey(result):
    return len(result["params"]) == 2 and len(result["params"][0]) > 4


def grid(benchmark, result):
    """A table of its own, with a row for each of the first parameter. A case that does not apply is empty."""
    down, across = ([p.strip("'") for p in values] for values in result["params"])
    cells = (figure(value).replace("skipped", "") for value in result["result"] or itertools.repeat(None))
    yield f"\n{benchmark['pretty_name']}, in {benchmark['unit']}:\n"
    yield f"| {benchmark['param_names'][0]} | {' | '.join(across)} |\n|---|{'--:|' * len(across)}"
    for name in down:
        yield f"| {name} | {' | '.join(itertools.islice(cells, len(across)))} |"


def section(names, benchmarks, run):
    listed, grids = [], []
    for name in names:
        result = dict(zip(run["result_columns"], run["results"].get(name, ()), strict=False))
        if not result:
            listed.append(f"| {benchmarks[name].get('pretty_name', name)} | | not run | |")
        elif is_survey(result):
            grids += grid(benchmarks[name], result)
        else:
            listed += rows(benchmarks[name], result)
    return ["\n| Benchmark | Case | Result | Unit |\n|---|---|---|---|"] * bool(listed) + listed + grids


def report():
    run, benchmarks = latest_run(), json.loads((RESULTS / "benchmarks.json").read_text())
    machine = run["params"]
    yield f"Commit {run['commit_hash'][:8]} on {machine['cpu']}, {machine['num_cpu']} cores."
    tracked = sorted(name for name in benchmarks if "track_" in name)
    for module, names in itertools.groupby(tracked, key=lambda name: name.split(".")[1]):
        yield f"\n### {module.replace('_', ' ').capitalize()}"
        yield from section(names, benchmarks, run)


if __name__ == "__main__":
    print(*report(), sep="\n")
