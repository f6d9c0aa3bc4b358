"""The columns that folder names such as year=2024 stand for."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from chanford.sources.columns.label_identity import text_array
from chanford.sources.columns.labels import Categorical, exact_array
from chanford.sources.system.optional import require
from chanford.sources.tables.frames import FrameTable, Store
from chanford.sources.tables.table import CATEGORIES, NUMBERS


class Partition(NamedTuple):
    """One file's columns. Those above the folder that was asked for are the same in all files, so spare."""

    columns: dict[Any, Store]
    spare: dict[Any, Store]

    def added_to(self, table: FrameTable) -> FrameTable:
        """The table with these columns, unless it has no names, or has the columns itself."""
        if not (self.columns or self.spare) or table.schema.names is None:
            return table
        own = {*table.schema.names, *table.spare}
        table = table.extended({name: store for name, store in self.columns.items() if name not in own})
        table.spare = {
            **table.spare,
            **{name: store for name, store in self.spare.items() if name not in own},
        }
        return table


class _Constant(Store):
    def __init__(self, value: NDArray[Any], holds: str) -> None:
        """`value` has one entry, or none for a null."""
        self._value, self.holds = value, holds

    def numbers(self, start: int, stop: int) -> NDArray[Any]:
        return np.full((stop - start, 1), self._value[0] if len(self._value) else np.nan)

    def categorical(self, start: int, stop: int, column: int) -> Categorical:
        return Categorical(np.full(stop - start, len(self._value) - 1), self._value)


def partitions_of(paths: Sequence[str], root: str) -> list[Partition]:
    folders = [PurePath(os.path.abspath(path)).parent for path in paths]
    names = [*dict.fromkeys(name for folder in folders for name in _names_in(folder))]
    if not names:
        return [Partition({}, {})] * len(paths)
    pa, dataset = require("pyarrow", "files"), require("pyarrow.dataset", "files")
    hive = dataset.HivePartitioning(pa.schema([(name, pa.string()) for name in names]))
    keys = [dataset.get_partition_keys(hive.parse(f"{folder.as_posix()}/")) for folder in folders]
    stores = {name: _stores([each.get(name) for each in keys]) for name in names}
    above = _names_in(PurePath(os.path.abspath(root)))
    return [
        Partition(
            *(
                {name: stores[name][k] for name in names if (name in above) == spare}
                for spare in (False, True)
            )
        )
        for k in range(len(paths))
    ]


def _names_in(folder: PurePath) -> list[str]:
    return [unquote(part.partition("=")[0]) for part in folder.parts if "=" in part[1:]]


def _stores(texts: list[str | None]) -> list[Store]:
    """Numbers if all the values are, and no two are the same number. Otherwise categories."""
    distinct = list({text for text in texts if text is not None})
    values, holds = text_array(distinct), CATEGORIES
    for parse in (float, int):
        with contextlib.suppress(ValueError):
            numbers = [parse(text.replace("_", "?")) for text in distinct]  # Python allows 1_000
            if len(set(numbers)) == len(distinct) and np.isfinite(np.array(numbers, float)).all():
                values, holds = exact_array(numbers), NUMBERS
    stores = {text: _Constant(values[k : k + 1], holds) for k, text in enumerate(distinct)}
    return [stores.get(text) or _Constant(values[:0], holds) for text in texts]  # type: ignore[arg-type]
