"""PyArrow datasets, as Delta Lake and other table formats hand over their current rows."""

from typing import Any

from chanford.sources.streams.stream import Needs, Pieces, Stream
from chanford.sources.system.threads import thread_count
from chanford.sources.tables.arrow_frames import open_arrow

_SAMPLE_ROWS = 256  # enough to tell the length of lists


class DatasetStream(Stream):
    def __init__(self, dataset: Any) -> None:
        self._dataset, self.sample = dataset, open_arrow(dataset.head(_SAMPLE_ROWS))
        is_local = getattr(getattr(dataset, "filesystem", None), "type_name", None) == "local"
        self.paths = dataset.files if is_local else ()

    def pieces(self, needs: Needs, threads: int | None) -> Pieces:
        wanted = needs.columns
        wanted |= {
            name
            for name, columns in self.sample.lists.items()
            if wanted & {f"{name}[{k}]" for k in range(len(columns))}
        }
        names = [name for name in self._dataset.schema.names if name in wanted] if needs.chosen else None
        options = {"batch_readahead": 2, "fragment_readahead": 1, "use_threads": thread_count(threads) > 1}
        yield from map(open_arrow, self._dataset.to_batches(columns=names, **options))
