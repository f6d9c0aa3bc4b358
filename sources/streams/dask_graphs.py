"""Dask collections as delayed runs of whole rows."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import dask
from dask.optimization import cull


def is_frame(data: Any) -> bool:
    return hasattr(data, "map_partitions")


def delayed_parts(collections: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Delayed runs of whole rows for each collection.

    Frames are optimised together. Apart, each would get a shuffle of its own, and so another order of rows.
    """
    frames = {role: each for role, each in collections.items() if is_frame(each)}
    parts = {}
    if frames:
        from dask.dataframe.dask_expr import new_collection

        together = dask.base.collections_to_expr(list(frames.values())).optimize()
        for role, plan in zip(frames, together.operands, strict=True):
            parts[role] = list(new_collection(plan).to_delayed(optimize_graph=False))
    for role, array in collections.items():
        if role not in frames:
            wide = math.prod(array.numblocks[1:]) > 1
            array = array.rechunk(dict.fromkeys(range(1, array.ndim), -1)) if wide else array
            parts[role] = list(array.to_delayed().ravel())
    return parts


def require_one_order(arguments: Mapping[str, Any], parts: Mapping[str, list[Any]]) -> None:
    """Refuse to pair rows by position where a shuffle on disk, whose order is chance, made only some of them.

    `parts` are the partitions of those `arguments` that are Dask's.
    """
    if len(arguments) < 2:
        return
    graph = {
        key: task for each in parts.values() for key, task in each[0].dask.items()
    }  # as `compute` merges
    if not any(map(_is_barrier, graph)):
        return
    needed = {name: cull(graph, [each[0].key])[0] for name, each in parts.items()}
    shuffles = {name: set(filter(_is_barrier, needed.get(name, ()))) for name in arguments}
    for first, second in itertools.pairwise(shuffles):
        if shuffles[first] != shuffles[second]:
            raise ValueError(
                f"{first} and {second} do not come from one shuffle, so their rows may be in different "
                "orders. "
                "Pass the frame and the names of its columns, or persist() the whole frame before taking "
                "them."
            )


def _is_barrier(key: Any) -> bool:
    """Each shuffle on disk has one such task, which fusing leaves as it is."""
    return isinstance(key, tuple) and str(key[0]).startswith("barrier-")
