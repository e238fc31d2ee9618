"""Files that other runs may be using too."""

import os
import sys
from pathlib import Path
from typing import IO, Any

from ..errors import OutputError

StrPath = str | os.PathLike[str]


def lock(file: IO[Any], name: Path) -> None:
    """Keep other runs out until `file` is closed, or this process dies. Windows has no such lock."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OutputError(
                f"{name}: another run is writing it; wait for that, or name another output"
            ) from None
