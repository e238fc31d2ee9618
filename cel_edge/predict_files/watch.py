"""Classify the files that arrive in some folders. The only module that imports watchfiles."""

# ruff: noqa: PTH112, PTH118

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing

import watchfiles

from ..errors import DataError
from ..inference.prediction import Prediction
from .arrivals import Arrival, Arrivals

_TICK = 200  # milliseconds between looks at the files that are waiting
_RESCAN = 30.0  # seconds between looks at everything, since a network share reports no changes
_AHEAD = 32  # files in the queue at once

Changes = set[tuple[watchfiles.Change, str]]
Submit = Callable[[str], Future[Prediction]]


def watch_folders(
    folders: Sequence[str], done: set[bytes], submit: Submit, stop: threading.Event
) -> Generator[tuple[bytes, Prediction], None, None]:
    """The identity and the answer of each file that is not `done`, until `stop` is set."""
    arrivals = Arrivals(folders, done)
    real = {os.path.join(os.path.realpath(folder), ""): folder for folder in folders}
    next_scan = -1.0
    # The first scan comes after the watch has begun, so that no file can slip in between the two.
    with closing(_changes(list(real), stop)) as ticks:
        for changes in ticks:
            for change, path in sorted(changes):
                # Windows reports a folder as modified whenever a file in it is.
                if change == watchfiles.Change.added or not os.path.isdir(path):
                    for root, folder in real.items():
                        if path.startswith(root):
                            arrivals.hear_of(folder, path.removeprefix(root), time.monotonic())
            if time.monotonic() >= next_scan:
                arrivals.scan(time.monotonic())
                next_scan = time.monotonic() + _RESCAN
            for arrival, prediction in _answers(arrivals.settled(time.monotonic()), submit, stop):
                if not arrival.unchanged():
                    continue  # it was written to while it was read, and will settle again
                if prediction.status == "error" and not arrival.unreadable:
                    arrival.unreadable = True  # its writer may only have paused
                    continue
                arrivals.finish(arrival)
                yield arrival.identity(), prediction


def _changes(folders: Sequence[str], stop: threading.Event) -> Generator[Changes, None, None]:
    try:
        yield from watchfiles.watch(
            *folders,
            watch_filter=None,
            debounce=_TICK,
            rust_timeout=_TICK,
            yield_on_timeout=True,
            stop_event=stop,
            ignore_permission_denied=True,
        )
    except (OSError, RuntimeError) as error:
        raise DataError(
            f"{folders[0]}: cannot be watched ({error}); set WATCHFILES_FORCE_POLLING=1 to do without the "
            "system's reports of changes"
        ) from error


def _answers(
    arrivals: Sequence[Arrival], submit: Submit, stop: threading.Event
) -> Iterator[tuple[Arrival, Prediction]]:
    """In order. Once `stop` is set, only the files that are in the queue already are finished."""
    pending: deque[tuple[Arrival, Future[Prediction]]] = deque()
    for arrival in arrivals:
        if stop.is_set():
            break
        pending.append((arrival, submit(arrival.path)))
        if len(pending) >= _AHEAD:
            oldest, future = pending.popleft()
            yield oldest, future.result()
    for arrival, future in pending:
        yield arrival, future.result()
