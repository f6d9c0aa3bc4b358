"""What the estimators share: checking their input without copying it."""

import copy
import functools
import numbers
from typing import Any

import numpy as np
from sklearn import base
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from chanford.accumulators.geometry.roots import is_wide
from chanford.sources import Data, NanPolicy
from chanford.sources.tables.sparse_arrays import is_sparse


class Adapter(base.BaseEstimator):
    nan_policy: NanPolicy
    threads: int | None
    _in_use: tuple[str, ...]  # the attributes that scikit-learn's own methods read

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.nan_policy == "omit"
        tags.array_api_support = False
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_samples_seen_") or hasattr(self, "coef_")

    def _attributes(self) -> list[bytes]:
        return [np.asarray(getattr(self, name, None), float).tobytes() for name in self._in_use]

    def _is_as_fitted(self) -> bool:
        """Whether the user has left the attributes alone. If not, results follow those and not the state."""
        return getattr(self, "_fitted", None) == self._attributes()

    def _checked(self, X: Data, reset: bool, y: Data = "no_validation") -> Data:
        """X, once its columns are known to be those of the fit. A frame of numbers stays as it is."""
        checked = (
            X if _is_frame_of_numbers(X) or _is_on_disk(X) else self._as_array(X, "X", accept_sparse="csr")
        )
        validate_data(self, X if hasattr(X, "columns") else checked, y, reset=reset, skip_check_array=True)
        return checked

    def _as_array(self, values: Data, name: str, **options: Any) -> Data:
        shapes = (2,) if name == "X" else (1, 2)
        if type(values) is np.ndarray and values.dtype.kind == "f" and values.ndim in shapes and values.size:
            return values  # which check_array would take longer to find than a small fit takes
        array = check_array(values, ensure_all_finite=False, input_name=name, estimator=self, **options)
        return np.ma.array(array, mask=values.mask) if np.ma.isMaskedArray(values) else array

    def _as_weights(self, weights: Data, rows: int) -> Data:
        if weights is None or isinstance(weights, numbers.Real):
            return None if weights is None else np.full(rows, weights)
        if (weights := self._as_array(weights, "sample_weight", ensure_2d=False)).shape != (rows,):
            raise ValueError(f"sample_weight has shape {weights.shape}, but there are {rows} rows")
        return weights

    def _new_rows(self, X: Data) -> Data:
        check_is_fitted(self)
        return self._checked(X, reset=False)

    @functools.cached_property
    def accumulator_(self) -> Any:
        """The state. A fit to far fewer rows than columns keeps those, until this is read."""
        if "_rows" not in vars(self):
            raise AttributeError(f"this {type(self).__name__} has no accumulator_")
        empty, *columns = self._rows
        accumulator = empty.copy().update(*columns, threads=self.threads)
        del self._rows
        return accumulator

    def _keep_rows(self, empty: Any, X: Data, *columns: Data) -> None:
        self.__dict__.pop("accumulator_", None)
        self._rows = empty, *copy.deepcopy((X, *columns))

    def _keep_state(self, accumulator: Any) -> None:
        self.__dict__.pop("_rows", None)
        self.accumulator_ = accumulator

    def _add(self, empty: Any, X: Data, *columns: Data, reset: bool) -> Any:
        """An accumulator with these rows too. Ours stays as it is, in case the fit then fails."""
        return (empty if reset else empty.merge(self.accumulator_)).update(X, *columns, threads=self.threads)


def is_stored_sparse(X: Data) -> bool:
    return is_sparse(X) or _is_on_disk(X)


def _is_on_disk(X: Data) -> bool:
    """Whether it is AnnData's sparse X, which scikit-learn's checks do not know."""
    return hasattr(X, "to_memory") and hasattr(X, "format")


def as_numbers(X: Data) -> Data:
    return check_array(X, accept_sparse="csr", dtype=np.float64)


def _is_frame_of_numbers(X: Data) -> bool:
    """Whether X is a pandas or Polars frame that needs no conversion, with names that scikit-learn checks."""
    if not (hasattr(X, "columns") and hasattr(X, "dtypes") and all(getattr(X, "shape", (0,)))):
        return False
    numeric = (d.is_numeric() if hasattr(d, "is_numeric") else d.kind in "fiub" for d in X.dtypes)
    return all(isinstance(name, str) for name in X.columns) and all(numeric)


def has_few_rows(X: Data) -> bool:
    """Whether a fit can work in the space of the rows, without the d x d state."""
    return not is_stored_sparse(X) and is_wide(*X.shape)
