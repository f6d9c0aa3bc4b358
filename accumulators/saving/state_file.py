"""The bytes of a state file: a JSON header, the arrays that it refers to, and a checksum.

docs/file-format.md is the specification. Nothing that is read here can name code to run.
"""

import hashlib
import json
import math
import os
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.saving.values import BUILDERS, take_apart
from chanford.sources.files.formats import format_of
from chanford.sources.system.atomic_write import Path, replacing

VERSION = 4

_MAGIC = b"CHANFORD"
_PREFIX = struct.Struct("<8sIQ")  # the magic, the version and the header's length
_DIGEST = hashlib.sha256().digest_size
_ARRAY_KINDS = "biufUSMm"


class UnreadableError(ValueError):
    """A file is not a whole state file of a known version. The message continues the file's name."""


def write_tree(tree: Any, path: Path) -> None:
    """Write dicts, lists, tuples, arrays and the values that name columns."""
    _protect_data(path)
    arrays: list[NDArray[Any]] = []
    state = _encode(tree, arrays)
    listing = [{"dtype": array.dtype.str, "shape": array.shape} for array in arrays]
    header = json.dumps({"arrays": listing, "state": state}, allow_nan=False).encode()
    raw: list[Any] = [array.reshape(-1).view(np.uint8).data for array in arrays]
    digest = hashlib.sha256()
    with replacing(path) as file:
        for piece in (_PREFIX.pack(_MAGIC, VERSION, len(header)), header, *raw):
            digest.update(piece)
            file.write(piece)
        file.write(digest.digest())


def _protect_data(path: Path) -> None:
    if format_of(name := os.path.expanduser(path)) and os.path.isfile(name):
        with open(name, "rb") as file:
            if not _MAGIC.startswith(file.read(len(_MAGIC))):
                raise ValueError(
                    f"saving to {name} would overwrite a data file. Use a name such as totals.cf"
                )


def read_tree(path: Path) -> tuple[Any, int]:
    """What `write_tree` wrote, and the version of its format."""
    with open(os.path.expanduser(path), "rb") as file:
        prefix = file.read(_PREFIX.size)
        if not prefix.startswith(_MAGIC):
            raise UnreadableError("is not a saved chanford state" if prefix else "is empty")
        rest = memoryview(file.read())
    if len(rest) < _DIGEST:
        raise UnreadableError("is cut short")
    _, version, length = _PREFIX.unpack(prefix)
    body, digest = rest[:-_DIGEST], hashlib.sha256(prefix)
    digest.update(body)
    if digest.digest() != rest[-_DIGEST:]:
        raise UnreadableError("is damaged or cut short: its checksum does not match")
    if not 1 <= version <= VERSION:
        raise UnreadableError(
            f"has format {version}, and this chanford reads up to format {VERSION}. Upgrade chanford."
        )
    header, body, arrays = json.loads(bytes(body[:length])), body[length:], []
    for entry in header["arrays"]:
        dtype, shape = np.dtype(entry["dtype"]), entry["shape"]
        if dtype.kind not in _ARRAY_KINDS:
            raise ValueError(f"an array has dtype {dtype}")
        size = dtype.itemsize * math.prod(map(int, shape))
        arrays.append(np.frombuffer(body[:size], dtype).reshape(shape).astype(dtype.newbyteorder("=")))
        body = body[size:]
    return _decode(header["state"], arrays), version


def _encode(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """`value` as JSON. What JSON lacks becomes {"$type": ...}, and arrays are moved to `arrays`."""
    if isinstance(value, dict):
        return {key: _encode(item, arrays) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        items = [_encode(item, arrays) for item in value]
        return items if isinstance(value, list) else {"$tuple": items}
    if isinstance(value, np.ndarray) and value.dtype.kind not in _ARRAY_KINDS:
        return {"$objects": _encode(value.tolist(), arrays)}
    if isinstance(value, (np.ndarray, np.datetime64, np.timedelta64)):
        arrays.append(np.asarray(value, value.dtype.newbyteorder("<"), order="C"))
        return {"$array": len(arrays) - 1}
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, (str, int)) or (isinstance(value, float) and math.isfinite(value)):
        return value
    tag, parts = take_apart(value)
    return {f"${tag}": _encode(parts, arrays)}


def _decode(value: Any, arrays: list[NDArray[Any]]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {key: _decode(item, arrays) for key, item in value.items()}
    match list(fields.items()):
        case [("$array", position)]:
            return arrays[position][()] if arrays[position].ndim == 0 else arrays[position]
        case [(tag, parts)] if tag.startswith("$"):
            return BUILDERS[tag[1:]](*parts)
    return fields
