"""Any input as checked chunks, and the passes that run work over them. No statistics live here."""

from chanford.sources.arguments.options import (
    REGRESSION,
    Axis,
    Dim,
    Expected,
    NanPolicy,
    Options,
    check_nan_policy,
)
from chanford.sources.chunks.chunk import Chunk
from chanford.sources.columns.schema import Name, Schema
from chanford.sources.opening import Data, open_source
from chanford.sources.passes.source import Source
from chanford.sources.system.memory import require_memory

__all__ = [
    "REGRESSION",
    "Axis",
    "Chunk",
    "Data",
    "Dim",
    "Expected",
    "Name",
    "NanPolicy",
    "Options",
    "Schema",
    "Source",
    "check_nan_policy",
    "open_source",
    "require_memory",
]
