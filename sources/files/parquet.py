"""Parquet files, decoded by PyArrow a batch at a time."""

from typing import Any

from chanford.sources.files.file_stream import File, naming, place_in
from chanford.sources.streams.stream import Needs, Pieces
from chanford.sources.system.optional import require
from chanford.sources.system.threads import thread_count
from chanford.sources.tables.arrow_frames import (
    frame_of,
    is_list,
    open_arrow_column,
    open_field,
    pa,
    pandas_kinds,
)
from chanford.sources.tables.frames import FrameTable, Store
from chanford.sources.tables.table import NUMBERS

parquet = require("pyarrow.parquet", "files")

_BATCH_VALUES, _LEAST_BATCH_ROWS = 1 << 22, 256
_BUFFER_BYTES = 1 << 16  # for each column. Without a buffer, a whole row group is read at once.


class ParquetFile(File):
    sample: FrameTable

    def __init__(self, path: str) -> None:
        self._path = path
        with self._naming(), self._open() as file:
            schema, self.rows = file.schema_arrow, file.metadata.num_rows
            self._kinds = pandas_kinds(schema)
            self._fields = {self._store(file, field): field.name for field in schema}
        self.sample = frame_of([(name, store) for store, name in self._fields.items()], self._kinds, 0)
        self.sample.origin, self.is_empty = path, not self.rows

    def pieces(self, needs: Needs, threads: int | None) -> Pieces:
        wanted = needs.columns
        table: Any = self.sample.including(wanted)
        places = zip(table.schema.names, table.places, strict=True)
        stores = {store: self._fields[store] for name, (store, _) in places if name in wanted}
        width = sum(store.length or 1 for store in stores)
        rows, done = max(_BATCH_VALUES // max(width, 1), _LEAST_BATCH_ROWS), 0
        with self._naming(), self._open() as file:
            for batch in file.iter_batches(
                rows, columns=list(stores.values()), use_threads=thread_count(threads) > 1
            ):
                read = {
                    store: open_field(batch.column(name), self._kinds.get(name), store.length)
                    for store, name in stores.items()
                }
                piece = self.sample.refilled(read, batch.num_rows)
                piece.locate = place_in(self._path, "row", done)
                piece.decoded_bytes = batch.get_total_buffer_size()
                done += batch.num_rows
                yield piece

    def _store(self, file: Any, field: Any) -> Store:
        """What a column holds. The length of its lists may take reading some."""
        column = open_field(pa.nulls(0, field.type), self._kinds.get(field.name))
        if is_list(field.type) and column.holds != NUMBERS:
            batches = (
                batch.column(0) for batch in file.iter_batches(_LEAST_BATCH_ROWS, columns=[field.name])
            )
            column = next(
                (open_arrow_column(lists) for lists in batches if lists.null_count < len(lists)), column
            )
        store = Store(column.holds)
        store.length = column.length
        return store

    def _open(self) -> Any:
        return parquet.ParquetFile(
            self._path, pre_buffer=False, buffer_size=_BUFFER_BYTES, page_checksum_verification=True
        )

    def _naming(self) -> Any:
        return naming(self._path, "a Parquet file", pa.ArrowInvalid, pa.ArrowNotImplementedError)
