"""The folder beside the output that holds checkpoints and cached images until the model is written."""

import io
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch

from cel_edge.errors import OutputError, writing
from cel_edge.system.files import locked, whole_file

State = dict[str, Any]

_RUN = "run"  # a file that holds the identity of the run
_START_AGAIN = "start again with `overwrite=` in place of `resume=`"


class Workspace:
    def __init__(self, output: Path, *, resume: bool, overwrite: bool) -> None:
        target = output.resolve()
        self.folder = target.with_name(f"{target.name}.checkpoints")
        self._output = output
        self._resume = resume
        self._overwrite = overwrite

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out. The folder may only be changed inside this block."""
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self.folder))
            except OutputError as error:
                if error.cause != "in_use":
                    raise
                raise OutputError(
                    f"{self._output}: another run is training this model, and it is still running; "
                    "wait for it, or name another output",
                    "in_use",
                ) from None
            self._check()
            yield

    def open(self, run: str) -> None:
        """Keep the checkpoints of the same `run` when resuming; otherwise start empty."""
        with writing(self.folder):
            self.folder.mkdir(mode=0o700, exist_ok=True)  # it will hold patients' images
            if not (self._resume and self._has_checkpoints()):
                self._empty()
                (self.folder / _RUN).touch()  # first, so that the folder is never full and unmarked
                with whole_file(self.folder / _RUN) as marker:
                    marker.write(run.encode())
            elif not self._belongs_to(run):
                raise OutputError(
                    f"{self.folder}: the data or the settings have changed since this run began; "
                    f"restore them, or {_START_AGAIN}",
                    "cannot_resume",
                )

    def remove(self, run: str) -> None:
        """Remove the folder if it is this run's. Its marker goes last, so that what is left is still ours."""
        with writing(self.folder):
            if self._belongs_to(run):
                self._empty()
                shutil.rmtree(self.folder)

    def load(self, member: int) -> State | None:
        return self._load(f"member-{member}.pt")

    def save(self, member: int, state: State) -> None:
        self._save(f"member-{member}.pt", state)

    def load_features(self, member: int, part: int) -> State | None:
        return self._load(f"features-{member}-{part}.pt")

    def save_features(self, member: int, part: int, state: State) -> None:
        self._save(f"features-{member}-{part}.pt", state)

    def _check(self) -> None:
        with writing(self.folder):
            started = self.folder.exists() and (not self.folder.is_dir() or any(self.folder.iterdir()))
        if started and not (self.folder / _RUN).exists():
            raise OutputError(
                f"{self.folder}: is in the way of the checkpoints; move it, or name another output", "exists"
            )
        if self._has_checkpoints() and not (self._resume or self._overwrite):
            raise OutputError(
                f"{self.folder}: holds an unfinished run; pass `resume=` or `overwrite=`", "exists"
            )

    def _has_checkpoints(self) -> bool:
        return any(self.folder.glob("*.pt"))

    def _belongs_to(self, run: str) -> bool:
        marker = self.folder / _RUN
        return marker.exists() and marker.read_bytes() == run.encode()

    def _load(self, name: str) -> State | None:
        path = self.folder / name
        if not path.exists():
            return None
        try:
            state: State = torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:  # zipfile, pickle and torch each raise their own
            raise OutputError(f"{path}: damaged; {_START_AGAIN}", "cannot_resume") from error
        return state

    def _save(self, name: str, state: State) -> None:
        content = io.BytesIO()  # torch.save would hide a full disk behind an internal assertion
        torch.save(state, content)
        with whole_file(self.folder / name) as file:
            file.write(content.getbuffer())

    def _empty(self) -> None:
        for path in self.folder.iterdir():
            if path.name != _RUN:
                path.unlink()
