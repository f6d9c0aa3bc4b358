"""Feed `cf.load` altered state files: `python tests/support/fuzz_states.py CASES`."""

import contextlib
import copy
import hashlib
import json
import random
import struct
import tempfile
import warnings
from pathlib import Path

import numpy as np
import seeded

import chanford as cf

FILES = [path.read_bytes() for path in sorted(Path(__file__).parents[1].glob("saved/*/*.cf"))]
PREFIX = struct.Struct("<8sIQ")
TAGS = (
    "array tuple objects float bytes datetime date time timedelta decimal uuid pandas.Period pandas.Interval"
)
ODD = [None, True, False, -1, 0, 1, 2, 3, 2**31, 2**64, 0.5, 1e308, "", "omit", "Window", "Variance", [], {}]
ODD += ["<f4", ">f8", "<i8", "|O", "<U0", "<U1", "<M8", "f8,f8", "(2,)f8", "(", [0], [-1], [2**62, 0], [[]]]
NUMBERS = [0.0, -1.0, 1.0, 2.0, 1e6, 1e308, -1e308, 5e-324, np.inf, np.nan]


def damaged(rng, whole):
    """What a disk or a transfer might do."""
    start = rng.randrange(len(whole))
    stop = rng.choice([start, start + 1, start + 8, len(whole)])
    return whole[:start] + rng.randbytes(rng.choice([0, 1, 8])) + whole[stop:]


def places(node):
    """Every (container, key) in a JSON tree."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], (dict, list)):
            yield from places(node[key])


def miswritten(rng, whole):
    """What a faulty writer might do: the checksum is right, and the contents are not."""
    magic, version, length = PREFIX.unpack_from(whole)
    header, arrays = json.loads(whole[PREFIX.size :][:length]), bytearray(whole[PREFIX.size + length : -32])
    for _ in range(rng.choice([1, 1, 2, 3])):
        everywhere = list(places(header)) or [({0: 0}, 0)]
        (node, key), (other, other_key) = rng.choices(everywhere, k=2)
        match rng.randrange(6):
            case 0:
                del node[key]
            case 1:
                node[key] = copy.deepcopy(other[other_key])
            case 2:
                parts = rng.choice([rng.randrange(-1, 6), rng.choices(ODD, k=rng.randrange(4))])
                node[key] = {f"${rng.choice(TAGS.split())}": copy.deepcopy(parts)}
            case 3 if len(arrays) >= 8:
                struct.pack_into("<d", arrays, 8 * rng.randrange(len(arrays) // 8), rng.choice(NUMBERS))
            case _:
                node[key] = copy.deepcopy(rng.choice(ODD))
    text = json.dumps(header).encode()
    body = PREFIX.pack(magic, version, len(text)) + text + arrays
    return body + hashlib.sha256(body).digest()


def use(loaded):
    """Reach the kernels, which trust the sizes in a state. Nonsense may be refused, but must not crash."""
    rows = np.array([[1.0, 2.0], [3.0, 5.0], [4.0, 4.0]])
    data = (rows, rows[:, 0]) if hasattr(loaded, "fit") else (rows,)
    keys = {"by": np.array(["north"] * 3)} if "Grouped" in type(loaded).__name__ else {}
    calls = [lambda: repr(loaded), lambda: loaded + loaded, lambda: loaded.update(*data, **keys)]
    if isinstance(loaded, cf.Window):
        calls.append(lambda: loaded.current)
    if hasattr(loaded, "fit"):
        calls.append(lambda: loaded.fit().bse)
    calls += [getattr(loaded, name) for name in ("mean", "var", "cov", "corr") if hasattr(loaded, name)]
    for call in calls:
        with contextlib.suppress(ValueError, TypeError), warnings.catch_warnings(action="ignore"):
            call()


def check(seed):
    """An altered file is refused by name, or, if its checksum is right, gives a usable accumulator."""
    rng = random.Random(seed)
    whole, alter = rng.choice(FILES), rng.choice([damaged, miswritten, miswritten, miswritten])
    altered = alter(rng, whole)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "state.cf")).write_bytes(altered)
        try:
            loaded = cf.load(path)
        except ValueError as error:
            if str(path) not in str(error):
                raise
            return "refused"
        assert alter is miswritten or altered == whole, "damage went unnoticed"
        use(loaded)
    return "loaded"


if __name__ == "__main__":
    seeded.run(check)
