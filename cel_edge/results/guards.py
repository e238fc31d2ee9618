"""Checks that keep an output from destroying something, even when it may be overwritten."""

from pathlib import Path

from ..errors import OutputError, writing
from ..images.formats import SIGNATURE_BYTES, identify
from ..model.folder import belongs_to_a_model


def refuse_image_or_model(path: Path) -> None:
    with writing(path):
        if not path.is_file():
            return
        with path.open("rb") as file:
            start = file.read(SIGNATURE_BYTES)
        if belongs_to_a_model(path.resolve()) or identify(start):
            raise OutputError(f"{path}: is an image or part of a model; name another file for the results")
