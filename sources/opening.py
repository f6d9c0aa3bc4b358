"""From the arguments of a call to a source."""

import functools
import numbers
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from chanford.sources.arguments.dimensions import arrange_labelled
from chanford.sources.arguments.inputs import (
    is_dask,
    is_file_name,
    is_xarray,
    open_chunk_list,
    open_input,
    open_table,
)
from chanford.sources.arguments.options import TABLE, Expected, Options, check_nan_policy
from chanford.sources.arguments.picking import Picker, names_column
from chanford.sources.chunks.roles import DATA, ROLES, WEIGHTS, holds_labels
from chanford.sources.columns.labels import exact_array
from chanford.sources.columns.schema import Schema
from chanford.sources.passes.in_memory import LocalSource
from chanford.sources.passes.small_arrays import SmallSource, small_chunk
from chanford.sources.passes.source import Source
from chanford.sources.passes.streamed import StreamSource
from chanford.sources.streams.iterators import IteratorStream, second_pass
from chanford.sources.streams.stream import Stream
from chanford.sources.system.threads import check_threads
from chanford.sources.tables.table import Table

Data = Any  # anything that `open_input` takes, or a Dask collection


def open_source(data: Data, options: Options, expected: Expected = TABLE, **roles: Data) -> Source:
    """Align `data` with its `roles`, each of which is values, the name of a column, or None.

    Only enough is read to learn the columns.
    """
    check_nan_policy(options.nan_policy)
    check_threads(options.threads)
    beside = {role: value for role, value in roles.items() if value is not None}
    if "cluster" in beside and _lists_arrays(beside["cluster"]) and not isinstance(data, (list, tuple)):
        beside |= {f"cluster[{k}]": labels for k, labels in enumerate(beside.pop("cluster"))}
    labelled = "xarray" in sys.modules and any(map(is_xarray, (data, *beside.values())))
    if labelled or options.dim is not None or type(options.axis) is not int or options.axis:
        data, beside, labels, rows = arrange_labelled(data, beside, options, expected)
        (source := _open_fully(data, options, expected, beside, labels)).row_schema = rows
        return source
    if chunk := small_chunk(data, options, expected, beside):
        return SmallSource(chunk, options, functools.partial(_open_fully, data, options, expected, beside))
    return _open_fully(data, options, expected, beside)


def _open_fully(
    data: Data,
    options: Options,
    expected: Expected,
    beside: dict[str, Any],
    labels: dict[str, Schema] | None = None,
) -> Source:
    categorical = options.categorical
    if categorical is None and expected.categoricals and not isinstance(data, np.ndarray):
        categorical = ()
    picker = Picker(options.nan_policy == "omit", {}, options.columns, expected.like, categorical, expected)
    picker.labels = labels
    source = (_open_dask if is_dask(data) else _open_here)(data, beside, picker, options)
    if expected.passes > 1:  # a list gives the same chunks each time, so those on a GPU can stay there
        source.watch(surely=not isinstance(data, (list, tuple)))
    return source


def _open_dask(data: Data, beside: dict[str, Any], picker: Picker, options: Options) -> Source:
    from chanford.sources.passes.dask_partitions import sample_of
    from chanford.sources.passes.on_dask import DaskSource

    return DaskSource(
        {DATA: data, **_take_references(beside, sample_of(data, DATA), picker)}, picker, options
    )


def _open_here(data: Data, beside: dict[str, Any], picker: Picker, options: Options) -> Source:
    main, expected = open_input(data, DATA), picker.expected
    inputs: dict[str, Any] = {DATA: main}
    if streamed := not isinstance(main, Table):
        _check_passes(main, DATA, expected.passes)
        if isinstance(main, IteratorStream):
            main.wants_y = expected.y and "y" not in beside
    if beside or expected.remembered:
        table, chunks = (main, None) if isinstance(main, Table) else (main.sample, data)
        for role, value in _take_references(beside, table, picker).items():
            inputs[role] = each = _open_beside(value, role, chunks)
            _check_passes(each, role, expected.passes)
            streamed |= not isinstance(each, Table)
    if streamed:
        return StreamSource(inputs, picker, options)
    return LocalSource(picker.select(inputs), picker, main.rows, options)


