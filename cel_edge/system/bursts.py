"""Cut a stream that sometimes waits, such as standard input, at each of its pauses."""

import queue
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

Item = TypeVar("Item")

# Seconds without an item that end a burst, and so the longest that a result waits for company.
_PAUSE = 0.005
# Waits are cut into spells of this many seconds, since on Windows an endless one ignores Ctrl-C.
_SPELL = 0.2


@dataclass(frozen=True)
class _End:
    error: BaseException | None = None


def bursts(items: Iterable[Item], ahead: int = 256) -> Generator[Iterator[Item], None, None]:
    """Runs of `items` that came without a pause. Use up each run before asking for the next.

    Work that looks ahead, as `batches` and `ordered_map` do, can finish with one run while `items` waits.
    For that, `items` is read on a thread of its own, at most `ahead` items early. What it raises is
    raised here, after every earlier item.
    """
    reader = _Reader(items, ahead)
    try:
        while reader.end is None:
            first = reader.take(_SPELL)
            if first is not None:
                yield _burst(first[0], reader)
        if reader.end.error is not None:
            raise reader.end.error
    finally:
        reader.stop()


def _burst(first: Item, reader: "_Reader[Item]") -> Iterator[Item]:
    yield first
    while (taken := reader.take(_PAUSE)) is not None:
        yield taken[0]


class _Reader(Generic[Item]):
    def __init__(self, items: Iterable[Item], ahead: int) -> None:
        self.end: _End | None = None
        self._queue: queue.Queue[tuple[Item] | _End] = queue.Queue(ahead)
        self._stopped = threading.Event()
        # A daemon, since `items` may wait for ever.
        threading.Thread(target=self._read, args=(items,), name="cel-edge-input", daemon=True).start()

    def take(self, seconds: float) -> tuple[Item] | None:
        """The next item, in a tuple since it may be None itself. None if the time or the items ran out."""
        try:
            taken = self._queue.get(timeout=seconds)
        except queue.Empty:
            return None
        if isinstance(taken, _End):
            self.end = taken
            return None
        return taken

    def stop(self) -> None:
        self._stopped.set()

    def _read(self, items: Iterable[Item]) -> None:
        try:
            for item in items:
                if not self._put((item,)):
                    return
        except BaseException as error:
            self._put(_End(error))
        else:
            self._put(_End())

    def _put(self, entry: tuple[Item] | _End) -> bool:
        """Whether it was handed over before the consumer left."""
        while not self._stopped.is_set():
            with suppress(queue.Full):
                self._queue.put(entry, timeout=_SPELL)
                return True
        return False
