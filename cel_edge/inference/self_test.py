"""Known answers: synthetic pictures, and the logits that every member must give for them on any device."""

import io
import zipfile

import cv2
import msgspec
import numpy as np

from ..arrays import Logits
from ..errors import DeviceError, ModelError
from ..images import Pixels
from ..model import Model, sha256
from ..model.manifest import SelfTest
from .members import Members

_FILE = "self-test.npz"
_TOLERANCE = 0.01


def synthetic_pictures(size: int, grey: bool) -> Pixels:
    """Soft blobs, finer texture, and hard black and white, which drives activations to their extremes."""
    rng = np.random.default_rng(0)
    coarse = [rng.integers(0, 256, (cells, cells, 3), np.uint8) for cells in (3, 12, 6)]
    pictures = np.stack([cv2.resize(each, (size, size), interpolation=cv2.INTER_CUBIC) for each in coarse])
    pictures[-1] = np.where(pictures[-1] > 127, 255, 0)
    return np.ascontiguousarray(pictures[..., 0] if grey else pictures, np.uint8)


def all_logits(members: Members, pictures: Pixels) -> Logits:
    """Members × pictures × outputs, for pictures that are stacked in one array."""
    return members.all_logits(list(pictures))


def logit_scale(logits: Logits) -> Logits:
    """Each member's largest logit, of which a tolerance is a share."""
    return np.asarray(np.maximum(np.abs(logits).max(axis=(1, 2)), 1e-3))


def with_self_test(model: Model, reference: Members | None = None, tolerance: float = _TOLERANCE) -> Model:
    """The model, with the answers of `reference` (by default, of this machine's CPU) as the right ones."""
    reference = reference or Members(model, "cpu", 1)
    pictures = synthetic_pictures(reference.synthetic_size, reference.grey)
    buffer = io.BytesIO()
    np.savez_compressed(buffer, pictures=pictures, logits=all_logits(reference, pictures))
    section = SelfTest(file=_FILE, sha256=sha256(buffer.getvalue()), tolerance=tolerance)
    return model.changed(
        msgspec.structs.replace(model.manifest, self_test=section), {_FILE: buffer.getvalue()}
    )


def run_self_test(model: Model, members: Members) -> dict[str, float]:
    """Each member's largest error as a share of its largest logit. Raises DeviceError if one is too large."""
    section = model.manifest.self_test
    if section is None:
        raise ModelError(f"{model.folder}: this model has no self-test")
    try:
        with np.load(io.BytesIO(model.files[section.file]), allow_pickle=False) as stored:
            pictures, expected = stored["pictures"], stored["logits"]
        # Each size of batch may have kernels of its own.
        batches = [np.arange(size) % len(pictures) for size in {len(pictures), *members.planned_batches}]
        differences = [all_logits(members, pictures[rows]) - expected[:, rows] for rows in batches]
        gaps = np.abs(np.concatenate(differences, axis=1)).max(axis=(1, 2))
    except (ValueError, LookupError, TypeError, zipfile.BadZipFile) as error:
        raise ModelError(f"{model.folder / section.file}: not a valid self-test ({error})") from error
    errors = gaps / logit_scale(expected)
    for member, gap in zip(model.manifest.members, errors, strict=True):
        if not gap <= section.tolerance:
            raise DeviceError(
                f"{model.folder / member.file}: fails its self-test on {members.provider.name}, where its "
                f"answers are off by {gap:.1%} ({section.tolerance:.1%} is allowed). Do not use it there",
                "self_test",
            )
    return {member.file: float(gap) for member, gap in zip(model.manifest.members, errors, strict=True)}
