"""Picking the columns of X and of each role from tables: the part of a call that holds no data."""

import copy
import dataclasses
import functools
import numbers
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from chanford.sources.arguments.aligned import Aligned
from chanford.sources.arguments.options import Expected
from chanford.sources.chunks.roles import DATA, ROLES, holds_labels
from chanford.sources.columns.schema import Name, Schema, as_name, difference, listing
from chanford.sources.streams.stream import Needs
from chanford.sources.system.messages import option
from chanford.sources.tables.table import CATEGORIES, Table


@dataclass(slots=True)
class Picker:
    omit: bool
    references: dict[str, Any]  # the roles that columns of the data play, by name
    columns: Sequence[Name] | None
    like: Schema | None
    categorical: Collection[Name] | None  # if not None, columns of categorical dtype are taken too
    expected: Expected
    targets: Schema | None = None  # as `like`, for y
    is_later: bool = False  # whether `like` is the first piece of the same call
    labels: Mapping[str, Schema] | None = None  # the columns of arguments whose tables come without them

    def select(self, tables: Mapping[str, Table]) -> Aligned:
        """Match up one table for each argument. They must hold the same rows."""
        if self.labels:
            tables = {role: self.labelled(role, table) for role, table in tables.items()}
        table, like = tables[DATA], self.like
        if table.spare:
            table = table.including(self._names())
        if self.is_later and like and (like.names is None) != (table.schema.names is None):
            raise ValueError("the columns differ: some of the data has column names, and some has none")
        if self.columns is None and like and like.positions and table.schema.width == like.among:
            return dataclasses.replace(self, columns=like.positions).select(tables)
        picked = self.references or not (self.columns is self.expected.keep is self.categorical is None)
        if picked or (table.schema.names is not None and like and like.names != table.schema.names):
            aligned, beside = self._pick(table)
            tables = {**beside, **tables}
        else:
            aligned = Aligned(table.as_numbers(DATA), self.omit)
        aligned.index, schema = table.pandas_index, aligned.data.schema
        if not (schema.width or aligned.categoricals or self.expected.may_be_empty):
            raise ValueError(
                "the data has no columns"
                if self.columns is None
                else option("columns") + " chooses no columns"
            )
        if schema.names and not (like and schema.names is like.names):
            _refuse_repeats(schema.names)
        if like is not None and (order := like.order_in(schema)):
            aligned.data = aligned.data.select(order).as_numbers(DATA)
        if self.columns is not None or (like is not None and like.chosen):
            aligned.data.schema = aligned.data.schema._replace(chosen=True)
        if len(tables) > 1 or self.expected.y:
            self._add_beside(aligned, {"y": table.own_y, **tables} if table.own_y else tables)
        return aligned

    def labelled(self, role: str, table: Table) -> Table:
        if self.labels and role in self.labels:
            assert table.schema.shape == self.labels[role].shape, "kernels trust the schema"
            (table := copy.copy(table)).schema = self.labels[role]
        return table

    def _listed(self) -> Any:
        return list(self.categorical) if isinstance(self.categorical, Mapping) else self.categorical

    def _names(self) -> list[Name]:
        """Every name that the call mentions."""
        lists = (
            self.columns,
            self.categorical,
            self.expected.keep,
            self.like and self.like.names,
            *self.references.values(),
        )
        return [
            name
            for each in lists
            for name in (each if isinstance(each, Collection) and not isinstance(each, str) else [each])
        ]

    def following(self, first: Aligned) -> "Picker":
        """The roles for later pieces of the same call, which must match the `first`."""
        schema, targets = first.data.schema, first.y.schema if first.y else None
        if schema.names is None:
            return dataclasses.replace(self, like=schema, targets=targets, is_later=True)
        categorical = None if self.categorical is None else first.bases
        return dataclasses.replace(
            self, columns=None, like=schema, categorical=categorical, targets=targets, is_later=True
        )

    def _pick(self, table: Table) -> tuple[Aligned, dict[str, Table]]:
        finder, like = _Finder(table), self.like
        referred = {role: finder.find(name, role) for role, name in self.references.items()}
        kept, listed = finder.find(self.expected.keep, "keep"), finder.find(self._listed(), "categorical")
        by_name = like is not None and like.names is not None and table.schema.names is not None
        if self.columns is not None:
            left_out = set(referred.get("y", ()) if self.expected.y else ())
            columns = [j for j in finder.find(self.columns, "columns") if j not in left_out]
            columns += [j for j in listed if j not in columns]
        else:
            left_out = {j for positions in (kept, *referred.values()) for j in positions}.difference(listed)
            columns = [j for j in range(table.schema.width) if j not in left_out]
        categoricals = set(listed)
        settled = self.is_later or (by_name and like and like.chosen and self.columns is None)
        if self.categorical is not None and not settled:
            kinds = (CATEGORIES, "text") if self.expected.text else CATEGORIES
            categoricals.update(j for j in columns if table.holds(j).startswith(kinds))
        numeric = [j for j in columns if j not in categoricals]
        if by_name and like and self.columns is None:
            numeric = finder.match(like, numeric)
            columns = sorted({*numeric, *categoricals})
        if not columns and self.columns is None and left_out and not (like and like.chosen):
            advice = ". For the fit of the mean alone, pass columns=[]" if self.expected.may_be_empty else ""
            raise ValueError(f"no columns are left for X{advice}")

        whole = self.columns is None and numeric == list(range(table.schema.width))
        aligned = Aligned((table if whole else table.select(numeric)).as_numbers(DATA), self.omit)
        if self.columns is not None and table.schema.names is None:
            among = table.schema.width
            aligned.data.schema = aligned.data.schema._replace(positions=tuple(numeric), among=among)
        aligned.categoricals = {finder.names[j]: table.select([j]) for j in columns if j in categoricals}
        aligned.bases = dict.fromkeys(aligned.categoricals)
        for name, base in self.categorical.items() if isinstance(self.categorical, Mapping) else ():
            aligned.bases.update((finder.names[j], base) for j in finder.find([name], "categorical"))
        aligned.kept = {finder.names[j]: table.select([j]) for j in kept}
        aligned.order = tuple([finder.names[j] for j in columns]) if categoricals else None
        numbers = numeric + [j for role in referred if not holds_labels(role) for j in referred[role]]
        labels = [*categoricals, *(j for role in referred if holds_labels(role) for j in referred[role])]
        aligned.needs = Needs(
            [finder.names[j] for j in numbers],
            [finder.names[j] for j in labels],
            [finder.names[j] for j in kept],
            self.columns is not None or bool(like and like.chosen),
        )
        beside = {role: table.select(positions) for role, positions in referred.items()}
        if "y" in beside and len(referred["y"]) == 1 and not isinstance(self.references["y"], list):
            beside["y"].schema = beside["y"].schema._replace(shape=())
        return aligned, beside

    def _add_beside(self, aligned: Aligned, tables: Mapping[str, Table]) -> None:
        if self.expected.y and "y" not in tables:
            raise TypeError(
                "y is missing: pass its values or its column's name, or chunks that are (X, y) pairs"
            )
        index, indexed = tables[DATA].index, DATA
        for role, table in tables.items():
            if role == DATA:
                continue
            check_length(role, table.rows, aligned.data.rows)
            aligned.index = table.pandas_index if aligned.index is None else aligned.index
            if index is None:
                index, indexed = table.index, role
            elif table.index is not None and not table.index.equals(index):
                raise different_indexes(role, indexed)
            if not table.schema.width:
                raise ValueError(f"{role} has no columns")
            if (holds := ROLES[role].holds) in ("weights", "labels", "times") and table.schema.width != 1:
                each = "number" if holds == "weights" else holds.removesuffix("s")
                raise ValueError(f"{role} must hold one {each} for each row, but has {table.schema.width}")
            if role == "y":
                order = self.targets and self.targets.order_in(table.schema)
                aligned.y = (table.select(order) if order else table).as_numbers(role)
            else:
                aligned.roles[role] = table if holds_labels(role) else table.as_numbers(role)


