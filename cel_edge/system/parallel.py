"""Spread work over threads, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from ..errors import SettingError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Tasks queued for each thread: enough that one slow task does not leave the other threads idle.
_AHEAD = 3


def thread_count(threads: int | None) -> int:
    """`threads`, or else the number of cores that this process may run on."""
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not isinstance(threads, int) or threads < 1:
        raise SettingError(f"threads must be a whole number from 1, not {threads!r}")
    return threads


def until_failure(items: Iterable[Item], failures: list[Exception]) -> Iterator[Item]:
    """Put what `items` raises into `failures`, for the caller to raise once it has finished the rest."""
    try:
        yield from items
    except Exception as error:
        failures.append(error)


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Generator[Result, None, None]:
    """Like `map`, on threads. Takes only a few items ahead of the result that was last asked for."""
    threads = thread_count(threads)
    if threads == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads, thread_name_prefix="cel-edge")
    pending: deque[Future[Result]] = deque()
    failures: list[Exception] = []
    try:
        for item in until_failure(items, failures):
            pending.append(pool.submit(function, item))
            while pending and (len(pending) >= _AHEAD * threads or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
        if failures:
            raise failures[0]
    finally:
        pool.shutdown(cancel_futures=True)
