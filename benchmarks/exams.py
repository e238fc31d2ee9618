"""How well an exam's answer does beside a single frame's, and the memory that a long clip takes.

    python benchmarks/exams.py rules MODEL SHEET     # compare rules, on the groups outside the test split
    python benchmarks/exams.py test MODEL SHEET      # score the rule in use, on the test groups
    python benchmarks/exams.py memory MODEL PICTURE  # needs Linux

SHEET is the model's labelled set, with a `group` for each exam, as benchmarks/otoscope_split.py writes it.
"""

import itertools
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click
import cv2
import numpy as np
from pydicom import Dataset, uid

from cel_edge import Classifier, Prediction
from cel_edge.datasets import Sample, read_labelled, survey
from cel_edge.fitting.fitted import roles
from cel_edge.images import decode
from cel_edge.inference.exam import RULE, Exam, Rule

Group = tuple[str, list[Prediction]]  # the true label, and the prediction for each frame

OTHER_RULES = [
    *(replace(RULE, sure=share) for share in (0, 1 / 3, 2 / 3, 0.999)),
    *(replace(RULE, dissent=share) for share in (0, 1 / 3, 1)),
    Rule(sure=0, dissent=1, of_all=0),
]
CLIP_LENGTHS = (200, 2000)


def groups_of(classifier: Classifier, samples: Sequence[Sample]) -> list[Group]:
    frames: dict[tuple[str | None, str], list[Prediction]] = defaultdict(list)
    for sample, prediction in zip(samples, classifier.predict_many(s.source for s in samples), strict=True):
        frames[sample.group, sample.label].append(prediction)
    return [(label, predictions) for (_, label), predictions in frames.items()]


def show(
    name: str, answers: Sequence[tuple[str, Prediction]], weights: Sequence[float] | None = None
) -> None:
    right = np.array([prediction.label == label for label, prediction in answers])
    ok = np.array([prediction.status == "ok" for _, prediction in answers])
    shares = [f"{np.average(each, weights=weights):.1%}" for each in (right, ok)]
    print(f"  {name:<44} {len(answers):>5} {shares[0]:>7} {shares[1]:>7} {(ok & ~right).sum():>13}")


def compare(title: str, classifier: Classifier, groups: Sequence[Group], rules: Sequence[Rule]) -> None:
    print(f"{title:<46} {'count':>5} {'right':>7} {'ok':>7} {'ok and wrong':>13}")
    frames = [(label, prediction) for label, predictions in groups for prediction in predictions]
    show("frames", frames)
    show("one frame of each exam, at random", frames, [1 / len(own) for _, own in groups for _ in own])
    for rule in rules:
        answers = []
        for label, predictions in groups:
            exam = Exam(classifier.heads, rule)
            for prediction in predictions:
                exam.add(prediction)
            answers.append((label, exam.result()))
        in_use = ", in use" if rule == RULE else ""
        show(f"exams: sure {rule.sure:.2f}, dissent {rule.dissent:.2f}{in_use}", answers)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("model")
@click.argument("sheet", type=Path)
def rules(model: str, sheet: Path) -> None:
    classifier = Classifier.load(model, device="cpu", keep_unfamiliar=True)
    found = survey(read_labelled(sheet))
    calibrated = roles(classifier.model, found).calibrated
    outside_test = np.array([sample.split != "test" for sample in found.samples])
    for title, chosen in (("Validation groups", calibrated), ("Training groups", ~calibrated)):
        if samples := list(itertools.compress(found.samples, chosen & outside_test)):
            compare(title, classifier, groups_of(classifier, samples), [RULE, *OTHER_RULES])


@main.command()
@click.argument("model")
@click.argument("sheet", type=Path)
def test(model: str, sheet: Path) -> None:
    classifier = Classifier.load(model, device="cpu", keep_unfamiliar=True)
    samples = [sample for sample in read_labelled(sheet) if sample.split == "test"]
    compare("Test groups", classifier, groups_of(classifier, samples), [RULE])


@main.command()
@click.argument("model")
@click.argument("picture", type=Path)
@click.option("--size", default=256, show_default=True, help="The side of a frame, in pixels.")
def memory(model: str, picture: Path, size: int) -> None:
    frame = cv2.resize(decode(picture).pixels, (size, size))
    print(f"{'Peak memory, MB':<24}" + "".join(f"{length:>7} frames" for length in CLIP_LENGTHS))
    with tempfile.TemporaryDirectory() as folder:
        clips = [write_clip(Path(folder, f"{length}.dcm"), frame, length) for length in CLIP_LENGTHS]
        for command, *options in (["predict"], ["predict", "--per", "file"], ["stream"]):
            peaks = [peak_megabytes([command, model, str(clip), *options]) for clip in clips]
            print(f"{' '.join([command, *options]):<24}" + "".join(f"{peak:>14.0f}" for peak in peaks))


def write_clip(path: Path, frame: np.ndarray, length: int) -> Path:
    """Uncompressed. Another process writes it, since a child starts with its parent's peak memory."""
    if child := os.fork():
        os.waitpid(child, 0)
        return path
    dataset = Dataset()
    dataset.SOPClassUID = uid.UltrasoundMultiFrameImageStorage
    dataset.set_pixel_data(np.stack([frame] * length), "RGB" if frame.ndim == 3 else "MONOCHROME2", 8)
    dataset.save_as(path, enforce_file_format=True)
    os._exit(0)


def peak_megabytes(words: Sequence[str]) -> float:
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([sys.executable, "-m", "cel_edge", *words], stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"cel-edge {' '.join(words)} failed")
    return usage.ru_maxrss / 1000


if __name__ == "__main__":
    main()
