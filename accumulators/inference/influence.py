"""`Influence`: which rows a fit depends on most."""

import functools
import operator
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.core.hints import Hinted
from chanford.accumulators.inference.deletion import Deletions, Model
from chanford.accumulators.least_squares.solution import Solution
from chanford.sources import Chunk, Expected, Name, Source
from chanford.sources.chunks.chunk import reads_sparse
from chanford.sources.chunks.selection import pieces, select_rows

MEASURES = (
    "leverage",
    "residuals",
    "standardized",
    "studentized",
    "press_residuals",
    "cooks_distance",
    "dffits",
    "covratio",
)
_WITHOUT_SCALE = ("leverage", "residuals", "press_residuals")  # all that a ridge fit has
Columns = dict[Name, NDArray[Any]]


def _measure(name: str, meaning: str) -> Any:
    def compute(self: "Influence") -> Any:
        return self.compute(name)

    compute.__doc__ = meaning
    return functools.cached_property(compute)


class Influence(Hinted):
    """Leverage and deletion diagnostics, from `Fit.influence`. Each has shape (n,), and `dfbetas` (n, p).

    Each is computed when first read, by one pass over the data, which is refused if that has changed.
    A row with `fweights` gets the values of one of its copies. At leverage 1, what deleting a row would
    do is not defined, and NaN. A ridge fit has its own `leverage`, `residuals` and `press_residuals`; the
    others rest on classical standard errors, and are NaN.

    >>> import chanford as cf
    >>> x, y = [0, 1, 2, 3], [1, 3, 2, 5]
    >>> influence = cf.ols(x, y).influence(x, y)
    >>> influence.cooks_distance.round(3)
    array([0.029, 0.145, 0.383, 1.037])
    >>> influence.top(2)["row"]
    array([3, 2])
    """

    leverage = _measure("leverage", "h: how far the row pulls its own fitted value.")
    residuals = _measure("residuals", "y less its fitted value.")
    standardized = _measure("standardized", "The residual over its standard error: R's `rstandard`.")
    studentized = _measure(
        "studentized", "The residual over a standard error that is estimated without the row: R's `rstudent`."
    )
    press_residuals = _measure("press_residuals", "The residual from the fit without the row.")
    cooks_distance = _measure("cooks_distance", "How far all fitted values move without the row.")
    dffits = _measure("dffits", "How far the row moves its own fitted value, in standard errors.")
    dfbetas = _measure("dfbetas", "How far the row moves each of `params`, in standard errors.")
    covratio = _measure("covratio", "The determinant of `cov_params` without the row, over that with it.")

    def __init__(
        self,
        solution: Solution,
        names: list[Name],
        scale: float,
        df_resid: float,
        open_rows: Callable[..., Source],
    ) -> None:
        self._model = functools.partial(Model.of, solution, scale, df_resid)
        self._penalised = solution.ridge > 0
        self._names, self._open_rows, self._source = names, open_rows, open_rows()
        self._source.pin()

    def __repr__(self) -> str:
        rows = "" if self._source.rows is None else f" of {self._source.rows:,} rows"
        return f"<Influence{rows} on {len(self._names)} parameters>"

    def compute(self, measure: str, out: Any = None) -> Any:
        """One measure by name, written to `out` (an array, a memmap or a .npy path) if that is given."""
        several = _check_measure(measure, (*MEASURES, "dfbetas")) == "dfbetas"
        fill = functools.partial(_fill, self._model(several), [measure])
        values = self._source.map(fill, (len(self._names),) if several else (), out)
        return self._source.label_rows(values, self._names, measure)

    def to_frame(self) -> Any:
        """Every measure as a pandas DataFrame, with a column `dfbetas_NAME` for each parameter."""
        import pandas

        fill, names = self._table()
        values = self._source.map(fill, (len(names),), lazy=False)
        return pandas.DataFrame(values, index=self._source.index, columns=names, copy=False)

    def save(self, path: str | os.PathLike[str], keep: Sequence[Name] = ()) -> None:
        """Write the columns in `keep` and those of `to_frame` to a .parquet, .csv or .npy file, in pieces."""
        self._keeping(keep).write(*self._table(), path)

    def top(self, k: int = 10, by: str = "cooks_distance", keep: Sequence[Name] = ()) -> Any:
        """The `k` rows with the largest absolute value of a measure, largest first, in O(k) memory.

        The result has the columns "row" (row numbers), those named in `keep`, and every measure but
        `dfbetas`. It is a DataFrame for pandas input, and otherwise a structured array. Rows where the
        measure is NaN are left out, and ties go to the earlier row.
        """
        if operator.index(k) < 0:
            raise ValueError(f"k cannot be negative; got {k}")
        by = _check_measure(by, MEASURES)
        if self._penalised and by not in _WITHOUT_SCALE:
            raise ValueError(
                f"{by} is not defined for a ridge fit: pass by= one of {', '.join(_WITHOUT_SCALE)}"
            )
        source = self._keeping(keep)
        summarise = functools.partial(_top_of_chunk, self._model(False), k, by)
        best = source.reduce(summarise, functools.partial(_top_of_both, k, by), numbered=True)
        if source.index is not None:
            import pandas

            return pandas.DataFrame(best, index=source.index[best["row"]])
        table = np.empty(len(best["row"]), [(str(name), column.dtype) for name, column in best.items()])
        for name, column in best.items():
            table[str(name)] = column
        return table

    def _keeping(self, keep: Sequence[Name]) -> Source:
        """The rows, with these columns of any type beside them."""
        keep = [keep] if isinstance(keep, str) else list(keep)
        if clash := {"row", *MEASURES}.intersection(keep):
            raise ValueError(f"keep cannot name {clash.pop()!r}, which is a column of the result")
        if not keep:
            return self._source
        (source := self._open_rows(Expected(keep=keep))).follow(self._source)
        return source

    def _table(self) -> tuple[Callable[[Chunk, Any], None], list[Name]]:
        fill = functools.partial(_fill, self._model(True), [*MEASURES, "dfbetas"])
        return fill, [*MEASURES, *(f"dfbetas_{name}" for name in self._names)]


