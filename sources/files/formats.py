"""What a file's name says about its format."""

import os
import re

_ENDINGS = {
    "npy": r"\.npy",
    "parquet": r"\.(parquet|parq|pq)(\.(gzip|snappy|zstd|brotli))?",
    "csv": r"\.(csv|tsv)(\.(gz|bz2|xz|zip|zst|lz4))?",
    "text": r"\.(txt|dat|data|tab)(\.(gz|bz2|xz|zip|zst|lz4))?",  # read as CSV, but as likely to be a note
}
_PATTERN = re.compile(
    "|".join(f"(?P<{name}>{ending})\\Z" for name, ending in _ENDINGS.items()), re.IGNORECASE
)

_FOREIGN = {
    ".dta": ("a Stata file", "pandas.read_stata"),
    ".xlsx .xlsm .xls .ods": ("a spreadsheet", "pandas.read_excel"),
    ".sav .zsav": ("an SPSS file", "pandas.read_spss"),
    ".sas7bdat .xpt": ("a SAS file", "pandas.read_sas"),
    ".feather .arrow .ipc": ("an Arrow file", "pyarrow.feather.read_table"),
    ".orc": ("an ORC file", "pyarrow.orc.read_table"),
    ".json .jsonl .ndjson": ("a JSON file", "pandas.read_json"),
    ".h5 .hdf5 .h5ad": ("an HDF5 file", "h5py.File"),
    ".nc": ("a NetCDF file", "xarray.open_dataarray"),
    ".npz": ("an archive of arrays", "numpy.load"),
    ".pkl .pickle": ("a pickle", "pandas.read_pickle"),
}


def format_of(path: str) -> str | None:
    """One of "npy", "parquet", "csv" and "text", by the extension."""
    found = _PATTERN.search(path)
    return found and found.lastgroup


def refuse_foreign(path: str) -> None:
    """Raise if this is a well-known format that another library has to read."""
    for extensions, (kind, reader) in _FOREIGN.items():
        if os.path.splitext(path.lower())[1] in extensions.split():
            raise ValueError(
                f"{path} is {kind}. Open it in Python with {reader}(path) and pass the data, "
                "or save it as Parquet or CSV."
            )
