"""`Regression`, and what it shares with `Leverage`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from chanford.accumulators.base import Held, as_number
from chanford.accumulators.categorical import CategoricalAccumulator
from chanford.accumulators.encoding import Encoding
from chanford.accumulators.factors import FactorTriangle, summarise_factors
from chanford.accumulators.fit import Fit
from chanford.accumulators.levels import OMIT_ADVICE
from chanford.accumulators.rows import brings_nothing_new, dummies_of, open_targets, split_row
from chanford.accumulators.solution import Solution
from chanford.accumulators.steps import has_few_rows, summarise_steps
from chanford.accumulators.triangle import Triangle, summarise_triangle
from chanford.sources import Data, Name, NanPolicy, Schema, Source, open_source


class TriangleAccumulator(CategoricalAccumulator[Triangle]):
    def __init__(
        self, intercept: bool = True, nan_policy: NanPolicy = "raise", *, halflife: float | None = None
    ) -> None:
        super().__init__(nan_policy, halflife=halflife)
        self.intercept = check_intercept(intercept)

    def _settings(self) -> dict[str, Any]:
        return {"intercept": self.intercept} | super()._settings()

    def _triangle_of(self, summary: Triangle) -> Triangle:
        return summary

    def _open(
        self, X: Data, y: Data = None, categorical: Sequence[Name] | None = None, **options: Any
    ) -> Source:
        held = self._held
        options.update(like=held and held.schema, categorical=self._wanted_factors(X, categorical))
        return open_source(X, y, nan_policy=self.nan_policy, **options)

    def _add(
        self,
        source: Source,
        schema: Schema,
        elapsed: float | None,
        target_names: tuple[Name, ...] | None = None,
    ) -> None:
        triangle, span = self._summarise_in_time(self._summarise, source, elapsed)
        self._absorb(Held(triangle, schema, _targets_of(source, target_names)), span=span)

    def _summarise(self, source: Source) -> Triangle:
        if source.factor_names:
            return summarise_factors(source)
        if self.halflife is None and has_few_rows(source):
            return summarise_steps(source).squared()
        return summarise_triangle(source, one_pass=self.halflife is not None)

    def _add_row(
        self,
        row: Any,
        y: Any,
        fweights: float,
        aweights: float,
        categorical: Sequence[Name] | None,
        elapsed: float | None = None,
    ) -> None:
        held, pandas = self._held, hasattr(row, "iloc")
        row, labels, order = split_row(self._by_name(row), categorical, held)
        values, names = self._open_row(row)
        if values.ndim > 1:
            raise ValueError(
                f"update_one takes one row, but got shape {values.shape}. Use update for several rows."
            )
        f, a = as_number(fweights, "fweights"), as_number(aweights, "aweights")
        weights = {kind: [w] for kind, w in (("fweights", f), ("aweights", a)) if w != 1}
        targets, target_names = (None, None) if y is None else open_targets(y, held)
        if (
            held
            and brings_nothing_new(held, values, names, targets, target_names)
            and weights.keys() <= held.summary.weighted_by.keys()
        ):
            joined = values.ravel() if targets is None else np.concatenate((values, targets), axis=None)
            if self._step_with_labels(joined, held.schema.shape, labels, f, a, elapsed):
                return
        y = None if targets is None else targets[None]
        if labels:
            self._add_labelled_row(
                values, names, labels, order, pandas, target_names, elapsed, y=y, **weights
            )
        else:
            source = self._open(values.reshape(1, -1), y, **weights)
            self._add(source, source.schema._replace(names=names, pandas=pandas), elapsed, target_names)

    def _step_with_labels(
        self,
        row: Any,
        shape: tuple[int, ...],
        labels: dict[Name, Any],
        f: float,
        a: float,
        elapsed: float | None,
    ) -> bool:
        """`_step` for a row followed by the dummies of its labels. False if one is new or missing."""
        with self._lock:  # another thread could add a level before the step
            if labels:
                if (dummies := dummies_of(self._held, labels)) is None:
                    return False
                row = np.append(row, dummies)
            return self._step(row.astype(np.float64), shape, f, a, elapsed)

    def _add_labelled_row(
        self,
        values: Any,
        names: tuple[Name, ...] | None,
        labels: dict[Name, Any],
        order: tuple[Name, ...],
        pandas: bool,
        target_names: tuple[Name, ...] | None,
        elapsed: float | None,
        **others: Any,
    ) -> None:
        """Add a row with a new or missing level. On its own, it has one dummy of 1 for each factor."""
        missing = [name for name, label in labels.items() if label is None]
        if missing and self.nan_policy == "raise" and [0] not in map(others.get, ("fweights", "aweights")):
            raise ValueError(f"the row has a missing level in column {missing[0]!r}. {OMIT_ADVICE}")
        ones = np.full(
            len(labels), np.nan if missing else 1.0, values.dtype if values.dtype.kind == "f" else None
        )
        source = open_source(np.append(values, ones)[None], nan_policy=self.nan_policy, **others)
        triangle, span = self._summarise_in_time(summarise_triangle, source, elapsed)
        summary = FactorTriangle.of_row(triangle, values.size, labels, order)
        schema = Schema((values.size,), names, pandas)
        self._absorb(Held(summary, schema, _targets_of(source, target_names)), span=span)

    def _design(
        self, triangle: FactorTriangle, schema: Schema, columns: Sequence[Name] | None = None
    ) -> tuple[Triangle, Encoding]:
        """`FactorTriangle.design`, for columns given by name or by position."""
        order = triangle.order
        if columns is not None:
            shown = order if schema.names is not None else None
            columns = [order[j] for j in _positions(Schema((len(order),), shown), columns)]
        return triangle.design(schema, self.intercept, columns)


class Regression(TriangleAccumulator):
    """Least squares that takes rows in any number of updates, in O(d^2) memory, and fits at any time.

    >>> import chanford as cf
    >>> r = cf.Regression().update([0, 1], [1, 3]).update([2, 3], [2, 5])
    >>> r.fit().params
    array([1.1, 1.1])
    """

    def update(
        self,
        X: Data,
        y: Data = None,
        fweights: Data = None,
        aweights: Data = None,
        *,
        columns: Sequence[Name] | None = None,
        categorical: Sequence[Name] | None = None,
        elapsed: float | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Add rows: X of shape (n, d) or (n,), y of shape (n,) or (n, targets), weights of shape (n,).

        `y` is left out if X yields (X, y) pairs. With a halflife, rows are one unit of time apart, unless
        all come after the time `elapsed`. Columns of categorical dtype, and those that the first update
        lists in `categorical`, become dummies. Returns this accumulator.
        """
        source = self._open(
            X,
            y,
            fweights=fweights,
            aweights=aweights,
            columns=columns,
            categorical=categorical,
            threads=threads,
            progress=progress,
            needs_y=True,
        )
        require_regression(source)
        self._add(source, source.schema, elapsed)
        return self

    def update_one(
        self,
        row: Any,
        y: Any,
        fweights: float = 1.0,
        aweights: float = 1.0,
        *,
        categorical: Sequence[Name] | None = None,
        elapsed: float | None = None,
    ) -> Self:
        """Add one row, shape (d,) or a mapping, and its targets, in O(d^2). Returns this accumulator."""
        self._add_row(row, np.nan if y is None else y, fweights, aweights, categorical, elapsed)
        return self

    def fit(self, ridge: float = 0.0, columns: Sequence[Name] | None = None) -> Fit:
        """The fit to the rows so far, of all predictors or of `columns` (names or positions).

        `ridge` adds `ridge * |coef|^2` to the sum of squares; the intercept is free.
        """
        triangle, schema, targets = self._read()
        assert targets is not None
        kept = encoding = None
        if isinstance(triangle, FactorTriangle):
            triangle, encoding = self._design(triangle, schema, columns)
            schema = encoding.schema()
        elif columns is not None:
            kept = _positions(schema, columns)
            triangle = triangle.take([*kept, *range(schema.width, triangle.width)])
        solution = Solution.of(triangle, triangle.width - targets.width, self.intercept, ridge)
        solution = solution._replace(forgets=self.halflife is not None)
        return Fit(solution, schema, targets, self.nan_policy, kept, encoding)._warn_if_collinear()


