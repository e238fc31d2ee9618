"""The images of a site: which of them a model may be fitted on, and what they make familiar."""

from dataclasses import dataclass

import numpy as np
from msgspec import structs

from ..arrays import Indices
from ..datasets import Sample, Survey, targets
from ..errors import DataError, ModelError, require
from ..fitting.fitted import lists_its_training_images, roles
from ..inference.members import Members
from ..model import Model, sha256
from ..progress import Progress
from ..text import counted

LEAST_IMAGES = 10
# With fewer of either, no check is loosened.
FEW_IMAGES = 20
FEW_PATIENTS = 10
_ROUGH_BELOW = 100


@dataclass(frozen=True, eq=False)
class Site:
    samples: list[Sample]  # all that become familiar
    digests: list[bytes]
    groups: Indices  # of the same; a patient's images and copies of a picture share a number
    fitted: Indices  # those among them that calibrate the cascade
    targets: Indices  # of the fitted ones: images × heads
    caveat: str | None

    @property
    def patients(self) -> Indices:
        return self.groups[self.fitted]

    @property
    def is_small(self) -> bool:
        return len(self.fitted) < FEW_IMAGES or len(np.unique(self.patients)) < FEW_PATIENTS


def choose_images(model: Model, found: Survey, progress: Progress) -> Site:
    """No test image is used at all, and none that the model trained on calibrates it."""
    known = roles(model, found)
    test = found.in_split("test") | known.set_aside
    familiar = np.flatnonzero(~np.isin(found.clusters, found.clusters[test]))
    if leaked := len(test) - int(test.sum()) - len(familiar):
        progress.note(f"Left out {leaked:,} images that share a picture or a patient with the test split")
    # Once it is tuned, and so has offsets, the images that calibrated it may be the site's.
    own_set = known.trained.any() or not any(model.manifest.offset)
    if model.manifest.stack and known.calibrated[familiar].any() and own_set:
        raise DataError("this set's held-out images fitted the model's stacked layer; tune on other images")

    learned = np.isin(found.clusters, found.clusters[known.trained]) & ~known.calibrated
    fitted = np.flatnonzero(~learned[familiar])
    caveat = None
    if left_out := len(familiar) - len(fitted):
        caveat = f"Left out {counted(left_out, 'image')} that the model trained on, or of the same patients."
        progress.note(caveat)
    elif not lists_its_training_images(model):
        caveat = "If the model trained on any of them, it is now too sure of itself, and no promise holds."

    samples = [found.samples[row] for row in familiar]
    findings = model.manifest.findings is not None
    answers = targets(samples, model.manifest.classes, findings)
    classes = () if findings else model.manifest.classes
    _check_classes(answers, classes)
    answers = answers[fitted]
    _check_count(answers, progress)
    _check_classes(answers, classes)
    digests = [found.digests[row] for row in familiar]
    return Site(samples, digests, found.clusters[familiar], fitted, answers, caveat)


def _check_classes(answers: Indices, classes: tuple[str, ...]) -> None:
    if missing := [name for index, name in enumerate(classes) if index not in answers]:
        raise DataError(f"tuning needs new images of every class, and there is none of {', '.join(missing)}")


def _check_count(answers: Indices, progress: Progress) -> None:
    if len(answers) < LEAST_IMAGES:
        raise DataError(
            f"{len(answers)} images are too few to tune on; give at least {LEAST_IMAGES} that the model "
            "did not train on"
        )
    if len(answers) < _ROUGH_BELOW:
        progress.note(f"With only {len(answers)} images the thresholds are rough; a few hundred are better")


def with_summary_output(model: Model) -> Model:
    """The model, with a primary that gives the summary which the checks for unusual images need."""
    primary, *others = model.manifest.members
    if gives_summary(model):
        return model
    require("Giving this model the check for unfamiliar images", "onnx", "onnx")
    from ..model.summary_output import with_summary

    content = with_summary(model.files[primary.file])
    members = (structs.replace(primary, sha256=sha256(content)), *others)
    return model.changed(structs.replace(model.manifest, members=members), {primary.file: content})


def gives_summary(model: Model) -> bool:
    if model.manifest.unfamiliar:
        return True
    members = Members(model, "cpu", 1)
    try:
        members.primary([np.zeros((members.synthetic_size,) * 2, np.uint8)], summaries=True)
    except ModelError:
        return False
    return True
