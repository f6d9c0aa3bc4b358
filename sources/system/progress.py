"""The progress bar."""

import sys
import time
from typing import Any, Self

DELAY = 2.0  # seconds into a call


def is_watched() -> bool:
    """Whether standard error is a terminal, or this is a notebook."""
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


class Progress:
    """A bar for one pass: at once if `wanted`, and by default if the call is long and someone watches."""

    def __init__(self, wanted: bool | None, began: float, total: int | None, unit: str = "rows") -> None:
        self._due = None if wanted is False else began if wanted else began + DELAY
        self._wanted, self._total, self._unit, self._done = wanted, total, unit, 0
        self._bar: Any = None

    def __enter__(self) -> Self:
        self.advance(0)
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, amount: int) -> None:
        self._done += amount
        if self._bar is not None:
            self._bar.update(amount)
        elif self._due is not None and time.monotonic() >= self._due:
            self._due = None
            if self._wanted or is_watched():
                from tqdm.auto import tqdm

                options = {
                    "unit": f" {self._unit}",
                    "unit_scale": self._unit == "rows",
                    "leave": bool(self._wanted),
                }
                self._bar = tqdm(total=self._total, initial=self._done, **options)
