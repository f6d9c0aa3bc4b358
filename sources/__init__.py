"""Any input as checked chunks, and the passes that run work over them. No statistics live here."""

from chanford.sources.chunks.chunk import Chunk
from chanford.sources.columns.labels import Factor
from chanford.sources.columns.schema import Name, Schema
from chanford.sources.opening import Data, NanPolicy, check_nan_policy, open_source
from chanford.sources.passes.source import Source
from chanford.sources.system.memory import require_memory

__all__ = [
    "Chunk",
    "Data",
    "Factor",
    "Name",
    "NanPolicy",
    "Schema",
    "Source",
    "check_nan_policy",
    "open_source",
    "require_memory",
]
