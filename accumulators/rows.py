"""Taking apart the single row of a regression's `update_one`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.base import Held
from chanford.accumulators.factors import FactorTriangle
from chanford.accumulators.levels import as_level
from chanford.accumulators.triangle import Triangle, epsilon_of
from chanford.sources import Name
from chanford.sources.arrays import as_real_array
from chanford.sources.labels import is_null
from chanford.sources.schema import difference, listing


def split_row(
    row: Any, categorical: Sequence[Name] | None, held: Held[Triangle] | None
) -> tuple[Any, dict[Name, Any], tuple[Name, ...]]:
    """The row's numbers, its labels by column with None for a null, and the order of all its columns."""
    known = held.summary if held and isinstance(held.summary, FactorTriangle) else None
    if categorical is None and known:
        categorical = [levels.name for levels in known.factors]
    if not categorical:
        return row, {}, ()
    if named := hasattr(row, "keys"):
        cells = dict(row)
    elif known and len(row) != len(known.order):
        raise ValueError(f"expected {len(known.order)} columns, but got {len(row)}")
    else:
        cells = dict(zip(known.order, row, strict=True) if known else enumerate(row))
    order, labels = tuple(cells), {}
    for name in [categorical] if isinstance(categorical, str) else categorical:
        if name not in cells:
            raise ValueError(f"the row has no categorical column {name!r}. It has {listing(order)}")
        label = cells.pop(name)
        labels[name] = None if is_null(label) else as_level(label)
    named = named or bool(known and held and held.schema.names is not None)
    return (
        cells if named else list(cells.values()),
        {name: labels[name] for name in order if name in labels},
        order,
    )


def brings_nothing_new(
    held: Held[Triangle],
    values: NDArray[Any],
    names: tuple[Name, ...] | None,
    targets: NDArray[Any] | None,
    target_names: tuple[Name, ...] | None,
) -> bool:
    """Whether a row has the known columns, with no names to adopt and no coarser dtype to record."""
    summary, schema, known = held
    if (names is not None and not schema.names) or (target_names is not None and not (known and known.names)):
        return False
    if targets is not None and not (known and targets.size == known.width):
        return False
    return values.size == schema.width != schema.among and epsilon_of(values.dtype) <= summary.resolution[0]


def dummies_of(held: Held[Triangle] | None, labels: dict[Name, Any]) -> list[bool] | None:
    """The dummies of a row, or None unless it has a known level of each factor."""
    factors = held.summary.factors if held and isinstance(held.summary, FactorTriangle) else ()
    row = [labels.get(levels.name) == value for levels in factors for value in levels.values]
    return row if sum(row) == len(factors) == len(labels) else None


def open_targets(y: Any, held: Held[Triangle] | None) -> tuple[NDArray[Any], tuple[Name, ...] | None]:
    """A row's targets and, if they came as a mapping, their names. Known names set the order."""
    names = None
    if hasattr(y, "keys"):
        names = (held and held.targets and held.targets.names) or tuple(y.keys())
        if any(name not in y for name in names):
            raise ValueError(f"y: {difference(names, list(y.keys()))}")
        y = [y[name] for name in names]
    values = as_real_array(y, "y")
    return values if type(values) is np.ndarray else np.ma.filled(values.astype(float), np.nan), names