def _targets_of(source: Source, names: tuple[Name, ...] | None) -> Schema | None:
    """The schema of y, if there is one, with the `names` of a mapping that it came from."""
    if source.targets is None:
        return None
    targets = require_regression(source)
    return targets._replace(names=names or targets.names)


def require_regression(source: Source) -> Schema:
    """The schema of y, once X and y are known to be tables."""
    if source.targets is None:
        raise TypeError("y is required: pass an array, a column's name, or data that yields (X, y) pairs")
    for argument, schema in (("X", source.schema), ("y", source.targets)):
        if len(schema.shape) > 1:
            raise ValueError(f"{argument} must be 1-D or 2-D, but its rows have shape {schema.shape}")
    return source.targets._replace(chosen="y" in source.references)


def check_intercept(intercept: bool) -> bool:
    if not isinstance(intercept, (bool, np.bool_)):
        raise TypeError(f"intercept must be True or False; got {intercept!r:.60}")
    return bool(intercept)


def _positions(schema: Schema, columns: Sequence[Name]) -> list[int]:
    """Where `columns`, which are names or else positions, are in the schema."""
    known: dict[Name, int] = {j: j for j in range(schema.width)}
    known |= {name: j for j, name in enumerate(schema.names or ())}
    wanted = [columns] if isinstance(columns, str) else list(columns)
    if unknown := [
        column for column in wanted if column not in known or isinstance(column, (bool, np.bool_))
    ]:
        have = list(schema.names) if schema.names else f"0 to {schema.width - 1}"
        raise ValueError(f"no column {unknown[0]!r}: the columns are {have}")
    positions = [known[column] for column in wanted]
    if len(set(positions)) < len(positions):
        raise ValueError(f"columns lists a column twice: {wanted}")
    return positions
