"""Any input as checked chunks, and the passes that run work over them. No statistics live here."""

from chanford.sources.chunk import Chunk
from chanford.sources.labels import Factor
from chanford.sources.memory import require_memory
from chanford.sources.opening import Data, NanPolicy, check_nan_policy, open_source
from chanford.sources.schema import Name, Schema
from chanford.sources.source import Source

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
