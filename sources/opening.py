"""From the arguments of a call to a source."""

import numbers
from collections.abc import Sequence
from typing import Any, Literal

from chanford.sources.inputs import is_dask, is_file_name, open_chunk_list, open_input, open_table
from chanford.sources.iterators import IteratorStream, second_pass
from chanford.sources.labels import exact_array
from chanford.sources.local import LocalSource
from chanford.sources.roles import DATA, Roles, names_column
from chanford.sources.schema import Name, Schema
from chanford.sources.source import Source
from chanford.sources.stream_source import StreamSource
from chanford.sources.streams import Stream
from chanford.sources.table import Table
from chanford.sources.threads import check_threads

Data = Any  # anything that `open_input` takes, or a Dask collection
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
    categorical: Sequence[Name] | None = None,
    keep: Sequence[Name] | None = None,
    like: Schema | None = None,
    needs_y: bool = False,
    nan_policy: str = "raise",
    threads: int | None = None,
    progress: bool | None = None,
    passes: int = 1,
) -> Source:
    """Align `data` with `y`, the weights and the `keys`, each of which may be the name of a column.

    Only enough is read to learn the columns. Errors call the keys `keys_argument`.

    - `categorical`: if not None, these columns and all of categorical dtype come as `Chunk.factors`.
    - `keep`: columns of any type that come as `Chunk.kept`.
    - `like`: the columns must be those of earlier data, and named ones are put in its order. Others
      are an error, unless `like.chosen`.
    - `needs_y`: without `y`, the data must be chunks that are (X, y) pairs.
    - `passes`: a job that makes several says so, so that an iterator is refused unread, and a small
      file is decoded only once.
    """
    check_nan_policy(nan_policy)
    check_threads(threads)
    roles = Roles(nan_policy == "omit", {}, columns, like, categorical, keep, keys_argument, needs_y)
    beside = {}
    if not (y is None and fweights is None and aweights is None and keys is None):
        given = {"y": y, "fweights": fweights, "aweights": aweights, "keys": keys}
        beside = {role: value for role, value in given.items() if value is not None}
    if is_dask(data):
        from chanford.sources.dask_source import DaskSource
        from chanford.sources.partitions import sample_of

        beside = _take_references(beside, sample_of(data, "the data"), roles)
        return DaskSource({DATA: data, **beside}, roles, progress)

    main = open_input(data, "the data")
    inputs: dict[str, Any] = {DATA: main}
    if streamed := isinstance(main, Stream):
        _check_passes(main, "the data", passes)
        if isinstance(main, IteratorStream):
            main.wants_pairs = needs_y and y is None
    if beside:
        for role, value in _take_references(
            beside, main.sample if isinstance(main, Stream) else main, roles
        ).items():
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


def _take_references(beside: dict[str, Any], table: Table, roles: Roles) -> dict[str, Any]:
    """Record the arguments that name columns of `table`, and return the others."""
    for role, value in beside.items():
        if isinstance(value, str):
            if names_column(table, value) or not is_file_name(value):
                roles.references[role] = value
        elif names_column(table, value) or (isinstance(value, numbers.Integral) and _by_position(table)):
            roles.references[role] = value
        elif role == "y" and table.schema.names is not None and _is_name_list(value):
            roles.references[role] = list(value)
        elif role == "keys" and _lists_columns(table, value):
            raise TypeError(
                f"{roles.keys_argument} takes the name of one column, not the list {value!r:.60}. "
                "To go by several, first combine them into one column."
            )
    return {role: value for role, value in beside.items() if role not in roles.references}


def _by_position(table: Table) -> bool:
    """A file without names has no other way to say which column is y. Beside an array it would be a slip."""
    return table.schema.names is None and table.locate is not None


def _lists_columns(table: Table, value: Any) -> bool:
    """Whether this is a list of column names that cannot be a label for each row."""
    if not isinstance(value, list) or not 0 < len(value) <= table.schema.width or len(value) == table.rows:
        return False
    return all(isinstance(name, str) and names_column(table, name) for name in value)


def _is_name_list(value: Any) -> bool:
    if not (isinstance(value, (list, tuple)) or type(value).__name__ == "Index"):
        return False
    return len(value) > 0 and all(isinstance(name, str) and not is_file_name(name) for name in value)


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
