"""`chanford.plot`, including the drawing of a PNG."""

import io

import numpy as np

import chanford as cf

from ..conventions import peer, times_faster, tracks


class Diagnostics:
    def setup(self):
        peer("matplotlib").use("Agg")
        self.pyplot, rng = peer("matplotlib.pyplot"), np.random.default_rng(0)
        self.X = rng.random((10_000_000, 4))
        self.y = self.X.sum(axis=1) + rng.standard_normal(len(self.X))
        self.draw(5000)

    def render(self, figure):
        figure.savefig(io.BytesIO())
        self.pyplot.close(figure)

    def draw(self, rows):
        X, y = self.X[:rows], self.y[:rows]
        self.render(cf.plot.diagnostics(cf.ols(X, y), X, y))

    def time_ten_million_rows(self):
        self.draw(len(self.X))

    @tracks("A fit to 1,000,000 rows and its four diagnostics against four Matplotlib `scatter` panels")
    def track_against_scatter(self):
        def scatter():
            figure, panels = self.pyplot.subplots(2, 2, figsize=(11, 8))
            for axes, values in zip(panels.flat, self.X[:1_000_000].T, strict=True):
                axes.scatter(values, self.y[:1_000_000], s=4)
            self.render(figure)

        return times_faster(lambda: self.draw(1_000_000), scatter)
