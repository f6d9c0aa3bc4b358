"""A source: the aligned arguments of a call, and the passes that algorithms make over them."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from chanford.sources.chunk import Chunk
from chanford.sources.keys import checked_keys
from chanford.sources.output import OUT_ADVICE, Output
from chanford.sources.schema import Name, Schema
from chanford.sources.table import Table
from chanford.sources.threads import map_in_order, thread_count

Result = TypeVar("Result")

# Values in a chunk. Below the least, handing it to a thread costs more than it saves.
_LEAST_VALUES, _MOST_VALUES, _MOST_COPIED = 1 << 18, 1 << 21, 1 << 19
_LEAST_ROWS = 4096  # a merge costs about as much as a hundred rows


@dataclass(slots=True)
class Source:
    """X with its y and weights. Chunk boundaries depend on the data alone, never on `threads`.

    Functions given to a pass should be picklable: module-level, or partials of those.
    """

    data: Table
    y: Table | None = None
    fweights: Table | None = None
    aweights: Table | None = None
    omit: bool = False
    threads: int | None = None
    progress: bool | None = None
    keys: Any = None
    keys_argument: str = "by"

    @property
    def schema(self) -> Schema:
        return self.data.schema

    @property
    def targets(self) -> Schema | None:
        return self.y.schema if self.y else None

    @property
    def rows(self) -> int | None:
        """The number of rows, if it is known without reading them."""
        return self.data.rows

    def reduce(
        self,
        summarise: Callable[[Chunk], Result],
        merge: Callable[[Result, Result], Result],
        least_rows: int = _LEAST_ROWS,
        split: Literal["rows", "columns"] = "rows",
    ) -> Result:
        """Summarise every chunk, and merge the summaries in row order. There is always a chunk.

        `merge` may overwrite its first argument. Where it is costly, ask for chunks of `least_rows`;
        that is granted if it takes no memory. With `split="columns"`, for summaries too large to have
        one on each thread, chunks run one at a time and `summarise` divides its own work through
        `Chunk.share`.
        """
        return functools.reduce(merge, self._run(summarise, self._chunk_rows(least_rows), split == "columns"))

    def map(
        self, function: Callable[[Chunk, Any], object], shape: tuple[int, ...] = (), out: Any = None
    ) -> Any:
        """A result of `shape` for every row: `function(chunk, part)` fills a contiguous float64 part."""
        output = Output(out, self.rows, shape)

        def fill(chunk: Chunk) -> Any:
            function(chunk, part := output.part(chunk.offset, chunk.rows))
            return part

        return output.gather(self._run(fill, self._output_rows(output)))

    def scan(self, step: Callable[[Result, Chunk], Result], carry: Result) -> Result:
        """`carry = step(carry, chunk)` for each chunk in turn. `Chunk.share` has the threads."""
        return functools.reduce(step, self._run(lambda chunk: chunk, self._chunk_rows(), True), carry)

    def scan_into(
        self,
        step: Callable[[Result, Chunk, Any], Result],
        carry: Result,
        shape: tuple[int, ...],
        out: Any = None,
        every: int = 1,
        advice: str = OUT_ADVICE,
    ) -> Any:
        """Like `scan`, with a result of `shape` for each row whose number is a multiple of `every`."""
        output = Output(out, self.rows, shape, every, advice)

        def fill(chunk: Chunk) -> Any:
            nonlocal carry
            carry = step(carry, chunk, part := output.part(chunk.offset, chunk.rows))
            return part

        return output.gather(self._run(fill, self._output_rows(output), True))

    def _output_rows(self, output: Output) -> int:
        most = max(1, _MOST_VALUES * output.every // max(1, math.prod(output.shape)))
        return self._chunk_rows() if output.direct else min(self._chunk_rows(), most)

    def label_rows(
        self, values: Any, columns: list[Name] | None = None, name: Name = None, every: int = 1
    ) -> Any:
        """The result of `map`, with the input's index if that was pandas."""
        index = next((t.index for t in (self.data, self.y) if t and t.index is not None), None)
        if index is None:
            return values
        import pandas

        index = index[::every]
        if values.ndim == 1:
            return pandas.Series(values, index=index, name=name, copy=False)
        return pandas.DataFrame(values, index=index, columns=columns, copy=False)

    def _chunk_rows(self, least_rows: int = _LEAST_ROWS) -> int:
        rows, width = self.data.rows, self.data.schema.width + (self.y.schema.width if self.y else 0)
        if self.data.copies or (self.y and self.y.copies):
            most = max(_MOST_COPIED // width, min(_LEAST_ROWS, _MOST_VALUES // width), 1)
        else:
            most = max(min(max(rows * width >> 4, _LEAST_VALUES), _MOST_VALUES) // width, least_rows)
        if rows <= most:
            return most
        return -(-rows // -(-rows // most))  # equal parts

    def _run(
        self, task: Callable[[Chunk], Result], size: int, inner_threads: bool = False
    ) -> Iterator[Result]:
        def run(start: int) -> Result:
            stop = start + size
            return task(
                Chunk(
                    self.data.read(start, stop) + (self.y.read(start, stop) if self.y else []),
                    self.data.schema,
                    self.y.schema if self.y else None,
                    self.fweights.read(start, stop)[0] if self.fweights else None,
                    self.aweights.read(start, stop)[0] if self.aweights else None,
                    start,
                    self.omit,
                    self.threads if inner_threads else 1,
                    None
                    if self.keys is None
                    else checked_keys(self.keys[start:stop], start, self.keys_argument),
                )
            )

        starts = range(0, self.data.rows or 1, size)
        if inner_threads or len(starts) == 1:
            return map(run, starts)
        return map_in_order(run, starts, thread_count(self.threads))
