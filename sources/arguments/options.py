"""What a call says about its data, and what its algorithm expects of it."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from chanford.sources.columns.schema import Name, Schema

NanPolicy = Literal["raise", "omit"]
Axis = int | Sequence[int] | None
Dim = Hashable | Sequence[Hashable]


class Options(NamedTuple):
    """The arguments that public calls share. Each call makes one record, and all below it passes that on."""

    nan_policy: str = "raise"
    threads: int | None = None
    progress: bool | None = None
    columns: Sequence[Name] | None = None
    categorical: Sequence[Name] | Mapping[Name, Any] | None = None  # a mapping gives their base levels
    axis: Axis = 0  # the axis or axes that hold the observations
    dim: Dim = None  # their names, for xarray


class Expected(NamedTuple):
    """What an algorithm needs of its data."""

    y: bool = False  # if none is given, the data must be chunks that are (X, y) pairs
    categoricals: bool = False  # whether columns of categorical dtype are taken, as `Chunk.categoricals`
    text: bool = False  # whether columns of text are taken in that way too
    may_be_empty: bool = False  # whether X may have no columns
    # With several, an iterator is refused unread, a small file is decoded once, and changed rows are noticed.
    passes: int = 1
    # The columns of earlier data. Named ones are put in its order. Others are an error, unless it is
    # `chosen`.
    like: Schema | None = None
    remembered: Mapping[str, Any] | None = None  # the columns that had roles in earlier data
    keep: Sequence[Name] | None = None  # columns of any type, which come as `Chunk.kept`
    ordered: bool = False  # whether rows from several axes must come in C order, at any cost


TABLE, REGRESSION = Expected(), Expected(y=True, categoricals=True, may_be_empty=True)


def check_nan_policy(nan_policy: str, third: str | None = None) -> bool:
    """Returns whether it is the `third` policy, which only some calls have."""
    if nan_policy not in ("raise", "omit", third or "omit"):
        listed = f'"raise", "omit" or "{third}"' if third else '"raise" or "omit"'
        raise ValueError(f"nan_policy must be {listed}; got {nan_policy!r}")
    return nan_policy == third
