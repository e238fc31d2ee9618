"""Say that something is wrong once, however often it is met, and say when it is over."""

import threading

from ..progress import Progress

_MOST_REMEMBERED = 100


class Trouble:
    """One kind of trouble, such as an archive that is down. Safe to share between threads."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._said: set[str] = set()
        self._lock = threading.Lock()

    def note(self, message: str) -> None:
        with self._lock:
            if message in self._said:
                return
            if len(self._said) >= _MOST_REMEMBERED:
                self._said.clear()
            self._said.add(message)
        self._progress.note(message)

    def over(self, message: str) -> None:
        """Say `message` if there was trouble."""
        with self._lock:
            if not self._said:
                return
            self._said.clear()
        self._progress.note(message)
