"""Messages, progress and tables for a terminal. Users' text is never taken for markup."""

import json
import logging
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

import click

from ..errors import KEYWORD, writing
from ..inference.prediction import Status
from ..progress import Item, Progress
from ..text import counted, printable

# Exit statuses.
SOME_FAILED = 1
NOTHING_DONE = 2
INTERRUPTED = 130
READER_LEFT = 141

# The flags that are not spelled as their keyword.
_FLAGS = {"output": "-o", "start_from": "--from", "report_images": "--no-images"}
_LOG_EVERY = 30  # seconds between progress lines, where there is no terminal to draw a bar on


def with_flags(message: str) -> str:
    """The library names a setting by its keyword, and the command line by its flag."""
    return KEYWORD.sub(lambda match: _FLAGS.get(match[1], "--" + match[1].replace("_", "-")), message)


def say(message: str) -> None:
    """One line on standard error."""
    print(printable(with_flags(message)), file=sys.stderr, flush=True)


def finish(counts: Counter[Status], noun: str) -> None:
    """Say how many rows had each status, and exit with status 1 if any was an error."""
    statuses = ", ".join(f"{counts[status]:,} {status}" for status in get_args(Status) if counts[status])
    say(f"{counted(counts.total(), noun)}: {statuses}")
    if counts["error"]:
        sys.exit(SOME_FAILED)


def show(*lines: str) -> None:
    """Lines of a result, on standard output."""
    with writing("standard output"):
        click.echo("\n".join(map(printable, lines)))


def show_json(value: object) -> None:
    show(*json.dumps(value, indent=2, allow_nan=False).splitlines())


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: bool = False) -> None:
    """The first column on the left, and the others, which are figures, on the right, unless `left`."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    align = str.ljust if left else str.rjust
    show(*("  ".join([name.ljust(first), *map(align, rest, widths)]).rstrip() for name, *rest in cells))


class Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


class TerminalProgress(Progress):
    def note(self, message: str) -> None:
        say(message)

    def track(self, items: Iterable[Item], description: str, total: int | None) -> Iterable[Item]:
        return (_bar if sys.stderr.isatty() else _log)(items, description, total)


def _bar(items: Iterable[Item], description: str, total: int | None) -> Iterator[Item]:
    from rich import console, progress  # slow to import, and of no use in a pipeline

    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(
        *columns, console=console.Console(stderr=True), redirect_stdout=False, transient=True
    ) as bar:
        yield from bar.track(items, total, description=description)


def _log(items: Iterable[Item], description: str, total: int | None) -> Iterator[Item]:
    start = last = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        if (now := time.monotonic()) - last >= _LOG_EVERY:
            left = round((now - start) * ((total or 0) - done) / done)
            say(
                f"{description}: {done:,}"
                + (f" of {total:,}, {left // 60}:{left % 60:02} left" if total else "")
            )
            last = now
