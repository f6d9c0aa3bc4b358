"""Labels in a CSV column of numbers: they are numbers, unless that could join two that differ."""

import contextlib
import re
from typing import Any

import numpy as np

from chanford.sources.columns.label_identity import spelled_number
from chanford.sources.files.csv.cells import Spelling
from chanford.sources.tables.arrow_frames import pa


def typed_labels(texts: Any, spelling: Spelling, decimals: int, as_text: bool) -> Any:
    """An Arrow array of text as numbers if it can be, and not `as_text`. As text, 7.0 becomes 7.

    If all are written with so many `decimals`, as in 0.50 and 2.50, no two can be the same number.
    """
    with contextlib.suppress(pa.ArrowInvalid):
        if (whole := texts.cast(pa.int64())).cast(pa.string()).equals(texts):
            return texts if as_text else whole
    encoded = (
        pa.chunked_array([texts] if isinstance(texts, pa.Array) else texts)
        .combine_chunks()
        .dictionary_encode()
    )
    distinct = encoded.dictionary.to_pylist()
    plain = (
        distinct
        if spelling.decimal == "."
        else [text.replace(".", "?").replace(",", ".") for text in distinct]
    )
    numbers: list[Any] = list(map(spelled_number, plain))
    if 0 < decimals < 10 and not as_text:
        fixed = re.compile(rf"-?(0|[1-9]\d*)\.\d{{{decimals}}}")
        numbers = [float(text) if len(text) < 17 and fixed.fullmatch(text) else None for text in plain]
        if None in numbers:
            return typed_labels(texts, spelling, 0, as_text=True)
    if as_text or None in numbers or (len(set(map(type, numbers))) > 1 and max(map(abs, numbers)) > 2**53):
        labels = pa.array(
            [text if number is None else str(number) for text, number in zip(distinct, numbers, strict=True)],
            pa.string(),
        )
    else:
        labels = number_array(numbers)
    missing = [number in spelling.missing_values for number in numbers]
    return labels.take(pa.array(np.arange(len(labels)), mask=np.array(missing, bool)).take(encoded.indices))


def number_array(values: list[Any]) -> Any:
    """Python's numbers in the Arrow type that keeps their digits."""
    if float in map(type, values):
        return pa.array([value if value is None else float(value) for value in values], pa.float64())
    is_long = any(abs(value) >= 2**63 for value in filter(None, values))
    return pa.array(values, pa.decimal128(38) if is_long else pa.int64())
