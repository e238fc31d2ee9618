"""The folder beside the output that holds checkpoints and cached images until the model is written."""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import torch

from cel_edge.errors import OutputError, writing
from cel_edge.system.files import lock

_RUN = "run"


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Write a workspace's file so that it appears whole, and a resumed run can trust it."""
    partial = path.with_name("partial")
    with writing(path.parent):
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


class Workspace(ExitStack):
    def __init__(self, output: Path, *, resume: bool, overwrite: bool) -> None:
        super().__init__()
        target = output.resolve()
        self.folder = target.with_name(f"{target.name}.checkpoints")
        self._resume = resume
        started = self.folder.exists() and any(self.folder.iterdir())
        if started and not (self.folder / _RUN).exists():
            raise OutputError(
                f"{self.folder}: is in the way of the checkpoints; move it, or name another output"
            )
        if self.has_checkpoints and not (resume or overwrite):
            raise OutputError(f"{self.folder}: holds an unfinished run; pass --resume or --overwrite")

    @property
    def has_checkpoints(self) -> bool:
        return any(self.folder.glob("member-*.pt"))

    def open(self, run: str) -> None:
        """Keep the checkpoints of the same `run` when resuming; otherwise start empty."""
        with writing(self.folder):
            self.folder.mkdir(mode=0o700, exist_ok=True)  # it will hold patients' images
            marker = self.enter_context((self.folder / _RUN).open("a"))
            lock(marker, self.folder)
            if not (self._resume and self.has_checkpoints):
                self._empty()
                marker.truncate(0)
                print(run, end="", file=marker, flush=True)
            elif (self.folder / _RUN).read_text() != run:
                raise OutputError(
                    f"{self.folder}: the data or the settings have changed since this run began; "
                    "restore them, or start again with --overwrite in place of --resume"
                )

    def load(self, member: int) -> dict[str, Any] | None:
        path = self._checkpoint(member)
        if not path.exists():
            return None
        try:
            state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:  # zipfile, pickle and torch each raise their own
            raise OutputError(
                f"{path}: damaged; start again with --overwrite in place of --resume"
            ) from error
        return state

    def save(self, member: int, state: dict[str, Any]) -> None:
        content = io.BytesIO()  # torch.save would hide a full disk behind an internal assertion
        torch.save(state, content)
        with whole_file(self._checkpoint(member)) as file:
            file.write(content.getbuffer())

    def remove(self) -> None:
        """The marker goes last, so that a folder left half removed is still known as ours."""
        if self.folder.exists():
            self._empty()
            self.close()
            shutil.rmtree(self.folder)

    def _empty(self) -> None:
        for path in self.folder.iterdir():
            if path.name != _RUN:
                path.unlink()

    def _checkpoint(self, member: int) -> Path:
        return self.folder / f"member-{member}.pt"
