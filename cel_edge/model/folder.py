"""A model folder: find it, read and verify it, and write it whole."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path

from msgspec.structs import replace

from ..arrays import encode_matrix
from ..errors import ModelError, OutputError, writing
from ..images import Crop, ReadOptions
from ..system.files import StrPath, check_output, whole_folder
from .cascade import Cascade
from .heads import Head, read_heads, write_heads
from .manifest import HashedFile, Manifest, parse_manifest
from .stack import Stack

MANIFEST = "manifest.json"
CARD = "README.md"
_STACK = "stack.npy"

_OUR_NAMES = re.compile(
    r"manifest\.json|README\.md|(primary|(complement|expert)-\d+)(\.heatmap)?\.onnx|self-test\.npz"
    r"|(unfamiliar|foreign|fitted|stack)\.npy|\.DS_Store"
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
    def heads(self) -> tuple[Head, ...]:
        manifest = self.manifest
        if manifest.stack is None:
            return read_heads(manifest, None)
        try:
            stack = Stack.decode(self.files[manifest.stack.file], len(manifest.members), manifest.outputs)
        except (ValueError, EOFError, MemoryError) as error:
            raise ModelError(f"{self.folder / manifest.stack.file}: not a valid stack ({error})") from error
        return read_heads(manifest, stack)

    @property
    def cascade(self) -> Cascade:
        """The first head's. Its weights and α are those of every head."""
        return self.heads[0].cascade

    @property
    def promised_rate(self) -> float | None:
        """The share of `ok` results that is promised to be right. None for a model that promises nothing."""
        promise = self.heads[0].promise
        return promise.rate if promise else None

    def read_options(self, bits: int | None = None, crop: Crop | None = None) -> ReadOptions:
        """How to read images for this model: as its own were read, but for what is given here."""
        remembered = self.manifest.reading
        return ReadOptions(
            remembered.bits if bits is None else bits, remembered.crop if crop is None else crop
        )

    def remembering(self, read: ReadOptions, for_processing: bool, intended_use: str | None) -> "Model":
        """This model, as fitted on images that were read so. Without `intended_use` it keeps its own."""
        crop = None if read.crop == "none" else read.crop
        reading = replace(self.manifest.reading, bits=read.bits, crop=crop, for_processing=for_processing)
        use = intended_use or self.manifest.intended_use
        return self.changed(replace(self.manifest, reading=reading, intended_use=use), {})

    def with_heads(self, heads: Sequence[Head]) -> "Model":
        manifest = write_heads(self.manifest, heads)
        stack = heads[0].cascade.stack
        if stack is None:
            return self.changed(replace(manifest, stack=None), {})
        content = encode_matrix(stack.layer)
        return self.changed(replace(manifest, stack=HashedFile(_STACK, sha256(content))), {_STACK: content})

    def changed(self, manifest: Manifest, files: Mapping[str, bytes]) -> "Model":
        """This model with another manifest and with `files` added or replaced."""
        manifest = replace(manifest, format=manifest.lowest_format)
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
        elif folder.suffix.lower() == ".onnx":
            raise ModelError(
                f"{folder}: is a network, not a model folder; make one of it with cel-edge import"
            )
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
        if folder.resolve() == Path.cwd():
            raise OutputError(f"{folder}: is the working directory; name a new folder for the model")
        check_output(folder, overwrite=overwrite, folder=True)
        for path in sorted(folder.iterdir()) if folder.exists() else []:
            if not belongs_to_a_model(path):
                raise OutputError(
                    f"{folder}: holds {path.name}, and `overwrite=` replaces only a model", "exists"
                )


def write_model(model: Model, card: str, folder: Path, overwrite: bool) -> None:
    """The folder appears whole or not at all."""
    check_destination(folder, overwrite)
    with whole_folder(folder) as new:
        for entry in model.manifest.files():
            (new / entry.file).write_bytes(model.files[entry.file])
        (new / MANIFEST).write_bytes(model.manifest.encode())
        (new / CARD).write_bytes(card.encode(errors="backslashreplace"))
