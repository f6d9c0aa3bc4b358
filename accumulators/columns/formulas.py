"""Formulas, by formulaic. It sees a chunk at a time, so it is first shown the levels of the whole data."""

import dataclasses
import functools
import re
import threading
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.columns.formula_text import Parsed
from chanford.accumulators.columns.levels import Levels, codes_in, levels_in, unite
from chanford.accumulators.core.summary import NO_ROWS
from chanford.kernels.jit import Floats, Matrix
from chanford.sources import Chunk, Data, Expected, Name, Options, Schema, Source, open_source
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.selection import pieces, present_rows
from chanford.sources.system.optional import require

_MOST_LEVELS = 20_000  # of a column of numbers inside C()
_SAMPLE_ROWS = 4
_REDUCTIONS = re.compile(
    r"\b(nan)?(mean|median|quantile|percentile|std|var|sum|min|max|rank|cum\w+|shift|diff)\("
)
_LOCK = threading.Lock()  # the filters of warnings are shared by all threads


class Formula(NamedTuple):
    """How the columns of the data become predictors and targets. It serves a fit as an `Encoding` does."""

    target: Any  # a `ModelSpec`, as each part is
    parts: list[Any]
    categoricals: tuple[Levels, ...]
    dtypes: dict[Name, type]  # of the columns that are truth values, or integers inside C()

    @classmethod
    def of(cls, parsed: Parsed, X: Data, options: Options, **roles: Data) -> "Formula":
        """That takes a pass, for the levels."""
        import pandas

        formulas = [parsed.target, *parsed.parts]
        coded = sorted(
            {
                name
                for formula in formulas
                for term in formula
                for each in term.factors
                for name in _coded(each)
            }
        )
        source = _open(X, _variables(formulas), options, Expected(passes=2), roles)
        categoricals, numbers, sample = source.reduce(functools.partial(_survey, coded), _merge)
        if not len(sample):
            raise ValueError(NO_ROWS)
        dtypes: dict[Name, type] = {name: int for name, values in numbers.items() if (values % 1 == 0).all()}
        extremes = zip(source.schema.names or (), sample.T, strict=True)
        dtypes |= {
            name: bool for name, own in extremes if _is_logical(name, formulas) and np.isin(own, (0, 1)).all()
        }
        rows = max([len(sample), *map(len, numbers.values()), *(len(each.values) for each in categoricals)])
        cells: dict[Any, Any] = dict(
            zip(source.schema.names or (), sample[np.arange(rows) % len(sample)].T, strict=True)
        )
        cells |= {name: np.resize(values, rows) for name, values in numbers.items()}
        cells |= {
            each.name: pandas.Categorical.from_codes(np.arange(rows) % len(each.values), each.values)
            for each in categoricals
        }
        target, *parts = (
            _checked_spec(formula, pandas.DataFrame(cells).astype(dtypes), len(sample))
            for formula in formulas
        )
        return cls(target, parts, categoricals, dtypes)

    def widths(self) -> list[int]:
        return [len(_names(spec)) for spec in self.parts]

    def predictors(self) -> dict[Name, list[Name]]:
        """The predictors that each term becomes."""
        return {
            str(term): [spec.column_names[j] for j in own]
            for spec in self.parts
            for term, own in spec.term_indices.items()
        }

    def open(self, X: Data, options: Options, expected: Expected, **roles: Data) -> Source:
        """`open_source`, with the terms as X. If y is expected and not given, it is the formula's."""
        has_target = expected.y and roles.get("y") is None
        specs = [*self.parts, *[self.target] * has_target]
        variables = _variables(spec.formula for spec in specs)
        categoricals = [each for each in self.categoricals if each.name in variables]
        options = options._replace(categorical=[each.name for each in categoricals])
        source = _open(X, variables, options, expected._replace(y=expected.y and not has_target), roles)
        names, targets = tuple(name for spec in self.parts for name in _names(spec)), source.targets
        schema = Schema((len(names),), names, source.schema.pandas)
        if has_target:
            own = _names(self.target)
            targets = Schema((len(own),) if len(own) > 1 else (), own, schema.pandas)
        evaluate = functools.partial(_evaluate, specs, categoricals, self.dtypes, schema, targets)
        (source := source.transformed(evaluate, schema)).targets = targets
        return source


def _open(
    X: Data, variables: list[str], options: Options, expected: Expected, roles: dict[str, Data]
) -> Source:
    expected = expected._replace(categoricals=True, text=True, may_be_empty=True)
    return open_source(X, options._replace(columns=variables), expected, **roles)


def _variables(formulas: Iterable[Any]) -> list[str]:
    return sorted({str(name) for formula in formulas for name in formula.required_variables})


def _is_logical(name: Name, formulas: list[Any]) -> bool:
    """Whether a column stands in a factor that has &, | or ~, and so must not be floats."""
    factors = (each for formula in formulas for term in formula for each in term.factors)
    return any(re.search("[&|~]", each.expr) and name in each.required_variables for each in factors)


def _as_dtype(values: Floats, dtype: type) -> NDArray[Any]:
    """Unless that would change them."""
    converted: NDArray[Any] = values.astype(dtype, copy=False)
    return converted if (converted == values).all() else values


def _names(spec: Any) -> tuple[str, ...]:
    return tuple(name for name in spec.column_names if name != "Intercept")


