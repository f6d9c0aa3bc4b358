"""Frames, iterators, files and Dask."""

import functools
import tempfile
from pathlib import Path

import numpy as np

import chanford as cf

from ..conventions import COST, peer, sample, times_faster, times_the_cost, tracks

COLUMNS = 32
NAMES = [f"x{j}" for j in range(COLUMNS)]


def as_arrow(X):
    return peer("pyarrow").table(dict(zip(NAMES, np.ascontiguousarray(X.T), strict=True)))


def in_batches(X):
    """As a file reader leaves it."""
    return peer("pyarrow").Table.from_batches(as_arrow(X).to_batches(1 << 17))


FRAMES = {
    "pandas": lambda X: peer("pandas").DataFrame(X, columns=NAMES),
    "Polars": lambda X: peer("polars").from_arrow(as_arrow(X)),
    "Arrow": as_arrow,
    "Arrow in batches": in_batches,
}


class Frames:
    params, param_names = (list(FRAMES),), ("library",)

    def setup(self, library):
        self.X = sample(COLUMNS)
        self.frame = FRAMES[library](self.X)

    @tracks("`cov` of a 256 MiB frame over that of the NumPy array", unit=COST)
    def track_over_array(self, library):
        return times_the_cost(lambda: cf.cov(self.frame), lambda: cf.cov(self.X))


class TinyChunks:
    @tracks("`cov` of an iterator of 32 x 8 chunks against summing their `X.T @ X`")
    def track_against_gram(self):
        chunks = np.split(sample(8, mib=16), 1 << 13)
        return times_faster(lambda: cf.cov(iter(chunks)), lambda: sum(X.T @ X for X in chunks))


class Files:
    params, param_names = (["parquet", "csv"],), ("format",)

    def setup(self, kind):
        self.folder = tempfile.TemporaryDirectory()
        self.path, library = str(Path(self.folder.name, f"data.{kind}")), peer(f"pyarrow.{kind}")
        if kind == "parquet":
            library.write_table(as_arrow(sample(COLUMNS)), self.path, row_group_size=1 << 17)
        else:
            library.write_csv(as_arrow(sample(COLUMNS, mib=64)), self.path)
        self.ours = functools.partial(cf.cov, self.path)

    def teardown(self, kind):
        self.folder.cleanup()

    @tracks(
        "`cov` of a file over PyArrow only decoding it, whole or in batches, whichever is faster", unit=COST
    )
    def track_over_decoding(self, kind):
        library = peer(f"pyarrow.{kind}")
        if kind == "parquet":
            whole, batches = library.read_table, lambda path: library.ParquetFile(path).iter_batches()
        else:
            whole, batches = library.read_csv, library.open_csv
        decoders = (lambda: whole(self.path), lambda: sum(map(len, batches(self.path))))
        return max(times_the_cost(self.ours, decode) for decode in decoders)

    @tracks("`cov` of a file of 32 columns against Polars")
    def track_against_polars(self, kind):
        pl = peer("polars")
        pairs = [pl.cov(a, b).alias(a + b) for k, a in enumerate(NAMES) for b in NAMES[k:]]
        return times_faster(self.ours, getattr(pl, f"scan_{kind}")(self.path).select(pairs).collect)

    @tracks("`cov` of a file of 32 columns against DuckDB")
    def track_against_duckdb(self, kind):
        pairs = ", ".join(f"covar_samp({a}, {b})" for k, a in enumerate(NAMES) for b in NAMES[k:])
        query = f"select {pairs} from read_{kind}(?)"
        return times_faster(self.ours, lambda: peer("duckdb").execute(query, [self.path]).fetchall())


class Dask:
    timeout = 180

    def setup(self):
        distributed, self.da = peer("distributed"), peer("dask.array")
        self.cluster = distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        )
        self.client = distributed.Client(self.cluster)
        self.X = self.da.random.default_rng(0).random((1 << 22, COLUMNS), chunks=(1 << 18, -1)).persist()
        distributed.wait(self.X)

    def teardown(self):
        self.client.close()
        self.cluster.close()

    @tracks("`cov` of 1 GiB in 32 columns, persisted on two workers, against `dask.array.cov`")
    def track_against_dask(self):
        return times_faster(lambda: cf.cov(self.X), lambda: self.da.cov(self.X, rowvar=False).compute())
