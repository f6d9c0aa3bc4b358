"""Print, as pins for `pip install -c`, the oldest version of each dependency that pyproject.toml allows."""

import re
import tomllib
from itertools import chain
from pathlib import Path

FLOOR = re.compile(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)")


def floors():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    required = chain(project["dependencies"], *project["optional-dependencies"].values())
    return sorted({"==".join(found.groups()) for line in required if (found := FLOOR.match(line))})


if __name__ == "__main__":
    print(*floors(), sep="\n")
