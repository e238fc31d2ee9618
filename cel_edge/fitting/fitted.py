"""Which images a model was fitted on, by a short hash of each, so that no figure counts them by accident."""

import io
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ..arrays import Mask, encode_matrix
from ..datasets import Survey
from ..datasets.held_out import find_held_out
from ..errors import ModelError
from ..model import Model, sha256
from ..model.manifest import HashedFile

_FILE = "fitted.npy"
_HASH_BYTES = 6  # among 100,000 images and as many others, one chance in 30,000 of a single false match
# An image with several roles keeps the highest.
_SET_ASIDE = 1
_CALIBRATED = 2
_TRAINED = 3
# A row that stands for images which were trained on, but whose hashes are not known.
_UNLISTED = (bytes(_HASH_BYTES), 4)


class Roles(NamedTuple):
    """For each image of a survey. An image has one role at most."""

    trained: Mask  # a network learned from it
    calibrated: Mask  # thresholds were chosen on it, in training or tuning
    set_aside: Mask  # training kept it as a test image


def with_fitted(
    model: Model,
    *,
    trained: Iterable[bytes] = (),
    calibrated: Iterable[bytes] = (),
    set_aside: Iterable[bytes] = (),
    inherited: Model | None = None,
) -> Model:
    """The model, remembering these digests beside those that it and `inherited` already know."""
    known = _read(model)
    pairs = list(_read(inherited).items()) if inherited else []
    if inherited and not lists_its_training_images(inherited):
        pairs.append(_UNLISTED)
    for role, digests in ((_SET_ASIDE, set_aside), (_CALIBRATED, calibrated), (_TRAINED, trained)):
        pairs += [(digest[:_HASH_BYTES], role) for digest in digests]
    for short, role in pairs:
        known[short] = max(role, known.get(short, 0))
    rows = b"".join(short + bytes([role]) for short, role in sorted(known.items()))
    content = encode_matrix(np.frombuffer(rows, np.uint8).reshape(-1, _HASH_BYTES + 1))
    return model.changed(replace(model.manifest, fitted=HashedFile(_FILE, sha256(content))), {_FILE: content})


def lists_its_training_images(model: Model) -> bool:
    """A model of format 1 and an imported one do not, nor any that was trained on from them."""
    known = _read(model)
    return _TRAINED in known.values() and _UNLISTED not in known.items()


def roles(model: Model, survey: Survey) -> Roles:
    known = _read(model)
    found = np.array([known.get(digest[:_HASH_BYTES], 0) for digest in survey.digests], int)
    # A model of format 1 has no hash for each image, but knows its training set when it is given whole.
    if _TRAINED not in known.values() and (held_out := find_held_out(model.manifest, survey)) is not None:
        found[~survey.in_split("test")] = _TRAINED
        found[held_out] = _CALIBRATED
    return Roles(found == _TRAINED, found == _CALIBRATED, found == _SET_ASIDE)


def _read(model: Model) -> dict[bytes, int]:
    section = model.manifest.fitted
    if section is None:
        return {}
    try:
        rows = np.lib.format.read_array(io.BytesIO(model.files[section.file]), allow_pickle=False)
        if rows.dtype != np.uint8 or rows.shape[1:] != (_HASH_BYTES + 1,):
            raise ValueError(f"it must hold rows of {_HASH_BYTES + 1} bytes")
    except (ValueError, EOFError) as error:
        raise ModelError(f"{model.folder / section.file}: not a valid list of hashes ({error})") from error
    return {row[:-1].tobytes(): int(row[-1]) for row in rows}
