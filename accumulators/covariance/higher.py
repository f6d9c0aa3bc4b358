"""`HigherMoments`: skewness and kurtosis."""

from typing import Any, Self, cast

import numpy as np

from chanford.accumulators.arithmetic import dense
from chanford.accumulators.core.checks import check_flag
from chanford.accumulators.core.summary import OVERFLOW
from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.covariance.passes import reduce_columns
from chanford.accumulators.covariance.updates import ColumnAccumulator
from chanford.accumulators.saving.fields import Fields, checked_states, require_that
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.states.forgetting import age_powers
from chanford.kernels.states.powers import POWERS_SIZE, merge_powers
from chanford.kernels.states.scatter import new_stack, step_stack
from chanford.kernels.states.triangle import NEGLIGIBLE
from chanford.kernels.states.views import PowerSums
from chanford.sources import Chunk, Schema, Source


class Powers(Moments, PowerSums):
    """The moments of each column, up to the fourth."""

    __slots__ = ()

    @classmethod
    def of_chunk(cls, chunk: Chunk) -> Self:
        return cls(dense.column_states(chunk, True, POWERS_SIZE))

    def absorb(self, other: Self) -> Self:
        if not merge_powers(self.states, other.states):
            raise ValueError(OVERFLOW)
        return self

    def step(self, row: Floats, frequency: float, precision: float) -> bool:
        step_stack(single := new_stack(len(row), 1), row, frequency, precision)
        return merge_powers(self.states, np.pad(single, ((0, 0), (0, POWERS_SIZE - single.shape[1]))))

    def age(self, spans: Floats, halflife: float) -> None:
        age_powers(self.states, spans, halflife)

    @np.errstate(all="ignore")
    def standardised(self) -> Matrix:
        """m3 / m2^1.5 above m4 / m2^2. NaN for a constant, and where the fourth powers have underflowed."""
        squares, cubes, fourths = self.power_sums()
        variances = np.where(fourths > NEGLIGIBLE, squares / self.weights, np.nan)
        return np.array([cubes / squares / np.sqrt(variances), fourths / squares / variances])


class HigherMoments(ColumnAccumulator):
    """The mean, variance, skewness and kurtosis of each column, in O(d) memory.

    It takes what `Variance` takes. The definitions are SciPy's. With `aweights` or a halflife, `bias=False`
    corrects by Kish's effective count.

    >>> import chanford as cf
    >>> moments = cf.HigherMoments().update([1e12, 1e12]).update([1e12, 1e12 + 4])
    >>> round(moments.skew(), 6), round(moments.kurtosis(), 6)
    (1.154701, -0.666667)
    """

    @np.errstate(all="ignore")
    def skew(self, bias: bool = True) -> Any:
        """The skewness of each column. NaN for a constant, and without `bias` for under 3 rows."""
        powers, schema = self._powers()
        skew, n = powers.standardised()[0], powers.effective_counts()
        return schema.vector(skew if check_flag(bias, "bias") else skew * np.sqrt(n * (n - 1)) / _above(n, 2))

    @np.errstate(all="ignore")
    def kurtosis(self, bias: bool = True, fisher: bool = True) -> Any:
        """Each column's kurtosis, less 3 if `fisher`. NaN for a constant, and under 4 rows if unbiased."""
        powers, schema = self._powers()
        excess, n = powers.standardised()[1] - 3, powers.effective_counts()
        if not check_flag(bias, "bias"):
            excess = ((n + 1) * excess + 6) * (n - 1) / ((n - 2) * _above(n, 3))
        return schema.vector(excess if check_flag(fisher, "fisher") else excess + 3)

    def _powers(self) -> tuple[Powers, Schema]:
        summary, schema, _ = self._read()
        return cast(Powers, summary), schema

    def _summarise(self, source: Source) -> Moments:
        return reduce_columns(source, Powers.of_chunk, Powers.absorb)

    @staticmethod
    def _summary_from(fields: Fields, schema: Schema, width: int) -> Moments:
        require_that(width, "there are no columns")
        return Powers(checked_states(fields["states"], width, 1, POWERS_SIZE))


def _above(counts: Floats, least: int) -> Floats:
    """counts - least, or NaN unless that is positive beyond rounding."""
    return np.where(counts - least > 1e-12, counts - least, np.nan)