def _check_measure(measure: str, known: tuple[str, ...]) -> str:
    if measure not in known:
        raise ValueError(f"the measure must be one of {', '.join(known)}; got {measure!r}")
    return measure


@reads_sparse
def _fill(model: Model, measures: list[str], chunk: Chunk, out: Any) -> None:
    """Write the measures side by side. Only the last may have several columns."""
    out = out[:, None] if out.ndim == 1 else out
    for rows, piece in pieces(chunk, max(256, (1 << 17) // out.shape[1])):
        deletions = Deletions(model, piece)
        with np.errstate(all="ignore"):
            for column, measure in enumerate(measures):
                values = getattr(deletions, measure)
                out[rows, column if values.ndim == 1 else slice(column, None)] = values


def _largest(k: int, values: NDArray[np.float64]) -> NDArray[np.intp]:
    """The positions of the k largest absolute values, in order."""
    keys = -np.abs(values)
    bound = np.partition(keys, k - 1)[k - 1] if 0 < k < len(keys) else 0.0
    candidates = np.flatnonzero(keys <= (0.0 if np.isnan(bound) else bound))
    return candidates[np.argsort(keys[candidates], kind="stable")[:k]]


@reads_sparse
def _top_of_chunk(model: Model, k: int, by: str, chunk: Chunk) -> Columns:
    rows, values = np.empty(0, np.int64), np.empty(0)
    for run, piece in pieces(chunk):
        with np.errstate(all="ignore"):
            sizes = np.abs(getattr(Deletions(model, piece), by))
        new = np.flatnonzero(sizes > values[-1]) if 0 < k == len(values) else _largest(k, sizes)
        rows, values = np.append(rows, run.start + new), np.append(values, sizes[new])
        best = _largest(k, values)
        rows, values = rows[best], values[best]
    chosen, table = select_rows(chunk, rows), np.empty((len(rows), len(MEASURES)))
    _fill(model, list(MEASURES), chosen, table)
    return {"row": chunk.offset + rows, **(chosen.kept or {}), **dict(zip(MEASURES, table.T, strict=True))}


def _top_of_both(k: int, by: str, first: Columns, second: Columns) -> Columns:
    rows = _largest(k, np.concatenate([first[by], second[by]]))
    return {name: np.concatenate([first[name], second[name]])[rows] for name in first}
