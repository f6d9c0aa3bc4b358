"""The cases of the surveys in which the peers do best, few enough to measure in a minute."""

from ..conventions import survey, tracks
from .input_formats import ratio_on_format, through_sklearn
from .unusual_inputs import ratio

CASES = {
    "small predict": lambda: ratio("predict", "50 x 3"),
    "small ols": lambda: ratio("ols", "50 x 3"),
    "small influence": lambda: ratio("influence", "1,000 x 7"),
    "wide predict": lambda: ratio("predict", "5,000 x 1,000"),
    "wide ridge": lambda: ratio("ols, ridge", "5,000 x 1,000"),
    "few rows": lambda: through_sklearn("PCA.fit", "50 x 4,096"),
    "csv": lambda: ratio_on_format("cov", "csv"),
}


class Worst:
    params, param_names = (tuple(CASES),), ("case",)
    timeout = 600

    def setup_cache(self):
        return survey(lambda case: CASES[case](), self.params)

    @tracks("The worst cases, against the fastest peer")
    def track_against_peers(self, figures, *case):
        return figures[case]
