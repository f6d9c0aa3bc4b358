"""`save` and `load`."""

import tempfile
from pathlib import Path

import chanford as cf

from ..conventions import sample


class State:
    params, param_names = ((8, 1024),), ("columns",)

    def setup(self, columns):
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "state.cf")
        self.accumulator = cf.Covariance().update(sample(columns, mib=1))
        self.accumulator.save(self.path)

    def teardown(self, columns):
        self.folder.cleanup()

    def time_save(self, columns):
        self.accumulator.save(self.path)

    def time_load(self, columns):
        cf.load(self.path)
