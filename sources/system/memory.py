"""Refusing a result that cannot fit in memory before any work is done."""

import os

NEVER_REFUSED = 1 << 28  # bytes


class TooLargeError(MemoryError, ValueError):
    """A result would not fit in this machine's memory."""


def require_memory(size: int, what: str, advice: str) -> None:
    """Raise unless `size` bytes, which hold `what`, fit in physical memory."""
    if size > NEVER_REFUSED and hasattr(os, "sysconf"):
        available = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        if size > available:
            raise TooLargeError(
                f"{what} needs {size / 2**30:,.0f} GiB, and this machine has {available / 2**30:,.0f}. "
                + advice
            )
