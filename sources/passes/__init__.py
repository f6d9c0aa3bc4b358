"""Running work over chunks: in memory, from streams, on Dask or on a GPU."""
