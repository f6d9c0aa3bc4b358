"""`IVFit`: the result of two-stage least squares."""

from typing import Any, NamedTuple, NoReturn

from chanford.accumulators.panels.fit import PanelFit
from chanford.accumulators.results.fit import Fit
from chanford.accumulators.results.report import Section
from chanford.sources import Name


class Sargan(NamedTuple):
    statistic: float
    pvalue: float
    df: int


class IVFit(Fit):
    """The result of `cf.iv`. With absorbed effects it is also a `PanelFit`.

    The endogenous columns come last in `params`, and in the rows that `predict` takes.

    >>> import chanford as cf
    >>> fit = cf.iv([0, 0, 1, 1, 1], [1, 4, 2, 7, 3], endog=[0, 2, 0, 3, 1], instruments=[0, 1, 0, 1, 0])
    >>> list(fit.first_stage), fit.sargan.df
    (['x1'], 0)
    """

    _stages: dict[Name, Fit]
    _strengths: dict[Name, float]
    _sargan: Sargan

    @property
    def first_stage(self) -> dict[Name, Fit]:
        """For each endogenous column, its fit to the exogenous columns and the instruments."""
        return dict(self._stages)

    @property
    def first_stage_f(self) -> dict[Name, float]:
        """For each of those fits, the F statistic of the instruments, by `cov_type`."""
        return dict(self._strengths)

    @property
    def sargan(self) -> Sargan:
        """Sargan's test of the surplus instruments: `statistic`, `pvalue` and `df`. NaN if there are none."""
        return self._sargan

    def influence(self, *data: Any, **options: Any) -> NoReturn:
        """Not for two stages: use that of `first_stage`."""
        raise TypeError("influence is for least squares, such as the fits in first_stage")

    def with_cov(self, *data: Any, **options: Any) -> NoReturn:
        """Not for two stages: give `cf.iv` the kind of errors."""
        raise TypeError("pass cov_type= or cluster= to cf.iv itself")

    def _section(self, target: Name) -> Section:
        title, table, notes = super()._section(target)
        notes += [f"First-stage F of {name}: {value:.4g}" for name, value in self._strengths.items()]
        notes += [f"Sargan's test: {self._sargan.statistic:.4g}, p-value: {self._sargan.pvalue:.3g}"] * bool(
            self._sargan.df
        )
        return Section(f"Two-stage {title[0].lower()}{title[1:]}", table, notes)


class PanelIVFit(IVFit, PanelFit):
    pass