def _check_passes(each: Table | Stream, argument: str, passes: int) -> None:
    if passes > 1 and isinstance(each, Stream):
        if not each.repeatable:
            raise ValueError(second_pass(argument))
        each.expect_rereading()


def _take_references(beside: dict[str, Any], table: Table, picker: Picker) -> dict[str, Any]:
    """Record the arguments that name columns of `table`, and return the others."""
    table = picker.labelled(DATA, table)
    for role in [
        role for role in beside if ROLES[role].takes_several and _lists_columns(table, beside[role])
    ]:
        names = beside.pop(role)
        beside |= (
            {f"{role}[{k}]": name for k, name in enumerate(names)} if len(names) > 1 else {role: names[0]}
        )
    for role, value in beside.items():
        if isinstance(value, str):
            if names_column(table, value) or not is_file_name(value):
                picker.references[role] = value
        elif _is_reference(table, value):
            picker.references[role] = value
        elif (
            ROLES[role].holds in ("targets", "numbers")
            and table.schema.names is not None
            and _is_name_list(table, value)
        ):
            picker.references[role] = list(value)
        elif holds_labels(role) and _lists_columns(table, value):
            raise TypeError(
                f"{role} takes the name of one column, not the list {value!r:.60}. "
                "To go by several, first combine them into one column."
            )
    for role, name in (picker.expected.remembered or {}).items():
        if role in beside or (role == "y" and table.own_y):
            continue
        if others := [other for other in beside if other in WEIGHTS and picker.references.get(other) == name]:
            raise ValueError(
                f"earlier rows had their {role} in column {name!r}, which is now given as {others[0]}. "
                f"Pass {role}= too."
            )
        if not all(_is_reference(table, each) for each in (name if isinstance(name, list) else [name])):
            raise ValueError(
                f"earlier rows had their {role} in a column, but the data has no column {name!r}. "
                f"Add it, or pass {role}=."
            )
        picker.references[role] = name
    return {role: value for role, value in beside.items() if role not in picker.references}


def _is_reference(table: Table, value: Any) -> bool:
    if isinstance(value, str) and value in table.lists:
        return True
    return names_column(table, value) or (isinstance(value, numbers.Integral) and _by_position(table))


def _by_position(table: Table) -> bool:
    """A file without names has no other way to say which column is y. An array can be sliced instead."""
    return table.schema.names is None and table.locate is not None


def _lists_columns(table: Table, value: Any) -> bool:
    """Whether this is a list of column names that cannot be a label for each row."""
    if (
        not isinstance(value, (list, tuple))
        or not 0 < len(value) <= table.schema.width
        or len(value) == table.rows
    ):
        return False
    return all(isinstance(name, str) and names_column(table, name) for name in value)


def _lists_arrays(value: Any) -> bool:
    """Whether this is several columns of labels, some of them arrays."""
    return isinstance(value, list) and any(len(getattr(each, "shape", ())) == 1 for each in value[:8])


def _is_name_list(table: Table, value: Any) -> bool:
    if not (isinstance(value, (list, tuple)) or type(value).__name__ == "Index"):
        return False
    return len(value) > 0 and all(
        isinstance(name, str) and (names_column(table, name) or not is_file_name(name)) for name in value
    )


def _are_numbers(values: Sequence[Any]) -> bool:
    return all(issubclass(kind, numbers.Real) for kind in set(map(type, values)))


def _open_beside(value: Any, role: str, chunks: Any) -> Table | Stream:
    if isinstance(value, (list, tuple)) and value:
        if (
            isinstance(chunks, (list, tuple))
            and len(value) == len(chunks)
            and getattr(value[0], "shape", None)
        ):
            return open_chunk_list(value, role)  # one array for each chunk of the data
        if holds_labels(role):  # labels may well look like the names of files
            return open_table(exact_array(value) if _are_numbers(value) else value, role)
    return open_input(value, role)
