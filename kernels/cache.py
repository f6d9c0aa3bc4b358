"""Compiled kernels on disk. A cache that is damaged, full or read-only costs only the time to compile.

Numba's own cache raises on such files, ignores a folder that it cannot write to, and overlooks edits to
the files that a kernel calls into.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import AppDirs

from chanford.kernels.target import CPU

_KERNELS = Path(__file__).parent
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(NullCache):
    """One file for one signature of a kernel: a checksum, and then the machine code."""

    def __init__(self, name: str) -> None:
        self._paths = [folder / f"{name}.kernel" for folder in _folders()]

    def exists(self) -> bool:
        return any(map(os.path.exists, self._paths))

    def load_overload(self, signature: Any, context: Any) -> Any:
        for path in self._paths:
            with contextlib.suppress(OSError):
                saved = path.read_bytes()
                checksum, code = saved[:_CHECKSUM_BYTES], saved[_CHECKSUM_BYTES:]
                if checksum == hashlib.sha256(code).digest():
                    context.refresh()
                    return CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        code = dumps(compiled._reduce())
        for path in self._paths:
            draft = path.with_suffix(f".{os.urandom(8).hex()}")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(hashlib.sha256(code).digest() + code)
                draft.replace(path)
                return
            except OSError:
                with contextlib.suppress(OSError):
                    draft.unlink()


def _folders() -> list[Path]:
    """The folder that the user chose, or else those that Numba would try, in its order."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "chanford")]
    return [_KERNELS / "__pycache__", Path(AppDirs("numba", appauthor=False).user_cache_dir, "chanford")]


@functools.cache
def build_name() -> str:
    """A hash of all that machine code depends on: the kernels' source, the processor and the compiler."""
    versions = sys.implementation.cache_tag, sys.platform, numba.__version__, llvmlite.__version__
    digest = hashlib.sha256(repr((CPU, versions)).encode())
    for path in sorted(_KERNELS.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
