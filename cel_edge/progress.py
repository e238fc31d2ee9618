"""How long-running library calls tell their caller what is going on."""

import logging
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


class Progress:
    """Sends notes to the `cel_edge` logger and draws nothing. Subclass it to show them another way."""

    def note(self, message: str) -> None:
        """Something the user should know. It may hold file and class names, as they are."""
        logging.getLogger("cel_edge").warning("%s", message)

    def track(self, items: Iterable[Item], description: str, total: int | None) -> Iterable[Item]:
        """Yield `items`, each of which is one of `total` steps of a task."""
        return items


LOGGED = Progress()
