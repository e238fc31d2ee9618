"""What a training run came to, measured on its validation images through the exported model."""

from dataclasses import dataclass

from cel_edge.arrays import Floats, Indices, Logits
from cel_edge.datasets import TrainingSet
from cel_edge.fitting.calibration import describe_referral
from cel_edge.model import Model
from cel_edge.stats.balance import balanced_accuracy
from cel_edge.stats.sign_test import Comparison, compare


@dataclass(frozen=True)
class Summary:
    model: str  # its hash
    classes: tuple[str, ...]
    subsets: tuple[tuple[int, ...], ...]  # the size of each X_i, by class
    images: int  # in the validation split, to which the rest refers
    primary_accuracy: float
    primary_balanced_accuracy: float
    accuracy: float
    balanced_accuracy: float
    comparison: Comparison
    early_exit_rate: float
    referral: str  # the share that is uncertain, and the accuracy of the rest

    def subset_table(self) -> list[list[str]]:
        header = ["Training images", *(f"X_{index}" for index in range(len(self.subsets)))]
        by_class = zip(self.classes, *self.subsets, strict=True)
        rows = [*by_class, ("All", *map(sum, self.subsets))]
        return [header, *([name, *(f"{count:,}" for count in counts)] for name, *counts in rows)]

    def result_table(self) -> list[list[str]]:
        return [
            [f"{self.images:,} validation images", "Accuracy", "Balanced"],
            ["Primary", f"{self.primary_accuracy:.1%}", f"{self.primary_balanced_accuracy:.1%}"],
            ["Ensemble", f"{self.accuracy:.1%}", f"{self.balanced_accuracy:.1%}"],
        ]

    def sentences(self) -> list[str]:
        useless = self.balanced_accuracy <= 1 / len(self.classes) + 1e-9
        return [
            *["This model does no better than chance: check the labels, or train for longer."] * useless,
            self.comparison.verdict if len(self.subsets) > 1 else "There are no complements.",
            f"Early exits: {self.early_exit_rate:.1%}. {self.referral}",
            "The validation images also guided training's choices, so expect less on new images.",
        ]


def summarise(model: Model, logits: Logits, answers: Floats, labels: Indices, data: TrainingSet) -> Summary:
    manifest = model.manifest
    assert manifest.training
    primary, outcome = model.cascade.probabilities(0, logits[0]), model.cascade.replay(logits)
    primary_right, right = (each.argmax(axis=1) == labels for each in (primary, answers))
    return Summary(
        model=model.hash,
        classes=manifest.classes,
        subsets=manifest.training.subsets,
        images=len(labels),
        primary_accuracy=float(primary_right.mean()),
        primary_balanced_accuracy=balanced_accuracy(primary, labels),
        accuracy=float(right.mean()),
        balanced_accuracy=balanced_accuracy(answers, labels),
        comparison=compare(primary_right, right, data.survey.patients[data.validation]),
        early_exit_rate=float(outcome.early_exit.mean()),
        referral=describe_referral(answers, labels, manifest.uncertain_below),
    )
