"""The thread pool. Kernels free the GIL, so plain threads use every core.

Numba's `parallel=True` is no alternative: depending on its threading layer it aborts when two
threads call it, or kills a forked child.
"""

import functools
import operator
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

_VARIABLES = ("CHANFORD_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS")


def check_threads(threads: int | None) -> None:
    if threads is not None and operator.index(threads) < 1:
        raise ValueError(f"threads must be at least 1, or None for every CPU; got {threads}")


def thread_count(threads: int | None) -> int:
    """`threads`, or else the first environment variable that is set, or else the usable CPUs."""
    if threads is not None:
        return threads
    for variable in _VARIABLES:
        # OpenMP allows a list, with one number for each level of nesting.
        if setting := os.environ.get(variable, "").split(",")[0].strip():
            if not setting.isdecimal() or int(setting) < 1:
                raise ValueError(f"{variable} must be a positive whole number; it is {setting!r}")
            return int(setting)
    return _usable_cpus()


@functools.cache
def _usable_cpus() -> int:
    import joblib  # slow to import, but it knows affinity masks and container quotas

    return int(joblib.cpu_count())


@functools.lru_cache(maxsize=4)
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="chanford")


if hasattr(os, "register_at_fork"):  # a child inherits the pools, but not their threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def map_in_order[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """Like `map`, on `threads` threads. `items` is advanced on the calling one, a few ahead of the results.

    The caller is one of the threads: rather than sleep, it takes tasks that the pool has not begun.
    """
    if threads == 1:
        yield from map(function, items)
        return
    pool, pending = _pool(threads - 1), deque[tuple[Future[Result], Item]]()
    errors: list[Exception] = []

    def oldest_result() -> Result:
        for k, (future, item) in enumerate(list(pending)):
            if pending[0][0].done():
                break
            if future.cancel():
                pending[k] = (_run_here(function, item), item)
        result = pending[0][0].result()
        pending.popleft()
        return result

    try:
        for item in _until_error(items, errors):
            pending.append((pool.submit(function, item), item))
            while len(pending) >= 3 * threads or (pending and pending[0][0].done()):
                yield oldest_result()
        while pending:
            yield oldest_result()
        if errors:
            raise errors.pop()
    finally:  # after an error or Ctrl-C, no task may go on reading or writing the caller's arrays
        wait([future for future, _ in pending if not future.cancel()])


def _until_error[Item](items: Iterable[Item], errors: list[Exception]) -> Iterator[Item]:
    try:
        yield from items
    except Exception as error:  # it waits for the tasks before it, as it would on one thread
        errors.append(error)


def _run_here[Item, Result](function: Callable[[Item], Result], item: Item) -> Future[Result]:
    future = Future[Result]()
    try:
        future.set_result(function(item))
    except Exception as error:  # raised in its turn, so that the first bad row is the one reported
        future.set_exception(error)
    return future


def share[Item](function: Callable[[Item], object], items: Sequence[Item], threads: int | None) -> None:
    """Call `function` on every item, on any of the threads."""
    threads = thread_count(threads) if len(items) > 1 else 1
    for _ in map(function, items) if threads == 1 else map_in_order(function, items, threads):
        pass
