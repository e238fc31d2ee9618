"""Checks that keep an output from destroying something, even with --overwrite."""

from pathlib import Path

from ..errors import OutputError
from ..images.formats import SIGNATURE_BYTES, identify
from ..model.folder import belongs_to_a_model


def refuse_image_or_model(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if belongs_to_a_model(path.resolve()) or identify(file.read(SIGNATURE_BYTES)):
                raise OutputError(
                    f"{path}: is an image or part of a model; name another file for the results"
                )
