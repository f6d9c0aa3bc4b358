"""A folder of files as people have them, and the `chanford` command run in it."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from chanford.shell.commands import run


@pytest.fixture
def frame(tmp_path, monkeypatch, rng):
    """The rows of all.csv, which is also in the working folder as two Parquet parts and as numbers.npy."""
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"id": [f"r{k}" for k in range(60)], "a": rng.random(60), "b": rng.random(60) + 5})
    frame["y"] = 1 + 2 * frame.a - frame.b + 0.1 * rng.standard_normal(60) + 3 * (frame.id == "r17")
    frame.to_csv("all.csv", index=False)
    Path("parts").mkdir()
    frame[:25].to_parquet("parts/1.parquet")
    frame[25:].to_parquet("parts/2.parquet")
    np.save("numbers.npy", frame[["a", "b", "y"]].to_numpy())
    return frame.set_index("id")


@pytest.fixture
def shell(frame, capsys):
    def command(line, status=0):
        found, printed = run(shlex.split(line)), capsys.readouterr()
        assert found == status, printed.err
        return printed

    return command


@pytest.fixture
def document(shell):
    return lambda line: json.loads(shell(f"{line} --format json").out)