def _coded(factor: Any) -> list[str]:
    """The column whose values a factor takes for levels, if there is one. A stateful factor is refused."""
    if _REDUCTIONS.search(factor.expr):
        raise _needs_other_rows(factor.expr)
    transforms = require("formulaic.transforms", "formulas").TRANSFORMS
    for name in set(re.findall(r"(?<![.\w])(\w+)\(", factor.expr)) - {"C", "Q"}:
        if getattr(transforms.get(name), "__is_stateful_transform__", False):
            raise _needs_other_rows(factor.expr)
    names = list(map(str, factor.required_variables)) if re.search(r"\bC\(", factor.expr) else []
    if len(names) > 1:
        raise ValueError(
            f"the levels of {factor.expr} would depend on several columns. Make it a column of its own"
        )
    return names


type _Survey = tuple[tuple[Levels, ...], dict[str, Floats], Matrix]  # levels, those of numbers, and some rows


def _survey(coded: list[str], chunk: Chunk) -> _Survey:
    rows, names = np.flatnonzero(present_rows(chunk)), chunk.schema.names or ()
    values = np.hstack([as_floats(array)[rows] for array in chunk.arrays])
    if not np.isfinite(values).all():
        chunk.check()
    numbers = {name: np.unique(values[:, names.index(name)]) for name in coded if name in names}
    return levels_in(chunk) if chunk.categoricals else (), _few(numbers), _sample(values)


def _merge(ours: _Survey, theirs: _Survey) -> _Survey:
    numbers = {name: np.union1d(values, theirs[1][name]) for name, values in ours[1].items()}
    return (ours[0] and unite(ours[0], theirs[0]), _few(numbers), _sample(np.vstack([ours[2], theirs[2]])))


def _sample(rows: Matrix) -> Matrix:
    """The first few, and those with a column's least or greatest value."""
    extremes = (*rows.argmin(axis=0), *rows.argmax(axis=0)) if len(rows) else ()
    return rows[sorted({*range(min(len(rows), _SAMPLE_ROWS)), *extremes})]


def _few(numbers: dict[str, Floats]) -> dict[str, Floats]:
    for name, values in numbers.items():
        if (abs(values) >= 2**53).any():
            raise ValueError(
                f"C() cannot tell apart the long numbers in {name!r}. Make them text, or write | {name}"
            )
        if len(values) > _MOST_LEVELS:
            raise ValueError(
                f"C() has over {_MOST_LEVELS:,} values of {name!r}. For fixed effects, write | {name}"
            )
    return numbers


@np.errstate(all="ignore")
def _checked_spec(formula: Any, frame: Any, probes: int) -> Any:
    """Refuse terms that look at other rows, since a chunk has only some of them."""
    errors = require("formulaic.errors", "formulas")
    try:
        matrix = formula.get_model_matrix(frame, context={}, na_action="ignore", output="numpy")
        spec = matrix.model_spec
        alone = np.vstack([spec.get_model_matrix(frame[k : k + 1], context={}) for k in range(probes)])
    except errors.FormulaicError as error:
        raise ValueError(f"cannot evaluate {formula}: {error}") from error
    odd = ~np.isclose(alone, np.asarray(matrix)[:probes], 1e-12, 0, equal_nan=True).all(axis=0)
    if odd.any():
        raise _needs_other_rows(spec.column_names[odd.argmax()])
    return spec


def _needs_other_rows(term: str) -> ValueError:
    return ValueError(
        f"{term} depends on the other rows, but a formula sees a chunk at a time. Make it a column"
    )


def _evaluate(
    specs: list[Any],
    categoricals: list[Levels],
    dtypes: dict[Name, type],
    schema: Schema,
    targets: Schema | None,
    chunk: Chunk,
) -> Iterator[Chunk]:
    import pandas

    chunk, codes = codes_in(chunk, categoricals)
    for rows, piece in pieces(chunk, max((1 << 21) // (schema.width + 1), 1024)):
        present, p = np.flatnonzero(present_rows(piece)), piece.schema.width
        values = np.hstack([as_floats(array)[present] for array in piece.arrays])
        if not np.isfinite(values).all():
            piece.check()
        columns = zip(piece.schema.names or (), values.T, strict=False)
        cells = {name: _as_dtype(own, dtypes.get(name, float)) for name, own in columns}
        cells |= {
            each.name: pandas.Categorical.from_codes(codes[each.name][rows][present], each.values)
            for each in categoricals
        }
        frame = pandas.DataFrame(cells, range(len(present)), copy=False)
        matrix = np.hstack([*(_matrix(spec, frame) for spec in specs), values[:, p:]])
        if len(present) < piece.rows:
            matrix, found = np.full((piece.rows, matrix.shape[1]), np.nan), matrix
            matrix[present] = found
        arrays = [array for array in np.split(matrix, [schema.width], axis=1) if array.shape[1]] or [matrix]
        yield dataclasses.replace(piece, arrays=arrays, schema=schema, targets=targets, categoricals={})


@np.errstate(all="ignore")
def _matrix(spec: Any, frame: Any) -> Matrix:
    if not len(frame):
        return np.empty((0, len(_names(spec))))
    from formulaic.errors import DataMismatchWarning

    with _LOCK, warnings.catch_warnings(action="error", category=DataMismatchWarning):
        try:
            matrix = np.asarray(spec.get_model_matrix(frame, context={}), float)
        except DataMismatchWarning as warning:  # after which formulaic would give zeros
            raise ValueError(f"{spec.formula} has a level that no row of the fit had: {warning}") from None
    return matrix[:, [name != "Intercept" for name in spec.column_names]]
