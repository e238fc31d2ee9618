"""Make an INT8 model that imitates its original on the calibration images. No label is used."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from ..arrays import Floats
from ..datasets import Sample
from ..errors import ModelError
from ..fitting.scoring import score
from ..images import ReadOptions
from ..inference.classifier import Classifier
from ..inference.members import Members
from ..inference.preprocess import preprocess
from ..inference.sessions import Array
from ..model import Model, sha256
from ..model.cascade import margin, softmax
from ..model.manifest import PixelInput
from ..progress import Progress
from .graphs import quantize_graph, shift_logits
from .self_test import with_int8_self_test


def convert(original: Model, samples: Sequence[Sample], read: ReadOptions, progress: Progress) -> Model:
    """Temperatures, β, α and the offset stay, and keep their meaning, since the logits keep their scale."""

    def outputs(model: Model) -> tuple[Array, Floats | None]:
        # One thread, since the batches, and with them the last bits, follow the number of threads.
        classifier = Classifier(model, device="cpu", threads=1)
        familiarity = classifier.familiarity
        scores = score(classifier, samples, read, progress, summaries=familiarity is not None)
        return scores.logits, familiarity.distance(scores.summaries) if familiarity else None

    wanted, distances_before = outputs(original)
    model = original
    for index, member in enumerate(original.manifest.members):
        steps = progress.track(samples, f"Calibrating {member.file}", len(samples))
        inputs = _inputs(model, member.input, steps, read)
        name = str(original.folder / member.file)
        model = _with_member(
            model, index, quantize_graph(model.files[member.file], name, inputs, len(samples))
        )
    if model.manifest == original.manifest:
        raise ModelError(f"{original.folder}: has no layer that INT8 would make smaller or faster")

    logits, distances = outputs(model)
    shifts = np.stack(list(map(matched_shift, wanted, logits)))
    for index, member in enumerate(original.manifest.members):
        model = _with_member(model, index, shift_logits(model.files[member.file], shifts[index]))

    manifest = model.manifest
    margins = (
        margin(model.cascade.replay(each).probabilities) for each in (wanted, logits + shifts[:, None])
    )
    manifest = replace(manifest, uncertain_below=matched_uncertain(manifest.uncertain_below, *margins))
    if manifest.unfamiliar and distances_before is not None and distances is not None:
        threshold = manifest.unfamiliar.threshold * matched_distance(distances_before, distances)
        manifest = replace(manifest, unfamiliar=replace(manifest.unfamiliar, threshold=threshold))
    return with_int8_self_test(model.changed(manifest, {}))


def matched_shift(before: Array, after: Array) -> Floats:
    """What to add to a member's logits: rounding noise does not average out through a ReLU.

    Close calls count most, since a label can change only there.
    """
    shift: Floats = np.average(before - after, axis=0, weights=1.01 - margin(softmax(before)))
    return shift


def matched_uncertain(threshold: float, before: Floats, after: Floats) -> float:
    """The least threshold, from `threshold` up, that refers as many of the margins `after` as of `before`."""
    referred = np.sort(after)[: np.count_nonzero(before < threshold)]
    return min(1.0, max([threshold, *(referred + 1e-6).tolist()]))


def matched_distance(before: Floats, after: Floats) -> float:
    """Where a distance of 1 now lies. Rounding noise adds about the same to every squared distance.

    Only familiar images count, so that the wrong data cannot make anything familiar.
    """
    added = (after**2 - before**2)[before <= 1]
    return float(np.sqrt(1 + np.median(added))) if len(added) else 1.0


def _inputs(
    model: Model, source: PixelInput | str, samples: Iterable[Sample], read: ReadOptions
) -> Iterator[Array]:
    """What a member is given, an image at a time. A tail's comes from the primary as it is in `model`."""
    members = Members(model, "cpu", 1)
    for sample in samples:
        pixels = sample.pixels(members.size, members.grey, read)
        yield (
            members.primary([pixels])[source] if isinstance(source, str) else preprocess(pixels, source)[None]
        )


def _with_member(model: Model, index: int, content: bytes) -> Model:
    members = list(model.manifest.members)
    members[index] = replace(members[index], sha256=sha256(content))
    return model.changed(replace(model.manifest, members=tuple(members)), {members[index].file: content})