class _Finder:
    """Looks up columns by name, or by position where no name could be mistaken for one."""

    def __init__(self, table: Table) -> None:
        self.table, self.names = table, table.schema.names or range(table.schema.width)
        self.positions = {name: j for j, name in enumerate(table.schema.names or ())}

    @functools.cached_property
    def _has_integer_names(self) -> bool:
        return any(isinstance(name, int) for name in self.positions)

    def find(self, names: Any, argument: str) -> list[int]:
        if names is None:
            return []
        if isinstance(names, Iterator):
            raise TypeError(f"{argument} must be a list, not an iterator")
        if isinstance(names, Mapping) or (isinstance(names, (set, frozenset)) and argument == "columns"):
            raise TypeError(f"{argument} must be a list of columns, in order, not a {type(names).__name__}")
        if not isinstance(names, Iterable) or isinstance(names, str) or names_column(self.table, names):
            names = [names]
        return [j for name in names for j in self._find_one(name, argument)]

    def match(self, like: Schema, available: list[int]) -> list[int]:
        """The columns of earlier data. Unless those were chosen, no other may be `available`."""
        assert like.names is not None
        found = [name for name in like.names if name in self.positions]
        others = [] if like.chosen else [self.names[j] for j in available]
        if {*found, *others} != set(like.names):
            raise ValueError(difference(like.names, found + others))
        return self.find(found, "columns")

    def _find_one(self, name: Any, argument: str) -> Sequence[int]:
        width, named = len(self.names), self.table.schema.names is not None
        if isinstance(name, bool) or type(name).__name__ == "bool" or not isinstance(name, Hashable):
            raise TypeError(f"{argument} takes names or positions of columns; got {name!r:.40}")
        if (name := as_name(name)) in self.positions:
            if len(self.positions) < width:
                _refuse_repeats([each for each in self.names if each == name])
            return [self.positions[name]]
        if name in self.table.lists:
            return self.table.lists[name]
        if isinstance(name, numbers.Integral) and not self._has_integer_names:
            if not -width <= int(name) < width:
                raise ValueError(f"{argument} must be positions among {width} columns; got {name}")
            return [int(name) % width]
        if not named:
            raise TypeError(f"{argument} names the column {name!r}, but the data has no column names")
        origin = self.table.origin or "the data"
        raise ValueError(f"{argument}: {origin} has no column {name!r}. It has {listing(self.names)}")


def names_column(table: Table, value: Any) -> bool:
    """Whether a single value, such as a number or a tuple, is the name of one of the columns."""
    if not isinstance(value, (str, numbers.Number, tuple)) or table.schema.names is None:
        return False
    return any(type(value) is not tuple or type(name) is tuple for name in table.schema.names[:1]) and (
        as_name(value) in table.schema.names or value in table.spare
    )


def different_indexes(role: str, other: str) -> ValueError:
    return ValueError(
        f"{role} and {other} have different indexes. Align them, or pass {role}.to_numpy() to match rows "
        "by position."
    )


def check_length(argument: str, length: int | None, rows: int | None) -> None:
    if length != rows and length is not None and rows is not None:
        raise ValueError(f"{argument} has length {length}, but the data has {rows} rows")


def _refuse_repeats(names: Sequence[Name]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"columns are matched by name, but more than one is named {listing(repeated)}")
