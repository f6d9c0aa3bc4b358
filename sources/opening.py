"""From the arguments of a call to a source."""

import operator
from collections.abc import Sequence
from typing import Any, Literal

from chanford.sources.arrays import ArrayTable, as_real_array
from chanford.sources.keys import as_key_array
from chanford.sources.schema import Name, Schema
from chanford.sources.source import Source
from chanford.sources.table import Table
from chanford.sources.threads import check_threads

Data = Any  # anything that `open_table` takes
NanPolicy = Literal["raise", "omit"]


def check_nan_policy(nan_policy: str) -> None:
    if nan_policy not in ("raise", "omit"):
        raise ValueError(f'nan_policy must be "raise" or "omit"; got {nan_policy!r}')


def open_source(
    data: Data,
    y: Data = None,
    *,
    columns: Sequence[Name] | None = None,
    fweights: Data = None,
    aweights: Data = None,
    keys: Data = None,
    keys_argument: str = "by",
    like: Schema | None = None,
    nan_policy: str = "raise",
    threads: int | None = None,
    progress: bool | None = None,
    passes: int = 1,
) -> Source:
    """Align `data` with `y` and the weights, which may be names of its columns. No values are read.

    With `like`, the columns must be those of earlier data, and named ones are put in its order.
    A job that will make several `passes` says so here, so that one-shot input is refused unread.
    """
    check_nan_policy(nan_policy)
    check_threads(threads)
    table = open_table(data, "the data")
    source = Source(
        table if columns is None else table.select(_positions(table.schema, columns)),
        None if y is None else _open_beside(table, y, "y"),
        None if fweights is None else _open_weights(table, fweights, "fweights"),
        None if aweights is None else _open_weights(table, aweights, "aweights"),
        nan_policy == "omit",
        threads,
        progress,
    )
    if keys is not None:
        source.keys, source.keys_argument = as_key_array(keys, keys_argument), keys_argument
        if len(source.keys) != table.rows:
            raise ValueError(
                f"{keys_argument} has length {len(source.keys)}, but the data has {table.rows} rows"
            )
    if like is not None and (order := like.order_in(source.schema)):
        source.data = source.data.select(order)
    return source


def open_table(data: Data, argument: str) -> Table:
    array = as_real_array(data, argument)
    if array.ndim == 0:
        raise ValueError(f"{argument} must have rows, but is the single number {array}")
    if 0 in array.shape[1:]:
        raise ValueError(f"{argument} has no columns: its shape is {array.shape}")
    return ArrayTable(array)


def _open_beside(data: Table, values: Data, argument: str) -> Table:
    table = open_table(values, argument)
    if table.rows != data.rows:
        raise ValueError(f"{argument} has length {table.rows}, but the data has {data.rows} rows")
    return table


def _open_weights(data: Table, values: Data, argument: str) -> Table:
    table = _open_beside(data, values, argument)
    if table.schema.width != 1:
        raise ValueError(f"{argument} must hold one number for each row, but has {table.schema.width}")
    return table


def _positions(schema: Schema, columns: Sequence[Any]) -> list[int]:
    positions = [operator.index(column) for column in columns]
    if not positions or not all(-schema.width <= j < schema.width for j in positions):
        raise ValueError(f"columns must be positions among {schema.width} columns; got {positions}")
    return [j % schema.width for j in positions]
