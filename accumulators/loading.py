"""`load`: from a state file to the accumulator of its kind."""

import os
from typing import Any

from chanford.accumulators.core.mergeable import from_entries
from chanford.accumulators.covariance.accumulators import Covariance, PairwiseCovariance, Variance
from chanford.accumulators.covariance.higher import HigherMoments
from chanford.accumulators.grouped.accumulators import GroupedCovariance, GroupedRegression, GroupedVariance
from chanford.accumulators.regression.leverage import Leverage
from chanford.accumulators.regression.regression import Regression
from chanford.accumulators.saving.fields import Fields
from chanford.accumulators.saving.migrations import migrated
from chanford.accumulators.saving.state_file import UnreadableError, read_tree
from chanford.accumulators.window import Window
from chanford.sources.system.atomic_write import Path

_KINDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        Variance,
        HigherMoments,
        Covariance,
        PairwiseCovariance,
        Regression,
        Leverage,
        GroupedVariance,
        GroupedCovariance,
        GroupedRegression,
    )
}


def load(path: Path) -> Any:
    """The accumulator that `save` wrote to `path`, bit for bit. A file cannot make this run code.

    >>> import os, tempfile
    >>> import chanford as cf
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cf.Variance().update([1, 2]).save(os.path.join(folder, "monday.cf"))
    ...     resumed = cf.load(os.path.join(folder, "monday.cf"))
    >>> resumed.update([3]).var()
    1.0
    """
    name = os.fspath(path)
    try:
        fields = migrated(*read_tree(name))
        loaded = _from_fields(fields)
        loaded.metadata = dict(from_entries(fields["metadata"]))
        return loaded
    except UnreadableError as error:
        raise ValueError(f"{name} {error}") from None
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"{name} does not hold a valid state: {type(error).__name__}: {error}") from error


def _from_fields(fields: Fields) -> Any:
    if fields["kind"] == "Window":
        return Window._from_fields(fields, _from_fields)
    if (kind := _KINDS.get(fields["kind"])) is None:
        raise UnreadableError(f"holds a {fields['kind']!r:.40}, which is unknown here. Upgrade chanford.")
    return kind._from_fields(fields)
