"""Bound the memory that all threads together spend on decoding, and tell a lack of it from damage."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np

from ..errors import ImageError

BUDGET_BYTES = 512 << 20
_NEGLIGIBLE_BYTES = 1 << 18  # Counting these would take as long as decoding them.


class _Budget:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._taken = 0

    def take(self, amount: int) -> None:
        """Wait for room. An image that needs more than the whole budget waits until it is alone."""
        with self._changed:
            self._changed.wait_for(lambda: self._taken == 0 or self._taken + amount <= BUDGET_BYTES)
            self._taken += amount

    def give_back(self, amount: int) -> None:
        with self._changed:
            self._taken -= amount
            self._changed.notify_all()


_budget = _Budget()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_budget.reset)  # The threads that hold a share stay in the parent.


def room_for(amount: int) -> AbstractContextManager[None]:
    """Hold `amount` bytes of the budget. It must not be nested, or kept while the caller has control."""
    return _holding(amount) if amount > _NEGLIGIBLE_BYTES else nullcontext()


@contextmanager
def _holding(amount: int) -> Iterator[None]:
    _budget.take(amount)
    try:
        yield
    except Exception as error:
        # Codecs report a failed allocation as they report a bad file. So a failure becomes a MemoryError
        # if the system cannot supply an image of this size and a codec's working copies of it.
        if not isinstance(error, ImageError) or error.cause == "damaged":
            require_memory(4 * amount)
        raise
    finally:
        _budget.give_back(amount)


def require_memory(amount: int) -> None:
    """Raise MemoryError unless the system grants `amount` bytes. They are never touched."""
    np.empty(amount, np.uint8)


def no_memory() -> ImageError:
    return ImageError(
        "there is not enough memory to decode this image; free some, or export a smaller image", "no_memory"
    )
