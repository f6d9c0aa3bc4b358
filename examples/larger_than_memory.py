"""A regression on a file that is never in memory whole: reduced in parts, saved, and merged.

    python examples/larger_than_memory.py [GiB]

The file is made in the temporary folder, and deleted afterwards. Any size that the disk holds will do.
"""

import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np

import chanford as cf

PREDICTORS, PARTS, PIECE = 15, 4, 100_000  # the target is the column after the predictors
COEF = np.arange(1.0, PREDICTORS + 1)


def write_data(path, rows, wild_row):
    table = np.lib.format.open_memmap(path, "w+", np.float64, (rows, PREDICTORS + 1))
    rng = np.random.default_rng(0)
    for start in range(0, rows, PIECE):
        piece = rng.standard_normal(table[start : start + PIECE].shape)
        piece[:, -1] += 100 + piece[:, :-1] @ COEF
        table[start : start + PIECE] = piece
    table[wild_row, -1] += 50
    table.flush()


def reduce_part(path, start, stop, state_path):
    """This could run in another process, on another machine, or tomorrow. Only the state has to travel."""
    rows = np.load(path, mmap_mode="r")[start:stop]
    cf.Regression().update(rows[:, :-1], rows[:, -1]).save(state_path)


def main(gib=1.0):
    rows = int(gib * 2**30) // (8 * (PREDICTORS + 1))
    with tempfile.TemporaryDirectory() as folder:
        path, states = Path(folder, "data.npy"), [Path(folder, f"part{k}.state") for k in range(PARTS)]
        write_data(path, rows, wild_row=rows // 3)
        print(f"{rows:,} rows, {path.stat().st_size / 2**30:.2f} GiB; row {rows // 3:,} is wild")

        bounds = itertools.pairwise(np.linspace(0, rows, PARTS + 1, dtype=int))
        for (start, stop), state in zip(bounds, states, strict=True):
            reduce_part(path, start, stop, state)
            print(f"rows {start:>13,} to {stop:>13,}: a state of {state.stat().st_size:,} bytes")
        merged = sum(cf.load(state) for state in states).fit()
        print(f"{merged}\nthe largest error of a coefficient is {abs(merged.coef - COEF).max():.1e}")

        # Given the path, chanford does the same by itself, a piece at a time.
        whole = cf.ols(path, y=PREDICTORS)
        worst = whole.influence(path, y=PREDICTORS).top(3)["row"]
        print(f"one call on the path differs by {abs(whole.params - merged.params).max():.0e}")
        print(f"the most influential rows: {worst}")
    return merged, whole, worst


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
