"""Refuse, before any work, the output paths that cannot or must not be written."""

import os
import re
from pathlib import Path

from ..errors import OutputError, writing
from ..results.guards import refuse_image_or_model
from ..system.files import check_output

_HEADER_OF_ROWS = re.compile(rb'path,(frame,)?"?true_label.*,"?status.*,error')


def check_report_path(path: Path, overwrite: bool) -> None:
    _check(path, overwrite, (".html", ".htm"), "a report is an HTML page, which a browser can print as PDF")


def check_rows_path(path: Path, data: Path, overwrite: bool) -> None:
    with writing(path):
        if path.is_file() and data.exists() and _is_sheet_of(path, data):
            raise OutputError(f"{path}: is the sheet of labels; name another file for the rows")
    _check(path, overwrite, (".csv",), "the rows are written as CSV")


def _is_sheet_of(path: Path, data: Path) -> bool:
    """A sheet that lies beside class folders is part of the set too, unless it holds earlier rows."""
    if not data.is_dir():
        return path.samefile(data)
    if not any(entry.is_file() and path.samefile(entry) for entry in data.iterdir()):
        return False
    with path.open("rb") as file:
        return not _HEADER_OF_ROWS.match(file.readline())


def _check(path: Path, overwrite: bool, suffixes: tuple[str, ...], reason: str) -> None:
    with writing(path):
        if path.exists() and not path.is_file():
            raise OutputError(f"{path}: is a folder or a device; name a file that ends in {suffixes[0]}")
        # A link is written through, so the file that it leads to must be of the right kind too.
        if any(name.suffix.lower() not in suffixes for name in (path, Path(os.path.realpath(path)))):
            raise OutputError(f"{path}: {reason}; name a file that ends in {suffixes[0]}")
        refuse_image_or_model(path)
    check_output(path, overwrite=overwrite)
