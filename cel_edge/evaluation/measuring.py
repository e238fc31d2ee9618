"""From the answers for each image to the figures of an evaluation."""

import platform
from importlib.metadata import version

import cv2
import numpy as np

from ..fitting.answers import Answers
from ..images import ReadOptions
from ..inference.classifier import Classifier
from ..inference.sessions import runtime_version
from ..stats.intervals import Estimate, share, share_among
from ..stats.metrics import aucs, balanced_accuracy, calibration_error
from ..stats.sign_test import compare
from .caveats import caveats
from .results import ClassFigures, Contender, Evaluation, Unreadable
from .selection import Selection


def measure(classifier: Classifier, selection: Selection, answers: Answers, read: ReadOptions) -> Evaluation:
    classes, labels, patients, right = classifier.classes, answers.labels, answers.patients, answers.right
    class_aucs, auc = aucs(answers.probabilities, labels, patients)
    confusion = np.zeros((len(classes), len(classes)), int)
    np.add.at(confusion, (labels, answers.said), 1)
    contenders = _contenders(answers)
    primary, cascade = contenders[0], contenders[-1]
    verdict = "This model has no complements: the primary answers alone."
    if len(answers.members_said) > 1:
        verdict = compare(answers.primary_right, right, patients).verdict
    return Evaluation(
        scope=selection.scope,
        notes=tuple(caveats(selection, answers, classes)),
        images=len(labels),
        patients=len(np.unique(patients)),
        overlap=selection.overlap,
        unreadable=tuple(Unreadable(sample.name, cause) for sample, cause in selection.unreadable),
        accuracy=cascade.accuracy,
        primary_accuracy=primary.accuracy,
        balanced_accuracy=cascade.balanced_accuracy,
        auc=auc,
        calibration_error=calibration_error(answers.confidence, right, patients),
        classes=tuple(_class(answers, at, name, class_aucs.get(at)) for at, name in enumerate(classes)),
        confusion=tuple(map(tuple, confusion.tolist())),
        comparison=contenders,
        verdict=verdict,
        early_exit_rate=share(answers.early_exit, patients),
        differ_from_full_sum=int((answers.said != answers.full_sum_said).sum()),
        ok_rate=share(answers.ok, patients),
        uncertain_rate=share(answers.uncertain, patients),
        unfamiliar_rate=share(answers.unfamiliar, patients) if classifier.familiarity else None,
        ok_accuracy=share_among(right, answers.ok, patients),
        model=classifier.model.hash,
        fingerprint=selection.fingerprint,
        alpha=classifier.cascade.alpha,
        exact=classifier.cascade.exact,
        uncertain_below=classifier.model.manifest.uncertain_below,
        bits=read.bits,
        crop=read.crop,
        provider=classifier.provider,
        versions={
            "cel-edge": version("cel-edge"),
            "onnxruntime": runtime_version(),
            "opencv": cv2.__version__,
            "numpy": np.__version__,
            "python": platform.python_version(),
        },
    )


def _class(answers: Answers, label: int, name: str, auc: Estimate | None) -> ClassFigures:
    own, said, patients = answers.labels == label, answers.said == label, answers.patients
    return ClassFigures(
        name=name,
        images=int(own.sum()),
        sensitivity=share_among(said, own, patients),
        specificity=share_among(~said, ~own, patients),
        precision=share_among(own, said, patients),
        auc=auc,
        ok_sensitivity=share_among(said & answers.ok, own, patients),
    )


def _contenders(answers: Answers) -> tuple[Contender, ...]:
    said = {f"complement {at}" if at else "primary": labels for at, labels in enumerate(answers.members_said)}
    contenders = []
    for name, labels in (said | {"full sum": answers.full_sum_said, "cascade": answers.said}).items():
        right = labels == answers.labels
        against = compare(answers.primary_right, right, answers.patients)
        contenders.append(
            Contender(
                name=name,
                accuracy=share(right, answers.patients),
                balanced_accuracy=balanced_accuracy(right, answers.labels, answers.patients),
                mended=against.mended,
                made=against.made,
                p_value=against.p_value,
            )
        )
    return tuple(contenders)
