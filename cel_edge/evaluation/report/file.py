"""Write a report whole or not at all, and never over something else."""

import os
import secrets
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from ...errors import OutputError, writing


def check_report_path(path: Path, overwrite: bool) -> None:
    """Refuse, before any work, a path that `write_report` could not or must not write."""
    with writing(path):
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(path.stat().st_mode):
                raise OutputError(f"{path}: is a folder or a device; name a file such as report.html")
            if path.resolve().suffix.lower() not in (".html", ".htm"):
                raise OutputError(f"{path}: already exists, and is no HTML file; name another file")
            if not overwrite:
                raise OutputError(f"{path}: already exists; name another file or pass --overwrite")
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.resolve().parent).close()


def write_report(path: Path, page: str, overwrite: bool) -> None:
    check_report_path(path, overwrite)
    with writing(path):
        target = path.resolve()
        staging = target.with_name(f".report-{secrets.token_hex(8)}")
        try:
            with staging.open("xb") as file:
                if target.exists():  # a page that was kept private stays so
                    staging.chmod(stat.S_IMODE(target.stat().st_mode))
                file.write(page.encode())
                file.flush()
                os.fsync(file.fileno())
            staging.replace(target)
        finally:
            staging.unlink(missing_ok=True)
