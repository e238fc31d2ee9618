"""A model folder: find it, read and verify it, and write it whole."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path

from msgspec.structs import replace

from ..errors import ModelError, OutputError, writing
from ..system.files import StrPath
from .cascade import Cascade
from .manifest import HashedFile, Manifest, parse_manifest
from .stack import Stack

MANIFEST = "manifest.json"
CARD = "README.md"
_STACK = "stack.npy"

_OUR_NAMES = re.compile(
    r"manifest\.json|README\.md|(primary|complement-\d+)(\.heatmap)?\.onnx|unfamiliar\.npy|self-test\.npz"
    r"|stack\.npy|\.DS_Store"
)


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class Model:
    """A model in memory. Sessions are made from these bytes, so what runs is what was verified."""

    manifest: Manifest
    files: Mapping[str, bytes] = field(repr=False)
    folder: Path = Path()

    @property
    def hash(self) -> str:
        """A short name for this model's exact content: the manifest holds every file's hash."""
        return sha256(self.files.get(MANIFEST) or self.manifest.encode())[:12]

    @cached_property
    def cascade(self) -> Cascade:
        manifest, members, stack = self.manifest, self.manifest.members, None
        if manifest.stack:
            try:
                stack = Stack.decode(self.files[manifest.stack.file], len(members), len(manifest.classes))
            except (ValueError, EOFError, MemoryError) as error:
                raise ModelError(
                    f"{self.folder / manifest.stack.file}: not a valid stack ({error})"
                ) from error
        weights, temperatures = zip(*((member.weight, member.temperature) for member in members), strict=True)
        return Cascade(weights, temperatures, manifest.offset, manifest.alpha, stack)

    def with_cascade(self, cascade: Cascade, uncertain_below: float) -> "Model":
        members = zip(self.manifest.members, cascade.weights, cascade.temperatures, strict=True)
        files = {_STACK: cascade.stack.encode()} if cascade.stack else {}
        manifest = replace(
            self.manifest,
            members=tuple(replace(member, weight=weight, temperature=t) for member, weight, t in members),
            offset=cascade.offset,
            alpha=cascade.alpha,
            uncertain_below=uncertain_below,
            stack=HashedFile(_STACK, sha256(files[_STACK])) if files else None,
        )
        return self.changed(manifest, files)

    def changed(self, manifest: Manifest, files: Mapping[str, bytes]) -> "Model":
        """This model with another manifest and with `files` added or replaced."""
        return Model(manifest, {**self.files, **files, MANIFEST: manifest.encode()}, self.folder)


def shipped_models() -> dict[str, Path]:
    manifests = sorted(Path(import_module("cel_edge.models").__path__[0]).glob(f"*/{MANIFEST}"))
    return {manifest.parent.name: manifest.parent for manifest in manifests}


def read_model(model: StrPath) -> Model:
    """Read a model folder or a shipped model, and check every file against its hash."""
    folder = Path(model)
    if not os.path.lexists(folder / MANIFEST):
        shipped = shipped_models()
        if os.fspath(model) in shipped:
            folder = shipped[os.fspath(model)]
        elif not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises on some bad paths)
            raise ModelError(f"{folder}: not a model folder, nor a shipped model ({', '.join(shipped)})")
    files = {MANIFEST: _read(folder / MANIFEST)}
    manifest = parse_manifest(files[MANIFEST], str(folder / MANIFEST))
    for entry in manifest.files():
        files[entry.file] = _read(folder / entry.file)
        if sha256(files[entry.file]) != entry.sha256:
            raise ModelError(f"{folder / entry.file}: damaged (its SHA-256 differs); copy the model again")
    return Model(manifest, files, folder)


def _read(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise ModelError(f"{path}: missing; copy the whole model folder")
        if path.resolve().parent != path.parent.resolve():
            raise ModelError(f"{path}: a link to a file outside the model folder; copy the file in")
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"{path}: cannot be read ({error.strerror})") from error


def belongs_to_a_model(path: Path) -> bool:
    return bool(_OUR_NAMES.fullmatch(path.name)) and path.is_file() and path.with_name(MANIFEST).exists()


def check_destination(folder: Path, overwrite: bool) -> None:
    """Refuse, before any work, a folder that `write_model` could not or must not write."""
    with writing(folder):
        if folder.exists() and not folder.is_dir():
            raise OutputError(f"{folder}: is a file; name a new folder for the model")
        if folder.resolve() == Path.cwd():
            raise OutputError(f"{folder}: is the working directory; name a new folder for the model")
        present = sorted(folder.iterdir()) if folder.exists() else []
        if present and not overwrite:
            raise OutputError(f"{folder}: already exists; name another folder or pass --overwrite")
        for path in present:
            if not belongs_to_a_model(path):
                raise OutputError(f"{folder}: holds {path.name}, and --overwrite replaces only a model")
        folder.resolve().parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder.resolve().parent).close()


def write_model(model: Model, card: str, folder: Path, overwrite: bool) -> None:
    """Write the folder beside its place, then rename it: it appears whole or not at all."""
    check_destination(folder, overwrite)
    files = {entry.file: model.files[entry.file] for entry in model.manifest.files()}
    files |= {MANIFEST: model.manifest.encode(), CARD: card.encode(errors="backslashreplace")}
    with writing(folder):
        target = folder.resolve()
        # Not mkdtemp, whose owner-only rights the model would keep on Windows.
        staging = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
        staging.mkdir()
        new, old = staging / "new", staging / "old"
        try:
            new.mkdir()
            for name, content in files.items():
                with (new / name).open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            if target.exists():
                target.rename(old)
            new.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            shutil.rmtree(staging)
