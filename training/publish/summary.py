"""What a training run came to, measured through the exported model."""

from dataclasses import dataclass, field
from pathlib import Path

from cel_edge.stats.sign_test import Comparison

from .figures import Results, Table
from .timing import Timing

_NO_FRESH_EVIDENCE = (
    "This run has no fresh evidence: the start model had already trained on the patients of its validation "
    "images, so these figures are too good. Run cel-edge tune on new images before you rely on it."
)


@dataclass(frozen=True, kw_only=True)
class Summary:
    model: str  # its hash
    classes: tuple[str, ...]  # or findings
    members: tuple[str, ...]  # X_i for a network's training images, and "Expert N" for an expert's
    subsets: tuple[tuple[int, ...], ...]  # how many images each member was fitted on, by output
    validation: Results
    test: Results | None  # on the images that were set aside
    fresh_evidence: bool
    comparison: Comparison  # of the ensemble with the primary, on the validation images
    early_exit_rate: float
    promise: tuple[str, ...]  # what `ok` is worth, as sentences
    cautions: tuple[str, ...]  # the safeguards of the start model that this one lacks
    size: int  # of the model's files, in bytes
    timing: Timing | None = field(default=None, compare=False)
    doubtful_labels: Path | None = field(default=None, compare=False)

    @property
    def images(self) -> int:
        """In the validation split, to which the four accuracies below refer."""
        return self.validation.whole.images

    @property
    def primary_accuracy(self) -> float:
        return self.validation.whole.primary_accuracy

    @property
    def primary_balanced_accuracy(self) -> float:
        return self.validation.whole.primary_balanced_accuracy

    @property
    def accuracy(self) -> float:
        return self.validation.whole.accuracy

    @property
    def balanced_accuracy(self) -> float:
        return self.validation.whole.balanced_accuracy

    def subset_table(self) -> Table:
        by_output = list(zip(*self.subsets, strict=True))
        if self.validation.findings:
            header = "Training images with"
            rows = list(zip(self.classes, by_output[1::2], strict=True))  # absent and present alternate
        else:
            header = "Training images"
            rows = [*zip(self.classes, by_output, strict=True), ("All", tuple(map(sum, self.subsets)))]
        return [[header, *self.members], *([name, *(f"{count:,}" for count in row)] for name, row in rows)]

    def result_tables(self, numbered_sites: bool = False) -> list[Table]:
        tables = [self.validation.table("validation", numbered_sites)]
        if self.test:
            tables.append(self.test.table("test", numbered_sites))
        return tables

    def sentences(self) -> list[str]:
        lines = [self.comparison.verdict if len(self.members) > 1 else "There are no complements."]
        lines.append(f"Early exits: {self.early_exit_rate:.1%}.")
        lines += self.promise
        lines += self.cautions
        if not self.fresh_evidence:
            lines.append(_NO_FRESH_EVIDENCE)
        elif self.test:
            lines.append("The validation images guided training's choices, and the test images did not.")
        else:
            lines.append(
                "The validation images also guided training's choices, so expect less on new images."
            )
        return lines

    def cost(self) -> str:
        size = f"The model takes {self.size / 1e6:,.1f} MB."
        if self.timing is None:
            return size
        easy = f"{1000 * self.timing.easy:,.1f} ms"
        if len(self.members) == 1:
            return f"{size} On one core of this machine, an image takes {easy}."
        hard = f"{1000 * self.timing.hard:,.1f} ms"
        if not self.timing.exits_early:
            return f"{size} On one core of this machine, an image takes {hard}, since every member runs."
        return f"{size} On one core of this machine, an easy image takes {easy} and a hard one {hard}."
