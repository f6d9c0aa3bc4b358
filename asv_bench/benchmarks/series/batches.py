"""Wide rows that arrive a few at a time."""

import chanford as cf

from ..conventions import COST, sample, times_the_cost, tracks


class SmallBatches:
    params = (("Covariance", "Regression"), (200, 768, 2048), (16, 256))
    param_names = ("accumulator", "columns", "rows in a batch")
    timeout = 300

    @tracks("updates in small batches over one update with all 512 MiB", unit=COST)
    def track_against_one_update(self, kind, columns, rows):
        X = sample(columns, 512)
        data = (X, X[:, 0] + sample(1, 8, seed=1)[: len(X), 0]) if kind == "Regression" else (X,)

        def add(step):
            accumulator = getattr(cf, kind)()
            for start in range(0, len(X), step):
                accumulator.update(*(array[start : start + step] for array in data))
            return accumulator.mean()

        return times_the_cost(lambda: add(rows), lambda: add(len(X)))
