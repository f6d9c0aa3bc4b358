"""From the arguments of a call to a source."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from chanford.sources.arguments.inputs import is_dask, is_file_name, open_chunk_list, open_input, open_table
from chanford.sources.arguments.picking import DATA, Roles, names_column
from chanford.sources.columns.labels import exact_array
from chanford.sources.columns.schema import Name, Schema
from chanford.sources.passes.in_memory import LocalSource
from chanford.sources.passes.source import Source
from chanford.sources.passes.streamed import StreamSource
from chanford.sources.streams.iterators import IteratorStream, second_pass
from chanford.sources.streams.stream import Stream
from chanford.sources.system.threads import check_threads
from chanford.sources.tables.table import Table

Data = Any  # anything that `open_input` takes, or a Dask collection
NanPolicy = Literal["raise", "omit"]

_SEVERAL_KEYS = "To go by several, first combine them into one column."
_SEVERAL_CLUSTERS = (
    "There are no multiway errors, and one column that joins them would understate the errors. "
    "If one is nested in the other, pass the coarser."
)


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
    categorical: Sequence[Name] | None = None,
    keep: Sequence[Name] | None = None,
    like: Schema | None = None,
    remembered: Mapping[str, Any] | None = None,
    needs_y: bool = False,
    may_be_empty: bool = False,
    nan_policy: str = "raise",
    threads: int | None = None,
    progress: bool | None = None,
    passes: int = 1,
) -> Source:
    """Align `data` with `y`, the weights and the `keys`, each of which may be the name of a column.

    Only enough is read to learn the columns. Errors call the keys `keys_argument`.

    - `categorical`: if not None, these columns and all of categorical dtype come as `Chunk.factors`.
      A mapping gives each its base level.
    - `keep`: columns of any type that come as `Chunk.kept`.
    - `like`: the columns must be those of earlier data, and named ones are put in its order. Others
      are an error, unless `like.chosen`.
    - `remembered`: the columns that were y and the weights in earlier data, for those not given now.
    - `may_be_empty`: X may have no columns, as it always may with `needs_y`.
    - `needs_y`: without `y`, the data must be chunks that are (X, y) pairs.
    - `passes`: a job that makes several says so, so that an iterator is refused unread, a small
      file is decoded only once, and rows that change are noticed.
    """
    check_nan_policy(nan_policy)
    check_threads(threads)
    roles = Roles(
        nan_policy == "omit",
        {},
        columns,
        like,
        categorical,
        keep,
        keys_argument,
        needs_y,
        needs_y or may_be_empty,
    )
    if categorical is not None and isinstance(categorical, Mapping):
        roles.categorical, roles.bases = list(categorical), categorical
    beside = {}
    if not (y is None and fweights is None and aweights is None and keys is None):
        given = {"y": y, "fweights": fweights, "aweights": aweights, "keys": keys}
        beside = {role: value for role, value in given.items() if value is not None}
    source = (_open_dask if is_dask(data) else _open_here)(
        data, beside, remembered, roles, threads, progress, passes
    )
    if passes > 1:  # a list gives the same chunks each time, so those on a GPU can stay there
        source.watch(surely=not isinstance(data, (list, tuple)))
    return source


def _open_dask(
    data: Data,
    beside: dict[str, Any],
    remembered: Mapping[str, Any] | None,
    roles: Roles,
    threads: int | None,
    progress: bool | None,
    passes: int,
) -> Source:
    from chanford.sources.passes.dask_partitions import sample_of
    from chanford.sources.passes.on_dask import DaskSource

    beside = _take_references(beside, remembered, sample_of(data, "the data"), roles)
    return DaskSource({DATA: data, **beside}, roles, progress)


def _open_here(
    data: Data,
    beside: dict[str, Any],
    remembered: Mapping[str, Any] | None,
    roles: Roles,
    threads: int | None,
    progress: bool | None,
    passes: int,
) -> Source:
    main = open_input(data, "the data")
    inputs: dict[str, Any] = {DATA: main}
    if streamed := isinstance(main, Stream):
        _check_passes(main, "the data", passes)
        if isinstance(main, IteratorStream):
            main.wants_pairs = roles.needs_y and "y" not in beside
    if beside or remembered:
        table = main.sample if isinstance(main, Stream) else main
        for role, value in _take_references(beside, remembered, table, roles).items():
            inputs[role] = each = _open_beside(value, role, roles.name_of(role), data if streamed else None)
            _check_passes(each, roles.name_of(role), passes)
        streamed = any(isinstance(each, Stream) for each in inputs.values())
    if streamed:
        return StreamSource(inputs, roles, threads, progress)
    return LocalSource(roles.select(inputs), roles, main.rows, threads, progress)


def _check_passes(each: Table | Stream, argument: str, passes: int) -> None:
    if passes > 1 and isinstance(each, Stream):
        if not each.repeatable:
            raise ValueError(second_pass(argument))
        each.expect_rereading()


def _take_references(
    beside: dict[str, Any], remembered: Mapping[str, Any] | None, table: Table, roles: Roles
) -> dict[str, Any]:
    """Record the arguments that name columns of `table`, and return the others."""
    for role, value in beside.items():
        if isinstance(value, str):
            if names_column(table, value) or not is_file_name(value):
                roles.references[role] = value
        elif _is_reference(table, value):
            roles.references[role] = value
        elif role == "y" and table.schema.names is not None and _is_name_list(table, value):
            roles.references[role] = list(value)
        elif role == "keys" and _lists_columns(table, value):
            advice = _SEVERAL_CLUSTERS if roles.keys_argument == "cluster" else _SEVERAL_KEYS
            raise TypeError(
                f"{roles.keys_argument} takes the name of one column, not the list {value!r:.60}. {advice}"
            )
    for role, name in (remembered or {}).items():
        if role in beside or (role == "y" and table.paired):
            continue
        if not all(_is_reference(table, each) for each in (name if isinstance(name, list) else [name])):
            raise ValueError(
                f"earlier rows had their {role} in a column, but the data has no column {name!r}. "
                f"Add it, or pass {role}=."
            )
        roles.references[role] = name
    return {role: value for role, value in beside.items() if role not in roles.references}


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


def _is_name_list(table: Table, value: Any) -> bool:
    if not (isinstance(value, (list, tuple)) or type(value).__name__ == "Index"):
        return False
    return len(value) > 0 and all(
        isinstance(name, str) and (names_column(table, name) or not is_file_name(name)) for name in value
    )


def _are_numbers(values: Sequence[Any]) -> bool:
    return all(issubclass(kind, numbers.Real) for kind in set(map(type, values)))


def _open_beside(value: Any, role: str, argument: str, chunks: Any) -> Table | Stream:
    if isinstance(value, (list, tuple)) and value:
        if (
            isinstance(chunks, (list, tuple))
            and len(value) == len(chunks)
            and getattr(value[0], "shape", None)
        ):
            return open_chunk_list(value, argument)  # one array for each chunk of the data
        if role == "keys":  # labels may well look like the names of files
            return open_table(exact_array(value) if _are_numbers(value) else value, argument)
    return open_input(value, argument)
